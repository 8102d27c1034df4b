"""The detector's kernels: dense orientation cells, convolutions, peaks and the pyramid's halving.

Maps are (rows + 2, columns + 2, channels), flat, with a border of zeros.
"""

import math

import numpy as np

from facefit._native.gradients import BINS, NOISE_FLOOR, accumulate_row
from facefit._native.jit import inner, kernel
from facefit._native.sampling import Affine, clamp
from facefit._native.simd import (
    LANES,
    evens,
    fill8,
    larger,
    load8,
    load16,
    odds,
    repeat16,
    root,
    store,
    total,
)

CELL = 3
STEP = 2 * CELL  # pixels between the network's outputs
FIRST = (CELL + 1) / 2  # where the first lies
TYPICAL = 28.0  # the size output is the logarithm of size over this
SURE = 2.0  # a logit
NARROWEST = 14  # of an octave, in pixels
RUN = 6  # outputs computed together: twelve registers on AVX2

CONVOLUTION = np.dtype([(name, np.int64) for name in ("side", "stride", "inputs", "outputs", "offset")])


@kernel
def halve(frame: np.ndarray, stride: int, height: int, width: int, out: np.ndarray) -> None:
    """Average 2×2 blocks into (height, width) outputs. `frame` has a spare last row."""
    for y in range(height):
        for x in range(0, width, LANES):
            at = 2 * (y * stride + x)
            block = evens(frame, at) + odds(frame, at) + evens(frame, at + stride) + odds(frame, at + stride)
            store(out, y * width + x, block * 0.25)


@inner
def _clear_border(out: np.ndarray, rows: int, columns: int, channels: int) -> None:
    line = (columns + 2) * channels
    for y in range(rows + 2):
        inside = 0 < y <= rows
        for x in range(0, columns + 2, columns + 1 if inside else 1):
            for channel in range(0, channels, BINS):
                store(out, y * line + x * channels + channel, fill8(0.0))


@kernel
def orientation_cells(
    frame: np.ndarray, stride: int, rows: int, columns: int, spare: np.ndarray, out: np.ndarray
) -> None:
    """Orientation bins summed in cells from pixel (1, 1) on, divided by the energy of the 5×5 cells around."""
    width, line = columns * CELL, columns + 1
    gradients, sums = spare[: 2 * (width + LANES)], spare[2 * (width + LANES) :]
    energy = sums[BINS * (width + 1) :]  # an integral image down the columns only
    for x in range(columns):
        energy[x] = 0.0
    for y in range(rows):
        for at in range(0, BINS * (width + 1), BINS):
            store(sums, at, fill8(0.0))
        for row in range(y * CELL, (y + 1) * CELL):
            accumulate_row(frame, (row + 1) * stride + 1, stride, width, gradients, sums, sums)
        for x in range(columns):
            bins = larger(load8(sums, BINS * CELL * (x + 1)) - load8(sums, BINS * CELL * x), 0.0)
            store(out, BINS * ((y + 1) * (columns + 2) + x + 1), bins)
            energy[(y + 1) * line + x] = energy[y * line + x] + total(bins)
    for y in range(rows):
        top, bottom = max(y - 2, 0), min(y + 3, rows)
        sums[0] = 0.0
        for x in range(columns):
            sums[x + 1] = sums[x] + (energy[bottom * line + x] - energy[top * line + x])
        for x in range(columns):
            left, right = max(x - 2, 0), min(x + 3, columns)
            mean = max(sums[right] - sums[left], 0.0) / ((bottom - top) * (right - left))
            at = BINS * ((y + 1) * (columns + 2) + x + 1)
            store(out, at, root(load8(out, at) * (BINS / (mean + 2 * NOISE_FLOOR * CELL * CELL))))
    _clear_border(out, rows, columns, BINS)


