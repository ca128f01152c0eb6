"""SYSU-MM01 (Wu et al., 2017)."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np

from reid_sdk.datasets.base import (
    INCOMPLETE_DATASET_HINT,
    Crop,
    Dataset,
    Settings,
    group_by_person_and_camera,
    sample_gallery,
    split_query_gallery,
)
from reid_sdk.datasets.parsers import read_person_ids, scan_camera_directories
from reid_sdk.errors import ReidError
from reid_sdk.preprocessing.modality import Modality

CAMERAS: dict[str, Modality] = {
    f"cam{number}": "infrared" if number in (3, 6) else "visible" for number in range(1, 7)
}
INDOOR_CAMERAS = ("cam1", "cam2")
TRIAL_FILE = "rand_perm_cam.mat"


class Sysu(Dataset):
    """Near-infrared queries against a visible gallery that each trial samples again."""

    name = "SYSU-MM01"
    training_layout = (*CAMERAS, "exp/train_id.txt", "exp/val_id.txt")
    test_layout = (*CAMERAS, "exp/test_id.txt")
    setting_choices = {
        "direction": ("infrared-visible",),
        "mode": ("all", "indoor"),
        "shots": (1, 10),
    }
    trial_count = 10
    ranks_identities = True

    def list_training_crops(self, trial: int) -> list[Crop]:
        """Include the validation identities, as published results do."""
        return self._list_crops("train", "val")

    def list_test_crops(self, trial: int, settings: Settings) -> list[Crop]:
        return self._list_crops("test")

    def build_test_split(self, trial: int, settings: Settings) -> tuple[list[Crop], list[Crop]]:
        queries, photos = split_query_gallery(self.list_test_crops(trial, settings), settings)
        if settings.mode != "all":
            photos = [crop for crop in photos if crop.camera in INDOOR_CAMERAS]
        shots = settings.shots or 1
        if not settings.trial_file:
            return queries, sample_gallery(photos, shots, trial)
        return queries, [
            crop
            for group in group_by_person_and_camera(photos)
            for crop in _apply_permutation(group, settings.trial_file, trial)[:shots]
        ]

    def build_ignore_mask(self, queries: Sequence[Crop], gallery: Sequence[Crop]) -> np.ndarray:
        """Exclude camera 2 for queries of camera 3, which is in the same room."""
        return np.outer(
            [crop.camera == "cam3" for crop in queries], [crop.camera == "cam2" for crop in gallery]
        )

    def resolve_settings(self, settings: Settings) -> Settings:
        """Also default `trial_file` to the one in `root/exp` or `root`."""
        candidates = (self.root / directory / TRIAL_FILE for directory in ("exp", ""))
        trial_file = settings.trial_file or next(filter(Path.exists, candidates), None)
        resolved = super().resolve_settings(replace(settings, trial_file=None))
        return replace(resolved, trial_file=trial_file)

    def _list_crops(self, *splits: str) -> list[Crop]:
        files = (self.root / f"exp/{split}_id.txt" for split in splits)
        person_ids = {person_id for file in files for person_id in read_person_ids(file)}
        return scan_camera_directories(self.root, CAMERAS, sorted(person_ids))


def _apply_permutation(group: list[Crop], file: Path, trial: int) -> list[Crop]:
    """Order the crops of one person and camera as the official trial file does."""
    camera_index, person_index = list(CAMERAS).index(str(group[0].camera)), int(group[0].person) - 1
    permutations = _load_permutations(file)[camera_index]
    is_listed = person_index < len(permutations) and permutations[person_index].size
    permutation = permutations[person_index][trial - 1] if is_listed else ()
    if len(permutation) != len(group):
        raise ReidError(
            f"{group[0].path.parent}: has {len(group)} images, but {file.name} lists "
            f"{len(permutation)}. {INCOMPLETE_DATASET_HINT}"
        )
    return [group[position - 1] for position in permutation]


@cache
def _load_permutations(file: Path) -> list[np.ndarray]:
    """Return 1-based positions of shape (trials, images), indexed by camera and then person."""
    from scipy.io import loadmat
    from scipy.io.matlab import MatReadError

    try:
        return [camera[:, 0] for camera in loadmat(str(file))["rand_perm_cam"][:, 0]]
    except (OSError, ValueError, KeyError, IndexError, MatReadError) as error:
        raise ReidError(
            f"`trial_file` must be SYSU-MM01's {TRIAL_FILE}, got {file} ({error})."
        ) from None
