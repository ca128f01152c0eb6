"""Indexing a recording again: after an interruption, a correction, or growth of the file."""

import shutil
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest

from reid_sdk import Gallery, ReidError
from reid_sdk.indexing import IndexingSummary, index, videos

NOON = datetime(2027, 1, 4, 12, tzinfo=UTC)
NEW, KNOWN = IndexingSummary(1, 0, []), IndexingSummary(0, 1, [])


@pytest.fixture(scope="module")
def encoded_videos(make_video, person_cutouts):
    """Four people, each in view for the first 3 seconds of 4."""
    return {suffix: make_video(person_cutouts, f"hall.{suffix}") for suffix in ("ts", "mkv")}


@pytest.fixture
def video(encoded_videos, tmp_path):
    return shutil.copy(encoded_videos["ts"][0], tmp_path / "gate.ts")


@pytest.fixture
def tracks(encoded_videos):
    return encoded_videos["ts"][1]


@pytest.fixture
def rows(tracks):
    return np.loadtxt(tracks, delimiter=",")


@pytest.fixture
def save_tracks(tmp_path):
    def save_tracks(rows):
        np.savetxt(path := tmp_path / "edited.txt", rows, "%g", ",")
        return path

    return save_tracks


def list_tracks(gallery):
    return sorted(gallery.search(text="a red hoodie", top=100), key=lambda match: match.offset)


def list_track_ids(gallery):
    return [match.track for match in list_tracks(gallery)]


def forget_track(gallery, track_id):
    crop_ids = [match.id for match in list_tracks(gallery) if match.track == track_id]
    assert gallery.forget(crop_ids, tracks=True)


def test_same_file_or_copy_adds_nothing(sqlite_gallery, video, tracks, tmp_path):
    index(video, sqlite_gallery, tracks=tracks, camera="gate", start=NOON)
    forget_track(sqlite_gallery, 1)
    expected = list_tracks(sqlite_gallery)
    assert index(video, sqlite_gallery, tracks=tracks) == KNOWN
    assert index(shutil.copy(video, tmp_path / "copy.ts"), sqlite_gallery, tracks=tracks) == KNOWN
    assert list_tracks(sqlite_gallery) == expected


def test_copy_for_another_camera_is_another_recording_without_the_erased(
    sqlite_gallery, video, tracks, tmp_path
):
    index(video, sqlite_gallery, tracks=tracks, camera="gate")
    forget_track(sqlite_gallery, 2)
    assert (
        index(shutil.copy(video, tmp_path / "b.ts"), sqlite_gallery, tracks=tracks, camera="yard")
        == NEW
    )
    assert {name: each.tracks for name, each in sqlite_gallery.cameras().items()} == {
        "gate": 3,
        "yard": 3,
    }


def test_moved_video_keeps_its_crops(sqlite_gallery, video, tracks, tmp_path):
    index(video, sqlite_gallery, tracks=tracks)
    assert index(moved := video.rename(tmp_path / "b.ts"), sqlite_gallery, tracks=tracks) == KNOWN
    assert [match.path for match in list_tracks(sqlite_gallery)] == 4 * [moved]


def test_corrected_camera_and_start_apply_to_the_same_crops(sqlite_gallery, video, tracks):
    index(video, sqlite_gallery, tracks=tracks)
    forget_track(sqlite_gallery, 3)
    crop_ids = [match.id for match in list_tracks(sqlite_gallery)]
    for camera, start in ("gate", NOON), ("yard", NOON - timedelta(hours=1)):
        assert index(video, sqlite_gallery, tracks=tracks, camera=camera, start=start) == NEW
        assert [
            (match.id, match.camera, match.time - timedelta(seconds=match.offset))
            for match in list_tracks(sqlite_gallery)
        ] == [(crop_id, camera, start) for crop_id in crop_ids]


def test_corrected_tracks_replace_the_crops(
    sqlite_gallery, video, tracks, rows, save_tracks, tmp_path
):
    rows[:, 1:3] += 10, 100
    index(video, sqlite_gallery, tracks=save_tracks(rows))
    assert index(video, sqlite_gallery, tracks=tracks) == NEW
    with Gallery.open(tmp_path / "expected.db", sqlite_gallery.model) as expected:
        index(video, expected, tracks=tracks)
        assert len(sqlite_gallery) == len(expected)
        assert [
            (match.track, match.offset, match.score) for match in list_tracks(sqlite_gallery)
        ] == [
            (match.track, match.offset, pytest.approx(match.score, abs=1e-4))
            for match in list_tracks(expected)
        ]
    assert index(video, sqlite_gallery, tracks=tracks) == KNOWN


@pytest.mark.parametrize("row", [[1, 1, 2000, 900, 96, 192], [1, 1, 30, 30, 5, 20]])
def test_unusable_tracks_are_refused_and_change_nothing(
    sqlite_gallery, video, tracks, save_tracks, row
):
    for expected in [], [1, 2, 3, 4]:
        with pytest.raises(ReidError, match=r"edited\.txt"):
            index(video, sqlite_gallery, tracks=save_tracks([row]))
        assert (list_track_ids(sqlite_gallery) if len(sqlite_gallery) else []) == expected
        index(video, sqlite_gallery, tracks=tracks)
    assert list_track_ids(sqlite_gallery) == [1, 2, 3, 4]


