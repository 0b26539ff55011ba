"""Regret in MDPs that could have made a log."""

from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float, Int, PRNGKeyArray

from hybrid_jax.agents.compiled_agent import make_agent
from hybrid_jax.core.behaviors import Behavior
from hybrid_jax.core.environment import Environment
from hybrid_jax.core.oracle import Oracle
from hybrid_jax.core.policies import Policy
from hybrid_jax.core.spec import Spec
from hybrid_jax.core.trajectory import Trajectory
from hybrid_jax.core.wrappers import Wrapper
from hybrid_jax.maths.arrays import Array, lookup
from hybrid_jax.runner.run import run


class OneOf(Environment):
    """Models of the same size, stacked along a first axis. Each trial lives in one of them.

    Oracles are told the log's spec, since a drawn model's would give away its range of rewards.
    """

    models: Environment
    told: Spec

    def instance(self, key: PRNGKeyArray) -> Self:
        index = jax.random.randint(key, (), 0, len(jax.tree.leaves(self.models)[0]))
        return self.replace(models=jax.tree.map(lambda x: lookup(x, index)[None], self.models))

    @property
    def spec(self) -> Spec:
        return self.told

    def draw(self, key: PRNGKeyArray, episodes: int) -> object:
        return self._first.draw(key, episodes)

    def play(self, policy: Policy, draw: object) -> tuple[Trajectory, Float[Array, ""]]:
        return self._first.play(policy, draw)

    def follow(self, behavior: Behavior, draw: object, key: PRNGKeyArray) -> Trajectory:
        return self._first.follow(behavior, draw, key)

    def gap(self, policy: Policy) -> Float[Array, ""]:
        """Not measured: a forecast reads regret alone, and the gap would cost as much again."""
        return jnp.zeros(())

    @property
    def _first(self) -> Environment:
        return jax.tree.map(lambda stacked: stacked[0], self.models)


class Started(Wrapper):
    """An oracle that starts from a given state, so that no trial has to read the log again."""

    state: object

    def init(self, spec: Spec) -> object:
        return self.state


def regrets(
    models: list[Environment],
    oracle: Oracle,
    spec: Spec,
    log: Trajectory,
    checkpoints: Int[np.ndarray, " k"],
    **options: Any,
) -> Float[np.ndarray, "starts trials k"]:
    """Without the log and with it. `options` are those of `run`."""
    starts = []
    for batches in [], [log]:
        (agent := make_agent(oracle, spec)).learn(batches, offline=True)
        starts.append(Started(oracle, agent.state))
    env, marks = OneOf(jax.tree.map(lambda *x: np.stack(x), *models), spec), checkpoints.tolist()
    result = run(env, starts, n_online=marks[-1], checkpoints=marks, dtype="float64", **options)
    return result["regret"].isel(behavior=0, n_offline=0).to_numpy()
