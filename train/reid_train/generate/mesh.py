"""Skinned, textured triangle meshes, and primitive shapes."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from reid_train.generate.bodies import Bone
from reid_train.generate.raster import compute_vertex_normals

RING_VERTEX_COUNT = 12


@dataclass(frozen=True)
class Mesh:
    """A triangle mesh with skinning weights and texture coordinates."""

    vertices: np.ndarray  # (vertices, 3)
    normals: np.ndarray  # (vertices, 3)
    weights: np.ndarray  # (vertices, bones)
    faces: np.ndarray  # (faces, 3)
    uv: np.ndarray  # (faces, 3, 2)


@dataclass(frozen=True)
class Figure:
    """A clothed person in the rest pose, ready to render."""

    joints: np.ndarray  # (bones, 3)
    mesh: Mesh
    face_textures: np.ndarray  # (faces,)
    textures: np.ndarray  # (textures, size, size), indices into `materials`; 0 is transparent
    wrinkle_scale: np.ndarray  # (textures,), the wrinkle amplitude of each
    materials: np.ndarray  # (materials, 5)


def create_surface_of_revolution(
    centres: np.ndarray, radii: np.ndarray, bone: Bone, squareness: float = 1.0
) -> Mesh:
    """Create a surface through horizontal rings, rigidly bound to `bone`.

    Args:
        centres: Shape (rings, 3), from top to bottom.
        radii: Shape (rings, 2), along x and y.
        bone: The bone that moves the surface.
        squareness: 1 gives ellipses; larger values approach rectangles.
    """
    angle = np.linspace(-np.pi, np.pi, RING_VERTEX_COUNT, endpoint=False)
    circle = np.stack([np.sin(angle), -np.cos(angle)], axis=1)
    outline = np.sign(circle) * np.abs(circle) ** (1 / squareness)
    rings = np.repeat(centres[:, None], RING_VERTEX_COUNT, axis=1).astype(np.float32)
    rings[..., :2] += radii[:, None] * outline
    vertices = rings.reshape(-1, 3)
    faces, uv = _triangulate_grid(len(centres))
    weights = np.zeros((len(vertices), len(Bone)), np.float32)
    weights[:, bone] = 1
    return Mesh(vertices, compute_vertex_normals(vertices, faces), weights, faces, uv)


def create_rounded_box(
    centre: np.ndarray, half_size: tuple[float, float, float], bone: Bone
) -> Mesh:
    """Create a box with rounded edges, rigidly bound to `bone`. Lengths are in metres."""
    heights = np.array([1, 0.92, 0.6, 0, -0.6, -0.92, -1])
    radius_scales = np.array([0, 0.6, 0.92, 1, 1, 0.8, 0])
    centres = centre + np.outer(heights, (0, 0, half_size[2]))
    return create_surface_of_revolution(
        centres, np.outer(radius_scales, half_size[:2]), bone, squareness=1.5
    )


@cache
def _triangulate_grid(ring_count: int) -> tuple[np.ndarray, np.ndarray]:
    cells = np.mgrid[: ring_count - 1, :RING_VERTEX_COUNT].reshape(2, -1).T
    triangles = np.array([[(0, 0), (1, 0), (1, 1)], [(0, 0), (1, 1), (0, 1)]])
    row, column = (cells[:, None, None] + triangles).reshape(-1, 3, 2).transpose(2, 0, 1)
    uv = np.stack([column / RING_VERTEX_COUNT, row / (ring_count - 1)], axis=-1)
    return (row * RING_VERTEX_COUNT + column % RING_VERTEX_COUNT).astype(np.int32), uv.astype(
        np.float32
    )
