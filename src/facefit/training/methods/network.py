"""One stage's network in JAX: the same arithmetic as the kernel's, with a loss and an export."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from facefit.cascade.regressors import POINT_OUTPUTS, Dense, Network
from facefit.cascade.stages import Expert
from facefit.training.solvers.adamw import descend
from facefit.training.solvers.ridge import principal_components

_DROPOUT = 0.1
_CENTRE, _SPREAD = 0.075, 0.04  # about a descriptor entry's mean and deviation


class Batch(NamedTuple):
    descriptors: np.ndarray  # (p, n, d)
    deformation: np.ndarray  # (n, p, 2)
    steps: np.ndarray  # (n, p, 2) to the truth
    step_weights: np.ndarray  # (n, p)
    hidden: np.ndarray  # (n, p)
    hidden_weights: np.ndarray  # (n, p)
    good: np.ndarray  # (n,)
    kept: np.ndarray  # (n, units) the dropout mask


class Shape(NamedTuple):
    """A network's widths. A critic does not move the points: it gives occlusion, error and score."""

    features: int
    units: int
    critic: bool = False


def dropout_mask(count: int, shape: Shape, random: np.random.Generator) -> np.ndarray:
    return (random.random((count, shape.units), np.float32) > _DROPOUT) / np.float32(1 - _DROPOUT)


def train_network(
    prototype: np.ndarray, shape: Shape, batches: Iterator[Batch], steps: int, random: np.random.Generator
) -> Expert:
    firsts = [jax.tree.map(np.array, next(batches)) for _ in range(4)]
    unit = float(
        np.mean([np.median(np.linalg.norm(batch.steps, axis=-1)[batch.step_weights > 0]) for batch in firsts])
    )
    parameters = _initial(np.concatenate([batch.descriptors for batch in firsts], axis=1), shape, random)
    loss = partial(_critic_loss if shape.critic else _step_loss, unit)
    parameters = descend(loss, parameters, chain(firsts, batches), steps, rate=2e-3, decay=0.15)
    return _exported(parameters, prototype, unit, shape.critic)


def _initial(descriptors: np.ndarray, shape: Shape, random: np.random.Generator) -> Any:
    points, width, outputs = len(descriptors), shape.features + 2, 2 + (not shape.critic)
    directions, mean, deviations = principal_components(descriptors, shape.features)
    projection = directions * _SPREAD / np.sqrt(deviations * deviations[..., :1])

    def layer(*size: int, gain: float) -> list[np.ndarray]:
        return [random.normal(0, gain / np.sqrt(size[-2]), size), np.zeros((*size[:-2], 1, size[-1]))]

    parameters = {
        "projection": [projection, 0.3 - (mean - _CENTRE) / _SPREAD @ projection],
        "hidden": layer(points * width, shape.units, gain=1.0),
        "residual": layer(shape.units, shape.units, gain=0.7),
        "output": layer(shape.units, points * outputs + 1, gain=0.05),
        "direct": layer(points, width, 2, gain=0.05),
    }
    return jax.tree.map(lambda array: array.astype(np.float32), parameters)


@jax.custom_vjp
def _product(inputs: Any, weights: Any) -> Any:
    """A matrix product whose gradient never transposes the large `inputs`: several times quicker on a CPU."""
    return inputs @ weights


def _product_gradients(saved: Any, upstream: Any) -> tuple[Any, Any]:
    inputs, weights = saved
    held = jax.lax.optimization_barrier
    return upstream @ held(weights.swapaxes(-1, -2)), held(held(upstream.swapaxes(-1, -2)) @ inputs).swapaxes(
        -1, -2
    )


_product.defvjp(lambda inputs, weights: (inputs @ weights, (inputs, weights)), _product_gradients)


def _forward(parameters: Any, batch: Batch) -> tuple[Any, Any, Any]:
    """What all points say of each, what each says of itself, and the score."""

    def apply(name: str, inputs: Any) -> Any:
        return _product(inputs, parameters[name][0]) + parameters[name][1]

    weights, bias = _plain_projection(parameters)
    local = jax.nn.relu(_product(batch.descriptors, weights) + bias)
    local = jnp.concatenate([local, batch.deformation.swapaxes(0, 1)], axis=-1)
    points, count, _ = local.shape
    hidden = jax.nn.relu(apply("hidden", local.swapaxes(0, 1).reshape(count, -1))) * batch.kept
    joint = apply("output", hidden + jax.nn.relu(apply("residual", hidden)))
    return joint[:, :-1].reshape(count, points, -1), apply("direct", local).swapaxes(0, 1), joint[:, -1]


