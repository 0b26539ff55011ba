"""What Algorithm 1 asks of an environment, an oracle and a behavior.

Methods are pure functions for one trial. The runner adds `vmap` and `jit`.
"""

from abc import ABC, abstractmethod
from typing import Any, ClassVar, Literal, NamedTuple, Self

import jax
import jax.numpy as jnp
from jaxtyping import Bool, Float, Int, PRNGKeyArray, Shaped

from hybrid_jax.core.components import Component
from hybrid_jax.core.spec import LinearTruth, Spec, TabularTruth
from hybrid_jax.maths.arrays import Array

Rule = Literal["optimism", "uncertainty", "pessimism"]
Policy = Any  # a function or a table: the spec says which
State = Any  # an oracle's pytree of arrays
Draw = Any  # an environment's pytree of random numbers


class Trajectory(NamedTuple):
    """Steps of experience: one episode, or a stretch of a log with its episodes end to end.

    Attributes:
        observation: The state, or the features of the arm that was pulled.
        valid: False for padding, such as the steps after an ending.
        stage: The step's place in its episode. Bandits leave out this and the next two.
        terminated: Whether the step ended the episode for good. A time limit does not.
    """

    observation: Shaped[Array, "steps ..."]
    action: Int[Array, "steps"]
    reward: Float[Array, "steps"]
    valid: Bool[Array, "steps"]
    stage: Int[Array, "steps"] | Any = None
    next_observation: Int[Array, "steps"] | Any = None
    terminated: Bool[Array, "steps"] | Any = None

    @classmethod
    def pull(cls, features: Float[Array, "d"], arm: Int[Array, ""], reward: Array) -> Self:
        """The one step of a bandit episode."""
        return cls(features[None], arm[None], reward[None], jnp.ones(1, bool))


class Environment(Component, ABC):
    """A world to act in. Only its `spec` and its trajectories ever reach an oracle."""

    #: Whether `follow` gives behaviors the optimal action values, as `Boltzmann` needs.
    has_action_values: ClassVar[bool] = True

    @property
    @abstractmethod
    def spec(self) -> Any:
        """The public description, a `Spec`."""

    @abstractmethod
    def draw(self, key: PRNGKeyArray, episodes: int) -> Draw:
        """All the randomness of some episodes, along the first axis."""

    @abstractmethod
    def play(self, policy: Policy, draw: Draw) -> tuple[Trajectory, Float[Array, ""]]:
        """One episode under a policy, and its regret, which comes from means, not from noise."""

    @abstractmethod
    def follow(self, behavior: "Behavior", draw: Draw, key: PRNGKeyArray) -> Trajectory:
        """One episode of a log, with actions from `behavior.probabilities`."""

    @abstractmethod
    def gap(self, policy: Policy) -> Float[Array, ""]:
        """V* − V(policy)."""

    def instance(self, key: PRNGKeyArray) -> Self:
        """The world of one trial, for environments that draw a new one for each."""
        return self

    def truth(self) -> LinearTruth | TabularTruth:
        """The whole model in float64, for concentrability and design."""
        raise TypeError(f"env must be a linear or tabular model, and {type(self).__name__} is not")


class Oracle(Component, ABC):
    """Turns data into value estimates and uncertainties, and those into policies."""

    #: The kinds of spec that the oracle can learn.
    fits: ClassVar[tuple[type[Spec], ...]] = (Spec,)

    @abstractmethod
    def init(self, spec: Any) -> State:
        """The state before any data."""

    @abstractmethod
    def absorb(self, spec: Any, state: State, steps: Trajectory) -> State:
        """Add the valid steps of a stretch of log. `refresh` follows."""

    @abstractmethod
    def policy(self, spec: Any, state: State, rule: Rule) -> Policy:
        """The policy that maximises V̂ + Û (optimism), Û (uncertainty) or V̂ − Û (pessimism)."""

    def explore(
        self, spec: Any, state: State, rule: Rule, key: PRNGKeyArray
    ) -> tuple[Policy, State]:
        """The next episode's policy. Override it to use randomness, or to keep a warm start."""
        return self.policy(spec, state, rule), state

    def update(self, spec: Any, state: State, trajectory: Trajectory) -> State:
        """Add one online episode. Override it with something faster."""
        return self.refresh(spec, self.absorb(spec, state, trajectory))

    def refresh(self, spec: Any, state: State) -> State:
        """Rebuild whatever is derived from the statistics. Runs after every block of episodes."""
        return state

    def faults(self, spec: Any, state: State) -> dict[str, Bool[Array, ""]]:
        """Failures to raise, as flags by message. Read after every block of episodes."""
        return {}


class Behavior(Component, ABC):
    """The policy ρ that makes the log."""

    @abstractmethod
    def probabilities(
        self, action_values: Float[Array, "*places actions"]
    ) -> Float[Array, "*places actions"]:
        """ρ(action | place), given the optimal action values. Works in NumPy and in JAX."""

    @property
    def n_episodes(self) -> int | None:
        """The size of a log that already exists, which is then the default `n_offline`."""
        return None

    def prepare(self, env: Environment, episodes: int) -> "Behavior":
        """Check that so many episodes can be logged in `env`, and do any one-off work."""
        return self

    def collect(
        self, env: Environment, key: PRNGKeyArray, block: Int[Array, ""], episodes: int
    ) -> Trajectory:
        """One block of a trial's log, as arrays over [episodes, steps]."""
        world, choices = jax.random.split(jax.random.fold_in(key, block))
        follow = jax.vmap(lambda draw, key: env.follow(self, draw, key))
        return follow(env.draw(world, episodes), jax.random.split(choices, episodes))
