"""A directory of crops as a gallery."""

import os
import shutil
from datetime import UTC, datetime
from hashlib import blake2b

import numpy as np
import pytest

from reid_sdk import Gallery, ReidError


@pytest.fixture
def directory(photo_paths, tmp_path):
    for index, photo in enumerate(photo_paths[:6]):
        path = tmp_path / "crops" / f"camera {index % 2}" / f"{index}.jpg"
        path.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(photo, path)
    return tmp_path / "crops"


def count_embedded_crops(directory, model):
    """Return how many crops a newly opened gallery has to embed."""
    totals = [0]
    Gallery.open(directory, model, progress=lambda _, total: totals.append(total)).sync()
    return totals[-1]


def count_cached_rows(directory):
    return [len(np.load(path)) for path in (directory / ".reid-cache").iterdir()]


def test_matches_are_ordered_by_cosine(gsc, directory, photo_paths):
    scores = gsc.embed(photo_paths[:6]) @ gsc.embed(photo_paths[9])[0]
    matches = Gallery.open(directory, gsc).search(photo_paths[9], top=4)
    assert [int(match.path.stem) for match in matches] == np.argsort(-scores)[:4].tolist()
    assert np.allclose([match.score for match in matches], np.sort(scores)[::-1][:4], atol=1e-5)


def test_several_images_pool_into_one_query(gsc, directory, photo_paths):
    mean = gsc.embed(photo_paths[8:11]).mean(0)
    expected = (gsc.embed(photo_paths[:6]) @ mean).max() / np.linalg.norm(mean)
    actual = Gallery.open(directory, gsc).search(photo_paths[8:11])[0].score
    assert actual == pytest.approx(expected, abs=1e-5)


def test_a_match_can_be_the_next_query(gsc, directory, photo_paths):
    gallery = Gallery.open(directory, gsc)
    third_match = gallery.search(photo_paths[0])[2]
    assert gallery.search(like=[third_match.id])[0].path == third_match.path


def test_the_cache_follows_added_changed_and_removed_files(gsc, directory, photo_paths):
    assert [count_embedded_crops(directory, gsc) for _ in range(2)] == [6, 0]
    shutil.copyfile(photo_paths[7], directory / "new.jpg")
    changed_path = directory / "camera 0/0.jpg"
    status = changed_path.stat()
    shutil.copyfile(photo_paths[8], changed_path)
    os.utime(changed_path, ns=(status.st_atime_ns, status.st_mtime_ns))
    (directory / "camera 1/1.jpg").unlink()
    assert count_embedded_crops(directory, gsc) == 2
    matches = Gallery.open(directory, gsc).search(photo_paths[8])
    assert (matches[0].path, len(matches)) == (changed_path, 6)
    assert matches[0].score == pytest.approx(1, abs=1e-5)


def test_each_model_keeps_its_own_cache(gsc, sketch_model, directory):
    models = gsc, sketch_model, gsc, sketch_model
    assert [count_embedded_crops(directory, model) for model in models] == [6, 6, 0, 0]


def test_a_removed_crop_leaves_every_cache_and_temporary_file(
    gsc, sketch_model, directory, photo_paths
):
    for model in gsc, sketch_model:
        Gallery.open(directory, model).sync()
    cache_path = next((directory / ".reid-cache").iterdir())
    shutil.copyfile(cache_path, cache_path.with_name(f".interrupted.{cache_path.name}"))
    (directory / "camera 0/0.jpg").unlink()
    Gallery.open(directory, gsc).search(photo_paths[0])
    assert count_cached_rows(directory) == [5, 5]
    for path in list(directory.glob("*/*.jpg")):
        path.unlink()
    with pytest.raises(ReidError, match="no images"):
        Gallery.open(directory, gsc).search(photo_paths[0])
    assert count_cached_rows(directory) == [0, 0]


def test_a_damaged_cache_is_rebuilt(gsc, directory):
    count_embedded_crops(directory, gsc)
    (cache_path,) = (directory / ".reid-cache").iterdir()
    cache_path.write_bytes(cache_path.read_bytes()[:500])
    assert count_embedded_crops(directory, gsc) == 6


def test_a_directory_that_cannot_hold_a_cache_is_searched(gsc, directory, photo_paths):
    (directory / ".reid-cache").touch()
    assert Gallery.open(directory, gsc).search(photo_paths[3])[0].path.stem == "3"


def test_an_unreadable_file_is_reported_and_skipped(gsc, directory, photo_paths):
    (directory / "half.jpg").write_bytes(photo_paths[0].read_bytes()[:900])
    (directory / "._0.jpg").write_bytes(b"a resource fork")
    (directory / "loop").symlink_to(directory)
    gallery = Gallery.open(directory, gsc)
    assert len(gallery.search(photo_paths[0])) == len(gallery) == 6
    assert ["half.jpg" in message for message in gallery.skipped] == [True]


def test_a_sketch_is_refused_by_a_model_that_accepts_none(gsc, directory, examples):
    with pytest.raises(ReidError, match="looks like a sketch"):
        Gallery.open(directory, gsc).search(examples / "sketch.png")


def test_operations_that_require_a_database_are_refused(gsc, directory, photo_paths):
    gallery = Gallery.open(directory, gsc)
    with pytest.raises(ReidError, match="add requires"):
        gallery.add(photo_paths[0])
    with pytest.raises(ReidError, match="`since`"):
        gallery.search(photo_paths[0], since=datetime.now(UTC))


def test_crop_ids_match_the_caches_of_release_0_1_0(gsc, directory, photo_paths):
    (path := directory / "é'.jpg").write_bytes(photo_paths[7].read_bytes())
    status = path.stat()
    state = path.name, (status.st_size, status.st_mtime_ns, status.st_ctime_ns)
    expected = int.from_bytes(blake2b(ascii(state).encode(), digest_size=8).digest()) >> 1
    assert Gallery.open(directory, gsc).search(path)[0].id == expected
