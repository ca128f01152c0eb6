from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection

import pytest

from reid_sdk import ReidError
from reid_sdk.service.tokens import TokenStore


def test_only_health_schema_and_page_are_public(service):
    anonymous_client = service.create_client(None)
    operations = anonymous_client.get("/openapi.json").json()["paths"]
    for client in anonymous_client, service.create_client("invalid"):
        for path in *operations, "/docs":
            method = next(iter(operations.get(path, ["get"])))
            status = client.request(method, path.replace("{id}", "1")).status_code
            assert status == (200 if path == "/health" else 401), path
    assert "default-src 'self'" in anonymous_client.get("/").headers["content-security-policy"]


@pytest.mark.parametrize(
    ("path", "expected_status"),
    [
        ("/static/page.js", 200),
        ("/static/../tokens.py", 404),
        ("/static/%2e%2e/tokens.py", 404),
        ("/static/../crops/1", 404),
        ("/health/../crops/1", 401),
    ],
)
def test_path_traversal_reaches_no_file_or_route(service, path, expected_status):
    connection = HTTPConnection(*service.address)  # httpx would normalize the path
    connection.request("GET", path)
    assert connection.getresponse().status == expected_status
    connection.close()


def test_read_and_write_scopes_are_separate(service):
    responses = [
        service.reader.post("/add", json={"images": []}),
        service.reader.post("/forget", json={"ids": [1]}),
        service.writer.post("/search", json={"text": "red coat"}),
        service.writer.get("/crops/1"),
    ]
    assert [response.status_code for response in responses] == [403] * 4


def test_token_is_stored_as_hash_and_revoked_immediately(service):
    tokens = TokenStore(service.site.tokens.file.parent)
    client = service.create_client(token := tokens.issue_token("desk", "read"))
    assert client.get("/cameras").status_code == 200
    assert token not in tokens.file.read_text()
    tokens.revoke_token("desk")
    assert client.get("/cameras").status_code == 401
    paths = tokens.file.parent, *tokens.file.parent.iterdir()
    assert {path.stat().st_mode & 0o077 for path in paths} == {0}


def test_concurrent_issues_and_revocations_all_take_effect(tmp_path):
    for index in range(8):
        TokenStore(tmp_path).issue_token(f"old {index}", "read")

    def replace_token(index):
        TokenStore(tmp_path).revoke_token(f"old {index}")
        return TokenStore(tmp_path).issue_token(f"new {index}", "read")

    with ThreadPoolExecutor(8) as pool:
        new_tokens = list(pool.map(replace_token, range(8)))
    store = TokenStore(tmp_path)
    assert [store.find_owner(token).name for token in new_tokens] == [f"new {n}" for n in range(8)]
    assert len(store.read_owners()) == 8


def test_duplicate_and_unknown_names_are_rejected(tmp_path):
    store = TokenStore(tmp_path)
    store.issue_token("desk", "read")
    with pytest.raises(ReidError, match=r"`name`.*'desk'"):
        store.issue_token("desk", "write")
    with pytest.raises(ReidError, match=r"`name`.*'gate'"):
        store.revoke_token("gate")


@pytest.mark.parametrize("content", [b"", b'{"a": 1}', b'{"\xff": {}}'])
def test_corrupt_token_file_gives_503_with_detail(empty_service, content):
    empty_service.site.tokens.file.write_bytes(content)
    response = empty_service.reader.get("/cameras")
    assert (response.status_code, "tokens.json" in response.json()["detail"]) == (503, True)
