"""The 68 points as places on the mesh: where the 3D head's own landmarks fall once the mean mesh is laid on it."""

from dataclasses import dataclass

import numpy as np
from scipy.interpolate import RBFInterpolator
from scipy.ndimage import maximum_filter
from scipy.special import softmax

from facefit.geometry import apply_transforms, as_complex, fit_transforms, shape_sizes
from facefit.mesh import N_VERTICES, REGIONS, TRIANGLES, edges
from facefit.schemes import IBUG68, SIDES
from weights.mesh.raster import rasterise

SHARED_RINGS = ("image_left_eye", "image_right_eye", "outer_lips", "inner_lips")  # named alike in both
FOREHEAD = 10  # vertices
CHIN = 152
TEMPLES = (234, 454)

# The points that anatomy ties to a vertex: the jaw's ends, the chin, the nose's tip and its base.
_TIED = {0: 127, 16: 356, 8: CHIN, 30: 4, 33: 2}
_STEPS = np.linspace(0, 1, 9)[:-1]  # along an edge
_ACROSS_CHEEK = np.linspace(1, 0.5, 8)  # shares of a jaw point's distance from the middle
_OUTLINE_SOFTNESS = 0.003  # in sizes of the face
_DEPTH_SIDE = 128
_DEPTH_SPAN = 1.8  # that side, in sizes of the face
_LEAST_BEHIND = 0.08  # in sizes of the face


def along(pairs: np.ndarray) -> np.ndarray:
    """(k, 478) places on the edges between these pairs of vertices, each as a mean of the two."""
    starts, ends = np.eye(N_VERTICES, dtype="f")[pairs.T]
    return np.vstack([(1 - step) * starts + step * ends for step in _STEPS], dtype="f")


def along_ring(name: str) -> np.ndarray:
    return along(np.column_stack([REGIONS[name], np.roll(REGIONS[name], -1)]))


def _nearest(options: np.ndarray, mesh: np.ndarray, targets: np.ndarray) -> np.ndarray:
    distances = np.abs(as_complex(targets[..., :2])[..., None] - as_complex(options @ mesh[:, :2]))
    return options[distances.argmin(axis=-1)]


