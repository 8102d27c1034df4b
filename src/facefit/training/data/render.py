"""Augmented copies of training crops, in one pass: a smooth warp, patches, light, tone and noise."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numba import types

from facefit._native.jit import array, inner, kernel
from facefit._native.memory import (
    Floats,
    Integers,
    Points,
    Struct,
    as_points,
    span_of,
    struct_at,
    struct_type,
    tail,
)
from facefit._native.sampling import (
    FRAME_SCALE,
    MAX_WARP_SIDE,
    PICTURES,
    SAMPLER,
    Sampler,
    Window,
    aim_samples,
    cover,
    forget_windows,
    into_window,
    pixels_of,
    take_samples,
    thread_sampler,
)
from facefit._native.scalars import Affine, map_point
from facefit._native.simd import LANES, F32x16, convert, fill, larger, load, ramp, smaller, store

BUMPS = 9
PATCHES = 2
SHIFT_X, SHIFT_Y, LIGHT = range(3)  # a bump's effects
EFFECTS = 3

_WHITE = 255.0
_DARKEST_LIGHT = 0.15
_MATRIX = 6
# Following a point through the bumps: damped iteration, until it misses by under this many pixels.
_MOST_ITERATIONS = 40
_DAMPING_X = 0.85
_DAMPING_Y = 0.6
_CLOSE_ENOUGH = 0.03


@dataclass(frozen=True, eq=False)
class Copies(Struct):
    """n copies. Pixel q of one shows its source at its matrix of q plus the bumps' shifts."""

    side: int
    sources: Integers
    levels: Integers  # of the source's pyramid
    matrices: Floats  # (n, 2, 3)
    profiles: Floats  # (n, BUMPS, 2, side): a bump is the product of a profile across and one down
    effects: Floats  # (n, BUMPS, EFFECTS)
    gains: Floats
    tones: Floats
    grains: Floats  # the deviation of the noise
    noise: Floats  # of deviation 1, with room for a whole copy after each start
    noise_starts: Integers


@dataclass(frozen=True, eq=False)
class Patches(Struct):
    """(n, PATCHES) of them. One covers where its outline maps q into the unit disc or, as its squareness nears 1, the
    unit square. There a pixel becomes `keep` of itself, plus `paste` of its source at its matrix of q, plus `flat`."""

    sources: Integers
    outlines: Floats
    matrices: Floats
    squareness: Floats
    edges: Floats  # how sharp; 0 for no patch
    keep: Floats
    paste: Floats
    flat: Floats


_COPIES = struct_type(Copies)
_PATCHES = struct_type(Patches)


def render(crops: np.ndarray, copies: Copies, patches: Patches, points: np.ndarray) -> np.ndarray:
    """The (n, side, side) copies of a stack of pictures. Moves float32 (n, p, 2) points, already in the copies'
    frames, with their bumps. The side must be a multiple of 16."""
    side = copies.side
    sources = np.concatenate([copies.sources, patches.sources.ravel()])
    if side % LANES or side > MAX_WARP_SIDE or not ((sources >= 0) & (sources < len(crops))).all():
        raise ValueError("cannot render copies of this side, or of these sources")
    out = np.empty((len(points), side, side), np.uint8)
    canvas = np.empty(side * side, np.float32)
    _render(crops, copies.address, patches.address, thread_sampler().address, canvas, points, out)
    return out


@inner
def _matrix(values: Floats, index: int) -> Affine:
    m = tail(values, _MATRIX * index)
    return Affine(float(m[0]), float(m[1]), float(m[2]), float(m[3]), float(m[4]), float(m[5]))


@inner
def _whole_window(crops: np.ndarray, index: int, level: int, sampler: Sampler) -> Window:
    forget_windows(sampler)
    return cover(pixels_of(crops, index), level, 0.0, 0.0, math.inf, math.inf, sampler)


@inner
def _sample(window: Window, m: Affine, xs: Any, ys: Any, sampler: Sampler) -> Any:
    """Sixteen grey levels, at places that `m` maps into the window."""
    aim_samples(
        window.width, window.height, xs * m.xx + ys * m.xy + m.x0, xs * m.yx + ys * m.yy + m.y0, sampler, 0
    )
    return convert(take_samples(window, sampler, 0), F32x16) * (1 / FRAME_SCALE)


