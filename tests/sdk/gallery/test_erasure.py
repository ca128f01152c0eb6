"""Erasure and retention, on both SQLite and PostgreSQL."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from itertools import count

import pytest

from reid_sdk import Gallery, ReidError
from reid_sdk.errors import MissingCropError, StoreError
from reid_sdk.storage import sql

NOON = datetime(2027, 1, 4, 12, tzinfo=UTC)
MINUTE = timedelta(minutes=1)
DEPENDENT_TABLES = (
    "tracks identities camera_statistics queries query_images watch_entries alerts alert_outbox "
    "cases case_sightings crops vectors pending_erasures flags"
)


def test_forget_and_expire_erase_exactly_the_selected_crops(gallery, photo_paths):
    track_ids = gallery.add(photo_paths[:3], track=1, time=NOON)
    old_id, new_id = gallery.add(photo_paths[3:5], time=[NOON - MINUTE, NOON])
    (untimed_id,) = gallery.add(photo_paths[5])
    assert gallery.forget(track_ids[:1], tracks=True, dry_run=True) == 3
    assert (gallery.forget(track_ids[:1]), gallery.forget([*track_ids[:1], 2**70])) == (1, 0)
    assert gallery.erase(track_ids[2:], tracks=True) == 2
    assert (gallery.expire(NOON, dry_run=True), gallery.erase(before=NOON)) == (1, 1)
    assert {match.id for match in gallery.search(photo_paths[0])} == {new_id, untimed_id}
    with pytest.raises(MissingCropError):
        gallery.crop(old_id)
    assert gallery.expire(max(datetime.now(UTC), NOON) + MINUTE) == 2
    assert gallery.add(photo_paths[0]) > [untimed_id]


@pytest.mark.parametrize(
    "arguments",
    [{}, {"ids": [1], "before": NOON}, {"tracks": True, "before": NOON}, {"ids": ["1"]}],
    ids=str,
)
def test_an_ambiguous_erasure_is_refused(sqlite_path, arguments):
    with Gallery.open(sqlite_path) as gallery, pytest.raises(ReidError, match="ids"):
        gallery.erase(**arguments)


def test_a_killed_forget_is_finished_by_the_next_open(gallery, location, photo_paths, execute_sql):
    ids = gallery.add(photo_paths[:9], track=[1] * 8 + [2])
    program = (
        "import os, signal, sys; from reid_sdk import Gallery\n"
        "from reid_sdk.storage import erasure, sql\n"
        "sql.ID_BATCH_SIZE, calls, real = 2, iter(range(9)), erasure.set_purge_flag\n"
        "erasure.set_purge_flag = lambda execute: (\n"
        "    os.kill(os.getpid(), signal.SIGKILL) if next(calls) == 2 else real(execute))\n"
        f"Gallery.open(sys.argv[1]).forget([{ids[0]}], tracks=True)"
    )
    assert subprocess.call([sys.executable, "-c", program, location]) == -9
    assert len(gallery) == 5
    Gallery.open(location).close()
    assert [match.id for match in gallery.search(photo_paths[0])] == ids[8:]
    assert execute_sql("SELECT id FROM tracks") == [(ids[8],)]


def test_a_failed_forget_is_finished_on_retry(gallery, photo_paths, inject_failure, monkeypatch):
    monkeypatch.setattr(sql, "ID_BATCH_SIZE", 2)
    ids, deletions = gallery.add(photo_paths[:6], track=1), count()
    inject_failure(lambda statement: "DELETE FROM sightings" in statement and next(deletions) == 1)
    with pytest.raises(StoreError):
        gallery.forget(ids[:1], tracks=True)
    assert len(gallery) == 4
    gallery.finish_erasure()
    assert len(gallery) == 0


def test_searches_and_adds_run_during_erasure(gallery, photo_paths, execute_sql, monkeypatch):
    monkeypatch.setattr(sql, "ID_BATCH_SIZE", 2)
    (kept_id,) = gallery.add(photo_paths[0], time=NOON)
    arguments = {"track": 1, "source": "run", "time": NOON - MINUTE}
    gallery.add(photo_paths[1:] * 3, **arguments)
    with ThreadPoolExecutor(1) as pool:
        expiry = pool.submit(gallery.expire, NOON)
        while not expiry.done():
            assert gallery.search(photo_paths[0])[0].id == kept_id
            gallery.add(photo_paths[1], **arguments)
        assert expiry.result() >= 69
    assert execute_sql("SELECT id FROM sightings WHERE head NOT IN (SELECT id FROM tracks)") == []


@pytest.mark.parametrize("operation", ["forget", "expire"])
def test_erasure_reaches_every_table_that_describes_a_person(
    gallery, photo_paths, execute_sql, operation
):
    ids = gallery.add(photo_paths[:2], camera="gate", track="badge 17", time=NOON)
    for statement in (
        "INSERT INTO identities DEFAULT VALUES",
        "UPDATE tracks SET identity = 1",
        "INSERT INTO camera_statistics (camera, modality, space, track_count, last_sighting, mean) "
        "VALUES (1, 'visible', 1, 1, 2, 'mean')",
        "INSERT INTO queries (created, name) VALUES (0, 'watched'), (0, 'case')",
        "INSERT INTO query_images (query, ordinal, sighting, modality) VALUES (1, 0, 1, 'visible')",
        "INSERT INTO watch_entries (query) VALUES (1)",
        "INSERT INTO alerts (entry, sighting, score, created) VALUES (1, 2, 0.9, 0)",
        "INSERT INTO alert_outbox (alert, destination, next_attempt) VALUES (1, 'webhook', 0)",
        "INSERT INTO cases VALUES (2)",
        "INSERT INTO case_sightings VALUES (2, 2, TRUE)",
    ):
        execute_sql(statement)
    if operation == "forget":
        gallery.forget(ids[:1], tracks=True)
    else:
        gallery.expire(NOON + MINUTE)
    tables = DEPENDENT_TABLES.split()
    assert [table for table in tables if execute_sql(f"SELECT 1 FROM {table}")] == []


def test_expire_erases_old_cases_and_expired_watch_entries(gallery, execute_sql):
    future = 2**62
    for statement in (
        f"INSERT INTO queries (created) VALUES (0), (0), (0), ({future})",
        f"INSERT INTO watch_entries VALUES (1, 1), (2, {future})",
        "INSERT INTO cases VALUES (3), (4)",
    ):
        execute_sql(statement)
    assert gallery.expire(NOON) == 0
    assert execute_sql("SELECT id FROM queries ORDER BY id") == [(2,), (4,)]
