"""Keeping one of several candidates, or fits, of the same object."""

import math

import numpy as np
from numba import types

from facefit._native.jit import array, kernel
from facefit._native.memory import span_of, tail
from facefit._native.simd import larger, smaller
from facefit.detection.base import LOGIT, N_COLUMNS, ROLL, SIZE, Detections, X, Y
from facefit.geometry import as_complex, tight_boxes

# Candidates are twins if their sizes are within this factor, and their centres within this share of the smaller.
_TWIN_RATIO = 2.0
_TWIN_GAP = 0.4
_LIKE_ROLL = 0.6  # the cosine of the angle between them
# Fits, and a sure candidate with a weak one, are of one object if their centres are within this share of the larger.
_SAME_GAP = 0.35
# A fit that lies across another by over this many radians counts from further off: a brow can pass for a mouth.
_CROSSED_ANGLE = 1.2
_CROSSED_GAP = 0.75


def best_candidates(table: np.ndarray, sure: float) -> Detections:
    """Drop each row of a table of candidates that is close to a better one of like roll.

    Two of unlike sizes both stay, for the fit to decide, unless one's logit is over `sure` and the other's under 0.
    """
    ranked = table[(-table[:, LOGIT]).argsort(kind="stable")]
    return Detections(ranked[: _suppress(ranked, sure)])


@kernel(array(types.float64, 2), types.float64)
def _suppress(table: np.ndarray, sure: float) -> int:
    """Move the rows that stay to the top, and give their number. Requires N_COLUMNS, and falling logits."""
    rows = span_of(table)
    n_kept = 0
    for index in range(len(table)):
        other = tail(rows, index * N_COLUMNS)
        is_kept = True
        for better in range(n_kept):
            best = tail(rows, better * N_COLUMNS)
            dx = best[X] - other[X]
            dy = best[Y] - other[Y]
            gap = math.sqrt(dx * dx + dy * dy)
            small = smaller(best[SIZE], other[SIZE])
            large = larger(best[SIZE], other[SIZE])
            is_twin = large < _TWIN_RATIO * small and gap < _TWIN_GAP * small
            is_outshone = best[LOGIT] > sure and other[LOGIT] < 0 and gap < _SAME_GAP * large
            if (is_twin or is_outshone) and math.cos(best[ROLL] - other[ROLL]) > _LIKE_ROLL:
                is_kept = False
        if is_kept:
            for column in range(N_COLUMNS):
                rows[n_kept * N_COLUMNS + column] = other[column]
            n_kept += 1
    return n_kept


def distinct(points: np.ndarray) -> np.ndarray:
    """(n,) which of (n, p, 2) shapes, taken in order, are not another fit of an object already taken."""
    kept = np.ones(len(points), bool)
    if len(points) < 2:
        return kept
    boxes = tight_boxes(points)
    sizes = (boxes[:, 2:] - boxes[:, :2]).max(axis=1)
    shapes = as_complex(points)
    centres = shapes.mean(axis=1)
    shapes -= centres[:, None]
    for index in range(1, len(points)):
        gaps = np.abs(centres[:index] - centres[index]) / np.maximum(sizes[:index], sizes[index])
        near = np.flatnonzero(kept[:index] & (gaps < _CROSSED_GAP))
        if len(near):
            is_crossed = np.abs(np.angle(shapes[near] @ shapes[index].conj())) > _CROSSED_ANGLE
            kept[index] = not (is_crossed | (gaps[near] < _SAME_GAP)).any()
    return kept
