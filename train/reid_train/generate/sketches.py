"""Synthetic sketches from images of people, in several drawing styles."""

from collections.abc import Callable

import numpy as np
from PIL import Image, ImageFilter

from reid_train.utils.rng import SeededRandom

WIDTH, HEIGHT = 96, 192
ROW_INDICES, COLUMN_INDICES = np.indices((HEIGHT, WIDTH), np.float32)

# Maps a greyscale image to ink density from 0 to 1, of shape (HEIGHT, WIDTH).
type SketchStyle = Callable[[Image.Image, SeededRandom], np.ndarray]


def render_sketch(
    photo: Image.Image,
    rng: SeededRandom,
    style: SketchStyle | None = None,
    silhouette: Image.Image | None = None,
) -> Image.Image:
    """Convert an image to dark strokes on white.

    Args:
        photo: A crop of a person.
        rng: The source of randomness.
        style: A key of `STYLE_WEIGHTS`. None samples one.
        silhouette: The person's mask. If given, the background is omitted and a contour is drawn.

    Returns:
        A greyscale image of WIDTH × HEIGHT pixels.
    """
    grey = _resize_to_canvas(photo.convert("L"))
    ink = (style or rng.sample_weighted(STYLE_WEIGHTS))(grey, rng)
    if silhouette:
        mask = _resize_to_canvas(silhouette)
        contour = _compute_edge_strength(mask, rng.uniform(0.4, 1)) * rng.uniform(0.4, 2)
        ink = np.maximum(ink * _apply_gaussian_blur(mask, 1), contour)
    elif rng.sample_bernoulli(0.2):  # fade towards the left and right edges
        ink *= (2.6 - 5.2 * np.abs(COLUMN_INDICES / WIDTH - 0.5)).clip(0, 1)
    if rng.sample_bernoulli(0.25):  # missing strokes
        ink *= (rng.uniform(1.2, 2.2) + _sample_canvas_noise(rng, 9, 6)).clip(0, 1)
    if rng.sample_bernoulli(0.4):
        ink = _apply_elastic_distortion(ink, rng)
    return Image.fromarray((255 * (1 - ink.clip(0, 1))).astype(np.uint8))


def simulate_paper(drawing: Image.Image, rng: SeededRandom) -> Image.Image:
    """Return an RGB image of `drawing` on tinted paper, with margins and uneven illumination."""
    width, height = (
        round(WIDTH * rng.uniform(1.1, 2.6)),
        round(HEIGHT * rng.uniform(1.05, 1.5)),
    )
    page = Image.new("L", (width, height), 255)
    page.paste(drawing, (rng.randint(0, width - WIDTH), rng.randint(0, height - HEIGHT)))
    illumination = (
        1
        + 0.03 * rng.sample_noise(height, width, (170, 170))
        + 0.008 * rng.sample_noise(height, width)
    )
    contrast = rng.uniform(0.5, 1)
    grey = (1 - contrast + contrast / 255 * np.asarray(page, np.float32)) * illumination
    tint = rng.uniform(190, 250) * np.array([1, rng.uniform(0.94, 1), rng.uniform(0.8, 1.03)])
    return Image.fromarray(
        (grey[..., None] * tint.astype(np.float32)).clip(0, 255).astype(np.uint8)
    )


def render_pencil(grey: Image.Image, rng: SeededRandom) -> np.ndarray:
    """Shade the pixels that are darker than their neighbourhood."""
    fine, coarse = (
        _apply_gaussian_blur(grey, 0),
        _apply_gaussian_blur(grey, rng.triangular(1.5, 7, 3)),
    )
    shading = (1 - fine / (coarse + rng.triangular(0.002, 0.03, 0.002))).clip(0) ** rng.uniform(
        0.7, 1.2
    )
    tone = (1 - fine) * rng.uniform(0, 0.3) * rng.sample_bernoulli(0.15)
    grain = _sample_grain(rng, rng.triangular(0, 0.2, 0))
    ink: np.ndarray = (shading * rng.triangular(1, 2, 1) + tone) * grain
    return ink


