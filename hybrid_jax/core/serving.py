"""What live learners, the audit and design ask of an oracle. Algorithm 1 needs none of it."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, Protocol, Self

import jax
import numpy as np
from jaxtyping import Float, Int

from hybrid_jax.core.components import Component
from hybrid_jax.core.spec import SpecT, StateT
from hybrid_jax.core.trajectory import Trajectory
from hybrid_jax.maths.arrays import Array, overlay

if TYPE_CHECKING:
    from hybrid_jax.core.agent import Agent


class Traits(NamedTuple):
    """The settings by which analysis foresees what an oracle will do.

    Attributes:
        samples: Whether it explores by a draw from its posterior, in place of a bonus.
        model: What an audit calls its model of the rewards.
        discount: The γ of the action values that it estimates.
    """

    beta: float | None = None
    bonus_cap: float | None = None
    ridge: float | None = None
    confidence: float = 0.95
    reward_range: tuple[float, float] | None = None
    samples: bool = False
    model: str = "linear"
    discount: float = 1.0


class Totals(Protocol):
    """All that a model has learned, as a pytree of sums over its rows."""

    @property
    def mark(self) -> Float[np.ndarray, ""]:
        """Equal in totals that can be added, since they sum the same features."""

    def placed(
        self, spec: Any, actions: Int[np.ndarray, " old"], inputs: Int[np.ndarray, " old"]
    ) -> Self:
        """For a larger spec, given the place there of each action, and each feature or state."""


class Term(NamedTuple):
    """Totals to add, with a weight, that are so many rows older than the newest term."""

    totals: Any
    weight: float
    age: int


class Servable(Component, Generic[SpecT, StateT]):
    """A base of `Oracle`. Every method has a default."""

    @property
    def is_scale_free(self) -> bool:
        """Whether it takes its units and origins from the data, and so needs no rescaling."""
        return False

    @property
    def traits(self) -> Traits:
        """By default its own `beta`, `bonus_cap`, `ridge`, `confidence` and `reward_range`."""
        return Traits(**{x: vars(self)[x] for x in Traits._fields[:5] if x in vars(self)})

    def doubts(self, spec: SpecT, state: StateT, sample: Trajectory) -> Iterator[str]:
        """Reasons why a live learner's bounds may not cover, given some of its rows in NumPy."""
        return iter(())

    def misfit(self, spec: SpecT, state: StateT, sample: Trajectory) -> Float[Array, "#actions"]:
        """How far a bandit's bounds must widen, for a pattern in these rows that it misses."""
        return np.zeros(1)

    def without_rows(self, spec: SpecT, state: StateT) -> StateT | None:
        """The state with any rows folded into sums, for a file. None if it needs the rows."""
        return state

    def totals(self, spec: SpecT, state: StateT) -> Totals | None:
        """What copies of a live learner merge by, in NumPy. With None, they merge by rows."""
        return None

    def with_totals(self, spec: SpecT, state: StateT, terms: Sequence[Term], n_rows: int) -> StateT:
        """With terms that add up to so many new rows. The first is the newest."""
        raise NotImplementedError

    def log_trust(self, spec: SpecT, state: StateT) -> Float[Array, ""] | None:
        """The fraction of its log that now counts, if the oracle learns that."""
        return None

    def step_work(self, spec: SpecT) -> int:
        """Roughly the arithmetic in one episode, by which an audit sizes its forecast."""
        return spec.work

    def enlarge_state(self: Any, spec: SpecT, state: StateT, larger: SpecT) -> StateT:
        """The state for a spec with more arms, features, states or actions, as a learner grows.

        By default each array is copied into the leading corner of its counterpart from `init`.
        """
        return jax.tree.map(overlay, self.init(larger), state)

    def numpy_agent(self, spec: SpecT) -> "Agent | None":
        """A live agent that needs no compiling, if this very class has one."""
        return None
