"""The gradient descent that both fits share."""

from collections.abc import Callable
from typing import Any, TypeVar

import jax
import optax
from jaxtyping import Array, Float

Parameters = TypeVar("Parameters")


def minimise(
    loss: Callable[[Parameters], Float[Array, ""]],
    start: Parameters,
    *,
    steps: int,
    learning_rate: float,
    non_negative: bool = False,
) -> Parameters:
    """Full-batch Adam, with a rate that decays to 0 so that the last step is also the best."""
    optimiser = optax.adam(optax.cosine_decay_schedule(learning_rate, steps))

    def step(_: int, carry: tuple[object, optax.OptState]) -> tuple[Any, optax.OptState]:
        parameters, state = carry
        updates, state = optimiser.update(jax.grad(loss)(parameters), state)
        parameters = optax.apply_updates(parameters, updates)
        if non_negative:
            parameters = optax.projections.projection_non_negative(parameters)
        return parameters, state

    first: Any = start
    return jax.lax.fori_loop(0, steps, step, (first, optimiser.init(first)))[0]
