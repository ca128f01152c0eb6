"""S-Market-style datasets: photos and sketches of them, with some identities in one modality."""

import shutil
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from reid_sdk.datasets import Crop
from reid_sdk.datasets.custom import scan_person_directories
from reid_sdk.datasets.descriptions import DESCRIPTIONS_FILE
from reid_sdk.datasets.market import DISTRACTOR_PERSON_ID
from reid_sdk.datasets.parsers import parse_market_names
from reid_sdk.errors import ReidError
from reid_sdk.preprocessing.image_io import load_image
from reid_sdk.preprocessing.modality import Modality
from reid_sdk.preprocessing.transforms import convert_to_uint8
from reid_sdk.utils.filesystem import create_directory_atomically, list_image_files
from reid_sdk.utils.progress import ProgressCallback, ignore_progress
from reid_train.generate.sketches import render_sketch
from reid_train.utils.rng import SeededRandom

BOTH_MODALITIES: tuple[Modality, ...] = ("visible", "sketch")


def assign_modalities(
    people: Iterable[str], single_modality_fraction: float, seed: int
) -> dict[str, tuple[Modality, ...]]:
    """Give a fraction of the people only photos or only sketches, alternately, and others both."""
    names = sorted(set(people))
    SeededRandom.from_path(seed, "modalities").shuffle(names)
    single_count = round(single_modality_fraction * len(names))
    return {
        name: (BOTH_MODALITIES[index % 2],) if index < single_count else BOTH_MODALITIES
        for index, name in enumerate(names)
    }


def write_s_market(
    photos: Path,
    out: Path,
    share: float,
    seed: int = 0,
    progress: ProgressCallback = ignore_progress,
) -> None:
    """Write a dataset in the custom layout, atomically.

    Each photo is either copied or converted to a sketch, so no sketch can be matched by its pose.

    Args:
        photos: A directory with a subdirectory for each person, optionally under `visible`; or
            with files named as in Market-1501.
        out: A new or empty directory.
        share: The fraction of people who get only one modality, from 0 to 1.
        seed: Determines the output.
        progress: Receives the completed and total counts of photos.

    Raises:
        ReidError: `photos` has no labelled images, `share` is out of range, or `out` is not empty.
    """
    if not 0 <= share <= 1:
        raise ReidError(f"`share` must be from 0 to 1, got {share}.")
    crops = _list_photos(photos)
    modalities_by_person = assign_modalities((crop.person for crop in crops), share, seed)
    image_counts: Counter[str] = Counter()
    with create_directory_atomically(out) as temporary_directory:
        for completed_count, crop in enumerate(crops, 1):
            modalities, index = modalities_by_person[crop.person], image_counts[crop.person]
            modality = modalities[index % len(modalities)]
            directory = temporary_directory / modality / crop.person / (crop.camera or "")
            directory.mkdir(parents=True, exist_ok=True)
            if modality == "visible":
                shutil.copyfile(crop.path, directory / f"{index:04}{crop.path.suffix}")
            else:
                rng = SeededRandom.from_path(seed, crop.person, index)
                sketch = render_sketch(convert_to_uint8(load_image(crop.path)), rng)
                sketch.save(directory / f"{index:04}.png", compress_level=1)
            image_counts[crop.person] += 1
            progress(completed_count, len(crops))
        if (photos / DESCRIPTIONS_FILE).exists():
            shutil.copyfile(photos / DESCRIPTIONS_FILE, temporary_directory / DESCRIPTIONS_FILE)


def _list_photos(directory: Path) -> list[Crop]:
    directory = directory / "visible" if (directory / "visible").is_dir() else directory
    names = list_image_files(directory)
    if not names:
        raise ReidError(f"`photos` must contain labelled images, got none in {directory}.")
    if any("/" in name for name in names):
        return scan_person_directories(directory, "visible")
    crops = parse_market_names((directory / name for name in names), "visible")
    return [crop for crop in crops if crop.person != DISTRACTOR_PERSON_ID]
