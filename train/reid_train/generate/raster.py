"""The software rasterizer, compiled by numba: skinning, a z-buffer and shading."""

from math import ceil

import numpy as np
from numba import njit

TEXTURE_SIZE = 64  # a power of two, so that a bit mask wraps a coordinate
SUPERSAMPLING = 2  # samples per pixel, along each axis

type Plane = tuple[float, float, float]  # the value at a triangle's first vertex, d/dx and d/dy

jit_compile = njit(cache=True, fastmath=True, error_model="numpy")


@jit_compile
def compute_vertex_normals(vertices: np.ndarray, faces: np.ndarray) -> np.ndarray:
    """Return area-weighted unit normals, (vertices, 3), for triangles `faces`, (faces, 3)."""
    normals = np.zeros(vertices.shape, np.float32)
    for face in range(len(faces)):
        a, b, c = faces[face, 0], faces[face, 1], faces[face, 2]
        for axis in range(3):
            i, j = (axis + 1) % 3, (axis + 2) % 3
            cross = (vertices[b, i] - vertices[a, i]) * (vertices[c, j] - vertices[a, j])
            cross -= (vertices[b, j] - vertices[a, j]) * (vertices[c, i] - vertices[a, i])
            normals[a, axis] += cross
            normals[b, axis] += cross
            normals[c, axis] += cross
    for vertex in range(len(normals)):
        length = (
            np.sqrt(normals[vertex, 0] ** 2 + normals[vertex, 1] ** 2 + normals[vertex, 2] ** 2)
            + 1e-12
        )
        for axis in range(3):
            normals[vertex, axis] /= length
    return normals


@jit_compile
def apply_skinning(
    points: np.ndarray, weights: np.ndarray, rotations: np.ndarray, translations: np.ndarray
) -> np.ndarray:
    """Apply linear blend skinning to `points`, (n, 3), with `weights`, (n, bones)."""
    skinned = np.zeros(points.shape, np.float32)
    for vertex in range(len(points)):
        for bone in range(len(rotations)):
            if weights[vertex, bone] > 0:
                for axis in range(3):
                    value = translations[bone, axis]
                    for input_axis in range(3):
                        value += rotations[bone, axis, input_axis] * points[vertex, input_axis]
                    skinned[vertex, axis] += weights[vertex, bone] * value
    return skinned


@jit_compile
def _fit_plane(a: float, b: float, c: float, edges: tuple[float, float, float, float]) -> Plane:
    """Return the linear function that has these values at a triangle's three vertices."""
    bx, by, cx, cy = edges
    return a, (b - a) * cy - (c - a) * by, (c - a) * bx - (b - a) * cx


@jit_compile
def _evaluate_plane(plane: Plane, x: float, y: float) -> float:
    return plane[0] + plane[1] * x + plane[2] * y


