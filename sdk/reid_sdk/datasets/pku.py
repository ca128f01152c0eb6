"""PKU-Sketch (Pang et al., 2018)."""

from random import Random

from reid_sdk.datasets.base import (
    INCOMPLETE_DATASET_HINT,
    Crop,
    Dataset,
    Settings,
    split_query_gallery,
)
from reid_sdk.datasets.parsers import list_image_paths, parse_market_names, read_person_ids
from reid_sdk.errors import ReidError

STYLE_FILES = "styleAnnotation/*.txt"


class PkuSketch(Dataset):
    """No official splits: each trial tests a seeded quarter of each artist's identities."""

    name = "PKU-Sketch"
    training_layout = test_layout = ("photo/*.*", "sketch/*.*", STYLE_FILES)
    setting_choices = {"direction": ("sketch-visible",)}
    trial_count = 10
    splits_by_trial = True

    def list_training_crops(self, trial: int) -> list[Crop]:
        return self._split_train_test(trial)[0]

    def build_test_split(self, trial: int, settings: Settings) -> tuple[list[Crop], list[Crop]]:
        return split_query_gallery(self._split_train_test(trial)[1], settings)

    def _split_train_test(self, trial: int) -> tuple[list[Crop], list[Crop]]:
        crops = parse_market_names(list_image_paths(self.root / "photo"), "visible")
        crops += parse_market_names(list_image_paths(self.root / "sketch"), "sketch")
        rng = Random(trial)
        styles = map(read_person_ids, sorted(self.root.glob(STYLE_FILES)))
        people = [str(person) for style in styles for person in rng.sample(style, len(style))]
        expected = {(person, modality) for person in people for modality in ("visible", "sketch")}
        if mismatches := expected ^ {(crop.person, crop.modality) for crop in crops}:
            raise ReidError(
                f"{self.root}: person {min(mismatches)[0]} is missing from photo, sketch or "
                f"styleAnnotation. {INCOMPLETE_DATASET_HINT}"
            )
        test_people = set(people[::4])
        return (
            [crop for crop in crops if crop.person not in test_people],
            [crop for crop in crops if crop.person in test_people],
        )
