"""The embedding head: pooling and the batch normalization neck."""

from torch import Tensor, nn

from reid_train.recipes.schema import HeadRecipe


class Pooling(nn.Module):
    """Generalized-mean pooling (p = 3) of horizontal stripes, then an optional projection."""

    def __init__(self, channels: int, recipe: HeadRecipe) -> None:
        super().__init__()
        self.stripes = recipe.stripes
        pooled_dim = recipe.stripes * channels
        self.dim = recipe.dim or pooled_dim
        self.project = nn.Linear(pooled_dim, self.dim, bias=False) if recipe.dim else nn.Identity()

    def forward(self, pixels: Tensor) -> Tensor:
        """Map (batch, positions, channels), with positions in row-major order, to (batch, dim)."""
        stripes = pixels.clamp(min=1e-4).unflatten(1, (self.stripes, -1))
        cubed = stripes * stripes * stripes  # far cheaper than Pow in onnxruntime
        features: Tensor = self.project(cubed.mean(2).pow(1 / 3).flatten(1))
        return features


def create_batch_norm_neck(dim: int) -> nn.BatchNorm1d:
    """Create the BNNeck, with zero bias. Metric losses use its input, classifiers its output."""
    neck = nn.BatchNorm1d(dim)
    neck.bias.requires_grad_(False)
    return neck
