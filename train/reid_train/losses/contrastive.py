"""Supervised contrastive losses."""

import torch
from torch import Tensor
from torch.nn.functional import normalize

TEMPERATURE = 0.07


def compute_contrastive_loss(
    anchors: Tensor, keys: Tensor, positive_mask: Tensor, ignore_mask: Tensor | None = None
) -> Tensor:
    """Compute the supervised contrastive loss, averaged over anchors that have a positive.

    Args:
        anchors: Shape (anchors, dim).
        keys: Shape (keys, dim).
        positive_mask: Boolean, of shape (anchors, keys); True for pairs of the same identity.
        ignore_mask: Boolean, of the same shape; True excludes the pair.
    """
    logits = normalize(anchors) @ normalize(keys).T / TEMPERATURE
    if ignore_mask is not None:
        logits, positive_mask = logits.masked_fill(ignore_mask, -1e4), positive_mask & ~ignore_mask
    positive_counts = positive_mask.sum(1)
    losses = -(logits.log_softmax(1) * positive_mask).sum(1) / positive_counts.clamp(min=1)
    return losses.sum() / (positive_counts > 0).sum().clamp(min=1)


def compute_fwic_loss(alpha: Tensor, labels: Tensor) -> Tensor:
    """Compute L_FWIC: a contrastive loss on SAM's fusion weights `alpha`, of shape (batch, dim)."""
    diagonal = torch.eye(len(alpha), dtype=torch.bool, device=alpha.device)
    return compute_contrastive_loss(alpha, alpha, labels[:, None] == labels, diagonal)
