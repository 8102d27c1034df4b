"""A second, larger network, which looks at each of a scan's candidates upright, in colour and with its surroundings."""

import cmath
import math
import threading
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numba import types

from facefit._native.conv import set_row
from facefit._native.jit import array, inner, kernel
from facefit._native.memory import Doubles, Floats, span_of, struct_at, struct_type, tail
from facefit._native.sampling import FRAME_SCALE, PICTURES, as_pictures, fill_frame, pixels_of
from facefit._native.scalars import MATRIX, Affine, clamped_index, map_point
from facefit._native.simd import F32x8, larger, load, smaller, store
from facefit._util.part import Part, require_numbers
from facefit.detection import base, layers
from facefit.detection.base import Detections, Detector
from facefit.detection.convnet import ConvDetector
from facefit.detection.layers import (
    N_INPUTS,
    Convolution,
    LayerMemory,
    PackedLayers,
    check_layers,
    roll_at,
    run_head,
    run_trunk,
    size_ratio,
)
from facefit.detection.suppress import best_candidates
from facefit.errors import require

# A patch is a square of blocks of 2×2 pixels. A block's channels are its four grey levels, by the mean and the
# contrast of the patch's middle; red and blue against green; its brightness; and 1. Beyond the picture all are 0.
BLOCKS = 24
SIDE = 2 * BLOCKS
RED, BLUE, BRIGHTNESS, INSIDE = range(4, N_INPUTS)
CONTRAST_FLOOR = 3.0  # grey levels
COLOUR_FLOOR = 24.0
_LEAST_SHARE = 0.9  # of the smallest size that was asked for; the scan is unreliable below it

_LONGEST_CROP = 2.0  # in its shorter sides, of a picture that an object may fill
_MOST_LOOKS = 16
_MOST_OFFSET = 1.0  # in sizes of the candidate
_LAYERS = struct_type(PackedLayers)
_MEMORY = struct_type(LayerMemory)
_local = threading.local()


@dataclass(frozen=True, eq=False)
class VerifiedDetector(Part, Detector):
    """A `Detector` whose scan only proposes.

    Attributes:
        layers: from a patch to `layers.OUTPUTS` at its middle. Offsets are in sizes of the candidate, along its axes.
        context: a patch's side, in those sizes.
        propose_above: the scan's logit from which a candidate is looked at.
        scan_weight: of the scan's logit, which is added to this network's.
        sure: as the scan's, for that sum.
        looks: at most. A candidate is looked at again where the last look put it, by turns in a mirror, for as long as
            the looks' mean lies between the two logits of `doubt`.
        whole_logit: a scan is poor at an object that fills its picture. So where it is sure of nothing, the whole
            picture is a candidate too, with this logit.
    """

    scan: ConvDetector
    layers: tuple[Convolution, ...]
    context: float = 2.0
    propose_above: float = -1.5
    scan_weight: float = 0.5
    sure: float = 2.0
    looks: int = 1
    doubt: tuple[float, float] = (-2.0, 3.0)
    whole_logit: float = 0.0

    def __post_init__(self) -> None:
        require(isinstance(self.scan, ConvDetector), "a verifier has no scan")
        check_layers(self.layers)
        require_numbers(
            (self.context, self.propose_above, self.scan_weight, self.sure, self.whole_logit, *self.doubt),
            "a verifier's settings",
        )
        require(self.looks in range(1, _MOST_LOOKS) and len(self.doubt) == 2, "a verifier looks too often")

    def glance(
        self,
        image: np.ndarray,
        min_size: float,
        threshold: float,
        any_rotation: bool,
        max_size: float | None = None,
    ) -> Detections:
        """See `Detector`."""
        found = self.scan.glance(image, min_size, self.propose_above, any_rotation, max_size)
        height, width = image.shape[:2]
        may_be_crop = max_size is None and min_size <= min(height, width) > max(height, width) / _LONGEST_CROP
        if not may_be_crop or found.logits.max(initial=-math.inf) > self.sure:
            return found
        return Detections(
            np.vstack([found.table, base.whole_picture(height, width, logit=self.whole_logit).table])
        )

    def guessed(self, places: Detections) -> Detections:
        """See `Detector`. This network knows a cut or far-turned face that the scan does not."""
        return places

    def checked(self, image: np.ndarray, found: Detections, min_size: float, threshold: float) -> Detections:
        """See `Detector`."""
        if not len(found):
            return found
        table = self.looked_at(image, found).table
        table[:, base.LOGIT] += self.scan_weight * found.logits
        for n_looks in range(1, self.looks):
            (rows,) = np.nonzero(
                (self.doubt[0] < table[:, base.LOGIT]) & (table[:, base.LOGIT] < self.doubt[1])
            )
            if not len(rows):
                break
            again = self.looked_at(image, Detections(table[rows]), mirrored=n_looks % 2 == 1).table
            again[:, base.LOGIT] += self.scan_weight * found.logits[rows]
            table[rows] += (again - table[rows]) / (n_looks + 1)
        is_kept = (table[:, base.LOGIT] > threshold) & (table[:, base.SIZE] > _LEAST_SHARE * min_size)
        return best_candidates(table[is_kept], self.sure)

    def looked_at(self, image: np.ndarray, found: Detections, *, mirrored: bool = False) -> Detections:
        """Each candidate with this network's logit, place, size and roll."""
        memory = self._memory()
        handedness = -1.0 if mirrored else 1.0
        table = found.table.astype(float, order="C")
        patch = np.empty((BLOCKS, BLOCKS, N_INPUTS), np.float32)
        for candidate in table:
            _, x, y, size, roll = candidate.tolist()
            frame = cmath.rect(size, roll)
            fill_patch(image, patch_map(complex(x, y), frame * self.context, handedness), patch)
            _look(self._packed.address, memory.address, patch, frame, handedness, candidate)
        return Detections(table)

    @cached_property
    def _packed(self) -> PackedLayers:
        return PackedLayers.of(self.layers)

    def _memory(self) -> LayerMemory:
        if getattr(_local, "layers", None) is not self._packed:
            _local.memory = LayerMemory.allocate(BLOCKS, *self._packed.needs(BLOCKS, BLOCKS))
            _local.layers = self._packed
        return _local.memory


