"""The identity classification loss."""

from torch import Tensor
from torch.nn.functional import cross_entropy

LABEL_SMOOTHING = 0.1


def compute_identity_loss(logits: Tensor, labels: Tensor) -> Tensor:
    """Compute L_id: label-smoothed cross-entropy of `logits`, of shape (batch, identities)."""
    return cross_entropy(logits, labels, label_smoothing=LABEL_SMOOTHING)
