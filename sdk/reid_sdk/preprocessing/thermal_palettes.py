"""Recognition and inversion of the colour maps of thermal cameras."""

from functools import cache

import numpy as np
from PIL import Image

# Evenly spaced RGB stops, from cold to hot.
PALETTES = {
    "ironbow": "000000 1e0085 7e009c be1090 dd443f f07303 fcab00 ffe020 fffff6",
    "iron": "000000 3c008c c81e78 fa8c00 ffffc8",
    "inferno": "000003 200c4a 570f6d 892269 bb3754 e45a31 f98e08 f8cb34 fcfea4",
    "magma": "000003 1c1046 50127b 822581 b63679 e65162 fb8861 fec488 fbfcbf",
    "plasma": "0c0786 4c02a1 7e03a7 a92395 cb4777 e56c5b f89540 fdc427 eff821",
    "viridis": "440154 472c7b 3a528b 2c728e 20908c 28ae7f 5ec961 addc30 fde724",
    "hot": "0a0000 5e0000 b20000 ff0700 ff5b00 ffaf00 ffff06 ffff84 ffffff",
    "jet": "00007f 0000ff 0080ff 00ffff 80ff80 ffff00 ff8000 ff0000 7f0000",
    "turbo": "30123b 434eba 4584f9 28bbeb 1ae4b6 55fa76 a4fc3b d8e335 f9ba38 fa7d20 e3440a b91e01 "
    "7a0402",
    "rainbow": "aa00ff 5300ff 0305fa 00827d 03fc03 82ff00 fcfd00 ffbe00 ff8000 ff3e00 ff0000",
}
LEVEL_COUNT = 64  # of each palette, when searching for one
MAX_DISTANCE = 32  # in RGB, from a pixel to its palette
MIN_SATURATION = 40  # a pixel's largest channel less its smallest
MIN_LEVEL_RANGE = 0.2  # of the palette, that the saturated pixels of a crop must span
MIN_MATCHING_FRACTION = 0.75  # of the pixels; compression moves the others off the palette


def find_palette(image: Image.Image, min_level_range: float = MIN_LEVEL_RANGE) -> str | None:
    """Return the name of the palette that explains nearly every pixel of an RGB image, or None."""
    if not _may_be_on_palette(image):
        return None
    grid = image.resize((12, 24), Image.Resampling.NEAREST)
    samples = np.asarray(grid, np.float32).reshape(-1, 3)
    distances = _compute_palette_distances(samples)
    nearest = distances.min(2).clip(max=MAX_DISTANCE**2)
    best = int(nearest.sum(0).argmin())
    if (nearest[:, best] < MAX_DISTANCE**2).mean() < MIN_MATCHING_FRACTION:
        return None
    # Black and white are on most palettes, so they are no evidence.
    is_saturated = np.ptp(samples, axis=1) > MIN_SATURATION
    if is_saturated.mean() < 0.3:
        return None
    low, high = np.percentile(distances[is_saturated, best].argmin(1), (3, 97))
    return list(PALETTES)[best] if high - low >= min_level_range * LEVEL_COUNT else None


def invert_palette(image: Image.Image, palette: str) -> Image.Image:
    """Return the white-hot grey image that `palette` maps to the RGB `image`."""
    red, green, blue = np.asarray(image).transpose(2, 0, 1) >> 3
    return Image.fromarray(_build_lookup_table(palette)[red, green, blue])


def _may_be_on_palette(image: Image.Image) -> bool:
    """Reject most photos cheaply: half of 16 pixels must be near one palette."""
    levels = image.resize((4, 4), Image.Resampling.NEAREST).tobytes()
    colors = zip(levels[::3], levels[1::3], levels[2::3], strict=True)
    matches = [n for r, g, b in colors for n in _list_nearby_palettes(r >> 4, g >> 4, b >> 4)]
    return any(matches.count(index) >= 8 for index in set(matches))


@cache
def _list_nearby_palettes(*cell: int) -> list[int]:
    """Return the indices of the palettes near a colour, given at 4 bits a channel."""
    distances = _compute_palette_distances(16 * np.array([cell], np.float32) + 7.5)
    indices: list[int] = np.flatnonzero(distances.min(2) < MAX_DISTANCE**2).tolist()
    return indices


def _compute_palette_distances(colors: np.ndarray) -> np.ndarray:
    """Return squared distances of shape (colours, palettes, levels)."""
    distances = _compute_squared_distances(colors, _get_all_colors())
    return distances.reshape(len(colors), len(PALETTES), LEVEL_COUNT)


@cache
def _build_lookup_table(palette: str) -> np.ndarray:
    """Return the nearest level for each colour, at 5 bits a channel."""
    cell_centers = (8 * np.indices((32, 32, 32), np.float32) + 3.5).reshape(3, -1).T
    distances = _compute_squared_distances(cell_centers, _interpolate_palette(palette, 128))
    levels: np.ndarray = (2 * distances.argmin(1)).astype(np.uint8).reshape(32, 32, 32)
    return levels


@cache
def _get_all_colors() -> np.ndarray:
    return np.concatenate([_interpolate_palette(name, LEVEL_COUNT) for name in PALETTES])


def _interpolate_palette(palette: str, level_count: int) -> np.ndarray:
    stops = np.frombuffer(bytes.fromhex(PALETTES[palette]), np.uint8).reshape(-1, 3)
    positions = np.linspace(0, len(stops) - 1, level_count)
    channels = [np.interp(positions, range(len(stops)), channel) for channel in stops.T]
    return np.stack(channels, 1, dtype=np.float32)


def _compute_squared_distances(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    distances: np.ndarray = (-2 * first) @ second.T
    distances += np.vecdot(first, first)[:, None]
    distances += np.vecdot(second, second)
    return distances
