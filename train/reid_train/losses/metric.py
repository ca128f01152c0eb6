"""Metric learning losses."""

import torch
from torch import Tensor
from torch.nn.functional import normalize, one_hot


def compute_pairwise_distances(first: Tensor, second: Tensor) -> Tensor:
    """Return Euclidean distances of shape (len(first), len(second)), with finite gradients at 0."""
    squared = first.square().sum(1, keepdim=True) + second.square().sum(1) - 2 * first @ second.T
    return squared.clamp(min=1e-12).sqrt()


def compute_triplet_loss(
    features: Tensor, labels: Tensor, margin: float = 0.3, negative_mask: Tensor | None = None
) -> Tensor:
    """Compute L_tri, the batch-hard triplet loss.

    Args:
        features: Shape (batch, dim).
        labels: Shape (batch,).
        margin: The required distance between the hardest positive and the hardest negative.
        negative_mask: Boolean, of shape (batch, batch); False excludes a pair as a negative.
    """
    distances = compute_pairwise_distances(features, features)
    is_positive = labels[:, None] == labels
    is_excluded = is_positive if negative_mask is None else is_positive | ~negative_mask
    hardest_positive = distances.masked_fill(~is_positive, 0).amax(1)
    hardest_negative = distances.masked_fill(is_excluded, torch.inf).amin(1)
    return (hardest_positive - hardest_negative + margin).relu().mean()


def compute_center_separation_loss(
    features: Tensor, labels: Tensor, intra_margin: float = 0.01, inter_margin: float = 0.7
) -> Tensor:
    """Compute L_cs on L2-normalized features.

    Args:
        features: Shape (batch, dim).
        labels: Shape (batch,).
        intra_margin: ρ₁, the allowed distance from a feature to its identity's centre.
        inter_margin: ρ₂, the required distance between two centres.
    """
    features = normalize(features)
    _, center_indices = labels.unique(return_inverse=True)
    membership = one_hot(center_indices).T.float()  # (identities, batch)
    centers = membership @ features / membership.sum(1, keepdim=True)
    distances: Tensor = torch.linalg.vector_norm(features - centers[center_indices], dim=1)
    intra_loss = (distances - intra_margin).relu().mean()
    return intra_loss + (inter_margin - torch.pdist(centers)).relu().mean()
