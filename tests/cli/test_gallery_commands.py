"""The `match` and `gallery` commands on a SQLite gallery."""

import json
from datetime import UTC, datetime
from hashlib import sha256

import pytest
from PIL import Image

from reid_cli.commands import gallery as gallery_commands
from reid_sdk import Gallery

NOON = datetime(2027, 1, 4, 12, tzinfo=UTC)


@pytest.fixture
def gallery_path(tmp_path, gsc, examples):
    paths = sorted(examples.glob("gallery/person*"))
    with Gallery.open(tmp_path / "site.db", gsc) as gallery:
        gallery.add(paths[:2], camera="gate", time=NOON, track="visitor-1")
        gallery.add(paths[2:5], camera="gate")
    return tmp_path / "site.db"


def test_match_reports_the_untimed_crops_that_a_time_filter_excludes(
    run_cli, gallery_path, examples
):
    command = "match", examples / "query.png", gallery_path, "--json"
    result = run_cli(*command, "--since", NOON.isoformat())
    report = json.loads(result.stdout)
    assert (report["searched"], report["untimed_count"]) == (2, 3)
    assert [match["track"] for match in report["matches"]] == ["visitor-1"]
    assert "3 crops that have no time" in result.stderr
    assert "no time" not in run_cli(*command).stderr


def test_match_saves_a_contact_sheet_and_a_case_with_hashes(
    run_cli, gallery_path, examples, tmp_path
):
    sheet_path, case_directory = tmp_path / "sheet.png", tmp_path / "case"
    options = "--top", 2, "--sheet", sheet_path, "--save", case_directory
    run_cli("match", examples / "query.png", gallery_path, *options)
    with Image.open(sheet_path) as sheet:
        assert sheet.width // 128 == 3
    record = json.loads((case_directory / "case.json").read_text())
    entries = record["query"]["images"] + record["matches"]
    assert {entry["file"]: entry["sha256"] for entry in entries} == {
        name: sha256((case_directory / name).read_bytes()).hexdigest()
        for name in ("query-1.png", "01.png", "02.png")
    }


def test_info_forget_and_backup_load_no_model(run_cli, gallery_path, monkeypatch):
    monkeypatch.delattr(gallery_commands, "Model")
    backup_path = gallery_path.with_name("copy.db")
    run_cli("gallery", "backup", gallery_path, backup_path)
    assert run_cli("gallery", "forget", gallery_path, 1, "--tracks").stdout == "Erased 2 crops.\n"
    assert "--before" in run_cli("gallery", "forget", gallery_path, status=2).stderr
    reports = [run_cli("gallery", "info", path, "--json") for path in (gallery_path, backup_path)]
    assert [json.loads(report.stdout)[0]["crops"] for report in reports] == [3, 5]
