"""A generated identity, with unlimited images and descriptions."""

from collections.abc import Sequence
from functools import cache, cached_property

from PIL import Image

from reid_sdk.preprocessing.modality import MODALITIES, Modality
from reid_train.generate import cameras, scenes, sketches
from reid_train.generate.appearance import sample_appearance
from reid_train.generate.assembly import build_figure
from reid_train.generate.descriptions import generate_description
from reid_train.generate.mesh import Figure
from reid_train.generate.poses import ACTIVITY_WEIGHTS
from reid_train.generate.rendering import HEIGHT, WIDTH, render_figure
from reid_train.utils.rng import SeededRandom

BYSTANDER_COUNT = 400


class GeneratedPerson:
    """A person that is fully determined by `seed` and `index`."""

    modalities = MODALITIES

    def __init__(self, seed: int | str, index: int) -> None:
        self._rng = SeededRandom.from_path(seed, "person", index)
        self.appearance = sample_appearance(self._rng)

    @cached_property
    def figure(self) -> Figure:
        """The clothed mesh, built on first use."""
        return build_figure(self.appearance, self._rng)

    def sample_description(self, rng: SeededRandom) -> str:
        """Return a random English description."""
        return generate_description(self.appearance, rng)

    def sample_images(
        self, views: Sequence[Modality], rng: SeededRandom
    ) -> list[tuple[Image.Image, Modality]]:
        """Render an image for each modality in `views`, and return it with that modality."""
        return [(self.render_image(modality, rng), modality) for modality in views]

    def render_image(self, modality: Modality, rng: SeededRandom) -> Image.Image:
        """Render a 64×128 crop, or a larger sketch, with random pose, scene and camera."""
        if modality == "sketch":
            return self._render_sketch(rng)
        sensor = "colour"
        if modality != "visible":
            sensor = rng.sample_weighted(cameras.INFRARED_SENSOR_WEIGHTS)
        return cameras.simulate_camera(self._render_scene(sensor, rng), sensor, rng)

    def _render_sketch(self, rng: SeededRandom) -> Image.Image:
        wrinkle_strength = rng.uniform(1, 2.8)  # artists exaggerate wrinkles
        style = rng.sample_weighted(sketches.STYLE_WEIGHTS)
        # The other styles would turn noise and background clutter into dense strokes.
        is_pencil = style is sketches.render_pencil
        if rng.sample_bernoulli(0.9 if is_pencil else 0.6):
            scene = self._render_scene("colour", rng, wrinkle_strength)
            if rng.sample_bernoulli(0.9 if is_pencil else 0.3):
                scene = cameras.simulate_camera(scene, "colour", rng)
            drawing = sketches.render_sketch(scene, rng, style)
        else:
            foreground = self._render_foreground("colour", "walking", rng, wrinkle_strength)
            scene = Image.alpha_composite(Image.new("RGBA", foreground.size, "white"), foreground)
            drawing = sketches.render_sketch(scene, rng, style, foreground.getchannel("A"))
        return sketches.simulate_paper(drawing, rng) if rng.sample_bernoulli(0.08) else drawing

    def _render_foreground(
        self, sensor: str, activity: str, rng: SeededRandom, wrinkle_strength: float = 1
    ) -> Image.Image:
        palette = cameras.compute_palette(self.figure.materials, sensor, rng)
        return render_figure(self.figure, palette, activity, rng, wrinkle_strength)

    def _render_scene(
        self, sensor: str, rng: SeededRandom, wrinkle_strength: float = 1
    ) -> Image.Image:
        activity = rng.sample_weighted(ACTIVITY_WEIGHTS)
        foreground = self._render_foreground(sensor, activity, rng, wrinkle_strength)
        scene = scenes.sample_background(rng)
        for _ in range(rng.sample_weighted({0: 72, 1: 22, 2: 6})):
            _add_bystander(
                scene, rng, x_offset=rng.uniform(0.3, 0.7), y_offset=rng.uniform(-0.25, 0.03)
            )
        if sensor == "thermal":
            scene = cameras.apply_thermal_background(scene, rng)
        if activity == "cycling":
            scenes.draw_bicycle(scene, rng, WIDTH / 2, 0.92 * HEIGHT, radius=24)
        scene.paste(foreground, mask=foreground)
        if rng.sample_bernoulli(0.12):
            scenes.add_occluder(scene, rng)
        elif rng.sample_bernoulli(0.05):
            _add_bystander(
                scene, rng, x_offset=rng.uniform(0.45, 0.7), y_offset=rng.uniform(0.05, 0.5)
            )
        return scene


def _add_bystander(scene: Image.Image, rng: SeededRandom, x_offset: float, y_offset: float) -> None:
    """Paste another person. Offsets are fractions of the image's width and height."""
    bystander = _render_bystander(rng.randrange(BYSTANDER_COUNT))
    position = round(rng.choice((-1, 1)) * x_offset * WIDTH), round(y_offset * HEIGHT)
    scene.paste(bystander, position, bystander)


@cache
def _render_bystander(index: int) -> Image.Image:
    rng = SeededRandom.from_path("bystander", index)
    return GeneratedPerson("bystander", index)._render_foreground("colour", "walking", rng)
