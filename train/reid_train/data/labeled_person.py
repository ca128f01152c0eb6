"""A training identity that consists of real crops."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from PIL import Image

from reid_sdk.preprocessing.image_io import load_image
from reid_sdk.preprocessing.modality import Modality
from reid_sdk.preprocessing.transforms import convert_to_uint8
from reid_train.data.augmentation import simulate_infrared
from reid_train.generate.sketches import render_sketch
from reid_train.utils.rng import SeededRandom


class ImageRecord(NamedTuple):
    """An image file or its encoded bytes, and its modality."""

    source: Path | bytes
    modality: Modality


@dataclass(frozen=True)
class LabeledPerson:
    """A `Subject` whose images come from a labelled dataset, or from one cluster of crops."""

    records: Sequence[ImageRecord]
    descriptions: Sequence[str]
    simulates_sketches: bool = False  # whether to render a sketch from a crop if there is none

    @property
    def modalities(self) -> set[Modality]:
        """The modalities of the stored images."""
        return {record.modality for record in self.records}

    def sample_images(
        self, views: Sequence[Modality], rng: SeededRandom
    ) -> list[tuple[Image.Image, Modality]]:
        """Sample an image for each view, repeating none until its modality is exhausted."""
        queue = rng.sample(self.records, len(self.records))
        images = []
        for view in views:
            record = min(
                queue, key=lambda record: (record.modality != view, record.modality != "visible")
            )
            queue.append(queue.pop(queue.index(record)))
            image, modality = convert_to_uint8(load_image(record.source)), record.modality
            if view == "infrared" and modality == "visible":  # keeps the infrared stem trained
                image, modality = simulate_infrared(image, rng), view
            elif view == "sketch" and modality != view and self.simulates_sketches:
                image, modality = render_sketch(image, rng), view
            images.append((image, modality))
        return images

    def sample_description(self, rng: SeededRandom) -> str | None:
        """Return a random description, or None if there are none."""
        return rng.choice(self.descriptions) if self.descriptions else None
