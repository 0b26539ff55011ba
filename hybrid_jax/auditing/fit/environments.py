"""Environments that could have made a log, as one environment in which each trial meets one of
them."""

from typing import Self

import jax
import jax.numpy as jnp
from jaxtyping import Float, PRNGKeyArray

from hybrid_jax.core.behaviors import Behavior
from hybrid_jax.core.components import static
from hybrid_jax.core.environment import Environment
from hybrid_jax.core.policies import Policy
from hybrid_jax.core.spec import Spec
from hybrid_jax.core.trajectory import Trajectory
from hybrid_jax.families.linear.environments.base import TableBandit, click
from hybrid_jax.families.linear.spec import LinearSpec
from hybrid_jax.maths.arrays import Array, lookup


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


class Modelled(TableBandit):
    """One table of contexts, and any number of tables of mean rewards."""

    offers: Float[Array, "contexts d #arms"]
    possible: Float[Array, "environments contexts arms"]
    noise: float
    told: LinearSpec
    is_clicks: bool = static()

    def __post_init__(self) -> None:
        self._tabulate(self.offers, self.possible[0], 1.0 if self.is_clicks else self.noise)

    def instance(self, key: PRNGKeyArray) -> Self:
        index = jax.random.randint(key, (), 0, len(self.possible))
        return self.replace(possible=lookup(self.possible, index)[None])

    @property
    def spec(self) -> LinearSpec:
        return self.told

    def pay(self, mean: Float[Array, ""], noise: Float[Array, ""]) -> Float[Array, ""]:
        return click(mean, noise) if self.is_clicks else mean + noise

    gap = OneOf.gap
