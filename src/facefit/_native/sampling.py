"""Reading a picture: grey levels of an octave pyramid, and affine warps that touch only what they need.

Level k has a pixel for each whole block of 2^k by 2^k: the rounded mean of its luma. A warp takes bilinear samples
of one level, whose border repeats for ever. It fills a frame of 16-bit values, FRAME_SCALE to a grey level.
"""

import threading
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.core import cgutils

from facefit._native.jit import array, inner, kernel
from facefit._native.memory import (
    Bytes,
    Integers,
    Span,
    Struct,
    Words,
    aligned_zeros,
    make_span,
    primitive,
    span_of,
    struct_at,
    struct_type,
    tail,
)
from facefit._native.scalars import MATRIX, Affine, clamped_index, map_point, zoom_of
from facefit._native.simd import (
    LANES,
    I16x16,
    I32x16,
    Order,
    U8x16,
    U8x32,
    U16x16,
    U16x32,
    constant,
    convert,
    gather,
    join,
    larger,
    load,
    multiply_high,
    multiply_pairs,
    padded,
    prefetch,
    ramp,
    reinterpret,
    shuffle,
    smaller,
    store,
)

MAX_SIDE = 65_535
MAX_WARP_SIDE = 512
FRAME_SCALE = 8
LUMA = (77, 150, 29)  # of red, green and blue, in 256ths
LARGEST_STEP = 1.7  # a warp takes the finest level in which its samples lie less than this far apart
BLOCK_ROWS = 4  # of a taller block, only this many evenly spaced rows are read

# (n, height, width, 1 or 3 channels) with any strides, from `as_pictures`.
PICTURES = types.Array(types.uint8, 4, "A", readonly=True)

_RED, _GREEN, _BLUE = LUMA
_LEVEL_PIXELS = 1 << 21  # room for the largest warp, turned by 45°
_MARGIN = 0.02  # a window is read this much larger, so that it also serves the next warp
_SIDEWAYS_TILE_COLUMNS = 64
_TILE_ROWS = 128
_ROWS_AHEAD = 4
_FRACTION_BITS = 7
_FRACTION = (1 << _FRACTION_BITS) - 1
# Luma is taken from pixels laid out as red, green, green, blue. Green is split so that each pair weighs 128.
_RGB_WEIGHTS = (_RED, 128 - _RED, 128 - _BLUE, _BLUE)
_rgb_weights = constant(_RGB_WEIGHTS * 8, U8x32)
_bgr_weights = constant(_RGB_WEIGHTS[::-1] * 8, U8x32)
# That layout of four pixels in each half of a register, by the bytes of a pixel and where the first one lies.
_OF_THREE_AT_0, _OF_THREE_AT_4, _OF_FOUR = (
    Order(
        half + first + step * pixel + channel
        for half in (0, 16)
        for pixel in range(4)
        for channel in (0, 1, 1, 2)
    )
    for step, first in ((3, 0), (3, 4), (4, 0))
)
_FIRST_OF_PAIRS, _SECOND_OF_PAIRS = (
    Order(quarter + 2 * pixel + side for quarter in (0, 16, 8, 24) for pixel in range(4)) for side in range(2)
)
_LOW_BYTE = 255


def as_pictures(image: np.ndarray) -> np.ndarray:
    """A non-empty uint8 picture, (h, w) or (h, w, 3), as kernels take it. Nothing is copied."""
    if image.shape[2:] not in ((), (3,)) or not 0 < image.shape[0] <= MAX_SIDE >= image.shape[1] > 0:
        raise TypeError(
            f"kernels read grey or RGB pictures of 1 to {MAX_SIDE} pixels a side, not {image.shape}"
        )
    return image[None] if image.ndim == 3 else image[None, :, :, None]


class Pixels(NamedTuple):
    """One picture. Channel c of pixel (x, y) is `data[origin + y * row_step + x * pixel_step + c * channel_step]`."""

    data: Bytes
    origin: int
    height: int
    width: int
    row_step: int
    pixel_step: int
    channel_step: int


