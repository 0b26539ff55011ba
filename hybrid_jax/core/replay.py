"""Episodes that already exist, kept compactly and read back a block at a time."""

from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float, Int, PRNGKeyArray

from hybrid_jax.core.components import Component, static
from hybrid_jax.core.protocols import Behavior, Environment, Trajectory
from hybrid_jax.maths.arrays import Array


class StoredEpisodes(Component):
    """Episodes end to end, with no padding, and whole numbers in the narrowest type that fits.

    Attributes:
        edges: Episode i holds the steps from `edges[i]` up to `edges[i + 1]`.
        longest: The steps that `take` pads an episode to.
    """

    steps: Trajectory
    edges: Int[Array, "episodes+1"]
    longest: int = static()

    @classmethod
    def of(cls, steps: Trajectory, lengths: Int[np.ndarray, "episodes"], longest: int) -> Self:
        return cls(steps, np.append(0, lengths).cumsum(dtype="int32"), longest)

    def take(self, numbers: Int[Array, "episodes"]) -> Trajectory:
        """These episodes, over [episodes, steps]. A number past the last episode is all padding."""
        first, end = (jnp.take(self.edges, numbers + shift, mode="clip") for shift in (0, 1))
        rows = first[:, None] + jnp.arange(self.longest)
        steps = jax.tree.map(lambda part: jnp.take(part, rows, axis=0, mode="clip"), self.steps)
        return jax.tree.map(_widen, steps)._replace(
            reward=steps.reward.astype(float), valid=rows < end[:, None]
        )


class Replay(Behavior):
    """A log read from stored episodes. All the trials of a batch read the one copy."""

    episodes: StoredEpisodes

    def order(self, key: PRNGKeyArray, places: Int[Array, "episodes"]) -> Int[Array, "episodes"]:
        """The stored episodes at these places of a trial's log. A trial has one key throughout."""
        return places

    def collect(
        self, env: Environment, key: PRNGKeyArray, block: Int[Array, ""], episodes: int
    ) -> Trajectory:
        return self.episodes.take(self.order(key, block * episodes + jnp.arange(episodes)))

    def probabilities(self, action_values: Float[Array, "*places actions"]) -> Any:
        raise TypeError("behavior is a set of stored episodes, and has no table of probabilities")


def narrow(values: np.ndarray) -> np.ndarray:
    """The same values in fewer bytes, if they are small whole numbers."""
    for dtype in (np.int8, np.int16) if values.dtype != bool else ():
        limits = np.iinfo(dtype)
        if limits.min <= values.min() and values.max() <= limits.max:
            small = values.astype(dtype)
            return small if (small == values).all() else values
    return values


def _widen(part: Array) -> Array:
    return part.astype("int32") if jnp.issubdtype(part.dtype, jnp.integer) else part
