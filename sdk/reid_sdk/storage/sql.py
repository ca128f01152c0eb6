"""The store logic that SQLite and PostgreSQL share."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import cached_property
from itertools import batched
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from PIL import Image

from reid_sdk.errors import MissingCropError, ReidError, StoreError
from reid_sdk.inference.model import Model
from reid_sdk.preprocessing.image_io import load_image
from reid_sdk.preprocessing.modality import Modality
from reid_sdk.retrieval.filters import SearchFilter
from reid_sdk.retrieval.results import Coverage
from reid_sdk.storage import erasure, tracks
from reid_sdk.storage.base import IncompleteErasureError, Snapshot, require_model
from reid_sdk.storage.camera_statistics import CameraStatisticsCache
from reid_sdk.storage.connection import SqlExecutor, format_id_list
from reid_sdk.storage.migrations import (
    FORMAT_VERSION,
    SHUFFLED_ID,
    Dialect,
    apply_migrations,
    check_format_version,
)
from reid_sdk.storage.records import (
    EMBEDDING_BATCH_SIZE,
    CropMetadata,
    EncodedCrop,
    RecordingCrop,
    SampledCrop,
    TimedTracks,
    embed_crops,
)
from reid_sdk.storage.sql_snapshot import SearchRequest, SqlSnapshot, build_coverage, decode_path
from reid_sdk.utils.progress import ProgressCallback
from reid_sdk.utils.timestamps import (
    MICROSECONDS_PER_SECOND,
    from_microseconds,
    get_current_microseconds,
)

log = logging.getLogger(__name__)

MAX_SEARCH_BACKLOG = 2000  # crops that a search embeds itself
ID_BATCH_SIZE = 100  # ids per statement, and crops deleted per transaction
PURGE_TIMEOUT_SECONDS = 30.0
PURGE_RETRY_TIMEOUT_SECONDS = 1.0
# Without a `source`, a restarted tracker can reuse an id for another person. After a longer gap
# than trackers keep a lost track, a crop must resemble the track to continue it.
MAX_UNVERIFIED_GAP = 10 * MICROSECONDS_PER_SECOND
MIN_CONTINUATION_SIMILARITY = 0.6
COMPARED_CROP_COUNT = 8

RECORDING_CONDITION = "source >= ? || ' ' AND source < ? || '!'"
RECORDING_TRACKS = f"SELECT id FROM tracks WHERE {RECORDING_CONDITION}"


class SqlStore(ABC):
    """Implements `Store`, and the operations that modify a gallery.

    Crops are the source of truth, and each model's embeddings are derived from them. Subclasses
    supply transactions and the nearest-neighbour search. Times are in microseconds since 1970.
    """

    dialect: ClassVar[Dialect]

    def __init__(
        self, name: str, model: Model | None, progress: ProgressCallback, *, create: bool
    ) -> None:
        self.name, self._model, self._progress = name, model, progress
        self._camera_statistics = CameraStatisticsCache(self._decode_embeddings)
        try:
            self._migrate(create)
            self._resume_erasure()
        except BaseException:
            self.close()
            raise

    # Reading

    def count_crops(self) -> int:
        return int(self._fetch_rows("SELECT count(*) FROM sightings")[0][0])

    def list_skipped_files(self) -> list[str]:
        return []

    def load_crop(self, crop_id: int) -> tuple[Image.Image, Modality]:
        crop = self.load_encoded_crop(crop_id)
        return load_image(crop.jpeg), crop.modality

    def load_encoded_crop(self, crop_id: int) -> EncodedCrop:
        """Return a crop as stored, or raise `MissingCropError`."""
        rows = self._fetch_rows(
            "SELECT jpeg, modality FROM sightings JOIN crops ON sighting = id "
            f"WHERE id IN ({format_id_list([crop_id])})"
        )
        if not rows:
            raise MissingCropError(
                f"Crop {crop_id} is not in {self.name}. It may have been forgotten or expired."
            )
        return EncodedCrop(*rows[0])

    def sample_crops(self, max_count: int) -> Iterator[SampledCrop]:
        """Lazily yield up to `max_count` crops, spread over the whole gallery."""
        statement = f"SELECT id FROM sightings ORDER BY {SHUFFLED_ID} LIMIT ?"
        crop_ids = sorted(crop_id for (crop_id,) in self._fetch_rows(statement, max_count))
        for batch in batched(crop_ids, ID_BATCH_SIZE, strict=False):
            for row in self._fetch_rows(
                "SELECT id, nullif(name, ''), head, modality, jpeg FROM sightings "
                "JOIN cameras ON number = camera JOIN crops ON sighting = id "
                f"WHERE id IN ({format_id_list(batch)}) ORDER BY id"
            ):
                yield SampledCrop(*row)

    def get_camera_coverage(self) -> dict[str | None, Coverage]:
        """Return each camera's coverage. Crops without a camera are under None."""
        rows = self._fetch_rows(
            "SELECT name, count(*), count(DISTINCT head), min(time), max(time) FROM sightings "
            "JOIN cameras ON number = camera GROUP BY name ORDER BY name"
        )
        return {name or None: build_coverage(*values) for name, *values in rows}

    def load_timed_tracks(self, max_count: int) -> TimedTracks:
        """Return the latest tracks that have a camera, a track id and times."""
        rows = self._fetch_rows(
            "SELECT vector, modality, camera, first_seen, last_seen FROM tracks "
            "JOIN cameras ON number = camera AND name <> '' "
            "JOIN vectors ON sighting = first_sighting AND space = ? AND vector IS NOT NULL "
            "WHERE label IS NOT NULL AND first_seen IS NOT NULL "
            "ORDER BY first_seen DESC, id DESC LIMIT ?",
            *(self._space_number, max_count),
        )
        columns = (np.array([row[column] for row in rows]) for column in range(1, 5))
        return TimedTracks(self._decode_embeddings([row[0] for row in rows]), *columns)

    @contextmanager
    def open_snapshot(self, search_filter: SearchFilter) -> Generator[Snapshot]:
        if (backlog_count := self._count_backlog()) > MAX_SEARCH_BACKLOG:
            raise StoreError(  # the same search succeeds once a running sync has caught up
                f"{self.name} has {backlog_count:,} crops that model {self.model.name} has not "
                f"embedded, and a search embeds at most {MAX_SEARCH_BACKLOG:,}. Run the gallery's "
                "sync operation with this model first."
            )
        if backlog_count:
            self.embed_backlog()
        with self._read() as execute:
            camera_numbers = self._resolve_cameras(execute, search_filter.cameras)
            request = SearchRequest(
                self._space_number, camera_numbers, search_filter.since, search_filter.until
            )
            snapshot = self._create_snapshot(execute, request)
            snapshot.get_camera_statistics = lambda: self._camera_statistics.get_statistics(
                execute, request.space_number, snapshot.get_version()
            )
            yield snapshot

    # Adding

    def add_crops(
        self,
        source: str,
        crops: Sequence[EncodedCrop],
        metadata: Sequence[CropMetadata],
        embeddings: np.ndarray,
        *,
        verify_tracks: bool = False,
    ) -> list[int]:
        """Store crops in one transaction.

        Args:
            source: The namespace of the crops' track ids.
            crops: The crops to store.
            metadata: One record per crop.
            embeddings: float32 of shape (n, dim).
            verify_tracks: Whether `source` may span a restart of the tracker.

        Returns:
            Each crop's id. A crop whose key has a receipt keeps its old id and is not stored.
        """
        space_number = self._space_number
        with self._write() as execute:
            self._lock_tracks(execute, source, metadata)
            camera_numbers = {
                name: _register_camera(execute, name)
                for name in sorted({record.camera for record in metadata})
            }
            new_ids = self._allocate_crop_ids(execute, len(crops))
            crop_ids = _claim_receipts(execute, metadata, new_ids)
            now = get_current_microseconds()
            moments = {
                index: now if record.time is None else record.time
                for index, record in enumerate(metadata)
                if crop_ids[index] == new_ids[index]
            }
            track_numbers = set()
            for segment in tracks.split_into_segments(metadata, moments):
                camera_number = camera_numbers[segment.camera]
                gaps = tracks.find_adjacent_tracks(execute, camera_number, source, segment)
                continued_tracks = [
                    number
                    for number, gap in sorted(gaps.items())
                    if not verify_tracks
                    or gap <= MAX_UNVERIFIED_GAP
                    or self._resembles_track(execute, embeddings[segment.indices], number)
                ]
                head, *other_tracks = continued_tracks or [crop_ids[min(segment.indices)]]
                if not continued_tracks:
                    execute(
                        "INSERT INTO tracks (id, camera, source, label) VALUES (?, ?, ?, ?)",
                        *(head, camera_number, source, segment.label),
                    )
                if other_tracks:  # out-of-order crops can close the gap between two tracks
                    moved_ids = tracks.merge_tracks(execute, head, other_tracks)
                    self._invalidate_index(execute, moved_ids)
                for index in segment.indices:
                    sighting = crop_ids[index], head, camera_number, source, moments[index]
                    _insert_crop(execute, sighting, crops[index], metadata[index])
                track_numbers.add(head)
            for batch in batched(track_numbers, ID_BATCH_SIZE, strict=False):
                tracks.refresh_tracks(execute, batch)
            stored_ids = [crop_ids[index] for index in moments]
            self._store_embeddings(execute, space_number, stored_ids, embeddings[list(moments)])
        return crop_ids

    def embed_backlog(self) -> None:
        completed_count, total_count = 0, self._count_backlog()
        while completed_count < total_count:
            rows = self._fetch_rows(
                "SELECT id, jpeg, modality FROM sightings JOIN crops ON sighting = id WHERE id IN "
                "(SELECT sighting FROM vectors WHERE space = ? AND vector IS NULL ORDER BY 1 "
                "LIMIT ?) ORDER BY id",
                *(self._space_number, EMBEDDING_BATCH_SIZE),
            )
            if not rows:
                return
            embeddings = embed_crops(self.model, [EncodedCrop(*row[1:]) for row in rows])
            with self._write() as execute:
                crop_ids = [row[0] for row in rows]
                self._store_embeddings(execute, self._space_number, crop_ids, embeddings)
            completed_count += len(rows)
            self._progress(min(completed_count, total_count), total_count)

    # Receipts, thresholds and recordings

    def get_receipts(self, key_hashes: Sequence[bytes]) -> list[str | None]:
        """Return the value stored under each hash, or None."""
        with self._read() as execute:
            return [_get_receipt(execute, key_hash) for key_hash in key_hashes]

    def set_receipt(self, key_hash: bytes, value: str) -> None:
        """Store `value` under `key_hash`, replacing any earlier value."""
        with self._write() as execute:
            execute(
                "INSERT INTO receipts VALUES (?, ?) "
                "ON CONFLICT (key) DO UPDATE SET value = excluded.value",
                *(key_hash, value),
            )

    def get_thresholds(self) -> str | None:
        """Return the JSON thresholds of the model's space, or None."""
        statement = "SELECT thresholds FROM spaces WHERE number = ?"
        thresholds: str | None = self._fetch_rows(statement, self._space_number)[0][0]
        return thresholds

    def set_thresholds(self, thresholds: str) -> None:
        """Replace the JSON thresholds of the model's space."""
        space_number = self._space_number
        with self._write() as execute:
            execute("UPDATE spaces SET thresholds = ? WHERE number = ?", thresholds, space_number)

    def list_recording_crops(self, recording_id: str) -> list[RecordingCrop]:
        """Return a recording's crops and tombstones, in order of offset."""
        rows = self._fetch_rows(
            "SELECT id, source, seek, nullif(name, ''), time, path, x1, y1, x2, y2 FROM sightings "
            "JOIN cameras ON number = camera JOIN crops ON sighting = id "
            f"WHERE head IN ({RECORDING_TRACKS}) AND seek IS NOT NULL UNION ALL "
            "SELECT NULL, source, seek, NULL, NULL, NULL, x1, y1, x2, y2 FROM tombstones "
            f"WHERE {RECORDING_CONDITION} ORDER BY seek",
            *[recording_id] * 4,
        )
        return [
            RecordingCrop(
                id=crop_id,
                source=source,
                offset=offset / MICROSECONDS_PER_SECOND,
                box=None if x1 is None else (x1, y1, x2, y2),
                camera=camera,
                time=from_microseconds(time),
                path=decode_path(path),
            )
            for crop_id, source, offset, camera, time, path, x1, y1, x2, y2 in rows
        ]

    def update_recording(
        self, recording_id: str, camera: str, start: int | None, path: bytes
    ) -> None:
        """Set the camera, path and (unless `start` is None) times of a recording's crops."""
        with self._write(exclusive=True) as execute:
            rows = execute(
                "SELECT id, head, seek FROM sightings JOIN crops ON sighting = id "
                f"WHERE head IN ({RECORDING_TRACKS})",
                *[recording_id] * 2,
            )
            crop_ids = [row[0] for row in rows]
            execute(
                f"UPDATE crops SET path = ? WHERE sighting IN ({format_id_list(crop_ids)}) "
                "AND (path IS NULL OR path <> ?)",
                *(path, path),
            )
            for crop_id, _, offset in rows:
                if start is not None and offset is not None:
                    statement = "UPDATE sightings SET time = ?, moment = ? WHERE id = ?"
                    execute(statement, start + offset, start + offset, crop_id)
            tracks.refresh_tracks(execute, {row[1] for row in rows})
            self._move_to_camera(execute, crop_ids, camera)

    def set_camera(self, crop_ids: Sequence[int], camera: str) -> None:
        """Set the camera of these crops' whole tracks."""
        with self._write(exclusive=True) as execute:
            selected_ids = erasure.select_crop_ids(execute, crop_ids, whole_tracks=True)
            self._move_to_camera(execute, selected_ids, camera)

    def has_unlocated_erasures(self) -> bool:
        """Return whether keyed crops were erased in format 1, which left no tombstones."""
        return bool(self._fetch_rows("SELECT 1 FROM flags WHERE name = 'unlocated_erasures'"))

    # Erasing

    def find_existing_ids(self, crop_ids: Sequence[int], whole_tracks: bool) -> list[int]:
        """Return those of `crop_ids` that exist or, with `whole_tracks`, their tracks' crops."""
        with self._read() as execute:
            return erasure.select_crop_ids(execute, crop_ids, whole_tracks)

    def find_expired_ids(self, before: int) -> list[int]:
        """Return the crops from before `before`. An untimed crop dates from when it was added."""
        rows = self._fetch_rows("SELECT id FROM sightings WHERE moment < ?", before)
        return sorted(crop_id for (crop_id,) in rows)

    def forget_crops(
        self, crop_ids: Sequence[int], whole_tracks: bool, *, leave_tombstones: bool = True
    ) -> int:
        """Erase crops, and return their count.

        The request is committed before any deletion, so `finish_erasure` can complete it.
        """
        with self._use_reserved_space():
            with self._write(exclusive=True) as execute:
                selected_ids = erasure.select_crop_ids(execute, crop_ids, whole_tracks)
                execute(
                    "INSERT INTO pending_erasures SELECT id, ? FROM sightings "
                    f"WHERE id IN ({format_id_list(selected_ids)}) ON CONFLICT (sighting) "
                    "DO UPDATE SET leaves_tombstone = "
                    "pending_erasures.leaves_tombstone OR excluded.leaves_tombstone",
                    leave_tombstones,
                )
            sum(self._delete_in_batches(self._list_pending_ids()))
            self._purge(len(selected_ids), PURGE_TIMEOUT_SECONDS)
        return len(selected_ids)

    def expire_crops(self, before: int) -> int:
        """Erase crops and cases from before `before`, and expired watch entries.

        Returns:
            The number of crops erased.
        """
        self._delete_pending_crops()
        crop_ids = self.find_expired_ids(before)
        with self._read() as execute:
            query_ids = erasure.select_expired_queries(execute, before, get_current_microseconds())
        if not (crop_ids or query_ids):
            self.finish_erasure()
            return 0
        with self._use_reserved_space():
            crop_count = 0
            for batch_count in self._delete_in_batches(crop_ids):
                crop_count += batch_count
                self._progress(crop_count, len(crop_ids))
            if query_ids:
                with self._write(exclusive=True) as execute:
                    execute(f"DELETE FROM queries WHERE id IN ({format_id_list(query_ids)})")
                    erasure.set_purge_flag(execute)
            self._purge(crop_count, PURGE_TIMEOUT_SECONDS)
        return crop_count

    def finish_erasure(self) -> None:
        """Complete any erasure that was interrupted, or that a reader blocked."""
        self._purge(self._delete_pending_crops(), PURGE_RETRY_TIMEOUT_SECONDS)

    # Engine interface

    @abstractmethod
    def backup(self, output_path: Path) -> None:
        """Write a consistent copy of the gallery to a new file."""

    @abstractmethod
    def close(self) -> None:
        """Release connections and memory."""

    @abstractmethod
    def _read(self) -> AbstractContextManager[SqlExecutor]:
        """Open a snapshot transaction that never waits for a writer."""

    @abstractmethod
    def _write(self, exclusive: bool = False) -> AbstractContextManager[SqlExecutor]:
        """Open a write transaction. An `exclusive` one runs beside no other writer."""

    @abstractmethod
    def _get_format_version(self, execute: SqlExecutor) -> int:
        """Return 0 if the database has no gallery."""

    @abstractmethod
    def _allocate_crop_ids(self, execute: SqlExecutor, count: int) -> list[int]:
        """Return ascending ids that no crop has ever had."""

    @abstractmethod
    def _lock_tracks(
        self, execute: SqlExecutor, source: str, metadata: Sequence[CropMetadata]
    ) -> None:
        """Serialize this transaction with others that add to the same tracks."""

    @abstractmethod
    def _store_embeddings(
        self, execute: SqlExecutor, space_number: int, crop_ids: list[int], embeddings: np.ndarray
    ) -> None:
        """Store embeddings, ignoring crops that have been erased."""

    @abstractmethod
    def _decode_embeddings(self, values: Sequence[Any]) -> np.ndarray:
        """Convert values of the `vector` column to float32 (n, dim)."""

    @abstractmethod
    def _create_snapshot(self, execute: SqlExecutor, request: SearchRequest) -> SqlSnapshot: ...

    @abstractmethod
    def _create_index(self, execute: SqlExecutor, space_number: int) -> None:
        """Create the search index of a new space."""

    @abstractmethod
    def _invalidate_index(self, execute: SqlExecutor, crop_ids: Sequence[int]) -> None:
        """Update the search index after these crops were changed or deleted."""

    @abstractmethod
    def _use_reserved_space(self) -> AbstractContextManager[None]:
        """Make room to erase on a full disk."""

    @abstractmethod
    def _purge_files(self, timeout_seconds: float) -> bool:
        """Remove deleted rows from the store's files. Return False if a reader prevents it."""

    # Internals

    @property
    def model(self) -> Model:
        """The model that the store was opened with."""
        return require_model(self._model, self.name)

    @cached_property
    def _space_number(self) -> int:
        """Register the model's space on first use, which must be outside a transaction."""
        name, statement = self.model.manifest.space, "SELECT number FROM spaces WHERE name = ?"
        if not self._fetch_rows(statement, name):
            with self._write(exclusive=True) as execute:
                for (number,) in execute(
                    "INSERT INTO spaces (name) VALUES (?) ON CONFLICT DO NOTHING RETURNING number",
                    name,
                ):
                    self._create_index(execute, number)
                    execute(
                        "INSERT INTO vectors (sighting, space) SELECT id, ? FROM sightings", number
                    )
        return int(self._fetch_rows(statement, name)[0][0])

    def _migrate(self, create: bool) -> None:
        with self._read() as execute:
            version = self._get_format_version(execute)
        check_format_version(self.name, version)
        if not (version or create):
            raise ReidError(f"{self.name} contains no gallery. Check the database name.")
        if version < FORMAT_VERSION:
            with self._write(exclusive=True) as execute:
                self._apply_migrations(execute)

    def _apply_migrations(self, execute: SqlExecutor) -> None:
        version = self._get_format_version(execute)  # another process may have been first
        check_format_version(self.name, version)
        if 0 < version < FORMAT_VERSION:
            log.info("Migrating %s from format %d to %d.", self.name, version, FORMAT_VERSION)
        apply_migrations(execute, self.dialect, version)

    def _resume_erasure(self) -> None:
        try:
            if crop_count := self._delete_pending_crops():
                log.warning("Finished an interrupted erasure of %d crops.", crop_count)
            self._purge(crop_count, timeout_seconds=0)
        except StoreError as error:  # a read-only role or a running backup must not block opening
            log.warning("%s", error)

    def _list_pending_ids(self) -> list[int]:
        rows = self._fetch_rows("SELECT sighting FROM pending_erasures ORDER BY sighting")
        return [crop_id for (crop_id,) in rows]

    def _delete_pending_crops(self) -> int:
        if not (crop_ids := self._list_pending_ids()):
            return 0
        with self._use_reserved_space():
            return sum(self._delete_in_batches(crop_ids))

    def _delete_in_batches(self, sorted_ids: Iterable[int]) -> Iterator[int]:
        """Yield each batch's count. Short transactions bound the log and other writers' wait."""
        for crop_ids in batched(sorted_ids, ID_BATCH_SIZE, strict=False):
            with self._write(exclusive=True) as execute:
                deleted_ids = erasure.delete_crops(execute, crop_ids)
                self._invalidate_index(execute, deleted_ids)
            self._camera_statistics.clear()
            yield len(deleted_ids)

    def _purge(self, crop_count: int, timeout_seconds: float) -> None:
        condition = f"name = '{erasure.PURGE_FLAG}'"
        for (stamp,) in self._fetch_rows(f"SELECT stamp FROM flags WHERE {condition}"):
            if not self._purge_files(timeout_seconds):
                error = IncompleteErasureError(
                    f"A reader of {self.name}, such as a backup, keeps deleted crops in its files. "
                    "They are removed when the gallery is next opened, maintained or erased from "
                    "after that reader has finished."
                )
                error.crop_count = crop_count
                raise error
            with self._write() as execute:
                execute(f"DELETE FROM flags WHERE {condition} AND stamp = ?", stamp)

    def _move_to_camera(self, execute: SqlExecutor, crop_ids: list[int], camera: str) -> None:
        if not crop_ids:
            return
        selected, number = f"id IN ({format_id_list(crop_ids)})", _register_camera(execute, camera)
        erasure.delete_camera_statistics(execute, crop_ids)
        execute("DELETE FROM camera_statistics WHERE camera = ?", number)
        execute(f"UPDATE sightings SET camera = ? WHERE {selected}", number)
        heads = f"SELECT head FROM sightings WHERE {selected}"
        execute(f"UPDATE tracks SET camera = ? WHERE id IN ({heads})", number)
        self._invalidate_index(execute, crop_ids)

    def _count_backlog(self) -> int:
        statement = "SELECT count(*) FROM vectors WHERE space = ? AND vector IS NULL"
        return int(self._fetch_rows(statement, self._space_number)[0][0])

    def _resembles_track(
        self, execute: SqlExecutor, embeddings: np.ndarray, track_number: int
    ) -> bool:
        rows = execute(
            "SELECT vector FROM vectors WHERE space = ? AND vector IS NOT NULL AND sighting IN "
            "(SELECT id FROM sightings WHERE head = ? ORDER BY moment DESC LIMIT ?)",
            *(self._space_number, track_number, COMPARED_CROP_COUNT),
        )
        similarities = embeddings @ self._decode_embeddings([vector for (vector,) in rows]).T
        return bool((similarities >= MIN_CONTINUATION_SIMILARITY).any())

    def _resolve_cameras(
        self, execute: SqlExecutor, names: Sequence[str] | None
    ) -> tuple[int, ...] | None:
        if names is None:
            return None
        numbers = dict(execute("SELECT name, number FROM cameras WHERE name <> '' ORDER BY name"))
        for name in names:
            if name not in numbers:
                raise ReidError(
                    f"`camera` must be a camera of {self.name} "
                    f"({', '.join(numbers) or 'it has none'}), got {name!r}."
                )
        return tuple(numbers[name] for name in names)

    def _fetch_rows(self, statement: str, *values: object) -> list[Any]:
        with self._read() as execute:
            return execute(statement, *values)


