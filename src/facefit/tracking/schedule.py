"""The search for new faces, in parts that are spread over the frames, so that no frame takes long."""

import cmath
import math

import numpy as np

from facefit._native.sampling import resample
from facefit.detection.base import N_COLUMNS, Detections, X, Y
from facefit.detection.search import Search
from facefit.tracking.track_state import Place

SEARCH_EVERY = 0.45  # seconds in which all parts are done

# The smallest faces take three quarters of the work, so their octave is cut into bands. All larger ones are one part.
_BAND_HEIGHT = 6.0  # at least, in sizes of the smallest face
_MOST_BANDS = 8
_OVERLAP = 1.2  # of a band with each neighbour, in sizes of the smallest face: half the octave's largest
_SLACK = 0.25  # how far a centre may lie outside its band, in the same sizes
# Of a band, only the columns that have changed since its last search are searched again.
_PROBES = 5  # pixels that are compared, along the side of the smallest face
_CHANGE = 20  # grey levels
_WHOLE_EVERY = 8  # rounds: a still or faint face that was missed gets another chance
_FAINT = -0.5  # in the other rounds, candidates under this logit are not worth their time

# To check one face, it is shown to the detector upright, at this size, in a picture of its own.
_CHECKED_SIZE = 36.0
_CHECKED_SIDE = 96
_CHECKED_MIN_FACE = 24.0
_CHECKED_REACH = 16.0
CONFIRMING = -1.5  # the least logit: here no fit helps the detector


class SearchSchedule:
    """Its searches give rough candidates, for `Search.checked`."""

    def __init__(self, search: Search, any_rotation: bool) -> None:
        self._search = search
        self._any_rotation = any_rotation
        self._round_start = -math.inf
        self._parts_done = 0
        self._n_rounds = 0
        self._probes: dict[int, np.ndarray] = {}  # of each band, when it was last searched

    def search_all(self, picture: np.ndarray, min_face: float, now: float) -> Detections:
        """The whole search at once. The next round starts now."""
        self._round_start = now
        self._parts_done = 0
        n_bands = _count_bands(picture, min_face)
        self._probes = {
            part: _probe(_band(picture, min_face, part, n_bands)[1], min_face) for part in range(n_bands)
        }
        return self._search.glance(picture, min_face, self._any_rotation)

    def search_due(self, picture: np.ndarray, min_face: float, now: float) -> tuple[list[Detections], bool]:
        """What the parts that are due find, and whether they end a round."""
        n_bands = _count_bands(picture, min_face)
        n_parts = n_bands + 1
        progress = (now - self._round_start) / SEARCH_EVERY
        n_due = int(min(progress, 1) * n_parts)
        if n_due - self._parts_done >= n_parts:  # so slow a video has nothing to spread over
            return [self.search_all(picture, min_face, now)], True
        found = [
            self._search_part(picture, min_face, part, n_bands) for part in range(self._parts_done, n_due)
        ]
        if not self._is_whole_round:
            found = [part.select(part.logits > _FAINT) for part in found]
        self._parts_done = n_due
        if n_due < n_parts:
            return found, False
        self._round_start = now - progress % 1 * SEARCH_EVERY
        self._parts_done = 0
        self._n_rounds += 1
        if self._is_whole_round:
            self._probes.clear()
        return found, True

    def sees_face(self, picture: np.ndarray, place: Place) -> bool:
        """Whether the detector finds a face at this place, whatever its size and roll."""
        pixel = cmath.rect(place.size / _CHECKED_SIZE, cmath.phase(place.frame))
        corner = place.centre - pixel * complex(_CHECKED_SIDE, _CHECKED_SIDE) / 2
        matrix = np.array([[pixel.real, -pixel.imag, corner.real], [pixel.imag, pixel.real, corner.imag]])
        patch = resample(picture, matrix, _CHECKED_SIDE, _CHECKED_SIDE)
        rough = self._search.glance(patch, _CHECKED_MIN_FACE, max_size=_CHECKED_SIDE)
        found = self._search.checked(patch, rough, _CHECKED_MIN_FACE)
        is_there = (np.abs(found.centres - _CHECKED_SIDE / 2) < _CHECKED_REACH).all(axis=1)
        return bool((found.logits[is_there] > CONFIRMING).any())

    @property
    def _is_whole_round(self) -> bool:
        return self._n_rounds % _WHOLE_EVERY == _WHOLE_EVERY - 1

    def _search_part(self, picture: np.ndarray, min_face: float, part: int, n_bands: int) -> Detections:
        if part == n_bands:
            return self._search.glance(picture, 2 * min_face, self._any_rotation)
        first, band = _band(picture, min_face, part, n_bands)
        left, right = self._changed_columns(band, min_face, part)
        if left == right:
            return Detections(np.empty((0, N_COLUMNS)))
        found = self._search.glance(band[:, left:right], min_face, self._any_rotation, max_size=2 * min_face)
        found.table[:, X : Y + 1] += left, first
        height = len(picture) / n_bands
        return found.select(
            np.abs(found.table[:, Y] - (part + 0.5) * height) < height / 2 + _SLACK * min_face
        )

    def _changed_columns(self, band: np.ndarray, min_face: float, part: int) -> tuple[int, int]:
        """With room on both sides for a face of which only an edge has changed."""
        before = self._probes.get(part)
        now = _probe(band, min_face)
        if before is None or before.shape != now.shape:
            self._probes[part] = now
            return 0, band.shape[1]
        (changed,) = (np.abs(now - before).max(axis=0) > _CHANGE).nonzero()
        if not len(changed):
            return 0, 0
        # The other columns keep their old probes, so that a slow change adds up.
        before[:, changed[0] : changed[-1] + 1] = now[:, changed[0] : changed[-1] + 1]
        step = _probe_step(min_face)
        margin = _OVERLAP * min_face
        return max(int(changed[0] * step - margin), 0), int(changed[-1] * step + margin)


def _count_bands(picture: np.ndarray, min_face: float) -> int:
    return min(max(int(len(picture) / (_BAND_HEIGHT * min_face)), 1), _MOST_BANDS)


def _band(picture: np.ndarray, min_face: float, part: int, n_bands: int) -> tuple[int, np.ndarray]:
    """Its first row, and its pixels with the overlap."""
    height = len(picture) / n_bands
    first = max(int(part * height - _OVERLAP * min_face), 0)
    return first, picture[first : int((part + 1) * height + _OVERLAP * min_face)]


def _probe_step(min_face: float) -> int:
    return max(int(min_face / _PROBES), 1)


def _probe(band: np.ndarray, min_face: float) -> np.ndarray:
    step = _probe_step(min_face)
    return (band[::step, ::step] if band.ndim == 2 else band[::step, ::step, 1]).astype(np.int16)
