"""Retrieval metrics: Rank-k, mAP and mINP."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class RetrievalMetrics:
    """Arrays with one value for each query that has a true match in the gallery."""

    query_index: np.ndarray  # the query's row in the score matrix
    first_rank: np.ndarray  # 1-based rank of the first true match
    average_precision: np.ndarray
    inverse_negative_penalty: np.ndarray

    def compute_rank_accuracy(self, k: int) -> float:
        """Return Rank-k: the fraction of queries with a true match among the first `k`."""
        return float(np.mean(self.first_rank <= k))

    @property
    def mean_ap(self) -> float:
        """Mean average precision, from 0 to 1."""
        return float(self.average_precision.mean())

    @property
    def mean_inp(self) -> float:
        """Mean inverse negative penalty, from 0 to 1."""
        return float(self.inverse_negative_penalty.mean())


def compute_retrieval_metrics(
    scores: np.ndarray,
    query_labels: Sequence[object],
    gallery_labels: Sequence[object],
    ignore_mask: np.ndarray | None = None,
    rank_identities: bool = False,
) -> RetrievalMetrics:
    """Rank the gallery for each query. A negative that ties with a true match ranks above it.

    Args:
        scores: Similarities of shape (queries, gallery).
        query_labels: The identity of each row.
        gallery_labels: The identity of each column.
        ignore_mask: Boolean, of shape (queries, gallery); True excludes the pair.
        rank_identities: Whether `first_rank` counts distinct identities instead of images.

    Returns:
        The metrics of the queries that have a true match.
    """
    label_indices = {label: index for index, label in enumerate(dict.fromkeys(gallery_labels))}
    identities = np.array([label_indices[label] for label in gallery_labels], np.int32)
    rows = []
    for query_index, (query_scores, label) in enumerate(zip(scores, query_labels, strict=True)):
        negative_scores = query_scores.copy()
        if ignore_mask is not None:
            negative_scores[ignore_mask[query_index]] = -np.inf
        positive_columns = np.flatnonzero(identities == label_indices.get(label, -1))
        positive_scores = np.sort(negative_scores[positive_columns])[::-1]
        positive_scores = positive_scores[positive_scores > -np.inf]
        if not positive_scores.size:
            continue
        negative_scores[positive_columns] = -np.inf
        hit_counts = np.arange(1, positive_scores.size + 1)
        # Sorting the values is several times faster than an argsort of the gallery.
        lower_counts = np.sort(negative_scores).searchsorted(positive_scores)
        ranks = hit_counts + len(negative_scores) - lower_counts
        first_rank = ranks[0]
        if rank_identities:
            first_rank = 1 + np.unique(identities[negative_scores >= positive_scores[0]]).size
        rows.append((query_index, first_rank, (hit_counts / ranks).mean(), len(ranks) / ranks[-1]))
    query_indices, first_ranks, precisions, penalties = np.array(rows).reshape(-1, 4).T
    return RetrievalMetrics(
        query_indices.astype(int), first_ranks.astype(int), precisions, penalties
    )
