"""From a face's 68 points to its mesh, irises, gaze, expressions and position."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from facefit._util.part import Part, require_numbers, require_shape
from facefit.camera import place
from facefit.cascade.cascade import Cascade, Fit
from facefit.cascade.outputs import OCCLUSION, POINTS
from facefit.errors import require
from facefit.geometry import as_complex, as_real
from facefit.mesh import EXPRESSIONS, IRIS_VERTICES, N_VERTICES, PUPILS, REGIONS
from facefit.schemes import SIDES

N_POINTS = 68
N_IRIS_POINTS = len(IRIS_VERTICES)
ESTIMATES = ("mesh", "irises", "gaze", "expressions", "position")

# A reading is what the networks see of a face. Its lengths are in the face's own frame, so it can be smoothed apart
# from the head's motion. It also holds the `expressions`.
IRIS_MOVES = "iris_moves"  # (n, 10, 2) from where the lids alone would put the irises
RELIEF = "relief"  # (n, 478, 3) what the points do not say of the mesh
EYE_AXIS = "eye_axis"  # (n, 3) into the eyes, against the gaze

# An eye is shut if the gap between its lids, in its widths, is under the first, or under the second times its blink.
# The gap alone would take narrow eyes for shut ones.
SHUT = 0.1
SHUT_BY_BLINK = 0.28
RIGID = np.array([33, 133, 362, 263, 168, 6, 4, 10, 127, 356, 234, 454])  # no expression moves these much

_EYE_POINTS = slice(36, 48)
_EYE_VERTICES = np.array(
    [
        (pupil, *REGIONS[f"{side}_eye"][::8], *REGIONS[f"{side}_iris"])
        for pupil, side in zip(PUPILS, SIDES, strict=True)
    ]
)
_BLINKS = [EXPRESSIONS.index(name) for name in ("eyeBlinkRight", "eyeBlinkLeft")]  # the image's left first
_RIGID_MEAN = np.full(len(RIGID), 1 / len(RIGID), np.float32)
_UNSEEN = (math.nan,) * 3
_LEAST_SIZE = 1e-6


@dataclass(frozen=True, eq=False)
class WholeFace(Part):
    """The mesh is a blend of the points and the irises, plus a relief. Lips and lids pass through the points.

    Attributes:
        prototype: (68, 2) centred; its least-squares similarity onto a face's points is that face's frame.
        iris_start: (10, 68) where the irises are first looked for, as weighted means of the points.
        cascade: on the points and the irises. Its stages look closely at the eyes. Its head gives the RELIEF, the
            EYE_AXIS and the expressions.
        blend: (478, 78) each vertex as a weighted mean of the points and the irises.
        rigid_size: of an average adult's RIGID vertices, as their root mean square from their mean, in millimetres.
    """

    prototype: np.ndarray
    iris_start: np.ndarray
    cascade: Cascade
    blend: np.ndarray
    rigid_size: float

    def __post_init__(self) -> None:
        require_shape(self.prototype, (N_POINTS, 2), "the mesh's prototype")
        require_shape(self.iris_start, (N_IRIS_POINTS, N_POINTS), "the irises' start")
        require_shape(self.blend, (N_VERTICES, N_POINTS + N_IRIS_POINTS), "the mesh's blend")
        require(self.iris_start.dtype == np.float32, "the irises' start is not float32")
        require_numbers((self.rigid_size,), "the mesh's size")
        outputs = {RELIEF: (N_VERTICES, 3), "expressions": (len(EXPRESSIONS),), EYE_AXIS: (3,)}
        is_ours = isinstance(self.cascade, Cascade) and self.cascade.n_points == N_POINTS + N_IRIS_POINTS
        require(is_ours and self.cascade.outputs == outputs, "the mesh's cascade gives other things")

    def read(self, pictures: np.ndarray, points: np.ndarray) -> Fit:
        """The reading of (n, 68, 2) fitted points."""
        starts = self.iris_start @ points
        fit = self.cascade.run(pictures, np.concatenate([points, starts], axis=1))
        moves = (fit[POINTS][:, N_POINTS:] - starts).view(np.complex64)[..., 0] / self._frames(points)
        return {IRIS_MOVES: as_real(moves)} | {name: fit[name] for name in self.cascade.outputs}

    def fields(self, faces: Fit, reading: Fit, size: tuple[int, ...], focal_length: float | None) -> Fit:
        """The ESTIMATES, from the faces' other fields and their reading, in a picture of this height and width."""
        meshes, axes = self._in_picture(faces[POINTS], reading)
        irises, gaze, position = (
            np.empty((len(meshes), *shape), np.float32) for shape in ((2, 3), (2,), (3,))
        )
        occlusion = faces[OCCLUSION] if OCCLUSION in faces else np.zeros((len(meshes), N_POINTS))
        # A few numbers a face are quicker in plain Python than in arrays.
        for row, mesh in enumerate(meshes):
            hidden = occlusion[row, _EYE_POINTS].reshape(2, -1).tolist()
            lids = faces[POINTS][row, _EYE_POINTS].reshape(2, -1, 2).tolist()
            blinks = reading["expressions"][row].take(_BLINKS).tolist()
            irises[row] = own = list(map(_iris, mesh.take(_EYE_VERTICES, 0).tolist(), lids, hidden, blinks))
            gaze[row] = math.nan if own == [_UNSEEN, _UNSEEN] else _angles(*axes[row].tolist())
            rigid = mesh.take(RIGID, 0)
            middle = _RIGID_MEAN @ rigid
            pixels = math.dist(rigid.ravel().tolist(), middle.tolist() * len(RIGID)) / math.sqrt(len(RIGID))
            position[row] = place(
                middle.tolist(), self.rigid_size / (pixels + _LEAST_SIZE), size, focal_length
            )
        return dict(zip(ESTIMATES, (meshes, irises, gaze, reading["expressions"], position), strict=True))

    def _in_picture(self, points: np.ndarray, reading: Fit) -> tuple[np.ndarray, np.ndarray]:
        """The meshes, and the eyes' axes."""
        frames = self._frames(points)
        irises = self.iris_start @ points + as_real(frames * reading[IRIS_MOVES].view(np.complex64)[..., 0])
        turns = np.zeros((len(points), 3, 3), np.float32)
        turns[:, :2, :2] = as_real(frames * np.array([1, 1j], np.complex64))
        turns[:, 2:, 2] = np.abs(frames)
        mesh = reading[RELIEF] @ turns
        mesh[..., :2] += self.blend @ np.concatenate([points, irises], axis=1)
        return mesh, (reading[EYE_AXIS][:, None] @ turns)[:, 0]

    def _frames(self, points: np.ndarray) -> np.ndarray:
        """(n, 1) complex: each face's size and roll."""
        return np.ascontiguousarray(points).view(np.complex64)[..., 0] @ self._onto_frame + _LEAST_SIZE

    @cached_property
    def _onto_frame(self) -> np.ndarray:
        return np.linalg.pinv(as_complex(self.prototype)[None].T).T.astype(np.complex64)


def _iris(
    vertices: list[list[float]], lids: list[list[float]], occlusion: list[float], blink: float
) -> tuple[float, ...]:
    """x, y and radius, from an eye's _EYE_VERTICES, its six points and their chances of being hidden."""
    (x, y, _), left, right, *rim = vertices
    gap = (math.dist(lids[1], lids[5]) + math.dist(lids[2], lids[4])) / 2
    is_shut = gap < max(SHUT, SHUT_BY_BLINK * blink) * math.dist(left, right)
    if is_shut or sum(occlusion) > len(occlusion) / 2:
        return _UNSEEN
    return x, y, max(math.dist(rim[0], rim[2]), math.dist(rim[1], rim[3])) / 2


def _angles(x: float, y: float, z: float) -> tuple[float, float]:
    """The pitch and yaw of a pose with this z axis."""
    return math.degrees(math.atan2(y, z)), math.degrees(math.atan2(x, math.hypot(y, z)))
