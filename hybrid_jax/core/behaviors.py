"""Policies that make a log."""

from abc import ABC, abstractmethod

import jax
import numpy as np
from jaxtyping import Int, PRNGKeyArray

from hybrid_jax.core.components import Component, static
from hybrid_jax.core.environment import Environment
from hybrid_jax.core.trajectory import Trajectory
from hybrid_jax.core.truth import PerAction
from hybrid_jax.maths import threefry
from hybrid_jax.maths.arrays import Array, materialise, namespace
from hybrid_jax.maths.choice import best
from hybrid_jax.support import checks


class Behavior(Component, ABC):
    """The policy ρ that makes the log.

    A subclass is a frozen dataclass and a pytree, and needs only `probabilities`.

    >>> class Worst(Behavior):
    ...     def probabilities(self, action_values):
    ...         worst = action_values == action_values.min(axis=-1, keepdims=True)
    ...         return worst / worst.sum(axis=-1, keepdims=True)
    >>> Worst().probabilities(np.array([2.0, 1.0]))
    array([0., 1.])
    """

    @abstractmethod
    def probabilities(self, action_values: PerAction) -> PerAction:
        """ρ(action | place), given the optimal action values. Works in NumPy and in JAX."""

    @property
    def n_episodes(self) -> int | None:
        """The size of a log that already exists, which is then the default `n_offline`."""
        return None

    @property
    def n_steps(self) -> int | None:
        """The steps of a log that already exists."""
        return None

    def prepare(self, env: Environment, episodes: int) -> "Behavior":
        """Check that so many episodes can be logged in `env`, and do any one-off work."""
        return self

    def collect(
        self, env: Environment, key: PRNGKeyArray, block: Int[Array, ""], episodes: int
    ) -> Trajectory:
        """One block of a trial's log, as arrays over [episodes, steps]."""
        environment, choices = threefry.split(threefry.fold_in(key, block))
        follow = jax.vmap(lambda draw, key: env.follow(self, draw, key))
        return follow(env.draw(environment, episodes), threefry.split(choices, episodes))


class Boltzmann(Behavior):
    """The paper's family of behaviors: ρ(a|s) ∝ exp(k·Q*(s, a)).

    Args:
        k: ∞ is the optimal policy (the first optimal action, if several tie), 0 is uniform, and a
            negative k prefers bad actions.

    >>> Boltzmann(np.log(3)).probabilities(np.array([0.0, 1.0])).round(2)
    array([0.25, 0.75])
    """

    k: float

    def __post_init__(self) -> None:
        self._set(k=checks.number("k", self.k, infinite=True))

    def prepare(self, env: Environment, episodes: int) -> Behavior:
        if not env.has_action_values and (checks.is_traced(self.k) or self.k != 0):
            raise TypeError(
                f"behavior {self} needs optimal action values, which {type(env).__name__} lacks: "
                "use k=0, a table of probabilities, a PoolMixture or a Demonstrator"
            )
        return self

    def probabilities(self, action_values: PerAction) -> PerAction:
        xp = namespace(action_values, self.k)
        # Unlike sign(k) and |k|, these have the right derivative at k = 0.
        sign, is_extreme = xp.where(self.k < 0, -1, 1), xp.isinf(self.k)
        preference = materialise(sign * action_values)
        strength = xp.where(is_extreme, 0, sign * self.k)
        top, first = best(preference)
        behind = top[..., None] - preference
        with np.errstate(over="ignore"):  # a product that overflows is a weight of 0
            weights = xp.exp(-strength * xp.where(behind < 0, 0, behind))
        greedy = xp.arange(action_values.shape[-1]) == first[..., None]
        return xp.where(is_extreme, greedy, weights / weights.sum(axis=-1, keepdims=True))


class ProbabilityTable(Behavior):
    """ρ written out. `run` takes a bare array too; wrap it to give it a name.

    Args:
        table: Probabilities over [contexts, arms] for a bandit, or [H, S, A] for an MDP. Leading
            axes may be left out, so [A] is the same everywhere and [S, A] at every step.
        name: Its label in results and plots.

    >>> ProbabilityTable([0.9, 0.1], name="mostly the first")
    mostly the first
    """

    table: PerAction
    name: str | None = static(default=None)

    def __post_init__(self) -> None:
        self._set(table=checks.probabilities("behavior", self.table))

    def __repr__(self) -> str:
        return super().__repr__() if self.name is None else str(self.name)

    def prepare(self, env: Environment, episodes: int) -> Behavior:
        # Names are for results. Left in, each would compile a program of its own.
        return self.replace(name=None)

    def probabilities(self, action_values: PerAction) -> PerAction:
        shape = action_values.shape
        if self.table.shape != shape[-self.table.ndim :]:
            raise ValueError(
                f"behavior must have shape {list(shape)} for this env, or its last axes, "
                f"not {list(self.table.shape)}"
            )
        return namespace(action_values, self.table).broadcast_to(self.table, shape)


class RankTable(ProbabilityTable):
    """ρ by the rank of an arm's mean: `table[0]` is the probability of the best arm of the episode.

    >>> RankTable([0.7, 0.2, 0.1]).probabilities(np.array([0.0, 5.0, 1.0]))
    array([0.1, 0.7, 0.2])
    """

    def probabilities(self, action_values: PerAction) -> PerAction:
        xp = namespace(action_values, self.table)
        ranks = xp.argsort(xp.argsort(-action_values, stable=True))
        return xp.take_along_axis(super().probabilities(action_values), ranks, axis=-1)
