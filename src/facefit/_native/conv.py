"""Convolutions in byte arithmetic, over maps whose rows each have a scale of their own."""

from dataclasses import dataclass

import numpy as np
from numba import types

from facefit._native.dense import NO_FLOOR, PackedLayer, quantise, quantise_weights
from facefit._native.dot import SHORT_STEP, completed, dot_partly
from facefit._native.jit import inner
from facefit._native.memory import Bytes, Floats, Struct, aligned_zeros, tail
from facefit._native.simd import (
    LANES,
    F32x16,
    Order,
    U8x16,
    Vector,
    convert,
    fill,
    larger,
    load,
    shuffle,
    smaller,
    store,
)

RUN = 4  # places that share a pass over the weights
# Longer bursts are quicker with AVX2, and round the weights more coarsely on every processor.
LONGEST_BURST = 96

_I32_RUN = Vector(types.int32, RUN * LANES)
_F32_RUN = Vector(types.float32, RUN * LANES)
_FIRST, _SECOND, _THIRD, _FOURTH = (Order(range(place * LANES, (place + 1) * LANES)) for place in range(RUN))


@dataclass(frozen=True, eq=False)
class PackedConvolution(Struct):
    layer: PackedLayer
    side: int
    stride: int
    n_inputs: int
    n_outputs: int
    burst: int  # inputs between two completions of the partial sums
    floor: float

    @classmethod
    def of(cls, weights: np.ndarray, bias: np.ndarray, stride: int, relu: bool) -> "PackedConvolution":
        """From float weights, (side, side, inputs, outputs), with inputs a multiple of 8."""
        side, _, n_inputs, n_outputs = weights.shape
        rounded, scale, burst = round_convolution(weights)
        layer = PackedLayer.of(rounded, scale, bias)
        return cls(layer, side, stride, n_inputs, n_outputs, burst, 0.0 if relu else NO_FLOOR)


def round_convolution(weights: np.ndarray) -> tuple[np.ndarray, np.ndarray, int]:
    """Its weights as an int8 matrix, each output's scale, and the burst for which they are safe."""
    side, _, n_inputs, n_outputs = weights.shape
    lengths = range(SHORT_STEP, LONGEST_BURST + 1, SHORT_STEP)
    burst = max(length for length in lengths if side * n_inputs % length == 0)
    return *quantise_weights(weights.reshape(-1, n_outputs).astype(float), burst), burst


@dataclass(eq=False)
class Map(Struct):
    """Activations that are not negative: (rows, columns + 2, channels) bytes, with zeros at both ends of a row."""

    values: Bytes
    steps: Floats  # what a byte of each row is worth
    rows: int = 0
    columns: int = 0

    @classmethod
    def allocate(cls, n_bytes: int, rows: int) -> "Map":
        return cls(aligned_zeros(n_bytes, np.uint8), aligned_zeros(rows, np.float32))


def map_bytes(rows: int, columns: int, channels: int) -> int:
    """The room that a map needs. A run of places, and a step of inputs, may reach past its end."""
    return (rows * (columns + 2) + 2 * RUN) * channels + 2 * LANES


def row_floats(columns: int, channels: int) -> int:
    """The room that a row of outputs needs."""
    return (columns + RUN) * channels + LANES


@inner
def set_row(target: Map, y: int, values: Floats, channels: int) -> None:
    """Requires `row_floats` of values. Rows must be set from the top down."""
    length = target.columns * channels
    row = tail(target.values, y * (length + 2 * channels))
    for at in range(0, channels, LANES):
        store(row, at, fill(0, U8x16))
    target.steps[y] = quantise(values, length, tail(row, channels))[0]
    for at in range(0, channels, LANES):
        store(row, channels + length + at, fill(0, U8x16))


@inner
def convolve_row(conv: PackedConvolution, source: Map, y: int, left: int, columns: int, out: Floats) -> None:
    """Row y of the output from column `left` on, as (columns, outputs) floats.

    Requires a side of 1 or 3, `row_floats` of room, and outputs that are a multiple of 16 or fewer than 16.
    Beyond its edges the source counts as zero.
    """
    values = source.values
    weights = conv.layer.weights
    reach = conv.side // 2
    line = (source.columns + 2) * conv.n_inputs
    place_step = conv.stride * conv.n_inputs
    row_inputs = conv.side * conv.n_inputs
    burst = conv.burst
    n_inputs = conv.n_inputs
    n_outputs = conv.n_outputs
    top = y * conv.stride - reach
    first_row = larger(top, 0)
    last_row = smaller(top + conv.side, source.rows)
    floor = fill(conv.floor, F32x16)
    for panel in range(0, n_outputs, LANES):
        first_block = panel * conv.layer.padded_inputs + (first_row - top) * row_inputs * LANES
        scale = load(conv.layer.scale, panel, F32x16)
        bias = load(conv.layer.bias, panel, F32x16)
        for x in range(0, columns, RUN):
            products = fill(0.0, _F32_RUN)
            block = first_block
            row = first_row
            done = 0  # of the inputs in this row
            while row < last_row:
                at = row * line + (left + x) * place_step + (1 - reach) * n_inputs + done
                end = at + burst
                partial = fill(0, _I32_RUN)
                while True:
                    partial = dot_partly(partial, values, at, place_step, weights, block)
                    block += SHORT_STEP * LANES
                    at += SHORT_STEP
                    if at == end:
                        break
                products += convert(completed(partial), _F32_RUN) * source.steps[row]
                done += burst
                if done == row_inputs:
                    row += 1
                    done = 0
            place = x * n_outputs + panel
            store(out, place, larger(shuffle(products, _FIRST) * scale + bias, floor))
            store(out, place + n_outputs, larger(shuffle(products, _SECOND) * scale + bias, floor))
            store(out, place + 2 * n_outputs, larger(shuffle(products, _THIRD) * scale + bias, floor))
            store(out, place + 3 * n_outputs, larger(shuffle(products, _FOURTH) * scale + bias, floor))
