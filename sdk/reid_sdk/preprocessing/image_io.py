"""Decoding of files, bytes and arrays into upright Pillow images of mode RGB, L or F."""

from collections.abc import Generator, Iterable
from contextlib import contextmanager
from io import BytesIO
from os import PathLike, fspath
from typing import Any, Protocol

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError
from PIL.PngImagePlugin import PngImageFile

from reid_sdk.errors import ReidError, UnreadableImageError
from reid_sdk.preprocessing.device_array import is_tensor, view_tensor
from reid_sdk.preprocessing.pixel_formats import Color as Color
from reid_sdk.preprocessing.pixel_formats import (
    PixelArray,
    convert_to_rgb,
    count_channels,
    get_image_size,
    read_region,
    validate_array,
)


class DlpackTensor(Protocol):
    def __dlpack_device__(self) -> Any: ...


class CudaArray(Protocol):
    @property
    def __cuda_array_interface__(self) -> Any: ...


type ImageSource = str | PathLike[str] | bytes | Image.Image | np.ndarray | DlpackTensor | CudaArray
type Images = ImageSource | Iterable[ImageSource]

# Pillow imports all its plugins on reaching a format that `preinit` has not registered.
FORMATS = ("JPEG", "PNG", "BMP", "GIF", "PPM", "WEBP", "TIFF", "AVIF")
MAX_PIXELS = 64_000_000

Image.preinit()


def to_image_list(images: Images) -> list[ImageSource]:
    """Return one image or many as a list. An array holds many only if it has four axes."""
    is_single = isinstance(images, str | bytes) or not isinstance(images, Iterable)
    if is_single or (is_tensor(images) and getattr(images, "ndim", 0) != 4):
        return [images]  # type: ignore[list-item]
    return list(images)  # type: ignore[arg-type]


def get_source_name(source: ImageSource, index: int) -> str:
    """Return the path of `source`, or its `index`, for use in a message."""
    return fspath(source) if isinstance(source, str | PathLike) else f"image {index}"


def load_image(source: ImageSource, color: Color | None = None, index: int = 0) -> Image.Image:
    """Decode an image, apply its EXIF orientation, and composite any transparency on white.

    Args:
        source: A path, encoded bytes, a Pillow image, or an array on the CPU or a GPU.
        color: The pixel format of an array.
        index: The position of `source` among the caller's images, for messages.

    Returns:
        An image of mode RGB or L, or of mode F for one channel of more than 8 bits.

    Raises:
        UnreadableImageError: The file cannot be decoded, or has more than `MAX_PIXELS` pixels.
        ReidError: `source` is not an image, or contradicts `color`.
    """
    name = get_source_name(source, index)
    if is_tensor(source):
        return _convert_array(view_tensor(source), color, name)
    if not isinstance(source, str | PathLike | bytes | Image.Image):
        raise ReidError(
            f"{name}: {type(source).__name__} is not an image. "
            "Pass a path, encoded bytes, a PIL image, a NumPy array or a tensor."
        )
    with _translate_errors(name):
        if isinstance(source, Image.Image):
            return _normalize_mode(ImageOps.exif_transpose(_check_size(source)))
        file = BytesIO(source) if isinstance(source, bytes) else source
        with Image.open(file, formats=FORMATS) as image:
            ImageOps.exif_transpose(_check_size(image), in_place=True)
            normalized = _normalize_mode(image)
            if isinstance(image, PngImageFile):  # its compressed text can dwarf its pixels
                normalized.info.clear()
                image.text.clear()
            return normalized


def read_image_header(data: bytes, index: int) -> Image.Image:
    """Return an encoded image with its size, mode and format read, but no pixel decoded."""
    with _translate_errors(get_source_name(data, index)):
        return Image.open(BytesIO(data), formats=FORMATS)


@contextmanager
def _translate_errors(name: str) -> Generator[None]:
    try:
        yield
        return
    except UnidentifiedImageError:
        cause = "not a JPEG, PNG, WebP, AVIF, BMP, TIFF, PNM or GIF image. Save it as one of those"
    except Image.DecompressionBombError:
        cause = f"has more than {MAX_PIXELS:,} pixels. Crop or downscale it"
    except Exception as error:  # a decoder can raise nearly any type for a corrupt file
        reason = getattr(error, "strerror", None)
        cause = f"{reason}. Check the path" if reason else f"cannot be decoded: {error}"
    raise UnreadableImageError(f"{name}: {cause}.")


def _convert_array(array: PixelArray, color: Color | None, name: str) -> Image.Image:
    validate_array(array, color, name)
    width, height = get_image_size(array, color)
    image = convert_to_rgb(read_region(array, color, slice(height), slice(width)), color)
    # A constant fourth channel is the padding of BGRx, not transparency.
    if count_channels(array) == 4 and np.ptp(alpha := array[:, :][..., 3]):
        image.putalpha(Image.fromarray(alpha))
        return _normalize_mode(image)
    return image


def _check_size(image: Image.Image) -> Image.Image:
    if not 0 < image.width * image.height <= MAX_PIXELS:
        raise ValueError(
            f"the size must be 1 to {MAX_PIXELS:,} pixels, got {image.width}×{image.height}"
        )
    return image


def _normalize_mode(image: Image.Image) -> Image.Image:
    if image.mode.startswith(("I", "F")):
        return Image.fromarray(np.asarray(image, np.float32))
    if image.has_transparency_data:
        background = Image.new("RGBA", image.size, "white")
        return Image.alpha_composite(background, image.convert("RGBA")).convert("RGB")
    return image if image.mode in ("RGB", "L") else image.convert("RGB")
