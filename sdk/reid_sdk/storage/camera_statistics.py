"""An in-memory cache of the camera statistics of a SQL store."""

from collections import Counter
from typing import Any

import numpy as np

from reid_sdk.retrieval.camera_normalization import (
    MAX_GROUP_SIZE,
    SAMPLE_SIZE,
    CameraSample,
    CameraStatistics,
    estimate_camera_statistics,
)
from reid_sdk.retrieval.score_normalization import MIN_PERSON_COUNT
from reid_sdk.storage.connection import SqlExecutor, format_id_list
from reid_sdk.storage.migrations import SHUFFLED_ID
from reid_sdk.storage.sql_snapshot import EmbeddingDecoder


class CameraStatisticsCache:
    """Statistics depend only on a snapshot's contents, so every process computes the same."""

    def __init__(self, decode_embeddings: EmbeddingDecoder) -> None:
        self._decode_embeddings = decode_embeddings
        # One tuple of version, sampled tracks and statistics, which threads replace atomically.
        self._entry: tuple[object, list[Any], CameraStatistics | None] = None, [], None

    def clear(self) -> None:
        """Release everything that was derived from embeddings."""
        self._entry = None, [], None

    def get_statistics(
        self, execute: SqlExecutor, space_number: int, version: object
    ) -> CameraStatistics | None:
        """Return the statistics of a snapshot whose `version` changes whenever its contents do."""
        cached_version, cached_tracks, statistics = self._entry
        if version != cached_version:
            tracks = _sample_tracks(execute)
            if tracks != cached_tracks:
                tracks, statistics = self._estimate_statistics(execute, space_number, tracks)
            self._entry = version, tracks, statistics
        return statistics

    def _estimate_statistics(
        self, execute: SqlExecutor, space_number: int, tracks: list[Any]
    ) -> tuple[list[Any], CameraStatistics | None]:
        """Return those of `tracks` that have an embedding, and their statistics."""
        if len(tracks) <= MIN_PERSON_COUNT or len({track[1] for track in tracks}) < 2:
            return tracks, None
        vectors = dict(
            execute(
                "SELECT sighting, vector FROM vectors WHERE space = ? AND vector IS NOT NULL "
                f"AND sighting IN ({format_id_list([track[0] for track in tracks])})",
                space_number,
            )
        )
        tracks = [track for track in tracks if track[0] in vectors]
        crop_ids, camera_numbers, is_infrared = np.array(tracks, np.int64).reshape(-1, 3).T
        embeddings = self._decode_embeddings([vectors[crop_id] for crop_id in crop_ids.tolist()])
        sample = CameraSample(embeddings, camera_numbers, is_infrared.astype(bool))
        return tracks, estimate_camera_statistics(sample)


def _sample_tracks(execute: SqlExecutor) -> list[Any]:
    """Return the first crop's id, camera number and is_infrared of pseudo-randomly drawn tracks."""
    tracks, group_sizes = [], Counter[tuple[int, str]]()
    for modality in "visible", "infrared":
        for crop_id, camera_number in execute(
            "SELECT first_sighting, camera FROM tracks WHERE modality = ? "
            f"ORDER BY {SHUFFLED_ID} LIMIT {SAMPLE_SIZE}",
            modality,
        ):
            group_sizes[camera_number, modality] += 1
            if group_sizes[camera_number, modality] <= MAX_GROUP_SIZE:
                tracks.append((crop_id, camera_number, modality == "infrared"))
    return tracks
