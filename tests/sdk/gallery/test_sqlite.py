"""The guarantees that only a SQLite gallery gives."""

import shutil
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import UTC, datetime, timedelta
from pathlib import Path
from random import Random
from threading import Event
from time import sleep

import numpy as np
import pytest

from reid_sdk import Gallery, ReidError
from reid_sdk.storage import delete_sqlite_files, open_sql_store, sql, sqlite_file
from reid_sdk.storage.base import IncompleteErasureError
from reid_sdk.storage.quantized_index import quantize_embeddings
from reid_sdk.storage.records import CropMetadata, EncodedCrop

NOON = datetime(2027, 1, 4, 12, tzinfo=UTC)


def split_into_fragments(content):
    """A value can span pages, so tests look for its fragments."""
    return [content[start : start + 16] for start in range(0, len(content) - 15, 128)]


def read_gallery_files(path):
    """Read in another process, because closing a file here would release SQLite's locks on it."""
    paths = [each for each in path.parent.iterdir() if "reserve" not in each.name]
    return subprocess.check_output(["cat", *paths])


def test_erased_data_stays_in_no_file(sqlite_path, make_embedding_space):
    rng, count, kept_fragments, erased_fragments = np.random.default_rng(0), 1100, {}, set()
    with closing(open_sql_store(sqlite_path, make_embedding_space(256))) as store:
        for _ in range(5):
            embeddings = rng.normal(size=(count, 256)).astype(np.float32)
            crops = [EncodedCrop(rng.bytes(n), "visible") for n in rng.integers(99, 6000, count)]
            ids = store.add_crops("test", crops, [CropMetadata()] * count, embeddings)
            codes = quantize_embeddings(embeddings)[0]
            for crop_id, crop, embedding, code in zip(ids, crops, embeddings, codes, strict=True):
                values = crop.jpeg, embedding.tobytes(), code.tobytes()
                kept_fragments[crop_id] = [f for v in values for f in split_into_fragments(v)]
            erased_ids = rng.choice(list(kept_fragments), 700, replace=False).tolist()
            store.forget_crops(erased_ids, whole_tracks=False)
            erased_fragments.update(*map(kept_fragments.pop, erased_ids))
        content = read_gallery_files(sqlite_path)
    words = np.ndarray(len(content) - 7, "<u8", content, strides=(1,))
    first_words = np.frombuffer(b"".join(erased_fragments), "<u8")[::2]
    assert np.isin(words, first_words).sum() == 0
    assert next(iter(kept_fragments.values()))[0] in content


@pytest.mark.parametrize("retry", ["finish_erasure", "expire", "open"])
def test_an_erasure_that_a_backup_blocks_finishes_later(
    sqlite_path, gsc, photo_paths, retry, monkeypatch
):
    monkeypatch.setattr(sql, "PURGE_TIMEOUT_SECONDS", 0.05)
    monkeypatch.setattr(sql, "PURGE_RETRY_TIMEOUT_SECONDS", 0.05)
    with Gallery.open(sqlite_path, gsc) as gallery, closing(sqlite3.connect(sqlite_path)) as backup:
        ids = gallery.add(photo_paths[:3], time=NOON - timedelta(days=1))
        fragments = split_into_fragments(gallery.jpeg(ids[0])[700:])
        backup.execute("BEGIN").execute("SELECT * FROM format")
        with pytest.raises(IncompleteErasureError) as error_info:
            gallery.expire(NOON)
        assert (error_info.value.crop_count, len(gallery)) == (3, 0)
        with pytest.raises(IncompleteErasureError):
            gallery.finish_erasure()
        Gallery.open(sqlite_path).close()
        content = read_gallery_files(sqlite_path)
        assert any(fragment in content for fragment in fragments)

        backup.rollback()
        {
            "finish_erasure": gallery.finish_erasure,
            "expire": lambda: gallery.expire(NOON),
            "open": lambda: Gallery.open(sqlite_path).close(),
        }[retry]()
        content = read_gallery_files(sqlite_path)
        assert not any(fragment in content for fragment in fragments)


def test_every_file_is_private_and_can_be_deleted(sqlite_path, gsc, photo_paths):
    with Gallery.open(sqlite_path, gsc) as gallery:
        gallery.add(photo_paths[0])
        gallery.backup(sqlite_path.with_name("copy.db"))
        modes = [path.stat().st_mode & 0o777 for path in sqlite_path.parent.iterdir()]
    assert modes == [0o600] * 5
    delete_sqlite_files(sqlite_path)
    assert [path.name for path in sqlite_path.parent.iterdir()] == ["copy.db"]


