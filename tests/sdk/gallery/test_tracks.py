"""How crops are grouped into tracks, and how a recording's crops are corrected."""

from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from pathlib import Path
from threading import Barrier

import numpy as np

from reid_sdk import Coverage, Gallery
from reid_sdk.storage import sql
from reid_sdk.storage.records import RecordingCrop

NOON = datetime(2027, 1, 4, 12, tzinfo=UTC)
SECOND, MINUTE = timedelta(seconds=1), timedelta(minutes=1)
RECORDING_ID = "ab" * 16


def test_a_reused_track_id_starts_a_new_track(gallery, location, gsc, photo_paths):
    arguments = {"camera": "gate", "time": NOON, "track": 1}
    for change in {}, {}, {"camera": "yard"}, {"time": NOON + 11 * MINUTE}, {"source": "a.mp4"}:
        gallery.add(photo_paths[0], **arguments | change)
    with Gallery.open(location, gsc) as restarted_gallery:
        restarted_gallery.add(photo_paths[0], **arguments)
        restarted_gallery.add(photo_paths[0], **arguments, source="a.mp4")
    assert gallery.search(photo_paths[0]).coverage == Coverage(7, 5, NOON, NOON + 11 * MINUTE)


def test_without_a_source_only_the_same_person_continues_a_track_after_a_gap(
    gallery, gsc, photo_paths
):
    stranger = photo_paths[
        np.argsort(gsc.embed(photo_paths) @ gsc.embed(photo_paths[0])[0])[len(photo_paths) // 2]
    ]
    first_ids = gallery.add(photo_paths[0], track=1, time=NOON)
    stranger_ids = gallery.add(stranger, track=1, time=NOON + MINUTE)
    gallery.add(photo_paths[0], track=1, time=NOON + 3 * MINUTE)
    assert gallery.forget(first_ids, tracks=True, dry_run=True) == 2
    assert gallery.forget(stranger_ids, tracks=True, dry_run=True) == 1

    first_ids = gallery.add(photo_paths[0], track=2, time=NOON)
    gallery.add(stranger, track=2, time=NOON + 2 * SECOND)  # such as an occluded view
    assert gallery.forget(first_ids, tracks=True, dry_run=True) == 2


def test_string_and_64_bit_track_ids_stay_distinct(gallery, photo_paths):
    track_ids = [7, "7", 2**63, 2**64 - 1, 2**64 - 2, "entrée ?%s'"]
    for _ in range(2):
        gallery.add(photo_paths[:6], track=track_ids, source="run")
    gallery.add(photo_paths[3], track=np.uint64(2**64 - 1), source="run")
    assert [gallery.search(photo)[0].track for photo in photo_paths[:6]] == track_ids
    assert gallery.cameras() == {None: Coverage(13, 6)}


def test_a_late_crop_joins_the_tracks_on_both_sides_of_it(gallery, photo_paths):
    for minutes, track_count in (0, 1), (16, 2), (8, 1):
        gallery.add(photo_paths[0], track=1, source="run", time=NOON + minutes * MINUTE)
        matches = gallery.search(photo_paths[0])
        assert len(matches) == matches.coverage.tracks == track_count
    assert (matches[0].first_seen, matches[0].last_seen) == (NOON, NOON + 16 * MINUTE)


def test_concurrent_adds_never_split_a_track(gallery, location, gsc, photo_paths):
    barrier = Barrier(3)

    def add_tracks(writer_index):
        with Gallery.open(location, gsc) as writer:
            for track in range(0, 40, 2):
                barrier.wait(20)
                track_ids = [track, track + 1][:: -1 if writer_index else 1]
                writer.add(photo_paths[:2], camera="gate", source="run", track=track_ids, time=NOON)

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(add_tracks, range(3)))
    assert gallery.cameras() == {"gate": Coverage(120, 40, NOON, NOON)}


def test_an_untimed_recording_continued_a_day_later_keeps_its_track(
    gallery, photo_paths, monkeypatch
):
    gallery.add(photo_paths[0], source="a.mp4", track=1, offset=1)
    tomorrow = sql.get_current_microseconds() + 86_400_000_000
    monkeypatch.setattr(sql, "get_current_microseconds", lambda: tomorrow)
    gallery.add(photo_paths[0], source="a.mp4", track=1, offset=2)
    assert gallery.cameras() == {None: Coverage(2, 1)}


def test_forgotten_crops_leave_tombstones_and_superseded_ones_do_not(gallery, photo_paths):
    source, box = f"{RECORDING_ID} 1", (1, 2, 30, 60)
    arguments = {"camera": "gate", "track": 1, "path": "a.mp4", "box": box}
    times = [NOON + seconds * SECOND for seconds in range(4)]
    ids = gallery.add(photo_paths[:4], source=source, offset=range(4), time=times, **arguments)
    gallery.add(photo_paths[4], source=f"{RECORDING_ID}0 1", offset=0, time=times[3], **arguments)
    gallery.expire(times[1])
    gallery.forget([ids[1]])
    gallery.remove_superseded_crops([ids[2]])
    assert gallery.list_recording_crops(RECORDING_ID) == [
        RecordingCrop(None, source, 0, box, None, None, None),
        RecordingCrop(None, source, 1, box, None, None, None),
        RecordingCrop(ids[3], source, 3, box, "gate", times[3], Path("a.mp4")),
    ]
    assert not gallery.has_unlocated_erasures()


def test_a_corrected_recording_is_searched_under_its_new_metadata(gallery, location, photo_paths):
    arguments = {"source": f"{RECORDING_ID} 1", "track": 1}
    gallery.add(photo_paths[:2], camera="yard", offset=[1, 2], path="a.mp4", **arguments)
    other_ids = gallery.add(photo_paths[2], camera="yard")
    assert gallery.search(photo_paths[0], since=NOON).untimed_count == 3
    with Gallery.open(location) as writer:
        writer.update_recording(RECORDING_ID, camera="gate", start=NOON, path=Path("b.mp4"))
        writer.set_camera([*other_ids, 999], "hall")
    gallery.add(photo_paths[3], camera="gate", offset=3, time=NOON + 3 * SECOND, **arguments)
    (match,) = gallery.search(photo_paths[0], camera="gate", since=NOON)
    assert (match.path, match.time) == (Path("b.mp4"), NOON + SECOND)
    assert (match.first_seen, match.last_seen) == (NOON + SECOND, NOON + 3 * SECOND)
    assert [match.id for match in gallery.search(photo_paths[0], camera="hall")] == other_ids
    assert gallery.search(photo_paths[0], camera="yard") == []
