"""Where on the 3D head each vertex of the mesh lies, and how a photo with a mesh is laid over that head."""

from dataclasses import dataclass

import numpy as np
from scipy.interpolate import RBFInterpolator
from scipy.ndimage import map_coordinates
from scipy.spatial import KDTree

from facefit.mesh import PUPILS, REGIONS
from weights.mesh.head import EYEBALLS, SKIN, Head
from weights.mesh.point_map import PointMap, laid_on_head

_PARTED_LIPS = {"jawOpen": 0.12}  # so that the lips' vertices cannot change sides
_DEPTH_WEIGHT = 0.3  # the teacher knows depth less well than place
_SIDE_DEPTHS = (-75.0, -25.0)  # millimetres: between them, the head's side takes its colour from further in
_SIDE_PULL = 0.2
# On a turned head the teacher draws the face's side further back than its depths say, by up to so many millimetres.
_SETBACK = 18.0
_SETBACK_DEPTHS = (-76.0, -50.0)


@dataclass(frozen=True)
class Anchors:
    vertices: np.ndarray  # (468,) of the head
    offsets: np.ndarray  # (468, 3) from those, in the head's frame
    pupils: np.ndarray  # (2, 3) across from the eyeballs' middles, of people who look at the camera
    unwrap: np.ndarray  # (skin, 468) from a frontal photo's mesh to the place of each skin vertex in it

    @classmethod
    def of(cls, head: Head, meshes: np.ndarray) -> tuple["Anchors", PointMap]:
        """From the teacher's (n, 478, 3) meshes of frontal faces whose mouths are nearly closed."""
        reference = head.shape(np.zeros(1), _PARTED_LIPS)[SKIN].astype(float)
        landmarks = reference[head.landmarks]
        mean, pins = laid_on_head(meshes, landmarks)
        point_map = PointMap.of(mean, pins, landmarks)
        middles = [head.neutral[eyeball].mean(axis=0) for eyeball in EYEBALLS]
        pupils = (mean[list(PUPILS)] - middles) * [1, 1, 0]
        mean = mean[: PUPILS[0]]

        weights = np.array([1, 1, _DEPTH_WEIGHT])
        vertices = KDTree(reference * weights).query(mean * weights)[1]
        offsets = (mean - reference[vertices]) * [1, 1, 0]
        offsets[list(REGIONS["oval"])] = 0  # there the surface is seen edge on, and an offset would leave it
        offsets[:, 2] = np.interp(reference[vertices, 2], _SETBACK_DEPTHS, (0, _SETBACK))

        seen_at = reference[:, :2].copy()
        seen_at[:, 0] *= 1 - np.interp(reference[:, 2], _SIDE_DEPTHS, (0, _SIDE_PULL))
        unwrap = RBFInterpolator(mean[:, :2], np.eye(len(mean)), kernel="linear", degree=1)(seen_at)
        return cls(vertices, offsets.astype("f"), pupils.astype("f"), unwrap.astype("f")), point_map

    def skin_colours(self, photo: np.ndarray, mesh: np.ndarray) -> np.ndarray:
        """(skin, 3) from an RGB photo of a frontal face."""
        x, y = (self.unwrap @ mesh[: PUPILS[0], :2]).T
        return np.column_stack(
            [map_coordinates(plane, (y, x), "f", 1, "nearest") for plane in photo.T.swapaxes(1, 2)]
        )
