"""The detector's kernels: dense orientation cells, convolutions, peaks and the pyramid's halving.

Maps are (rows + 2, columns + 2, channels), flat, with a border of zeros.
"""

import numpy as np

from facefit.kernels.compiling import inner, kernel
from facefit.kernels.gradients import BINS, NOISE_FLOOR, accumulate_row
from facefit.kernels.vectors import (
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


@kernel
def find_peaks(
    cells: np.ndarray,
    rows: int,
    columns: int,
    layers: np.ndarray,
    weights: np.ndarray,
    threshold: float,
    spare: np.ndarray,
    peaks: np.ndarray,
) -> int:
    """Run the network over `cells`, which it overwrites, and count the local maxima of its first output.

    Each row of `peaks` gets that output, the next three, and the place (x, y) in the last map.
    """
    for index in range(len(layers)):
        floor = np.float32(-np.inf if index == len(layers) - 1 else 0.0)
        rows, columns = _convolve(cells, rows, columns, layers[index], weights, floor, spare)
        cells, spare = spare, cells
    count = 0
    for y in range(rows):
        for x in range(columns):
            at = ((y + 1) * (columns + 2) + x + 1) * LANES
            if not cells[at] > threshold or count == len(peaks):
                continue
            highest = True
            for j in range(max(y - 1, 0), min(y + 2, rows)):
                for i in range(max(x - 1, 0), min(x + 2, columns)):
                    highest &= cells[((j + 1) * (columns + 2) + i + 1) * LANES] <= cells[at]
            if highest:
                for channel in range(4):
                    peaks[count, channel] = cells[at + channel]
                peaks[count, 4], peaks[count, 5] = x, y
                count += 1
    return count
