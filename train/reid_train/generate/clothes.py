"""Clothes and shoes. Transparent texels (index 0) define sleeve lengths, hems and necklines."""

import numpy as np

from reid_train.generate.accessories import add_head_covering
from reid_train.generate.appearance import HOODED_TOPS, SHOE_COLOUR_WEIGHTS, Appearance, Item
from reid_train.generate.bodies import Bone
from reid_train.generate.materials import (
    RETROREFLECTIVE_MATERIAL,
    sample_cloth_material,
    sample_fluorescent_material,
)
from reid_train.generate.mesh import (
    RING_VERTEX_COUNT,
    create_rounded_box,
    create_surface_of_revolution,
)
from reid_train.generate.mesh_builder import MeshBuilder
from reid_train.generate.textures import BACK_DISTANCE, FRONT_DISTANCE, Fabric, U, V
from reid_train.utils.rng import SeededRandom

EXTRA_THICKNESS = {
    "sweater": 0.006, "cardigan": 0.006, "hoodie": 0.012, "jacket": 0.014, "coat": 0.02,
    "puffer": 0.032, "robe": 0.012,
}  # fmt: skip
COLLARED_TOPS = ("polo", "shirt", "jacket", "coat", "puffer")
SKIRT_LENGTH_RANGES = {
    "dress": (0.45, 1),
    "coat": (0.35, 0.6),
    "cardigan": (0.35, 0.6),
    "robe": (0.92, 1),
}


def add_top(builder: MeshBuilder, appearance: Appearance, rng: SeededRandom) -> float:
    """Add the top with its sleeves, hood and skirt, and return its thickness in metres."""
    top = appearance.top
    fabric = Fabric(builder, top, rng)
    thickness = rng.uniform(0.006, 0.015) + EXTRA_THICKNESS.get(top.kind, 0)
    torso, sleeves = fabric.copy_texture(), fabric.copy_texture()
    _draw_top_details(torso, sleeves, fabric, top, rng)
    if appearance.undershirt:
        opening = rng.uniform(0.025, 0.08)
        torso[opening > FRONT_DISTANCE] = builder.add_material(
            sample_cloth_material(rng, appearance.undershirt.colour)
        )

    is_long = top.kind in SKIRT_LENGTH_RANGES and (
        top.kind != "cardigan" or rng.sample_bernoulli(0.4)
    )
    is_tucked = not is_long and top.kind not in EXTRA_THICKNESS and rng.sample_bernoulli(0.18)
    hem = rng.uniform(0.6, 0.7) if is_tucked else rng.uniform(0.74, 0.95)
    has_low_neckline = top.kind in ("tank top", "dress") or (
        appearance.body.is_female and rng.sample_bernoulli(0.4)
    )
    neckline_depth = rng.uniform(0.08, 0.16) if has_low_neckline else rng.uniform(0.03, 0.08)
    neckline = (0.02 if top.kind in COLLARED_TOPS else 0.06) + neckline_depth * (
        1 - (FRONT_DISTANCE / 0.14) ** 2
    ).clip(0)
    if top.kind in COLLARED_TOPS or rng.sample_bernoulli(0.2):
        torso[neckline + 0.045 > V] = rng.sample_weighted(
            {fabric.seam_index: 2, fabric.secondary_index: 1}
        )
    torso[(neckline > V) | (hem < V)] = 0
    if appearance.sleeves == "none":
        torso[(np.abs(FRONT_DISTANCE - 0.25) < rng.uniform(0.04, 0.11)) & (V < 0.3)] = 0
    builder.add_layer(
        "torso", torso, thickness, flare=0.004 if is_tucked else rng.uniform(0.015, 0.024)
    )

    if appearance.sleeves != "none":
        cuff = rng.uniform(0.17, 0.42) if appearance.sleeves == "short" else 0.86
        if appearance.sleeves == "long" and rng.sample_bernoulli(0.25):  # rolled-up sleeves
            cuff = rng.uniform(0.55, 0.75)
        if rng.sample_bernoulli(0.12):
            sleeves[cuff - 0.06 < V] = fabric.secondary_index
        sleeves[cuff < V] = 0
        builder.add_layer("arms", sleeves, thickness, flare=0.015 * (appearance.sleeves == "short"))
    if appearance.hat and appearance.hat.kind == "hood":
        add_head_covering(builder, fabric.copy_texture(), 0.04)
    elif top.kind == "hoodie" or (top.kind in HOODED_TOPS and rng.sample_bernoulli(0.4)):
        hood_centre = builder.body.joints[Bone.HEAD] + (0, 0.1 + thickness, -0.08)
        builder.add_mesh(
            create_rounded_box(hood_centre, (0.12, 0.06, 0.09), Bone.CHEST), fabric.copy_texture()
        )
    if is_long:
        length = rng.uniform(*SKIRT_LENGTH_RANGES[top.kind])
        _add_skirt(builder, fabric.copy_texture(), length, thickness + 0.012, rng)
    return thickness


