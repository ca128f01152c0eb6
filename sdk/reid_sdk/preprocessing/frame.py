"""A whole video frame, and the bounding boxes in it."""

from collections.abc import Iterator, Sequence
from math import isfinite
from typing import Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image

from reid_sdk.errors import ReidError
from reid_sdk.preprocessing.device_array import is_tensor, view_tensor
from reid_sdk.preprocessing.image_io import ImageSource, load_image
from reid_sdk.preprocessing.modality import (
    CELL_SIZE,
    ModalityOrAuto,
    compute_color_statistics,
)
from reid_sdk.preprocessing.pixel_formats import (
    PACKED_COLORS,
    YUV_COLORS,
    Color,
    Rows,
    convert_to_rgb,
    count_channels,
    get_image_size,
    read_region,
    validate_array,
    validate_chroma_layout,
)
from reid_sdk.preprocessing.thermal_palettes import find_palette
from reid_sdk.preprocessing.transforms import (
    MIN_PALETTE_SATURATION,
    ClassifiedCrop,
    Size,
    classify_crop,
    convert_to_uint8,
    resize_image,
)

SCENE_SAMPLE_SIZE, SCENE_CELL_SIZE = 32, 4  # pixels on each side, to detect the modality
SHARPNESS_ROW_COUNT = 64

type Box = Sequence[int]  # x1, y1, x2, y2, inside the frame