@inner
def _convolve(
    source: np.ndarray,
    rows: int,
    columns: int,
    layer: np.ndarray,
    weights: np.ndarray,
    floor: float,
    out: np.ndarray,
) -> tuple[int, int]:
    """One layer. Its weights are panels of 16 outputs: the bias, then (side, side, inputs, 16)."""
    side, stride, inputs, outputs = layer["side"], layer["stride"], layer["inputs"], layer["outputs"]
    line, step, inset = (columns + 2) * inputs, stride * inputs, 1 - side // 2
    rows, columns = (rows + stride - 1) // stride, (columns + stride - 1) // stride
    for y in range(rows):
        for panel in range(0, outputs, LANES):
            for x in range(0, columns, RUN):  # a run past the row's end is overwritten or cleared later
                taps = layer["offset"] + panel * (side * side * inputs + 1)
                a = b = c = d = e = f = load16(weights, taps)
                for row in range(side):
                    start = (y * stride + row + inset) * line + (x * stride + inset) * inputs
                    for at in range(start, start + side * inputs):
                        taps += LANES
                        tap = load16(weights, taps)
                        a += tap * repeat16(source, at)
                        b += tap * repeat16(source, at + step)
                        c += tap * repeat16(source, at + 2 * step)
                        d += tap * repeat16(source, at + 3 * step)
                        e += tap * repeat16(source, at + 4 * step)
                        f += tap * repeat16(source, at + 5 * step)
                at = ((y + 1) * (columns + 2) + x + 1) * outputs + panel
                store(out, at, larger(a, floor))
                store(out, at + outputs, larger(b, floor))
                store(out, at + 2 * outputs, larger(c, floor))
                store(out, at + 3 * outputs, larger(d, floor))
                store(out, at + 4 * outputs, larger(e, floor))
                store(out, at + 5 * outputs, larger(f, floor))
    _clear_border(out, rows, columns, outputs)
    return rows, columns


@inner
def _add_peaks(
    outputs: np.ndarray, rows: int, columns: int, m: Affine, threshold: float, found: np.ndarray
) -> int:
    """Write each local maximum of the logit as that logit and its box, mapped by `m`; give their number."""
    count, zoom = 0, math.hypot(m[0], m[3])
    for y in range(rows):
        for x in range(columns):
            at = ((y + 1) * (columns + 2) + x + 1) * LANES
            highest = outputs[at] > threshold and count < len(found)
            for j in range(max(y - 1, 0), min(y + 2, rows) if highest else 0):
                for i in range(max(x - 1, 0), min(x + 2, columns)):
                    highest &= outputs[((j + 1) * (columns + 2) + i + 1) * LANES] <= outputs[at]
            if highest:
                u = (x + clamp(outputs[at + 1], -8.0, 8.0)) * STEP + FIRST
                v = (y + clamp(outputs[at + 2], -8.0, 8.0)) * STEP + FIRST
                u, v = m[0] * u + m[1] * v + m[2], m[3] * u + m[4] * v + m[5]
                half, box = zoom * TYPICAL * math.exp(clamp(outputs[at + 3], -1.0, 1.0)) / 2, found[count]
                box[0], box[1], box[2], box[3], box[4] = outputs[at], u - half, v - half, u + half, v + half
                count += 1
    return count


@kernel
def scan(
    frames: np.ndarray,
    height: int,
    width: int,
    m: Affine,
    layers: np.ndarray,
    weights: np.ndarray,
    threshold: float,
    maps: np.ndarray,
    found: np.ndarray,
) -> int:
    """Run the network on each octave, and give the number of rows of `found` that it fills.

    `frames` starts with the first octave, which `m` maps to the picture, and has room for the others.
    """
    count = 0
    while min(height, width) >= NARROWEST:
        stride, rows, columns = -(-width // LANES) * LANES, (height - 2) // CELL, (width - 2) // CELL
        cells, spare = maps[0], maps[1]
        orientation_cells(frames, stride, rows, columns, spare, cells)
        for index in range(len(layers)):
            floor = np.float32(-np.inf if index == len(layers) - 1 else 0.0)
            rows, columns = _convolve(cells, rows, columns, layers[index], weights, floor, spare)
            cells, spare = spare, cells
        count += _add_peaks(cells, rows, columns, m, threshold, found[count:])
        larger_frame, frames = frames, frames[(height + 1) * stride :]
        height, width = height // 2, width // 2
        halve(larger_frame, stride, height, -(-width // LANES) * LANES, frames)
        m = (2 * m[0], 2 * m[1], m[2] + (m[0] + m[1]) / 2, 2 * m[3], 2 * m[4], m[5] + (m[3] + m[4]) / 2)
    return count


@kernel
def suppress(found: np.ndarray, alive: np.ndarray) -> None:
    """Of boxes in falling order, drop each whose centre is close to that of a better one of the same turn.

    Boxes of unlike sizes both stay, for the fit to decide, unless one is sure and the other is not.
    """
    for best in range(len(found)):
        one = found[best]
        for index in range(best + 1, len(found) if alive[best] else 0):
            other = found[index]
            size, other_size = one[3] - one[1], other[3] - other[1]
            gap = math.hypot(one[1] + one[3] - other[1] - other[3], one[2] + one[4] - other[2] - other[4]) / 2
            twin = size < 2 * other_size < 4 * size and gap < 0.4 * min(size, other_size)
            outshone = one[0] > SURE and other[0] < 0 and gap < 0.35 * max(size, other_size)
            alive[index] &= not (one[5] == other[5] and (twin or outshone))
