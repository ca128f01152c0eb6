"""Input batches to calibrate and verify a reduced-precision graph."""

from itertools import batched, cycle
from pathlib import Path

import numpy as np

from reid_export.precision import Feed
from reid_sdk.errors import ReidError
from reid_sdk.preprocessing.image_io import load_image
from reid_sdk.preprocessing.modality import MODALITIES, Modality
from reid_sdk.preprocessing.transforms import Size, preprocess_image
from reid_sdk.utils.filesystem import list_image_files
from reid_train.generate.person import GeneratedPerson
from reid_train.utils.rng import SeededRandom

MIN_CROP_COUNT = 32
BATCH_SIZE = 4


def sample_feeds(
    count: int, size: Size, modalities: tuple[Modality, ...], directory: Path | None = None
) -> list[Feed]:
    """Return batches of up to `count` crops of `directory`, or else of generated people."""
    rng = SeededRandom.from_path("samples")
    if directory:
        names = list_image_files(directory)
        if len(names) < MIN_CROP_COUNT:
            raise ReidError(
                f"`calibration` must hold at least {MIN_CROP_COUNT} crops, "
                f"got {len(names)} in {directory}."
            )
        images = (
            load_image(directory / name) for name in rng.sample(names, min(count, len(names)))
        )
        may_be_sketch = "sketch" in modalities
        rows = [preprocess_image(each, size, None, may_be_sketch=may_be_sketch) for each in images]
    else:
        rows = [
            preprocess_image(GeneratedPerson("samples", n).render_image(each, rng), size, each)
            for n, each in zip(range(count), cycle(modalities))
        ]
    return [
        {
            "images": np.stack([pixels for pixels, _ in batch]),
            "modalities": np.array([MODALITIES.index(each) for _, each in batch], np.int64),
        }
        for batch in batched(rows, BATCH_SIZE, strict=False)
    ]
