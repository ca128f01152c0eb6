"""GSC's Hierarchical Refinement Module."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from reid_train.recipes.schema import HrmRecipe


class RefinedFeatures(NamedTuple):
    """The outputs of HRM."""

    pixels: Tensor  # (batch, positions, channels)
    parts: Tensor  # (batch, parts, channels), from the last stage
    assignments: list[Tensor]  # for each stage, (batch, parts, positions)


class RefinementStage(nn.Module):
    """Softly assigns pixels to prototypes, refines each part, and adds it back to its pixels."""

    def __init__(self, channels: int, recipe: HrmRecipe) -> None:
        super().__init__()
        self.temperature = recipe.temperature
        self.prototypes = nn.Parameter(torch.randn(recipe.prototypes, channels) / channels**0.5)
        self.mlp = nn.Sequential(
            nn.Linear(channels, recipe.hidden), nn.ReLU(), nn.Linear(recipe.hidden, channels)
        )

    def forward(self, pixels: Tensor) -> RefinedFeatures:
        """Refine features of shape (batch, positions, channels)."""
        norms = torch.linalg.vector_norm(pixels, dim=-1, keepdim=True).clamp(min=1e-6)
        cosines = pixels @ normalize(self.prototypes, dim=-1).T / norms
        assignment = (cosines / self.temperature).softmax(-1).mT  # sums to 1 over the parts
        parts = self.mlp(assignment / (assignment.sum(-1, keepdim=True) + 1e-6) @ pixels)
        return RefinedFeatures(pixels + assignment.mT @ parts, parts, [assignment])


class HierarchicalRefinement(nn.Module):
    """A sequence of stages. With none, pixels are unchanged and their mean is the only part."""

    def __init__(self, positions: int, channels: int, recipe: HrmRecipe) -> None:
        super().__init__()
        self.parts = recipe.prototypes if recipe.stages else 1
        self.position = nn.Parameter(0.02 * torch.randn(positions, channels))
        self.stages = nn.ModuleList(RefinementStage(channels, recipe) for _ in range(recipe.stages))

    def forward(self, pixels: Tensor) -> RefinedFeatures:
        """Add the position embedding to (batch, positions, channels), and apply each stage."""
        if not self.stages:
            return RefinedFeatures(pixels, pixels.mean(1, keepdim=True), [])
        pixels, assignments = pixels + self.position, []
        for stage in self.stages:
            pixels, parts, assignment = stage(pixels)
            assignments += assignment
        return RefinedFeatures(pixels, parts, assignments)
