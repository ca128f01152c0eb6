"""Adding and searching, on both SQLite and PostgreSQL."""

import multiprocessing
import subprocess
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta, timezone
from time import sleep

import numpy as np
import pytest
from PIL import Image

from reid_sdk import Coverage, Gallery, ReidError
from reid_sdk.errors import UnreadableImageError
from reid_sdk.gallery import inputs
from reid_sdk.gallery.query import Query
from reid_sdk.gallery.search import search_snapshot
from reid_sdk.retrieval.filters import SearchFilter
from reid_sdk.storage import open_sql_store, postgres, sql
from reid_sdk.storage.records import CropMetadata, EncodedCrop

NOON = datetime(2027, 1, 4, 12, tzinfo=UTC)
MINUTE = timedelta(minutes=1)


def test_a_track_gives_one_match_with_its_best_crop_and_its_times(gallery, photo_paths):
    views = sorted(photo_paths[0].parent.iterdir())
    times = [NOON + index * MINUTE for index in range(4)]
    ids = gallery.add(views, camera="gate", time=times, track=17)
    gallery.add(photo_paths[1:4], camera="yard")
    matches = gallery.search(views[2])
    best = matches[0]
    assert (len(matches), len(gallery), best.id) == (4, 7, ids[2])
    assert (best.camera, best.track, best.modality, best.passes) == ("gate", 17, "visible", None)
    assert (best.first_seen, best.time, best.last_seen) == (times[0], times[2], times[3])
    assert best.score > 0.98
    assert matches.coverage == Coverage(7, 4, times[0], times[3])
    assert gallery.cameras() == {"gate": Coverage(4, 1, times[0], times[3]), "yard": Coverage(3, 3)}


def test_scores_are_the_cosines_of_the_stored_crops(gallery, gsc, photo_paths):
    ids = gallery.add(photo_paths[:12])
    scores = gsc.embed([gallery.crop(crop_id) for crop_id in ids]) @ gsc.embed(photo_paths[20])[0]
    matches = gallery.search(photo_paths[20], top=5)
    assert [match.id for match in matches] == [ids[index] for index in np.argsort(-scores)[:5]]
    assert [match.score for match in matches] == pytest.approx(sorted(scores)[:-6:-1], abs=1e-5)
    assert gallery.search(like=ids[3:4])[0].id == ids[3]


def test_the_query_type_counts_stored_crops(gallery, photo_paths):
    ids = gallery.add(photo_paths[:2], modality="infrared")
    assert gallery.search(like=ids[:1]).query_type == "infrared"
    assert gallery.search(text="a red coat").query_type == "text"
    matches = gallery.search(photo_paths[0], "a red coat", like=ids)
    assert matches.query_type == "several infrared+visible+text"


def test_boxes_are_cut_from_a_frame_and_recorded(gallery, photo_paths, execute_sql):
    frame = np.hstack([Image.open(photo) for photo in photo_paths[:2]])[..., ::-1]
    boxes, tracks = [[-3, 0, 64, 128], [64, 0, 128, 128]], np.array([5.0, 6.0])
    gallery.add(frame, boxes=boxes, color="bgr", track=tracks)
    assert [gallery.search(photo)[0].track for photo in photo_paths[:2]] == [5, 6]
    assert gallery.add(frame, boxes=[], color="bgr", track=[]) == []
    gallery.add(photo_paths[2:4], box=[(1, 2, 3, 4), None], frame_size=(640, 480))
    statement = "SELECT x1, y1, x2, y2, frame_width, frame_height FROM crops ORDER BY sighting"
    assert execute_sql(statement) == [
        (0, 0, 64, 128, 128, 128),
        (64, 0, 128, 128, 128, 128),
        (1, 2, 3, 4, 640, 480),
        (None, None, None, None, 640, 480),
    ]


def test_a_whole_frame_is_never_stored(sqlite_path, gsc, photo_paths):
    frame = Image.new("RGB", (640, 480), "teal")
    with Gallery.open(sqlite_path, gsc) as gallery:
        for images, boxes in ([photo_paths[0], frame], None), (frame, [[2, 2, 700, 478]]):
            with pytest.raises(UnreadableImageError, match="whole frame"):
                gallery.add(images, boxes=boxes)
        with pytest.raises(ReidError, match="`track` must differ"):
            gallery.add(frame, boxes=[[0, 0, 50, 100], [50, 0, 100, 100]], track=1)
        assert len(gallery) == 0
        gallery.add(frame, boxes=[[0, 200, 400, 350]])  # a person lying down
        gallery.add(frame.resize((400, 150)), box=(0, 200, 400, 350))
        assert len(gallery) == 2


