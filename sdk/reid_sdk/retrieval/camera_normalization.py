"""Removal of each camera's bias from embeddings, estimated from a sample of a gallery's tracks."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from reid_sdk.retrieval.score_normalization import (
    COHORT_SIZE,
    MIN_STANDARD_DEVIATION,
    ScoreNormalizer,
    estimate_same_person_cosine,
)

SAMPLE_SIZE = 3072  # tracks per modality
MAX_GROUP_SIZE = 512  # tracks per camera and modality
# A group's diversity is its number of clusters, at a similarity that joins one person's views.
CLUSTER_FRACTION = 0.3
DOMINANT_SHARE_RANGE = 0.15, 0.35  # of a group's tracks, over which one person disables it
DUPLICATE_FRACTION = 0.7  # tracks this similar share one weight; see `estimate_same_person_cosine`
MIN_DIVERSITY, FULL_CONFIDENCE_DIVERSITY = 4, 8
# A mean of n people is scaled by n / (n + prior count).
GROUP_PRIOR_COUNT, SITE_PRIOR_COUNT = 10, 20
# Regularizers of the covariance, as fractions of its trace.
CLASSIFIER_RIDGE, WHITENING_RIDGE = 0.001, 0.1
WHITENING_PRIOR_COUNT = 300  # people at which the whitening ridge is doubled
WHITENING_RANK = 32
TAIL_MARGIN = 0.95  # normalized impostor scores have a longer tail than their 4th moment implies
MIN_TRACK_WEIGHT = 0.001  # keeps the mean score of every sampled modality defined
MAX_COSINE = 0.9999  # keeps the Fisher transform finite


class CameraSample(NamedTuple):
    """One crop of each sampled track."""

    embeddings: np.ndarray  # float32 (n, dim)
    camera_numbers: np.ndarray  # (n,)
    is_infrared: np.ndarray  # (n,)


class CameraStatistics:
    """The mean embedding of each group (a camera and modality), and the covariance within groups.

    Similar crops count as one person, so a frequent visitor does not become a camera's mean.

    Attributes:
        confidences: For each group, the weight in [0, 1] of normalized scores against raw cosines.
            If all are 0, nothing else is estimated.
    """

    def __init__(self, sample: CameraSample) -> None:
        """Estimate the statistics of a non-empty `sample`."""
        embeddings = sample.embeddings
        keys = _compute_group_keys(sample.camera_numbers, sample.is_infrared)
        self._group_keys, group_indices = np.unique(keys, return_inverse=True)
        masks = [keys == key for key in self._group_keys]
        groups = [embeddings[mask] for mask in masks]
        same_person_cosine = estimate_same_person_cosine(groups)
        cluster_cosine = estimate_same_person_cosine(groups, CLUSTER_FRACTION)
        weights = np.empty(len(embeddings), np.float32)
        diversities, shares = [], []
        duplicate_cosine = estimate_same_person_cosine(groups, DUPLICATE_FRACTION)
        for mask, group in zip(masks, groups, strict=True):
            cosines = group @ group.T
            weights[mask] = _compute_cluster_weights(cosines, duplicate_cosine)
            shares.append(((cosines > same_person_cosine).sum(1).max() - 1) / len(group))
            diversities.append(_compute_cluster_weights(cosines, cluster_cosine).sum())
        # Here and in `_means`, the last row is for a group that is not in the sample.
        diversity_range = MIN_DIVERSITY, FULL_CONFIDENCE_DIVERSITY
        self.confidences = np.interp([*diversities, 0], diversity_range, (0, 1))
        self.confidences[:-1] *= np.interp(shares, DOMINANT_SHARE_RANGE, (1, 0))
        if not self.confidences.any():
            return
        weights *= np.maximum(self.confidences[group_indices], MIN_TRACK_WEIGHT)
        counts = np.array([[weights[mask].sum()] for mask in masks])
        sums = np.array([weights[mask] @ embeddings[mask] for mask in masks])
        total_count = float(counts.sum())
        site_mean = sums.sum(0) / total_count
        self._center = site_mean * total_count / (total_count + SITE_PRIOR_COUNT)
        self._biases = (sums - counts * site_mean) / (counts + GROUP_PRIOR_COUNT)
        self._means = np.vstack([self._center + self._biases, self._center])

        residuals = embeddings - self._means[group_indices]
        residuals *= np.sqrt(weights / total_count)[:, None]
        covariance = residuals.T @ residuals
        variances, axes = np.linalg.eigh(covariance)
        trace = float(variances.sum())
        inverse = axes / (variances + CLASSIFIER_RIDGE * trace) @ axes.T
        self._classifier_weights = self._biases @ inverse
        self._classifier_offsets = -0.5 * np.vecdot(self._classifier_weights, self._biases)
        ridge = WHITENING_RIDGE * trace * (1 + WHITENING_PRIOR_COUNT / total_count)
        attenuations = np.sqrt(np.maximum(variances, 0) / (variances + ridge))
        # The whitened inner product of x and y is x @ y - (x @ axes) @ (y @ axes).
        self._whitening_axes = np.ascontiguousarray((axes * attenuations)[:, -WHITENING_RANK:])
        # Least squares: a vector whose products with raw embeddings predict those with residuals.
        between = self._biases.T @ (self._biases * counts / total_count)
        identity = np.eye(len(covariance), dtype=np.float32)
        total_covariance = covariance + between + CLASSIFIER_RIDGE * trace * identity
        self._scan_weights = np.linalg.solve(total_covariance, self._biases.T).T
        self._scan_weights *= counts / total_count

        self._cohorts = []
        for mask in ~sample.is_infrared, sample.is_infrared:
            indices = np.flatnonzero(mask)[:COHORT_SIZE]
            cohort = embeddings[indices]
            cohort_residuals, norms = self.compute_residuals(cohort, group_indices[indices])
            self._cohorts.append((cohort, cohort_residuals, norms, weights[indices]))

    def find_groups(self, crops: CameraSample) -> np.ndarray:
        """Return each crop's index in `confidences`, which is -1 if its group was not sampled."""
        keys = _compute_group_keys(crops.camera_numbers, crops.is_infrared)
        indices = self._group_keys.searchsorted(keys)
        return np.where(self._group_keys.take(indices, mode="clip") == keys, indices, -1)

    def compute_residuals(
        self, embeddings: np.ndarray, group_indices: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return embeddings minus their group's mean (n, dim), and their whitened norms (n,)."""
        residuals = embeddings - self._means[group_indices]
        projections = residuals @ self._whitening_axes
        squared_norms = np.vecdot(residuals, residuals) - np.vecdot(projections, projections)
        return residuals, np.sqrt(squared_norms)

    def normalize_query(self, query: np.ndarray, normalizer: ScoreNormalizer) -> NormalizedQuery:
        """Prepare a query from any camera, known or not.

        Args:
            query: A unit embedding of shape (dim,).
            normalizer: The cross-modality normalizer for the raw cosines of `query`.
        """
        residual = query - self._center
        logits = self._classifier_weights @ residual + self._classifier_offsets
        likelihoods = np.exp(logits - logits.max())
        residual -= likelihoods @ self._biases / likelihoods.sum()
        vector = residual - self._whitening_axes @ (residual @ self._whitening_axes)
        vector /= np.sqrt(vector @ residual)
        scan_vector = vector - (self._biases @ vector) @ self._scan_weights

        # Columns: raw cosine, normalized cosine, scan product. Rows of `means`: visible, infrared.
        means, moments, total_weight = np.zeros((2, 3)), np.zeros(3), 0.0
        for index, (embeddings, residuals, norms, weights) in enumerate(self._cohorts):
            if weight := float(weights.sum()):
                products = [
                    embeddings @ query,
                    residuals @ vector / norms,
                    embeddings @ scan_vector,
                ]
                scores = np.array(products)
                scores[:2] = _apply_fisher_transform(scores[:2])
                means[index] = scores @ weights / weight
                # Spread between cameras has a short tail, so matching it would inflate top scores.
                deviations = residuals @ query
                deviations -= deviations @ weights / weight
                scores[0] = _apply_fisher_transform(np.tanh(means[index, 0]) + deviations)
                excess = np.maximum(scores - means[index, :, None], 0)
                moments += np.square(np.square(excess)) @ weights
                total_weight += weight
        deviations = np.maximum((moments / total_weight) ** 0.25, MIN_STANDARD_DEVIATION)
        gain, scan_gain = TAIL_MARGIN * deviations[0] / deviations[1:]
        # The scan's products need the same offset between modalities as the final scores have.
        mean_cosines = np.tanh(means[:, 0])
        score_gap = normalizer.gain * mean_cosines[1] + normalizer.offset - mean_cosines[0]
        scan_gap = score_gap / (scan_gain * (1 - mean_cosines[0] ** 2))
        scan_offset = scan_gap + means[0, 2] - normalizer.gain * means[1, 2]
        scan_normalizer = normalizer
        if all(len(weights) for *_, weights in self._cohorts):
            scan_normalizer = ScoreNormalizer(normalizer.gain, float(scan_offset))
        offsets = means[:, 0] - gain * means[:, 1]
        return NormalizedQuery(
            self, query, vector, float(gain), offsets, scan_vector, scan_normalizer
        )


@dataclass(frozen=True)
class NormalizedQuery:
    """A query without its camera's bias.

    Attributes:
        scan_vector: Its products with raw embeddings approximate the ranking, for a store's index.
        scan_normalizer: The cross-modality normalizer for those products.
    """

    statistics: CameraStatistics
    raw_vector: np.ndarray
    vector: np.ndarray
    gain: float
    offsets: np.ndarray  # visible, infrared
    scan_vector: np.ndarray
    scan_normalizer: ScoreNormalizer

    def compute_scores(self, crops: CameraSample) -> np.ndarray:
        """Return scores (n,) whose impostor mean and upper tail are those of the raw cosines.

        Thresholds that were calibrated on raw cosines therefore apply to them.
        """
        group_indices = self.statistics.find_groups(crops)
        residuals, norms = self.statistics.compute_residuals(crops.embeddings, group_indices)
        transformed = _apply_fisher_transform(residuals @ self.vector / norms)
        offsets = self.offsets[crops.is_infrared.astype(int)]
        confidences = self.statistics.confidences[group_indices]
        scores: np.ndarray = confidences * np.tanh(self.gain * transformed + offsets)
        scores += (1 - confidences) * (crops.embeddings @ self.raw_vector)
        return scores


def estimate_camera_statistics(sample: CameraSample) -> CameraStatistics | None:
    """Return the statistics, or None unless one of several cameras has seen enough people."""
    if len(set(sample.camera_numbers.tolist())) < 2:
        return None
    statistics = CameraStatistics(sample)
    return statistics if statistics.confidences.any() else None


def _compute_cluster_weights(cosines: np.ndarray, min_cosine: float) -> np.ndarray:
    """Return weights (n,) that sum to about 1 over each cluster of similar crops."""
    weights: np.ndarray = 1 / np.maximum((cosines > min_cosine).sum(1), 1)
    return weights


def _compute_group_keys(camera_numbers: np.ndarray, is_infrared: np.ndarray) -> np.ndarray:
    keys: np.ndarray = 2 * camera_numbers + is_infrared
    return keys


def _apply_fisher_transform(cosines: np.ndarray) -> np.ndarray:
    transformed: np.ndarray = np.arctanh(cosines.clip(-MAX_COSINE, MAX_COSINE))
    return transformed
