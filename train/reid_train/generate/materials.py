"""Named colours, and the response of surfaces in the visible, near-infrared and thermal bands."""

from typing import NamedTuple

from reid_train.utils.rng import SeededRandom

type Rgb = tuple[float, float, float]


class Material(NamedTuple):
    """A surface's brightness in each band, from 0 to 255."""

    red: float
    green: float
    blue: float
    near_infrared: float
    thermal: float


# The end points of each named colour, desaturated to match fabric in camera images.
COLOUR_RANGES: dict[str, tuple[Rgb, Rgb]] = {
    "black": ((12, 12, 15), (44, 43, 50)),
    "white": ((205, 205, 212), (250, 250, 252)),
    "grey": ((100, 100, 105), (150, 150, 155)),
    "light grey": ((155, 155, 160), (195, 195, 200)),
    "dark grey": ((55, 55, 60), (92, 92, 98)),
    "red": ((170, 28, 38), (240, 60, 58)),
    "maroon": ((85, 22, 35), (140, 40, 55)),
    "pink": ((225, 85, 135), (245, 190, 205)),
    "orange": ((215, 95, 35), (250, 145, 70)),
    "yellow": ((215, 180, 40), (245, 235, 125)),
    "green": ((30, 115, 70), (85, 190, 110)),
    "light green": ((140, 195, 85), (185, 228, 185)),
    "dark green": ((25, 55, 42), (45, 92, 68)),
    "olive": ((68, 72, 48), (122, 125, 85)),
    "teal": ((25, 110, 120), (75, 195, 195)),
    "blue": ((30, 65, 160), (60, 135, 215)),
    "light blue": ((120, 160, 210), (185, 210, 238)),
    "navy": ((22, 28, 52), (42, 54, 98)),
    "denim": ((48, 64, 92), (108, 132, 165)),
    "purple": ((75, 40, 110), (150, 70, 165)),
    "lilac": ((150, 125, 190), (200, 180, 225)),
    "brown": ((68, 46, 36), (135, 95, 65)),
    "beige": ((150, 132, 105), (218, 202, 175)),
}
HAIR_COLOUR_RANGES: dict[str, tuple[Rgb, Rgb]] = {
    "black": ((10, 9, 10), (38, 32, 32)),
    "brown": ((48, 33, 26), (100, 68, 45)),
    "blonde": ((145, 115, 72), (222, 195, 140)),
    "red": ((115, 50, 30), (175, 90, 45)),
    "grey": ((115, 113, 112), (215, 213, 210)),
}
SKIN_TONES: tuple[Rgb, ...] = (  # light to dark
    (238, 205, 190),
    (218, 176, 155),
    (194, 150, 128),
    (165, 120, 96),
    (118, 80, 60),
    (66, 45, 37),
)
FLUORESCENT_COLOURS: dict[str, Rgb] = {"yellow": (215, 245, 50), "orange": (255, 115, 35)}
RETROREFLECTIVE_MATERIAL = Material(200, 200, 205, near_infrared=255, thermal=120)


def interpolate_colour(first: Rgb, second: Rgb, fraction: float) -> Rgb:
    """Interpolate linearly: a `fraction` of 0 gives `first`, and 1 gives `second`."""
    red, green, blue = (
        start + fraction * (end - start) for start, end in zip(first, second, strict=True)
    )
    return red, green, blue


def compute_luma(red: float, green: float, blue: float) -> float:
    """Return the BT.601 luma of a colour."""
    return 0.299 * red + 0.587 * green + 0.114 * blue


def sample_cloth_material(rng: SeededRandom, colour: str) -> Material:
    """Sample fabric of a named colour. Most dyes, even black, are bright in near-infrared."""
    shade = interpolate_colour(*COLOUR_RANGES[colour], rng.random())
    jitter_std = 0.02 * max(shade) + 0.1 * (max(shade) - min(shade))
    red, green, blue = (min(max(value + rng.gauss(0, jitter_std), 0), 255) for value in shade)
    luma = compute_luma(red, green, blue)
    near_infrared = max(luma, rng.uniform(130, 230)) if rng.sample_bernoulli(0.6) else luma
    return Material(red, green, blue, near_infrared, thermal=rng.uniform(110, 175))


def sample_fluorescent_material(rng: SeededRandom, colour: str) -> Material:
    """Sample high-visibility fabric of a colour in `FLUORESCENT_COLOURS`."""
    return darken_material(
        Material(*FLUORESCENT_COLOURS[colour], 220, thermal=130), rng.uniform(0.85, 1)
    )


def darken_material(material: Material, factor: float) -> Material:
    """Multiply every band except the thermal one by `factor`."""
    red, green, blue, near_infrared = (factor * value for value in material[:4])
    return Material(red, green, blue, near_infrared, material.thermal)


def sample_skin_material(rng: SeededRandom, tone: float) -> Material:
    """Sample skin of a `tone` from 0, the lightest, to 1."""
    index, fraction = divmod(min(tone, 0.999) * (len(SKIN_TONES) - 1), 1)
    colour = interpolate_colour(SKIN_TONES[int(index)], SKIN_TONES[int(index) + 1], fraction)
    return Material(*colour, near_infrared=205 - 50 * tone, thermal=rng.uniform(220, 250))


def sample_hair_material(rng: SeededRandom, colour: str) -> Material:
    """Sample hair of a colour in `HAIR_COLOUR_RANGES`."""
    shade = interpolate_colour(*HAIR_COLOUR_RANGES[colour], rng.random())
    return Material(
        *shade, near_infrared=45 + 0.7 * compute_luma(*shade), thermal=rng.uniform(130, 180)
    )
