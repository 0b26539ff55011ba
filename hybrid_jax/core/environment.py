"""What Algorithm 1 asks of an environment. Methods are pure functions for one trial."""

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, ClassVar, Generic, NamedTuple, TypeVar

import jax
from jaxtyping import Float, Int, PRNGKeyArray

from hybrid_jax.core.policies import Policy
from hybrid_jax.core.spec import SpecT
from hybrid_jax.core.trajectory import Trajectory
from hybrid_jax.core.truth import Inspectable
from hybrid_jax.maths.arrays import Array

if TYPE_CHECKING:
    from hybrid_jax.core.behaviors import Behavior


DrawT = TypeVar("DrawT")

# Where a stochastic policy's gap is not worked out exactly, it is the mean over so many draws.
GAP_DRAWS = 64

Measures = dict[str, Float[Array, ""]]


class MeasureNames(NamedTuple):
    """The names of what a trial records.

    Attributes:
        of_episodes: Sums over the online episodes so far.
        of_policy: Measures of the pessimistic policy.
    """

    of_episodes: tuple[str, ...] = ("regret",)
    of_policy: tuple[str, ...] = ("gap",)

    @property
    def all(self) -> tuple[str, ...]:
        return self.of_episodes + self.of_policy


class Environment(Inspectable, ABC, Generic[SpecT, DrawT]):
    """An environment to act in. Only its `spec` and its trajectories ever reach an oracle.

    A subclass is a frozen dataclass and a pytree, whose fields are its constructor's arguments.
    This one has the opposite rewards from episode 1,500 on:

    >>> import jax.numpy as jnp
    >>> import hybrid_jax as hj
    >>> class Switch(hj.LinearBandit):
    ...     def at(self, episode):
    ...         return self.replace(theta=jnp.where(episode < 1500, self.theta, -self.theta))
    >>> Switch([[[1.0], [0.0]]], [2.0]).at(1500).means
    array([[-2.,  0.]])
    """

    #: Whether `follow` gives behaviors the optimal action values, as `Boltzmann` needs.
    has_action_values: ClassVar[bool] = True

    @property
    @abstractmethod
    def spec(self) -> SpecT:
        """The public description."""

    @abstractmethod
    def draw(self, key: PRNGKeyArray, episodes: int) -> DrawT:
        """All the randomness of some episodes: a pytree, with the episodes along its first axis."""

    @abstractmethod
    def play(self, policy: Policy, draw: DrawT) -> tuple[Trajectory, Float[Array, ""]]:
        """One episode under a policy, and its regret, which comes from means, not from noise."""

    @abstractmethod
    def follow(self, behavior: "Behavior", draw: DrawT, key: PRNGKeyArray) -> Trajectory:
        """One episode of a log, with actions from `behavior.probabilities`."""

    @abstractmethod
    def gap(self, policy: Policy) -> Float[Array, ""]:
        """V* − V(policy)."""

    def instance(self, key: PRNGKeyArray) -> "Environment":
        """The environment of one trial. Override it to draw a new one for each."""
        return self

    def at(self, episode: Int[Array, ""]) -> "Environment":
        """The environment of online episode 0, 1, …. Override it for one that changes.

        Its sizes must stay the same. The log comes from episode 0's environment, and the gap after
        t episodes is measured in t's.
        """
        return self

    def play_stochastic(
        self, policy: Policy, draw: DrawT, key: PRNGKeyArray
    ) -> tuple[Trajectory, Float[Array, ""]]:
        """`play`, for a policy that gives probabilities. By default it plays one draw from it."""
        return self.play(self.spec.sample_policy(policy, key), draw)

    def stochastic_gap(self, policy: Policy) -> Float[Array, ""]:
        """`gap`, for a policy that gives probabilities. By default the mean over 64 draws."""
        keys = jax.random.split(jax.random.key(0), GAP_DRAWS)
        return jax.lax.map(lambda key: self.gap(self.spec.sample_policy(policy, key)), keys).mean()

    @property
    def result_names(self) -> MeasureNames:
        """The keys that `measure_episode` and `measure_policy` give."""
        return MeasureNames()

    def measure_episode(self, episode: Trajectory, regret: Float[Array, ""]) -> Measures:
        """What an online episode adds to a trial's totals."""
        return {"regret": regret}

    def measure_policy(self, policy: Policy, key: PRNGKeyArray) -> Measures:
        """How good a final policy is. The key is the same throughout a trial."""
        is_stochastic = self.spec.is_stochastic(policy)
        return {"gap": self.stochastic_gap(policy) if is_stochastic else self.gap(policy)}
