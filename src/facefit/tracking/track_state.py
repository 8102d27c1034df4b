"""What a tracker remembers of one face, and where it expects that face next. Places are complex: x + iy."""

import math
from typing import NamedTuple

import numpy as np

from facefit.tracking.smoothing import Smoother, as_complex

COURSE_MEMORY = 0.25  # seconds over which the velocity that carries a hidden face is averaged
MOMENTUM = 0.8  # the share of the last frame's motion that is expected again


class Place(NamedTuple):
    centre: complex
    frame: complex  # its length is the shape's size, and its angle the roll

    @property
    def size(self) -> float:
        return abs(self.frame)


class Template:
    """A model's mean shape, as the means to measure where a fit lies and to start the next."""

    def __init__(self, mean: np.ndarray) -> None:
        shape = (mean - mean.mean(axis=0)) @ [1, 1j]
        shape /= math.sqrt(8 * np.mean(np.abs(shape) ** 2)) or 1
        self._shape = shape.astype(np.complex64)
        self._measures = np.stack([np.ones(len(shape)), 8 * shape.conj()]).astype(np.complex64) / len(shape)

    def locate(self, points: np.ndarray) -> Place:
        return Place(*(self._measures @ as_complex(points)).tolist())

    def start(self, trail: "Trail", centre: complex, kept: float) -> np.ndarray:
        """(p, 2) the mean shape, sized and turned like the last fit, with a share of that fit's own form.

        A cascade that is fed its own output unchanged piles up the errors that it cannot see.
        """
        shape = self._shape * (trail.place.frame * (1 - kept)) + as_complex(trail.points) * kept
        shape += centre - trail.place.centre * kept
        return shape.view(np.float32).reshape(-1, 2)


class Trail:
    """One face through time. Times are on the tracker's own clock, which only goes forward.

    Attributes:
        points: the last raw fit, which lay at `place` at the time `seen`.
        confirmed: when the detector last agreed that this is a face.
        accounted: when another face last explained why this one is out of sight.
        scene: a sketch of the face's scene, once the video has cut away from it.
        smoother: None until the face has been seen, and again after a gap.
    """

    def __init__(self, identity: int, points: np.ndarray, place: Place, now: float) -> None:
        self.id, self.points, self.place = identity, points.copy(), place
        self.seen = self.confirmed = self.accounted = self._born = now
        self.scene: np.ndarray | None = None
        self.smoother: Smoother | None = None
        self._velocity = self._course = 0j

    def expected(self, now: float, in_view: bool) -> complex:
        return self.place.centre + (MOMENTUM * self._velocity if in_view else self._course) * (
            now - self.seen
        )

    def surprise(self, place: Place, now: float) -> float:
        """How far a place is, in face sizes, from where this face's course leads and from its size."""
        distance = abs(place.centre - self.expected(now, in_view=False)) / (self.place.size + 1e-6)
        return distance + abs(math.log((place.size + 1e-6) / (self.place.size + 1e-6)))

    def has_stayed(self, place: Place) -> bool:
        return abs(place.centre - self.place.centre) < self.place.size / 2

    def move(self, points: np.ndarray, place: Place, now: float) -> None:
        elapsed = now - self.seen
        self._velocity = (place.centre - self.place.centre) / elapsed
        share = max(1 - math.exp(-elapsed / COURSE_MEMORY), elapsed / (now - self._born))
        self._course += share * (self._velocity - self._course)
        self.points, self.place, self.seen, self.scene = points.copy(), place, now, None
