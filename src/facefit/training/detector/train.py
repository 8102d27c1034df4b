"""Training a detector from boxes. Needs the `train` extra."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from facefit._native.gradients import BINS
from facefit.detection.convnet import ConvDetector
from facefit.detection.layers import COS, OUTPUTS, Convolution
from facefit.training.detector.batches import batches
from facefit.training.log import TrainingLog
from facefit.training.scenes import Scene
from facefit.training.solvers.descent import descend

_MEAN_CELL = 0.8  # the first layer starts centred on this
_OUTPUT_GAIN = 0.05
_FIRST_LOGIT = -4.0
_BOX_WEIGHTS = (0.3, 0.3, 1.5, 0.4, 0.4)  # in the loss, of the outputs after the logit


@dataclass(frozen=True)
class DetectorRecipe:
    """How a scan is trained.

    Attributes:
        layers: the side, the outputs and the stride of each convolution but the last.
        gives_roll: whether it finds objects at up to a quarter turn, and tells their roll.
        turns_freely: whether it finds objects at any roll in one scan. The fit then finds the heading.
    """

    steps: int
    mirror: bool
    layers: tuple[tuple[int, int, int], ...] = (
        (3, 16, 1),
        (3, 32, 2),
        (3, 32, 1),
        (3, 32, 1),
        (3, 32, 1),
        (1, 64, 1),
    )
    gives_roll: bool = False
    turns_freely: bool = False
    rate: float = 3e-3
    decay: float = 0.05

    def train(self, scenes: Sequence[Scene], seed: int, log: TrainingLog) -> ConvDetector:
        random = np.random.default_rng(seed)
        untrained = self._initial(random)
        strides = tuple(layer.stride for layer in untrained.layers)
        stream: Iterator[Any] = log.track(
            batches(scenes, untrained, self.mirror, random), self.steps, "detector"
        )
        parameters = [(layer.weights, layer.bias) for layer in untrained.layers]
        by_muon = [(layer is not untrained.layers[-1], False) for layer in untrained.layers]
        loss = partial(_loss, strides)
        parameters = descend(loss, parameters, stream, self.steps, self.rate, self.decay, by_muon)
        pairs = zip(parameters, strides, strict=True)
        return replace(
            untrained, layers=tuple(Convolution(weights, bias, stride) for (weights, bias), stride in pairs)
        )

    def _initial(self, random: np.random.Generator) -> ConvDetector:
        layers = []
        n_inputs = BINS
        for side, n_outputs, stride in (*self.layers, (1, len(OUTPUTS) if self.gives_roll else COS, 1)):
            weights = random.normal(
                0, np.sqrt(2 / (side * side * n_inputs)), (side, side, n_inputs, n_outputs)
            )
            layers.append(Convolution(weights.astype(np.float32), np.zeros(n_outputs, np.float32), stride))
            n_inputs = n_outputs
        layers[0].bias[:] = -_MEAN_CELL * layers[0].weights.sum(axis=(0, 1, 2))
        layers[-1].weights[:] *= _OUTPUT_GAIN
        layers[-1].bias[OUTPUTS.index("logit")] = _FIRST_LOGIT
        return ConvDetector(tuple(layers), turns=1 if self.turns_freely else 2 if self.gives_roll else 4)


def forward(parameters: Any, strides: Sequence[int], cells: Any) -> Any:
    """From (n, rows, columns, 8) cells to the OUTPUTS."""
    values = cells
    for index, ((weights, bias), stride) in enumerate(zip(parameters, strides, strict=True)):
        if index:
            values = jax.nn.relu(values)
        if len(weights) == 1:  # several times quicker on a CPU than a 1×1 convolution
            values = values[:, ::stride, ::stride] @ weights[0, 0] + bias
        else:
            layout = ("NHWC", "HWIO", "NHWC")
            values = (
                jax.lax.conv_general_dilated(
                    values, weights, (stride, stride), [(1, 1)] * 2, dimension_numbers=layout
                )
                + bias
            )
    return values


def _loss(strides: Sequence[int], parameters: Any, batch: Any) -> Any:
    cells, positive, negative, target = batch
    outputs = forward(parameters, strides, cells)
    logit = outputs[..., 0]
    # A focal loss, which leaves the countless easy negatives out of the sum.
    missed = -jax.nn.log_sigmoid(logit) * jax.nn.sigmoid(-logit)
    imagined = -jax.nn.log_sigmoid(-logit) * jax.nn.sigmoid(logit)
    n_given = outputs.shape[-1] - 1
    misplaced = jnp.abs(outputs[..., 1:] - target[..., :n_given]) @ jnp.array(_BOX_WEIGHTS[:n_given])
    return (positive * (missed + misplaced) + negative * imagined).sum() / len(cells)
