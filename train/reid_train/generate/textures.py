"""Fabric textures: stripes, checks, patterns and prints. A texel is a material index."""

import numpy as np

from reid_train.generate.appearance import EQUAL_COLOUR_WEIGHTS, Item
from reid_train.generate.materials import Material, darken_material, sample_cloth_material
from reid_train.generate.mesh_builder import MeshBuilder
from reid_train.generate.raster import TEXTURE_SIZE
from reid_train.utils.rng import SeededRandom

V, U = (np.indices((TEXTURE_SIZE, TEXTURE_SIZE), np.float32) + 0.5) / TEXTURE_SIZE
FRONT_DISTANCE = np.abs(U - 0.5)  # 0 at the middle of the front, 0.25 at the sides, 0.5 at the back
BACK_DISTANCE = 0.5 - FRONT_DISTANCE


class Fabric:
    """The materials and the pattern of one garment."""

    def __init__(self, builder: MeshBuilder, item: Item, rng: SeededRandom) -> None:
        self._builder, self._rng = builder, rng
        self._material = sample_cloth_material(rng, item.colour)
        self.primary_index = builder.add_material(self._material)
        self.seam_index = builder.add_material(
            darken_material(self._material, rng.uniform(0.6, 0.85))
        )
        self.secondary_index = self.add_colour(item.secondary_colour)
        self._texture = self._generate_pattern(item.pattern)

    def copy_texture(self) -> np.ndarray:
        """Return a copy of the pattern, for one part of the garment."""
        return self._texture.copy()

    def add_colour(self, colour: str) -> int:
        """Register another colour with the same thermal value, and return its material index."""
        material: Material = sample_cloth_material(self._rng, colour)._replace(
            thermal=self._material.thermal
        )
        return self._builder.add_material(material)

    def draw_print(self, texture: np.ndarray, side_distance: np.ndarray, top: float) -> None:
        """Draw a graphic, lettering or a block on `texture`, in place.

        Args:
            texture: Material indices.
            side_distance: `FRONT_DISTANCE` or `BACK_DISTANCE`, which selects the side.
            top: The v coordinate of the print's top edge.
        """
        rng = self._rng
        half_width, height = rng.uniform(0.05, 0.13), rng.uniform(0.07, 0.36)
        horizontal = side_distance / half_width
        vertical = np.abs(V - top - height / 2) / (height / 2)
        mask = (
            horizontal**2 + vertical**2 < 1.1
            if rng.sample_bernoulli(0.4)
            else np.maximum(horizontal, vertical) < 1
        )
        style = rng.sample_weighted({"lettering": 4, "picture": 5, "block": 1})
        if style == "lettering":
            lines = (V - top) % rng.uniform(0.08, 0.14) < 0.06
            mask &= lines & (rng.sample_noise(TEXTURE_SIZE, TEXTURE_SIZE, (3, 1)) > -0.5)
        elif style == "picture":
            mask &= rng.sample_noise(TEXTURE_SIZE, TEXTURE_SIZE, (4, 3)) > rng.uniform(-1.2, 0)
        texture[mask] = self.secondary_index
        for _ in range(rng.randrange(3) if style != "lettering" else 0):
            patches = rng.sample_noise(TEXTURE_SIZE, TEXTURE_SIZE, (6, 4)) > 0.4
            texture[mask & patches] = self.add_colour(rng.sample_weighted(EQUAL_COLOUR_WEIGHTS))

    def _generate_pattern(self, pattern: str) -> np.ndarray:
        rng = self._rng
        texture = np.full((TEXTURE_SIZE, TEXTURE_SIZE), self.primary_index, np.uint8)
        if pattern == "striped":
            coordinate = V if rng.sample_bernoulli(0.82) else U
            repeat_count = rng.choice((4, 5, 6, 8, 10, 13, 16, 21))
            texture[coordinate * repeat_count % 1 < rng.uniform(0.2, 0.5)] = self.secondary_index
            if rng.sample_bernoulli(0.25):
                texture[(coordinate * repeat_count / 2 + 0.3) % 1 < 0.15] = self.add_colour(
                    rng.sample_weighted(EQUAL_COLOUR_WEIGHTS)
                )
        elif pattern == "checked":
            repeat_count = rng.choice((6, 8, 11, 16))
            rows, columns = V * repeat_count % 1 < 0.4, U * repeat_count % 1 < 0.4
            texture[rows | columns] = rng.choice((self.seam_index, self.secondary_index))
            texture[rows & columns] = self.secondary_index
        elif pattern == "patterned" and rng.sample_bernoulli(0.25):
            repeat_count = rng.choice((8, 11, 16))
            dot_mask = (V * repeat_count % 1 < 0.4) & (U * repeat_count % 1 < 0.4)
            texture[dot_mask] = self.secondary_index
        elif pattern == "patterned":
            cell_size = rng.choice((2, 3, 5))
            third_index = self.add_colour(rng.sample_weighted(EQUAL_COLOUR_WEIGHTS))
            for material_index in (self.secondary_index, third_index)[: rng.randint(1, 2)]:
                noise = rng.sample_noise(TEXTURE_SIZE, TEXTURE_SIZE, (cell_size, cell_size))
                texture[noise > rng.uniform(0.3, 1)] = material_index
        return texture
