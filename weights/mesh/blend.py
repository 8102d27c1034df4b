"""The mesh's linear part: vertices as weighted means of points, bent so that lips and lids pass through those."""

from dataclasses import dataclass

import numpy as np

from facefit.geometry import as_complex, shape_sizes
from facefit.mesh import N_VERTICES, REGIONS, TRIANGLES
from facefit.schemes import IBUG68
from weights.mesh.point_map import SHARED_RINGS, along_ring

_HOLES = ("image_left_eye", "image_right_eye", "inner_lips")
SHARED_POINTS = [point for name in SHARED_RINGS for point in IBUG68.part(name)]

_STIFFNESS = 1.0  # of the mesh as it is bent: less spreads a bend further


def weighted_means(sources: np.ndarray, targets: np.ndarray, ridge: float) -> np.ndarray:
    """(t, s) rows that sum to 1, and best give the (n, t, 2) targets from the (n, s, 2) sources."""
    centres = sources.mean(axis=1, keepdims=True)
    sizes = shape_sizes(sources)[:, None, None]
    inputs, outputs = (np.hstack((shapes - centres) / sizes).astype(float) for shapes in (sources, targets))
    squares = inputs @ inputs.T + ridge * len(sources) * np.eye(len(inputs))
    weights = np.linalg.solve(squares, inputs @ outputs.T).T
    return weights + (1 - weights.sum(axis=1, keepdims=True)) / len(inputs)


@dataclass(frozen=True)
class Contours:
    """Where the points of lips and lids lie on the mesh."""

    places: np.ndarray  # (32, 478) each as a mean of two neighbours in a ring
    bends: np.ndarray  # (478, 32) how the mesh follows if one of those moves

    @classmethod
    def of(cls, points: np.ndarray, meshes: np.ndarray) -> "Contours":
        """From fits and meshes of the same faces."""
        places = []
        for name in SHARED_RINGS:
            along = along_ring(name)
            options = as_complex(meshes[..., :2]) @ along.T
            for point in as_complex(points[:, IBUG68.part(name)]).T:
                places.append(
                    along[(np.abs(options - point[:, None]) / shape_sizes(points)[:, None]).mean(0).argmin()]
                )
        spread = _smoothing() @ np.transpose(places)
        return cls(np.array(places), spread @ np.linalg.inv(places @ spread))

    @property
    def unpinned(self) -> np.ndarray:
        """(478, 478) takes out of a move of the mesh whatever would move those places."""
        return np.eye(N_VERTICES) - self.bends @ self.places

    def pinned(self, blend: np.ndarray) -> np.ndarray:
        """The nearest blend under which the places are the points themselves."""
        return self.unpinned @ blend + self.bends @ np.eye(blend.shape[1])[SHARED_POINTS]


def _smoothing() -> np.ndarray:
    """(478, 478) how far a move spreads along the mesh's edges. It does not cross an eye or the mouth."""
    is_hole = np.any([np.isin(TRIANGLES, REGIONS[name]).all(axis=1) for name in _HOLES], axis=0)
    skin = TRIANGLES[~is_hole]
    links = np.zeros((N_VERTICES, N_VERTICES))
    links[skin, np.roll(skin, 1, axis=1)] = 1
    links = np.maximum(links, links.T)
    spread = np.linalg.inv(np.diag(links.sum(axis=1) + _STIFFNESS) - links)
    return spread @ spread
