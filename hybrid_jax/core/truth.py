"""What analysis asks of a model that is known in full. No oracle ever sees it."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, ClassVar, Protocol, Self

import numpy as np
from jaxtyping import Float

from hybrid_jax.core.components import Component
from hybrid_jax.core.policies import Rule, Shortcut
from hybrid_jax.maths.arrays import Array
from hybrid_jax.maths.standardiser import rounding

if TYPE_CHECKING:
    from hybrid_jax.core.environment import Environment
    from hybrid_jax.core.oracle import Oracle

#: A number for each action in each place: a context, or a step and a state.
PerAction = Float[Array, "*places actions"]


class Coverage(Protocol):
    """What a log from one behavior shows of a model. Each method gives a concentrability."""

    def closed_form(self, policy: PerAction) -> Float[Array, ""]:
        """Its limit for a large log."""

    def classical(self, policy: PerAction) -> float:
        """The older, worst-case measure."""

    def monte_carlo(
        self, policy: PerAction, n_offline: int, trials: int | None, random: np.random.Generator
    ) -> float:
        """Its definition, from simulated logs."""


class Truth(Component, ABC):
    """A model in float64.

    Attributes:
        action_values: Q*. A policy's table of probabilities has the same shape.
    """

    action_values: PerAction

    #: The names of a table's axes.
    axes: ClassVar[tuple[str, ...]]

    @property
    def losses(self) -> PerAction:
        """V* − Q*. Weighted by a policy's occupancy, it sums to that policy's gap."""
        return self.action_values.max(axis=-1, keepdims=True) - self.action_values

    @property
    @abstractmethod
    def optimal_value(self) -> float:
        """V*."""

    @property
    @abstractmethod
    def design_work(self) -> int:
        """Roughly the arithmetic in one pass of `choices`."""

    @abstractmethod
    def occupancy(self, policy: PerAction) -> PerAction:
        """d: the probability that an episode has each place and action. Batch axes may lead."""

    @abstractmethod
    def coverage(self, behavior: PerAction) -> Coverage:
        """What a log from this behavior shows."""

    def bracket(self, behavior: PerAction, epsilon: float) -> tuple[float | None, float]:
        """The largest concentrability found among policies with a gap of at least ε, or None if
        there are no such policies, and a bound that no policy's can pass."""
        raise TypeError(f"{type(self).__name__} must define `bracket` for this analysis")

    @abstractmethod
    def choices(self, oracle: "Oracle") -> Any:
        """A `Surrogate`: a smooth stand-in for what the oracle would choose here."""

    @property
    def possible_rewards(self) -> tuple[float, float] | None:
        """The least and the most that a step can earn, if an oracle may be told a range."""
        return None

    def measurements(self) -> Iterator[Float[np.ndarray, "..."]]:
        """The values of each quantity that has a unit of its own, such as a feature."""
        yield self.action_values

    @property
    def fits_float32(self) -> bool:
        """Whether float32 keeps four digits of the differences within each of those."""
        sizes = ((abs(x).max(), np.ptp(x)) for x in self.measurements())
        return all(
            size == 0 or (1e-15 < size < 1e15 and not rounding(size) < spread < size / 500)
            for size, spread in sizes
        )

    def ranked(self) -> Self | None:
        """If actions are new in every episode, the same model with them sorted, best first."""
        return None


class Inspectable(Component):
    """A base of `Environment`: what analysis and the runner ask. Algorithm 1 needs none of it."""

    def truth(self) -> Truth:
        """The whole model in float64, for concentrability and design."""
        raise TypeError(f"env must be a linear or tabular model, and {type(self).__name__} is not")

    def shortcut(self, oracle: "Oracle", rule: Rule) -> Shortcut | None:
        """A quicker way for `run` to make this oracle's choices here, where those take long."""
        return None


class Posterior(Protocol):
    """The environments that could have made a log."""

    def central(self) -> "Environment":
        """The best guess."""

    def draw(self, random: np.random.Generator) -> "Environment":
        """One of them."""


def ratio(above: Array, below: Array) -> Array:
    """`above / below` for amounts that are at least 0, with 0/x = 0 even for x = 0."""
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        return np.where(above > 0, np.divide(above, below), 0.0)
