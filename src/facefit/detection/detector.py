"""The detector's weights, and the scan of a picture with them."""

import threading
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from facefit._native.gradients import BINS
from facefit._native.sampling import MAX_SIDE, Affine, Pixels, as_pixels, padded, warp, warp_scratch
from facefit._native.simd import LANES, aligned_floats
from facefit.errors import FacefitError, require
from facefit.kernels.scanning import CELL, CONVOLUTION, NARROWEST, RUN, scan, suppress

SMALLEST = 20.0  # the network finds objects from this size to a little over twice it, in one level's pixels
MAX_LEVEL_PIXELS = 250_000_000
_MOST_KEPT = 4_000_000  # floats

_local = threading.local()


@dataclass(frozen=True, eq=False)
class Detector:
    """Convolutions, each (side, side, inputs, outputs), with ReLU between; the second has stride 2.

    The four outputs are a logit, the offset (x, y) to the centre in steps, and the size.
    """

    weights: tuple[np.ndarray, ...]
    biases: tuple[np.ndarray, ...]

    def __post_init__(self) -> None:
        inputs = BINS
        for weights, bias in zip(self.weights, self.biases, strict=True):
            sound = weights.shape in [(side, side, inputs, len(bias)) for side in (1, 3)] and bias.ndim == 1
            require(
                sound and inputs % BINS == 0 and len(bias) > 0, "the detector's layers do not fit together"
            )
            inputs = len(bias)
        require(len(self.weights) > 2 and inputs == 4, "the detector has the wrong outputs")
        require(all(len(bias) % LANES == 0 for bias in self.biases[:-1]), "the detector has odd widths")

    @cached_property
    def _packed(self) -> tuple[np.ndarray, np.ndarray]:
        layers, panels, offset = [], [], 0
        for index, (weights, bias) in enumerate(zip(self.weights, self.biases, strict=True)):
            table = np.vstack([bias, weights.reshape(-1, len(bias))])
            table = np.pad(table, ((0, 0), (0, padded(len(bias)) - len(bias))))
            panels.append(table.reshape(len(table), -1, LANES).swapaxes(0, 1).ravel())
            layers.append((len(weights), 1 + (index == 1), weights.shape[2], table.shape[1], offset))
            offset += table.size
        return np.array(layers, CONVOLUTION), np.concatenate(panels, dtype=np.float32)

    def find(self, image: np.ndarray, min_size: float, threshold: float, turns: int = 1) -> np.ndarray:
        """(n, 6) rows of logit, square box and quarter turn, best first, with duplicates suppressed.

        `turns` is 1, or 4 to look for objects that lie sideways or upside down as well.
        """
        scale, pixels, found = min_size / SMALLEST, as_pixels(image), []
        height, width = int(pixels.height / scale), int(pixels.width / scale)
        if height * width > MAX_LEVEL_PIXELS or max(height, width) > MAX_SIDE:
            raise FacefitError(
                f"min_face is too small for a picture of {pixels.width}×{pixels.height} pixels"
            )
        near = (scale - 1) / 2
        right, bottom = near + (width - 1) * scale, near + (height - 1) * scale
        turned = (
            (scale, 0.0, near, 0.0, scale, near),
            (0.0, -scale, right, scale, 0.0, near),
            (-scale, 0.0, right, 0.0, -scale, bottom),
            (0.0, scale, near, -scale, 0.0, bottom),
        )
        for turn, m in enumerate(turned[:turns]):
            found.append(
                self._scan(pixels, m, *((width, height) if turn % 2 else (height, width)), threshold)
            )
            found[-1][:, 5] = turn
        boxes = np.concatenate(found)
        boxes, alive = boxes[np.argsort(-boxes[:, 0], kind="stable")], np.ones(len(boxes), bool)
        suppress(boxes, alive)
        return boxes[alive]

    def _scan(self, pixels: Pixels, m: Affine, height: int, width: int, threshold: float) -> np.ndarray:
        if min(height, width) < NARROWEST:
            return np.empty((0, 6))
        rows, columns, stride = height // CELL, width // CELL, padded(width)
        coarse = (rows // 2 + 3) * (columns // 2 + 3 + RUN) * max(map(len, self.biases))
        fine = (rows + 3) * (columns + 2 + 2 * RUN) * len(self.biases[0])
        map_size, frame_size = padded(max(coarse, fine) + 12 * (width + LANES)), 2 * (height + 8) * stride
        block, scratch = _memory(2 * map_size + frame_size, height, stride)
        maps, frames = block[: 2 * map_size].reshape(2, -1), block[2 * map_size :]
        warp(pixels, m, height, stride, *scratch, frames)
        found = np.empty((rows * columns // 12 + 4, 6))
        return found[: scan(frames, height, width, m, *self._packed, float(threshold), maps, found)]


def _memory(floats: int, height: int, stride: int) -> tuple[np.ndarray, tuple[np.ndarray, np.ndarray]]:
    """Each thread keeps that of its last two scans: touching fresh pages takes as long as a small scan."""
    if not hasattr(_local, "memory"):
        _local.memory = lru_cache(2)(_allocate)
    return (_local.memory if floats < _MOST_KEPT else _allocate)(floats, height, stride)


def _allocate(floats: int, height: int, stride: int) -> tuple[np.ndarray, tuple[np.ndarray, np.ndarray]]:
    return aligned_floats(floats), warp_scratch(height, stride)
