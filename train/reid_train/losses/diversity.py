"""The loss that assigns different positions to each of HRM's prototypes."""

from torch import Tensor
from torch.nn.functional import normalize


def compute_prototype_diversity_loss(assignments: Tensor) -> Tensor:
    """Compute L_pd: the mean cosine between two rows of `assignments`, (..., parts, positions)."""
    maps = normalize(assignments, dim=-1)
    part_count = maps.shape[-2]
    return (maps @ maps.mT).triu(1).sum((-2, -1)).mean() / (part_count * (part_count - 1) / 2)
