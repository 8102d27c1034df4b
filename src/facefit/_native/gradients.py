"""Orientation channels, and the SIFT descriptors and dense cells that are sums of them."""

import numpy as np

from facefit._native.jit import inner
from facefit._native.sampling import clamp
from facefit._native.simd import LANES, fill8, larger, load8, load16, repeat8, root, smaller, store, total

BINS = 8
DESCRIPTOR = 4 * 4 * BINS
NOISE_FLOOR = 1.0  # grey levels of gradient a pixel: keeps flat patches from being stretched into noise

# Bin k is max(0, min(u_k·g, v_k·g)), with u_k and v_k normal to the directions of the two neighbouring bins.
# That splits a gradient between its two nearest bins with no arctangent and no square root.
_ANGLES = np.arange(BINS) * np.pi / 4
_NORMALS = (
    np.sqrt(2)
    * np.concatenate([f(_ANGLES + turn) for turn in (np.pi / 4, -np.pi / 4) for f in (np.cos, np.sin)])
).astype(np.float32)


@inner
def accumulate_row(
    frame: np.ndarray,
    start: int,
    stride: int,
    count: int,
    row: np.ndarray,
    above: np.ndarray,
    out: np.ndarray,
) -> None:
    """One row of an 8-lane integral image: `above` plus the running sum of bins from `frame[start]` on."""
    half = len(row) // 2
    for x in range(0, count, LANES):
        store(row, x, load16(frame, start + x + 1) - load16(frame, start + x - 1))
        store(row, half + x, load16(frame, start + x + stride) - load16(frame, start + x - stride))
    ux, uy, vx, vy = load8(_NORMALS, 0), load8(_NORMALS, 8), load8(_NORMALS, 16), load8(_NORMALS, 24)
    running = fill8(0.0)
    store(out, 0, running)
    for x in range(count):
        gx, gy = repeat8(row, x), repeat8(row, half + x)
        running += larger(smaller(ux * gx + uy * gy, vx * gx + vy * gy), 0.0)
        store(out, BINS * (x + 1), load8(above, BINS * (x + 1)) + running)


@inner
def integrate(
    frame: np.ndarray, stride: int, height: int, width: int, row: np.ndarray, out: np.ndarray
) -> None:
    """The (height + 1, width + 1, 8) integral image of a frame that has a border of one more pixel."""
    line = BINS * (width + 1)
    for at in range(0, line, BINS):
        store(out, at, fill8(0.0))
    for y in range(height):
        accumulate_row(
            frame, (y + 1) * stride + 1, stride, width, row, out[y * line :], out[(y + 1) * line :]
        )


@inner
def describe(
    integral: np.ndarray,
    height: int,
    width: int,
    x: float,
    y: float,
    cell: int,
    row: np.ndarray,
    out: np.ndarray,
) -> None:
    """A 4×4×8 root-normalised descriptor centred at any sub-pixel place, from 25 bilinear look-ups."""
    x = clamp(x + 0.5 - 2 * cell, 0.0, width - 4 * cell - 0.001)
    y = clamp(y + 0.5 - 2 * cell, 0.0, height - 4 * cell - 0.001)
    line, right, down = BINS * (width + 1), np.float32(x - int(x)), np.float32(y - int(y))
    for j in range(5):
        for i in range(5):
            at = (int(y) + j * cell) * line + (int(x) + i * cell) * BINS
            upper, lower = load8(integral, at), load8(integral, at + line)
            upper += (load8(integral, at + BINS) - upper) * right
            lower += (load8(integral, at + line + BINS) - lower) * right
            store(row, BINS * (5 * j + i), upper + (lower - upper) * down)
    energy = fill8(0.0)
    for j in range(4):
        for i in range(4):
            at = BINS * (5 * j + i)
            strips = (
                load8(row, at + 6 * BINS) - load8(row, at + BINS),
                load8(row, at + 5 * BINS) - load8(row, at),
            )
            bins = larger(strips[0] - strips[1], 0.0)
            energy += bins
            store(out, BINS * (4 * j + i), bins)
    scale = 1.0 / (total(energy) + NOISE_FLOOR * 16 * cell * cell)
    for at in range(0, DESCRIPTOR, BINS):
        store(out, at, root(load8(out, at) * scale))
