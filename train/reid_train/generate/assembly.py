"""Assembly of a clothed figure from an appearance."""

from reid_train.generate import accessories, clothes, materials
from reid_train.generate.appearance import Appearance
from reid_train.generate.mesh import Figure
from reid_train.generate.mesh_builder import MeshBuilder
from reid_train.utils.rng import SeededRandom


def build_figure(appearance: Appearance, rng: SeededRandom) -> Figure:
    """Build the mesh, sampling the shades and dimensions that `appearance` leaves open."""
    builder = MeshBuilder(appearance.body)
    skin = materials.sample_skin_material(rng, appearance.skin_tone)
    skin_texture = builder.create_solid_texture(skin)
    for region_name in ("torso", "arms", "legs", "feet"):
        builder.add_layer(region_name, skin_texture, 0, wrinkle_scale=0.2)
    accessories.add_face(builder, skin, appearance.has_glasses)
    clothes.add_shoes(builder, appearance.shoes, rng)
    if appearance.lower:
        clothes.add_lower_garment(builder, appearance.lower, appearance.body.is_female, rng)
    clearance = clothes.add_top(builder, appearance, rng)
    if appearance.vest:
        clothes.add_vest(builder, appearance.vest, clearance, rng)
    if appearance.has_visible_hair:
        accessories.add_hair(builder, appearance.hair, clearance, rng)
    if appearance.hat and appearance.hat.kind != "hood":  # add_top adds a hood
        accessories.add_hat(builder, appearance.hat, clearance, rng)
    if appearance.scarf:
        accessories.add_scarf(builder, appearance.scarf, clearance, rng)
    for bag in appearance.bags:
        accessories.add_bag(builder, bag, clearance, rng)
    return builder.build_figure()
