"""What a tracker remembers of one face, and where it expects that face next. Places are complex: x + iy."""

import cmath
import math
from typing import NamedTuple

import numpy as np
from numba import types

from facefit._native.jit import array, kernel
from facefit._native.memory import as_points, span_of
from facefit.geometry import as_complex, box_centres, box_sizes, tight_boxes
from facefit.tracking.smoothing import Smoother

VELOCITY_MEMORY = 0.25  # seconds over which the velocity that carries a hidden face is averaged
MOMENTUM = 0.8  # the share of the last frame's motion that is expected again
_LONGEST_COASTING = 5.0  # seconds
_LIKE_SIZE = 1.5  # beyond this factor, a face at the same place is one that was behind it, or is in front
_TINY = 1e-6
_NO_TEMPLATE = np.empty(0, complex)


class Place(NamedTuple):
    centre: complex
    frame: complex  # its length is the shape's size, and its angle the roll

    @property
    def size(self) -> float:
        return abs(self.frame)


class Anchor(NamedTuple):
    """What the coarse stages made of a calm face, so that the next frames can start from that."""

    coarse: np.ndarray  # (1, p, 2)
    fitted: np.ndarray  # what the finest stages then made of it
    place: Place  # of the latter
    time: float


def carried(shape: np.ndarray, source: Place, target: Place) -> np.ndarray:
    """A (1, p, 2) float32 shape under the similarity from one place to another."""
    turn = target.frame / source.frame
    moved = shape.copy()
    _blend(_NO_TEMPLATE, 0j, target.centre - turn * source.centre, turn, moved)
    return moved


class Track:
    """One face through time. Times are on the tracker's own clock, which only goes forward.

    Attributes:
        points: (1, p, 2) the last raw fit, which lay at `place` at the time `seen`.
        confirmed: when the detector last agreed that this is a face.
        covered: when it was last expected behind another face.
        scene: a thumbnail of the face's scene, once the video has cut away from it.
        anchor: None unless the face is calm.
        smoother: None until the face has been seen, and again after a gap.
    """

    def __init__(self, identity: int, points: np.ndarray, place: Place, now: float) -> None:
        self.id = identity
        self.points = points.copy()
        self.place = place
        self.seen = self.confirmed = self.covered = self._born = now
        self.scene: np.ndarray | None = None
        self.anchor: Anchor | None = None
        self.smoother: Smoother | None = None
        self._velocity = self._mean_velocity = 0j

    def expected_centre(self, now: float, in_view: bool) -> complex:
        velocity = MOMENTUM * self._velocity if in_view else self._mean_velocity
        return self.place.centre + velocity * min(now - self.seen, _LONGEST_COASTING)

    def match_cost(self, place: Place, now: float) -> float:
        """How far a place is, in face sizes, from where this face's motion leads and from its size."""
        distance = abs(place.centre - self.expected_centre(now, in_view=False))
        return distance / (self.place.size + _TINY) + self._size_change(place)

    def square(self) -> tuple[float, float, float, float]:
        """The x, y, size and roll of a box around the last fit."""
        box = tight_boxes(self.points[0])
        x, y = box_centres(box)
        return x, y, float(box_sizes(box)), cmath.phase(self.place.frame)

    def has_stayed(self, place: Place) -> bool:
        is_near = abs(place.centre - self.place.centre) < self.place.size / 2
        return is_near and self._size_change(place) < math.log(_LIKE_SIZE)

    def _size_change(self, place: Place) -> float:
        return abs(math.log((place.size + _TINY) / (self.place.size + _TINY)))

    def move(self, points: np.ndarray, place: Place, now: float) -> None:
        elapsed = now - self.seen
        self._velocity = (place.centre - self.place.centre) / elapsed
        share = max(1 - math.exp(-elapsed / VELOCITY_MEMORY), elapsed / (now - self._born))
        self._mean_velocity += share * (self._velocity - self._mean_velocity)
        self.points = points.copy()
        self.place = place
        self.seen = now
        self.scene = None


class Template:
    """A model's mean shape, as the means to measure where a fit lies and to start the next."""

    def __init__(self, mean: np.ndarray) -> None:
        shape = as_complex(mean - mean.mean(axis=0))
        self._shape = shape / (math.sqrt(8 * np.mean(np.abs(shape) ** 2)) or 1)

    def locate(self, points: np.ndarray) -> Place:
        """The least-squares similarity from the mean shape to one fit, (1, p, 2) float32."""
        return Place(*_locate(self._shape, points))

    def start(self, track: Track, centre: complex, kept: float) -> np.ndarray:
        """(1, p, 2) the mean shape, sized and turned like the last fit, with a share of that fit's own form.

        A cascade that is fed its own output unchanged piles up the errors that it cannot see.
        """
        shape = track.points.copy()
        _blend(
            self._shape, track.place.frame * (1 - kept), centre - track.place.centre * kept, kept + 0j, shape
        )
        return shape


@kernel(array(types.complex128), array(types.float32, 3))
def _locate(template: np.ndarray, shape: np.ndarray) -> tuple[complex, complex]:
    """Requires a centred template of size 1, and as many points."""
    points = as_points(span_of(shape), len(template))
    centre = frame = 0j
    for i in range(len(points)):
        point = complex(points[i][0], points[i][1])
        mean = span_of(template)[i]
        centre += point
        frame += point * complex(mean.real, -mean.imag)
    return centre * (1 / len(points)), frame * (8 / len(points))


@kernel(array(types.complex128), *[types.complex128] * 3, array(types.float32, 3))
def _blend(template: np.ndarray, frame: complex, shift: complex, kept: complex, shape: np.ndarray) -> None:
    """Set a (1, p, 2) shape to `kept * shape + frame * template + shift`. The template may be empty."""
    points = as_points(span_of(shape), shape.shape[1])
    for i in range(len(points)):
        point = kept * complex(points[i][0], points[i][1]) + shift
        if i < len(template):
            point += frame * span_of(template)[i]
        points[i] = point.real, point.imag
