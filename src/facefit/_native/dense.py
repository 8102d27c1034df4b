"""Layers in byte arithmetic: rounding weights and activations, and the product of a matrix with one or two rows."""

from dataclasses import dataclass

import numpy as np

from facefit._native.dot import PARTIAL_BOUND, QUAD, STEP, TOP_ACTIVATION, dot
from facefit._native.jit import inner
from facefit._native.memory import CACHE_LINE, Bytes, Floats, Struct, Weights, aligned_zeros, tail
from facefit._native.simd import (
    LANES,
    F32x16,
    I32x16,
    I32x32,
    Order,
    convert,
    fill,
    join,
    lane_maximum,
    lane_minimum,
    larger,
    load,
    padded,
    prefetch,
    shuffle,
    smaller,
    store,
)

NO_FLOOR = -np.inf
# A layer reads one row, or two: the second is a mirror image, and lies this many elements after the first.
ROW = 130 * 1024 + 4 * LANES
MAX_WIDTH = ROW - 4 * LANES

_TOP_WEIGHT = 127
_COARSER = 1.02
_AHEAD = 4096  # bytes
_LEAST_RANGE = 1e-20
_FIRST_ROW = Order(range(LANES))
_SECOND_ROW = Order(range(LANES, 2 * LANES))


def quantise_weights(weights: np.ndarray, burst: int | None = None) -> tuple[np.ndarray, np.ndarray]:
    """(..., inputs, outputs) as int8, and a float32 scale for each output.

    With `burst`, a matrix stays within what `dot_partly` requires of each run of that many inputs.
    """
    scale = np.maximum(np.abs(weights).max(axis=-2), _LEAST_RANGE) / _TOP_WEIGHT
    rounded = np.rint(weights / scale[..., None, :])
    while burst and (excess := _largest_partial_sums(rounded, burst) / PARTIAL_BOUND).max() > 1:
        scale *= np.where(excess > 1, np.maximum(excess, _COARSER), 1)
        rounded = np.rint(weights / scale)
    return rounded.astype(np.int8), scale.astype(np.float32)