def _on_ring(name: str, mesh: np.ndarray, landmarks: np.ndarray) -> np.ndarray:
    """(k, 478) on the upper or the lower side, as far from corner to corner as the landmarks are."""
    ring, own = np.array(REGIONS[name]), landmarks[list(IBUG68.part(name)), 0]
    half = len(ring) // 2
    sides = ring[: half + 1], np.append(ring[half:], ring[0])[::-1]
    wanted = np.interp(own, own[[0, len(own) // 2]], mesh[ring[[0, half]], 0])
    places = np.zeros((len(own), N_VERTICES))
    for number, (place, x) in enumerate(zip(places, wanted, strict=True)):
        side = sides[number > len(own) // 2]
        place[side] = [np.interp(x, mesh[side, 0], weights) for weights in np.eye(len(side))]
    return places


def laid_on_head(meshes: np.ndarray, landmarks: np.ndarray) -> tuple[np.ndarray, dict[int, np.ndarray]]:
    """The mean of frontal (n, 478, 3) meshes, bent onto the head's (68, 3) landmarks; and the places that pin it."""
    onto_head = fit_transforms(meshes[:, list(_TIED.values()), :2], landmarks[list(_TIED), :2])
    depths = meshes[..., 2] * np.linalg.norm(onto_head[:, :1, :2], axis=-1)
    mean = np.dstack([apply_transforms(onto_head, meshes[..., :2]), depths]).mean(axis=0)
    pins = dict(zip(_TIED, np.eye(N_VERTICES)[list(_TIED.values())], strict=True))
    for name in SHARED_RINGS:
        pins.update(zip(IBUG68.part(name), _on_ring(name, mean, landmarks), strict=True))
    pinned = np.array(list(pins.values())) @ mean
    bend = RBFInterpolator(pinned[:, :2], landmarks[list(pins)] - pinned, kernel="linear")
    return mean + bend(mean[:, :2]), pins


def yaws(meshes: np.ndarray) -> np.ndarray:
    """(n,) degrees to either side."""
    across = meshes[:, TEMPLES[1]] - meshes[:, TEMPLES[0]]
    return np.degrees(np.arcsin(np.abs(across[:, 2]) / np.linalg.norm(across, axis=1)))


@dataclass(frozen=True)
class PointMap:
    places: np.ndarray  # (68, 478)
    cheeks: np.ndarray  # (17, k, 478) from each jaw point toward the middle

    @classmethod
    def of(cls, mean: np.ndarray, pins: dict[int, np.ndarray], landmarks: np.ndarray) -> "PointMap":
        """From what `laid_on_head` gives."""
        surface = along(edges())
        jaw = list(IBUG68.part("jaw"))
        places = _nearest(surface, mean, landmarks)
        places[jaw] = _nearest(along_ring("oval"), mean, landmarks[jaw])
        # The head has none, so along the middle of the mesh's.
        for brow in (f"{side}_brow" for side in SIDES):
            upper, lower = np.eye(N_VERTICES)[list(REGIONS[brow])].reshape(2, -1, N_VERTICES)
            places[list(IBUG68.part(brow))] = (upper + lower[::-1]) / 2
        places[list(pins)] = list(pins.values())
        inward = (places[jaw] @ mean)[:, None].repeat(len(_ACROSS_CHEEK), axis=1)
        inward[..., 0] *= _ACROSS_CHEEK
        cheeks = _nearest(surface, mean, inward)
        cheeks[:, 0] = places[jaw]
        cheeks[len(jaw) // 2] = places[len(jaw) // 2]
        return cls(places, cheeks)

    def points(self, meshes: np.ndarray) -> np.ndarray:
        """(n, 68, 3). As the head turns, the far jaw's points move over the cheek and stay on the outline
        (Zhu et al., 2015: landmark marching)."""
        points = self.places @ meshes
        n_jaw, n_options, _ = self.cheeks.shape
        options = (self.cheeks.reshape(-1, N_VERTICES) @ meshes).reshape(-1, n_jaw, n_options, 3)
        down = as_complex(meshes[:, CHIN, :2] - meshes[:, FOREHEAD, :2])
        outward = (-1j * down / np.abs(down))[:, None] * np.sign(np.arange(n_jaw) - n_jaw // 2)
        reach = (as_complex(options[..., :2]) * outward.conj()[..., None]).real
        softness = _OUTLINE_SOFTNESS * shape_sizes(points[..., :2])[:, None, None]
        points[:, :n_jaw] = (softmax(reach / softness, axis=-1)[..., None] * options).sum(axis=2)
        return points

    def labels(self, meshes: np.ndarray) -> dict[str, np.ndarray]:
        """The (n, 68, 2) `points`, and which of them lie `behind` the face."""
        points = self.points(meshes)
        behind = list(map(_are_behind, points, meshes, shape_sizes(points[..., :2])))
        return {
            "points": points[..., :2].astype("f"),
            "behind": np.array(behind, bool).reshape(points.shape[:2]),
        }


def _are_behind(points: np.ndarray, mesh: np.ndarray, size: float) -> np.ndarray:
    centre = points.mean(axis=0)
    scale = _DEPTH_SIDE / (_DEPTH_SPAN * size)
    points, mesh = (((places - centre) * scale + _DEPTH_SIDE / 2).astype("f") for places in (points, mesh))
    _, depths = rasterise(mesh, TRIANGLES, np.empty((N_VERTICES, 0), "f"), _DEPTH_SIDE)
    columns, rows = np.rint(points[:, :2]).clip(0, _DEPTH_SIDE - 1).astype(int).T
    # A point on an outline has a neighbour that is further off than itself.
    return maximum_filter(depths, 3)[rows, columns] < points[:, 2] - _LEAST_BEHIND * size * scale