def add_vest(builder: MeshBuilder, vest: Item, clearance: float, rng: SeededRandom) -> None:
    """Add a high-visibility vest over a top that is `clearance` metres thick."""
    texture = builder.create_solid_texture(sample_fluorescent_material(rng, vest.colour))
    bands = (np.abs(V - 0.48) < 0.025) | (np.abs(V - 0.62) < 0.025)
    braces = (np.abs(np.minimum(FRONT_DISTANCE, BACK_DISTANCE) - 0.1) < 0.018) & (V < 0.48)
    texture[bands | (braces & rng.sample_bernoulli(0.6))] = builder.add_material(
        RETROREFLECTIVE_MATERIAL
    )
    armholes, neck = (
        (np.abs(FRONT_DISTANCE - 0.25) < 0.08) & (V < 0.35),
        V < 0.3 - 3 * FRONT_DISTANCE,
    )
    texture[armholes | neck | (V < 0.07) | (V > 0.78)] = 0
    builder.add_layer("torso", texture, clearance + 0.004, flare=0.028)


def _draw_top_details(
    torso: np.ndarray, sleeves: np.ndarray, fabric: Fabric, top: Item, rng: SeededRandom
) -> None:
    if top.pattern == "print":
        for side in rng.choice(
            (
                [FRONT_DISTANCE],
                [FRONT_DISTANCE],
                [FRONT_DISTANCE],
                [BACK_DISTANCE],
                [FRONT_DISTANCE, BACK_DISTANCE],
            )
        ):
            fabric.draw_print(torso, side, top=rng.uniform(0.2, 0.33))
    elif top.pattern == "two-tone":
        boundary = rng.uniform(0.22, 0.55)
        band, sides = (
            np.abs(V - boundary) < rng.uniform(0.03, 0.1),
            np.abs(FRONT_DISTANCE - 0.25) < 0.05,
        )
        torso[rng.choice((boundary > V, boundary + 0.1 < V, band, sides, V < 0.16))] = (
            fabric.secondary_index
        )
        if rng.sample_bernoulli(0.6):
            sleeves[:] = fabric.secondary_index
    elif rng.sample_bernoulli(0.25):  # a badge
        torso[(np.abs(U - 0.58) < 0.022) & (np.abs(V - 0.28) < 0.028)] = fabric.secondary_index
    if top.kind == "puffer":
        quilting = V * rng.uniform(6, 12) % 1 < 0.2
        torso[quilting] = sleeves[quilting] = fabric.seam_index
    if top.kind in (*COLLARED_TOPS, "cardigan"):
        torso[(FRONT_DISTANCE < 0.012) & ((0.3 if top.kind == "polo" else 1) > V)] = (
            fabric.seam_index
        )


