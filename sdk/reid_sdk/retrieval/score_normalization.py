"""Query pooling, cross-modality score normalization and top-k selection."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

COHORT_SIZE = 300  # crops per modality
# Two crops count as one person above this fraction of the way from the mean cosine to 1.
SAME_PERSON_FRACTION = 0.55
# Normalization is phased in as the number of people in the smaller cohort crosses this range.
MIN_PERSON_COUNT, FULL_WEIGHT_PERSON_COUNT = 8, 24
MIN_STANDARD_DEVIATION = 0.01


class ImpostorStatistics(NamedTuple):
    person_count: float
    mean: float
    standard_deviation: float


@dataclass(frozen=True)
class ScoreNormalizer:
    """Maps the scores of infrared crops onto the scale of visible crops.

    Scores are higher within a modality than across modalities, so an impostor in the query's
    modality would outrank the true match in the other. The default is the identity.
    """

    gain: float = 1.0
    offset: float = 0.0

    @classmethod
    def from_cohorts(
        cls, query: np.ndarray, visible: np.ndarray, infrared: np.ndarray
    ) -> ScoreNormalizer:
        """Match the mean and standard deviation of impostor scores in the two modalities.

        Args:
            query: A unit embedding of shape (dim,).
            visible: Unit embeddings (n, dim) sampled from the gallery's visible crops.
            infrared: Unit embeddings (m, dim) sampled from its infrared crops.
        """
        if min(len(visible), len(infrared)) <= MIN_PERSON_COUNT:
            return cls()
        same_person_cosine = estimate_same_person_cosine([visible, infrared])
        target = _estimate_impostor_statistics(query, visible, same_person_cosine)
        source = _estimate_impostor_statistics(query, infrared, same_person_cosine)
        if min(target.standard_deviation, source.standard_deviation) < MIN_STANDARD_DEVIATION:
            return cls()
        person_count = min(target.person_count, source.person_count)
        weight = float(
            np.interp(person_count, (MIN_PERSON_COUNT, FULL_WEIGHT_PERSON_COUNT), (0, 1))
        )
        gain = target.standard_deviation / source.standard_deviation
        return cls(1 + weight * (gain - 1), weight * (target.mean - gain * source.mean))

    def normalize_scores(self, cosines: np.ndarray, is_infrared: np.ndarray) -> np.ndarray:
        """Return the scores for `cosines`. The two arrays have the same shape."""
        if self.gain == 1 and self.offset == 0:
            return cosines
        return np.where(is_infrared, self.gain * cosines + self.offset, cosines)


def estimate_same_person_cosine(
    cohorts: Iterable[np.ndarray], fraction: float = SAME_PERSON_FRACTION
) -> float:
    """Return the cosine above which two crops count as one person, from cohorts (n, dim)."""
    # The most diverse cohort shows how similar different people are under this model.
    mean_cosine = min(np.square(cohort.mean(0)).sum() for cohort in cohorts)
    return float(mean_cosine + fraction * (1 - mean_cosine))


def pool_embeddings(embeddings: np.ndarray) -> np.ndarray:
    """Return the L2-normalized mean (dim,) of embeddings of shape (n, dim)."""
    total: np.ndarray = embeddings.sum(0)
    total /= np.linalg.norm(total)
    return total


def select_top_k(scores: np.ndarray, k: int) -> np.ndarray:
    """Return the indices of the `k` highest scores, best first. Ties keep their order."""
    if k >= len(scores):
        return np.argsort(-scores, kind="stable")
    indices = np.flatnonzero(scores >= np.partition(scores, -k)[-k])
    return indices[np.argsort(-scores[indices], kind="stable")[:k]]


def _estimate_impostor_statistics(
    query: np.ndarray, cohort: np.ndarray, same_person_cosine: float
) -> ImpostorStatistics:
    """Count each person once, and leave out the best-scoring one, who may be the person sought."""
    scores, is_same_person = cohort @ query, cohort @ cohort.T > same_person_cosine
    np.fill_diagonal(is_same_person, True)
    weights = ~is_same_person[scores.argmax()] / is_same_person.sum(1)
    if not (person_count := float(weights.sum())):
        return ImpostorStatistics(0, 0, 0)
    mean = float(weights @ scores) / person_count
    variance = float(weights @ np.square(scores - mean)) / person_count
    return ImpostorStatistics(person_count, mean, variance**0.5)
