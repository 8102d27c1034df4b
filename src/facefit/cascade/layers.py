"""A model's layers, and the two ways in which they read the points' features.

A point's features are its appearance (its projected descriptors), and then its deformation (x and y).
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from facefit._native.dense import MAX_WIDTH, NO_FLOOR, ROW, PackedLayer, dense, quantise_weights
from facefit._native.jit import inner
from facefit._native.memory import Floats, Struct
from facefit._native.simd import LANES, F32x16, fill, lane_sum, load, padded
from facefit._util.part import Part, require_shape
from facefit.cascade.workspace import Workspace
from facefit.errors import require

DEFORMATION = 2  # features a point


@dataclass(frozen=True, eq=False)
class Dense(Part):
    """y = (x @ weights) * scale + bias, with int8 weights. A leading axis gives each point a layer of its own."""

    weights: np.ndarray
    scale: np.ndarray
    bias: np.ndarray

    def __post_init__(self) -> None:
        is_matrix = self.weights.dtype == np.int8 and self.weights.ndim in (2, 3) and self.weights.size
        require(is_matrix, "a layer's weights are not a matrix of int8")
        require(self.n_outputs <= MAX_WIDTH, f"a layer has more than {MAX_WIDTH} outputs")
        for vector in (self.scale, self.bias):
            require_shape(vector, (*self.weights.shape[:-2], self.n_outputs), "a layer's bias or scale")

    @classmethod
    def of(cls, weights: np.ndarray, bias: np.ndarray) -> "Dense":
        """The layer nearest to these float weights."""
        rounded, scale = quantise_weights(weights)
        return cls(rounded, scale, np.reshape(bias, scale.shape).astype(np.float32))

    @property
    def n_outputs(self) -> int:
        return self.weights.shape[-1]

    @property
    def matrix(self) -> np.ndarray:
        return self.weights * self.scale[..., None, :]

    @cached_property
    def packed(self) -> PackedLayer:
        return PackedLayer.of(self.weights, self.scale, self.bias)


@dataclass(frozen=True, eq=False)
class JointLayer(Struct):
    """A layer over two inputs. They are rounded to bytes apart, as their ranges differ."""

    first: PackedLayer
    second: PackedLayer

    @classmethod
    def of(cls, layer: Dense, is_first: np.ndarray) -> "JointLayer":
        """`is_first` says which of the layer's inputs belong to the first."""
        return cls(
            *(PackedLayer.of(layer.weights[rows], layer.scale, layer.bias) for rows in (is_first, ~is_first))
        )

    @classmethod
    def over_points(cls, layer: Dense, width: int) -> "JointLayer":
        """For a layer over all points' features, `width` each: the appearance first, the deformation second."""
        return cls.of(layer, np.arange(len(layer.weights)) % width < width - DEFORMATION)


@inner
def apply_joint(
    layer: JointLayer, first: Floats, second: Floats, n_rows: int, out: Floats, floor: float, work: Workspace
) -> None:
    """Requires the workspace's spans of two rows."""
    dense(layer.first, first, n_rows, out, False, NO_FLOOR, work.room)
    dense(layer.second, second, n_rows, out, True, floor, work.room)


@dataclass(frozen=True, eq=False)
class LocalLayer(Struct):
    """A few outputs for each point, from its own features. It is too small to gain from bytes."""

    n_features: int  # of a point's appearance
    n_outputs: int
    appearance: Floats  # (points, outputs, features padded with zeros)
    rest: Floats  # (points, outputs, 3): the weights of x and y, and the bias

    @classmethod
    def of(cls, layer: Dense) -> "LocalLayer":
        weights = layer.matrix.swapaxes(1, 2)
        n_features = weights.shape[-1] - DEFORMATION
        appearance = np.zeros((*layer.bias.shape, padded(n_features)), np.float32)
        appearance[..., :n_features] = weights[..., :n_features]
        return cls(
            n_features, layer.n_outputs, appearance, np.dstack([weights[..., n_features:], layer.bias])
        )


@inner
def local_output(layer: LocalLayer, point: int, output: int, row: int, work: Workspace) -> float:
    """Requires the features in the workspace, as `extract` leaves them."""
    item = point * layer.n_outputs + output
    length = (layer.n_features + LANES - 1) // LANES * LANES
    products = fill(0.0, F32x16)
    for at in range(0, length, LANES):
        features = load(work.appearance, row * ROW + point * layer.n_features + at, F32x16)
        products += features * load(layer.appearance, item * length + at, F32x16)
    x = work.deformation[row * ROW + 2 * point]
    y = work.deformation[row * ROW + 2 * point + 1]
    return (
        lane_sum(products)
        + x * layer.rest[3 * item]
        + y * layer.rest[3 * item + 1]
        + layer.rest[3 * item + 2]
    )
