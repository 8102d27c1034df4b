"""The one matrix-vector product. It is bound by memory, so weights are int8 and widened as they are read."""

import numpy as np

from facefit._native.jit import inner
from facefit._native.simd import LANES, fill16, larger, load16, repeat16, store
from facefit.kernels.tables import Tables

NO_FLOOR = -np.inf


@inner
def dense(
    tables: Tables, index: int, x: np.ndarray, x_step: int, y: np.ndarray, y_step: int, floor: float
) -> None:
    """y = max(layer(x), floor), once for each of the layer's `count`, whose x and y lie a step apart.

    Outputs are written in whole vectors, so up to 15 floats after them are overwritten.
    """
    layer, weights, floats = tables.layers[index], tables.weights, tables.floats
    at, scales, inputs = layer["weights"], layer["scales"], layer["inputs"]
    for item in range(layer["count"]):
        start = item * x_step
        for panel in range(0, layer["outputs"], LANES):
            a = b = c = d = fill16(0.0)
            for k in range(start, start + inputs - 3, 4):
                a += load16(weights, at) * repeat16(x, k)
                b += load16(weights, at + LANES) * repeat16(x, k + 1)
                c += load16(weights, at + 2 * LANES) * repeat16(x, k + 2)
                d += load16(weights, at + 3 * LANES) * repeat16(x, k + 3)
                at += 4 * LANES
            for k in range(start + inputs - inputs % 4, start + inputs):
                a += load16(weights, at) * repeat16(x, k)
                at += LANES
            result = (a + b + (c + d)) * load16(floats, scales) + load16(floats, scales + LANES)
            store(y, item * y_step + panel, larger(result, floor))
            scales += 2 * LANES
