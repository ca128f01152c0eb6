"""Faces, hair, hats, scarves and bags.

Each function adds geometry to a `MeshBuilder`. `clearance` is the top's thickness in metres.
"""

import numpy as np

from reid_train.generate import materials
from reid_train.generate.appearance import Item
from reid_train.generate.bodies import Bone
from reid_train.generate.materials import Material, darken_material
from reid_train.generate.mesh import create_rounded_box
from reid_train.generate.mesh_builder import MeshBuilder
from reid_train.generate.textures import BACK_DISTANCE, FRONT_DISTANCE, Fabric, U, V
from reid_train.utils.rng import SeededRandom


def add_face(builder: MeshBuilder, skin: Material, has_glasses: bool) -> None:
    """Add the head's skin, with eyes, a mouth and optional glasses."""
    face = builder.create_solid_texture(skin)
    eye_mask = (np.abs(FRONT_DISTANCE - 0.06) < 0.03) & (np.abs(V - 0.43) < 0.04)
    face[eye_mask] = builder.add_material(darken_material(skin, 0.5))
    mouth_mask = (FRONT_DISTANCE < 0.04) & (np.abs(V - 0.71) < 0.02)
    face[mouth_mask] = builder.add_material(darken_material(skin, 0.75))
    if has_glasses:
        glasses_mask = (FRONT_DISTANCE < 0.24) & (np.abs(V - 0.42) < 0.03)
        face[glasses_mask] = builder.add_material(darken_material(skin, 0.25))
    builder.add_layer("head", face, 0, wrinkle_scale=0.2)


def add_hair(builder: MeshBuilder, hair: Item, clearance: float, rng: SeededRandom) -> None:
    """Add a scalp layer, and the extra meshes of the hair style."""
    if hair.kind == "bald":
        return
    texture = builder.create_solid_texture(materials.sample_hair_material(rng, hair.colour))
    is_loose = hair.kind in ("bob", "long")
    fringe = rng.uniform(0.18, 0.36)
    hairline = np.interp(
        FRONT_DISTANCE,
        (0.1, 0.17, 0.28, 0.4),
        (fringe, 0.8, 0.9, 0.9) if is_loose else (fringe, 0.4, 0.48, rng.uniform(0.62, 0.75)),
    )
    thickness = rng.uniform(0.012, 0.025) if is_loose else rng.uniform(0.005, 0.02)
    builder.add_layer("head", texture * (hairline > V), thickness, wrinkle_scale=1.5)

    head_centre, region_half_size = builder.body.compute_bounding_box("head", 0, 0.6)

    def add_hair_mesh(x: float, y: float, z: float, half_size: tuple[float, float, float]) -> None:
        bone = Bone.CHEST if hair.kind == "long" else Bone.HEAD
        builder.add_mesh(
            create_rounded_box(head_centre + np.array([x, y, z]), half_size, bone), texture, 1.8
        )

    if hair.kind == "bob":
        add_hair_mesh(0, 0.04, -0.06, (region_half_size[0] + 0.025, 0.085, rng.uniform(0.08, 0.11)))
    elif hair.kind == "long":
        half_length = rng.uniform(0.14, 0.25)
        add_hair_mesh(
            0, 0.085 + clearance, 0.02 - half_length, (rng.uniform(0.09, 0.125), 0.07, half_length)
        )
        for side in (-1, 1) if rng.sample_bernoulli(0.6) else ():
            add_hair_mesh(
                side * 0.08,
                -0.025 - clearance,
                -0.85 * half_length,
                (0.032, 0.06, 0.8 * half_length),
            )
    elif hair.kind == "ponytail":
        half_length = rng.uniform(0.08, 0.17)
        add_hair_mesh(0, region_half_size[1] + 0.035, 0.02 - half_length, (0.04, 0.04, half_length))
    elif hair.kind == "bun":
        add_hair_mesh(0, region_half_size[1] + 0.01, rng.uniform(-0.02, 0.06), (0.05, 0.05, 0.045))


