"""A timm network with a stem for each stream and one shared trunk."""

from copy import deepcopy

import timm
import torch
from torch import Tensor, nn

from reid_sdk.errors import ReidError
from reid_sdk.preprocessing.modality import MODALITIES
from reid_train.recipes.schema import BackboneRecipe


class DualStreamBackbone(nn.Module):
    """Normalizes images, then applies their modality's stem and the shared trunk."""

    mean: Tensor
    std: Tensor
    stream_of: Tensor

    def __init__(self, recipe: BackboneRecipe, pretrained: bool) -> None:
        super().__init__()
        try:
            source = timm.create_model(recipe.name, pretrained=pretrained)
            stem = nn.Sequential(*map(source.get_submodule, recipe.stem))
            self.trunk = nn.Sequential(*map(source.get_submodule, recipe.trunk))
            for name in recipe.unstrided:
                _remove_stride(source.get_submodule(name))
        except (RuntimeError, AttributeError, OSError) as error:
            raise ReidError(f"network.backbone: cannot build {recipe.name!r} ({error}).") from None
        self.stems = nn.ModuleList(deepcopy(stem) for _ in recipe.streams)

        config = timm.get_pretrained_cfg(recipe.name)
        assert config
        self.register_buffer("mean", 255 * torch.tensor(config.mean).view(3, 1, 1))
        self.register_buffer("std", 255 * torch.tensor(config.std).view(3, 1, 1))
        streams = [
            recipe.streams.index(modality) if modality in recipe.streams else 0
            for modality in MODALITIES
        ]
        self.register_buffer("stream_of", torch.tensor(streams), persistent=False)

    def forward(self, images: Tensor, modalities: Tensor) -> Tensor:
        """Compute feature maps.

        Args:
            images: uint8 RGB, of shape (batch, height, width, 3).
            modalities: Indices into MODALITIES, of shape (batch,).

        Returns:
            float32, of shape (batch, channels, rows, columns).
        """
        pixels = (images.permute(0, 3, 1, 2).float() - self.mean) / self.std
        run_stems = self._run_stems_by_index if self.training else self._run_stems_by_mask
        features: Tensor = self.trunk(run_stems(pixels, self.stream_of[modalities]))
        return features.float()

    def _run_stems_by_index(self, pixels: Tensor, streams: Tensor) -> Tensor:
        """Run each stem on its own images only, which keeps its batch statistics separate."""
        rows = [torch.where(streams == index)[0] for index in range(len(self.stems))]
        outputs = [
            stem(pixels[selection])
            for stem, selection in zip(self.stems, rows, strict=True)
            if len(selection)
        ]
        # Indexing in channels-last order keeps the gradient contiguous in that memory format.
        concatenated = torch.cat([output.movedim(1, -1) for output in outputs])
        return concatenated.index_select(0, torch.cat(rows).argsort()).movedim(-1, 1)

    def _run_stems_by_mask(self, pixels: Tensor, streams: Tensor) -> Tensor:
        """Run every stem on all images and select, so that tracing sees no data-dependent shape."""
        outputs: Tensor = self.stems[0](pixels)
        for index in range(1, len(self.stems)):
            selection = (streams == index).view(-1, 1, 1, 1)
            outputs = torch.where(selection, self.stems[index](pixels), outputs)
        return outputs


def _remove_stride(stage: nn.Module) -> None:
    for layer in stage.modules():
        if isinstance(layer, nn.Conv2d):
            layer.stride = (1, 1)
