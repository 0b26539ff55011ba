"""An environment's public description, which also says how its family does things."""

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Float, PRNGKeyArray

from hybrid_jax.core.components import Component
from hybrid_jax.core.logs import Log
from hybrid_jax.core.policies import Context, Policy
from hybrid_jax.core.trajectory import Trajectory
from hybrid_jax.maths.arrays import Array

if TYPE_CHECKING:
    from hybrid_jax.core.environment import Environment
    from hybrid_jax.core.oracle import Oracle
    from hybrid_jax.core.recorded import StoredEpisodes

MAX_COUNT = 2**31 - 1


class Layout(NamedTuple):
    """What an array must be: its shape, and whether of "integers", "floats" or "booleans"."""

    shape: tuple[int, ...]
    kind: str


class Spec(Component):
    """All that an oracle may know of a world. It also fixes what a policy and a trajectory are.

    Whatever differs between families of models is a method here, so that the code above needs no
    switch. The defaults suffice to simulate a world of a new kind with an oracle of its own.

    >>> class QueueSpec(Spec):
    ...     arrival_rate: float
    >>> QueueSpec(0.5).default_oracle() is None
    True
    """

    @property
    def work(self) -> int:
        """Roughly the arithmetic in one episode, from which blocks of episodes are sized."""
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
        """What another world must share with this one, for its trajectories to fit."""
        return type(self), jax.tree.structure(self)

    def default_oracle(self) -> "Oracle | None":
        """The oracle that is used where none is given."""
        return None

    def greedy_oracle(self) -> "Oracle | None":
        """The oracle that `HybridQ` stands for. By default the default one, with no bonus."""
        default = self.default_oracle()
        return default and default.replace(beta=0.0, bonus_cap=0.0)

    def posterior_oracle(self, **settings: Any) -> "Oracle | None":
        """The oracle that `PosteriorSampling` stands for, given its settings."""
        return None

    def greedy_policy(self, scores: Callable[[Context], Array]) -> Policy:
        """The policy that takes the action with the highest score."""
        raise TypeError(f"an oracle for {type(self).__name__} must define `policy`")

    def stochastic_policy(self, chances: Callable[[Context], Array]) -> Policy:
        """The policy that takes each action with these probabilities."""
        raise TypeError(f"{type(self).__name__} must define `stochastic_policy` for this oracle")

    def apply_policy(self, policy: Policy, context: Context) -> Array:
        """What a policy does in a context: its actions, or their probabilities."""
        return policy

    def is_stochastic(self, policy: Policy) -> bool:
        """Whether a policy gives probabilities of actions."""
        return False

    def sample_policy(self, policy: Policy, key: PRNGKeyArray) -> Policy:
        """A deterministic policy, drawn from a stochastic one."""
        return policy

    def stored_episodes(self, log: Log, env: "Environment") -> "StoredEpisodes | None":
        """A real log as trajectories of `env`, or None if it is of another kind."""
        return None

    def split_episodes(self, steps: Trajectory) -> Iterator[Trajectory]:
        """A live learner's steps, in NumPy, as batches over [episodes, steps] for `update`."""
        yield steps.take(np.s_[:, None])

    def count_actions(self) -> int | None:
        """How many actions there are, if they are numbered."""
        return None

    def blank_context(self) -> Float[Array, "..."] | None:
        """Any context of the right shape."""
        return None

    def context_like(self, episode: Trajectory) -> Context:
        """A context in which an episode could have been played."""
        return None

    def action_layout(self) -> tuple[str, Layout] | None:
        """What a deterministic policy must be, in words, and what `apply_policy` then gives."""
        return None

    def trajectory_layout(self) -> dict[str, Layout]:
        """The arrays of one episode, by field."""
        return {}

    def trajectory_faults(self, episodes: Trajectory) -> Iterator[str]:
        """The ways in which episodes, in NumPy and over [episodes, steps], break the spec."""
        return iter(())
