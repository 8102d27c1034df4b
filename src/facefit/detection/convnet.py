"""A small convolutional network over an octave pyramid of orientation cells."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from facefit._native.gradients import MAX_CELL
from facefit._native.sampling import fill_frame
from facefit._native.scalars import Affine
from facefit._native.simd import padded
from facefit._util.part import Part, require_numbers
from facefit.detection.base import N_COLUMNS, ROLL, Detections, Detector
from facefit.detection.layers import Convolution, PackedLayers, check_layers
from facefit.detection.scan import CONTRAST_REACH, NARROWEST, PackedDetector, scan, scan_memory
from facefit.detection.suppress import best_candidates
from facefit.errors import require

BAND_PIXELS = (
    1_500_000  # a larger octave is scanned in bands of rows, so that memory does not follow the picture
)
_LEAST_BAND = 4  # in overlaps
_TURNS = (1, 2, 4)
_MOST_UPRIGHT_ROLL = math.radians(65)  # faces up to 45° are promised, and their rolls are only estimated
_MAX_STEP = 64
_SMALLEST_RANGE = (8, 256)
_ALL_OCTAVES = 32


class _Band(NamedTuple):
    """Rows of an octave, or all of one, to be scanned at once."""

    onto_picture: Affine
    height: int
    width: int
    n_octaves: int
    top: int  # the rows whose peaks count
    bottom: int


@dataclass(frozen=True, eq=False)
class ConvDetector(Part, Detector):
    """Lengths are in the pixels of an octave.

    Attributes:
        layers: with a ReLU between them. The first reads the cells' 8 bins, and the last gives `layers.OUTPUTS`.
        cell: the side of the squares in which orientations are summed.
        smallest: the network finds objects from this size to a little over twice it.
        typical: the size of an object whose size output is 0.
        sure: the logit from which a candidate suppresses weak ones of any size.
        skip_below: every other row of outputs is computed only beside a logit over this.
        turns: how many turns of the picture must be scanned to find every roll.
    """

    layers: tuple[Convolution, ...]
    cell: int = 3
    smallest: float = 20.0
    typical: float = 28.0
    sure: float = 2.0
    skip_below: float = -2.5
    turns: int = 4

    def __post_init__(self) -> None:
        check_layers(self.layers)
        require(self.turns in _TURNS and type(self.turns) is int, "a detector scans 1, 2 or 4 turns")
        require_numbers((self.smallest, self.typical, self.sure, self.skip_below), "the detector's settings")
        is_cell = type(self.cell) is int and 0 < self.cell <= MAX_CELL
        are_sizes = _SMALLEST_RANGE[0] <= self.smallest <= self.typical <= _SMALLEST_RANGE[1]
        require(is_cell and are_sizes and self.step <= _MAX_STEP, "the detector's sizes are out of range")

    @cached_property
    def step(self) -> int:
        """Pixels between the network's outputs."""
        return self.cell * math.prod(layer.stride for layer in self.layers)

    @property
    def first(self) -> float:
        """Where the first output lies: the centre of the first cell, which starts at pixel 1."""
        return (self.cell + 1) / 2

    def glance(
        self,
        image: np.ndarray,
        min_size: float,
        threshold: float,
        any_rotation: bool,
        max_size: float | None = None,
    ) -> Detections:
        """See `Detector`."""
        n_octaves = _ALL_OCTAVES if max_size is None else max(math.ceil(math.log2(max_size / min_size)), 1)
        tables = [
            self._scan(image, band, threshold)
            for turn in (range(0, 4, 4 // self.turns) if any_rotation else (0,))
            for band in self._bands(image, turn, float(min_size) / self.smallest, n_octaves)
        ]
        table = np.concatenate(tables) if tables else np.empty((0, N_COLUMNS))
        if not any_rotation:
            table = table[np.abs(table[:, ROLL]) < _MOST_UPRIGHT_ROLL]
        return best_candidates(table, self.sure)

    @cached_property
    def _packed(self) -> PackedDetector:
        layers = PackedLayers.of(self.layers)
        return PackedDetector(layers, self.skip_below, self.cell, self.step, self.first, self.typical)

    @cached_property
    def _overlap(self) -> int:
        """The rows that a band needs beyond its own, in whole steps, to find the peaks that a whole scan would."""
        spacing = self.cell
        reach = (CONTRAST_REACH + 1) * self.cell
        for layer in self.layers:
            reach += len(layer.weights) // 2 * spacing
            spacing *= layer.stride
        return padded(reach + 2 * self.step, self.step)

    def _bands(self, image: np.ndarray, turn: int, scale: float, n_octaves: int) -> Iterator[_Band]:
        for octave in range(n_octaves):
            m, height, width = _turned_octave(image, turn, scale * 2**octave)
            if min(height, width) < NARROWEST:
                return
            owned = max(padded(BAND_PIXELS // width, self.step), _LEAST_BAND * self._overlap)
            if height <= owned + self._overlap:  # the remaining octaves are halvings of this one
                yield _Band(m, height, width, n_octaves - octave, 0, height + self.step)
                return
            for top in range(0, height, owned):
                first = max(top - self._overlap, 0)
                last = min(top + owned + self._overlap, height)
                shifted = m._replace(x0=m.x0 + m.xy * first, y0=m.y0 + m.yy * first)
                # Rounding may put a peak to either side of a seam, so each band also owns the step beyond.
                yield _Band(
                    shifted,
                    last - first,
                    width,
                    1,
                    max(top - first - self.step, 0),
                    top + owned - first + self.step,
                )

    def _scan(self, image: np.ndarray, band: _Band, threshold: float) -> np.ndarray:
        """The band's table of candidates."""
        m, height, width, n_octaves, top, bottom = band
        memory = scan_memory(self._packed, height, width)
        fill_frame(image, m, memory.frame[: height * padded(width)].reshape(height, -1))
        # No two peaks are neighbours, and each octave has a quarter of the places of the one before.
        found = np.empty((height * width // (3 * self.step**2) + n_octaves, N_COLUMNS))
        count = scan(
            self._packed.address,
            memory.address,
            height,
            width,
            n_octaves,
            top,
            bottom,
            tuple(m),
            threshold,
            found,
        )
        return found[:count].copy()


def _turned_octave(image: np.ndarray, turn: int, scale: float) -> tuple[Affine, int, int]:
    """The picture, shrunk and turned back by quarter turns: its map onto the picture, its height and its width."""
    height = int(image.shape[0] / scale)
    width = int(image.shape[1] / scale)
    near = (scale - 1) / 2
    right = near + (width - 1) * scale
    bottom = near + (height - 1) * scale
    if turn == 0:
        return Affine(scale, 0.0, near, 0.0, scale, near), height, width
    if turn == 1:
        return Affine(0.0, -scale, right, scale, 0.0, near), width, height
    if turn == 2:
        return Affine(-scale, 0.0, right, 0.0, -scale, bottom), height, width
    return Affine(0.0, scale, near, -scale, 0.0, bottom), width, height
