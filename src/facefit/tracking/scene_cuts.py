"""Noticing a cut from one scene to another."""

import math

import numpy as np
from numba import types

from facefit._native.jit import array, kernel
from facefit._native.memory import span_of
from facefit._native.sampling import PICTURES, pixels_of
from facefit._native.simd import larger

SIDE = 12  # blocks across a thumbnail
SAMPLES = 3  # pixels read across a block
FLAT = 2.0  # grey levels of contrast below which a picture is blank
OTHER_SCENE = 0.5  # a `difference` from which two thumbnails show different scenes
SUDDEN = 2.0  # a cut changes this many times more than the frame before did; a fast pan builds up and goes on
_BLANK = 0.01  # makes two blank pictures alike


class CutDetector:
    """Attributes:
    thumbnail: of the last frame; None before the first.
    """

    def __init__(self) -> None:
        self.thumbnail: np.ndarray | None = None
        self._change = 0.0

    def is_cut(self, pictures: np.ndarray) -> bool:
        """Take the next frame, from `as_pictures`."""
        thumbnail = np.zeros(SIDE * SIDE)
        _draw_thumbnail(pictures, thumbnail)
        change = 0.0 if self.thumbnail is None else difference(thumbnail, self.thumbnail)
        is_cut = change > max(OTHER_SCENE, SUDDEN * self._change)
        self.thumbnail = thumbnail
        self._change = change
        return is_cut

    def shows(self, thumbnail: np.ndarray) -> bool:
        """Whether the last frame is of the same scene as an earlier one."""
        return difference(thumbnail, self.thumbnail) < OTHER_SCENE


@kernel(PICTURES, array(types.float64))
def _draw_thumbnail(pictures: np.ndarray, thumbnail: np.ndarray) -> None:
    """The coarse layout of the green channel, whatever its brightness and contrast: of length 1, or less if it is
    blank. Requires SIDE² zeros."""
    pixels = pixels_of(pictures, 0)
    blocks = span_of(thumbnail)
    count = SIDE * SAMPLES
    total = 0.0
    for y in range(count):
        row = (
            pixels.origin + pixels.channel_step + (2 * y + 1) * pixels.height // (2 * count) * pixels.row_step
        )
        for x in range(count):
            level = pixels.data[row + (2 * x + 1) * pixels.width // (2 * count) * pixels.pixel_step]
            blocks[y // SAMPLES * SIDE + x // SAMPLES] += level / (SAMPLES * SAMPLES)
            total += level
    energy = FLAT * FLAT * len(blocks)
    for i in range(len(blocks)):
        blocks[i] -= total / (count * count)
        energy += blocks[i] * blocks[i]
    for i in range(len(blocks)):
        blocks[i] /= math.sqrt(energy)


@kernel(array(types.float64), array(types.float64))
def difference(first: np.ndarray, second: np.ndarray) -> float:
    """One less the correlation of two thumbnails; 0 for two blank pictures."""
    product = first_energy = second_energy = 0.0
    for i in range(len(first)):
        one = span_of(first)[i]
        other = span_of(second)[i]
        product += one * other
        first_energy += one * one
        second_energy += other * other
    return 1 - (product + _BLANK) / (larger(first_energy, second_energy) + _BLANK)
