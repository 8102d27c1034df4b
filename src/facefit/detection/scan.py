"""The convolutional detector's kernels: dense orientation cells, the layers, peaks, and the next octave."""

import math
import threading
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numba import types

from facefit._native.conv import set_row
from facefit._native.gradients import BINS, NOISE_FLOOR, add_bins, bin_lengths, clear
from facefit._native.jit import array, inner, kernel
from facefit._native.memory import (
    Doubles,
    Floats,
    Struct,
    Words,
    aligned_zeros,
    span_of,
    struct_at,
    struct_type,
    tail,
)
from facefit._native.scalars import MATRIX, Affine, map_point, zoom_of
from facefit._native.simd import (
    LANES,
    F32x8,
    F32x16,
    I32x16,
    U16x8,
    U16x32,
    convert,
    fill,
    lane_sum,
    larger,
    load,
    padded,
    ramp,
    reinterpret,
    smaller,
    square_root,
    store,
)
from facefit.detection import base
from facefit.detection.layers import (
    LOGIT,
    PLACE,
    LayerMemory,
    PackedLayers,
    X,
    Y,
    roll_at,
    run_head,
    run_trunk,
    size_ratio,
)

MOST_OFFSET = 8.0  # steps
NARROWEST = 14  # of an octave, in pixels
CONTRAST_REACH = 2  # a cell is divided by the mean energy of the cells up to this far from it

_RING = 2 * CONTRAST_REACH + 1  # rows of cells that are kept


@dataclass(frozen=True, eq=False)
class PackedDetector(Struct):
    layers: PackedLayers
    skip_below: float
    cell: int
    step: int  # pixels between outputs
    first: float  # where the first output lies
    typical: float


@dataclass(frozen=True, eq=False)
class ScanMemory(Struct):
    frame: Words
    pixel_sums: Words
    cells: Floats  # the last rows, in turn
    energies: Floats  # of those cells
    column_energies: Floats
    gains: Floats
    layers: LayerMemory


_DETECTOR = struct_type(PackedDetector)
_MEMORY = struct_type(ScanMemory)
_local = threading.local()


def scan_memory(detector: PackedDetector, height: int, width: int) -> ScanMemory:
    """This thread's memory, grown if a frame of this size needs more. Fresh pages take as long as a small scan."""
    needs = _needs(detector, height, width)
    held = getattr(_local, "sizes", None) or (0,) * len(needs)
    sizes = tuple(map(max, needs, held))
    if sizes != held:
        _local.memory = _allocate(*sizes)
        _local.sizes = sizes
    return _local.memory


