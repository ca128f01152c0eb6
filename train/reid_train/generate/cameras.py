"""Camera simulation: spectral response, exposure, blur, noise and compression."""

from io import BytesIO

import numpy as np
from PIL import Image, ImageFilter, ImageOps

from reid_train.utils.rng import SeededRandom

LUMA_WEIGHTS = np.array([0.299, 0.587, 0.114], np.float32)
INFRARED_SENSOR_WEIGHTS = {"monochrome": 62, "near-infrared": 31, "thermal": 7}


def compute_palette(materials: np.ndarray, sensor: str, rng: SeededRandom) -> np.ndarray:
    """Compute each material's brightness for a sensor.

    Args:
        materials: Shape (materials, 5), with the fields of `Material`.
        sensor: "colour", or a key of `INFRARED_SENSOR_WEIGHTS`.
        rng: The source of randomness.

    Returns:
        RGB values of shape (materials, 3), on a scale of 0 to 255.
    """
    colour, near_infrared, thermal = materials[:, :3], materials[:, 3], materials[:, 4]
    if sensor == "colour":
        specular_offset = np.float32(rng.uniform(0, 10))  # keeps wrinkles visible on black cloth
        return np.asarray(colour + specular_offset)
    grey = colour @ LUMA_WEIGHTS + rng.uniform(0, 10)
    if sensor == "near-infrared":
        red = grey + rng.random() * (colour[:, 0] - grey)
        grey = red + rng.uniform(0.1, 1) * (near_infrared - red)
    elif sensor == "thermal":
        grey = thermal
    return np.repeat(grey[:, None], 3, axis=1)


def apply_thermal_background(scene: Image.Image, rng: SeededRandom) -> Image.Image:
    """Reduce a background's brightness and contrast, as in a thermal image."""
    return Image.blend(scene, Image.new("RGB", scene.size, (50, 50, 50)), rng.uniform(0.6, 0.85))


def simulate_camera(scene: Image.Image, sensor: str, rng: SeededRandom) -> Image.Image:
    """Apply random exposure, white balance, resampling, noise and JPEG compression.

    Returns:
        An image of the same size: RGB if `sensor` is "colour", and otherwise greyscale.
    """
    size = scene.size
    image = (
        _apply_colour_exposure(scene, rng)
        if sensor == "colour"
        else _apply_infrared_exposure(scene, sensor, rng)
    )
    scale = rng.triangular(0.3, 1.4, 1)
    if scale < 1:
        image = image.resize(
            (round(size[0] * scale), round(size[1] * scale)), Image.Resampling.BILINEAR
        )
    if rng.sample_bernoulli(0.25):
        image = image.filter(ImageFilter.SHARPEN)
    if rng.sample_bernoulli(0.5):
        noise = rng.uniform(1, 5) * rng.sample_noise(image.height, image.width)
        noisy = np.asarray(image).T + noise.T
        image = Image.fromarray(noisy.T.clip(0, 255).astype(np.uint8))
    if rng.sample_bernoulli(0.8):
        image.save(stream := BytesIO(), "JPEG", quality=rng.randint(45, 95))
        image = Image.open(stream)
    return image.resize(size, rng.choice((Image.Resampling.BILINEAR, Image.Resampling.BICUBIC)))


def _sample_levels(rng: SeededRandom) -> tuple[float, float]:
    """Sample a gain and a black level, from clipped shadows to haze."""
    black_level = rng.triangular(-22, 32, 4)
    return 2 ** rng.gauss(0, 0.22) * (1 - black_level / 255), black_level


def _apply_colour_exposure(scene: Image.Image, rng: SeededRandom) -> Image.Image:
    gain, black_level = _sample_levels(rng)
    saturation = rng.uniform(0.68, 1.17)
    channel_gains = np.array([[rng.gauss(1, 0.03)] for _ in range(3)])
    colour_matrix = (
        gain * channel_gains * (saturation * np.eye(3) + (1 - saturation) * LUMA_WEIGHTS)
    )
    return scene.convert(
        "RGB", tuple(np.append(colour_matrix, black_level * channel_gains, axis=1).flat)
    )


def _apply_infrared_exposure(scene: Image.Image, sensor: str, rng: SeededRandom) -> Image.Image:
    gain, black_level = _sample_levels(rng)
    image = scene.convert("L", (*(gain * LUMA_WEIGHTS).tolist(), black_level))
    if sensor == "thermal" or rng.sample_bernoulli(0.12):  # as preprocessing does for 16-bit frames
        return ImageOps.autocontrast(image, cutoff=0.5)
    return image
