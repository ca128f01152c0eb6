"""`resize_image` as source indices and weights, so that a GPU can apply it to many boxes."""

from typing import NamedTuple

import numpy as np


class Taps(NamedTuple):
    """One axis of a separable resize. Both arrays have shape (taps, boxes, output length)."""

    indices: np.ndarray  # frame coordinates
    weights: np.ndarray  # float32


def compute_taps(boxes: np.ndarray, size: tuple[int, int]) -> tuple[Taps, Taps]:
    """Return the row taps and the column taps that resize clipped (n, 4) `boxes` to `size`."""
    left, top, right, bottom = boxes.T[..., None]
    width, height = size
    is_bilinear = bottom - top <= height
    # Pillow rounds a 2×2 average once, so its horizontal pass is an exact sum of two samples.
    return (
        _compute_axis_taps(top, bottom - top, height, is_bilinear, average_weight=0.25),
        _compute_axis_taps(left, right - left, width, is_bilinear, average_weight=1),
    )


def _compute_axis_taps(
    start: np.ndarray,
    length: np.ndarray,
    output_length: int,
    is_bilinear: np.ndarray,
    average_weight: float,
) -> Taps:
    scale = length / output_length
    centers = (np.arange(output_length) + 0.5) * scale
    # Pillow's triangle filter widens when it downscales.
    support = np.where(is_bilinear, np.maximum(scale, 1), 1)
    taps = np.arange(int(np.ceil(2 * support.max())))[:, None, None]
    neighbors = np.floor(centers - support + 0.5) + taps
    triangle = np.maximum(1 - np.abs(neighbors + 0.5 - centers) / support, 0)
    triangle *= (neighbors >= 0) & (neighbors < length)
    indices = np.where(is_bilinear, neighbors, centers + (taps - 0.5) * scale / 2)
    weights = np.where(is_bilinear, triangle / triangle.sum(0), average_weight * (taps < 2))
    return Taps(start + indices.astype(int).clip(0, length - 1), weights.astype(np.float32))
