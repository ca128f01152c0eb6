"""The array layouts that decoders produce: grey, packed RGB or BGR, NV12 and I420."""

from typing import Literal, get_args

import numpy as np
from PIL import Image

from reid_sdk.errors import ReidError
from reid_sdk.preprocessing.device_array import DeviceArray

type Color = Literal["rgb", "bgr", "nv12", "i420"]
type PixelArray = np.ndarray | DeviceArray
type Rows = slice | np.ndarray  # a range, or increasing indices

COLORS: tuple[Color, ...] = get_args(Color.__value__)
PACKED_COLORS, YUV_COLORS = COLORS[:2], COLORS[2:]
# BT.601 with limited range, as OpenCV and FFmpeg assume. Columns are Y, U, V and an offset.
YUV_TO_RGB = np.array(
    [
        [1.164383, 0, 1.596027, -222.9216],
        [1.164383, -0.391762, -0.812968, 135.5753],
        [1.164383, 2.017232, 0, -276.8358],
    ]
)


def validate_array(array: PixelArray, color: Color | None, name: str) -> None:
    """Raise `ReidError` unless the shape and type of `array` are those of a `color` image."""
    if color is not None and color not in COLORS:
        raise ReidError(f"color must be one of {', '.join(COLORS)} or None, got {color!r}.")
    channel_count = count_channels(array)
    if channel_count not in (1, 3, 4) or array.dtype.kind not in "uif" or 0 in array.shape:
        raise ReidError(
            f"{name}: {_describe_array(array)} is not an image. The shape must be "
            "(height, width) or (height, width, channels), with 1, 3 or 4 channels."
        )
    if color in YUV_COLORS:
        if channel_count > 1 or array.dtype != np.uint8 or array.shape[0] % 3 or array.shape[1] % 2:
            raise ReidError(
                f'{name}: color="{color}" needs a uint8 array of shape (height * 3 / 2, width) '
                f"with an even height and width, got {_describe_array(array)}."
            )
    elif channel_count > 1 and color is None:
        raise ReidError(
            f"{name}: color is required for {_describe_array(array)}. "
            'Pass color="bgr" for an array from OpenCV, or color="rgb" for one from Pillow.'
        )
    elif channel_count > 1 and array.dtype != np.uint8:
        raise ReidError(
            f"{name}: a colour array must be uint8, got {_describe_array(array)}. "
            "Convert it, or pass a thermal frame as one channel."
        )


def validate_chroma_layout(array: PixelArray, color: Color, name: str) -> None:
    """Raise `ReidError` if `array` is clearly NV12 but `color` is I420, or the reverse.

    NV12 interleaves U and V, so its bytes resemble those two columns away. A row of an I420 array
    holds two consecutive rows of one plane, so its two halves resemble each other.
    """
    height, width = array.shape[0] * 2 // 3, array.shape[1]
    if width < 64:
        return
    rows = array[height :: height // 8 or 1, :].reshape(-1, width).astype(np.int16)

    def measure_difference(shift: int) -> float:
        return float(np.abs(rows[:, shift:] - rows[:, :-shift]).mean())

    adjacent, alternate = measure_difference(1), measure_difference(2)
    if color == "i420":
        actual = "nv12" if adjacent > 2 * alternate + 1 else "i420"
    else:
        is_planar = adjacent < alternate and (
            measure_difference(width // 4) > 3 * measure_difference(width // 2) + 1
        )
        actual = "i420" if is_planar else "nv12"
    if actual != color:
        raise ReidError(
            f'{name}: color="{color}", but the chroma samples are laid out as {actual}.'
        )


def count_channels(array: PixelArray) -> int:
    """Return the length of the channel axis, or 0 if `array` has neither 2 nor 3 axes."""
    return array.shape[2] if array.ndim == 3 else int(array.ndim == 2)


def get_image_size(array: PixelArray, color: Color | None) -> tuple[int, int]:
    """Return the width and height of the image in `array`."""
    row_count, width = array.shape[:2]
    return width, row_count * 2 // 3 if color in YUV_COLORS else row_count


def read_region(array: PixelArray, color: Color | None, rows: Rows, columns: slice) -> Image.Image:
    """Return part of `array` as an image of mode RGB, L or F. A fourth channel is ignored.

    For NV12 and I420, the three bands hold Y, U and V until `convert_to_rgb` is applied.
    """
    pixels = array[rows, columns]
    height, width = pixels.shape[:2]
    if count_channels(pixels) > 1:
        raw_mode = str(color).upper().ljust(pixels.shape[2], "X")
        return Image.frombytes("RGB", (width, height), pixels.tobytes(), "raw", raw_mode)
    pixels = pixels.reshape(height, width)
    image = Image.fromarray(pixels if pixels.dtype == np.uint8 else pixels.astype(np.float32))
    if color not in YUV_COLORS:
        return image
    return Image.merge(
        "RGB", (image, *map(Image.fromarray, _read_chroma(array, color, rows, columns)))
    )


def convert_to_rgb(region: Image.Image, color: Color | None) -> Image.Image:
    """Apply the YUV matrix to the output of `read_region`, if `color` needs it."""
    return region.convert("RGB", tuple(YUV_TO_RGB.flat)) if color in YUV_COLORS else region


def locate_samples(
    array: PixelArray, color: Color | None, rows: np.ndarray, columns: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return byte offsets for `rows` and for `columns`, each with a last axis of 3 channels.

    A sample's address is the array's plus a row offset plus a column offset. The channels are R, G
    and B, or Y, U and V.
    """
    width, height = get_image_size(array, color)
    row_stride, column_stride = array.strides[:2]
    rows, columns = rows[..., None], columns[..., None]
    if color not in YUV_COLORS:
        order = np.array([2, 1, 0] if color == "bgr" else [0, 1, 2])
        channel_offsets = order * (array.strides[2] if count_channels(array) > 1 else 0)
        return rows * row_stride + channel_offsets, (columns * column_stride).repeat(3, -1)
    if color == "nv12":
        chroma_rows = ((height + rows // 2) * row_stride).repeat(2, -1)
        chroma_columns = columns // 2 * 2 + np.array([0, 1])
    else:
        pair, half = np.divmod(rows // 2 + np.array([0, height // 2]), 2)
        chroma_rows = (height + pair) * row_stride + half * (width // 2 * column_stride)
        chroma_columns = (columns // 2).repeat(2, -1)
    return (
        np.concatenate([rows * row_stride, chroma_rows], -1),
        np.concatenate([columns, chroma_columns], -1) * column_stride,
    )


def _describe_array(array: PixelArray) -> str:
    return f"a {array.dtype} array of shape {array.shape}"


def _read_chroma(
    array: PixelArray, color: Color | None, rows: Rows, columns: slice
) -> list[np.ndarray]:
    """Return U and V with one sample for each pixel of the region."""
    width, height = get_image_size(array, color)
    chroma_rows, chroma_columns = np.arange(height)[rows] // 2, np.arange(width)[columns] // 2
    if color == "nv12":
        layouts = [(chroma_rows, 1, 2 * chroma_columns + plane) for plane in (0, 1)]
    else:
        layouts = [(chroma_rows + plane * height // 2, 2, chroma_columns) for plane in (0, 1)]
    planes = []
    for plane_rows, rows_per_array_row, plane_columns in layouts:
        first, last = (int(row) // rows_per_array_row for row in plane_rows[[0, -1]])
        block = array[height + first : height + last + 1, :].reshape(
            -1, width // rows_per_array_row
        )
        planes.append(block[plane_rows - first * rows_per_array_row].take(plane_columns, 1))
    return planes
