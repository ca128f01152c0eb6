"""The interface between a method and the training loop, and the losses that all methods share."""

from abc import ABC, abstractmethod
from typing import ClassVar, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, linear

from reid_sdk.preprocessing.modality import MODALITIES
from reid_train.data.batches import Batch
from reid_train.data.subjects import IdentityDataset
from reid_train.losses.contrastive import compute_contrastive_loss
from reid_train.losses.diversity import compute_prototype_diversity_loss
from reid_train.networks.network import Network
from reid_train.recipes import Recipe

type Losses = dict[str, Tensor]  # unweighted scalars, by key of a recipe's [losses]

VISIBLE_INDEX = MODALITIES.index("visible")


class EncodedBatch(NamedTuple):
    """The network's outputs for a batch."""

    features: Tensor  # (batch, dim), of the images, before the neck
    embeddings: Tensor  # (batch + fused, dim): the images after the neck, then image-text fusions
    labels: Tensor  # (batch + fused,)
    alpha: Tensor  # (fused, dim), SAM's fusion weights
    losses: Losses  # those that every method has


class Method(nn.Module, ABC):
    """A network with its training-only modules. All submodules are trained and saved."""

    loss_names: ClassVar[tuple[str, ...]] = ("prototype_diversity", "contrastive", "text")

    def __init__(self, network: Network, recipe: Recipe, dataset: IdentityDataset) -> None:
        super().__init__()
        self.network, self.recipe = network, recipe
        self.classifier = create_classifier(network.dim, dataset.training_count)

    @classmethod
    def check_dataset(cls, dataset: IdentityDataset) -> None:
        """Raise `ReidError` if the method cannot train on `dataset`. By default, any is valid."""

    @abstractmethod
    def forward(self, batch: Batch, step: int) -> Losses:
        """Compute the losses of `step`, which counts from 1."""

    def encode_batch(self, batch: Batch) -> EncodedBatch:
        """Embed the images, fuse those that have a text, and compute the shared losses."""
        network, losses = self.network, {}
        pixels, parts, assignments = network.forward_features(batch.images, batch.modalities)
        if assignments:
            losses["prototype_diversity"] = compute_prototype_diversity_loss(
                torch.stack(assignments)
            )
        features = network.pool(pixels)
        image_embeddings = network.neck(features)
        image_rows = torch.arange(len(pixels), device=pixels.device)
        fused_rows, fused, alpha = image_rows[:0], image_embeddings[:0], image_embeddings[:0]
        if len(batch.token_ids):
            text = network.text(batch.token_ids, batch.token_mask)
            losses["text"] = self._compute_text_loss(text, image_embeddings, batch)
            if (batch.text_indices >= 0).sum() > 1:  # batch normalization needs two rows
                fused_rows = image_rows[batch.text_indices >= 0]
                fused, alpha = network.fuse_features(
                    pixels[fused_rows], parts[fused_rows], text[batch.text_indices[fused_rows]]
                )

        embeddings = torch.cat([image_embeddings, fused])
        source_rows = torch.cat([image_rows, fused_rows])
        labels = batch.labels[source_rows]
        losses["contrastive"] = compute_contrastive_loss(
            embeddings,
            image_embeddings,
            positive_mask=labels[:, None] == batch.labels,
            ignore_mask=source_rows[:, None] == image_rows,
        )
        return EncodedBatch(features, embeddings, labels, alpha, losses)

    def _compute_text_loss(self, text: Tensor, images: Tensor, batch: Batch) -> Tensor:
        """Contrast text with the batch's photos, and with the classifier for more negatives."""
        is_visible = batch.modalities == VISIBLE_INDEX
        positive_mask = batch.text_labels[:, None] == batch.labels[is_visible]
        logits = linear(text, self.classifier.weight.detach())
        classification_loss = cross_entropy(logits, batch.text_labels)
        contrastive_loss = compute_contrastive_loss(text, images[is_visible], positive_mask)
        return contrastive_loss + classification_loss


def create_classifier(dim: int, identity_count: int) -> nn.Linear:
    """Create a linear identity classifier with no bias and small random weights."""
    layer = nn.Linear(dim, identity_count, bias=False)
    nn.init.normal_(layer.weight, std=0.001)
    return layer