def test_a_backup_is_a_complete_gallery_and_overwrites_nothing(sqlite_path, gsc, photo_paths):
    backup_path = sqlite_path.with_name("copy.db")
    with Gallery.open(sqlite_path, gsc) as gallery:
        ids = gallery.add(photo_paths[:5])
        gallery.backup(backup_path)
        gallery.forget(ids)
        with pytest.raises(ReidError, match="`out`"):
            gallery.backup(backup_path)
    with Gallery.open(backup_path, gsc) as backup:
        assert backup.search(photo_paths[3])[0].id == ids[3]


def test_a_kill_loses_no_acknowledged_crop(sqlite_path, gsc, photo_paths):
    program = (
        "import sys; from reid_sdk import Gallery, Model\n"
        "gallery = Gallery.open(sys.argv[1], Model('gsc', 'cpu', threads=1))\n"
        "while True: print(*gallery.add(sys.argv[2:]), flush=True)"
    )
    acknowledged_ids, rng = [], Random(0)
    for _ in range(8):
        command = [sys.executable, "-c", program, sqlite_path, *photo_paths[:3]]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as writer:
            acknowledged_ids += writer.stdout.readline().split()
            sleep(rng.uniform(0, 0.05))
            writer.kill()
            acknowledged_ids += writer.stdout.read().split()
    with Gallery.open(sqlite_path, gsc) as gallery:
        matches = gallery.search(photo_paths[0], top=10_000)
    assert {match.id for match in matches} >= set(map(int, acknowledged_ids))
    assert len(acknowledged_ids) >= 24
    assert len(matches) % 3 == 0


@pytest.fixture
def small_disk(tmp_path):
    if subprocess.call(f"mount -t tmpfs -o size=44m tmpfs {tmp_path}", shell=True):
        pytest.skip("a tmpfs cannot be mounted here")
    yield tmp_path
    subprocess.check_call(["umount", "--lazy", tmp_path])


def test_a_full_disk_keeps_its_crops_and_can_erase(small_disk, gsc):
    noise, ids = np.random.default_rng(0).integers(0, 256, (4, 400, 400, 3), np.uint8), []

    def add_until_full(gallery):
        while True:
            ids.extend(gallery.add(noise, color="rgb", time=NOON + timedelta(len(ids))))

    with Gallery.open(small_disk / "site.db", gsc) as gallery:
        with pytest.raises(ReidError, match="disk"):
            add_until_full(gallery)
        assert len(gallery) == len(ids) > 40
    with pytest.raises(OSError, match="No space"):
        (small_disk / "filler").write_bytes(bytes(44 << 20))
    with Gallery.open(small_disk / "site.db", gsc) as gallery:
        assert len(gallery) == len(ids)
        assert gallery.forget(ids[-1:]) == 1
        assert gallery.expire(NOON + timedelta(40)) == 40
        assert gallery.add(noise, color="rgb")


def test_the_wal_stays_bounded_under_overlapping_readers(
    sqlite_path, make_embedding_space, monkeypatch
):
    monkeypatch.setattr(sqlite_file, "MAX_WAL_BYTES", 1 << 20)
    is_done, wal_sizes = Event(), []

    def read_until_done():
        while not is_done.is_set():
            with store._read() as execute:
                execute("SELECT count(*) FROM sightings")
                sleep(0.02)

    store, crop = open_sql_store(sqlite_path, make_embedding_space(8)), bytes(200_000)
    with closing(store), ThreadPoolExecutor(3) as pool:
        readers = [pool.submit(read_until_done) for _ in range(3)]
        try:
            for _ in range(60):
                store.add_crops(
                    "", [EncodedCrop(crop, "visible")], [CropMetadata()], np.ones((1, 8))
                )
                wal_sizes.append(Path(f"{sqlite_path}-wal").stat().st_size)
        finally:
            is_done.set()
    assert [reader.exception() for reader in readers] == [None] * 3
    assert max(wal_sizes) < 3 << 20


def test_a_foreign_or_newer_file_is_refused_unchanged(sqlite_path, gsc, photo_paths):
    Gallery.open(sqlite_path, gsc).close()
    statements = {
        sqlite_path: "UPDATE format SET version = 99",
        sqlite_path.with_name("a.db"): "CREATE TABLE t (x)",
    }
    for path, statement in statements.items():
        with closing(sqlite3.connect(path, isolation_level=None)) as connection:
            connection.execute(statement)
    shutil.copy(photo_paths[0], sqlite_path.with_name("b.db"))
    contents = {path: path.read_bytes() for path in sqlite_path.parent.iterdir()}
    for path in contents:
        with pytest.raises(ReidError, match="newer" if path == sqlite_path else "not a gallery"):
            Gallery.open(path, gsc)
    with pytest.raises(ReidError, match="not found"):
        Gallery.open(sqlite_path.with_name("mistyped-directory"), gsc)
    assert {path: path.read_bytes() for path in sqlite_path.parent.iterdir()} == contents
