"""Feedback that comes late, around any oracle."""

from abc import abstractmethod
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Int

from hybrid_jax.core.components import static
from hybrid_jax.core.layouts import MAX_COUNT
from hybrid_jax.core.spec import Spec
from hybrid_jax.core.trajectory import Trajectory
from hybrid_jax.core.wrappers import Wrapper, WrapperState
from hybrid_jax.maths.arrays import IN_RANGE, Array, lookup
from hybrid_jax.support import checks

DTYPES: dict[str, Any] = {"floats": float, "integers": "int32", "booleans": bool}


class Queue(NamedTuple):
    """How many episodes were played, and the latest of them in a ring."""

    played: Int[Array, ""]
    episodes: Trajectory


class Withholding(Wrapper[Spec]):
    """Holds online episodes back, and hands them to the inner oracle in order when they are due."""

    @property
    @abstractmethod
    def capacity(self) -> int:
        """The most episodes that wait at once, the newest included."""

    @abstractmethod
    def delivered(self, played: Int[Array, ""]) -> Int[Array, ""]:
        """How many of the episodes played have reached the inner oracle."""

    def init_own(self, spec: Spec) -> Queue | None:
        if self.capacity == 1:
            return None
        if not (layout := spec.trajectory_layout()):
            raise TypeError(f"{self} needs {type(spec).__name__} to define `trajectory_layout`")
        parts = {
            name: jnp.zeros((self.capacity, *shape), DTYPES[kind])
            for name, (shape, kind) in layout.items()
        }
        return Queue(jnp.int32(0), Trajectory(**parts))

    def without_rows(self, spec: Spec, state: Any) -> Any:
        return super().without_rows(spec, state) if state.own is None else None

    def update(self, spec: Spec, state: Any, trajectory: Trajectory) -> Any:
        if state.own is None:
            return super().update(spec, state, trajectory)
        played, waiting = state.own

        def store(ring: Array, new: Array) -> Array:
            kept = jnp.where(trajectory.valid, new.T, 0).T  # padding leaves no trace
            return ring.at[played % self.capacity].set(kept.astype(ring.dtype), **IN_RANGE)

        def deliver(number: Int[Array, ""], inner: object) -> object:
            episode = jax.tree.map(lambda ring: lookup(ring, number % self.capacity), waiting)
            return self.inner.update(spec, inner, episode)

        waiting = jax.tree.map(store, waiting, trajectory)
        due = self.delivered(played), self.delivered(played + 1)
        return WrapperState(lax.fori_loop(*due, deliver, state.inner), Queue(played + 1, waiting))


class Batched(Withholding):
    """An oracle that hears of its episodes a batch at a time, as with a nightly job.

    Args:
        inner: The oracle. It gets the log at once.
        size: The episodes in a batch. With 1 it is the inner oracle.

    >>> import hybrid_jax as hj
    >>> env = hj.LinearBandit([[[0.5], [1.0]]], theta=[1.0], noise=0)
    >>> hj.run(env, Batched(hj.LinUCB(beta=0), size=10), trials=1)["regret"].max().item()
    5.0
    """

    size: int = static(default=50)

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set(size=checks.integer("size", self.size, 1, MAX_COUNT))

    @property
    def capacity(self) -> int:
        return self.size

    def delivered(self, played: Int[Array, ""]) -> Int[Array, ""]:
        return played - played % self.size


class Delayed(Withholding):
    """An oracle that hears of each episode only after some more have been played.

    Args:
        inner: The oracle. It gets the log at once.
        episodes: The delay. With 0 it is the inner oracle.

    >>> import hybrid_jax as hj
    >>> env = hj.LinearBandit([[[0.5], [1.0]]], theta=[1.0], noise=0)
    >>> hj.run(env, Delayed(hj.LinUCB(beta=0), episodes=3), trials=1)["regret"].max().item()
    2.0
    """

    episodes: int = static(default=20)

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set(episodes=checks.integer("episodes", self.episodes, 0, MAX_COUNT - 1))

    @property
    def capacity(self) -> int:
        return self.episodes + 1

    def delivered(self, played: Int[Array, ""]) -> Int[Array, ""]:
        return jnp.maximum(played - self.episodes, 0)
