"""Datasets of generated people, in the custom layout."""

import json
from collections.abc import Mapping
from pathlib import Path

from reid_sdk.datasets.descriptions import DESCRIPTIONS_FILE
from reid_sdk.errors import ReidError
from reid_sdk.preprocessing.modality import MODALITIES, Modality
from reid_sdk.utils.filesystem import create_directory_atomically
from reid_sdk.utils.progress import ProgressCallback, ignore_progress
from reid_train.generate.person import GeneratedPerson
from reid_train.utils.rng import SeededRandom

DESCRIPTIONS_PER_PERSON = 4


def write_people(
    out: Path,
    people: int,
    views: Mapping[Modality, int],
    seed: int = 0,
    progress: ProgressCallback = ignore_progress,
) -> None:
    """Render people and write their images and descriptions, atomically.

    They differ from the training identities of every recipe, so they can test a model.

    Args:
        out: A new or empty directory.
        people: The number of identities.
        views: The number of images of each identity, by modality.
        seed: Determines the output.
        progress: Receives the completed and total counts of people.

    Raises:
        ReidError: `views` has an unknown modality or no image, or `out` is not empty.
    """
    if not {*views} <= {*MODALITIES} or max(views.values(), default=0) < 1:
        raise ReidError(
            f"`views` must request at least one image, and only of {', '.join(MODALITIES)}, "
            f"got {dict(views)}."
        )
    with create_directory_atomically(out) as temporary_directory:
        descriptions = {}
        for index in range(people):
            # The prefix is part of the seed: it separates these people from a recipe's.
            person, name = GeneratedPerson(f"folder {seed}", index), f"{index:05}"
            for modality, view_count in views.items():
                for view_index in range(view_count):
                    path = temporary_directory / modality / name / f"{view_index:02}.jpg"
                    path.parent.mkdir(parents=True, exist_ok=True)
                    rng = SeededRandom.from_path(seed, index, modality, view_index)
                    person.render_image(modality, rng).save(path, quality=95)
            rng = SeededRandom.from_path(seed, index, "text")
            descriptions[name] = [
                person.sample_description(rng) for _ in range(DESCRIPTIONS_PER_PERSON)
            ]
            progress(index + 1, people)
        content = json.dumps(descriptions, indent=1)
        (temporary_directory / DESCRIPTIONS_FILE).write_text(content, encoding="utf-8")
