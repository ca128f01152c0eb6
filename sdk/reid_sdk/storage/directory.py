"""A read-only store over a directory of crops, with an embedding cache inside it."""

import logging
import os
from collections.abc import Generator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from hashlib import blake2b
from pathlib import Path
from threading import Lock
from time import monotonic

import numpy as np
from PIL import Image

from reid_sdk.errors import MissingCropError, ReidError
from reid_sdk.inference.model import Model
from reid_sdk.preprocessing.image_io import load_image
from reid_sdk.preprocessing.modality import MODALITIES, Modality
from reid_sdk.retrieval.filters import SearchFilter
from reid_sdk.retrieval.results import Coverage, Match
from reid_sdk.retrieval.score_normalization import ScoreNormalizer, select_top_k
from reid_sdk.storage.base import Candidates, require_model
from reid_sdk.utils.filesystem import list_image_files, write_atomically
from reid_sdk.utils.progress import ProgressCallback

log = logging.getLogger(__name__)

CACHE_DIRECTORY_NAME = ".reid-cache"
SAVE_INTERVAL_SECONDS = 30


@dataclass
class DirectorySnapshot:
    """Implements `Snapshot` for one scan of a directory. Each crop is its own track."""

    directory: Path
    file_names: list[str]
    rows: np.ndarray  # id, modality and vector of each file
    skipped_files: list[str]

    def __post_init__(self) -> None:
        self.coverage, self.untimed_count = Coverage(len(self.rows), len(self.rows)), 0
        self._crop_ids, self._modality_indices = self.rows["id"], self.rows["modality"].copy()
        self.modalities: list[Modality] = [
            modality
            for index, modality in enumerate(MODALITIES)
            if (self._modality_indices == index).any()
        ]

    def get_camera_statistics(self) -> None:
        """Return None: a directory has no cameras."""

    def sample_cohort(self, modality: Modality, max_count: int) -> np.ndarray:
        indices = np.flatnonzero(self._modality_indices == MODALITIES.index(modality))
        positions = np.linspace(0, len(indices) - 1, min(max_count, len(indices)))
        embeddings: np.ndarray = self.rows["vector"][indices[positions.round().astype(int)]]
        return embeddings

    def find_candidates(
        self, query: np.ndarray, normalizer: ScoreNormalizer, count: int
    ) -> Candidates:
        is_infrared = self._modality_indices == MODALITIES.index("infrared")
        scores = normalizer.normalize_scores(self.rows["vector"] @ query, is_infrared)
        indices = select_top_k(scores, count)
        rows = self.rows[indices]
        camera_numbers = np.zeros_like(indices)
        return Candidates(rows["id"], indices, is_infrared[indices], rows["vector"], camera_numbers)

    def load_match(self, crop_id: int, score: float, passes: bool | None) -> Match:
        return Match(crop_id, score, *self.locate_crop(crop_id), passes=passes)

    def locate_crop(self, crop_id: int) -> tuple[Path, Modality]:
        """Return a crop's file and modality, or raise `MissingCropError`."""
        if not len(indices := np.flatnonzero(self._crop_ids == crop_id)):
            raise MissingCropError(
                f"Crop {crop_id} is not in {self.directory}, or its file has changed. Search again."
            )
        index = indices[0]
        return self.directory / self.file_names[index], MODALITIES[self._modality_indices[index]]


