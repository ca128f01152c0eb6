"""A store in one SQLite file, searched through a quantized in-memory index."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, suppress
from itertools import groupby
from pathlib import Path
from secrets import randbits
from threading import Lock
from time import monotonic, sleep
from typing import Any, override

import numpy as np

from reid_sdk.errors import StoreError
from reid_sdk.inference.model import Model
from reid_sdk.retrieval.results import Coverage
from reid_sdk.retrieval.score_normalization import ScoreNormalizer
from reid_sdk.storage import quantized_index
from reid_sdk.storage.connection import SqlExecutor
from reid_sdk.storage.migrations import Dialect
from reid_sdk.storage.quantized_index import BLOCK_SIZE, QuantizedBlock
from reid_sdk.storage.records import CropMetadata
from reid_sdk.storage.sql import SqlStore
from reid_sdk.storage.sql_snapshot import EmbeddingDecoder, SearchRequest, SqlSnapshot
from reid_sdk.storage.sqlite_file import PADDING_COLUMN, SqliteFile
from reid_sdk.utils.progress import ProgressCallback

SERIALIZATION_BATCH_SIZE = 128  # rows
# Other writers poll for SQLite's lock, so an erasure pauses for this fraction of each transaction.
ERASURE_PAUSE_RATIO = 0.25
LAST_CROP_ID = "SELECT coalesce(max(seq), 0) FROM sqlite_sequence WHERE name = 'sightings'"


class SqliteSnapshot(SqlSnapshot):
    def __init__(
        self,
        execute: SqlExecutor,
        request: SearchRequest,
        decode_embeddings: EmbeddingDecoder,
        blocks: list[QuantizedBlock],
        coverage: Coverage,
        block_keys: object,
    ) -> None:
        super().__init__(execute, request, decode_embeddings)
        self._blocks, self.coverage = blocks, coverage
        self._block_keys = block_keys
        self.untimed_count = (
            quantized_index.count_untimed_crops(blocks, request) if request.has_period else 0
        )

    @override
    def get_version(self) -> object:
        return self._block_keys

    @override
    def _find_nearest_ids(
        self, query: np.ndarray, normalizer: ScoreNormalizer, count: int
    ) -> list[int]:
        return quantized_index.find_nearest_ids(
            self._blocks, self._request, query, normalizer, count
        )


class SqliteStore(SqlStore):
    """The `blocks` table caches the index. A changed block gets a new stamp and NULL content."""

    dialect = Dialect(
        integer_key="INTEGER PRIMARY KEY",
        serial_key="INTEGER PRIMARY KEY AUTOINCREMENT",
        blob="BLOB",
        vector="BLOB",
        ordered_text="TEXT",
        padding=PADDING_COLUMN,
        extra_statements={
            1: [
                f"CREATE TABLE blocks (space, number, stamp, {PADDING_COLUMN} content, "
                "PRIMARY KEY (space, number))",
                "CREATE INDEX unpacked ON blocks (space, number) WHERE content IS NULL",
            ],
            2: [
                # A process that opened the file in format 1 would add crops with no track row.
                "CREATE TRIGGER require_head BEFORE INSERT ON sightings WHEN NEW.head IS NULL "
                "BEGIN SELECT RAISE(ABORT, 'the gallery was migrated; upgrade reid-sdk'); END"
            ],
        },
    )

    def __init__(self, path: Path, model: Model | None, progress: ProgressCallback) -> None:
        self._file = SqliteFile(path)
        self._cache_lock = Lock()
        self._block_cache: dict[tuple[int, int], QuantizedBlock] = {}  # by number and stamp
        self._coverage_cache: tuple[object, Coverage] | None = None
        super().__init__(str(path), model, progress, create=True)

    @override
    def backup(self, output_path: Path) -> None:
        self._file.backup(output_path)

    @override
    def close(self) -> None:
        self._file.close()
        self._block_cache = {}
        self._camera_statistics.clear()

    @override
    def _read(self) -> AbstractContextManager[SqlExecutor]:
        return self._file.read()

    @override
    def _write(self, exclusive: bool = False) -> AbstractContextManager[SqlExecutor]:
        return self._file.write()

    @override
    def _get_format_version(self, execute: SqlExecutor) -> int:
        if not execute("SELECT 1 FROM sqlite_schema WHERE name = 'format'"):
            return 0
        return int(execute("SELECT version FROM format")[0][0])

    @override
    def _allocate_crop_ids(self, execute: SqlExecutor, count: int) -> list[int]:
        first_id = execute(LAST_CROP_ID)[0][0] + 1
        return list(range(first_id, first_id + count))

    @override
    def _lock_tracks(
        self, execute: SqlExecutor, source: str, metadata: Sequence[CropMetadata]
    ) -> None:
        """Do nothing: every write transaction is exclusive."""

    @override
    def _store_embeddings(
        self, execute: SqlExecutor, space_number: int, crop_ids: list[int], embeddings: np.ndarray
    ) -> None:
        statement = "UPDATE vectors SET vector = ? WHERE sighting = ? AND space = ?"
        for crop_id, embedding in zip(crop_ids, embeddings, strict=True):
            execute(statement, embedding.astype("<f4").tobytes(), crop_id, space_number)
        _invalidate_blocks(execute, space_number, crop_ids)
        _store_complete_blocks(execute)

    @override
    def _decode_embeddings(self, values: Sequence[Any]) -> np.ndarray:
        return np.frombuffer(b"".join(values), "<f4").reshape(-1, self.model.dim)

    @override
    def _create_snapshot(self, execute: SqlExecutor, request: SearchRequest) -> SqliteSnapshot:
        keys = execute(
            "SELECT number, stamp FROM blocks WHERE space = ? ORDER BY number", request.space_number
        )
        with self._cache_lock:  # concurrent first searches must not each load the whole index
            self._block_cache = {
                key: self._block_cache.get(key) or self._load_block(execute, request, key[0])
                for key in keys
            }
            blocks = [block for block in self._block_cache.values() if len(block.crop_ids)]
        coverage_key, cached = (keys, request), self._coverage_cache
        if not cached or cached[0] != coverage_key:
            cached = coverage_key, quantized_index.compute_coverage(blocks, request)
            self._coverage_cache = cached
        return SqliteSnapshot(execute, request, self._decode_embeddings, blocks, cached[1], keys)

    @override
    def _create_index(self, execute: SqlExecutor, space_number: int) -> None:
        """Do nothing: blocks are created as embeddings are stored."""

    @override
    def _invalidate_index(self, execute: SqlExecutor, crop_ids: Sequence[int]) -> None:
        for (space_number,) in execute("SELECT number FROM spaces"):
            _invalidate_blocks(execute, space_number, crop_ids)

    @override
    def _use_reserved_space(self) -> AbstractContextManager[None]:
        return self._file.use_reserved_space()

    @override
    def _purge_files(self, timeout_seconds: float) -> bool:
        return self._file.truncate_wal(timeout_seconds)

    @override
    def _delete_in_batches(self, sorted_ids: Iterable[int]) -> Iterator[int]:
        """Delete one block at a time, so that a concurrent search rebuilds at most one."""
        for block_number, crop_ids in groupby(sorted_ids, lambda crop_id: crop_id // BLOCK_SIZE):
            start_time = monotonic()
            for crop_count in super()._delete_in_batches(crop_ids):
                sleep(ERASURE_PAUSE_RATIO * min(monotonic() - start_time, 1))
                yield crop_count
                start_time = monotonic()
            with suppress(StoreError), self._write() as execute:  # only an optimization
                _store_complete_blocks(execute)
            # A fork waits for open transactions, so the child never inherits a held lock.
            with self._read(), self._cache_lock:
                self._block_cache = {
                    key: block for key, block in self._block_cache.items() if key[0] != block_number
                }

    def _load_block(
        self, execute: SqlExecutor, request: SearchRequest, block_number: int
    ) -> QuantizedBlock:
        key = request.space_number, block_number
        [(content,)] = execute("SELECT content FROM blocks WHERE space = ? AND number = ?", *key)
        return QuantizedBlock.from_bytes(content or _build_block(execute, *key), self.model.dim)


def _invalidate_blocks(execute: SqlExecutor, space_number: int, crop_ids: Sequence[int]) -> None:
    for block_number in {crop_id // BLOCK_SIZE for crop_id in crop_ids}:
        statement = "REPLACE INTO blocks (space, number, stamp) VALUES (?, ?, ?)"
        execute(statement, space_number, block_number, randbits(63))


def _store_complete_blocks(execute: SqlExecutor) -> None:
    """Store each block that can get no new id and has no crop in the backlog."""
    for key in execute(
        "SELECT space, number FROM blocks WHERE content IS NULL "
        f"AND number < ({LAST_CROP_ID}) / {BLOCK_SIZE} "
        "AND NOT EXISTS (SELECT 1 FROM vectors WHERE space = blocks.space AND vector IS NULL "
        f"AND sighting BETWEEN number * {BLOCK_SIZE} AND (number + 1) * {BLOCK_SIZE} - 1)"
    ):
        if content := _build_block(execute, *key):
            execute("UPDATE blocks SET content = ? WHERE space = ? AND number = ?", content, *key)
        else:
            execute("DELETE FROM blocks WHERE space = ? AND number = ?", *key)


def _build_block(execute: SqlExecutor, space_number: int, block_number: int) -> bytes:
    first_id = block_number * BLOCK_SIZE
    return quantized_index.serialize_block(
        execute(
            "SELECT id, head, time, camera, modality = 'infrared', vector FROM sightings "
            "JOIN vectors ON sighting = id AND space = ? AND vector IS NOT NULL "
            "WHERE id BETWEEN ? AND ? ORDER BY id",
            *(space_number, start, start + SERIALIZATION_BATCH_SIZE - 1),
        )
        for start in range(first_id, first_id + BLOCK_SIZE, SERIALIZATION_BATCH_SIZE)
    )
