"""The detector's weights, and the scan of a picture with them."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from facefit.errors import FacefitError, require
from facefit.geometry import square_boxes
from facefit.kernels.gradients import BINS
from facefit.kernels.pixels import padded, resample
from facefit.kernels.scanning import CELL, CONVOLUTION, RUN, find_peaks, halve, orientation_cells
from facefit.kernels.vectors import LANES

SMALLEST = 20.0  # the network finds objects from this size to a little over twice it, in one level's pixels
TYPICAL = 28.0  # its size output is the logarithm of size over this
STEP = 2 * CELL  # pixels between its outputs
FIRST = (CELL + 1) / 2  # where its first output lies
MAX_LEVEL_PIXELS = 250_000_000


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
        found = []
        for frame, height, width, scale in _pyramid(image, min_size / SMALLEST):
            for turn in range(turns):
                level = np.pad(np.rot90(frame[:height, :width], turn), (0, LANES)) if turn else frame
                peaks = self._scan(level, *((width, height) if turn % 2 else (height, width)), threshold)
                if len(peaks):
                    centres = (peaks[:, 4:] + peaks[:, 1:3]) * STEP + FIRST
                    for done in range(turn, 0, -1):  # undo the quarter turns
                        last = (width if done % 2 else height) - 1
                        centres = np.stack([last - centres[:, 1], centres[:, 0]], axis=1)
                    sizes = TYPICAL * np.exp(peaks[:, 3].clip(-1, 1)) * scale
                    boxes = square_boxes((centres + 0.5) * scale - 0.5, sizes)
                    found.append(np.column_stack([peaks[:, 0], boxes, np.full(len(peaks), turn)]))
        return _suppress(np.concatenate(found)) if found else np.empty((0, 6))

    def _scan(self, level: np.ndarray, height: int, width: int, threshold: float) -> np.ndarray:
        layers, weights = self._packed
        rows, columns = (height - 2) // CELL, (width - 2) // CELL
        coarse = (rows // 2 + 3) * (columns // 2 + 3 + RUN) * max(map(len, self.biases))
        fine = (rows + 3) * (columns + 2 + 2 * RUN) * len(self.biases[0])
        cells, spare = np.empty((2, max(coarse, fine) + 12 * (width + LANES)), np.float32)
        peaks = np.empty(((rows + 3) * (columns + 3) // 16, 6), np.float32)
        orientation_cells(level.reshape(-1), level.shape[1], rows, columns, spare, cells)
        return peaks[: find_peaks(cells, rows, columns, layers, weights, float(threshold), spare, peaks)]


def _pyramid(image: np.ndarray, scale: float) -> Iterator[tuple[np.ndarray, int, int, float]]:
    """Each octave: a frame with a spare row, its height and width, and picture pixels to one of its own."""
    height, width = int(image.shape[0] / scale), int(image.shape[1] / scale)
    if height * width > MAX_LEVEL_PIXELS or max(height, width) > 100_000:
        raise FacefitError(f"min_face is too small for a picture of {image.shape[1]}×{image.shape[0]} pixels")
    if min(height, width) < SMALLEST * 0.7:
        return
    shift = (scale - 1) / 2
    frame = resample(image, np.array([[scale, 0, shift], [0, scale, shift]]), height + 1, width)
    while True:
        yield frame, height, width, scale
        height, width, scale = height // 2, width // 2, scale * 2
        if min(height, width) < SMALLEST * 0.7:
            return
        larger, frame = frame, np.empty((height + 1, padded(width)), np.float32)
        halve(larger.reshape(-1), larger.shape[1], height, frame.shape[1], frame.reshape(-1))


def _suppress(found: np.ndarray) -> np.ndarray:
    """Drop each box that has a better one, of the same turn and a like size, close to its centre."""
    found = found[np.argsort(-found[:, 0], kind="stable")]
    x, y = (found[:, 1] + found[:, 3]) / 2, (found[:, 2] + found[:, 4]) / 2
    size, alive = found[:, 3] - found[:, 1], np.ones(len(found), bool)
    for best in range(len(found) - 1):
        if alive[best]:
            rest = slice(best + 1, None)
            near = np.hypot(x[rest] - x[best], y[rest] - y[best]) < 0.4 * np.minimum(size[rest], size[best])
            alike = (size[rest] < 2 * size[best]) & (size[best] < 2 * size[rest])
            alive[rest] &= ~(near & alike & (found[rest, 5] == found[best, 5]))
    return found[alive]
