"""Drawing triangles with a depth buffer."""

import numba
import numpy as np


@numba.njit(nogil=True)
def vertex_normals(vertices: np.ndarray, triangles: np.ndarray) -> np.ndarray:
    normals = np.zeros_like(vertices)
    for a, b, c in triangles:
        for axis in range(3):
            i, j = (axis + 1) % 3, (axis + 2) % 3
            area = (vertices[b, i] - vertices[a, i]) * (vertices[c, j] - vertices[a, j])
            area -= (vertices[b, j] - vertices[a, j]) * (vertices[c, i] - vertices[a, i])
            normals[a, axis] += area
            normals[b, axis] += area
            normals[c, axis] += area
    return normals / (np.sqrt((normals**2).sum(axis=1)).reshape(-1, 1) + np.float32(1e-9))


@numba.njit(nogil=True)
def rasterise(
    vertices: np.ndarray, triangles: np.ndarray, values: np.ndarray, side: int
) -> tuple[np.ndarray, np.ndarray]:
    """The vertices' (v, k) values at each pixel of a square, and the depth there: infinite where nothing is."""
    picture = np.zeros((side, side, values.shape[1]), np.float32)
    depths = np.full((side, side), np.inf, np.float32)
    for a, b, c in triangles:
        ax, ay, bx, by, cx, cy = (
            vertices[a, 0], vertices[a, 1], vertices[b, 0], vertices[b, 1], vertices[c, 0], vertices[c, 1]
        )  # fmt: skip
        area = (bx - ax) * (cy - ay) - (by - ay) * (cx - ax)
        if abs(area) < 1e-9:
            continue
        for y in range(max(int(np.ceil(min(ay, by, cy))), 0), min(int(max(ay, by, cy)) + 1, side)):
            for x in range(max(int(np.ceil(min(ax, bx, cx))), 0), min(int(max(ax, bx, cx)) + 1, side)):
                of_b = ((x - ax) * (cy - ay) - (y - ay) * (cx - ax)) / area
                of_c = ((bx - ax) * (y - ay) - (by - ay) * (x - ax)) / area
                of_a = 1 - of_b - of_c
                depth = of_a * vertices[a, 2] + of_b * vertices[b, 2] + of_c * vertices[c, 2]
                if min(of_a, of_b, of_c) > -1e-5 and depth < depths[y, x]:
                    depths[y, x] = depth
                    for k in range(values.shape[1]):
                        picture[y, x, k] = of_a * values[a, k] + of_b * values[b, k] + of_c * values[c, k]
    return picture, depths
