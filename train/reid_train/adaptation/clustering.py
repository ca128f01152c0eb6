"""Pseudo-labels: DBSCAN on the Jaccard distance between k-reciprocal neighbour sets."""

import numpy as np
import torch
from scipy.sparse import csr_array
from sklearn.cluster import DBSCAN
from torch import Tensor
from torch.nn.functional import normalize

RECIPROCAL_NEIGHBOR_COUNT = 20
QUERY_EXPANSION_COUNT = 6
CANDIDATE_COUNT = 40  # nearest neighbours whose Jaccard distance is computed
SIMILARITY_BATCH_SIZE = 1024
DBSCAN_EPS = 0.5
DBSCAN_MIN_SAMPLES = 4
MAX_BIAS_NORM = 0.5  # a group with a longer mean is one identity, not a camera


def compute_group_means(embeddings: Tensor, groups: Tensor) -> Tensor:
    """Average `embeddings`, (n, dim), by their index in `groups`, (n,), to (groups, dim)."""
    sums = embeddings.new_zeros(int(groups.max()) + 1, embeddings.shape[1])
    return sums.index_add(0, groups, embeddings) / groups.bincount().clamp(min=1)[:, None]


def remove_group_bias(embeddings: Tensor, *groupings: Tensor) -> Tensor:
    """Subtract the global mean and then each grouping's means, and L2-normalize.

    Args:
        embeddings: Shape (n, dim).
        groupings: Group indices of shape (n,), such as each crop's camera.
    """
    embeddings = embeddings - embeddings.mean(0)
    for groups in groupings:
        bias = compute_group_means(embeddings, groups)
        embeddings = embeddings - (bias * (bias.norm(dim=1, keepdim=True) < MAX_BIAS_NORM))[groups]
    return normalize(embeddings)


def cluster_embeddings(embeddings: Tensor) -> Tensor:
    """Return a cluster index, or -1 for noise, for each of the L2-normalized (n, dim) rows."""
    top_k = [
        (rows @ embeddings.T).topk(CANDIDATE_COUNT)
        for rows in embeddings.split(SIMILARITY_BATCH_SIZE)
    ]
    cosines, neighbors = (torch.cat(column).numpy() for column in zip(*top_k, strict=True))
    row_count, ones = len(embeddings), np.ones_like(cosines)

    def build_knn_graph(weights: np.ndarray, k: int) -> csr_array:
        edges = weights[:, :k].flatten(), neighbors[:, :k].flatten(), np.arange(row_count + 1) * k
        return csr_array(edges, shape=(row_count, row_count))

    forward = build_knn_graph(np.exp(2 * cosines), RECIPROCAL_NEIGHBOR_COUNT)
    reciprocal = forward * build_knn_graph(ones, RECIPROCAL_NEIGHBOR_COUNT).T
    weights = reciprocal / reciprocal.sum(1).clip(1e-6)[:, None]  # each row sums to 1
    expansion = build_knn_graph(ones, QUERY_EXPANSION_COUNT)
    weights = (expansion @ weights / QUERY_EXPANSION_COUNT).tocsr()
    overlap = np.stack([weights.minimum(weights[column]).sum(1) for column in neighbors.T], axis=1)
    jaccard = (1 - overlap / (2 - overlap)).clip(1e-6)  # a sparse 0 would mean no edge
    distances = build_knn_graph(jaccard, CANDIDATE_COUNT)
    dbscan = DBSCAN(DBSCAN_EPS, min_samples=DBSCAN_MIN_SAMPLES, metric="precomputed")
    return torch.from_numpy(dbscan.fit_predict(distances.maximum(distances.T)))
