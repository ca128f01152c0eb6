"""Galleries in format 1. Release 0.1.0 wrote both files in v0_1_0, with the same calls."""

import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from reid_sdk import Coverage, Gallery, Model, ReidError
from reid_sdk.storage.migrations import FORMAT_VERSION

FIXTURES = Path(__file__).with_name("v0_1_0")
NOON = datetime(2027, 1, 4, 12, tzinfo=UTC)
SECOND = timedelta(seconds=1)
RECORDING_ID = "0" * 32
EXPECTED_CAMERAS = {
    None: Coverage(2, 2),
    "gate": Coverage(2, 1, NOON + 7 * SECOND, NOON + 9 * SECOND),
    "yard": Coverage(2, 1, NOON, NOON),
}


@pytest.fixture(scope="module")
def release_model():
    return Model(Path(__file__).parents[2] / "compatibility/v0_1_0/model", "cpu")


@pytest.fixture
def format_1_location(location, execute_sql):
    if isinstance(location, str):
        execute_sql((FIXTURES / "gallery.sql").read_text())
    else:
        shutil.copyfile(FIXTURES / "gallery.db", location)
    return location


def test_a_format_1_gallery_opens_with_all_its_data(
    format_1_location, release_model, execute_sql, photo_paths
):
    statement = (
        "SELECT id, camera, source, label, time, moment, modality, path, seek, jpeg, vector "
        "FROM sightings JOIN crops ON crops.sighting = id JOIN vectors ON vectors.sighting = id "
        "ORDER BY id"
    )
    original_rows = execute_sql(statement)
    with Gallery.open(format_1_location, release_model) as gallery:
        assert execute_sql(statement) == original_rows
        assert gallery.cameras() == EXPECTED_CAMERAS
        matches = gallery.search(like=[2])
        best = matches[0]
        assert (best.id, best.camera, best.track, best.passes) == (2, "gate", 17, True)
        assert (best.path, best.offset, best.first_seen) == (Path("a.mp4"), 9, NOON + 7 * SECOND)
        assert {match.track for match in matches} == {17, 2**63 - 1, None}
        assert gallery.get_thresholds().by_query_type == {"visible": {"visible": [0.2, 0.3, 0.4]}}
        assert gallery.get_receipts(["k0", "recording"]) == ["1", '{"frame":3}']
        assert gallery.add(photo_paths[:2], key="request") == [6, 7]
        assert [crop.id for crop in gallery.list_recording_crops(RECORDING_ID)] == [3, 2]
        assert gallery.has_unlocated_erasures()

        source = f"{RECORDING_ID} 17 5.0"
        (new_id,) = gallery.add(photo_paths[0], camera="gate", track=17, source=source, time=NOON)
        assert new_id > 7
        assert gallery.forget([new_id], tracks=True) == 3


def test_a_killed_migration_changes_nothing(format_1_location, execute_sql):
    program = (
        "import os, signal, sys; from reid_sdk import Gallery\n"
        "from reid_sdk.storage import migrations, sql\n"
        "def migrate_and_die(*arguments):\n"
        "    migrations.apply_migrations(*arguments)\n"
        "    os.kill(os.getpid(), signal.SIGKILL)\n"
        "sql.apply_migrations = migrate_and_die\n"
        "Gallery.open(sys.argv[1])"
    )
    original_rows = execute_sql("SELECT * FROM sightings, format ORDER BY id")
    assert subprocess.call([sys.executable, "-c", program, format_1_location]) == -9
    assert execute_sql("SELECT * FROM sightings, format ORDER BY id") == original_rows
    with Gallery.open(format_1_location) as gallery:
        assert gallery.cameras() == EXPECTED_CAMERAS


def test_concurrent_opens_migrate_once(format_1_location, execute_sql):
    def list_cameras(_):
        with Gallery.open(format_1_location) as gallery:
            return gallery.cameras()

    execute_sql("DELETE FROM receipts WHERE value = '1'")
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(list_cameras, range(4))) == [EXPECTED_CAMERAS] * 4
    assert execute_sql("SELECT version FROM format") == [(FORMAT_VERSION,)]
    assert execute_sql("SELECT name FROM flags") == []


def test_a_format_1_writer_cannot_start_a_track_after_migration(format_1_location, execute_sql):
    Gallery.open(format_1_location).close()
    with pytest.raises(Exception, match=r"head|migrated"):
        execute_sql(
            "INSERT INTO sightings (camera, source, moment, modality) VALUES (1, '', 0, 'visible')"
        )


def test_a_newer_format_is_refused(gallery, location, execute_sql):
    execute_sql(f"UPDATE format SET version = {FORMAT_VERSION + 1}")
    with pytest.raises(ReidError, match="newer"):
        Gallery.open(location)
