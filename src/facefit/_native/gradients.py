"""Orientation channels of a frame, and the SIFT descriptors that are sums of them.

A gradient is written as a sum of the two nearest of eight directions, which needs no arctangent and no square root.
The bin along +x gets max(gx - |gy|, 0), and the diagonal between +x and +y gets √2 max(min(gx, gy), 0). The √2 is
left until after summing, so that all else is done in 16-bit integers.
"""

import math
from typing import Any

import numpy as np
from numba import types

from facefit._native.dot import TOP_ACTIVATION
from facefit._native.jit import inner
from facefit._native.memory import Bytes, Floats, Words, primitive, tail
from facefit._native.sampling import FRAME_SCALE
from facefit._native.simd import (
    LANES,
    F32x8,
    F32x16,
    F32x32,
    I16x16,
    Order,
    U8x32,
    U16x16,
    constant,
    convert,
    fill,
    join,
    lane_sum,
    larger,
    load,
    multiply_high,
    pick,
    shuffle,
    smaller,
    square_root,
    store,
    vector_pointer,
)

BINS = 8
GRID = 4  # a descriptor's cells a side
DESCRIPTOR = GRID * GRID * BINS
NOISE_FLOOR = 1.0  # grey levels of gradient a pixel: keeps flat patches from being stretched into noise
# At most every other difference along a row is positive, so a cell's sum is at most 8 * 4 * 255 * FRAME_SCALE.
# That fits 16 bits, and the integral image may wrap.
MAX_CELL = 8

