"""The search of any store: the store proposes candidates, and exact scores rank their tracks."""

import numpy as np

from reid_sdk.gallery.query import Query
from reid_sdk.retrieval.camera_normalization import CameraSample
from reid_sdk.retrieval.results import Matches
from reid_sdk.retrieval.score_normalization import COHORT_SIZE, ScoreNormalizer
from reid_sdk.retrieval.thresholds import Thresholds
from reid_sdk.storage.base import Snapshot

CANDIDATES_PER_MATCH = 10
MIN_CANDIDATE_COUNT = 100
CANDIDATE_GROWTH_FACTOR = 8  # applied when the candidates belong to too few tracks


def search_snapshot(
    snapshot: Snapshot, query: Query, top: int, thresholds: Thresholds | None = None
) -> Matches:
    """Return the best crop of each of the `top` best tracks in `snapshot`."""
    normalizer = ScoreNormalizer()
    if {"visible", "infrared"} <= set(snapshot.modalities):
        normalizer = ScoreNormalizer.from_cohorts(
            query.embedding,
            snapshot.sample_cohort("visible", COHORT_SIZE),
            snapshot.sample_cohort("infrared", COHORT_SIZE),
        )
    threshold = _compute_threshold(snapshot, query, normalizer, thresholds) if thresholds else None
    matches = (
        snapshot.load_match(
            crop_id, min(max(score, -1), 1), None if threshold is None else score > threshold
        )
        for crop_id, score in _rank_tracks(snapshot, query, normalizer, top)
    )
    return Matches(matches, snapshot.coverage, threshold, query.query_type, snapshot.untimed_count)


def _rank_tracks(
    snapshot: Snapshot, query: Query, normalizer: ScoreNormalizer, top: int
) -> list[tuple[int, float]]:
    """Return the id and score of each track's best crop, best first."""
    count, crop_count = (
        max(CANDIDATES_PER_MATCH * top, MIN_CANDIDATE_COUNT),
        snapshot.coverage.crops,
    )
    scan_vector, scan_normalizer, normalized_query = query.embedding, normalizer, None
    # Text and sketches come from no camera, and do not share the mean of the gallery's crops.
    is_from_camera = "visible" in query.query_type or "infrared" in query.query_type
    if is_from_camera and (statistics := snapshot.get_camera_statistics()):
        normalized_query = statistics.normalize_query(query.embedding, normalizer)
        scan_vector = normalized_query.scan_vector
        scan_normalizer = normalized_query.scan_normalizer
    while True:
        candidates = snapshot.find_candidates(scan_vector, scan_normalizer, min(count, crop_count))
        if normalized_query:
            cosines = normalized_query.compute_scores(
                CameraSample(
                    candidates.embeddings, candidates.camera_numbers, candidates.is_infrared
                )
            )
        else:
            cosines = candidates.embeddings @ query.embedding
        scores = normalizer.normalize_scores(cosines, candidates.is_infrared)
        best_indices: dict[int, int] = {}
        for index in np.argsort(-scores, kind="stable").tolist():
            best_indices.setdefault(candidates.track_numbers[index], index)
        if len(best_indices) >= top or count >= crop_count:
            indices = list(best_indices.values())[:top]
            return [(int(candidates.crop_ids[index]), float(scores[index])) for index in indices]
        count *= CANDIDATE_GROWTH_FACTOR


def _compute_threshold(
    snapshot: Snapshot, query: Query, normalizer: ScoreNormalizer, thresholds: Thresholds
) -> float | None:
    """Return the strictest normalized threshold over the store's modalities."""
    scores = [
        float(normalizer.normalize_scores(np.array(cosine), np.array(modality == "infrared")))
        for modality in snapshot.modalities
        if (cosine := thresholds.get_threshold(query.query_type, modality, snapshot.coverage.crops))
        is not None
    ]
    return max(scores, default=None)