@jit_compile
def rasterize_mesh(
    screen: np.ndarray,  # (vertices, 3): x and y in samples, then depth in metres
    light: np.ndarray,  # (vertices,)
    faces: np.ndarray,  # (faces, 3)
    uv: np.ndarray,  # (faces, 3, 2)
    face_textures: np.ndarray,  # (faces,)
    textures: np.ndarray,  # (textures, size, size) material indices; 0 is transparent
    wrinkle_scale: np.ndarray,  # (textures,)
    wrinkle_map: np.ndarray,  # (size, size), relative brightness offsets
    height: int,
    width: int,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the material index, brightness and depth at each sample, all (height, width)."""
    material = np.zeros((height, width), np.uint8)
    brightness = np.zeros((height, width), np.float32)
    depth = np.full((height, width), 1e3, np.float32)
    for face in range(
        len(faces) - 1, -1, -1
    ):  # outer layers first, so that the depth test rejects most
        a, b, c = faces[face, 0], faces[face, 1], faces[face, 2]
        ax, ay = screen[a, 0], screen[a, 1]
        bx, by = screen[b, 0] - ax, screen[b, 1] - ay
        cx, cy = screen[c, 0] - ax, screen[c, 1] - ay
        area = bx * cy - cx * by
        if area > -1e-6:  # back-face culling
            continue
        edges = bx / area, by / area, cx / area, cy / area
        z = _fit_plane(screen[a, 2], screen[b, 2], screen[c, 2], edges)
        u = _fit_plane(uv[face, 0, 0], uv[face, 1, 0], uv[face, 2, 0], edges)
        v = _fit_plane(uv[face, 0, 1], uv[face, 1, 1], uv[face, 2, 1], edges)
        intensity = _fit_plane(light[a], light[b], light[c], edges)
        barycentric_planes = (
            _fit_plane(1.0, 0.0, 0.0, edges),
            _fit_plane(0.0, 1.0, 0.0, edges),
            _fit_plane(0.0, 0.0, 1.0, edges),
        )
        texture = face_textures[face]
        top, bottom = max(ay + min(0, by, cy), 0), min(ay + max(0, by, cy), height)
        for y in range(ceil(top), ceil(bottom)):
            left, right = 0.0, float(width)
            for start, slope_x, slope_y in barycentric_planes:  # all three are positive inside
                crossing = ax - (start + slope_y * (y - ay)) / (slope_x + 1e-12)
                left = max(left, crossing) if slope_x >= 0 else left
                right = min(right, crossing) if slope_x < 0 else right
            for x in range(ceil(min(left, width)), ceil(max(right, 0))):
                distance = _evaluate_plane(z, x - ax, y - ay)
                if distance >= depth[y, x]:
                    continue
                column = int(_evaluate_plane(u, x - ax, y - ay) * TEXTURE_SIZE) & (TEXTURE_SIZE - 1)
                row = min(
                    max(int(_evaluate_plane(v, x - ax, y - ay) * TEXTURE_SIZE), 0), TEXTURE_SIZE - 1
                )
                if textures[texture, row, column]:
                    material[y, x], depth[y, x] = textures[texture, row, column], distance
                    wrinkle = wrinkle_scale[texture] * wrinkle_map[row, column]
                    brightness[y, x] = _evaluate_plane(intensity, x - ax, y - ay) * (1 + wrinkle)
    return material, brightness, depth


@jit_compile
def shade_pixels(
    material: np.ndarray,
    brightness: np.ndarray,
    depth: np.ndarray,
    palette: np.ndarray,  # (materials, 3), from 0 to 255
    occlusion: float,
) -> np.ndarray:
    """Downsample to uint8 RGBA, with screen-space ambient occlusion of strength `occlusion`."""
    height, width = material.shape
    pixels = np.zeros((height // SUPERSAMPLING, width // SUPERSAMPLING, 4), np.uint8)
    for row in range(height // SUPERSAMPLING):
        for column in range(width // SUPERSAMPLING):
            red = green = blue = coverage = 0.0
            for y in range(row * SUPERSAMPLING, (row + 1) * SUPERSAMPLING):
                for x in range(column * SUPERSAMPLING, (column + 1) * SUPERSAMPLING):
                    if not material[y, x]:
                        continue
                    left, right = depth[y, max(x - 3, 0)], depth[y, min(x + 3, width - 1)]
                    depth_difference = depth[y, x] - min(depth[max(y - 4, 0), x], left, right)
                    intensity = brightness[y, x] * (
                        1 - occlusion * min(max(depth_difference * 16 - 0.3, 0), 1)
                    )
                    red += intensity * palette[material[y, x], 0]
                    green += intensity * palette[material[y, x], 1]
                    blue += intensity * palette[material[y, x], 2]
                    coverage += 1
            if coverage:
                pixels[row, column, 0] = min(red / coverage, 255)
                pixels[row, column, 1] = min(green / coverage, 255)
                pixels[row, column, 2] = min(blue / coverage, 255)
                pixels[row, column, 3] = 255 * coverage / SUPERSAMPLING**2
    return pixels
