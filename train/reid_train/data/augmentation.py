"""Augmentation of real crops. Generated images never repeat, so they are not augmented."""

import numpy as np
from PIL import Image

from reid_sdk.preprocessing.modality import Modality
from reid_train.utils.rng import SeededRandom

MAX_TRANSLATION = 0.035  # fraction of the height: 10 pixels in 288


def augment_image(pixels: np.ndarray, modality: Modality, rng: SeededRandom) -> np.ndarray:
    """Apply random translation, horizontal flip, channel selection and random erasing.

    Args:
        pixels: uint8 array of shape (height, width, 3).
        modality: Selects the fill colour: white for a sketch, otherwise grey.
        rng: The source of randomness.

    Returns:
        An array of the same shape and type.
    """
    source = Image.fromarray(pixels)
    width, height = source.size
    fill_color = "white" if modality == "sketch" else "#787878"
    image = Image.new("RGB", source.size, fill_color)
    x, y = (round(rng.sample_symmetric(MAX_TRANSLATION) * height) for _ in range(2))
    image.paste(source, (x, y))
    if rng.sample_bernoulli(0.5):
        image = image.transpose(Image.Transpose.FLIP_LEFT_RIGHT)
    if rng.sample_bernoulli(0.15):
        image = _sample_channel(image, rng).convert("RGB")
    if rng.sample_bernoulli(0.5):
        box_width = round(width * rng.uniform(0.2, 0.8))
        box_height = round(height * rng.uniform(0.1, 0.4))
        left, top = rng.randint(0, width - box_width), rng.randint(0, height - box_height)
        image.paste(fill_color, (left, top, left + box_width, top + box_height))
    return np.asarray(image)


def simulate_infrared(image: Image.Image, rng: SeededRandom) -> Image.Image:
    """Convert a photo to greyscale. Half of the time, also brighten shadows and dyed fabric."""
    gray = _sample_channel(image, rng) if rng.sample_bernoulli(0.4) else image.convert("L")
    if rng.sample_bernoulli(0.5):
        return gray
    chroma = np.asarray(image.convert("YCbCr"), np.float32)[..., 1:] / 128 - 1
    linear_weights, absolute_weights = (
        np.array([rng.gauss(0, 0.6), rng.gauss(0, 0.6)]) for _ in range(2)
    )
    dye_offset = 0.5 * chroma @ linear_weights + np.abs(chroma @ absolute_weights)
    brightness = (np.asarray(gray, np.float32) / 255) ** rng.uniform(0.45, 1)
    return Image.fromarray((255 * (brightness + dye_offset)).clip(0, 255).astype(np.uint8))


def _sample_channel(image: Image.Image, rng: SeededRandom) -> Image.Image:
    return rng.choice((image.convert("L"), *image.split()))
