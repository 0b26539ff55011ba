"""What the runner, live learners and `check_conformance` ask of a spec. All of it is optional."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple, Self

import jax
import numpy as np
from jaxtyping import Float

from hybrid_jax.core.components import Component
from hybrid_jax.core.policies import Context
from hybrid_jax.core.stored import StoredEpisodes
from hybrid_jax.core.trajectory import Trajectory
from hybrid_jax.data.log import Log
from hybrid_jax.maths.arrays import Array

if TYPE_CHECKING:
    from hybrid_jax.core.environment import Environment

MAX_COUNT = 2**31 - 1
# One trial's arithmetic in a block, which for a batch of trials takes a fraction of a second.
BLOCK_WORK = 1e8
# An episode of so much arithmetic gains nothing from a batch, so its trials run one at a time.
HEAVY_WORK = 1e6


class Layout(NamedTuple):
    """What an array must be: its shape, and whether of "integers", "floats" or "booleans"."""

    shape: tuple[int, ...]
    kind: str


class Runnable(Component):
    """A base of `Spec`: how large its work is, and the shapes of its contexts and trajectories."""

    @property
    def work(self) -> int:
        """Roughly the arithmetic in one episode, from which blocks of episodes are sized."""
        return 1

    @property
    def block_episodes(self) -> float:
        """The most online episodes in a block."""
        return BLOCK_WORK / self.work

    @property
    def episode_entries(self) -> int:
        """The numbers in one trajectory, if they are so many that they limit a block of the log."""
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
        """What another environment must share with this one, for its trajectories to fit."""
        return type(self), jax.tree.structure(self)

    def log_room(self, episodes: int, steps: int | None = None) -> int | None:
        """The steps to keep room for, if this family's oracles store a log of so many episodes.
        `steps` is its length, if it exists already."""
        return None

    def with_log_room(self, steps: int | None) -> Self:
        """The spec that `init` is given, for what `log_room` gave."""
        return self

    def stored_episodes(self, log: Log, env: "Environment") -> StoredEpisodes | None:
        """A real log as trajectories of `env`, or None if it is of another kind."""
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

    def split_episodes(self, steps: Trajectory) -> Iterator[Trajectory]:
        """A live learner's steps, in NumPy, as batches over [episodes, steps] for `update`."""
        yield steps.take(np.s_[:, None])