def test_erased_person_stays_erased_under_other_ids(
    sqlite_gallery, video, tracks, rows, save_tracks
):
    index(video, sqlite_gallery, tracks=tracks)
    forget_track(sqlite_gallery, 2)
    rows[:, 1], rows[:, 2] = 5 - rows[:, 1], rows[:, 2] + 6
    index(video, sqlite_gallery, tracks=save_tracks(rows))
    assert list_track_ids(sqlite_gallery) == [4, 2, 1]
    index(video, sqlite_gallery, tracks=tracks)
    assert list_track_ids(sqlite_gallery) == [1, 3, 4]


def test_erased_person_stays_erased_in_fragments(sqlite_gallery, video, tracks, rows, save_tracks):
    index(video, sqlite_gallery, tracks=tracks)
    forget_track(sqlite_gallery, 2)
    is_erased = rows[:, 1] == 2
    rows[is_erased, 1] = 20 + np.arange(is_erased.sum()) // 6
    index(video, sqlite_gallery, tracks=save_tracks(rows))
    assert list_track_ids(sqlite_gallery) == [1, 3, 4]


def test_erased_crop_does_not_erase_its_track(sqlite_gallery, video, tracks, rows, save_tracks):
    index(video, sqlite_gallery, tracks=tracks)
    erased = list_tracks(sqlite_gallery)[0]
    sqlite_gallery.forget([erased.id])
    for id_offset in 10, 20:
        rows[:, 1] += 10
        index(video, sqlite_gallery, tracks=save_tracks(rows))
        first, *others = list_tracks(sqlite_gallery)
        assert (first.track, len(others)) == (id_offset + 1, 3)
        assert abs(first.offset - erased.offset) > 1


@pytest.mark.parametrize("suffix", ["ts", "mkv"])
@pytest.mark.parametrize("tracks_grow", [False, True])
def test_grown_recording_is_continued(
    sqlite_gallery, encoded_videos, rows, save_tracks, tmp_path, suffix, tracks_grow
):
    """The first copy ends while track 3 is open."""
    complete, tracks = encoded_videos[suffix]
    data, video = complete.read_bytes(), tmp_path / complete.name
    video.write_bytes(data[: int(0.66 * len(data))])
    index(
        video,
        sqlite_gallery,
        tracks=save_tracks(rows[rows[:, 0] <= 100]) if tracks_grow else tracks,
    )
    for track_id in 1, 3:
        forget_track(sqlite_gallery, track_id)
    (kept,) = list_tracks(sqlite_gallery)
    video.write_bytes(data)
    assert index(video, sqlite_gallery, tracks=tracks) == NEW
    assert (list_track_ids(sqlite_gallery), list_tracks(sqlite_gallery)[0].id) == ([2, 4], kept.id)
    video.write_bytes(data[: len(data) // 2])
    assert index(video, sqlite_gallery, tracks=tracks) == KNOWN


def test_track_open_at_the_end_of_a_growing_file_stays_one_track(sqlite_gallery, video, tracks):
    data = video.read_bytes()
    for fraction in 0.35, 0.4, 0.66, 1:
        video.write_bytes(data[: int(fraction * len(data))])
        index(video, sqlite_gallery, tracks=tracks)
    assert list_track_ids(sqlite_gallery) == [1, 2, 3, 4]


def test_overwritten_file_with_the_same_start_is_another_recording(
    sqlite_gallery, video, tracks, make_video, person_cutouts
):
    index(video, sqlite_gallery, tracks=tracks)
    other_video, other_tracks = make_video([person_cutouts[0], person_cutouts[3]], "hall.ts")
    assert index(shutil.copy(other_video, video), sqlite_gallery, tracks=other_tracks) == NEW
    assert sorted(list_track_ids(sqlite_gallery)) == [1, 1, 2, 2, 3, 4]


@pytest.fixture(scope="module")
def sparse_video(make_video, person_cutouts):
    return make_video(person_cutouts[:3], pause=11, rate=5)


@pytest.mark.parametrize("interrupt_offset", [2, 13, 16, 29])
def test_resumed_run_equals_an_uninterrupted_one(
    sqlite_gallery, sparse_video, tmp_path, monkeypatch, interrupt_offset
):
    monkeypatch.setattr(videos, "CHECKPOINT_INTERVAL_SECONDS", 5)
    video, tracks = sparse_video

    def interrupt(offset, _):
        if offset == interrupt_offset:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        index(video, sqlite_gallery, tracks=tracks, progress=interrupt)
    index(video, sqlite_gallery, tracks=tracks)
    with Gallery.open(tmp_path / "expected.db", sqlite_gallery.model) as expected:
        index(video, expected, tracks=tracks)
        assert (len(sqlite_gallery), list_tracks(sqlite_gallery)) == (
            len(expected),
            list_tracks(expected),
        )
