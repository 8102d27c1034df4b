"""Reading a picture: grey conversion, low-pass shrinking and affine warps that touch only what they need."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import as_strided

from facefit._native.jit import inner, kernel
from facefit._native.simd import (
    LANES,
    evens,
    fill16,
    first_of3,
    first_of4,
    four_bytes,
    interleave,
    larger,
    load16,
    odds,
    ramp16,
    read_only,
    second_of3,
    second_of4,
    smaller,
    store,
    strided,
    third_of3,
    third_of4,
    whole_part,
)

MAX_SIDE = 65_535
MAX_FACTOR = 4096
ROW_FLOATS = MAX_SIDE + LANES * (MAX_FACTOR + 8)
ROWS = 4  # of a taller block, only this many evenly spaced rows are read

# x' = m[0] x + m[1] y + m[2];  y' = m[3] x + m[4] y + m[5]
Affine = tuple[float, float, float, float, float, float]


class Pixels(NamedTuple):
    """An 8-bit picture with any strides, as offsets into flat bytes: one type for the compiler."""

    data: np.ndarray
    origin: int
    height: int
    width: int
    row_stride: int
    pixel_stride: int
    red: int
    green: int
    blue: int


def as_pixels(image: np.ndarray) -> Pixels:
    """View a non-empty uint8 array, (h, w) or (h, w, 3), without copying it."""
    height, width = image.shape[:2]
    if image.dtype != np.uint8 or image.shape[2:] not in ((), (3,)) or not min(height, width) > 0:
        raise TypeError(f"kernels read uint8 grey or RGB pictures, not {image.dtype} {image.shape}")
    if max(height, width) > MAX_SIDE:
        raise TypeError(f"kernels read at most {MAX_SIDE} pixels a side")
    strides, origin = image.strides, 0
    if image.flags.c_contiguous:
        data = image.reshape(-1)
    else:
        reaches = [stride * (count - 1) for stride, count in zip(strides, image.shape, strict=True)]
        lowest = image[tuple(slice(None, None, -1 if reach < 0 else 1) for reach in reaches)]
        data = as_strided(lowest, (sum(map(abs, reaches)) + 1,), (1,))
        origin = -sum(min(reach, 0) for reach in reaches[:2])
    data.flags.writeable = False
    step = strides[2] if image.ndim == 3 else 0
    red = max(-2 * step, 0)
    return Pixels(data, origin, height, width, strides[0], strides[1], red, red + step, red + 2 * step)


def padded(count: int) -> int:
    return -(-count // LANES) * LANES


@inner
def clamp(value: float, low: float, high: float) -> float:
    """NaN becomes `low`."""
    return (value if value < high else high) if value > low else low


@inner
def _add_grey_row(pixels: Pixels, start: int, count: int, keep: bool, sums: np.ndarray) -> None:
    """Put or add 256 times the luma of a run of pixels. These are whole numbers, so every path agrees exactly."""
    data, step, done = pixels.data, pixels.pixel_stride, 0
    packed = pixels.green == 1 and (step == 3 or step == 4)
    if packed or (step == 1 and pixels.red == pixels.blue):
        first, third = (77.0, 29.0) if pixels.red == 0 else (29.0, 77.0)
        done = (
            count
            if start + (count + LANES) * step <= len(data)
            else max(count - 2 * LANES, 0) // LANES * LANES
        )
        for x in range(0, done, LANES):
            at = start + x * step
            if step == 1:
                grey = load16(data, at) * 256.0
            elif step == 3:
                grey = (
                    first_of3(data, at) * first + second_of3(data, at) * 150.0 + third_of3(data, at) * third
                )
            else:
                grey = (
                    first_of4(data, at) * first + second_of4(data, at) * 150.0 + third_of4(data, at) * third
                )
            store(sums, x, load16(sums, x) + grey if keep else grey)
    for x in range(done, count):
        at = start + x * step
        luma = 77 * data[at + pixels.red] + 150 * data[at + pixels.green] + 29 * data[at + pixels.blue]
        sums[x] = sums[x] + luma if keep else luma


@inner
def _sum_across(sums: np.ndarray, count: int, factor: int) -> None:
    """Replace the first `count` floats by the totals of runs of `factor`."""
    for x in range(0, count, LANES):
        at = x * factor
        if factor == 2:
            totals = evens(sums, at) + odds(sums, at)
        elif factor == 3:
            totals = first_of3(sums, at) + second_of3(sums, at) + third_of3(sums, at)
        else:
            totals = fill16(0.0)
            for column in range(at, at + factor):
                totals += first_of4(sums, column) if factor == 4 else strided(sums, column, factor)
        store(sums, x, totals)


@inner
def shrink(pixels: Pixels, window: Any, factor: int, sums: np.ndarray, out: np.ndarray) -> Any:
    """Average the blocks of `factor` pixels that cover a window (x0, y0, x1, y1) into grey bytes in `out`.

    Gives the small picture, and the factor and offsets (x, y) with which `factor * small + offset` is the
    place in the large one. The factor grows where `out` could not hold the window.
    """
    x0, x1 = clamp(window[0], 0.0, pixels.width - 1.0), clamp(window[2], 0.0, pixels.width - 1.0)
    y0, y1 = clamp(window[1], 0.0, pixels.height - 1.0), clamp(window[3], 0.0, pixels.height - 1.0)
    room = len(out) - 2 * LANES
    factor = max(factor, math.ceil(math.sqrt(max(x1 - x0, 0.0) * max(y1 - y0, 0.0) / (0.8 * room))))
    factor = max(1, min(factor, pixels.width, pixels.height, MAX_FACTOR))
    columns, rows = pixels.width // factor, pixels.height // factor
    left, top = max(int(x0) // factor - 1, 0), max(int(y0) // factor - 1, 0)
    width = max(1, min(int(x1) // factor + 2 - left, columns - left, room // 2))
    height = max(1, min(int(y1) // factor + 2 - top, rows - top, room // width - 1))
    scale = 1.0 / (256.0 * factor * min(factor, ROWS))
    for y in range(height):
        start = pixels.origin + ((top + y) * pixels.row_stride + left * pixels.pixel_stride) * factor
        for row in range(min(factor, ROWS)):
            down = row if factor <= ROWS else (2 * row + 1) * factor // (2 * ROWS)
            _add_grey_row(pixels, start + down * pixels.row_stride, width * factor, row > 0, sums)
        if factor > 1:
            _sum_across(sums, width, factor)
        for x in range(0, width, LANES):
            store(out, y * width + x, smaller(larger(load16(sums, x) * scale + 0.5, 0.0), 255.0))
    centre = (factor - 1) / 2
    small = Pixels(read_only(out), 0, height, width, width, 1, 0, 0, 0)
    return small, (float(factor), left * factor + centre, top * factor + centre)


@inner
def prepare(pixels: Pixels, window: Any, factor: int, sums: np.ndarray, out: np.ndarray) -> Any:
    """As `shrink`, with each byte followed by the one below it: one load then fetches a sample's four pixels."""
    third = len(out) // 3
    grey, placement = shrink(pixels, window, factor, sums, out[2 * third :])
    for at in range(0, grey.height * grey.width, LANES):
        interleave(grey.data, at, at + grey.width, out, 2 * at)
    return Pixels(read_only(out), *grey[1:]), placement


