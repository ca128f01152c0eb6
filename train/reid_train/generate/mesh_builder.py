"""Incremental construction of a figure from body layers and separate meshes."""

import numpy as np

from reid_train.generate.bodies import Body, load_region
from reid_train.generate.materials import Material
from reid_train.generate.mesh import Figure, Mesh
from reid_train.generate.raster import TEXTURE_SIZE


class MeshBuilder:
    """Collects the meshes, textures and materials of one person, from the skin outwards."""

    def __init__(self, body: Body) -> None:
        self.body = body
        self._materials = [Material(0, 0, 0, 0, 0)]
        self._parts: list[tuple[Mesh, np.ndarray, float]] = []

    def add_material(self, material: Material) -> int:
        """Register a material, and return the index that refers to it in textures."""
        self._materials.append(material)
        return len(self._materials) - 1

    def create_solid_texture(self, material: Material) -> np.ndarray:
        """Register a material, and return a uint8 texture filled with its index."""
        return np.full((TEXTURE_SIZE, TEXTURE_SIZE), self.add_material(material), np.uint8)

    def add_mesh(self, mesh: Mesh, texture: np.ndarray, wrinkle_scale: float = 1.0) -> None:
        """Add a mesh. `wrinkle_scale` multiplies the amplitude of its wrinkle shading."""
        self._parts.append((mesh, texture, wrinkle_scale))

    def add_layer(
        self,
        region_name: str,
        texture: np.ndarray,
        thickness: float,
        flare: float = 0.0,
        wrinkle_scale: float = 1.0,
    ) -> None:
        """Add a copy of a body region, offset along its normals.

        Args:
            region_name: One of `bodies.REGION_NAMES`.
            texture: Material indices; 0 is transparent.
            thickness: The offset in metres.
            flare: An additional offset in metres, from 0 at the top to this at the bottom.
            wrinkle_scale: As for `add_mesh`.
        """
        region = load_region(region_name)
        normals = self.body.normals[region.vertex_indices]
        offsets = thickness + flare * region.v.clip(0, 1)[:, None]
        vertices = self.body.vertices[region.vertex_indices] + offsets * normals
        self.add_mesh(
            Mesh(vertices, normals, region.weights, region.faces, region.uv), texture, wrinkle_scale
        )

    def build_figure(self) -> Figure:
        """Merge everything that was added into one figure."""
        meshes, textures, wrinkle_scale = zip(*self._parts, strict=True)
        vertex_offsets = np.cumsum([0, *(len(mesh.vertices) for mesh in meshes[:-1])])
        merged = Mesh(
            np.concatenate([mesh.vertices for mesh in meshes], dtype=np.float32),
            np.concatenate([mesh.normals for mesh in meshes]),
            np.concatenate([mesh.weights for mesh in meshes], dtype=np.float32),
            np.concatenate(
                [mesh.faces + offset for mesh, offset in zip(meshes, vertex_offsets, strict=True)]
            ),
            np.concatenate([mesh.uv for mesh in meshes]),
        )
        return Figure(
            self.body.joints,
            merged,
            np.repeat(np.arange(len(meshes)), [len(mesh.faces) for mesh in meshes]),
            np.stack(textures),
            np.array(wrinkle_scale, np.float32),
            np.array(self._materials, np.float32),
        )
