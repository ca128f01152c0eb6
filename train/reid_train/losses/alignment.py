"""The sketch paper's distance-based alignment of two modalities, "D".

In each function, `features` has shape (batch, dim), and `labels` and `is_sketch` shape (batch,).
"""

import torch
from torch import Tensor
from torch.nn.functional import normalize, one_hot

from reid_train.losses.metric import compute_pairwise_distances, compute_triplet_loss


def compute_alignment_loss(features: Tensor, labels: Tensor, is_sketch: Tensor) -> Tensor:
    """Sum a triplet loss, the centre distance and the modality gap.

    Negatives come only from the anchor's modality: others would push the modalities apart.
    """
    loss = compute_triplet_loss(features, labels, negative_mask=is_sketch[:, None] == is_sketch)
    if min(is_sketch.sum(), (~is_sketch).sum()) < 2:
        return loss
    features = normalize(features)  # otherwise scaling all features down minimizes both terms
    return (
        loss
        + compute_center_distance(features, labels, is_sketch)
        + compute_modality_gap(features, is_sketch)
    )


def compute_center_distance(features: Tensor, labels: Tensor, is_sketch: Tensor) -> Tensor:
    """Average the distance between photo and sketch centres, over identities that have both."""
    membership = one_hot(labels.unique(return_inverse=True)[1]).T  # (identities, batch)
    masks = torch.stack([membership * ~is_sketch, membership * is_sketch]).float()
    masks = masks[:, (masks.sum(2) > 0).all(0)]
    photo_centers, sketch_centers = masks @ features / masks.sum(2, keepdim=True)
    distances = compute_pairwise_distances(photo_centers, sketch_centers).diagonal()
    return distances.sum() / max(len(distances), 1)


def compute_modality_gap(features: Tensor, is_sketch: Tensor) -> Tensor:
    """Compute max(0, 2·D_rs − D_rr − D_ss), which needs no identity in both modalities."""
    distances = compute_pairwise_distances(features, features)
    off_diagonal = ~torch.eye(len(features), dtype=torch.bool, device=features.device)

    def average_block(row_mask: Tensor, column_mask: Tensor) -> Tensor:
        return distances[row_mask[:, None] & column_mask & off_diagonal].mean()

    is_photo = ~is_sketch
    return (
        2 * average_block(is_photo, is_sketch)
        - average_block(is_photo, is_photo)
        - average_block(is_sketch, is_sketch)
    ).relu()
