"""Some rows that an oracle keeps, in arrays of a fixed size. It works in NumPy and in JAX."""

from types import ModuleType
from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Bool, Float, Int

from hybrid_jax.core.trajectory import Trajectory
from hybrid_jax.maths.arrays import Array, namespace, overlay, set_at


class Sample(NamedTuple):
    """The first `filled` places hold rows."""

    features: Float[Array, "size d"]
    arms: Int[Array, "size"]
    rewards: Float[Array, "size"]
    is_logged: Bool[Array, "size"]
    filled: Int[Array, ""]

    @classmethod
    def empty(cls, size: int, d: int, xp: ModuleType) -> Self:
        arms, rewards, is_logged = (xp.zeros(size, kind) for kind in ("int32", float, bool))
        return cls(xp.zeros((size, d)), arms, rewards, is_logged, xp.zeros((), "int32"))

    @property
    def size(self) -> int:
        return len(self.rewards)

    @property
    def steps(self) -> Trajectory:
        """In JAX the empty places are padding. NumPy has no need of them."""
        xp = namespace(self.rewards)
        steps = Trajectory(
            self.features, self.arms, self.rewards, xp.arange(self.size) < self.filled
        )
        return steps.take(np.s_[: self.filled]) if xp is np else steps

    def including(self, steps: Trajectory, is_logged: bool) -> Self:
        """With the valid steps or, if there is no room for all, with some spread evenly."""
        xp, seen = namespace(self.rewards, steps.reward), steps.valid.cumsum()
        taken = xp.minimum(seen[-1], self.size - self.filled)
        rank = xp.ceil(seen * taken.astype(float) / xp.maximum(seen[-1], 1)).astype("int32")
        is_taken = xp.diff(rank, prepend=0) > 0
        places = xp.where(is_taken, self.filled + rank - 1, self.size)
        new = (*steps[:3], xp.full(len(places), is_logged))
        rows, arms, paid, flags = map(set_at, self, [places] * len(new), new)
        return type(self)(rows, arms, paid, flags, (self.filled + taken).astype("int32"))

    def enlarged(self, d: int) -> Self:
        zeros = namespace(self.rewards).zeros((self.size, d))
        return self._replace(features=overlay(zeros, self.features))
