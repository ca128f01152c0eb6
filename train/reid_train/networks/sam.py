"""GSC's Semantics-guided Adjustment Module."""

from typing import NamedTuple

from torch import Tensor, nn
from torch.nn.functional import normalize

MIN_ALPHA = 0.5  # without a bound, α reaches 0 in some channels and discards the image
GATE_SCALE = 0.2  # slows the gates' learning; at the backbone's rate they fit its noise


class FusionOutput(NamedTuple):
    """The outputs of SAM."""

    embeddings: Tensor  # (batch, dim)
    alpha: Tensor  # (batch, dim), the image's weight in each channel


class SemanticAdjustment(nn.Module):
    """Image and text modulate each other, and the image's parts predict their fusion weights.

    A gallery is embedded without text, so fused embeddings must stay in the image embedding space.
    SAM is therefore initialized to a weighted mean of the image and text embeddings.
    """

    def __init__(self, channels: int, parts: int, dim: int, hidden: int) -> None:
        super().__init__()
        self.text_kernel = _create_zero_linear(dim, channels)
        self.image_gate = _create_zero_linear(channels, dim)
        self.alpha = nn.Sequential(
            nn.Linear(parts * channels, hidden), nn.ReLU(), _create_zero_linear(hidden, dim)
        )
        # A neck shared with the images would let fused and image embeddings have opposite means.
        self.neck = nn.BatchNorm1d(dim, affine=False)

    def modulate(self, pixels: Tensor, text: Tensor) -> Tensor:
        """Reweight `pixels`, (batch, positions, channels), by their agreement with `text`."""
        kernel = GATE_SCALE * self.text_kernel(normalize(text)).unsqueeze(1)  # depthwise, 1×1
        gate: Tensor = (pixels * kernel).sigmoid()
        return pixels * gate / gate.mean(1, keepdim=True)

    def forward(
        self,
        image: Tensor,  # (batch, dim), the embedding of the modulated pixels
        pixels: Tensor,  # (batch, positions, channels)
        parts: Tensor,  # (batch, parts, channels)
        text: Tensor,  # (batch, dim)
    ) -> FusionOutput:
        """Blend `image` with the gated `text`. The result has the norm of `image`."""
        gate = 2 * (GATE_SCALE * self.image_gate(normalize(pixels.mean(1)))).sigmoid()
        image_weight = (GATE_SCALE * self.alpha(normalize(parts.flatten(1)))).sigmoid()
        alpha = MIN_ALPHA + (1 - MIN_ALPHA) * image_weight
        blend = alpha * normalize(image) + (1 - alpha) * gate * normalize(text)
        # The norm is fixed because the classifier would increase it by saturating α.
        return FusionOutput(normalize(blend) * image.norm(dim=1, keepdim=True), alpha)


def _create_zero_linear(in_features: int, out_features: int) -> nn.Linear:
    layer = nn.Linear(in_features, out_features, bias=False)
    nn.init.zeros_(layer.weight)
    return layer