def test_filters_apply_before_top_and_report_untimed_crops(gallery, photo_paths):
    gallery.add([photo_paths[0]] * 3, camera="gate", time=NOON)
    late_ids = gallery.add(photo_paths[1], camera="gate", time=NOON + MINUTE)
    other_camera_ids = gallery.add(photo_paths[2], camera="it's ?%s", time=NOON)
    gallery.add([photo_paths[0]] * 2, camera="gate")
    tokyo_time = (NOON + MINUTE).astimezone(timezone(timedelta(hours=9)))
    assert [
        match.id for match in gallery.search(photo_paths[0], top=1, since=tokyo_time)
    ] == late_ids
    matches = gallery.search(photo_paths[0], top=1, camera="it's ?%s", since=NOON)
    assert ([match.id for match in matches], matches.untimed_count) == (other_camera_ids, 0)
    matches = gallery.search(photo_paths[0], until=tokyo_time)
    assert (matches.coverage, matches.untimed_count) == (Coverage(4, 4, NOON, NOON), 2)
    assert gallery.search(photo_paths[0]).untimed_count == 0
    assert (
        gallery.search(photo_paths[0], until=NOON)
        == gallery.search(photo_paths[0], camera=[])
        == []
    )
    with pytest.raises(ReidError, match=r"`camera`.*gate.*'gaet'"):
        gallery.search(photo_paths[0], camera=["gaet"])


@pytest.mark.parametrize(
    "arguments",
    [
        {"time": datetime(2027, 1, 4)},
        {"track": [1, 2, 3]},
        {"track": -1},
        {"track": 2**64},
        {"track": 1.5},
        {"track": np.float32(2**24)},
        {"track": True},
        {"track": ""},
        {"camera": ["gate", "a\0b"]},
        {"offset": -1},
        {"box": (5, 5, 5, 9)},
        {"frame_size": (640, float("nan"))},
        {"modality": "sketch"},
    ],
    ids=str,
)
def test_an_invalid_add_stores_nothing(sqlite_path, gsc, photo_paths, arguments):
    with Gallery.open(sqlite_path, gsc) as gallery:
        with pytest.raises(ReidError, match=next(iter(arguments))):
            gallery.add(photo_paths[:2], **arguments)
        assert len(gallery) == 0
        assert gallery.search(photo_paths[0]) == []


def test_add_holds_few_images_and_spills_its_jpegs(sqlite_path, gsc, photo_paths, monkeypatch):
    monkeypatch.setattr(inputs, "MAX_BUFFER_BYTES", 10_000)
    references, live_counts = [], []

    def generate_images():
        for photo in photo_paths:
            image = Image.open(photo)
            references.append(weakref.ref(image))
            live_counts.append(sum(reference() is not None for reference in references))
            yield image

    with Gallery.open(sqlite_path, gsc) as gallery:
        ids = gallery.add(generate_images())
        assert max(live_counts) <= 2
        assert [gallery.search(photo)[0].id for photo in photo_paths] == ids


def test_another_model_never_omits_crops(gallery, location, sketch_model, photo_paths, monkeypatch):
    monkeypatch.setattr(sql, "MAX_SEARCH_BACKLOG", 3)
    gallery.add(photo_paths[:4])
    with Gallery.open(location, sketch_model) as other_gallery:
        with pytest.raises(ReidError, match=r"4 crops.*sync"):
            other_gallery.search(photo_paths[0])
        other_gallery.sync()
        (later_id,) = gallery.add(photo_paths[4])
        matches = other_gallery.search(photo_paths[4])
        assert (matches[0].id, matches.coverage.crops) == (later_id, 5)


def test_a_gallery_without_a_model_can_be_sampled_but_not_searched(gallery, location, photo_paths):
    ids = gallery.add(photo_paths[:6], camera=["gate", None] * 3, track=[1, None] * 3)
    with Gallery.open(location) as other_gallery:
        crops = list(other_gallery.sample_crops(100))
        assert [(crop.id, crop.jpeg) for crop in crops] == [(n, gallery.jpeg(n)) for n in ids]
        assert [(crop.camera, crop.track) for crop in crops[2:4]] == [
            ("gate", ids[0]),
            (None, ids[3]),
        ]
        assert len(list(other_gallery.sample_crops(4))) == 4
        with pytest.raises(ReidError, match="`model`"):
            other_gallery.search(photo_paths[0])


def test_threads_share_a_gallery(gallery, photo_paths):
    def add_and_search(photo):
        return gallery.add(photo) == [gallery.search(photo)[0].id]

    with ThreadPoolExecutor(6) as pool:
        assert all(pool.map(add_and_search, photo_paths))


def test_readers_do_not_wait_for_a_writer(gallery, location, gsc, photo_paths):
    ids = gallery.add(photo_paths[:2])

    def read_gallery():
        with Gallery.open(location, gsc) as other_gallery:
            return [each.search(photo_paths[1])[0].id for each in (gallery, other_gallery)]

    with ThreadPoolExecutor(1) as pool, gallery._store._write(exclusive=True) as execute:
        execute("DELETE FROM vectors WHERE sighting = ?", ids[1])
        assert pool.submit(read_gallery).result(timeout=20) == [ids[1]] * 2


