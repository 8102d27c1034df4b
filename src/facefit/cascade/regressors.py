"""What turns an expert's features into a step. A point's features are its projected descriptors, then x and y."""

from dataclasses import dataclass

import numpy as np

from facefit.errors import require
from facefit.schemes import Indices

POINT_OUTPUTS = 4  # of a network: the step in x and y, the occlusion logit, the logarithm of the error


def require_shape(array: np.ndarray, shape: tuple[int, ...], what: str) -> None:
    require(array.shape == shape, f"{what} has shape {array.shape}, not {shape}")


@dataclass(frozen=True, eq=False)
class Dense:
    """y = (x @ weights) * scale + bias, with int8 weights. A leading axis gives each point a layer of its own."""

    weights: np.ndarray
    scale: np.ndarray
    bias: np.ndarray

    def __post_init__(self) -> None:
        sound = self.weights.dtype == np.int8 and self.weights.ndim in (2, 3) and self.weights.size
        require(sound, "a layer's weights are not a matrix of int8")
        for vector in (self.scale, self.bias):
            require_shape(
                vector, self.weights.shape[:-2] + self.weights.shape[-1:], "a layer's bias or scale"
            )

    @classmethod
    def of(cls, weights: np.ndarray, bias: np.ndarray) -> "Dense":
        scale = np.maximum(np.abs(weights).max(axis=-2), 1e-20) / 127
        rounded = np.rint(weights / scale[..., None, :]).astype(np.int8)
        return cls(rounded, scale.astype(np.float32), np.reshape(bias, scale.shape).astype(np.float32))

    @property
    def matrix(self) -> np.ndarray:
        return self.weights * self.scale[..., None, :]


@dataclass(frozen=True, eq=False)
class Linear:
    """Block-diagonal: each group of points moves by its own features (HPR 7). One group of all is holistic."""

    groups: tuple[Indices, ...]
    layers: tuple[Dense, ...]

    def check(self, points: int, width: int) -> None:
        require(sorted(sum(self.groups, ())) == list(range(points)), "a regressor's parts miss some points")
        for group, layer in zip(self.groups, self.layers, strict=True):
            require_shape(layer.weights, (len(group) * width, len(group) * 2), "a linear regressor")


@dataclass(frozen=True, eq=False)
class Network:
    """A residual network over all points, beside a direct path from each point's own features.

    `output` gives, for each point, the POINT_OUTPUTS and a gate on its direct step; then the fit's logit.
    """

    hidden: Dense
    residual: Dense
    output: Dense
    direct: Dense

    @property
    def layers(self) -> tuple[Dense, ...]:
        return self.hidden, self.residual, self.output, self.direct

    def check(self, points: int, width: int) -> None:
        units = len(self.hidden.bias)
        outputs = points * (POINT_OUTPUTS + 1) + 1
        shapes = (points * width, units), (units, units), (units, outputs), (points, width, POINT_OUTPUTS)
        for layer, shape in zip(self.layers, shapes, strict=True):
            require_shape(layer.weights, shape, "a network's layer")


@dataclass(frozen=True, eq=False)
class Restart:
    """Jumps to a fixed shape in the prototype's frame: a view's own start (HPR, Fig. 2b)."""

    shape: np.ndarray

    def check(self, points: int, width: int) -> None:
        require_shape(self.shape, (points, 2), "a view's start")
