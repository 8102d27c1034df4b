"""Noticing a cut from one scene to another."""

import math

import numpy as np

from facefit._native.jit import kernel
from facefit._native.sampling import Pixels

SIDE = 12  # blocks across a sketch
SAMPLES = 3  # pixels read across a block
FLAT = 2.0  # grey levels of contrast below which a picture is blank
OTHER_SCENE = 0.5  # a `difference` from which two sketches show different scenes


def sketch(pixels: Pixels) -> np.ndarray:
    """A picture's coarse layout, whatever its brightness and contrast: of length 1, or less if it is blank."""
    blocks = np.zeros(SIDE * SIDE)
    _sketch(pixels, blocks)
    return blocks


def difference(first: np.ndarray, second: np.ndarray) -> float:
    """One less the correlation of two sketches; 0 for two blank pictures."""
    return 1 - (float(first @ second) + 0.01) / (max(float(first @ first), float(second @ second)) + 0.01)


@kernel
def _sketch(pixels: Pixels, blocks: np.ndarray) -> None:
    count, mean, energy = SIDE * SAMPLES, 0.0, (FLAT * SIDE) ** 2
    for y in range(count):
        row = pixels.origin + pixels.green + (2 * y + 1) * pixels.height // (2 * count) * pixels.row_stride
        for x in range(count):
            level = pixels.data[row + (2 * x + 1) * pixels.width // (2 * count) * pixels.pixel_stride]
            blocks[y // SAMPLES * SIDE + x // SAMPLES] += level / SAMPLES**2
            mean += level / count**2
    for block in blocks:
        energy += (block - mean) ** 2
    for i in range(len(blocks)):
        blocks[i] = (blocks[i] - mean) / math.sqrt(energy)
