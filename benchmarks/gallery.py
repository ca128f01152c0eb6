"""Search, open and add times of a large gallery, beside faiss's exact index.

    python benchmarks/gallery.py GALLERY [--crops N] [--expire]

GALLERY is a new .db file, or the postgresql:// URL of an empty database; once filled, it is reused.
Its embeddings are random, in tracks of four, with most variance along a few axes. --expire finally
erases the older half, and times searches and adds meanwhile. Requires faiss-cpu.
"""

import argparse
import subprocess
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter, sleep

import faiss
import numpy as np
from measurement import time_candidates

from reid_sdk import Gallery, Model
from reid_sdk.gallery.query import Query
from reid_sdk.gallery.search import search_snapshot
from reid_sdk.retrieval.filters import SearchFilter
from reid_sdk.storage import open_sql_store
from reid_sdk.storage.base import Store
from reid_sdk.storage.records import CropMetadata, EncodedCrop
from reid_sdk.utils.thread_pool import get_cpu_count
from reid_sdk.utils.timestamps import to_microseconds

PHOTO_PATH = Path(__file__).parents[1] / "examples/query.png"
START_TIME = datetime(2027, 1, 1, tzinfo=UTC)
DIM, TRACK_LENGTH, CAMERA_COUNT, BATCH_SIZE, QUERY_COUNT, TOP = 256, 4, 16, 1000, 100, 10
AXIS_SCALES = (1 / np.sqrt(1 + np.arange(DIM) / 4) ** 1.5).astype(np.float32)
OPEN_GALLERY_PROGRAM = """
from reid_sdk import Gallery, Model
model = Model("gsc", "cpu")
model.embed(sys.argv[2])
start = read_counters()
gallery = Gallery.open(sys.argv[1], model)
gallery.search(sys.argv[2])
"""
OPEN_FAISS_PROGRAM = """
import faiss
start = read_counters()
index = faiss.read_index(sys.argv[1])
"""
MEASUREMENT_TEMPLATE = """
import psutil, sys, time
read_counters = lambda: (1000 * time.perf_counter(), psutil.Process().memory_info().rss / 1e6)
{}
print(*(after - before for before, after in zip(start, read_counters())))
"""