def _plain_projection(parameters: Any) -> tuple[Any, Any]:
    """Learnt on standardised descriptors; folding that into the weights spares a pass over the batch."""
    weights, bias = parameters["projection"]
    return weights / _SPREAD, bias - weights.sum(axis=1, keepdims=True) * (_CENTRE / _SPREAD)


def _step_loss(unit: float, parameters: Any, batch: Batch) -> Any:
    joint, direct, _ = _forward(parameters, batch)
    steps = joint[..., :2] + jnp.clip(1 + joint[..., 2:], 0, 2) * direct
    return (jnp.sqrt(((steps - batch.steps / unit) ** 2).sum(axis=-1) + 1e-4) * batch.step_weights).mean()


def _critic_loss(unit: float, parameters: Any, batch: Batch) -> Any:
    joint, direct, score = _forward(parameters, batch)
    occlusion, log_error = jnp.moveaxis(joint + direct, -1, 0)
    distance = jnp.linalg.norm(batch.steps, axis=-1) / unit
    # The likelihood of an exponential distribution is greatest where it predicts the mean distance.
    error_loss = log_error + distance * jnp.exp(-log_error.clip(-4))
    occlusion_loss = jax.nn.softplus(occlusion) - batch.hidden * occlusion
    per_point = 0.5 * error_loss.clip(max=30) * batch.step_weights + 4 * occlusion_loss * batch.hidden_weights
    return per_point.mean() + 0.5 * (jax.nn.softplus(score) - batch.good * score).mean()


def _exported(parameters: Any, prototype: np.ndarray, unit: float, critic: bool) -> Expert:
    """Spread the outputs that were trained over the kernel's full set, in the prototype's units."""
    points = len(prototype)
    output, direct = (np.concatenate(parameters[name], axis=-2) for name in ("output", "direct"))  # bias last
    joint, own = (
        np.zeros((len(output), points, POINT_OUTPUTS + 1)),
        np.zeros((*direct.shape[:2], POINT_OUTPUTS)),
    )
    trained = output[:, :-1].reshape(len(output), points, -1)
    if critic:
        joint[..., 2:4], own[..., 2:] = trained, direct
        joint[-1, :, 3] += np.log(unit)
    else:
        joint[..., :2], joint[..., 4], own[..., :2] = (
            trained[..., :2] * unit,
            trained[..., 2],
            direct * unit,
        )
        joint[-1, :, 4] += 1
    output = np.column_stack([joint.reshape(len(joint), -1), output[:, -1] * critic])
    network = Network(
        Dense.of(*parameters["hidden"]),
        Dense.of(*parameters["residual"]),
        Dense.of(output[:-1], output[-1]),
        Dense.of(own[:, :-1], own[:, -1]),
    )
    weights, bias = _plain_projection(parameters)
    projection = Dense.of(weights, bias)
    # Descriptors are not centred, so rounding the weights would otherwise shift every output.
    shift = _CENTRE * (weights - projection.matrix).sum(axis=1)
    return Expert(prototype, replace(projection, bias=projection.bias + shift), network)


def recalibrated(
    expert: Expert, occlusion: tuple[float, float], error: float, score: tuple[float, float]
) -> Expert:
    """A critic with a slope and an offset on its occlusion and its score, and a factor on its error."""
    network, points = expert.regressor, len(expert.prototype)
    assert isinstance(network, Network)
    slopes, offsets = np.array(
        [[1, 1, occlusion[0], 1, 1], [0, 0, occlusion[1], np.log(error), 0]], np.float32
    )
    direct = replace(
        network.direct, scale=network.direct.scale * slopes[:4], bias=network.direct.bias * slopes[:4]
    )
    slopes, offsets = (
        np.append(np.tile(row, points), last).astype("f")
        for row, last in zip((slopes, offsets), score, strict=True)
    )
    output = replace(
        network.output, scale=network.output.scale * slopes, bias=network.output.bias * slopes + offsets
    )
    return replace(expert, regressor=replace(network, output=output, direct=direct))
