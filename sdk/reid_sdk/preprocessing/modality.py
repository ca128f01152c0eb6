"""Image modalities, and the statistics that tell them apart."""

from collections.abc import Sequence
from math import hypot, sqrt
from typing import Literal, NamedTuple, get_args

import numpy as np
from PIL import Image

from reid_sdk.preprocessing.sketch import compute_background_mask

type Modality = Literal["visible", "infrared", "sketch"]
type ModalityOrAuto = Modality | Literal["auto", "black-hot"]  # black-hot is inverted infrared

MODALITIES: tuple[Modality, ...] = get_args(Modality.__value__)  # a graph takes the index

CELL_SIZE = 8  # pixels
OUTLIER_FRACTION = 0.03  # of the cells, such as those of a coloured time stamp
# The following are in grey levels.
MIN_VISIBLE_CHROMA = 1.3
MAX_TINT = 48
MAX_SKETCH_CHROMA = 5
# Rows: brightness, red less green, and blue less green.
OPPONENT_MATRIX = np.array([[1 / 3, 1 / 3, 1 / 3], [1, -1, 0], [0, -1, 1]], np.float32)


class ColorStatistics(NamedTuple):
    """The chroma of a thumbnail's cells, in grey levels."""

    mean_red: float  # red less green
    mean_blue: float  # blue less green
    saturation: float  # the root mean square of the chroma
    residual_chroma: float  # the chroma that neither brightness nor noise explains

    def is_infrared(self, noise_scale: float = 1) -> bool:
        """Return whether one tint, and noise of `noise_scale` times the usual, explain it all."""
        tint, components = hypot(self.mean_red, self.mean_blue), (self.mean_red, self.mean_blue)
        is_purple = min(components) > 0.25 * max(components)  # as without an infrared-cut filter
        threshold = MIN_VISIBLE_CHROMA * noise_scale + tint * (0.1 if is_purple else 0.02)
        return self.residual_chroma <= threshold and (is_purple or tint <= MAX_TINT)


def compute_color_statistics(
    thumbnails: Sequence[Image.Image], cell_size: int = CELL_SIZE
) -> list[ColorStatistics]:
    """Compute the statistics of RGB thumbnails of one size, on cells of `cell_size` pixels."""
    column_count = thumbnails[0].width // cell_size
    content = b"".join([thumbnail.reduce(cell_size).tobytes() for thumbnail in thumbnails])
    cells = OPPONENT_MATRIX @ np.frombuffer(content, np.uint8).reshape(len(thumbnails), -1, 3).mT
    cell_count = cells.shape[2]  # (thumbnails, 3, cells)
    means = cells.sum(2, keepdims=True) / cell_count
    cells -= means
    scatter = cells @ cells.mT
    residual = cells[:, 1:] - scatter[:, 1:, :1] / (scatter[:, :1, :1] + 1) * cells[:, :1]
    # Real colour continues from a cell to the one below it, and noise does not.
    products = (residual[..., column_count:] * residual[..., :-column_count]).sum(1)
    products.sort()
    inlier_count = int(products.shape[1] * (1 - OUTLIER_FRACTION))
    products[:, inlier_count:] = products[:, inlier_count, None]
    rows = zip(means.tolist(), scatter.tolist(), products.sum(1).tolist(), strict=True)
    return [
        ColorStatistics(
            red,
            blue,
            sqrt(red**2 + blue**2 + (matrix[1][1] + matrix[2][2]) / cell_count),
            sqrt(max(total, 0) / products.shape[1]),
        )
        for (_, (red,), (blue,)), matrix, total in rows
    ]


def detect_sketch(thumbnail: Image.Image) -> bool:
    """Return whether `thumbnail` is bright paper with thin or sparse marks of one colour."""
    grey = thumbnail.convert("L")
    histogram = np.array(grey.histogram()).cumsum()
    pixel_count = grey.width * grey.height
    paper_level = int(histogram.searchsorted(0.9 * pixel_count))
    blank_fraction = 1 - histogram[int(0.88 * paper_level)] / pixel_count
    if paper_level < 150 or blank_fraction < 0.3:
        return False
    # The brightest pixel of each small block is paper, unless the block is filled in.
    block_maxima = _pool_maxima(_pool_maxima(np.asarray(grey)))
    is_unfilled = block_maxima > 0.85 * paper_level
    if is_unfilled.mean() > 0.97:
        return True
    is_sheet = ~compute_background_mask(block_maxima < 0.55 * paper_level)
    is_scan = (_pool_maxima(block_maxima) > 249).mean() > 0.75
    is_outlined = is_sheet.mean() > 0.4 and is_unfilled[is_sheet].mean() > 0.88
    if not (blank_fraction > 0.62 or is_outlined or (is_scan and blank_fraction > 0.4)):
        return False
    return (
        thumbnail.mode != "RGB"
        or compute_color_statistics([thumbnail])[0].residual_chroma < MAX_SKETCH_CHROMA
    )


def _pool_maxima(values: np.ndarray) -> np.ndarray:
    """Return the maximum of each 2×2 block."""
    rows = np.maximum(values[::2], values[1::2])
    maxima: np.ndarray = np.maximum(rows[:, ::2], rows[:, 1::2])
    return maxima
