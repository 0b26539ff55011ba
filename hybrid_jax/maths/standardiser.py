"""Origins and units that follow the data. All of it works in NumPy and in JAX."""

from types import ModuleType
from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Bool, Float, Int

from hybrid_jax.maths.arrays import Array, namespace


def rounding(values: Array) -> Array:
    """How far a number may be from these and still be the same one: 0.1 + 0.2 is 0.3."""
    return abs(values) * float(np.finfo(values.dtype).eps) ** 0.875


class Standardiser(NamedTuple):
    """Standard scores, z = (x − origin)·inverse_std, for each of n columns.

    A column that has never varied has no unit. Its score is 0 at its one value and 1 anywhere else,
    since no distance from there is known to be smaller than another.

    Attributes:
        inverse_std: One over the standard deviation, or 0 if the column has never varied.
        tolerance: How far a value can be from the origin and need no unit. Infinite if there is
            one.

    >>> rows = np.array([[0.3, 10.0], [0.1 + 0.2, 14.0]])
    >>> own = Standardiser.blank(2, np).reaching(rows, True)
    >>> own.scores(np.array([[0.3, 12.0], [0.31, 2.0]]))
    array([[ 0. ,  0.5],
           [ 1. , -2. ]])
    """

    origin: Float[Array, "n"]
    inverse_std: Float[Array, "n"]
    tolerance: Float[Array, "n"]

    @classmethod
    def blank(cls, n: int, xp: ModuleType) -> Self:
        return cls(xp.zeros(n), xp.zeros(n), xp.full(n, xp.inf))

    @property
    def unit(self) -> Float[Array, "n"]:
        """1 stands in where there is none."""
        return 1 / (self.inverse_std + (self.inverse_std == 0))

    def take(self, columns: object) -> Self:
        return type(self)(self.origin[columns], self.inverse_std[columns], self.tolerance[columns])

    def scores(self, values: Float[Array, "*rows n"]) -> Float[Array, "*rows n"]:
        moved = values - self.origin
        return moved * self.inverse_std + (abs(moved) > self.tolerance)

    def reaching(self, rows: Float[Array, "rows n"], is_blank: Bool[Array, ""]) -> Self:
        """With a unit for each column that these rows are the first to vary.

        Earlier rows have a score of 0 there, whatever the unit.
        """
        xp = namespace(self.origin, rows)
        origin = xp.where(is_blank, rows[0], self.origin)
        if xp is np:
            # A maximum down the rows is slow, and few columns need one.
            reach, open_ = np.zeros(len(origin)), np.flatnonzero(self.inverse_std == 0)
            reach[open_] = abs(rows.T[open_] - origin[open_, None]).max(axis=1)
        else:
            reach = abs(rows - origin).max(axis=0)
        tolerance = rounding(origin) + xp.finfo(origin.dtype).tiny
        tolerance = xp.where(
            self.tolerance < xp.inf, xp.maximum(self.tolerance, tolerance), tolerance
        )
        is_new = (self.inverse_std == 0) & (reach > tolerance)
        inverse_std = xp.where(is_new, 1 / xp.where(is_new, reach, 1), self.inverse_std)
        return type(self)(origin, inverse_std, xp.where(inverse_std > 0, xp.inf, tolerance))

    def aligned_with(self, other: Self, is_blank: bool) -> Self:
        """With a unit for each column that the rows behind another would be the first to vary."""
        spread = other.unit * (other.inverse_std > 0)
        return self.reaching(np.stack([other.origin, other.origin + spread]), np.bool_(is_blank))

    def moved(
        self, mean: Float[Array, "n"], variance: Float[Array, "n"], is_lost: Array = False
    ) -> tuple[Self, Float[Array, "n"], Float[Array, "n"]]:
        """The one that makes scores with these moments standard, and the `shift` and `factor`
        that take a score there: (z − shift)·factor. A column that `is_lost` has never varied."""
        xp = namespace(self.origin, mean)
        origin = self.origin + mean * self.unit
        factor = 1 / xp.sqrt(xp.where((self.inverse_std > 0) & (variance > 0), variance, 1))
        factor = xp.where(is_lost, 0, factor)
        spread = 3 * xp.sqrt(abs(variance)) * self.unit + rounding(origin)
        # The origin is rounded, so the shift is what it did move by.
        shift = (origin - self.origin) * self.inverse_std
        tolerance = xp.where(is_lost, spread, self.tolerance)
        return type(self)(origin, self.inverse_std * factor, tolerance), shift, factor

    def towards(self, later: Self) -> tuple[Float[Array, "n"], Float[Array, "n"]]:
        """The `shift` and `factor` that take a score to one that came from this."""
        return (later.origin - self.origin) / self.unit, later.inverse_std * self.unit


def standard_scores(values: Float[np.ndarray, "n all"]) -> tuple[Int[np.ndarray, " d"], np.ndarray]:
    """The columns that vary, and their standard scores."""
    if not len(values):
        return np.arange(0), values[:, :0]
    moved = values - values[0]
    reach = abs(moved).max(axis=0)
    columns = np.flatnonzero(reach > rounding(values[0]))
    moved = moved[:, columns] / reach[columns]
    return columns, (moved - moved.mean(axis=0)) / moved.std(axis=0)
