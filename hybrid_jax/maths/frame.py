"""Origins and units that follow the data. All of it works in NumPy and in JAX."""

from types import ModuleType
from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Bool, Float, Int

from hybrid_jax.maths.arrays import Array, namespace


def rounding(values: Array) -> Array:
    """How far a number may be from these and still be the same one: 0.1 + 0.2 is 0.3."""
    return abs(values) * float(np.finfo(values.dtype).eps) ** 0.875


class Frame(NamedTuple):
    """Standard scores, z = (x − origin)·gain, for each of n columns.

    A column that has never varied has no unit. Its score is 0 at its one value and 1 anywhere else,
    since no distance from there is known to be smaller than another.

    Attributes:
        gain: One over the unit, or 0 if there is none.
        slack: How far a value can be from the origin and need no unit. Infinite if there is one.

    >>> frame = Frame.blank(2, np).reaching(np.array([[0.3, 10.0], [0.1 + 0.2, 14.0]]), True)
    >>> frame.scores(np.array([[0.3, 12.0], [0.31, 2.0]]))
    array([[ 0. ,  0.5],
           [ 1. , -2. ]])
    """

    origin: Float[Array, "n"]
    gain: Float[Array, "n"]
    slack: Float[Array, "n"]

    @classmethod
    def blank(cls, n: int, xp: ModuleType) -> Self:
        return cls(xp.zeros(n), xp.zeros(n), xp.full(n, xp.inf))

    @property
    def unit(self) -> Float[Array, "n"]:
        """1 stands in where there is none."""
        return 1 / (self.gain + (self.gain == 0))

    def take(self, columns: object) -> Self:
        return type(self)(self.origin[columns], self.gain[columns], self.slack[columns])

    def scores(self, values: Float[Array, "*rows n"]) -> Float[Array, "*rows n"]:
        moved = values - self.origin
        return moved * self.gain + (abs(moved) > self.slack)

    def reaching(self, rows: Float[Array, "rows n"], is_blank: Bool[Array, ""]) -> Self:
        """With a unit for each column that these rows are the first to vary.

        Earlier rows have a score of 0 there, whatever the unit.
        """
        xp = namespace(self.origin, rows)
        origin = xp.where(is_blank, rows[0], self.origin)
        if xp is np:
            # A maximum down the rows is slow, and few columns need one.
            reach, open_ = np.zeros(len(origin)), np.flatnonzero(self.gain == 0)
            reach[open_] = abs(rows.T[open_] - origin[open_, None]).max(axis=1)
        else:
            reach = abs(rows - origin).max(axis=0)
        slack = rounding(origin) + xp.finfo(origin.dtype).tiny
        is_new = (self.gain == 0) & (reach > slack)
        gain = xp.where(is_new, 1 / xp.where(is_new, reach, 1), self.gain)
        return type(self)(origin, gain, xp.where(gain > 0, xp.inf, slack))

    def moved(
        self, mean: Float[Array, "n"], variance: Float[Array, "n"]
    ) -> tuple[Self, Float[Array, "n"], Float[Array, "n"]]:
        """The frame in which scores with these moments are standard, and the `shift` and `factor`
        that take a score there: (z − shift)·factor."""
        xp = namespace(self.origin, mean)
        origin = self.origin + mean * self.unit
        factor = 1 / xp.sqrt(xp.where((self.gain > 0) & (variance > 0), variance, 1))
        # The origin is rounded, so the shift is what it did move by.
        shift = (origin - self.origin) * self.gain
        return type(self)(origin, self.gain * factor, self.slack), shift, factor

    def towards(self, later: Self) -> tuple[Float[Array, "n"], Float[Array, "n"]]:
        """The `shift` and `factor` that take a score to a frame that came from this one."""
        return (later.origin - self.origin) * self.gain, later.unit**-1 * self.unit


def standard_scores(values: Float[np.ndarray, "n all"]) -> tuple[Int[np.ndarray, " d"], np.ndarray]:
    """The columns that vary, and their standard scores."""
    if not len(values):
        return np.arange(0), values[:, :0]
    moved = values - values[0]
    reach = abs(moved).max(axis=0)
    columns = np.flatnonzero(reach > rounding(values[0]))
    moved = moved[:, columns] / reach[columns]
    return columns, (moved - moved.mean(axis=0)) / moved.std(axis=0)
