"""Extraction of a drawn figure from a scanned or photographed sheet."""

import numpy as np
from PIL import Image, ImageFilter, ImageOps

MAX_WORKING_SIZE = 512  # pixels; enough for a figure a quarter of the sheet's height
ILLUMINATION_GRID_SIZE = 6  # blocks on each side, over which the paper's brightness may vary
MIN_INK_INTENSITY = 0.05  # as a fraction of the paper's brightness; less is paper grain
MAX_GAP_FRACTION = 0.07  # of the sheet, within one figure; captions and specks lie further away
MIN_ASPECT_RATIO = 0.42  # width over height, as a detector boxes a person


def extract_sketch(image: Image.Image, size: tuple[int, int]) -> Image.Image:
    """Return the figure alone, at `size` (width, height), as black strokes on white."""
    grey = image.convert("L")
    ink = _compute_ink(np.asarray(grey.reduce(-(-max(grey.size) // MAX_WORKING_SIZE))))
    is_marked = ink > max(MIN_INK_INTENSITY, 0.1 * float(ink.max()))
    top, bottom = _find_densest_span(is_marked.sum(1))
    left, right = _find_densest_span(is_marked[top:bottom].sum(0))
    padding = max(MIN_ASPECT_RATIO * (bottom - top) - (right - left), 0) / 2
    box = round(left - padding), top, round(right + padding), bottom
    figure = Image.fromarray((255 * ink).astype(np.uint8)).crop(box)
    strokes = figure.resize(size, Image.Resampling.BILINEAR)
    return ImageOps.invert(ImageOps.autocontrast(strokes, cutoff=(0, 0.5)))


def compute_background_mask(is_dark: np.ndarray) -> np.ndarray:
    """Return the dark runs that reach the left or right edge, if at least two corners are dark."""
    if is_dark[[0, 0, -1, -1], [0, -1, 0, -1]].sum() < 2:
        return np.zeros_like(is_dark)
    from_left, from_right = (
        np.logical_and.accumulate(is_dark[:, ::step], 1)[:, ::step] for step in (1, -1)
    )
    return from_left | from_right


def _compute_ink(grey: np.ndarray) -> np.ndarray:
    """Return how much darker than the paper each pixel is, from 0 to 1."""
    height, width = grey.shape
    block_height, block_width = (max(side // ILLUMINATION_GRID_SIZE, 1) for side in grey.shape)
    trimmed = grey[: height - height % block_height, : width - width % block_width]
    blocks = trimmed.reshape(height // block_height, block_height, -1, block_width).swapaxes(1, 2)
    samples = np.sort(blocks[..., ::2, ::2].reshape(*blocks.shape[:2], -1))
    paper = samples[..., int(0.85 * samples.shape[-1])].astype(np.float32)
    # A block that is all ink or all background takes its neighbours' level. Shadows are lighter.
    neighbors = np.asarray(Image.fromarray(paper).filter(ImageFilter.MaxFilter(3)))
    paper = np.where(paper > 0.85 * neighbors, paper, neighbors).clip(0.7 * paper.max() + 1)
    illumination = Image.fromarray(paper).resize((width, height), Image.Resampling.BILINEAR)
    ink: np.ndarray = (1 - grey / np.asarray(illumination)).clip(0)
    if (is_background := compute_background_mask(grey < 0.55 * paper.max())).any():
        mask = Image.fromarray(255 * is_background.astype(np.uint8))
        ink *= np.asarray(mask.filter(ImageFilter.BoxBlur(3))) == 0
    return ink


def _find_densest_span(mark_counts: np.ndarray) -> tuple[int, int]:
    """Return the run of rows, or of columns, with the most marks."""
    indices = np.flatnonzero(mark_counts)
    if not indices.size:
        return 0, len(mark_counts)
    gaps = np.flatnonzero(np.diff(indices) > MAX_GAP_FRACTION * len(mark_counts) + 1)
    run = max(np.split(indices, gaps + 1), key=lambda run: int(mark_counts[run].sum()))
    return int(run[0]), int(run[-1]) + 1
