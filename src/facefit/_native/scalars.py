"""Small pieces of arithmetic that kernels share."""

import math
from typing import NamedTuple

from numba import types

from facefit._native.jit import inner
from facefit._native.simd import larger, smaller

MATRIX = types.UniTuple(types.float64, 6)  # how Python hands a kernel an Affine

_LARGEST_LOGIT = 60.0


class Affine(NamedTuple):
    """The map from (x, y) to (xx x + xy y + x0, yx x + yy y + y0): the rows of a (2, 3) matrix."""

    xx: float
    xy: float
    x0: float
    yx: float
    yy: float
    y0: float


@inner
def map_vector(m: Affine, x: float, y: float) -> tuple[float, float]:
    return m.xx * x + m.xy * y, m.yx * x + m.yy * y


@inner
def map_point(m: Affine, x: float, y: float) -> tuple[float, float]:
    return m.xx * x + m.xy * y + m.x0, m.yx * x + m.yy * y + m.y0


@inner
def zoom_of(m: Affine) -> float:
    """How much the map enlarges lengths, as a geometric mean."""
    return math.sqrt(math.fabs(m.xx * m.yy - m.xy * m.yx))


@inner
def clamped_index(value: float, low: float, high: float) -> int:
    """The whole part of a value within these bounds. NaN gives `low`, so any value is safe to index with."""
    return math.floor(smaller(larger(value, low), high))


@inner
def sigmoid(logit: float) -> float:
    """NaN gives nearly 0."""
    return 1.0 / (1.0 + math.exp(-larger(logit, -_LARGEST_LOGIT)))