def patch_map(centre: complex, side: complex, stretch: float = 1.0) -> Affine:
    """From a patch's pixels to the picture, where the patch's x axis spans `side` times `stretch`. -1 mirrors it."""
    across = stretch * side / SIDE
    down = 1j * side / SIDE
    corner = centre - (across + down) * (SIDE - 1) / 2
    return Affine(across.real, down.real, corner.real, across.imag, down.imag, corner.imag)


def fill_patch(image: np.ndarray, m: Affine, patch: np.ndarray) -> None:
    """Fill a float32 patch, (BLOCKS, BLOCKS, 8), with values from 0 to 1. Any map is safe."""
    if patch.shape != (BLOCKS, BLOCKS, N_INPUTS):
        raise ValueError(f"not a patch: {patch.shape}")
    frame = np.empty((SIDE, SIDE), np.uint16)
    fill_frame(image, m, frame)
    _fill_channels(as_pictures(image), tuple(m), frame, patch)


@inner
def _against_green(level: int, green: int) -> float:
    return smaller(larger(0.5 + (float(level) - green) / (COLOUR_FLOOR + level + green), 0.0), 1.0)


@kernel(PICTURES, MATRIX, array(types.uint16, 2), array(types.float32, 3))
def _fill_channels(
    pictures: np.ndarray, matrix: tuple[float, ...], frame: np.ndarray, patch: np.ndarray
) -> None:
    pixels = pixels_of(pictures, 0)
    m = Affine(*matrix)
    greys = span_of(frame)
    total = squares = 0
    for y in range(SIDE // 4, 3 * SIDE // 4):
        for x in range(SIDE // 4, 3 * SIDE // 4):
            level = int(greys[y * SIDE + x])
            total += level
            squares += level * level
    mean = total / (SIDE * SIDE // 4)
    deviation = math.sqrt(larger(squares / (SIDE * SIDE // 4) - mean * mean, 0.0))
    reach = 2 * (deviation + CONTRAST_FLOOR * FRAME_SCALE)
    for y in range(BLOCKS):
        for x in range(BLOCKS):
            block = tail(span_of(patch), (y * BLOCKS + x) * N_INPUTS)
            column, row = map_point(m, 2 * x + 0.5, 2 * y + 0.5)
            brightness = 0.0
            for corner in range(4):
                grey = float(greys[(2 * y + corner // 2) * SIDE + 2 * x + corner % 2])
                block[corner] = 0.5 + 0.5 * (grey - mean) / (math.fabs(grey - mean) + reach)
                brightness += grey
            # Colour changes slowly, so the nearest pixel's will do.
            at = pixels.origin + clamped_index(row + 0.5, 0.0, pixels.height - 1.0) * pixels.row_step
            at += clamped_index(column + 0.5, 0.0, pixels.width - 1.0) * pixels.pixel_step
            green = pixels.data[at + pixels.channel_step]
            block[RED] = _against_green(pixels.data[at], green)
            block[BLUE] = _against_green(pixels.data[at + 2 * pixels.channel_step], green)
            block[BRIGHTNESS] = brightness / (4 * 255 * FRAME_SCALE)
            block[INSIDE] = 1.0
            if not (-0.5 <= column <= pixels.width - 0.5 and -0.5 <= row <= pixels.height - 0.5):
                for channel in range(N_INPUTS):
                    block[channel] = 0.0


@inner
def _correct(candidate: Doubles, place: Floats, frame: complex, handedness: float) -> None:
    """By the outputs at the middle of its patch."""
    across = smaller(larger(place[layers.X], -_MOST_OFFSET), _MOST_OFFSET)
    down = smaller(larger(place[layers.Y], -_MOST_OFFSET), _MOST_OFFSET)
    offset = frame * complex(handedness * across, down)
    candidate[base.LOGIT] = place[layers.LOGIT]
    candidate[base.X] += offset.real
    candidate[base.Y] += offset.imag
    candidate[base.SIZE] *= size_ratio(place)
    candidate[base.ROLL] += handedness * roll_at(place)


@kernel(
    types.intp, types.intp, array(types.float32, 3), types.complex128, types.float64, array(types.float64)
)
def _look(
    layers_address: int,
    memory_address: int,
    patch: np.ndarray,
    frame: complex,
    handedness: float,
    candidate: np.ndarray,
) -> None:
    """Correct a row of a table of candidates, whose size and roll are `frame`. A mirrored patch has a handedness of -1.

    Requires a whole patch, and the memory for one.
    """
    network = struct_at(layers_address, _LAYERS)
    memory = struct_at(memory_address, _MEMORY)
    first = memory.maps[0]
    first.rows = first.columns = BLOCKS
    for y in range(BLOCKS):
        for at in range(0, BLOCKS * N_INPUTS, N_INPUTS):
            store(memory.row, at, load(span_of(patch), y * BLOCKS * N_INPUTS + at, F32x8))
        set_row(first, y, memory.row, N_INPUTS)
    last = run_trunk(network, memory)
    run_head(network, last.rows // 2, last.columns // 2, 1, memory.outputs, memory)
    _correct(span_of(candidate), memory.outputs, frame, handedness)