def _largest_partial_sums(weights: np.ndarray, burst: int) -> np.ndarray:
    """For each output. A partial sum takes the first two, or the last two, weights of each of a burst's quads."""
    pairs = weights.reshape(-1, burst // QUAD, 2, 2, weights.shape[-1])
    return np.max([(sign * pairs).clip(0).sum(axis=(1, 3)) for sign in (1, -1)], axis=(0, 1, 2))


@dataclass(frozen=True, eq=False)
class PackedLayer(Struct):
    """One or more matrices of a shape, each in panels of 16 outputs. Both widths are padded with zeros."""

    n_inputs: int
    padded_inputs: int
    padded_outputs: int
    weights: Weights  # [matrix][panel][quad][output][4]
    scale: Floats
    bias: Floats
    column_sums: Floats  # of the weights, with which a zero point is taken out again

    @classmethod
    def of(cls, weights: np.ndarray, scale: np.ndarray, bias: np.ndarray) -> "PackedLayer":
        """From int8 (..., inputs, outputs), with (..., outputs) scales and biases."""
        n_inputs, n_outputs = weights.shape[-2:]
        whole = np.zeros((*weights.shape[:-2], padded(n_inputs, STEP), padded(n_outputs)), np.uint8)
        whole[..., :n_inputs, :n_outputs] = weights.view(np.uint8)
        # Joining each quad into a word is many times quicker than transposing single bytes.
        quads = np.zeros(whole[..., ::QUAD, :].shape, "<u4")
        for place in range(QUAD):
            quads.view(np.uint8)[..., place::QUAD] = whole[..., place::QUAD, :]
        panels = quads.reshape(*quads.shape[:-1], -1, LANES).swapaxes(-2, -3)
        packed = aligned_zeros(panels.size, "<u4")
        packed.reshape(panels.shape)[:] = panels

        def per_output(values: np.ndarray) -> np.ndarray:
            wide = np.zeros((*weights.shape[:-2], whole.shape[-1]), np.float32)
            wide[..., :n_outputs] = values
            return wide

        column_sums = weights.sum(axis=-2, dtype=np.int32)
        vectors = map(per_output, (scale, bias, column_sums))
        return cls(n_inputs, whole.shape[-2], whole.shape[-1], packed.view(np.int8), *vectors)


@dataclass(frozen=True, eq=False)
class Activations(Struct):
    """Room for two rows as bytes. A row's values are `(byte - zero_point) * step`."""

    values: Bytes
    steps: Floats
    zero_points: Floats

    @classmethod
    def allocate(cls) -> "Activations":
        return cls(aligned_zeros(2 * ROW, np.uint8), np.zeros(2, np.float32), np.zeros(2, np.float32))


@inner
def quantise(values: Floats, length: int, out: Bytes) -> tuple[float, float]:
    """Round values onto 0 to 127, from their own range, so that 0 stays exact. Gives the step and the zero point.

    Requires room for 16 more in both. Those values become 0.
    """
    store(values, length, fill(0.0, F32x16))
    lowest = highest = fill(0.0, F32x16)
    for at in range(0, length, LANES):
        lowest = smaller(load(values, at, F32x16), lowest)
        highest = larger(load(values, at, F32x16), highest)
    low = lane_minimum(lowest)
    step = larger(lane_maximum(highest) - low, _LEAST_RANGE) / TOP_ACTIVATION
    zero_point = float(int(smaller(0.5 - low / step, TOP_ACTIVATION)))
    inverse = 1.0 / step
    for at in range(0, length, LANES):
        rounded = load(values, at, F32x16) * inverse + (zero_point + 0.5)
        store(out, at, smaller(larger(rounded, 0.0), TOP_ACTIVATION))
    return step, zero_point


@inner
def _read_ahead(weights: Weights, block: int) -> None:
    """A model outgrows the core's own caches, and the processor's guesses stop at the end of each page."""
    for line in range(0, STEP * LANES, CACHE_LINE):
        prefetch(weights, block + _AHEAD + line)


@inner
def multiply(
    layer: PackedLayer,
    matrix: int,
    x: Bytes,
    scales: Activations,
    n_rows: int,
    y: Floats,
    add: bool,
    floor: float,
) -> None:
    """Set each row of y to `max(x @ matrix + bias, floor)`. With `add`, y itself stands in for the bias.

    Requires rows of x and y ROW apart, of the layer's padded widths, and x's steps and zero points in `scales`.
    """
    weights = layer.weights
    n_inputs = layer.padded_inputs
    for panel in range(0, layer.padded_outputs, LANES):
        output = matrix * layer.padded_outputs + panel
        block = output * n_inputs
        if n_rows == 2:
            sums = fill(0, I32x32)
            for at in range(0, n_inputs, STEP):
                _read_ahead(weights, block)
                sums = dot(sums, x, at, ROW, weights, block)
                block += STEP * LANES
        else:
            first = fill(0, I32x16)
            for at in range(0, n_inputs, STEP):
                _read_ahead(weights, block)
                first = dot(first, x, at, ROW, weights, block)
                block += STEP * LANES
            sums = join(first, first)
        for row in range(n_rows):
            products = convert(shuffle(sums, _SECOND_ROW) if row else shuffle(sums, _FIRST_ROW), F32x16)
            products = products - load(layer.column_sums, output, F32x16) * scales.zero_points[row]
            start = load(y, row * ROW + panel, F32x16) if add else load(layer.bias, output, F32x16)
            result = products * (load(layer.scale, output, F32x16) * scales.steps[row]) + start
            store(y, row * ROW + panel, larger(result, floor))


@inner
def dense(
    layer: PackedLayer, x: Floats, n_rows: int, y: Floats, add: bool, floor: float, room: Activations
) -> None:
    """As `multiply`, for a single matrix and rows of floats. The 16 floats after each row of x become 0."""
    for row in range(n_rows):
        step, zero_point = quantise(tail(x, row * ROW), layer.n_inputs, tail(room.values, row * ROW))
        room.steps[row] = step
        room.zero_points[row] = zero_point
    multiply(layer, 0, room.values, room, n_rows, y, add, floor)
