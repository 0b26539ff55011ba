"""Some rows that a fit keeps, in arrays of a fixed size. It works in NumPy and in JAX."""

from types import ModuleType
from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Float, Int

from hybrid_jax.core.trajectory import Trajectory
from hybrid_jax.maths.arrays import Array, namespace, overlay, set_at


class Sample(NamedTuple):
    """The first `filled` places hold rows."""

    features: Float[Array, "size d"]
    arms: Int[Array, "size"]
    rewards: Float[Array, "size"]
    weights: Float[Array, "size"]
    filled: Int[Array, ""]

    @classmethod
    def empty(cls, size: int, d: int, xp: ModuleType) -> Self:
        arms, rewards, weights = (xp.zeros(size, kind) for kind in ("int32", float, float))
        return cls(xp.zeros((size, d)), arms, rewards, weights, xp.zeros((), "int32"))

    def emptied(self) -> Self:
        return self.empty(self.size, self.features.shape[1], namespace(self.rewards))

    @property
    def size(self) -> int:
        return len(self.rewards)

    @property
    def rows(self) -> tuple[Trajectory, Float[Array, "rows"]]:
        """With their weights. In JAX the empty places are padding. NumPy has no need of them."""
        xp = namespace(self.rewards)
        steps = Trajectory(*self[:3], xp.arange(self.size) < self.filled)
        held = np.s_[: self.filled] if xp is np else np.s_[:]
        return steps.take(held), self.weights[held]

    def including(self, steps: Trajectory, weights: Float[Array, "rows"] = None) -> Self:
        """With the valid steps or, if there is no room for all, with some spread evenly."""
        xp, seen = namespace(self.rewards, steps.reward), steps.valid.cumsum()
        taken = xp.minimum(seen[-1], self.size - self.filled)
        rank = xp.ceil(seen * taken.astype(float) / xp.maximum(seen[-1], 1)).astype("int32")
        places = xp.where(xp.diff(rank, prepend=0) > 0, self.filled + rank - 1, self.size)
        new = (*steps[:3], xp.ones(len(places)) if weights is None else weights)
        rows, arms, rewards, weights = map(set_at, self, [places] * len(new), new)
        return type(self)(rows, arms, rewards, weights, (self.filled + taken).astype("int32"))

    def enlarged(self, d: int) -> Self:
        zeros = namespace(self.rewards).zeros((self.size, d))
        return self._replace(features=overlay(zeros, self.features))