@inner
def interpolate(grey: Pixels, x: Any, y: Any) -> Any:
    """Sixteen bilinear samples of a picture from `prepare`; its border repeats for ever."""
    x, y = smaller(larger(x, 0.0), grey.width - 1), smaller(larger(y, 0.0), grey.height - 1)
    left, top = whole_part(x), whole_part(y)
    upper_left, lower_left, upper_right, lower_right = four_bytes(grey.data, grey.width, left, top)
    upper = upper_left + (upper_right - upper_left) * (x - left)
    lower = lower_left + (lower_right - lower_left) * (x - left)
    return upper + (lower - upper) * (y - top)


@kernel
def warp(
    pixels: Pixels, m: Affine, height: int, width: int, sums: np.ndarray, small: np.ndarray, frame: np.ndarray
) -> None:
    """Fill a float frame, `width` a multiple of 16, with the low-passed grey at m(x, y)."""
    across_x, down_x, across_y, down_y = m[0] * width, m[1] * height, m[3] * width, m[4] * height
    window = (
        m[2] + min(across_x, 0.0) + min(down_x, 0.0),
        m[5] + min(across_y, 0.0) + min(down_y, 0.0),
        m[2] + max(across_x, 0.0) + max(down_x, 0.0),
        m[5] + max(across_y, 0.0) + max(down_y, 0.0),
    )
    step = math.sqrt(abs(m[0] * m[4] - m[1] * m[3]))
    grey, (factor, left, top) = prepare(pixels, window, int(clamp(step + 0.3, 1.0, MAX_SIDE)), sums, small)
    for y in range(height):
        start_x, start_y = fill16((m[1] * y + m[2] - left) / factor), fill16((m[4] * y + m[5] - top) / factor)
        xs, along_x, along_y = ramp16(), fill16(m[0] / factor), fill16(m[3] / factor)
        for at in range(y * width, (y + 1) * width, LANES):
            store(frame, at, interpolate(grey, start_x + xs * along_x, start_y + xs * along_y))
            xs += LANES


def warp_scratch(height: int, width: int) -> tuple[np.ndarray, np.ndarray]:
    return np.empty(ROW_FLOATS, np.float32), np.empty(24 * (height + 8) * (width + 8), np.uint8)


def resample(image: np.ndarray, matrix: np.ndarray, height: int, width: int) -> np.ndarray:
    """A grey float32 picture, its width rounded up to 16, whose pixel (x, y) shows `matrix @ (x, y, 1)`."""
    width = padded(width)
    frame = np.empty((height, width), np.float32)
    scratch = warp_scratch(height, width)
    warp(as_pixels(image), tuple(map(float, matrix.flat)), height, width, *scratch, frame.reshape(-1))
    return frame
