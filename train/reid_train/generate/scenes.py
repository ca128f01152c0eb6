"""Backgrounds and occluders."""

from functools import cache

import numpy as np
from PIL import Image, ImageDraw

from reid_train.generate.appearance import EQUAL_COLOUR_WEIGHTS
from reid_train.generate.materials import sample_cloth_material
from reid_train.generate.rendering import HEIGHT, WIDTH
from reid_train.utils.rng import SeededRandom

BACKGROUND_COUNT = 600
BACKGROUND_WIDTH, BACKGROUND_HEIGHT = 192, 176
SURFACE_COLOUR_WEIGHTS = EQUAL_COLOUR_WEIGHTS | {
    "grey": 22, "light grey": 16, "dark grey": 12, "black": 6, "white": 6,
    "beige": 7, "brown": 7, "olive": 4, "dark green": 3,
}  # fmt: skip


def sample_background(rng: SeededRandom) -> Image.Image:
    """Return a random WIDTH × HEIGHT crop of one of the procedural backgrounds."""
    left, top = rng.randrange(BACKGROUND_WIDTH - WIDTH), rng.randrange(BACKGROUND_HEIGHT - HEIGHT)
    return _render_background(rng.randrange(BACKGROUND_COUNT)).crop(
        (left, top, left + WIDTH, top + HEIGHT)
    )


def add_occluder(scene: Image.Image, rng: SeededRandom) -> None:
    """Draw a railing, a bicycle or a solid block over the legs or one side, in place."""
    draw = ImageDraw.Draw(scene)
    kind = rng.sample_weighted({"railing": 2, "bicycle": 3, "low": 3, "side": 2})
    y_position = round(HEIGHT * rng.uniform(0.6, 0.88))
    if kind == "railing":
        colour, slope = _sample_colour(rng), rng.sample_symmetric(14)
        for y in range(y_position, HEIGHT, rng.randint(12, 30)):
            draw.line((0, y - slope, WIDTH, y + slope), colour, rng.randint(2, 4))
    elif kind == "bicycle":
        draw_bicycle(scene, rng, rng.uniform(0, WIDTH), HEIGHT * rng.uniform(0.85, 1.05), 22)
    else:
        edge = rng.randint(8, 22) if kind == "side" else rng.randint(24, WIDTH)
        left = rng.choice((0, WIDTH - edge))
        box = (left, 0 if kind == "side" else y_position, left + edge, HEIGHT)
        scene.paste(sample_background(rng).crop(box), box)


def draw_bicycle(scene: Image.Image, rng: SeededRandom, x: float, y: float, radius: float) -> None:
    """Draw a bicycle with wheels of `radius` pixels, centred between its hubs at (x, y)."""
    draw = ImageDraw.Draw(scene)
    foreshortening, frame_colour = rng.uniform(0.1, 1), _sample_colour(rng)
    half_wheelbase, wheel_half_width, line_width = (
        1.4 * radius * foreshortening,
        radius * foreshortening,
        1 + int(radius / 10),
    )
    for hub_x in (x - half_wheelbase, x + half_wheelbase):
        draw.ellipse(
            (hub_x - wheel_half_width, y - radius, hub_x + wheel_half_width, y + radius),
            None,
            (30, 30, 32),
            line_width,
        )
        draw.line((hub_x, y, (hub_x + x) / 2, y - 1.7 * radius, x, y), frame_colour, line_width)
    draw.line(
        (x - half_wheelbase / 2, y - 1.3 * radius, x + half_wheelbase / 2, y - 1.4 * radius),
        frame_colour,
        line_width,
    )


def _sample_colour(rng: SeededRandom) -> tuple[int, ...]:
    return tuple(
        round(value)
        for value in sample_cloth_material(rng, rng.sample_weighted(SURFACE_COLOUR_WEIGHTS))[:3]
    )


@cache
def _render_background(index: int) -> Image.Image:
    rng = SeededRandom.from_path("place", index)
    background = Image.new("RGB", (BACKGROUND_WIDTH, BACKGROUND_HEIGHT), _sample_colour(rng))
    draw = ImageDraw.Draw(background)
    horizon = rng.randint(0, 135)
    for _ in range(rng.choice((0, 3, 8, 20))):  # doors, windows, signs and bushes
        x, y = rng.randrange(BACKGROUND_WIDTH), rng.randint(-40, horizon)
        draw_shape = draw.rectangle if rng.sample_bernoulli(0.75) else draw.ellipse
        draw_shape((x, y, x + rng.randint(2, 50), y + rng.randint(4, 110)), _sample_colour(rng))
    floor_colour, slope = _sample_colour(rng), rng.sample_symmetric(15)
    edge = [(0, horizon - slope), (BACKGROUND_WIDTH, horizon + slope)]
    draw.polygon(
        [*edge, (BACKGROUND_WIDTH, BACKGROUND_HEIGHT), (0, BACKGROUND_HEIGHT)], floor_colour
    )
    for _ in range(rng.randrange(3)):  # kerbs, steps, tiles and boards
        brightness, slant = rng.uniform(0.65, 1.3), rng.sample_symmetric(rng.choice((25, 400)))
        colour = tuple(round(brightness * value) for value in floor_colour)
        line_mask = Image.new("1", background.size)
        for y in range(-400, 600, rng.randint(6, 60)):
            ImageDraw.Draw(line_mask).line((0, y - slant, BACKGROUND_WIDTH, y + slant), 1, 2)
        line_mask.paste(0, (0, 0, BACKGROUND_WIDTH, horizon + 10))
        background.paste(colour, mask=line_mask)
    for _ in range(rng.choice((0, 0, 0, 4, 25))):
        x, y_position = rng.randrange(BACKGROUND_WIDTH), horizon + rng.sample_symmetric(25)
        draw_bicycle(background, rng, x, y_position, rng.uniform(7, 18))
    noise = sum(
        rng.uniform(0, max_amplitude)
        * rng.sample_noise(BACKGROUND_HEIGHT, BACKGROUND_WIDTH, (size, size))
        for size, max_amplitude in ((2, 0.07), (6, 0.09), (40, 0.16))
    )
    textured = np.asarray(background) * (1 + np.asarray(noise))[..., None]
    return Image.fromarray(textured.clip(0, 255).astype(np.uint8))
