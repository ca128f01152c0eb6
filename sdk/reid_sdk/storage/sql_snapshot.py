"""The part of a search snapshot that both SQL engines share."""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from reid_sdk.preprocessing.modality import MODALITIES, Modality
from reid_sdk.retrieval.camera_normalization import CameraStatistics
from reid_sdk.retrieval.results import Coverage, Match
from reid_sdk.retrieval.score_normalization import ScoreNormalizer
from reid_sdk.storage.base import Candidates
from reid_sdk.storage.connection import SqlExecutor, format_id_list
from reid_sdk.storage.migrations import SHUFFLED_ID
from reid_sdk.storage.tracks import decode_track_id
from reid_sdk.utils.timestamps import MICROSECONDS_PER_SECOND, from_microseconds

type EmbeddingDecoder = Callable[[Sequence[Any]], np.ndarray]  # `vector` values to (n, dim)


@dataclass(frozen=True)
class SearchRequest:
    """A search filter with its space and cameras resolved to row numbers."""

    space_number: int
    camera_numbers: tuple[int, ...] | None
    since: int | None  # microseconds
    until: int | None

    @property
    def has_period(self) -> bool:
        return self.since is not None or self.until is not None


class SqlSnapshot(ABC):
    """Implements `Snapshot` within one read transaction."""

    coverage: Coverage
    untimed_count: int
    get_camera_statistics: Callable[[], CameraStatistics | None]  # bound by the store

    def __init__(
        self, execute: SqlExecutor, request: SearchRequest, decode_embeddings: EmbeddingDecoder
    ) -> None:
        self._execute, self._request = execute, request
        self._decode_embeddings = decode_embeddings
        statement = f"SELECT 1 FROM sightings WHERE modality = ? ORDER BY {SHUFFLED_ID} LIMIT 1"
        self.modalities: list[Modality] = [
            modality for modality in MODALITIES if execute(statement, modality)
        ]

    def sample_cohort(self, modality: Modality, max_count: int) -> np.ndarray:
        rows = self._execute(
            "SELECT vector FROM vectors WHERE space = ? AND vector IS NOT NULL AND sighting IN "
            f"(SELECT first_sighting FROM tracks WHERE modality = ? ORDER BY {SHUFFLED_ID} "
            "LIMIT ?)",
            *(self._request.space_number, modality, max_count),
        )
        return self._decode_embeddings([vector for (vector,) in rows])

    def find_candidates(
        self, query: np.ndarray, normalizer: ScoreNormalizer, count: int
    ) -> Candidates:
        crop_ids = self._find_nearest_ids(query, normalizer, count) if count else []
        rows = self._execute(
            "SELECT id, head, modality = 'infrared', camera, vector FROM sightings "
            "JOIN vectors ON sighting = id AND space = ? AND vector IS NOT NULL "
            f"WHERE id IN ({format_id_list(crop_ids)}) ORDER BY id",
            self._request.space_number,
        )
        columns = np.array([row[:4] for row in rows], np.int64).reshape(-1, 4).T
        embeddings = self._decode_embeddings([row[4] for row in rows])
        return Candidates(columns[0], columns[1], columns[2].astype(bool), embeddings, columns[3])

    def load_match(self, crop_id: int, score: float, passes: bool | None) -> Match:
        [(path, offset, modality, camera, label, *times)] = self._execute(
            "SELECT path, seek, sightings.modality, name, tracks.label, time, first_seen, "
            "last_seen FROM sightings JOIN tracks ON tracks.id = head "
            "JOIN cameras ON number = sightings.camera JOIN crops ON sighting = sightings.id "
            "WHERE sightings.id = ?",
            crop_id,
        )
        time, first_seen, last_seen = map(from_microseconds, times)
        return Match(
            id=crop_id,
            score=score,
            path=decode_path(path),
            modality=modality,
            camera=camera or None,
            track=decode_track_id(label),
            time=time,
            first_seen=first_seen,
            last_seen=last_seen,
            passes=passes,
            offset=None if offset is None else offset / MICROSECONDS_PER_SECOND,
        )

    @abstractmethod
    def get_version(self) -> object:
        """Return a value that differs between snapshots with different crops or cameras."""

    @abstractmethod
    def _find_nearest_ids(
        self, query: np.ndarray, normalizer: ScoreNormalizer, count: int
    ) -> list[int]:
        """Return ids of filtered crops that include the `count` best."""


def decode_path(value: bytes | None) -> Path | None:
    """Convert a value of `crops.path`."""
    return Path(os.fsdecode(value)) if value else None


def build_coverage(
    crop_count: int, track_count: int, first_time: int | None, last_time: int | None
) -> Coverage:
    """Build a `Coverage` from counts, and times in microseconds."""
    return Coverage(
        crop_count, track_count, from_microseconds(first_time), from_microseconds(last_time)
    )