class Frame:
    """A frame on the CPU or a GPU. An array is never converted whole: only its boxes are read.

    Args:
        source: An array or tensor, or anything else that `load_image` accepts.
        color: The pixel format of an array. None is for one-channel arrays.

    Raises:
        ReidError: `source` is not an image, or contradicts `color`.
    """

    def __init__(self, source: ImageSource, color: Color | None) -> None:
        if not is_tensor(source):
            image = load_image(source)
            source, color = np.asarray(image), "rgb" if image.mode == "RGB" else None
        self.pixels, self.color = view_tensor(source), color
        validate_array(self.pixels, color, "frame")
        if color in YUV_COLORS:
            validate_chroma_layout(self.pixels, color, "frame")
        elif color in PACKED_COLORS and count_channels(self.pixels) == 1:
            raise ReidError(
                f'frame: color="{color}" needs 3 or 4 channels, got shape {self.pixels.shape}. '
                'Pass color="nv12" or "i420" for YUV, or color=None for a grey or thermal frame.'
            )
        self.width, self.height = get_image_size(self.pixels, color)

    @classmethod
    def from_single_source(cls, sources: Sequence[ImageSource], color: Color | None) -> Self:
        """Return the only item of `sources` as a frame, or raise `ReidError`."""
        if len(sources) != 1:
            raise ReidError(f"boxes must be given with exactly 1 image, got {len(sources)}.")
        return cls(sources[0], color)

    def clip_boxes(self, boxes: np.ndarray) -> np.ndarray:
        """Return the part of each (x1, y1, x2, y2) row that is in the frame, in whole pixels."""
        return np.array([self._clip_box(box) for box in boxes.tolist()], int).reshape(-1, 4)

    def resolve_boxes(self, boxes: ArrayLike) -> list[list[int]]:
        """Validate and clip `boxes`. Raise `ReidError` for one that has no area in the frame."""
        rows = validate_boxes(boxes).tolist()
        clipped = [self._clip_box(box) for box in rows]
        for index, (left, top, right, bottom) in enumerate(clipped):
            if min(right - left, bottom - top) <= 1:
                problem = f"covers no area of the {self.width}×{self.height} frame"
                raise _build_box_error(index, rows[index], problem)
        return clipped

    def crop_box(self, box: Box, target_size: Size | None = None) -> Image.Image:
        """Return the pixels of a clipped box, in mode RGB, L or F.

        With `target_size`, a tall crop has only the rows that resizing to that size samples.
        """
        return convert_to_rgb(self._read_box(box, target_size), self.color)

    def resize_box(self, box: Box, size: Size) -> Image.Image:
        """Return an 8-bit crop at `size`. YUV is converted after resizing, which is cheaper."""
        crop = convert_to_uint8(self._read_box(box, size))
        return convert_to_rgb(resize_image(crop, size), self.color)

    def resolve_modality(self, modality: ModalityOrAuto) -> Literal["visible", "infrared"] | None:
        """Return the modality of every box, or None if each crop must be classified by itself.

        A colour scene is visible. A grey scene can be concrete by day, with people in colour.
        """
        if modality == "visible":
            return modality
        if modality not in ("auto", "infrared"):
            return None
        if self.color is None:
            return "infrared"
        rows, columns = (_select_evenly(length) for length in (self.height, self.width))
        sample = convert_to_rgb(read_region(self.pixels, self.color, rows, columns), self.color)
        if sample.size != (SCENE_SAMPLE_SIZE,) * 2:
            return None
        (colors,) = compute_color_statistics([sample], SCENE_CELL_SIZE)
        if colors.saturation > MIN_PALETTE_SATURATION and find_palette(sample, 0):
            return None
        if modality == "infrared":
            return modality
        return None if colors.is_infrared(CELL_SIZE / SCENE_CELL_SIZE) else "visible"

    def extract_crops(
        self, boxes: ArrayLike, modality: ModalityOrAuto = "auto"
    ) -> Iterator[ClassifiedCrop]:
        """Validate `boxes`, then lazily yield each one's 8-bit crop and modality."""
        clipped = self.resolve_boxes(boxes)
        modality = self.resolve_modality(modality) or modality
        return (classify_crop(self.crop_box(box), modality, may_be_sketch=False) for box in clipped)

    def compute_sharpness(self, box: Box) -> float:
        """Return the steepness of a box's edges. Blur spreads an edge over smaller steps."""
        left, top, right, bottom = box
        pixels = self.pixels[top : bottom : (bottom - top) // SHARPNESS_ROW_COUNT or 1, left:right]
        rows = (pixels[..., 1 % pixels.shape[2]] if pixels.ndim == 3 else pixels).astype(np.float32)
        steps = np.nan_to_num(rows[:, 1:] - rows[:, :-1], posinf=0, neginf=0)
        return float((steps * steps).sum() / (np.abs(steps).sum() + 1))

    def _clip_box(self, box: Sequence[float]) -> list[int]:
        limits = (self.width, self.height) * 2
        return [min(max(round(value), 0), limit) for value, limit in zip(box, limits, strict=True)]

    def _read_box(self, box: Box, target_size: Size | None) -> Image.Image:
        left, top, right, bottom = box
        rows: Rows = slice(top, bottom)
        # A deep crop is stretched by the percentiles of all its rows.
        if target_size and self.pixels.dtype == np.uint8 and bottom - top > 2 * target_size[1]:
            count = 2 * target_size[1]
            rows = top + np.arange(1, 2 * count, 2) * (bottom - top) // (2 * count)
        return read_region(self.pixels, self.color, rows, slice(left, right))


def validate_boxes(boxes: ArrayLike) -> np.ndarray:
    """Return `boxes` as float64 of shape (n, 4), or raise `ReidError` if any is malformed."""
    if is_tensor(boxes) and not isinstance(boxes, np.ndarray) and hasattr(boxes, "tolist"):
        boxes = boxes.tolist()  # a detector's output may be on a GPU
    try:
        array = np.asarray(boxes, np.float64)
    except (TypeError, ValueError) as error:
        raise ReidError(f"boxes must be numbers, as x1, y1, x2, y2 for each: {error}.") from None
    if array.size and (array.ndim not in (1, 2) or array.shape[-1] != 4):
        raise ReidError(f"boxes must have shape (n, 4), as x1, y1, x2, y2, got {array.shape}.")
    array = array.reshape(-1, 4)
    for index, box in enumerate(array.tolist()):
        if not (all(map(isfinite, box)) and box[0] <= box[2] and box[1] <= box[3]):
            raise _build_box_error(index, box, "is inverted or not finite")
    return array


def _build_box_error(index: int, box: Sequence[float], problem: str) -> ReidError:
    return ReidError(
        f"box {index}: {box} {problem}. "
        "A box is x1, y1, x2, y2 in pixels, with x1 < x2 and y1 < y2."
    )


def _select_evenly(length: int) -> slice:
    """Return `SCENE_SAMPLE_SIZE` indices around the centre of an axis, or all of a shorter one."""
    step = length // SCENE_SAMPLE_SIZE or 1
    start = max(length - step * (SCENE_SAMPLE_SIZE - 1), 0) // 2
    return slice(start, min(start + step * SCENE_SAMPLE_SIZE, length), step)
