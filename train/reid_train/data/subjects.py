"""The training and validation identities of a run. A dataset's test split is never read."""

import logging
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import partial
from hashlib import sha256
from pathlib import Path
from typing import Protocol

from PIL import Image

from reid_sdk.datasets import open_dataset
from reid_sdk.datasets.descriptions import find_descriptions, read_descriptions
from reid_sdk.errors import ReidError
from reid_sdk.preprocessing.modality import Modality
from reid_train.data.labeled_person import ImageRecord, LabeledPerson
from reid_train.generate.person import GeneratedPerson
from reid_train.recipes import Recipe
from reid_train.utils.rng import SeededRandom

log = logging.getLogger(__name__)

GENERATED_FINGERPRINT = "generated"
MAX_VALIDATION_IDENTITY_COUNT = 200
MIN_IDENTITY_COUNT = 4
EPOCH_IMAGES_PER_GENERATED_PERSON = 16


class Subject(Protocol):
    """One identity, as a source of images and descriptions."""

    @property
    def modalities(self) -> Collection[Modality]:
        """The modalities in which this person has images."""

    def sample_images(
        self, views: Sequence[Modality], rng: SeededRandom
    ) -> list[tuple[Image.Image, Modality]]:
        """Return an image and its modality for each view, in that modality if it is available."""

    def sample_description(self, rng: SeededRandom) -> str | None:
        """Return a description, or None if the person has none."""


@dataclass(frozen=True)
class Data:
    """The location of labelled training data.

    Attributes:
        root: The top directory of a published or custom dataset.
        trial: The split of RegDB or PKU-Sketch, from 1.
        descriptions: A descriptions file. None searches `root` for one.
    """

    root: Path
    trial: int = 1
    descriptions: Path | None = None


@dataclass(frozen=True)
class IdentityDataset:
    """People indexed from 0. The first `training_count` are the training identities."""

    get_person: Callable[[int], Subject]
    training_count: int
    validation_indices: range
    described_count: int  # training identities that have a description
    epoch_size: int  # images
    name: str
    fingerprint: str  # must be equal for a run to resume

    @property
    def is_generated(self) -> bool:
        """Whether the images are rendered during training."""
        return self.fingerprint == GENERATED_FINGERPRINT


def create_generated_dataset(recipe: Recipe) -> IdentityDataset:
    """Return `batches.generated_people` training identities, and others for validation."""
    count = recipe.batches.generated_people
    return IdentityDataset(
        partial(GeneratedPerson, recipe.seed),
        training_count=count,
        validation_indices=range(count, count + min(count, MAX_VALIDATION_IDENTITY_COUNT)),
        described_count=count,
        epoch_size=count * EPOCH_IMAGES_PER_GENERATED_PERSON,
        name=f"{count:,} generated people",
        fingerprint=GENERATED_FINGERPRINT,
    )


def load_labeled_dataset(data: Data, recipe: Recipe) -> IdentityDataset:
    """Read a training split in the recipe's modalities, and hold out validation identities.

    Raises:
        ReidError: The dataset is incomplete or has fewer than `MIN_IDENTITY_COUNT` people, or
            its descriptions are invalid.
    """
    dataset, modalities = open_dataset(data.root), recipe.batches.modalities
    dataset.check_layout(dataset.training_layout)
    dataset.check_trial(data.trial)
    all_crops = dataset.list_training_crops(data.trial)
    crops = [crop for crop in all_crops if crop.modality in modalities]
    for modality in sorted({crop.modality for crop in all_crops} - {*modalities}):
        log.info("The %s images are not used, because batches.views.%s is 0.", modality, modality)
    records: dict[str, list[ImageRecord]] = defaultdict(list)
    for crop in crops:
        records[crop.person].append(ImageRecord(crop.path, crop.modality))
    if len(records) < MIN_IDENTITY_COUNT:
        raise ReidError(
            f"`data` must have at least {MIN_IDENTITY_COUNT} people with {' or '.join(modalities)} "
            f"images, got {len(records)} in {data.root}."
        )
    descriptions: dict[str, list[str]] = {}
    if recipe.network.sam.enabled and (file := data.descriptions or find_descriptions(data.root)):
        descriptions = read_descriptions(file, data.root, crops, include_augmented=True)
    people = [LabeledPerson(records[name], descriptions.get(name, ())) for name in sorted(records)]
    SeededRandom.from_path("held out").shuffle(people)

    held_out = recipe.batches.held_out
    validation_count = min(
        max(round((held_out or 1) * len(people)), 2), MAX_VALIDATION_IDENTITY_COUNT
    )
    training_people = people[:-validation_count] if held_out else people
    contents = [crop.path.relative_to(data.root).as_posix() for crop in crops], descriptions
    return IdentityDataset(
        people.__getitem__,
        training_count=len(training_people),
        validation_indices=range(len(people) - validation_count, len(people)),
        described_count=sum(bool(person.descriptions) for person in training_people),
        epoch_size=sum(len(person.records) for person in training_people),
        name=dataset.get_split_name(data.trial),
        fingerprint=sha256(ascii(contents).encode()).hexdigest(),
    )
