"""Gradient descent in JAX, on a GPU where it finds one."""

from collections.abc import Callable, Iterable
from typing import Any

import jax
import numpy as np
import optax

_MOMENTUM = 0.9
_NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)
_ITERATIONS = 4
_ADAMS_STEP = 0.2  # the root mean square of one, at a rate of 1


def orthogonalised(matrix: Any) -> Any:
    """Muon's step (Jordan et al., 2024): a wide matrix, JAX's or PyTorch's, with its singular values near 1."""
    first, second, third = _NEWTON_SCHULZ
    matrix = matrix / ((matrix**2).sum() ** 0.5 + 1e-12)
    for _ in range(_ITERATIONS):
        square = matrix @ matrix.T
        matrix = first * matrix + (second * square + third * square @ square) @ matrix
    return matrix


def _muon_step(update: Any, _: Any) -> Any:
    """For weights whose last axis is the outputs'."""
    tall = update.reshape(-1, update.shape[-1])
    return _ADAMS_STEP * max(tall.shape) ** 0.5 * orthogonalised(tall.T).T.reshape(update.shape)


def descend(
    loss: Callable[[Any, Any], Any],
    parameters: Any,
    batches: Iterable[Any],
    steps: int,
    rate: float,
    decay: float,
    by_muon: Any = None,
) -> Any:
    """Take `steps` on a one-cycle schedule. Vectors, such as biases, do not decay.

    `by_muon` has the parameters' structure, and says which take Muon's steps. The others take Adam's.
    """
    warm = max(steps // 20, 1)
    schedule = optax.join_schedules(
        [optax.linear_schedule(rate / 25, rate, warm), optax.linear_schedule(rate, rate / 200, steps - warm)],
        [warm],
    )
    muon = optax.chain(optax.trace(_MOMENTUM, nesterov=True), optax.stateless_with_tree_map(_muon_step))
    by_muon = by_muon or jax.tree.map(lambda _: False, parameters)
    decays = jax.tree.map(lambda array: array.ndim > 1 and array.shape[-2] > 1, parameters)
    optimiser = optax.chain(
        optax.multi_transform({True: muon, False: optax.scale_by_adam(b2=0.99)}, by_muon),
        optax.add_decayed_weights(decay, decays),
        optax.scale_by_learning_rate(schedule),
    )

    def step(parameters: Any, state: Any, batch: Any) -> Any:
        updates, state = optimiser.update(jax.grad(loss)(parameters, batch), state, parameters)
        return optax.apply_updates(parameters, updates), state

    compiled = jax.jit(step, donate_argnums=(0, 1))
    parameters = jax.tree.map(jax.numpy.array, parameters)
    state = optimiser.init(parameters)
    for _, batch in zip(range(steps), batches, strict=False):
        # The last step ran while this batch was made; waiting for it keeps batches from piling up.
        parameters, state = compiled(jax.block_until_ready(parameters), state, batch)
    return jax.tree.map(np.array, parameters)