_LENGTHS = np.tile([1, math.sqrt(2)], BINS // 2) / FRAME_SCALE
bin_lengths = constant(_LENGTHS, F32x8)  # turn sums of bins into grey levels
# A descriptor's bilinear weights are 16-bit fractions. They also give the bins their lengths, as shares of the longest.
_WEIGHTED_UNIT = float(_LENGTHS.max())
_FULL_WEIGHTS = (2**16 - 1) * _LENGTHS / _WEIGHTED_UNIT
_left_weights = constant([*_FULL_WEIGHTS, *np.zeros(BINS)], F32x16)
_change_to_right = constant([*-_FULL_WEIGHTS, *_FULL_WEIGHTS], F32x16)

_ROW = GRID * BINS
_EVENS_THEN_ODDS = Order([*range(0, LANES, 2), *range(1, LANES, 2)])
_LEFT_PIXELS, _RIGHT_PIXELS = (
    Order(np.arange(2 * _ROW).reshape(GRID, 2, BINS)[:, side].ravel()) for side in range(2)
)
# A mirror reverses the cells of a row, and takes the direction at angle a to 180° - a.
MIRRORED_ROW = np.arange(_ROW).reshape(GRID, BINS)[::-1, (BINS // 2 - np.arange(BINS)) % BINS].ravel()
_MIRRORED_ROW = Order(MIRRORED_ROW)


@primitive
def _add_transposed(_: Any, sums: Any, start: Any, bins: Any) -> Any:
    """Add 8 vectors, each one bin of the even and then the odd of 16 pixels, to those pixels' 8 sums."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        vectors = [builder.extract_value(values[2], index) for index in range(BINS)]
        for run in (1, 2, 4):  # three rounds of interleaving, each within halves of the registers
            lanes = np.arange(2 * LANES).reshape(2, 2, 2, -1, run).transpose(2, 1, 3, 0, 4).reshape(2, LANES)
            pairs = zip(vectors[::2], vectors[1::2], strict=True)
            interleaved = [[pick(builder, a, order.tolist(), b) for order in lanes] for a, b in pairs]
            vectors = [pair[half] for half in range(2) for pair in interleaved]
        for vector, place in zip(vectors, (0, 4, 2, 6, 1, 5, 3, 7), strict=True):
            index = builder.add(values[1], values[1].type(place * LANES))
            pointer = vector_pointer(context, builder, values[0], index, I16x16)
            builder.store(builder.add(builder.load(pointer, align=1), vector), pointer, align=1)

    return types.void(sums, types.intp, bins), emit


@inner
def clear(words: Words, length: int) -> None:
    """Requires room for the length rounded up to 16."""
    for at in range(0, length, LANES):
        store(words, at, fill(0, U16x16))


@inner
def add_bins(frame: Words, start: int, stride: int, width: int, sums: Words) -> None:
    """Add the 8 bins of each of `width` pixels, from `frame[start]` on, to `sums`.

    Works in runs of 16 pixels. Requires room for those in `sums`, and their four neighbours in the frame.
    """
    for x in range(0, width, LANES):
        at = start + x
        gx = shuffle(load(frame, at + 1, I16x16) - load(frame, at - 1, I16x16), _EVENS_THEN_ODDS)
        gy = shuffle(load(frame, at + stride, I16x16) - load(frame, at - stride, I16x16), _EVENS_THEN_ODDS)
        right = larger(gx, 0)
        left = right - gx
        down = larger(gy, 0)
        up = down - gy
        bins = (
            larger(right - (down + up), 0),
            smaller(right, down),
            larger(down - (right + left), 0),
            smaller(left, down),
            larger(left - (down + up), 0),
            smaller(left, up),
            larger(up - (right + left), 0),
            smaller(right, up),
        )
        _add_transposed(sums, BINS * x, bins)


@inner
def integrate(frame: Words, stride: int, height: int, width: int, columns: Words, integral: Words) -> None:
    """The integral image, modulo 2^16, of the bins of the pixels from (1, 1) on: (height + 1, stride, 8).

    Requires a frame of height + 3 rows, width + 2 <= stride, and 8 * (stride + 18) words in `columns`.
    """
    line = BINS * stride
    clear(columns, line + BINS * (LANES + 2))
    clear(integral, line)
    for y in range(1, height + 1):
        add_bins(frame, y * stride + 1, stride, width, tail(columns, 2 * BINS))
        # A vector holds two neighbours. Each moves on by two pixels, so it gains two columns.
        running = fill(0, U16x16)
        for at in range(0, BINS * (width + 1), LANES):
            running += load(columns, at, U16x16) + load(columns, at + BINS, U16x16)
            store(integral, y * line + at, running)


@inner
def _weighted_cells(integral: Words, at: int, across: int, down: int, weights: Any) -> Any:
    """Four cells in a row, whose corners lie `across` and `down` apart. Each is weighted where it lies and a pixel
    to the right, and those two are added."""
    edge0 = load(integral, at + down, U16x16) - load(integral, at, U16x16)
    edge1 = load(integral, at + down + across, U16x16) - load(integral, at + across, U16x16)
    edge2 = load(integral, at + down + 2 * across, U16x16) - load(integral, at + 2 * across, U16x16)
    edge3 = load(integral, at + down + 3 * across, U16x16) - load(integral, at + 3 * across, U16x16)
    edge4 = load(integral, at + down + 4 * across, U16x16) - load(integral, at + 4 * across, U16x16)
    first_two = join(multiply_high(edge1 - edge0, weights), multiply_high(edge2 - edge1, weights))
    last_two = join(multiply_high(edge3 - edge2, weights), multiply_high(edge4 - edge3, weights))
    return join(first_two, last_two)


@inner
def describe(
    integral: Words, stride: int, left: float, top: float, cell: int, roots: Floats, out: Bytes
) -> None:
    """128 bytes: 127 times the square root of each bin's share of the total, in 4×4 cells at a sub-pixel place.

    `left` and `top` are the cells' corner, where the first pixel reaches from 0 to 1. Requires both to be at least
    0, the cells to end before the integral image does, and 128 floats in `roots`.
    """
    column = int(left)
    row = int(top)
    weights = _left_weights() + _change_to_right() * (left - column)
    upper_weights = convert(weights * (1 - (top - row)), U16x16)
    lower_weights = convert(weights * (top - row), U16x16)
    line = BINS * stride
    at = row * line + column * BINS
    energy = fill(0.0, F32x32)
    for start in range(0, DESCRIPTOR, _ROW):
        upper = _weighted_cells(integral, at, BINS * cell, line * cell, upper_weights)
        blend = upper + _weighted_cells(integral, at + line, BINS * cell, line * cell, lower_weights)
        cells = convert(shuffle(blend, _LEFT_PIXELS) + shuffle(blend, _RIGHT_PIXELS), F32x32)
        store(roots, start, square_root(cells))
        energy += cells
        at += line * cell
    floor = NOISE_FLOOR * GRID * GRID * cell * cell / _WEIGHTED_UNIT
    scale = TOP_ACTIVATION / math.sqrt(lane_sum(energy) + floor)
    for start in range(0, DESCRIPTOR, _ROW):
        store(out, start, load(roots, start, F32x32) * scale + 0.5)


@inner
def mirror_descriptors(descriptors: Bytes, length: int, out: Bytes) -> None:
    """What the same place in the mirrored picture would give."""
    for at in range(0, length, _ROW):
        store(out, at, shuffle(load(descriptors, at, U8x32), _MIRRORED_ROW))
