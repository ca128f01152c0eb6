"""Idempotency keys and checkpoints in galleries that release 0.1.0 wrote.

Each gallery in v0_1_0/ indexed gate.ts (four generated people) with camera "gate" and START_TIME:

- intact: a complete run.
- finished: a complete run, and two example crops. Then track 2 and person00-0.jpg were erased.
- interrupted: stopped at 47 s, while track 4 was open. Then tracks 1 and 4 were erased.
"""

import gzip
import shutil
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np
import pytest

from reid_sdk import Gallery, ReidError
from reid_sdk.indexing import index

FIXTURES = Path(__file__).with_name("v0_1_0")
VIDEO, TRACKS = FIXTURES / "gate.ts", FIXTURES / "gate.txt"
START_TIME = datetime(2027, 1, 4, 12, tzinfo=UTC)


@pytest.fixture
def open_gallery(tmp_path, gsc):
    def open_gallery(name):
        path = tmp_path / f"{name}.db"
        path.write_bytes(gzip.decompress((FIXTURES / f"{name}.db.gz").read_bytes()))
        return Gallery.open(path, gsc)

    return open_gallery


def list_track_ids(gallery):
    return sorted(match.track for match in gallery.search(text="red", camera="gate", top=99))


def test_finished_video_and_crops_are_not_indexed_again(open_gallery, examples, tmp_path):
    (directory := tmp_path / "crops").mkdir()
    for name in "person00-0.jpg", "person01-0.jpg":
        shutil.copy(examples / "gallery" / name, directory)
    with open_gallery("finished") as gallery:
        assert index(VIDEO, gallery, tracks=TRACKS, camera="gate", start=START_TIME).known == 1
        assert index(directory, gallery).known == 2
        assert (len(gallery), list_track_ids(gallery)) == (7, [1, 3, 4])


def test_interrupted_video_resumes_without_duplicates(open_gallery):
    with open_gallery("interrupted") as gallery:
        assert index(VIDEO, gallery, tracks=TRACKS, camera="gate", start=START_TIME).new == 1
        assert (len(gallery), list_track_ids(gallery)) == (4, [2, 3])


def register_path(gallery):
    """Write the receipt that the release would have, had it read the video at this path."""
    key = ascii(("167884 709acb4f34ac3ed827a349c1bbf8e589", VIDEO.resolve().as_posix()))
    gallery.set_receipt(key, "fd97290e2c5b3428ed8fa4b63f811fbc")


def test_camera_and_start_are_corrected(open_gallery):
    start_time = START_TIME + timedelta(days=1)
    with open_gallery("finished") as gallery:
        register_path(gallery)
        assert index(VIDEO, gallery, tracks=TRACKS, camera="yard", start=start_time).new == 1
        matches = gallery.search(text="red", camera="yard", since=start_time)
        assert (len(gallery), sorted(match.track for match in matches)) == (7, [1, 3, 4])


def test_tracks_are_replaced_only_if_every_erasure_is_located(open_gallery, tmp_path):
    rows = np.loadtxt(TRACKS, delimiter=",")
    rows[:, 1] += 10
    np.savetxt(renumbered := tmp_path / "renumbered.txt", rows, "%g", ",")
    with open_gallery("finished") as gallery:
        register_path(gallery)
        with pytest.raises(ReidError, match="new gallery"):
            index(VIDEO, gallery, tracks=renumbered)
        assert list_track_ids(gallery) == [1, 3, 4]
    with open_gallery("intact") as gallery:
        register_path(gallery)
        gallery.forget([3], tracks=True)
        index(VIDEO, gallery, tracks=renumbered)
        assert list_track_ids(gallery) == [11, 13, 14]