def test_processes_write_while_one_reads(location, gsc, photo_paths):
    program = (
        "import sys; from reid_sdk import Gallery, Model\n"
        "with Gallery.open(sys.argv[1], Model('gsc', 'cpu', threads=1)) as gallery:\n"
        "    for track in range(25): gallery.add(sys.argv[2], camera='gate', track=track)"
    )
    commands = [[sys.executable, "-c", program, location, photo] for photo in photo_paths[:4]]
    writers, crop_counts = list(map(subprocess.Popen, commands)), []
    with Gallery.open(location, gsc) as gallery:
        while any(writer.poll() is None for writer in writers):
            crop_counts.append(gallery.search(photo_paths[0]).coverage.crops)
            sleep(0.05)
        assert [writer.returncode for writer in writers] == [0] * 4
        assert crop_counts == sorted(crop_counts)
        assert gallery.search(photo_paths[0]).coverage == Coverage(100, 100)


def test_the_index_agrees_with_an_exact_scan(location, make_embedding_space, monkeypatch):
    """There are enough crops to fill a block or to use HNSW, and one track has 300 of them."""
    monkeypatch.setattr(postgres, "MAX_EXACT_SCAN", 500)
    rng, count = np.random.default_rng(0), 1800 if isinstance(location, str) else 4500
    embeddings = rng.normal(size=(count, 6)) @ rng.normal(size=(6, 16))
    embeddings[:300] = embeddings[0] + 0.01 * rng.normal(size=(300, 16))
    embeddings = (embeddings / np.linalg.norm(embeddings, axis=1, keepdims=True)).astype("f4")
    track_ids = np.arange(count).clip(299)
    metadata = [CropMetadata("a" if each % 3 else "b", 0, each) for each in track_ids.tolist()]
    with Gallery(store := open_sql_store(location, make_embedding_space(16))):
        store.add_crops("test", [EncodedCrop(b"", "visible")] * count, metadata, embeddings)
        for query in embeddings[:: count // 10]:
            for cameras, mask in (None, track_ids > 0), (("b",), track_ids % 3 == 0):
                order = np.argsort(-(embeddings[mask] @ query))
                expected = list(dict.fromkeys(track_ids[mask][order]))[:10]
                with store.open_snapshot(SearchFilter(cameras)) as snapshot:
                    matches = search_snapshot(snapshot, Query(query, "visible"), 10)
                assert [match.track for match in matches] == expected


def test_a_stored_crop_keeps_its_modality_beside_a_stated_one(gallery, gsc, photo_paths):
    ids = gallery.add(photo_paths[0])
    stored = gsc.embed(gallery.crop(ids[0]))[0]
    total = stored + gsc.embed(photo_paths[1], modality="infrared")[0]
    (match,) = gallery.search(photo_paths[1], like=ids, modality="infrared")
    assert match.score == pytest.approx(stored @ total / np.linalg.norm(total), abs=1e-4)


def test_a_key_stores_its_crops_once_even_after_they_are_forgotten(gallery, photo_paths):
    ids = gallery.add(photo_paths[:2], key="frame 1")
    gallery.forget(ids[:1])
    assert (gallery.add(photo_paths[:2], key="frame 1"), len(gallery)) == (ids, 1)
    first_id, repeated_id, other_id = gallery.add(photo_paths[:3], key=["a", "a", "b"])
    assert (first_id, len(gallery)) == (repeated_id, 3)
    assert gallery.get_receipts(["b", "c"]) == [str(other_id), None]


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_continues_after_its_parent_has_closed(gallery, location, gsc, photo_paths):
    def add_after_parent_closes():
        parent_closed.wait()
        gallery.add(photo_paths[1:3])

    gallery.add(photo_paths[0])
    context = multiprocessing.get_context("fork")
    parent_closed, process = context.Event(), context.Process(target=add_after_parent_closes)
    process.start()
    gallery.close()
    parent_closed.set()
    process.join(60)
    with pytest.raises(ReidError, match="closed"):
        len(gallery)
    with Gallery.open(location, gsc) as reopened_gallery:
        assert (process.exitcode, len(reopened_gallery)) == (0, 3)


@pytest.mark.parametrize("size", [(1080, 1920), (720, 1280), (480, 640)])
def test_a_portrait_frame_is_never_stored(sqlite_path, gsc, photo_paths, size):
    frame = Image.open(photo_paths[0]).resize(size)
    with Gallery.open(sqlite_path, gsc) as gallery:
        for boxes in None, [[0, 0, *size]]:
            with pytest.raises(UnreadableImageError, match="whole frame"):
                gallery.add(frame, boxes=boxes)
        gallery.add(frame, box=(0, 0, *size))
        gallery.add([frame.resize((731, 1300)), frame.resize((512, 1024))])
        assert len(gallery) == 3