@primitive
def _bytes_from(_: Any, pictures: Any, offset: Any, length: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        data = context.make_array(pictures)(context, builder, values[0]).data
        return make_span(
            context, builder, signature.return_type, cgutils.pointer_add(builder, data, values[1]), values[2]
        )

    return Span(types.uint8)(pictures, types.intp, types.intp), emit


@inner
def pixels_of(pictures: np.ndarray, index: int) -> Pixels:
    """Requires 0 <= index < len(pictures)."""
    _, height, width, channels = pictures.shape
    picture_step, row_step, pixel_step, channel_step = pictures.strides
    channel_step *= channels > 1
    down, across, through = row_step * (height - 1), pixel_step * (width - 1), 2 * channel_step
    lowest = smaller(down, 0) + smaller(across, 0) + smaller(through, 0)
    highest = larger(down, 0) + larger(across, 0) + larger(through, 0)
    data = _bytes_from(pictures, index * picture_step + lowest, highest - lowest + 1)
    return Pixels(data, -lowest, height, width, row_step, pixel_step, channel_step)


@dataclass(eq=False)
class Window(Struct):
    """A part of one level. Each pixel is paired with the one below it, so one load fetches a sample's four."""

    pairs: Words
    level: int = -1  # none
    left: int = 0
    top: int = 0
    width: int = 0
    height: int = 0


@dataclass(frozen=True, eq=False)
class Sampler(Struct):
    """A thread's memory for warps. It keeps the last window of an even level, and of an odd one."""

    windows: tuple[Window, ...]
    sums: Words  # along a row of the picture
    above: Words  # the grey of a window's last row
    indices: Integers  # of a run of samples, in a window's pairs
    fractions_x: Words
    fractions_y: Words


SAMPLER = struct_type(Sampler)
_local = threading.local()


def thread_sampler() -> Sampler:
    if not hasattr(_local, "sampler"):
        _local.sampler = Sampler(
            tuple(Window(aligned_zeros(_LEVEL_PIXELS + 2 * LANES, np.uint16)) for _ in range(2)),
            aligned_zeros(MAX_SIDE + 4 * LANES, np.uint16),
            aligned_zeros(MAX_SIDE + 4 * LANES, np.uint16),
            aligned_zeros(MAX_WARP_SIDE, np.int32),
            aligned_zeros(MAX_WARP_SIDE, np.uint16),
            aligned_zeros(MAX_WARP_SIDE, np.uint16),
        )
    return _local.sampler


@inner
def forget_windows(sampler: Sampler) -> None:
    """Must precede the first warp of each picture."""
    sampler.windows[0].level = -1
    sampler.windows[1].level = -1


@inner
def _add_luma(pixels: Pixels, start: int, count: int, keep: int, ahead: int, sums: Words) -> None:
    """Set `sums` to `sums & keep`, plus 16 times the luma of `count` pixels from `data[start]` on.

    The pixels that lie `ahead` bytes further will be wanted soon.
    """
    data = pixels.data
    step = pixels.pixel_step
    channel_step = pixels.channel_step
    is_bgr = channel_step == -1
    lowest = start - 2 if is_bgr else start
    weights = _bgr_weights() if is_bgr else _rgb_weights()
    is_packed = (step == 3 or step == 4) and (is_bgr or channel_step == 1)
    done = 0
    if is_packed or (step == 1 and channel_step == 0):
        done = smaller(count, (len(data) - lowest) // step // LANES * LANES)  # whole vectors must stay inside
    for x in range(0, done, LANES):
        prefetch(data, lowest + step * x + ahead)
        if step == 1:
            luma = load(data, lowest + x, U16x16) << 8
        else:
            at = lowest + step * x
            early = join(load(data, at, U8x16), load(data, at + 8 * step, U8x16))
            if step == 3:
                early = shuffle(early, _OF_THREE_AT_0)
                late = shuffle(join(load(data, at + 8, U8x16), load(data, at + 32, U8x16)), _OF_THREE_AT_4)
            else:
                early = shuffle(early, _OF_FOUR)
                late = shuffle(join(load(data, at + 16, U8x16), load(data, at + 48, U8x16)), _OF_FOUR)
            pairs = join(multiply_pairs(early, weights), multiply_pairs(late, weights))
            luma = shuffle(pairs, _FIRST_OF_PAIRS) + shuffle(pairs, _SECOND_OF_PAIRS)
        store(sums, x, (load(sums, x, U16x16) & keep) + (luma >> 4))
    for x in range(done, count):
        at = start + x * step
        one = _RED * data[at] + _GREEN * data[at + channel_step] + _BLUE * data[at + 2 * channel_step]
        sums[x] = (sums[x] & keep) + (one >> 4)


@inner
def _read_window(pixels: Pixels, window: Window, sums: Words, above: Words) -> None:
    """Fill a window's pairs. Requires it to lie within its level, and (height + 1) * width to fit its pairs."""
    level = window.level
    width = window.width
    pairs = window.pairs
    factor = 1 << level
    n_rows = smaller(factor, BLOCK_ROWS)
    shift = 4 + smaller(level, 2)  # divides by 16, and by the number of rows
    ahead = larger(factor, _ROWS_AHEAD) * pixels.row_step  # the processor cannot guess where a row starts
    for y in range(window.height):
        corner = (
            pixels.origin + ((window.top + y) * pixels.row_step + window.left * pixels.pixel_step) * factor
        )
        for row in range(n_rows):
            down = (2 * row + 1) * factor // (2 * n_rows)
            start = corner + down * pixels.row_step
            _add_luma(pixels, start, width * factor, 0xFFFF if row else 0, ahead, sums)
        for halving in range(level):
            for x in range(0, width * factor >> halving + 1, LANES):
                neighbours = reinterpret(load(sums, 2 * x, U16x32), I32x16)
                store(sums, x, ((neighbours & 0xFFFF) + (neighbours >> 16) + 1) >> 1)
        for x in range(0, width, LANES):
            grey = (load(sums, x, U16x16) + (1 << shift - 1)) >> shift
            store(pairs, larger(y - 1, 0) * width + x, load(above, x, U16x16) + (grey << 8))
            store(above, x, grey)
    for x in range(0, width, LANES):
        store(pairs, (window.height - 1) * width + x, load(above, x, U16x16))


@inner
def cover(pixels: Pixels, level: int, x0: float, y0: float, x1: float, y1: float, sampler: Sampler) -> Window:
    """A window that holds what samples within this box of the picture need. Any box is safe.

    Its level is coarser than the one asked for if that would not fit, and finer if the picture is too small.
    """
    while level and smaller(pixels.width, pixels.height) >> level == 0:
        level -= 1
    while True:
        shrink = 1.0 / (1 << level)
        last_column = (pixels.width >> level) - 1.0
        last_row = (pixels.height >> level) - 1.0
        left = clamped_index(x0 * shrink - 1, 0.0, last_column)
        top = clamped_index(y0 * shrink - 1, 0.0, last_row)
        right = clamped_index(x1 * shrink + 2, float(left), last_column)
        bottom = clamped_index(y1 * shrink + 2, float(top), last_row)
        margin = int(_MARGIN * smaller(right - left, bottom - top))
        if (right - left + 1 + 2 * margin) * (bottom - top + 2 + 2 * margin) <= _LEVEL_PIXELS:
            break
        level += 1  # ends while the level exists: one that is a pixel high or wide always fits
    window = sampler.windows[level & 1]
    holds_columns = window.left <= left and right < window.left + window.width
    holds_rows = window.top <= top and bottom < window.top + window.height
    if not (window.level == level and holds_columns and holds_rows):
        window.level = level
        window.left = larger(left - margin, 0)
        window.top = larger(top - margin, 0)
        window.width = smaller(right + margin + 1, pixels.width >> level) - window.left
        window.height = smaller(bottom + margin + 1, pixels.height >> level) - window.top
        _read_window(pixels, window, sampler.sums, sampler.above)
    return window


@inner
def into_window(window: Window, m: Affine) -> Affine:
    """A map onto the picture, as a map onto the window."""
    shrink = 1.0 / (1 << window.level)
    x0 = (m.x0 + 0.5) * shrink - 0.5 - window.left
    y0 = (m.y0 + 0.5) * shrink - 0.5 - window.top
    return Affine(m.xx * shrink, m.xy * shrink, x0, m.yx * shrink, m.yy * shrink, y0)


@inner
def aim_samples(width: int, height: int, x: Any, y: Any, sampler: Sampler, at: int) -> None:
    """Note the places of 16 samples of a run, in a window of this size. Any places are safe."""
    fixed_x = convert(smaller(larger(x, 0.0), width - 1) * (1 << _FRACTION_BITS) + 0.5, I32x16)
    fixed_y = convert(smaller(larger(y, 0.0), height - 1) * (1 << _FRACTION_BITS) + 0.5, I32x16)
    store(sampler.indices, at, (fixed_y >> _FRACTION_BITS) * width + (fixed_x >> _FRACTION_BITS))
    store(sampler.fractions_x, at, fixed_x & _FRACTION)
    store(sampler.fractions_y, at, fixed_y & _FRACTION)


@inner
def take_samples(window: Window, sampler: Sampler, at: int) -> Any:
    """The 16 bilinear samples that `aim_samples` noted, as a U16x16 in a frame's units."""
    corners = gather(window.pairs, sampler.indices, at)
    down = load(sampler.fractions_y, at, U16x16)
    left = convert(corners & 0xFFFF, U16x16)
    right = convert((corners >> 16) & 0xFFFF, U16x16)
    # In 128ths of a grey level, which still fit 15 bits.
    left = ((left & _LOW_BYTE) << _FRACTION_BITS) + ((left >> 8) - (left & _LOW_BYTE)) * down
    right = ((right & _LOW_BYTE) << _FRACTION_BITS) + ((right >> 8) - (right & _LOW_BYTE)) * down
    across = load(sampler.fractions_x, at, I16x16) << 8
    half_change = convert(multiply_high(convert(right - left, I16x16), across), U16x16)
    return (left + half_change + half_change + 8) >> 4


@inner
def _is_plain_copy(m: Affine, height: int, width: int, window: Window) -> bool:
    """Whether every sample falls on a pixel of the window, as in a search for the default size."""
    is_shift = m.xx == 1 and m.yy == 1 and m.xy == 0 and m.yx == 0
    is_inside = 0 <= m.x0 <= window.width - width and 0 <= m.y0 <= window.height - height
    return is_shift and is_inside and m.x0 == int(m.x0) and m.y0 == int(m.y0)


@inner
def warp(
    pixels: Pixels, m: Affine, height: int, width: int, frame: Words, stride: int, sampler: Sampler
) -> None:
    """Set `frame[y * stride + x]` to the picture's grey at m(x, y). Any map is safe.

    Requires a width that is a multiple of 16 and at most MAX_WARP_SIDE.
    """
    level = 0
    while zoom_of(m) >= LARGEST_STEP * (1 << level) and 1 << level < MAX_SIDE:
        level += 1
    centre_x, centre_y = map_point(m, (width - 1) / 2, (height - 1) / 2)
    reach_x = (larger(m.xx, -m.xx) * width + larger(m.xy, -m.xy) * height) / 2
    reach_y = (larger(m.yx, -m.yx) * width + larger(m.yy, -m.yy) * height) / 2
    window = cover(
        pixels, level, centre_x - reach_x, centre_y - reach_y, centre_x + reach_x, centre_y + reach_y, sampler
    )
    m = into_window(window, m)
    if _is_plain_copy(m, height, width, window):
        pairs = tail(window.pairs, int(m.y0) * window.width + int(m.x0))
        for y in range(height):
            for x in range(0, width, LANES):
                store(
                    frame,
                    y * stride + x,
                    (load(pairs, y * window.width + x, U16x16) & _LOW_BYTE) * FRAME_SCALE,
                )
        return
    window_width = window.width
    window_height = window.height
    for y in range(height):
        row_x, row_y = map_point(m, 0.0, float(y))
        columns = ramp()
        for x in range(0, width, LANES):
            aim_samples(
                window_width, window_height, columns * m.xx + row_x, columns * m.yx + row_y, sampler, x
            )
            columns += LANES
        for x in range(0, width, LANES):
            store(frame, y * stride + x, take_samples(window, sampler, x))


@kernel(PICTURES, MATRIX, array(types.uint16, 2), types.intp)
def _warp_tiles(
    pictures: np.ndarray, matrix: tuple[float, ...], frame: np.ndarray, sampler_address: int
) -> None:
    sampler = struct_at(sampler_address, SAMPLER)
    pixels = pixels_of(pictures, 0)
    m = Affine(*matrix)
    height, width = frame.shape
    forget_windows(sampler)
    # A row of a photo that EXIF turns is a column in memory, which must be short to stay in the cache.
    is_sideways = larger(pixels.pixel_step, -pixels.pixel_step) > larger(pixels.row_step, -pixels.row_step)
    tile_columns = _SIDEWAYS_TILE_COLUMNS if is_sideways else MAX_WARP_SIDE
    for top in range(0, height, _TILE_ROWS):
        for left in range(0, width, tile_columns):
            x0, y0 = map_point(m, float(left), float(top))
            tile = tail(span_of(frame), top * width + left)
            rows = smaller(_TILE_ROWS, height - top)
            columns = smaller(tile_columns, width - left)
            warp(pixels, Affine(m.xx, m.xy, x0, m.yx, m.yy, y0), rows, columns, tile, width, sampler)


def fill_frame(image: np.ndarray, matrix: Iterable[float], frame: np.ndarray) -> None:
    """As `warp`, for an Affine's six numbers and a uint16 frame of any size whose width is a multiple of 16."""
    if frame.shape[1] % LANES:
        raise ValueError(f"a frame's width must be a multiple of {LANES}")
    _warp_tiles(as_pictures(image), tuple(map(float, matrix)), frame, thread_sampler().address)


def resample(image: np.ndarray, matrix: np.ndarray, height: int, width: int) -> np.ndarray:
    """A grey uint8 picture whose pixel (x, y) shows the image at `matrix @ (x, y, 1)`."""
    frame = np.empty((height, padded(width)), np.uint16)
    fill_frame(image, matrix.flat, frame)
    return ((frame[:, :width] + FRAME_SCALE // 2) // FRAME_SCALE).astype(np.uint8)