class DirectoryStore:
    """Implements `Store`. Each search scans the directory once, and embeds what has changed."""

    def __init__(self, directory: Path, model: Model | None, progress: ProgressCallback) -> None:
        self.name = str(directory)
        self._directory, self._model, self._progress = directory, model, progress
        self._lock = Lock()
        self._snapshot: DirectorySnapshot | None = None

    @property
    def model(self) -> Model:
        return require_model(self._model, self.name)

    def count_crops(self) -> int:
        return len(self._get_last_snapshot().rows)

    def list_skipped_files(self) -> list[str]:
        return self._get_last_snapshot().skipped_files

    def load_crop(self, crop_id: int) -> tuple[Image.Image, Modality]:
        path, modality = self._get_last_snapshot().locate_crop(crop_id)
        return load_image(path), modality

    def embed_backlog(self) -> None:
        self._refresh()

    @contextmanager
    def open_snapshot(self, search_filter: SearchFilter) -> Generator[DirectorySnapshot]:
        if search_filter != SearchFilter():
            raise ReidError(
                f"`camera`, `since` and `until` require a SQLite or PostgreSQL gallery, "
                f"but {self.name} is a directory."
            )
        yield self._refresh()

    def close(self) -> None:
        self._snapshot = None

    @property
    def _cache_path(self) -> Path:
        return self._directory / CACHE_DIRECTORY_NAME / f"{self.model.manifest.space}.npy"

    @property
    def _dtype(self) -> np.dtype:
        return np.dtype([("id", "<i8"), ("modality", "<i8"), ("vector", "<f4", self.model.dim)])

    def _get_last_snapshot(self) -> DirectorySnapshot:
        return self._snapshot or self._refresh()

    def _refresh(self) -> DirectorySnapshot:
        with self._lock:
            file_names = list_image_files(self._directory)
            crop_ids = _compute_crop_ids(self._directory, file_names)
            cached_rows = _prune_caches(self._cache_path, crop_ids)
            if not file_names:
                raise ReidError(
                    f"{self.name} contains no images. Expected a directory of person crops."
                )
            if cached_rows is None or cached_rows.dtype != self._dtype:
                cached_rows = np.zeros(0, self._dtype)
            if np.array_equal(cached_rows["id"], crop_ids):
                self._snapshot = DirectorySnapshot(self._directory, file_names, cached_rows, [])
            else:
                self._snapshot = self._embed_new_files(file_names, crop_ids, cached_rows)
            return self._snapshot

    def _embed_new_files(
        self, file_names: list[str], crop_ids: np.ndarray, cached_rows: np.ndarray
    ) -> DirectorySnapshot:
        rows, is_embedded = np.zeros(len(crop_ids), self._dtype), np.zeros(len(crop_ids), bool)
        _, indices, cache_indices = np.intersect1d(crop_ids, cached_rows["id"], return_indices=True)
        rows[indices], is_embedded[indices] = cached_rows[cache_indices], True
        new_indices, skipped_files, save_time = np.flatnonzero(~is_embedded), [], monotonic()
        paths = [self._directory / file_names[index] for index in new_indices]
        try:
            results = zip(new_indices, self.model.iter_embeddings(paths), strict=True)
            for completed_count, (index, result) in enumerate(results, 1):
                if isinstance(result, ReidError):
                    skipped_files.append(str(result))
                    log.warning("%s Skipped.", result)
                else:
                    embedding, modality = result
                    rows[index] = crop_ids[index], MODALITIES.index(modality), embedding
                    is_embedded[index] = True
                self._progress(completed_count, len(paths))
                if monotonic() - save_time > SAVE_INTERVAL_SECONDS:
                    _save_cache(self._cache_path, rows[is_embedded])
                    save_time = monotonic()
        finally:  # an interrupted run keeps its progress
            if is_embedded.sum() > len(indices):
                _save_cache(self._cache_path, rows[is_embedded])
        if not is_embedded.any():
            raise ReidError(
                f"None of the {len(rows):,} images in {self.name} can be read. {skipped_files[0]}"
            )
        embedded_names = [file_names[index] for index in np.flatnonzero(is_embedded)]
        return DirectorySnapshot(self._directory, embedded_names, rows[is_embedded], skipped_files)


def _compute_crop_ids(directory: Path, file_names: list[str]) -> np.ndarray:
    """Hash each file's name, size and times. The ctime reveals a copy that kept its mtime."""
    prefix, digests = f"{directory}/", []
    for name in file_names:
        try:
            status = os.stat(prefix + name)  # noqa: PTH116 (a Path per file doubles the cost)
            state = f"({name!a}, ({status.st_size}, {status.st_mtime_ns}, {status.st_ctime_ns}))"
        except OSError:  # decoding the file will report the cause
            state = ascii(name)
        digests.append(blake2b(state.encode(), digest_size=8).digest())
    crop_ids: np.ndarray = np.frombuffer(b"".join(digests), ">u8") >> 1
    return crop_ids.astype(np.int64)


def _prune_caches(cache_path: Path, crop_ids: np.ndarray) -> np.ndarray | None:
    """Remove missing crops from every model's cache, and return the rows of `cache_path`."""
    own_rows = None
    with suppress(OSError):
        for path in list(cache_path.parent.glob("*.npy")):
            if (rows := _load_cache(path)) is None:
                _delete_cache(path)
                continue
            if not np.array_equal(rows["id"], crop_ids):
                is_present = np.isin(rows["id"], crop_ids)
                if not is_present.all() and not _save_cache(path, rows := rows[is_present]):
                    _delete_cache(path)
            if path == cache_path:
                own_rows = rows
    return own_rows


def _load_cache(path: Path) -> np.ndarray | None:
    """Return None for a damaged cache, or for the temporary file of an interrupted save."""
    if path.name.startswith("."):
        return None
    with suppress(OSError, ValueError, EOFError):
        # Windows cannot replace a file that is memory-mapped.
        rows: np.ndarray = np.load(path, mmap_mode="r" if os.name == "posix" else None)
        if rows.dtype.names == ("id", "modality", "vector") and rows.ndim == 1:
            return np.asarray(rows)
    return None


def _save_cache(path: Path, rows: np.ndarray) -> bool:
    try:
        path.parent.mkdir(mode=0o700, exist_ok=True)
        with write_atomically(path) as temporary_path:
            np.save(temporary_path, rows)
    except OSError as error:
        log.info("Cannot write the embedding cache %s: %s.", path, error.strerror)
        return False
    return True


def _delete_cache(path: Path) -> None:
    try:
        path.unlink(missing_ok=True)
    except OSError as error:
        log.warning("Cannot delete the outdated embedding cache %s: %s.", path, error.strerror)
