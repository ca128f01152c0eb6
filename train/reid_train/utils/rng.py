"""Seeded random number generators for the person generator and for batch sampling."""

from collections.abc import Mapping
from functools import cache
from random import Random

import numpy as np
from PIL import Image

NOISE_FIELD_SIZE = 512


class SeededRandom(Random):
    """A generator seeded by a path such as (seed, "person", 17).

    The paths and the order of draws define the generated data: changing either changes every image.
    """

    @classmethod
    def from_path(cls, *path: object) -> SeededRandom:
        """Create a generator whose seed is the elements of `path`, joined by slashes."""
        return cls("/".join(map(str, path)))

    def sample_bernoulli(self, probability: float) -> bool:
        """Return True with the given probability."""
        return self.random() < probability

    def sample_weighted[T](self, weights: Mapping[T, float]) -> T:
        """Return a key of `weights`, with probability proportional to its value."""
        return self.choices(list(weights), list(weights.values()))[0]

    def sample_symmetric(self, limit: float) -> float:
        """Sample uniformly from -limit to limit."""
        return self.uniform(-limit, limit)

    def sample_noise(
        self, height: int, width: int, cell_size: tuple[int, int] = (1, 1)
    ) -> np.ndarray:
        """Sample smooth Gaussian noise with a standard deviation of about 1.

        Args:
            height: Rows, less than `NOISE_FIELD_SIZE`.
            width: Columns, less than `NOISE_FIELD_SIZE`.
            cell_size: The rows and columns over which the noise is correlated.

        Returns:
            Read-only float32 array of shape (height, width).
        """
        field = _create_noise_field(cell_size)
        top, left = self.randrange(len(field) - height), self.randrange(len(field) - width)
        return field[top : top + height, left : left + width]


@cache
def _create_noise_field(cell_size: tuple[int, int]) -> np.ndarray:
    shape = [NOISE_FIELD_SIZE // size for size in cell_size]
    cells = Image.fromarray(np.random.default_rng(cell_size).normal(size=shape).astype(np.float32))
    return np.asarray(cells.resize((NOISE_FIELD_SIZE, NOISE_FIELD_SIZE), Image.Resampling.BICUBIC))