def generate_embeddings(count: int, seed: int) -> Iterator[np.ndarray]:
    """Yield batches. Each camera adds a bias, so a camera filter is not a random sample."""
    biases = np.random.default_rng(0).standard_normal((CAMERA_COUNT, DIM), np.float32)
    rng = np.random.default_rng(seed)
    for _ in range(count // BATCH_SIZE):
        people = rng.standard_normal((BATCH_SIZE // TRACK_LENGTH, DIM), np.float32)
        people += 0.35 * biases[np.arange(len(people)) % CAMERA_COUNT]
        noise = 0.4 * rng.standard_normal((BATCH_SIZE, DIM), np.float32)
        embeddings = (people.repeat(TRACK_LENGTH, axis=0) + noise) * AXIS_SCALES
        yield embeddings / np.linalg.norm(embeddings, axis=1, keepdims=True)


def build_metadata(row: int) -> CropMetadata:
    camera = row % BATCH_SIZE // TRACK_LENGTH % CAMERA_COUNT
    time = to_microseconds("time", START_TIME + timedelta(seconds=row))
    return CropMetadata(str(camera), time, row // TRACK_LENGTH)


def fill_gallery(location: str, crop_count: int, model: Model) -> None:
    with closing(open_sql_store(location, model)) as store:
        if store.count_crops():
            return
        empty_crops = [EncodedCrop(b"", "visible")] * BATCH_SIZE
        for number, embeddings in enumerate(generate_embeddings(crop_count, 1)):
            rows = range(number * BATCH_SIZE, (number + 1) * BATCH_SIZE)
            store.add_crops("random", empty_crops, list(map(build_metadata, rows)), embeddings)


def search_faiss(index: faiss.IndexFlatIP, thread_count: int, query: np.ndarray) -> None:
    faiss.omp_set_num_threads(thread_count)
    index.search(query[None], TOP)


def search_store(store: Store, search_filter: SearchFilter, query: np.ndarray) -> list[object]:
    with store.open_snapshot(search_filter) as snapshot:
        return [match.track for match in search_snapshot(snapshot, Query(query, "visible"), TOP)]


def measure_searches(location: str, index: faiss.IndexFlatIP, model: Model) -> None:
    queries = next(generate_embeddings(BATCH_SIZE, 2))[::TRACK_LENGTH][:QUERY_COUNT]
    rows, middle_row = np.arange(index.ntotal), index.ntotal // 2
    scores = queries @ faiss.rev_swig_ptr(index.get_xb(), index.ntotal * DIM).reshape(-1, DIM).T
    cameras = rows % BATCH_SIZE // TRACK_LENGTH % CAMERA_COUNT
    cases = {
        "no filter": (SearchFilter(), rows >= 0),
        "half the time": (SearchFilter(since=build_metadata(middle_row).time), rows >= middle_row),
        "4 cameras": (SearchFilter(tuple("0123")), cameras < 4),
    }
    faiss_searches = [partial(search_faiss, index, count) for count in {1, get_cpu_count()}]
    with closing(open_sql_store(location, model, create=False)) as store:
        for name, (search_filter, mask) in cases.items():
            search = partial(search_store, store, search_filter)
            track_scores = np.where(mask, scores, -1).reshape(QUERY_COUNT, -1, TRACK_LENGTH).max(2)
            expected = np.argpartition(-track_scores, TOP)[:, :TOP]
            recall = np.mean(list(map(np.isin, expected, map(search, queries), strict=True)))
            search_ms, *faiss_ms = time_candidates([search, *faiss_searches], queries[:20])
            print(
                f"search, {name}: {search_ms:.1f} ms, faiss {min(faiss_ms):.1f} ms; "
                f"recall {recall:.3f}"
            )


def measure_opening(program: str, location: str) -> str:
    command = [sys.executable, "-c", MEASUREMENT_TEMPLATE.format(program), location, PHOTO_PATH]
    runs = [subprocess.check_output(command).split() for _ in range(5)]
    return "{:.0f} ms, {:.0f} MB".format(*np.median(np.array(runs, float), axis=0))


def measure_adds(location: str, small_location: str, model: Model) -> None:
    fill_gallery(small_location, BATCH_SIZE, model)
    with Gallery.open(location, model) as large, Gallery.open(small_location, model) as small:
        ids: list[int] = []
        times = time_candidates(
            [lambda path: ids.extend(large.add(path)), small.add], [PHOTO_PATH] * 100
        )
        large.forget(ids)
    print("add: {:.1f} ms; to a file of a thousand, {:.1f} ms".format(*times))


def measure_expiry(location: str, model: Model) -> None:
    with Gallery.open(location, model) as gallery, ThreadPoolExecutor(1) as pool:
        gallery.search(PHOTO_PATH)
        expiry = pool.submit(gallery.expire, START_TIME + timedelta(seconds=len(gallery) // 2))
        start_time, search_seconds, add_seconds = perf_counter(), [], []
        while not expiry.done():
            for operation, seconds in (gallery.search, search_seconds), (gallery.add, add_seconds):
                call_time = perf_counter()
                operation(PHOTO_PATH)
                seconds.append(perf_counter() - call_time)
            sleep(0.1)
    print(
        f"expire {expiry.result():,} crops: {perf_counter() - start_time:.1f} s; slowest search "
        f"{1000 * max(search_seconds):.0f} ms, slowest add {1000 * max(add_seconds):.0f} ms"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("gallery")
    parser.add_argument("--crops", type=int, default=1_000_000)
    parser.add_argument("--expire", action="store_true")
    arguments = parser.parse_args()

    location, model, index = arguments.gallery, Model("gsc", "cpu"), faiss.IndexFlatIP(DIM)
    fill_gallery(location, arguments.crops, model)
    for embeddings in generate_embeddings(arguments.crops, 1):
        index.add(embeddings)
    measure_searches(location, index, model)
    with TemporaryDirectory() as directory:
        faiss.write_index(index, index_path := f"{directory}/faiss")
        print(
            f"open and search: {measure_opening(OPEN_GALLERY_PROGRAM, location)}; "
            f"faiss: {measure_opening(OPEN_FAISS_PROGRAM, index_path)}"
        )
        measure_adds(location, f"{directory}/small.db", model)
    if arguments.expire:
        measure_expiry(location, model)


if __name__ == "__main__":
    main()
