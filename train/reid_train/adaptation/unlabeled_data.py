"""The unlabelled crops of a site, from a directory or a gallery."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from reid_sdk.errors import ReidError, UnreadableImageError
from reid_sdk.gallery.gallery import Gallery
from reid_sdk.preprocessing.image_io import load_image
from reid_sdk.preprocessing.modality import MODALITIES, Modality
from reid_sdk.preprocessing.transforms import preprocess_image
from reid_sdk.utils.filesystem import list_image_files
from reid_train.adaptation.config import AdaptationConfig
from reid_train.data.labeled_person import ImageRecord
from reid_train.networks.network import Network
from reid_train.utils.rng import SeededRandom

log = logging.getLogger(__name__)

EMBEDDING_BATCH_SIZE = 32


class UnlabeledCrop(NamedTuple):
    """An image file or its encoded bytes, with its camera and modality where they are known."""

    source: Path | bytes
    camera: str | None
    modality: Modality | None


@dataclass(frozen=True)
class UnlabeledDataset:
    """Crops held in memory, so that no copy of a gallery's crops is written to disk."""

    name: str
    records: list[ImageRecord]
    pixels: Tensor  # uint8 (crops, height, width, 3)
    modalities: Tensor  # (crops,), indices into MODALITIES
    domains: Tensor  # (crops,), an index for each pair of camera and modality

    @classmethod
    def load(
        cls, location: str | Path, size: tuple[int, int], config: AdaptationConfig
    ) -> UnlabeledDataset:
        """Decode up to `config.max_crop_count` crops, skipping unreadable ones with a warning.

        Args:
            location: A directory with a subdirectory for each camera, or a gallery's file or URL.
            size: The network's input width and height.
            config: The limits on the number of crops.

        Raises:
            ReidError: `location` cannot be opened, or has fewer than `config.min_crop_count` crops.
        """
        sample = _sample_directory if Path(location).is_dir() else _sample_gallery
        name, crops = sample(location, config.max_crop_count)
        records: list[ImageRecord] = []
        domain_names = []
        pixels = np.empty((len(crops), *size[::-1], 3), np.uint8)
        for crop in crops:
            try:
                image = load_image(crop.source)
            except UnreadableImageError as error:
                log.warning("%s Skipped.", error)
                continue
            pixels[len(records)], modality = preprocess_image(
                image, size, crop.modality, may_be_sketch=False
            )
            records.append(ImageRecord(crop.source, modality))
            domain_names.append(f"{crop.camera}/{modality}")
        if len(records) < config.min_crop_count:
            raise ReidError(
                f"`crops` must contain at least {config.min_crop_count:,} crops, got "
                f"{len(records):,} in {name}. Collect crops of a hundred people or more."
            )
        return cls(
            name,
            records,
            torch.from_numpy(pixels[: len(records)]),
            torch.tensor([MODALITIES.index(record.modality) for record in records]),
            torch.from_numpy(np.unique(domain_names, return_inverse=True)[1]),
        )

    @torch.no_grad()
    def compute_embeddings(self, network: Network, device: torch.device) -> Tensor:
        """Return L2-normalized embeddings of shape (crops, dim), on the CPU."""
        network.eval()
        batches = zip(
            self.pixels.split(EMBEDDING_BATCH_SIZE),
            self.modalities.split(EMBEDDING_BATCH_SIZE),
            strict=True,
        )
        return torch.cat(
            [
                network.embed_images(pixels.to(device), modalities.to(device))[0].cpu()
                for pixels, modalities in batches
            ]
        )


def _sample_directory(location: str | Path, max_count: int) -> tuple[str, Sequence[UnlabeledCrop]]:
    directory = Path(location)
    names = list_image_files(directory)
    if len(names) > max_count:
        log.info("Sampling %s of %s crops.", f"{max_count:,}", f"{len(names):,}")
        names = sorted(SeededRandom.from_path("site").sample(names, max_count))
    return directory.resolve().name, [
        UnlabeledCrop(directory / name, name.partition("/")[0] if "/" in name else None, None)
        for name in names
    ]


def _sample_gallery(location: str | Path, max_count: int) -> tuple[str, Sequence[UnlabeledCrop]]:
    with Gallery.open(location, create=False) as gallery:
        if len(gallery) > max_count:
            log.info("Sampling %s of %s crops.", f"{max_count:,}", f"{len(gallery):,}")
        crops = [
            UnlabeledCrop(crop.jpeg, crop.camera, crop.modality)
            for crop in gallery.sample_crops(max_count)
        ]
    # The name is stored in the model, so no part of a server's URL may appear in it.
    return Path(location).name if Path(location).is_file() else "a database gallery", crops
