"""Conversion of crops to network inputs, in training and in inference."""

from collections.abc import Iterable, Iterator, Sequence
from math import sqrt

import numpy as np
from PIL import Image, ImageOps

from reid_sdk.preprocessing.modality import (
    Modality,
    ModalityOrAuto,
    compute_color_statistics,
    detect_sketch,
)
from reid_sdk.preprocessing.sheet_detection import rectify_sheet
from reid_sdk.preprocessing.sketch import extract_sketch
from reid_sdk.preprocessing.thermal_palettes import find_palette, invert_palette

PREPROCESSING_VERSION = 1  # part of a model's `space`; raise it if a modality's pixels change
THUMBNAIL_SIZE = 64, 128  # where the modality is detected, whatever the model's input size
OUTLIER_PERCENT = 0.5  # of a deep image, at each end of its range: dead or hot pixels
STRIP_HEIGHT = 128  # rows of a deep image that are converted at once, to bound memory
MIN_PALETTE_SATURATION = 32  # grey levels; below it, no thermal palette is searched for
MAX_GROUP_PIXELS = 1_000_000  # of full-size crops, held to detect their modalities together

type Size = tuple[int, int]  # width, height
type ClassifiedCrop = tuple[Image.Image, Modality]


def preprocess_images(
    images: Iterable[Image.Image], size: Size, modality: ModalityOrAuto, *, may_be_sketch: bool
) -> tuple[np.ndarray, list[Modality]]:
    """Convert crops to a network's input.

    Args:
        images: Crops of mode RGB, L or F. Large ones are consumed and released one at a time.
        size: The network's input width and height.
        modality: The modality of all the crops, or "auto" to detect each one's.
        may_be_sketch: Whether "auto" may choose "sketch".

    Returns:
        uint8 RGB pixels of shape (n, height, width, 3), and each crop's modality.
    """
    resized: list[Image.Image] = []
    modalities: list[Modality] = []
    for group in _group_by_pixel_count(map(convert_to_uint8, images)):
        inputs = [resize_image(image, size) for image in group]
        thumbnails = inputs if size == THUMBNAIL_SIZE else None
        crops = _classify_crops(group, thumbnails, modality, may_be_sketch)
        for image, plain_input, (crop, crop_modality) in zip(group, inputs, crops, strict=True):
            if crop_modality == "sketch":
                resized.append(extract_sketch(crop, size))
            else:
                resized.append(plain_input if crop is image else resize_image(crop, size))
            modalities.append(crop_modality)
    return stack_images(resized, modalities, size), modalities


def preprocess_image(
    image: Image.Image, size: Size, modality: ModalityOrAuto | None, *, may_be_sketch: bool = True
) -> tuple[np.ndarray, Modality]:
    """Apply `preprocess_images` to one crop. A `modality` of None means "auto"."""
    pixels, (modality,) = preprocess_images(
        [image], size, modality or "auto", may_be_sketch=may_be_sketch
    )
    return pixels[0], modality


def classify_crop(
    image: Image.Image, modality: ModalityOrAuto, *, may_be_sketch: bool = True
) -> ClassifiedCrop:
    """Return the 8-bit crop to embed or store, and its modality, which is detected if "auto".

    Black-hot and false-colour thermal become white-hot grey, and a sheet loses its background.
    """
    return _classify_crops([convert_to_uint8(image)], None, modality, may_be_sketch)[0]


def detect_modality(image: Image.Image, *, may_be_sketch: bool = True) -> Modality:
    """Return the modality that "auto" chooses for a crop."""
    return classify_crop(image, "auto", may_be_sketch=may_be_sketch)[1]


def convert_to_uint8(image: Image.Image) -> Image.Image:
    """Stretch the used range of a mode F image over 8 bits. Other images are returned unchanged."""
    if image.mode != "F":
        return image
    values = np.asarray(image)
    finite = values[np.isfinite(values)]
    percentiles = OUTLIER_PERCENT, 100 - OUTLIER_PERCENT
    low, high = np.percentile(finite, percentiles, overwrite_input=True) if finite.size else (0, 0)
    del finite
    levels, scale = np.empty(values.shape, np.uint8), 255 / ((high - low) or 1)
    for top in range(0, len(values), STRIP_HEIGHT):
        strip = np.nan_to_num(values[top : top + STRIP_HEIGHT], nan=low).clip(low, high)
        levels[top : top + STRIP_HEIGHT] = ((strip - low) * scale).round()
    return Image.fromarray(levels)


def resize_image(image: Image.Image, size: Size) -> Image.Image:
    """Resize to `size`. Downscaling averages four samples for each pixel, at a constant cost."""
    width, height = size
    if image.size == size:
        return image
    if image.height <= height:
        return image.resize(size, Image.Resampling.BILINEAR)
    return image.resize((2 * width, 2 * height), Image.Resampling.NEAREST).reduce(2)


def stack_images(
    images: Sequence[Image.Image], modalities: Sequence[Modality], size: Size
) -> np.ndarray:
    """Return resized crops as uint8 RGB (n, height, width, 3). Infrared crops lose their tint."""
    content = []
    for image, modality in zip(images, modalities, strict=True):
        if modality == "infrared":
            image = image.convert("L")
        content.append((image if image.mode == "RGB" else image.convert("RGB")).tobytes())
    width, height = size
    return np.frombuffer(b"".join(content), np.uint8).reshape(-1, height, width, 3)


def _group_by_pixel_count(images: Iterable[Image.Image]) -> Iterator[list[Image.Image]]:
    group, pixel_count = [], 0
    for image in images:
        group.append(image)
        pixel_count += image.width * image.height
        if pixel_count > MAX_GROUP_PIXELS:
            yield group
            group, pixel_count = [], 0
    if group:
        yield group


def _classify_crops(
    images: Sequence[Image.Image],
    thumbnails: Sequence[Image.Image] | None,
    modality: ModalityOrAuto,
    may_be_sketch: bool,
) -> list[ClassifiedCrop]:
    if modality == "visible":
        return [(image, modality) for image in images]
    if modality == "sketch":
        return [(_find_sketch_on_background(image) or image, modality) for image in images]
    if modality == "black-hot":
        return [(ImageOps.invert(image.convert("L")), "infrared") for image in images]

    thumbnails = thumbnails or [resize_image(image, THUMBNAIL_SIZE) for image in images]
    statistics = compute_color_statistics(
        [each if each.mode == "RGB" else each.convert("RGB") for each in thumbnails]
    )
    may_be_sketch = may_be_sketch and modality == "auto"
    crops: list[ClassifiedCrop] = []
    for image, thumbnail, colors in zip(images, thumbnails, statistics, strict=True):
        if may_be_sketch and (sheet := _find_sketch_on_background(image)):
            crops.append((sheet, "sketch"))
        elif may_be_sketch and detect_sketch(thumbnail):
            crops.append((image, "sketch"))
        elif colors.saturation > MIN_PALETTE_SATURATION and (palette := find_palette(image)):
            crops.append((invert_palette(image, palette), "infrared"))
        else:
            # Upscaling spreads a small crop's noise over several cells.
            noise_scale = sqrt(max(THUMBNAIL_SIZE[1] / image.height, 1))
            is_infrared = modality == "infrared" or colors.is_infrared(noise_scale)
            crops.append((image, "infrared" if is_infrared else "visible"))
    return crops


def _find_sketch_on_background(image: Image.Image) -> Image.Image | None:
    sheet = rectify_sheet(image)
    return sheet if sheet and detect_sketch(resize_image(sheet, THUMBNAIL_SIZE)) else None