def _register_camera(execute: SqlExecutor, name: str) -> int:
    statement = "SELECT number FROM cameras WHERE name = ?"
    if not (rows := execute(statement, name)):
        execute("INSERT INTO cameras (name) VALUES (?) ON CONFLICT DO NOTHING", name)
        rows = execute(statement, name)
    return int(rows[0][0])


def _get_receipt(execute: SqlExecutor, key_hash: bytes) -> str | None:
    rows = execute("SELECT value FROM receipts WHERE key = ?", key_hash)
    return rows[0][0] if rows else None


def _claim_receipts(
    execute: SqlExecutor, metadata: Sequence[CropMetadata], new_ids: list[int]
) -> list[int]:
    """Return each crop's new id, or the id in its key's existing receipt."""
    crop_ids = new_ids.copy()
    keys = [(record.key_hash, index) for index, record in enumerate(metadata) if record.key_hash]
    for key_hash, index in sorted(keys):  # one order, so that concurrent claims cannot deadlock
        statement = "INSERT INTO receipts VALUES (?, ?) ON CONFLICT (key) DO NOTHING RETURNING 1"
        if not execute(statement, key_hash, str(new_ids[index])):
            crop_ids[index] = int(_get_receipt(execute, key_hash) or 0)
    return crop_ids


def _insert_crop(
    execute: SqlExecutor,
    sighting: tuple[int, int, int, str, int],
    crop: EncodedCrop,
    record: CropMetadata,
) -> None:
    """Insert a crop whose id, head, camera, source and moment are `sighting`."""
    crop_id, track_id = sighting[0], record.track_id
    label = track_id if isinstance(track_id, int) and track_id < 2**63 else None
    execute(
        "INSERT INTO sightings (id, head, camera, source, moment, label, time, modality) "
        "VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
        *(*sighting, label, record.time, crop.modality),
    )
    execute(
        "INSERT INTO crops (sighting, path, seek, jpeg, x1, y1, x2, y2, frame_width, frame_height) "
        "VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
        *(crop_id, record.path, record.offset, crop.jpeg),
        *(*(record.box or [None] * 4), *(record.frame_size or [None] * 2)),
    )
    execute("INSERT INTO vectors (sighting, space) SELECT ?, number FROM spaces", crop_id)
