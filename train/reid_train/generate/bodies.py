"""The bank of body meshes, built by scripts/build_body_bank.py.

Lengths are in metres. z is up, a body faces -y, and +x is its left.
"""

from dataclasses import dataclass
from enum import IntEnum
from functools import cache
from pathlib import Path

import numpy as np

from reid_train.generate.raster import compute_vertex_normals

BODY_BANK_PATH = Path(__file__).with_name("bodies.npz")
REGION_NAMES = ("head", "torso", "arms", "legs", "feet")


class Bone(IntEnum):
    """The bones of the rig. A parent's index is lower than its children's."""

    PELVIS = 0
    CHEST = 1
    HEAD = 2
    ARM_L = 3
    FOREARM_L = 4
    ARM_R = 5
    FOREARM_R = 6
    GRIP = 7  # follows the right hand without rotating, so that a held bag stays vertical
    THIGH_L = 8
    SHIN_L = 9
    FOOT_L = 10
    THIGH_R = 11
    SHIN_R = 12
    FOOT_R = 13


PARENT_BONES = np.array([0, 0, 1, 1, 3, 1, 5, 6, 0, 8, 9, 0, 11, 12])


@dataclass(frozen=True)
class Region:
    """A part of the body mesh, with its own vertices and texture coordinates."""

    vertex_indices: np.ndarray  # (vertices,) indices into the body
    faces: np.ndarray  # (faces, 3) indices into `members`
    uv: np.ndarray  # (faces, 3, 2); u = 0.5 in front, v = 0 at the top
    v: np.ndarray  # (vertices,)
    weights: np.ndarray  # (vertices, bones)


@dataclass(frozen=True)
class Body:
    """A body in its rest pose."""

    joints: np.ndarray  # (bones, 3)
    vertices: np.ndarray  # (vertices, 3)
    normals: np.ndarray  # (vertices, 3)
    is_female: bool
    is_child: bool

    def compute_bounding_box(
        self, name: str, top: float, bottom: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the centre and half-size, both (3,), of a region's vertices with v in a range."""
        region = load_region(name)
        points = self.vertices[region.vertex_indices[(region.v >= top) & (region.v <= bottom)]]
        minimum, maximum = points.min(0), points.max(0)
        return (minimum + maximum) / 2, (maximum - minimum) / 2


@cache
def load_body_bank() -> dict[str, np.ndarray]:
    """Return the arrays in `BODY_BANK_PATH`, by name."""
    with np.load(BODY_BANK_PATH) as arrays:
        return dict(arrays)


@cache
def load_region(name: str) -> Region:
    """Return one of the regions in `REGION_NAMES`. All bodies share its topology."""
    vertex_indices, faces = np.unique(load_body_bank()[f"{name}_faces"], return_inverse=True)
    uv = load_body_bank()[f"{name}_uv"]
    v = np.empty(len(vertex_indices), np.float32)
    v[faces] = uv[..., 1]
    return Region(
        vertex_indices, faces.astype(np.int32), uv, v, load_body_bank()["weights"][vertex_indices]
    )


@cache
def load_bodies() -> list[Body]:
    """Reconstruct every body from its principal components."""
    arrays = load_body_bank()
    faces = np.concatenate([arrays[f"{name}_faces"] for name in REGION_NAMES])
    shapes = arrays["mean"] + (arrays["shapes"] @ arrays["basis"]).reshape(
        -1, *arrays["mean"].shape
    )
    joints, vertices = np.split(shapes, [len(Bone)], axis=1)
    return [
        Body(
            joints[index],
            vertices[index],
            compute_vertex_normals(vertices[index], faces),
            bool(is_female),
            bool(is_child),
        )
        for index, (is_female, is_child) in enumerate(
            zip(arrays["female"], arrays["child"], strict=True)
        )
    ]
