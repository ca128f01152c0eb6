"""Identity-balanced batches. A batch depends only on the seed and step, so runs resume exactly."""

from collections.abc import Sequence
from math import ceil
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import Dataset

from reid_sdk.errors import ReidError
from reid_sdk.preprocessing.modality import MODALITIES, Modality
from reid_sdk.preprocessing.tokenizer import TextTokenizer
from reid_sdk.preprocessing.transforms import preprocess_image
from reid_train.data.augmentation import augment_image
from reid_train.data.subjects import IdentityDataset
from reid_train.networks.text import TextEncoderConfig
from reid_train.recipes import Recipe
from reid_train.utils.distributed import SINGLE_PROCESS, DistributedContext
from reid_train.utils.rng import SeededRandom


class Batch(NamedTuple):
    """Several images of each identity, and one description of each identity that has any."""

    images: Tensor  # uint8 (batch, height, width, 3)
    modalities: Tensor  # (batch,), indices into MODALITIES
    labels: Tensor  # (batch,)
    token_ids: Tensor  # (texts, tokens)
    token_mask: Tensor  # (texts, tokens)
    text_labels: Tensor  # (texts,)
    text_indices: Tensor  # (batch,), the text to fuse with each image, or -1

    def to(self, device: torch.device) -> Batch:
        """Copy every tensor to `device`."""
        return Batch(*(tensor.to(device, non_blocking=True) for tensor in self))


class BatchDataset(Dataset[Batch]):
    """The batch of each step. Each process gets `batches.people` identities of its own."""

    def __init__(
        self,
        dataset: IdentityDataset,
        recipe: Recipe,
        text_config: TextEncoderConfig | None,
        distributed: DistributedContext = SINGLE_PROCESS,
    ) -> None:
        self.dataset, self.recipe, self.distributed = dataset, recipe, distributed
        world_size, schedule = distributed.world_size, recipe.schedule
        self._views = [
            modality for modality, count in recipe.batches.views.items() for _ in range(count)
        ]
        self._identity_count = min(recipe.batches.people, dataset.training_count // world_size)
        if self._identity_count < 2:
            raise ReidError(
                f"{dataset.name}: {world_size} processes need at least {2 * world_size} training "
                f"people, got {dataset.training_count}."
            )
        images_per_step = world_size * self._identity_count * len(self._views)
        steps_per_epoch = ceil(dataset.epoch_size / images_per_step)
        self.step_count = schedule.length * (steps_per_epoch if schedule.unit == "epochs" else 1)
        self._tokenizer = text_config and TextTokenizer(
            text_config.tokenizer, recipe.network.text.max_tokens
        )

    def __getitem__(self, step: int) -> Batch:
        rank, world_size = self.distributed.rank, self.distributed.world_size
        rng = SeededRandom.from_path(self.recipe.seed, "step", step)
        labels = rng.sample(range(self.dataset.training_count), world_size * self._identity_count)
        if not self.distributed.is_primary:
            rng = SeededRandom.from_path(self.recipe.seed, "step", step, rank)
        return self.build_batch(labels[rank::world_size], self._views, rng, is_training=True)

    def build_batch(
        self, labels: Sequence[int], views: Sequence[Modality], rng: SeededRandom, is_training: bool
    ) -> Batch:
        """Sample an image for each label and view, ordered by label.

        Args:
            labels: Indices of people in the dataset.
            views: The requested modality of each image of a person.
            rng: The source of randomness.
            is_training: Whether to apply augmentation and text dropout.
        """
        size = self.recipe.network.width, self.recipe.network.height
        text_dropout = self.recipe.batches.text_dropout if is_training else 0
        should_augment = is_training and not self.dataset.is_generated
        images, rows = [], []
        texts: dict[int, str] = {}
        for label in labels:
            person = self.dataset.get_person(label)
            if self._tokenizer and (text := person.sample_description(rng)):
                texts[label] = text
            for image, modality in person.sample_images(views, rng):
                pixels, _ = preprocess_image(image, size, modality)
                images.append(augment_image(pixels, modality, rng) if should_augment else pixels)
                has_text = label in texts and not rng.sample_bernoulli(text_dropout)
                rows.append((MODALITIES.index(modality), label, len(texts) - 1 if has_text else -1))
        modalities, image_labels, text_indices = torch.tensor(rows).T
        token_ids = token_mask = np.zeros((0, 0), np.int64)
        if self._tokenizer and texts:
            token_ids, token_mask = self._tokenizer.tokenize(list(texts.values()))
        return Batch(
            torch.from_numpy(np.stack(images)),
            modalities,
            image_labels,
            torch.from_numpy(token_ids),
            torch.from_numpy(token_mask),
            torch.tensor(list(texts), dtype=torch.long),
            text_indices,
        )