def render_pen(grey: Image.Image, rng: SeededRandom) -> np.ndarray:
    """Draw difference-of-Gaussians lines, and hatch dark areas."""
    radius = rng.uniform(0.6, 1.3)
    fine = _apply_gaussian_blur(grey, radius)
    lines = (
        (_apply_gaussian_blur(grey, 1.8 * radius) - fine - rng.uniform(0.003, 0.012)) * 60
    ).clip(0, 1)
    hatch_phase = (
        ROW_INDICES + rng.sample_symmetric(1.5) * COLUMN_INDICES + _sample_canvas_noise(rng, 9, 6)
    )
    hatching = (hatch_phase % rng.uniform(3, 6) < 1.3) & (fine < rng.uniform(0, 0.45))
    ink: np.ndarray = np.maximum(lines, np.float32(rng.uniform(0.4, 0.9)) * hatching)
    return ink


def render_charcoal(grey: Image.Image, rng: SeededRandom) -> np.ndarray:
    """Draw wide edges and blurred tone, with coarse grain."""
    tone = (rng.uniform(0.45, 0.8) - _apply_gaussian_blur(grey, 2)).clip(0) * rng.uniform(0.3, 1.1)
    edges = _compute_edge_strength(grey, rng.uniform(1, 2)) * rng.uniform(3, 7)
    ink: np.ndarray = (edges + tone) * _sample_grain(rng, rng.uniform(0.15, 0.4))
    return ink


def render_tablet(grey: Image.Image, rng: SeededRandom) -> np.ndarray:
    """Draw clean lines, optionally filled with a few grey levels."""
    edges = _compute_edge_strength(grey, rng.uniform(0.5, 1.3))
    lines = ((edges - rng.uniform(0, 0.04)) * rng.uniform(4, 25)).clip(0, 1)
    level_count = rng.randint(2, 4)
    fill = np.floor((1 - _apply_gaussian_blur(grey, 1.5)) * level_count) / level_count
    ink: np.ndarray = np.maximum(lines, fill * rng.uniform(0.2, 0.9) * rng.sample_bernoulli(0.4))
    return ink


STYLE_WEIGHTS: dict[SketchStyle, float] = {
    render_pencil: 60,
    render_pen: 14,
    render_charcoal: 9,
    render_tablet: 17,
}


def _resize_to_canvas(image: Image.Image) -> Image.Image:
    return image.resize((WIDTH, HEIGHT), Image.Resampling.BICUBIC)


def _apply_gaussian_blur(grey: Image.Image, radius: float) -> np.ndarray:
    return np.asarray(grey.filter(ImageFilter.GaussianBlur(radius)), np.float32) / 255


def _compute_edge_strength(grey: Image.Image, radius: float) -> np.ndarray:
    gradient_y, gradient_x = np.gradient(_apply_gaussian_blur(grey, radius))
    strength: np.ndarray = np.sqrt(gradient_y * gradient_y + gradient_x * gradient_x)
    return strength


def _sample_canvas_noise(rng: SeededRandom, rows: int, columns: int) -> np.ndarray:
    return rng.sample_noise(HEIGHT, WIDTH, (rows, columns))


def _sample_grain(rng: SeededRandom, roughness: float) -> np.ndarray:
    grain: np.ndarray = 1 + roughness * _sample_canvas_noise(
        rng, *rng.choice(((1, 1), (3, 1), (2, 2)))
    )
    return grain


def _apply_elastic_distortion(ink: np.ndarray, rng: SeededRandom) -> np.ndarray:
    """Displace pixels by smooth noise, to vary strokes and proportions."""
    fine_amplitude, coarse_amplitude = rng.uniform(0, 0.8), rng.uniform(0, 2.5)
    rows, columns = (
        (
            axis
            + 0.5
            + fine_amplitude * _sample_canvas_noise(rng, 6, 6)
            + coarse_amplitude * _sample_canvas_noise(rng, 40, 40)
        )
        .clip(0, length - 1)
        .astype(np.intp)
        for axis, length in ((ROW_INDICES, HEIGHT), (COLUMN_INDICES, WIDTH))
    )
    distorted: np.ndarray = ink.take(rows * WIDTH + columns)
    return distorted