@inner
def _draw_warped(copies: Copies, index: int, window: Window, sampler: Sampler, canvas: Floats) -> None:
    side = copies.side
    m = into_window(window, _matrix(copies.matrices, index))
    profiles = tail(copies.profiles, index * BUMPS * 2 * side)
    effects = tail(copies.effects, index * BUMPS * EFFECTS)
    for y in range(side):
        for x in range(0, side, LANES):
            xs = ramp() + x
            ys = fill(y, F32x16)
            light = fill(1.0, F32x16)
            for bump in range(BUMPS):
                heights = load(profiles, 2 * bump * side + x, F32x16) * profiles[(2 * bump + 1) * side + y]
                xs += heights * effects[EFFECTS * bump + SHIFT_X]
                ys += heights * effects[EFFECTS * bump + SHIFT_Y]
                light += heights * effects[EFFECTS * bump + LIGHT]
            store(canvas, y * side + x, _sample(window, m, xs, ys, sampler) * larger(light, _DARKEST_LIGHT))


@inner
def _paint(
    patches: Patches, index: int, texture: Window, side: int, sampler: Sampler, canvas: Floats
) -> None:
    outline = _matrix(patches.outlines, index)
    m = into_window(texture, _matrix(patches.matrices, index))
    reach = 1.0 + LANES * larger(math.fabs(outline.xx), math.fabs(outline.yx))
    for y in range(side):
        for x in range(0, side, LANES):
            first_u, first_v = map_point(outline, float(x), float(y))
            if larger(math.fabs(first_u), math.fabs(first_v)) > reach:
                continue
            u = ramp() * outline.xx + first_u
            v = ramp() * outline.yx + first_v
            radius = larger(u * u, v * v) + smaller(u * u, v * v) * (1 - patches.squareness[index])
            opacity = smaller(larger((1.0 - radius) * patches.edges[index], 0.0), 1.0)
            old = load(canvas, y * side + x, F32x16)
            pasted = _sample(texture, m, ramp() + x, fill(y, F32x16), sampler)
            new = old * patches.keep[index] + pasted * patches.paste[index] + patches.flat[index]
            store(canvas, y * side + x, old + (new - old) * opacity)


@inner
def _profile_at(profile: Floats, side: int, place: float) -> float:
    place = smaller(larger(place, 0.0), side - 1.001)
    before = profile[int(place)]
    return before + (profile[int(place) + 1] - before) * (place - int(place))


@inner
def _follow_bumps(copies: Copies, index: int, points: Points) -> None:
    """Solve q + shift(q) = point for each point."""
    side = copies.side
    profiles = tail(copies.profiles, index * BUMPS * 2 * side)
    effects = tail(copies.effects, index * BUMPS * EFFECTS)
    for i in range(len(points)):
        x = float(points[i][0])
        y = float(points[i][1])
        for _ in range(_MOST_ITERATIONS):
            miss_x = x - points[i][0]
            miss_y = y - points[i][1]
            for bump in range(BUMPS):
                height = _profile_at(tail(profiles, 2 * bump * side), side, x)
                height *= _profile_at(tail(profiles, (2 * bump + 1) * side), side, y)
                miss_x += height * effects[EFFECTS * bump + SHIFT_X]
                miss_y += height * effects[EFFECTS * bump + SHIFT_Y]
            x -= _DAMPING_X * miss_x
            y -= _DAMPING_Y * miss_y
            if math.fabs(miss_x) + math.fabs(miss_y) < _CLOSE_ENOUGH:
                break
        points[i] = x, y


@kernel(PICTURES, *[types.intp] * 3, array(types.float32), array(types.float32, 3), array(types.uint8, 3))
def _render(
    crops: np.ndarray,
    copies_address: int,
    patches_address: int,
    sampler_address: int,
    scratch: np.ndarray,
    points: np.ndarray,
    out: np.ndarray,
) -> None:
    copies = struct_at(copies_address, _COPIES)
    patches = struct_at(patches_address, _PATCHES)
    sampler = struct_at(sampler_address, SAMPLER)
    canvas = span_of(scratch)
    n_points = points.shape[1]
    for index in range(len(out)):
        window = _whole_window(crops, copies.sources[index], copies.levels[index], sampler)
        _draw_warped(copies, index, window, sampler, canvas)
        for patch in range(index * PATCHES, (index + 1) * PATCHES):
            if patches.edges[patch] > 0:
                texture = _whole_window(crops, patches.sources[patch], 0, sampler)
                _paint(patches, patch, texture, copies.side, sampler, canvas)
        picture = tail(span_of(out), index * len(canvas))
        noise = tail(copies.noise, copies.noise_starts[index])
        for at in range(0, len(canvas), LANES):
            value = smaller(load(canvas, at, F32x16), _WHITE)
            value = (value + value * (_WHITE - value) * (copies.tones[index] / _WHITE)) * copies.gains[index]
            value += load(noise, at, F32x16) * copies.grains[index] + 0.5
            store(picture, at, smaller(larger(value, 0.0), _WHITE))
        _follow_bumps(copies, index, as_points(tail(span_of(points), 2 * n_points * index), n_points))
