"""From a face's 68 points to its mesh, irises, gaze, expressions and position."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from facefit._util.part import Part, require_numbers, require_shape
from facefit.camera import intrinsics
from facefit.cascade.cascade import Cascade, Fit
from facefit.cascade.outputs import OCCLUSION, POINTS
from facefit.errors import require
from facefit.geometry import as_complex
from facefit.mesh import EXPRESSIONS, N_VERTICES
from facefit.mesh_assembly import LEAST_SIZE, N_IRIS_POINTS, N_PLACES, N_POINTS, Assembly, assemble

ESTIMATES = ("mesh", "irises", "gaze", "expressions", "position")

# A reading is what the networks see of a face. Its lengths are in the face's own frame, so it can be smoothed apart
# from the head's motion. It also holds the `expressions`.
IRIS_MOVES = "iris_moves"  # (n, 10, 2) from where the lids alone would put the irises
RELIEF = "relief"  # (n, 478, 3) what the points do not say of the mesh
EYE_AXIS = "eye_axis"  # (n, 3) into the eyes, against the gaze

_ASSEMBLED = {"mesh": (N_VERTICES, 3), "irises": (2, 3), "gaze": (2,), "position": (3,)}


class Placed(NamedTuple):
    """What the 68 points alone say of n faces."""

    places: np.ndarray  # (n, 2, N_PLACES) x and then y, of the points and of the irises' starts
    frames: np.ndarray  # (n, 1) complex: each face's size and roll


def onto_frame(prototype: np.ndarray) -> np.ndarray:
    """(p, 1) the linear map from a face's complex points to its size and roll against a centred prototype."""
    return np.linalg.pinv(as_complex(prototype)[None].T).T.astype(np.complex64)


@dataclass(frozen=True, eq=False)
class WholeFace(Part):
    """The mesh is a blend of the points and the irises, plus a relief. Lips and lids pass through the points.

    Attributes:
        prototype: (68, 2) centred; its least-squares similarity onto a face's points is that face's frame.
        iris_start: (10, 68) where the irises are first looked for, as weighted means of the points.
        cascade: on the points and the irises. Its stages look closely at the eyes. Its heads give the RELIEF, the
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

    def fields(
        self,
        pictures: np.ndarray,
        faces: Fit,
        focal_length: float | None,
        smooth: Callable[[Fit], None] | None = None,
    ) -> Fit:
        """The ESTIMATES, from the faces' other fields. `smooth` may change their reading in place."""
        points = faces[POINTS]
        placed = self.placed(points)
        reading = self._read(pictures, placed)
        if smooth:
            smooth(reading)
        occlusion = faces[OCCLUSION] if OCCLUSION in faces else np.zeros(points.shape[:2], np.float32)
        return self.assembled(placed, reading, occlusion, intrinsics(pictures.shape[1:3], focal_length))

    def placed(self, points: np.ndarray) -> Placed:
        frames = np.ascontiguousarray(points).view(np.complex64)[..., 0] @ self._onto_frame + LEAST_SIZE
        return Placed(points.swapaxes(1, 2) @ self._onto_places, frames)

    def assembled(
        self, placed: Placed, reading: Fit, occlusion: np.ndarray, camera: tuple[float, ...]
    ) -> Fit:
        """It moves the irises of `placed`."""
        places, frames = placed
        read = (reading[name] for name in (IRIS_MOVES, RELIEF, EYE_AXIS, "expressions"))
        built = {name: np.empty((len(places), *shape), np.float32) for name, shape in _ASSEMBLED.items()}
        arrays = (places, *read, occlusion, *built.values())
        for row, (frame,) in enumerate(frames.tolist()):
            assemble(self._assembly.address, camera, frame, *[array[row] for array in arrays])
        return built | {"expressions": reading["expressions"]}

    def _read(self, pictures: np.ndarray, placed: Placed) -> Fit:
        starts = placed.places[..., : self.cascade.n_points].swapaxes(1, 2)
        fit = self.cascade.run(pictures, starts)
        moves = np.subtract(fit[POINTS][:, N_POINTS:], starts[:, N_POINTS:], order="C")
        moves.view(np.complex64)[..., 0] /= placed.frames
        return {IRIS_MOVES: moves} | {name: fit[name] for name in self.cascade.outputs}

    @cached_property
    def _onto_frame(self) -> np.ndarray:
        return onto_frame(self.prototype)

    @cached_property
    def _onto_places(self) -> np.ndarray:
        """(68, N_PLACES) from the points to themselves and the irises' starts."""
        with_irises = np.hstack([np.eye(N_POINTS, dtype=np.float32), self.iris_start.T])
        return np.pad(with_irises, [(0, 0), (0, N_PLACES - self.cascade.n_points)])

    @cached_property
    def _assembly(self) -> Assembly:
        return Assembly.of(self.blend, self.rigid_size)
