"""What an environment tells about itself: a public spec for oracles, and the truth for analysis."""

from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Bool, Float

from hybrid_jax.core.components import Component, static
from hybrid_jax.maths.arrays import Array, Scalar

MAX_COUNT = 2**31 - 1


class Spec(Component):
    """An environment's public description. It also fixes what a policy is."""

    @property
    def work(self) -> int:
        """Roughly the arithmetic in one episode, from which the runner sizes its blocks."""
        return 1

    @property
    def max_episodes(self) -> int:
        """The most episodes whose counts are sure to fit 32 bits."""
        return MAX_COUNT

    @property
    def lockstep(self) -> bool:
        """Whether all trials do the same work in an episode, so that batching them pays."""
        return True

    @property
    def outline(self) -> tuple[object, ...]:
        """What a log's world must share with this one, for its trajectories to fit."""
        return type(self), jax.tree.structure(self)


class LinearSpec(Spec):
    """A bandit whose mean reward is linear in known features.

    A policy is a function from `features[d, arms]` to an arm. If `disjoint`, each arm has its own
    parameter and all see the same context, so a policy is given `features[d, 1]`.
    """

    n_arms: int = static()
    n_features: int = static()
    disjoint: bool = static(default=False)

    @property
    def work(self) -> int:
        return self.n_arms * self.n_features**2


class TabularSpec(Spec):
    """An MDP with numbered states and actions. A policy is a table `actions[step, state]`.

    Attributes:
        horizon: The most steps in an episode.
        reward_range: The least and the most that one step can pay.
        rewards: The mean rewards, if the agent knows them.
        stationary: Whether every step has the same model, so that steps pool their counts.
        has_endings: Whether an episode can end for good before its horizon.
        discount: If given, plans are discounted rather than staged, and a policy has one row.
        max_successors: If given, counts are sparse, with this many next states for each state.
        terminal: The states in which nothing more can happen, if the agent knows them.
    """

    n_states: int = static()
    n_actions: int = static()
    horizon: int = static()
    reward_range: tuple[Scalar, Scalar] = (0.0, 1.0)
    rewards: Float[Array, "stages states actions"] | None = None
    stationary: bool = static(default=False)
    has_endings: bool = static(default=False)
    discount: float | None = static(default=None)
    max_successors: int | None = static(default=None)
    terminal: Bool[Array, "states"] | None = None

    @property
    def n_stages(self) -> int:
        return 1 if self.stationary else self.horizon

    @property
    def work(self) -> int:
        sweeps = self.horizon if self.discount is None else 10
        return sweeps * self.n_states * self.n_actions * (self.max_successors or self.n_states)

    @property
    def max_episodes(self) -> int:
        return MAX_COUNT // (self.horizon if self.stationary else 1)

    @property
    def lockstep(self) -> bool:
        # A batched value iteration would sweep until its slowest trial had settled.
        return self.discount is None

    @property
    def outline(self) -> tuple[object, ...]:
        return TabularSpec, self.n_states, self.n_actions, self.horizon


class LinearTruth(NamedTuple):
    """A bandit as a table of equally likely contexts. A disjoint one has one column of features.

    If `sampled`, the contexts are only a sample of those that episodes draw.
    """

    features: Float[np.ndarray, "contexts #arms d"]
    means: Float[np.ndarray, "contexts arms"]
    noise_variance: float
    sampled: bool = False


class TabularTruth(NamedTuple):
    """An MDP in full. A stationary one has one stage, and known rewards have no noise."""

    transitions: Float[np.ndarray, "stages states actions states"]
    rewards: Float[np.ndarray, "stages states actions"]
    start: Float[np.ndarray, "states"]
    action_values: Float[np.ndarray, "horizon states actions"]
    noise_variance: Float[np.ndarray, "states"]
