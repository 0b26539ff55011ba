"""Imitating the log."""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
import optax
from jaxtyping import Float, PRNGKeyArray, UInt32

from hybrid_jax.core.policies import Greedy, Policy, Rule
from hybrid_jax.core.trajectory import Trajectory
from hybrid_jax.families.neural.buffer import ReplayBuffer
from hybrid_jax.families.neural.learning import NetworkOracle, Training
from hybrid_jax.families.neural.network import Params
from hybrid_jax.families.neural.scaling import Inputs
from hybrid_jax.families.neural.sizes import VectorSizes
from hybrid_jax.maths.arrays import Array


class CloningState(NamedTuple):
    training: Training
    inputs: Inputs
    replay: ReplayBuffer


class BehaviorCloning(NetworkOracle):
    """Takes the action that the log's policy most likely would. It ignores rewards and online
    episodes. With no log, it keeps to its random first weights.

    Args:
        hidden, network, learning_rate, optimizer, batch_size, offline_updates: As in `EnsembleQ`.
            The network's outputs are the logits of the actions.

    >>> BehaviorCloning(hidden=[64])
    BehaviorCloning(hidden=(64,))
    """

    @property
    def is_scale_free(self) -> bool:
        return True

    def init(self, spec: VectorSizes) -> CloningState:
        training = self._untrained(spec, 1, None)
        return CloningState(training, Inputs.blank(spec.n_features), ReplayBuffer.empty(spec, 0))

    def absorb(self, spec: VectorSizes, state: CloningState, steps: Trajectory) -> CloningState:
        replay = state.replay.add(steps, offline=True)
        return state._replace(inputs=state.inputs.including(steps), replay=replay)

    def start(self, spec: VectorSizes, state: CloningState, key: PRNGKeyArray) -> CloningState:
        def objective(_: Params, words: UInt32[Array, "batch"]) -> Callable[[Params], Array]:
            batch = state.replay.sample(words, log_share=1.0, n_steps=1, discount=1.0)

            def loss(params: Params) -> Float[Array, ""]:
                logits = self._outputs(spec, params, state.inputs, batch.observation)[0]
                taken = (batch.action == jnp.arange(spec.n_actions)[:, None]).astype(float)
                return optax.softmax_cross_entropy(logits, taken, axis=0).mean()

            return loss

        updates = self._offline_updates(state.replay.logged)
        training = self._trained(self._untrained(spec, 1, key), objective, updates)
        return state._replace(training=training)

    def update(self, spec: VectorSizes, state: CloningState, episode: Trajectory) -> CloningState:
        return state

    def policy(self, spec: VectorSizes, state: CloningState, rule: Rule) -> Policy:
        params = state.training.averaged
        return Greedy(lambda seen: self._outputs(spec, params, state.inputs, seen)[0])
