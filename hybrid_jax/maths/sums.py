"""Running sums that keep their small terms."""

import operator
from types import ModuleType
from typing import NamedTuple, Self

from jax import lax
from jaxtyping import Float

from hybrid_jax.maths.arrays import Array, add_at


class Sum(NamedTuple):
    """A sum in two parts, so that in float32 a term still counts after millions of others.

    Terms go to `recent`, which stays small because `settle` moves it to `settled` now and then.
    """

    settled: Array
    recent: Array

    @classmethod
    def zeros(cls, shape: tuple[int, ...], xp: ModuleType) -> Self:
        return cls(xp.zeros(shape), xp.zeros(shape))

    @property
    def value(self) -> Array:
        return self.settled + self.recent

    def add(self, terms: Array) -> Self:
        return self._replace(recent=self.recent + terms)

    def add_at(self, index: object, terms: Array) -> Self:
        return self._replace(recent=add_at(self.recent, index, terms))

    def settle(self) -> Self:
        """Knuth's two-sum: `recent` is left with exactly what the addition rounded away."""
        settled = self.value
        moved = settled - self.settled
        lost = (self.settled - (settled - moved)) + (self.recent - moved)
        return self._replace(settled=settled, recent=lost)


def running_total(terms: Float[Array, "n"]) -> Float[Array, "n"]:
    """The cumulative sum. Added up as a tree, its error grows with log n, and not with n."""
    return lax.associative_scan(operator.add, terms)
