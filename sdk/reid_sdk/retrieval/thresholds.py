"""Cosine thresholds for a target false positive rate per search, by gallery size."""

from collections.abc import Sequence

import msgspec
import numpy as np

from reid_sdk.preprocessing.modality import Modality

MIN_EXPECTED_FALSE_POSITIVES = 8  # in a sample, for its quantile to be reliable
MIN_SIZE_COUNT = 3
EXTRAPOLATION_SIZE_COUNT = 5
MULTI_IMAGE_PREFIX = "several "  # stored in galleries


class Thresholds(msgspec.Struct, frozen=True):
    """The result of a calibration.

    Attributes:
        rate: The fraction of searches for an absent person in which an impostor passes.
        by_query_type: For each query type and gallery modality, the cosine thresholds for
            galleries of 1, 2, 4, ... crops.
    """

    rate: float
    by_query_type: dict[str, dict[Modality, list[float]]] = msgspec.field(name="by_kind")

    def get_threshold(self, query_type: str, modality: Modality, crop_count: int) -> float | None:
        """Return the threshold for a search of `crop_count` crops, or None if not calibrated.

        Beyond the measured sizes, Fisher-transformed cosines are assumed to be normal.
        """
        if not (cosines := self.by_query_type.get(query_type, {}).get(modality)):
            return None
        transformed = np.arctanh(np.clip(cosines, -0.9999, 0.9999))
        z_scores = [self._compute_z_score(2**power) for power in range(len(cosines))]
        z_score, tail = self._compute_z_score(max(crop_count, 1)), -EXTRAPOLATION_SIZE_COUNT
        slope = np.polyfit(z_scores[tail:], transformed[tail:], 1)[0]
        extrapolation = slope * max(z_score - z_scores[-1], 0)
        return float(np.tanh(np.interp(z_score, z_scores, transformed) + extrapolation))

    def _compute_z_score(self, crop_count: int) -> float:
        from statistics import NormalDist  # slow to import, and most searches need no threshold

        return NormalDist().inv_cdf((1 - self.rate) ** (1 / crop_count))


def get_query_type(modalities: Sequence[Modality], has_text: bool) -> str:
    """Return a name such as "infrared", "text" or "several visible+text"."""
    parts = [*sorted(set(modalities)), *["text"] * has_text]
    return MULTI_IMAGE_PREFIX * (len(modalities) > 1) + "+".join(parts)


def estimate_thresholds(impostor_scores: np.ndarray, rate: float) -> list[float]:
    """Estimate thresholds for galleries of 1, 2, 4, ... crops.

    Args:
        impostor_scores: Cosines of shape (searches, crops).
        rate: The target false positive rate per search.

    Returns:
        As many thresholds as the sample supports, or none if it is too small.
    """
    maxima, thresholds = np.random.default_rng(0).permuted(impostor_scores, axis=1), []
    while maxima.size * rate >= MIN_EXPECTED_FALSE_POSITIVES:
        thresholds.append(float(np.quantile(maxima, 1 - rate, method="higher")))
        maxima = np.maximum(maxima[:, :-1:2], maxima[:, 1::2])  # doubles the gallery size
    return thresholds if len(thresholds) >= MIN_SIZE_COUNT else []
