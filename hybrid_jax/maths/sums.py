"""Running sums that keep their small terms."""

from typing import Any, NamedTuple, Self

from hybrid_jax.maths.arrays import Array, add_at


class Sum(NamedTuple):
    """A sum in two parts, so that in float32 a term still counts after millions of others.

    Terms go to `recent`, which stays small because `settle` moves it to `settled` now and then.
    """

    settled: Array
    recent: Array

    @classmethod
    def zeros(cls, shape: tuple[int, ...], xp: Any) -> Self:
        return cls(xp.zeros(shape), xp.zeros(shape))

    @property
    def value(self) -> Array:
        return self.settled + self.recent

    def add(self, terms: Array) -> Self:
        return self._replace(recent=self.recent + terms)

    def add_at(self, index: Any, terms: Array) -> Self:
        return self._replace(recent=add_at(self.recent, index, terms))

    def settle(self) -> Self:
        """Knuth's two-sum: `recent` is left with exactly what the addition rounded away."""
        settled = self.value
        moved = settled - self.settled
        lost = (self.settled - (settled - moved)) + (self.recent - moved)
        return self._replace(settled=settled, recent=lost)