def add_hat(builder: MeshBuilder, hat: Item, clearance: float, rng: SeededRandom) -> None:
    """Add a cap, hat, beanie, helmet or headscarf."""
    texture = builder.create_solid_texture(materials.sample_cloth_material(rng, hat.colour))
    if hat.kind == "headscarf":
        add_head_covering(builder, texture, 0.014)
        shawl = texture * (rng.uniform(0.14, 0.35) > V)
        builder.add_layer("torso", shawl, clearance + 0.012, flare=0.028)
        return
    thickness = 0.045 if hat.kind == "helmet" else 0.028
    builder.add_layer(
        "head",
        texture * (0.3 + (0.6 if hat.kind == "beanie" else 0.35) * FRONT_DISTANCE > V),
        thickness,
    )
    head_centre, region_half_size = builder.body.compute_bounding_box("head", 0.2, 0.4)
    if hat.kind == "cap":
        visor_centre = head_centre - (0, region_half_size[1] + 0.03, 0)
        builder.add_mesh(create_rounded_box(visor_centre, (0.08, 0.07, 0.012), Bone.HEAD), texture)
    elif hat.kind == "hat":
        builder.add_mesh(create_rounded_box(head_centre, (0.16, 0.17, 0.015), Bone.HEAD), texture)


def add_head_covering(builder: MeshBuilder, texture: np.ndarray, thickness: float) -> None:
    """Cover the head, except the face, at `thickness` metres from the skin."""
    face = (FRONT_DISTANCE < 0.15) & (V > 0.28) & (V < 0.82)
    builder.add_layer("head", texture * ~face, thickness)


def add_scarf(builder: MeshBuilder, scarf: Item, clearance: float, rng: SeededRandom) -> None:
    """Add a scarf around the neck, with its ends on the chest."""
    texture = builder.create_solid_texture(materials.sample_cloth_material(rng, scarf.colour))
    end_mask = (np.abs(U - rng.uniform(0.44, 0.56)) < 0.045) & (rng.uniform(0.1, 0.65) > V)
    builder.add_layer("torso", texture * (end_mask | (V < 0.11)), clearance + 0.02, flare=0.028)


def add_bag(builder: MeshBuilder, bag: Item, clearance: float, rng: SeededRandom) -> None:
    """Add a backpack, shoulder bag or handbag, with its straps."""
    fabric = Fabric(builder, bag, rng)
    texture = fabric.copy_texture()
    if bag.pattern == "print":
        fabric.draw_print(texture, BACK_DISTANCE, top=rng.uniform(0.3, 0.5))
    elif bag.pattern == "two-tone":
        texture[rng.choice((V > 0.55, V < 0.35, BACK_DISTANCE > 0.14))] = fabric.secondary_index
    texture[np.abs(V - rng.uniform(0.3, 0.6)) < 0.02] = fabric.seam_index

    if bag.kind == "backpack":
        chest, region_half_size = builder.body.compute_bounding_box("torso", 0.2, 0.6)
        half_size = rng.uniform(0.12, 0.17), rng.uniform(0.06, 0.11), rng.uniform(0.17, 0.25)
        centre = chest + np.array(
            [0, region_half_size[1] + 0.7 * half_size[1], rng.uniform(-0.09, 0)]
        )
        bone = Bone.CHEST
        midline_distance = np.minimum(FRONT_DISTANCE, BACK_DISTANCE)
        strap_mask = (np.abs(midline_distance - 0.11 - 0.2 * (V - 0.2).clip(0)) < 0.02) & (V < 0.5)
        strap_mask |= (np.abs(V - 0.1) < 0.018) & (np.abs(FRONT_DISTANCE - 0.25) < 0.14)
        strap_mask &= V > 0.08
    elif bag.kind == "shoulder bag":
        hips, region_half_size = builder.body.compute_bounding_box("torso", 0.6, 0.9)
        side = rng.choice((-1, 1))
        half_size = rng.uniform(0.04, 0.07), rng.uniform(0.09, 0.17), rng.uniform(0.08, 0.16)
        centre = hips + np.array(
            [
                side * (region_half_size[0] + half_size[0]),
                rng.sample_symmetric(0.08),
                rng.sample_symmetric(0.07),
            ]
        )
        bone = Bone.PELVIS
        lateral_position = side * np.sin(2 * np.pi * (U - 0.5))
        strap_position = np.interp(
            V, (0.1, 0.7), (-0.7, 1) if rng.sample_bernoulli(0.6) else (0.7, 1)
        )
        strap_mask = (np.abs(lateral_position - strap_position) < 0.11) & (V > 0.08) & (V < 0.72)
    else:
        half_size = rng.uniform(0.04, 0.08), rng.uniform(0.1, 0.19), rng.uniform(0.1, 0.18)
        centre = builder.body.joints[Bone.GRIP] - (0.03, 0, 0.12 + half_size[2])
        bone, strap_mask = Bone.GRIP, None
    if strap_mask is not None:
        builder.add_layer(
            "torso", strap_mask * np.uint8(fabric.primary_index), clearance + 0.006, flare=0.028
        )
    builder.add_mesh(create_rounded_box(centre, half_size, bone), texture)
