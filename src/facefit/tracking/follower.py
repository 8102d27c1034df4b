"""Fitting one known face in the next frame, with no more stages than its motion needs."""

import math
from typing import NamedTuple

import numpy as np
from numba import types

from facefit._native.jit import array, kernel
from facefit._native.memory import as_points, span_of
from facefit._native.simd import larger
from facefit.cascade.cascade import Fit
from facefit.cascade.outputs import CONFIDENCE, POINTS
from facefit.model import SMALLEST_FACE, Model
from facefit.tracking.track_state import Anchor, Place, Template, Track, carried

# A face is calm while it keeps its form, and is about where it was expected. Both are in sizes of the face.
CALM_CHANGE = 0.015  # of any one point: the finest stage alone would follow a blink only part of the way
CALM_MISS = 0.02  # of its centre, and of its size and roll
ANCHOR_LIFE = 0.2  # seconds after which even a calm face is fitted from the mean shape


class PlacedFit(NamedTuple):
    """One face in this frame."""

    fields: Fit  # each with one row
    place: Place


class Follower:
    """Each fit is None if it is no face any more: too doubtful, too small, or outside the picture."""

    def __init__(self, model: Model, min_confidence: float) -> None:
        self._cascade = model.cascade
        self._min_confidence = min_confidence
        self.template = Template(model.start)

    def closely(self, pictures: np.ndarray, track: Track, centre: complex, now: float) -> PlacedFit | None:
        """A face that was in the last frame, and is expected at `centre`."""
        cascade = self._cascade
        if cascade.calm_from is None:
            start = self.template.start(track, centre, cascade.track_keeps)
            return self._fit(pictures, start, cascade.track_from)
        anchor = track.anchor
        expected = Place(centre, track.place.frame)
        if anchor and now - anchor.time < ANCHOR_LIFE:
            start = carried(anchor.coarse, anchor.place, expected)
            seen = self._fit(pictures, start, cascade.calm_from)
            if seen and _is_calm(seen, anchor.fitted, anchor.place, expected):
                return seen
        start = self.template.start(track, centre, cascade.track_keeps)
        coarse = cascade.run(pictures, start, cascade.track_from, cascade.calm_from)[POINTS]
        seen = self._fit(pictures, coarse, cascade.calm_from)
        track.anchor = None
        if seen and _is_calm(seen, track.points, track.place, expected):
            track.anchor = Anchor(coarse, seen.fields[POINTS].copy(), seen.place, now)
        return seen

    def afresh(self, pictures: np.ndarray, track: Track, centre: complex) -> PlacedFit | None:
        """From the mean shape, with the coarse stages too."""
        track.anchor = None
        return self._fit(pictures, self.template.start(track, centre, 0.0), self._cascade.refine_from)

    def from_points(self, pictures: np.ndarray, points: np.ndarray) -> PlacedFit | None:
        """A face that had these (1, p, 2) points in the last frame."""
        return self._fit(pictures, points, self._cascade.track_from)

    def _fit(self, pictures: np.ndarray, start: np.ndarray, first: int) -> PlacedFit | None:
        fields = self._cascade.run(pictures, start, first)
        place = self.template.locate(fields[POINTS])
        _, height, width, _ = pictures.shape
        is_inside = 0 <= place.centre.real < width and 0 <= place.centre.imag < height
        is_sound = is_inside and place.size >= SMALLEST_FACE and fields[CONFIDENCE][0] >= self._min_confidence
        return PlacedFit(fields, place) if is_sound else None


def _is_calm(seen: PlacedFit, earlier: np.ndarray, earlier_place: Place, expected: Place) -> bool:
    size = seen.place.size
    change = _largest_move(carried(earlier, earlier_place, seen.place), seen.fields[POINTS])
    miss = max(abs(seen.place.centre - expected.centre), abs(seen.place.frame - expected.frame))
    return change < CALM_CHANGE * size and miss < CALM_MISS * size


@kernel(array(types.float32, 3), array(types.float32, 3))
def _largest_move(before: np.ndarray, after: np.ndarray) -> float:
    """Requires two shapes of (1, p, 2)."""
    n_points = before.shape[1]
    old = as_points(span_of(before), n_points)
    new = as_points(span_of(after), n_points)
    largest = 0.0
    for i in range(n_points):
        dx = float(new[i][0] - old[i][0])
        dy = float(new[i][1] - old[i][1])
        largest = larger(dx * dx + dy * dy, largest)
    return math.sqrt(largest)