def add_lower_garment(
    builder: MeshBuilder, lower: Item, is_female: bool, rng: SeededRandom
) -> None:
    """Add trousers, jeans, leggings, shorts or a skirt."""
    fabric = Fabric(builder, lower, rng)
    texture = fabric.copy_texture()
    if lower.kind == "skirt":
        _add_skirt(builder, texture, rng.uniform(0.4, 1.0), 0.008, rng)
        return
    if lower.kind == "shorts":
        hem = rng.uniform(0.33, 0.48) if is_female else rng.uniform(0.46, 0.66)
    else:
        hem = rng.uniform(0.72, 0.9) if rng.sample_bernoulli(0.18) else 1
    if lower.kind != "jeans" and rng.sample_bernoulli(0.12):  # a stripe down the side
        texture[np.abs(U - 0.75) < 0.035] = fabric.secondary_index
    if rng.sample_bernoulli(0.3):  # pockets
        texture[(np.abs(U - 0.9) < 0.06) & (np.abs(V - 0.2) < 0.04)] = fabric.seam_index
    if rng.sample_bernoulli(0.4):
        texture[V < 0.1] = fabric.add_colour(rng.sample_weighted({"black": 3, "brown": 1}))
    texture[(V < 0.04) | (hem < V)] = 0
    flare = 0 if lower.kind == "leggings" else rng.uniform(0.004, 0.022 if is_female else 0.036)
    builder.add_layer("legs", texture, 0.006, flare / hem, wrinkle_scale=1.2)


def _add_skirt(
    builder: MeshBuilder, texture: np.ndarray, length: float, thickness: float, rng: SeededRandom
) -> None:
    """Add a cone from the waist. `length` is 0.6 at the knee and 1 at the ankle."""
    waist, waist_size = builder.body.compute_bounding_box("torso", 0.56, 0.66)
    hips, hip_size = builder.body.compute_bounding_box("torso", 0.75, 0.95)
    ankle = builder.body.joints[Bone.FOOT_L, 2]
    hem = np.array([0, hips[1], waist[2] + (0.15 + 0.85 * length**1.6) * (ankle - waist[2])])
    flare = np.array([1, 1.5]) * rng.uniform(0.02, 0.09) * (0.4 + length)
    centres = np.stack([waist, (waist + hips) / 2, hips, (hips + hem) / 2, hem])
    hip_radii = hip_size[:2] + 0.012
    radii = np.stack(
        [waist_size[:2], hip_radii * 0.96, hip_radii, hip_radii + flare / 2, hip_radii + flare]
    )
    mesh = create_surface_of_revolution(centres, radii + thickness, Bone.PELVIS, squareness=1.15)
    thigh_weights = np.repeat(
        [0, 0, 0.3, 0.75, 0.8], RING_VERTEX_COUNT
    )  # the hem follows the nearer thigh
    left_weights = (0.5 + 5 * mesh.vertices[:, 0]).clip(0, 1)
    mesh.weights[:, Bone.PELVIS] = 1 - thigh_weights
    mesh.weights[:, Bone.THIGH_L] = thigh_weights * left_weights
    mesh.weights[:, Bone.THIGH_R] = thigh_weights * (1 - left_weights)
    builder.add_mesh(mesh, texture, wrinkle_scale=1.4)


def add_shoes(builder: MeshBuilder, shoes: Item, rng: SeededRandom) -> None:
    """Add shoes, with boot shafts or optional socks."""
    material = sample_cloth_material(rng, shoes.colour)
    texture = builder.create_solid_texture(material)
    if shoes.kind == "sandals":
        texture[(V < 0.8) & (V * 3 % 1 > 0.35)] = 0
    elif shoes.kind == "trainers":
        sole = sample_cloth_material(rng, rng.sample_weighted(SHOE_COLOUR_WEIGHTS | {"white": 60}))
        texture[V > 0.78] = builder.add_material(sole)
    builder.add_layer(
        "feet", texture, 0.004 if shoes.kind == "sandals" else 0.013, wrinkle_scale=0.5
    )
    if shoes.kind == "boots":
        shaft = builder.create_solid_texture(material) * (rng.uniform(0.68, 0.9) < V)
        builder.add_layer("legs", shaft, 0.018)
    elif shoes.kind != "sandals" and rng.sample_bernoulli(0.3):
        socks = builder.create_solid_texture(
            sample_cloth_material(rng, rng.sample_weighted(SHOE_COLOUR_WEIGHTS))
        )
        builder.add_layer("legs", socks * (rng.uniform(0.86, 0.95) < V), 0.003)
