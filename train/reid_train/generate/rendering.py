"""Rendering of a figure with random pose, lighting and bounding box, without a background."""

from math import pi, radians

import numpy as np
from PIL import Image

from reid_train.generate import raster
from reid_train.generate.mesh import Figure
from reid_train.generate.poses import compute_bone_translations, create_rotation_matrix, sample_pose
from reid_train.generate.raster import SUPERSAMPLING, TEXTURE_SIZE
from reid_train.utils.rng import SeededRandom

WIDTH, HEIGHT = 64, 128


def render_figure(
    figure: Figure, palette: np.ndarray, activity: str, rng: SeededRandom, wrinkle_strength: float
) -> Image.Image:
    """Render one view of a figure.

    Args:
        figure: The clothed mesh.
        palette: The RGB colour of each of its materials, of shape (materials, 3).
        activity: A key of `poses.ACTIVITY_WEIGHTS`.
        rng: The source of randomness.
        wrinkle_strength: Multiplies the amplitude of wrinkle shading.

    Returns:
        An RGBA image of WIDTH × HEIGHT pixels.
    """
    mesh = figure.mesh
    rotations = _sample_view_rotation(rng) @ sample_pose(rng, activity)
    points = raster.apply_skinning(
        mesh.vertices, mesh.weights, rotations, compute_bone_translations(figure.joints, rotations)
    )
    normals = raster.apply_skinning(
        mesh.normals, mesh.weights, rotations, np.zeros_like(figure.joints)
    )
    vertical_wrinkles = rng.sample_noise(TEXTURE_SIZE, TEXTURE_SIZE, (9, 3))
    horizontal_wrinkles = rng.sample_noise(TEXTURE_SIZE, TEXTURE_SIZE, (4, 6))
    wrinkle_map = vertical_wrinkles + 0.6 * horizontal_wrinkles
    material, brightness, depth = raster.rasterize_mesh(
        _project_to_crop(points, rng),
        _compute_lighting(normals, rng),
        mesh.faces,
        mesh.uv,
        figure.face_textures,
        figure.textures,
        figure.wrinkle_scale,
        wrinkle_map * (wrinkle_strength * rng.uniform(0.03, 0.085)),
        HEIGHT * SUPERSAMPLING,
        WIDTH * SUPERSAMPLING,
    )
    occlusion = rng.uniform(0.1, 0.35)
    return Image.fromarray(raster.shade_pixels(material, brightness, depth, palette, occlusion))


def _sample_view_rotation(rng: SeededRandom) -> np.ndarray:
    """Sample a heading for the body, and a downward pitch for a camera that faces +y."""
    elevation = radians(rng.uniform(20, 48) if rng.sample_bernoulli(0.2) else rng.uniform(0, 20))
    camera = np.array(create_rotation_matrix(-elevation, rng.gauss(0, 0.03)), np.float32)
    return camera @ np.array(create_rotation_matrix(yaw=rng.uniform(0, 2 * pi)), np.float32)


def _compute_lighting(normals: np.ndarray, rng: SeededRandom) -> np.ndarray:
    light_direction = np.array(
        [rng.sample_symmetric(1), rng.uniform(-1, 0.1), rng.uniform(0.3, 1)], np.float32
    )
    strength = rng.uniform(0.15, 0.55)
    diffuse: np.ndarray = (normals @ (light_direction / np.linalg.norm(light_direction))).clip(0)
    brightness: np.ndarray = 0.9 - 0.6 * strength + strength * diffuse - 0.1 * normals[:, 1]
    return brightness


def _project_to_crop(points: np.ndarray, rng: SeededRandom) -> np.ndarray:
    """Project to sample coordinates in a loose, tight or truncating bounding box."""
    x, depth, z = points.T
    perspective_scale = 1 / (1 + depth / rng.choice((2.5, 4, 8, 15)))
    x, y = x * perspective_scale, -z * perspective_scale
    left, right, top, bottom = x.min(), x.max(), y.min(), y.max()
    body_height = bottom - top
    if rng.sample_bernoulli(0.09):
        bottom -= body_height * rng.uniform(0.1, 0.45)
    elif rng.sample_bernoulli(0.03):
        top += body_height * rng.uniform(0.1, 0.3)
    is_tight = rng.sample_bernoulli(0.3)
    max_margin = 0.05 if is_tight else 0.13
    top -= body_height * rng.triangular(-0.04, max_margin, 0.015)
    bottom += body_height * rng.triangular(-0.06, max_margin, 0.02)
    if is_tight:
        box_width = (right - left) * rng.uniform(0.95, 1.4)
    else:
        box_width = (bottom - top) * rng.uniform(0.38, 0.52)
    left = (left + right - box_width) / 2 + box_width * rng.gauss(0, 0.06)
    if rng.sample_bernoulli(0.06):  # partly outside the frame
        left += box_width * rng.choice((-1, 1)) * rng.uniform(0.2, 0.5)
    columns = (x - left) * (WIDTH * SUPERSAMPLING / box_width)
    rows = (y - top) * (HEIGHT * SUPERSAMPLING / (bottom - top))
    return np.stack([columns, rows, depth], axis=1)
