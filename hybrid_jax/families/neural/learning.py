"""What the oracles with a network share: their settings, their state and their gradient steps."""

from collections.abc import Callable
from dataclasses import KW_ONLY
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import lax
from jaxtyping import Float, Int, PRNGKeyArray, UInt32

from hybrid_jax.core.components import static
from hybrid_jax.core.oracle import Faults, Oracle
from hybrid_jax.families.neural.buffer import ReplayBuffer
from hybrid_jax.families.neural.network import (
    Network,
    Params,
    as_network,
    as_optimizer,
    checked,
    perceptron,
)
from hybrid_jax.families.neural.scaling import Inputs
from hybrid_jax.families.neural.sizes import VectorSizes
from hybrid_jax.maths import threefry
from hybrid_jax.maths.arrays import Array
from hybrid_jax.maths.sampling import random_words
from hybrid_jax.support import checks

MAX_UPDATES, LEARNING_RATE = 10**8, 3e-3
# By default a log gets an update for each of its transitions, within these limits.
OFFLINE_UPDATES = 4000, 50_000
# The fraction of the way by which the averaged weights follow the trained ones, at each update.
FOLLOWING = 0.05

#: From the averaged weights and a random word for each row, to a batch's loss as a function.
Objective = Callable[[Params, UInt32[Array, "batch"]], Callable[[Params], Float[Array, ""]]]


class Training(NamedTuple):
    """Weights over [members, ...]. The `averaged` ones lag behind, and they are those that act."""

    params: Params
    averaged: Params
    optimizer: optax.OptState
    key: UInt32[Array, "words"]
    updates: Int[Array, ""]


class NetworkOracle(Oracle[VectorSizes, Any]):
    """Its state has the parts `training`, `inputs` and `replay`."""

    _: KW_ONLY
    hidden: tuple[int, ...] | None = static(default=None)
    network: Any = static(default=None)
    learning_rate: float | None = None
    optimizer: Any = static(default=None)
    batch_size: int = static(default=64)
    offline_updates: int | None = None

    fits = (VectorSizes,)

    def __post_init__(self) -> None:
        for own, setting in [("network", "hidden"), ("optimizer", "learning_rate")]:
            if vars(self)[own] is not None and vars(self)[setting] is not None:
                raise ValueError(f"{setting} is for the default {own}: give one or the other")
        if not isinstance(self.hidden, tuple | list | None):
            raise TypeError(
                f"hidden must list the layers' widths, as (64, 64), not {self.hidden!r}"
            )
        if self.hidden is not None:
            self._set(hidden=tuple(checks.integer("hidden", width, 1) for width in self.hidden))
        if self.network is not None:
            self._set(network=as_network(self.network))
        if self.optimizer is not None:
            self._set(optimizer=as_optimizer(self.optimizer))
        if (rate := self.learning_rate) is not None:
            self._set(learning_rate=checks.number("learning_rate", rate, 0, exclusive=True))
        if self.offline_updates is not None:
            self._set(offline_updates=count_of("offline_updates", self.offline_updates))
        self._set(batch_size=checks.integer("batch_size", self.batch_size, 1))

    def faults(self, spec: VectorSizes, state: Any) -> Faults:
        return state.replay.faults

    def without_rows(self, spec: VectorSizes, state: Any) -> Any:
        return state._replace(
            replay=ReplayBuffer.empty(spec, len(state.replay.rows.reward) - spec.log_steps)
        )

    def enlarge_state(self, spec: VectorSizes, state: Any, larger: VectorSizes) -> Any:
        return state._replace(replay=state.replay.with_room(larger))

    def _network(self, spec: VectorSizes) -> Network:
        # A first layer narrower than the observation would have to throw some of it away.
        width = min(max(spec.n_features, 32), 256)
        hidden = (width, width) if self.hidden is None else self.hidden
        return self.network or perceptron(hidden, spec.n_actions)

    def _optimizer(self) -> optax.GradientTransformation:
        rate = LEARNING_RATE if self.learning_rate is None else self.learning_rate
        return self.optimizer or optax.adam(rate)

    def _offline_updates(self, logged: Int[Array, ""]) -> Int[Array, ""]:
        usual = logged.clip(*OFFLINE_UPDATES)
        return (usual if self.offline_updates is None else self.offline_updates) * (logged > 0)

    def _untrained(self, spec: VectorSizes, members: int, key: PRNGKeyArray | None) -> Training:
        """With random weights, or with zeros if there is no key yet."""
        if key is None:
            checked(self._network(spec), spec)
            shapes = jax.eval_shape(lambda: self._untrained(spec, members, jax.random.key(0)))
            return jax.tree.map(jnp.zeros_like, shapes)
        keys = threefry.split(key, members + 1)
        params = jax.vmap(self._network(spec).init, (0, None))(keys[1:], spec.blank_context())
        words = random_words(keys[0], (2,))
        return Training(params, params, self._optimizer().init(params), words, jnp.int32(0))

    def _outputs(
        self,
        spec: VectorSizes,
        params: Params,
        inputs: Inputs,
        observations: Float[Array, "*rows d"],
    ) -> Float[Array, "members actions *rows"]:
        apply = self._network(spec).apply
        if observations.ndim > 1:
            apply = jax.vmap(apply, (None, 0), 1)  # a batch along the last axis vectorises best
        return jax.vmap(apply, (0, None))(params, inputs.scores(observations)).astype(float)

    def _trained(self, training: Training, objective: Objective, updates: Array) -> Training:
        key = jax.random.wrap_key_data(training.key, impl=threefry.NAME)

        def step(_: Array, own: Training) -> Training:
            words = random_words(threefry.fold_in(key, own.updates), (self.batch_size,))
            gradient = jax.grad(objective(own.averaged, words))(own.params)
            change, optimizer = self._optimizer().update(gradient, own.optimizer, own.params)
            params = optax.apply_updates(own.params, change)
            averaged = optax.incremental_update(params, own.averaged, FOLLOWING)
            return Training(params, averaged, optimizer, own.key, own.updates + 1)

        return lax.fori_loop(0, jnp.asarray(updates, "int32"), step, training)


def count_of(name: str, updates: Any) -> int:
    return updates if checks.is_traced(updates) else checks.integer(name, updates, 0, MAX_UPDATES)
