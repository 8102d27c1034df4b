"""Gradient descent in JAX, on a GPU where it finds one."""

from collections.abc import Callable, Iterable
from typing import Any

import jax
import numpy as np
import optax


def descend(
    loss: Callable[[Any, Any], Any],
    parameters: Any,
    batches: Iterable[Any],
    steps: int,
    rate: float,
    decay: float,
) -> Any:
    """Take `steps` of AdamW on a one-cycle schedule. Vectors, such as biases, do not decay."""
    warm = max(steps // 20, 1)
    schedule = optax.join_schedules(
        [optax.linear_schedule(rate / 25, rate, warm), optax.linear_schedule(rate, rate / 200, steps - warm)],
        [warm],
    )
    decays = jax.tree.map(lambda array: array.ndim > 1 and array.shape[-2] > 1, parameters)
    optimiser = optax.adamw(schedule, b2=0.99, weight_decay=decay, mask=decays)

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
