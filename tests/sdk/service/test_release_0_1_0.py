"""A gallery and a state directory that the service of release 0.1.0 wrote.

That service stored each request in requests.json, and then erased all of their crops.
"""

import json
import shutil
from pathlib import Path

import pytest
from starlette.testclient import TestClient

from reid_sdk.service.app import application
from reid_sdk.service.site import Site

FIXTURES = Path(__file__).with_name("v0_1_0")
REQUESTS = json.loads((FIXTURES / "requests.json").read_bytes())


@pytest.fixture
def upgraded_site(tmp_path):
    shutil.copytree(FIXTURES, tmp_path, dirs_exist_ok=True)
    with Site(str(tmp_path / "site.db"), sketch_model=None, device="cpu") as site:
        yield site


def create_client(site, scope):
    headers = {"Authorization": f"Bearer {REQUESTS['tokens'][scope]}"}
    return TestClient(application(site), headers=headers)


def test_retried_add_does_not_restore_erased_crops(upgraded_site):
    writer = create_client(upgraded_site, "write")
    for add in REQUESTS["adds"]:
        assert writer.post("/add", json=add["body"]).json() == {"ids": add["ids"]}
    assert len(upgraded_site.gallery) == 0


def test_tokens_keep_their_scopes_and_audit_log_keeps_its_keys(upgraded_site, tmp_path):
    reader, writer = (create_client(upgraded_site, scope) for scope in ("read", "write"))
    assert reader.post("/forget", json={"ids": [1]}).status_code == 403
    assert reader.post("/search", json={"text": "black jacket"}).status_code == 200
    assert writer.post("/forget", json={"ids": [1]}).status_code == 200

    lines = (tmp_path / "site.db-service/audit.jsonl").read_text().splitlines()
    assert lines[:3] == (FIXTURES / "site.db-service/audit.jsonl").read_text().splitlines()
    entries = [json.loads(line) for line in lines]
    for expected, actual in zip(entries[1:3], entries[3:], strict=True):
        assert actual.keys() >= expected.keys()
        assert (actual["name"], actual["action"]) == (expected["name"], expected["action"])