@lru_cache(maxsize=32)
def _needs(detector: PackedDetector, height: int, width: int) -> tuple[int, ...]:
    """The arguments of `_allocate`."""
    rows = height // detector.cell
    columns = padded(width // detector.cell)
    return (height + 1) * padded(width), width, rows, columns, *detector.layers.needs(rows, columns)


def _allocate(n_pixels: int, width: int, rows: int, columns: int, *layer_needs: int) -> ScanMemory:
    def floats(count: int) -> np.ndarray:
        return aligned_zeros(count + LANES, np.float32)

    return ScanMemory(
        frame=aligned_zeros(n_pixels + 2 * LANES, np.uint16),
        pixel_sums=aligned_zeros(BINS * (width + LANES), np.uint16),
        cells=floats(_RING * columns * BINS),
        energies=floats(_RING * columns),
        column_energies=floats(columns + 2 * CONTRAST_REACH),
        gains=floats(columns),
        layers=LayerMemory.allocate(rows, *layer_needs),
    )


@inner
def _sum_cells(frame: Words, stride: int, cell: int, y: int, columns: int, memory: ScanMemory) -> None:
    """Row y of the cells, which start at pixel (1, 1), and their energies, into the ring."""
    sums = memory.pixel_sums
    clear(sums, BINS * cell * columns)
    for row in range(y * cell + 1, (y + 1) * cell + 1):
        add_bins(frame, row * stride + 1, stride, cell * columns, sums)
    start = y % _RING * columns
    for x in range(columns):
        total = fill(0, U16x8)
        for pixel in range(x * cell, (x + 1) * cell):
            total += load(sums, BINS * pixel, U16x8)
        bins = convert(total, F32x8) * bin_lengths()
        store(memory.cells, BINS * (start + x), bins)
        memory.energies[start + x] = lane_sum(bins)


@inner
def _normalise_cells(cell: int, y: int, rows: int, columns: int, memory: ScanMemory, out: Floats) -> None:
    """The square roots of row y's cells over the mean energy around. Requires the rows around in the ring."""
    top = larger(y - CONTRAST_REACH, 0)
    bottom = smaller(y + CONTRAST_REACH + 1, rows)
    totals = memory.column_energies
    for x in range(0, columns, LANES):
        total = fill(0.0, F32x16)
        for row in range(top, bottom):
            total += load(memory.energies, row % _RING * columns + x, F32x16)
        store(totals, CONTRAST_REACH + x, total)
    for beyond in range(CONTRAST_REACH):
        totals[beyond] = totals[CONTRAST_REACH + columns + beyond] = 0.0
    for x in range(0, columns, LANES):
        total = fill(0.0, F32x16)
        for column in range(x, x + _RING):
            total += load(totals, column, F32x16)
        inside = smaller(ramp() + (x + CONTRAST_REACH + 1), columns) - larger(
            ramp() + (x - CONTRAST_REACH), 0
        )
        mean = total / (inside * (bottom - top))
        store(memory.gains, x, BINS / (mean + 2 * NOISE_FLOOR * cell * cell))
    for x in range(columns):
        bins = load(memory.cells, BINS * (y % _RING * columns + x), F32x8)
        store(out, BINS * x, square_root(bins * memory.gains[x]))


@inner
def _fill_outputs(
    layers: PackedLayers, rows: int, columns: int, skip_below: float, memory: LayerMemory
) -> None:
    """Every even row; and odd rows only beside a logit over `skip_below`, as a peak is wider than one row."""
    line = columns * PLACE
    for y in range(0, rows, 2):
        run_head(layers, y, 0, columns, tail(memory.outputs, y * line), memory)
    for y in range(1, rows, 2):
        above = tail(memory.outputs, (y - 1) * line)
        below = tail(memory.outputs, (y + 1) * line) if y + 1 < rows else above
        out = tail(memory.outputs, y * line)
        start = end = 0  # of the places that are wanted and not computed yet
        for x in range(columns):
            logit = x * PLACE + LOGIT
            out[logit] = -math.inf
            if larger(above[logit], below[logit]) > skip_below:
                start = start if end > start else larger(x - 1, 0)
                end = smaller(x + 2, columns)
            if start < end and (x > end or x == columns - 1):
                run_head(layers, y, start, end - start, tail(out, start * PLACE), memory)
                start = end


@inner
def _is_peak(outputs: Floats, rows: int, columns: int, y: int, x: int) -> bool:
    logit = outputs[(y * columns + x) * PLACE + LOGIT]
    for j in range(larger(y - 1, 0), smaller(y + 2, rows)):
        for i in range(larger(x - 1, 0), smaller(x + 2, columns)):
            if outputs[(j * columns + i) * PLACE + LOGIT] > logit:
                return False
    return True


@inner
def _write_candidate(
    detector: PackedDetector, place: Floats, y: int, x: int, m: Affine, candidate: Doubles
) -> None:
    """From the outputs at a place, in an octave that `m` maps onto the picture."""
    offset_x = smaller(larger(place[X], -MOST_OFFSET), MOST_OFFSET)
    offset_y = smaller(larger(place[Y], -MOST_OFFSET), MOST_OFFSET)
    column = (x + offset_x) * detector.step + detector.first
    row = (y + offset_y) * detector.step + detector.first
    candidate[base.LOGIT] = place[LOGIT]
    candidate[base.X], candidate[base.Y] = map_point(m, column, row)
    candidate[base.SIZE] = zoom_of(m) * detector.typical * size_ratio(place)
    candidate[base.ROLL] = math.atan2(m.yx, m.xx) + roll_at(place)


@inner
def _halve(frame: Words, stride: int, height: int, width: int) -> None:
    """Replace the frame's corner by the (height, width) means of its 2×2 blocks."""
    for y in range(height):
        for x in range(0, width, LANES):
            at = 2 * (y * stride + x)
            pairs = reinterpret(load(frame, at, U16x32) + load(frame, at + stride, U16x32), I32x16)
            store(frame, y * stride + x, ((pairs & 0xFFFF) + (pairs >> 16) + 2) >> 2)


@kernel(*[types.intp] * 7, MATRIX, types.float64, array(types.float64, 2))
def scan(
    detector_address: int,
    memory_address: int,
    height: int,
    width: int,
    n_octaves: int,
    top: int,
    bottom: int,
    matrix: tuple[float, ...],
    threshold: float,
    found: np.ndarray,
) -> int:
    """Run the network on the memory's frame, which `matrix` maps onto the picture, and on its halvings.

    Each local maximum of the logit between an octave's pixel rows `top` and `bottom` gets a row in the table of
    candidates `found`, while there is room. Gives their number. Requires `scan_memory` for this size, with the
    frame's rows padded to 16, and a `top` of at least 0.
    """
    m = Affine(*matrix)
    detector = struct_at(detector_address, _DETECTOR)
    memory = struct_at(memory_address, _MEMORY)
    stride = (width + LANES - 1) // LANES * LANES
    count = 0
    for _ in range(n_octaves):
        if smaller(height, width) < NARROWEST:
            break
        cells = memory.layers.maps[0]
        cells.rows = (height - 2) // detector.cell
        cells.columns = (width - 2) // detector.cell
        for y in range(-CONTRAST_REACH, cells.rows):
            if y + CONTRAST_REACH < cells.rows:
                _sum_cells(memory.frame, stride, detector.cell, y + CONTRAST_REACH, cells.columns, memory)
            if y >= 0:
                _normalise_cells(detector.cell, y, cells.rows, cells.columns, memory, memory.layers.row)
                set_row(cells, y, memory.layers.row, BINS)
        last = run_trunk(detector.layers, memory.layers)
        rows = last.rows
        columns = last.columns
        _fill_outputs(detector.layers, rows, columns, smaller(detector.skip_below, threshold), memory.layers)
        outputs = memory.layers.outputs
        for y in range(top // detector.step, smaller(bottom // detector.step, rows)):
            for x in range(columns):
                place = tail(outputs, (y * columns + x) * PLACE)
                if place[LOGIT] > threshold and count < len(found) and _is_peak(outputs, rows, columns, y, x):
                    _write_candidate(detector, place, y, x, m, tail(span_of(found), count * base.N_COLUMNS))
                    count += 1
        corner_x, corner_y = map_point(m, 0.5, 0.5)
        m = Affine(2 * m.xx, 2 * m.xy, corner_x, 2 * m.yx, 2 * m.yy, corner_y)
        height >>= 1
        width >>= 1
        _halve(memory.frame, stride, height, width)
    return count


@kernel(types.intp, types.intp, types.intp, array(types.float32, 3))
def _all_cells(memory_address: int, cell: int, stride: int, out: np.ndarray) -> None:
    memory = struct_at(memory_address, _MEMORY)
    rows, columns, _ = out.shape
    for y in range(-CONTRAST_REACH, rows):
        if y + CONTRAST_REACH < rows:
            _sum_cells(memory.frame, stride, cell, y + CONTRAST_REACH, columns, memory)
        if y >= 0:
            _normalise_cells(cell, y, rows, columns, memory, tail(span_of(out), y * columns * BINS))


def orientation_cells(frame: np.ndarray, cell: int) -> np.ndarray:
    """For training: the (rows, columns, 8) cells that `scan` gives its first layer, of a frame as `warp` fills it."""
    height, width = frame.shape
    memory = scan_memory(PackedDetector(PackedLayers((), ()), 0.0, cell, cell, 0.0, 0.0), height, width)
    memory.frame[: height * padded(width)].reshape(height, -1)[:, :width] = frame
    cells = np.empty(((height - 2) // cell, (width - 2) // cell, BINS), np.float32)
    _all_cells(memory.address, cell, padded(width), cells)
    return cells
