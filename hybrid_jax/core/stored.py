"""Episodes that already exist, packed for a compiled program to read."""

from typing import Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Int

from hybrid_jax.core.components import Component, static
from hybrid_jax.core.trajectory import Trajectory
from hybrid_jax.data.log import Episodes, Label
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
        return cls(steps, np.pad(lengths, (1, 0)).cumsum(dtype="int32"), longest)

    @classmethod
    def of_log(cls, log: Episodes, steps: Trajectory, horizon: int) -> Self:
        """A real log's episodes, given its `steps` in the numbers of an environment."""
        if (longest := int(log.steps.max()) + 1) > horizon:
            raise ValueError(
                f"the log has an episode of {longest:,} steps, and the env's horizon is "
                f"{horizon:,}: raise the horizon, or cut the log with "
                f"log.take(log.steps < {horizon})"
            )
        return cls.of(steps, np.bincount(log.episodes), longest)

    def take(self, numbers: Int[Array, "episodes"]) -> Trajectory:
        """These episodes, over [episodes, steps]. A number past the last episode is all padding."""
        first, end = (jnp.take(self.edges, numbers + shift, mode="clip") for shift in (0, 1))
        rows = first[:, None] + jnp.arange(self.longest)
        steps = jax.tree.map(lambda part: jnp.take(part, rows, axis=0, mode="clip"), self.steps)
        return jax.tree.map(_widen, steps)._replace(
            reward=steps.reward.astype(float), valid=rows < end[:, None]
        )


def label_numbers(
    kind: str, labels: tuple[Label, ...], count: int, spare: bool = False
) -> Int[np.ndarray, "labels"]:
    """The env's number for each label: the label itself, or else its place in a full list."""
    strangers = [label for label in labels if isinstance(label, str) or not 0 <= label < count]
    if not strangers:
        return np.array(labels, "int32")
    if count - spare <= len(labels) <= count:
        return np.arange(len(labels), dtype="int32")
    raise ValueError(
        f"the log has the {kind} {strangers[0]!r} among its {len(labels):,}, but the env's {kind}s "
        f"are the numbers 0 to {count - 1}: map the labels to those numbers"
    )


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
