"""The complete network. Each `embed_` method is exported as one graph of a model directory."""

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from reid_sdk.errors import ReidError
from reid_train.networks.backbone import DualStreamBackbone
from reid_train.networks.head import Pooling, create_batch_norm_neck
from reid_train.networks.hrm import HierarchicalRefinement, RefinedFeatures
from reid_train.networks.precision import create_autocast_context
from reid_train.networks.sam import FusionOutput, SemanticAdjustment
from reid_train.networks.text import TextEncoder, TextEncoderConfig
from reid_train.recipes.schema import NetworkRecipe


class Network(nn.Module):
    """The backbone, HRM and head; and, if `text_config` is given, a text encoder and SAM."""

    def __init__(
        self, recipe: NetworkRecipe, text_config: TextEncoderConfig | None, pretrained: bool = False
    ) -> None:
        super().__init__()
        self.recipe, self.text_config = recipe, text_config
        self.backbone = DualStreamBackbone(recipe.backbone, pretrained)
        dummy_images = torch.zeros(1, recipe.height, recipe.width, 3)
        _, trunk_channels, row_count, column_count = self.backbone.eval()(
            dummy_images, torch.tensor([0])
        ).shape
        if row_count % recipe.head.stripes:
            raise ReidError(
                f"network.head.stripes must divide the feature map's {row_count} rows, "
                f"got {recipe.head.stripes}."
            )
        channels = recipe.backbone.channels or trunk_channels
        self.widen = (
            _create_pointwise_block(trunk_channels, channels)
            if recipe.backbone.channels
            else nn.Identity()
        )
        self.hrm = HierarchicalRefinement(row_count * column_count, channels, recipe.hrm)
        self.pool = Pooling(channels, recipe.head)
        self.dim = self.pool.dim
        self.neck = create_batch_norm_neck(self.dim)
        if text_config:
            self.text = TextEncoder(recipe.text, text_config, self.dim)
            self.sam = SemanticAdjustment(channels, self.hrm.parts, self.dim, recipe.sam.hidden)
        self.train()

    def forward_features(self, images: Tensor, modalities: Tensor) -> RefinedFeatures:
        """Apply the backbone and HRM to the inputs of `embed_images`."""
        with create_autocast_context(images.device, enabled=self.training):
            feature_map = self.backbone(images, modalities)
        refined: RefinedFeatures = self.hrm(self.widen(feature_map).flatten(2).mT)
        return refined

    def fuse_features(self, pixels: Tensor, parts: Tensor, text: Tensor) -> FusionOutput:
        """Apply SAM to the inputs of `embed_fused`, without normalizing the result."""
        image_embedding = (
            self.sam.neck(self.pool(self.sam.modulate(pixels, text))) * self.neck.weight
        )
        fused: FusionOutput = self.sam(image_embedding, pixels, parts, text)
        return fused

    def embed_images(self, images: Tensor, modalities: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Embed images.

        Args:
            images: uint8 RGB, of shape (batch, height, width, 3).
            modalities: Indices into MODALITIES, of shape (batch,).

        Returns:
            L2-normalized embeddings (batch, dim), the feature map (batch, positions, channels),
            and part features (batch, parts, channels).
        """
        pixels, parts, _ = self.forward_features(images, modalities)
        return normalize(self.neck(self.pool(pixels))), pixels, parts

    def embed_text(self, ids: Tensor, mask: Tensor) -> tuple[Tensor]:
        """Map token ids and their mask, both (batch, tokens), to L2-normalized (batch, dim)."""
        return (normalize(self.text(ids, mask)),)

    def embed_fused(self, pixels: Tensor, parts: Tensor, text: Tensor) -> tuple[Tensor]:
        """Embed images together with their descriptions.

        Args:
            pixels: The feature map from `embed_images`.
            parts: The part features from `embed_images`.
            text: The embeddings from `embed_text`, of shape (batch, dim).

        Returns:
            L2-normalized embeddings of shape (batch, dim).
        """
        return (normalize(self.fuse_features(pixels, parts, text).embeddings),)

    def list_pretrained_parameters(self) -> list[nn.Parameter]:
        """Return the parameters whose learning rate is scaled by `schedule.pretrained_rate`."""
        has_full_text_encoder = self.text_config and self.recipe.text.kind == "full"
        return [
            *self.backbone.parameters(),
            *(self.text.body.parameters() if has_full_text_encoder else ()),
        ]


def _create_pointwise_block(in_channels: int, out_channels: int) -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(in_channels, out_channels, 1, bias=False), nn.BatchNorm2d(out_channels), nn.ReLU()
    )
