"""Which way objects face. Training turns them upright, so that a mirror about the vertical is the object's own."""

from dataclasses import dataclass

import numpy as np

from facefit.geometry import as_complex, as_real, fit_turns
from facefit.pose import pose_angles, pose_matrices
from facefit.schemes import Indices
from facefit.training.data.shape_model import mean_shape

_TRIED = 16  # headings, of an object that may face any way: a cascade corrects the half step between two
_USUAL_TURN = np.radians(60)  # from the mean heading; a cascade corrects this much unaided
_STRAY_SHARE = 0.05
_LEAST_TILT = np.radians(15)  # of the axis of symmetry, from which objects are turned


@dataclass(frozen=True)
class Headings:
    """How a dataset's objects lie.

    Attributes:
        upright: the mean shape, with its axis of symmetry vertical.
        tilt: radians clockwise, from that shape to the usual one.
        count: how many headings a fit must try.
    """

    upright: np.ndarray
    tilt: float
    count: int

    @classmethod
    def of(cls, shapes: np.ndarray, mirror: Indices | None) -> "Headings":
        mean = mean_shape(shapes)
        is_stray = np.abs(fit_turns(mean, shapes)) > _USUAL_TURN
        count = _TRIED if is_stray.mean() > _STRAY_SHARE else 1
        points = as_complex(mean)
        # Mirroring about an axis that is tilted by t maps each point z to its twin, -conj(z) exp(2it).
        tilt = float(np.angle(-(points[list(mirror)] * points).sum())) / 2 if mirror else 0.0
        if count == 1 and abs(tilt) < _LEAST_TILT:
            tilt = 0.0
        return cls(as_real(points * np.exp(-1j * tilt)), tilt, count)

    @property
    def are_upright(self) -> bool:
        return self.count == 1 and not self.tilt

    def rolls(self, shapes: np.ndarray) -> np.ndarray:
        """(n,) by how much each object is turned back."""
        return fit_turns(self.upright, shapes) if self.count > 1 else np.full(len(shapes), self.tilt)


def upright_poses(poses: np.ndarray, rolls: np.ndarray) -> np.ndarray:
    """The poses as they are in pictures that are turned back by the rolls."""
    rows = np.flatnonzero(np.isfinite(poses).all(axis=1) & (rolls != 0))
    poses = poses.copy()
    if len(rows):
        back = pose_matrices(np.outer(np.degrees(rolls[rows]), [0, 0, -1]))
        poses[rows] = pose_angles(back @ pose_matrices(poses[rows]))
    return poses
