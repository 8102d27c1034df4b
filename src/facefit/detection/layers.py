"""A stack of convolutions as data, and its kernels: a trunk over whole maps, then a head at some places."""

import math
from dataclasses import dataclass

import numpy as np

from facefit._native.conv import Map, PackedConvolution, convolve_row, map_bytes, row_floats, set_row
from facefit._native.jit import inner
from facefit._native.memory import Floats, Struct, aligned_zeros
from facefit._native.simd import LANES, F32x8, larger, load, smaller, store
from facefit._util.part import Part, require_shape
from facefit.errors import require

N_INPUTS = 8  # channels that the first layer reads
# The last layer's outputs: a logit; the offset to the centre; the logarithm of a ratio of sizes; and, if it has
# them, the direction of the object's x axis.
OUTPUTS = ("logit", "x", "y", "size", "cos", "sin")
LOGIT, X, Y, SIZE, COS, SIN = range(len(OUTPUTS))
PLACE = 8  # floats that the outputs at one place take
MOST_LOG_SIZE = 1.0

_MAX_CHANNELS = 1024
_MAX_LAYERS = 32


@dataclass(frozen=True, eq=False)
class Convolution(Part):
    """`weights` are (side, side, inputs, outputs), with a side of 1 or 3. Beyond its edges the input counts as zero."""

    weights: np.ndarray
    bias: np.ndarray
    stride: int = 1

    def __post_init__(self) -> None:
        require(self.weights.shape[:-2] in ((1, 1), (3, 3)), "a convolution must be 1×1 or 3×3")
        require_shape(self.bias, self.weights.shape[-1:], "a convolution's bias")
        require(type(self.stride) is int and self.stride in (1, 2), "a convolution's stride must be 1 or 2")


def check_layers(layers: tuple[Convolution, ...]) -> None:
    require(0 < len(layers) <= _MAX_LAYERS, f"a detector has 1 to {_MAX_LAYERS} layers")
    widths = [N_INPUTS, *(len(layer.bias) for layer in layers)]
    inputs = [layer.weights.shape[2] for layer in layers]
    is_whole_set = widths[-1] in (COS, len(OUTPUTS))
    require(inputs == widths[:-1] and is_whole_set, "the detector's layers do not fit together")
    require(layers[-1].stride == 1, "the detector's last layer has a stride")
    are_whole = all(0 < width <= _MAX_CHANNELS and width % LANES == 0 for width in widths[1:-1])
    require(are_whole, f"the detector's widths must be multiples of {LANES}, up to {_MAX_CHANNELS}")


@dataclass(frozen=True, eq=False)
class PackedLayers(Struct):
    trunk: tuple[PackedConvolution, ...]
    head: tuple[PackedConvolution, ...]  # of stride 1; all but the first are 1×1

    @classmethod
    def of(cls, layers: tuple[Convolution, ...]) -> "PackedLayers":
        """With a ReLU between them. Outputs that the last one lacks are 0."""
        *hidden, last = layers
        missing = (0, PLACE - len(last.bias))
        packed = [
            PackedConvolution.of(layer.weights, layer.bias, layer.stride, relu=True) for layer in hidden
        ]
        weights = np.pad(last.weights, [(0, 0)] * 3 + [missing])
        packed.append(PackedConvolution.of(weights, np.pad(last.bias, missing), 1, relu=False))
        spatial = [index for index, layer in enumerate(packed) if layer.side > 1]
        strided = [index + 1 for index, layer in enumerate(packed) if layer.stride > 1]
        split = max([0, *spatial, *strided])
        return cls(tuple(packed[:split]), tuple(packed[split:]))

    def needs(self, rows: int, columns: int) -> tuple[int, int, int]:
        """For an input of this size: the bytes of a map, the floats of a row, and the floats of all outputs."""
        n_bytes = map_bytes(rows, columns, N_INPUTS)
        n_floats = row_floats(columns, N_INPUTS)
        for layer in self.trunk + self.head:
            rows = -(-rows // layer.stride)
            columns = -(-columns // layer.stride)
            n_bytes = max(n_bytes, map_bytes(rows, columns, layer.n_outputs))
            n_floats = max(n_floats, row_floats(columns, layer.n_outputs))
        return n_bytes, n_floats, row_floats(rows * columns, PLACE)


@dataclass(frozen=True, eq=False)
class LayerMemory(Struct):
    maps: tuple[Map, ...]  # a layer reads one and writes the other; the input goes into the first
    row: Floats
    outputs: Floats

    @classmethod
    def allocate(cls, rows: int, n_bytes: int, n_floats: int, n_outputs: int) -> "LayerMemory":
        maps = tuple(Map.allocate(n_bytes, rows) for _ in range(2))
        return cls(maps, *(aligned_zeros(count + LANES, np.float32) for count in (n_floats, n_outputs)))


@inner
def run_trunk(layers: PackedLayers, memory: LayerMemory) -> Map:
    """From the first map, through the maps in turn. Gives the last. Requires the memory that `needs` asks for."""
    for index in range(len(layers.trunk)):
        layer = layers.trunk[index]
        source = memory.maps[index & 1]
        target = memory.maps[~index & 1]
        target.rows = (source.rows + layer.stride - 1) // layer.stride
        target.columns = (source.columns + layer.stride - 1) // layer.stride
        for y in range(target.rows):
            convolve_row(layer, source, y, 0, target.columns, memory.row)
            set_row(target, y, memory.row, layer.n_outputs)
    return memory.maps[len(layers.trunk) & 1]


@inner
def run_head(layers: PackedLayers, y: int, left: int, count: int, out: Floats, memory: LayerMemory) -> None:
    """The outputs at `count` places of row y, from the trunk's map. The other map holds the strip in between."""
    source = memory.maps[len(layers.trunk) & 1]
    strip = memory.maps[~len(layers.trunk) & 1]
    strip.rows = 1
    strip.columns = count
    convolve_row(layers.head[0], source, y, left, count, memory.row)
    for index in range(1, len(layers.head)):
        set_row(strip, 0, memory.row, layers.head[index].n_inputs)
        convolve_row(layers.head[index], strip, 0, 0, count, memory.row)
    for x in range(count):
        store(out, x * PLACE, load(memory.row, x * PLACE, F32x8))


@inner
def size_ratio(place: Floats) -> float:
    return math.exp(smaller(larger(place[SIZE], -MOST_LOG_SIZE), MOST_LOG_SIZE))


@inner
def roll_at(place: Floats) -> float:
    return math.atan2(float(place[SIN]), float(place[COS]))
