"""The interface of a dataset: a training split and an evaluation protocol."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from random import Random
from typing import Any, ClassVar

import numpy as np

from reid_sdk.errors import ReidError
from reid_sdk.preprocessing.modality import Modality

BOTH_DIRECTIONS = ("infrared-visible", "visible-infrared")
INCOMPLETE_DATASET_HINT = "Extract the complete dataset."


@dataclass(frozen=True)
class Crop:
    """An image file of one person, with its labels."""

    path: Path
    person: str
    modality: Modality
    camera: str | None = None


@dataclass(frozen=True)
class Settings:
    """Options of an evaluation protocol. None selects the dataset's default.

    Attributes:
        direction: "<query modality>-<gallery modality>", such as "infrared-visible".
        mode: SYSU-MM01's gallery cameras: "all" or "indoor".
        shots: Gallery images per person and camera in SYSU-MM01 and LLCM: 1 or 10.
        trial_file: Path of SYSU-MM01's rand_perm_cam.mat.
    """

    direction: str | None = None
    mode: str | None = None
    shots: int | None = None
    trial_file: Path | None = None


class Dataset(ABC):
    """Labelled crops under `root`. Trials are numbered from 1."""

    name: str
    training_layout: ClassVar[tuple[str, ...]]  # glob patterns that must each match
    test_layout: ClassVar[tuple[str, ...]]
    setting_choices: Mapping[str, Sequence[object]]  # by field of Settings; the default is first
    trial_count: ClassVar[int] = 1
    splits_by_trial: ClassVar[bool] = False  # whether each trial has different test identities
    ranks_identities: ClassVar[bool] = False  # whether Rank-k counts identities instead of images

    def __init__(self, root: Path) -> None:
        self.root = root

    @abstractmethod
    def list_training_crops(self, trial: int) -> list[Crop]:
        """Return the training split of `trial`."""

    @abstractmethod
    def build_test_split(self, trial: int, settings: Settings) -> tuple[list[Crop], list[Crop]]:
        """Return the queries and the gallery of `trial`, under resolved `settings`."""

    def list_test_crops(self, trial: int, settings: Settings) -> list[Crop]:
        """Return all crops of the test identities, including those that `trial` does not sample."""
        queries, gallery = self.build_test_split(trial, settings)
        return queries + gallery

    def build_ignore_mask(self, queries: Sequence[Crop], gallery: Sequence[Crop]) -> np.ndarray:
        """Mark the pairs that metrics exclude: by default, same person and same camera.

        Returns:
            Boolean array of shape (queries, gallery).
        """
        query_keys, gallery_keys = (
            [(crop.person, crop.camera or crop.path) for crop in crops]
            for crops in (queries, gallery)
        )
        indices = {key: index for index, key in enumerate({*query_keys, *gallery_keys})}
        return np.equal.outer(
            [indices[key] for key in query_keys], [indices[key] for key in gallery_keys]
        )

    def get_split_name(self, trial: int) -> str:
        """Return the name of the training split in a model's `trained_on`."""
        return f"{self.name}, trial {trial}" if self.splits_by_trial else self.name

    def resolve_settings(self, settings: Settings) -> Settings:
        """Return `settings` with this dataset's defaults in place of None.

        Raises:
            ReidError: The protocol does not support a value.
        """
        resolved: dict[str, Any] = {}
        for field, value in vars(settings).items():
            choices = self.setting_choices.get(field, ())
            if value is not None and value not in choices:
                constraint = " or ".join(map(str, choices)) or "omitted"
                raise ReidError(f"`{field}` must be {constraint} for {self.name}, got {value}.")
            resolved[field] = choices[0] if value is None and choices else value
        return Settings(**resolved)

    def check_trial(self, trial: int) -> None:
        """Raise `ReidError` unless the protocol has this trial."""
        if not 1 <= trial <= self.trial_count:
            raise ReidError(
                f"`trial` must be from 1 to {self.trial_count} for {self.name}, got {trial}."
            )

    def check_layout(self, patterns: Iterable[str]) -> None:
        """Raise `ReidError` unless each glob pattern matches a path under `root`."""
        if missing := [pattern for pattern in patterns if not any(self.root.glob(pattern))]:
            raise ReidError(
                f"{self.root}: has the layout of {self.name}, but no {', '.join(missing)}. "
                + INCOMPLETE_DATASET_HINT
            )


def group_by_person_and_camera(crops: Iterable[Crop]) -> list[list[Crop]]:
    """Return one list for each (person, camera) pair, in order of first appearance."""
    groups = defaultdict(list)
    for crop in crops:
        groups[crop.person, crop.camera].append(crop)
    return list(groups.values())


def sample_gallery(crops: Iterable[Crop], shots: int, trial: int) -> list[Crop]:
    """Sample up to `shots` crops for each person and camera, seeded by `trial`."""
    rng = Random(trial - 1)
    return [
        crop
        for group in group_by_person_and_camera(crops)
        for crop in rng.sample(group, min(shots, len(group)))
    ]


def split_query_gallery(crops: Sequence[Crop], settings: Settings) -> tuple[list[Crop], list[Crop]]:
    """Return the crops of the query modality and of the gallery modality of `settings`."""
    query_modality, _, gallery_modality = str(settings.direction).partition("-")
    return (
        [crop for crop in crops if crop.modality == query_modality],
        [crop for crop in crops if crop.modality == gallery_modality],
    )
