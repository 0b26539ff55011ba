"""The two kinds of context column. Each reads a live cell by the rules of the log's cells."""

import math
from collections import defaultdict
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from jaxtyping import Float, Int

from hybrid_jax.data.labels import ADDRESS, MISSING, OTHER, Places, cell_label, loose_meanings
from hybrid_jax.data.log import Label
from hybrid_jax.data.values import as_number, is_missing
from hybrid_jax.support.checks import listing

UNSEEN = -1
# As `maths.standardiser.rounding`, which would make a reader wait for JAX.
ROUNDING = float(np.finfo(float).eps) ** 0.875


@dataclass(frozen=True)
class Number:
    """A column whose feature is (value − mean) / scale."""

    name: str
    mean: float = 0.0
    scale: float = 1.0

    @classmethod
    def fit(cls, name: str, values: Float[np.ndarray, " n"]) -> Self:
        """Mean 0 and variance 1 on `values`. A constant column is only centred."""
        low, high = float(values.min()), float(values.max())
        if high - low <= ROUNDING * abs(low):
            return cls(name, low)
        unit = max(-low, high)  # so that no square overflows
        shrunk = values / unit
        return cls(name, float(shrunk.mean()) * unit, float(shrunk.std()) * unit)

    @cached_property
    def tolerance(self) -> float:
        """In a column that was only centred, a smaller feature is rounding, and stands for 0."""
        return ROUNDING * abs(self.mean) if self.scale == 1 else 0.0

    def read(self, value: Any, row: int, decimal: str = ".", is_stated: bool = False) -> float:
        number = value if type(value) is float else from_text(value, decimal, is_stated)
        if not math.isfinite(number):
            raise ValueError(f"context {self.name!r} of row {row} must be a number, not {value!r}")
        return number

    def filled(self, value: Any) -> Any:
        return self.mean if is_missing(value, among_numbers=True) else value

    def read_all(self, values: np.ndarray, *notation: Any) -> Float[np.ndarray, " n"]:
        if values.dtype.kind in "biuf" and np.isfinite(values).all():
            return values
        return np.array([self.read(x, row, *notation) for row, x in enumerate(_cells(values))])


@dataclass(frozen=True)
class Category:
    """A column with one 0/1 feature for each of its levels.

    Attributes:
        is_pooled: Whether the level `OTHER` stands for all that are not listed.
        is_exact: Whether another spelling is another level, as it is to Vowpal Wabbit.

    >>> Category("postcode", ("01234", "Paris")).read_all(np.array([1234, " PARIS", "Rome"]))
    array([ 0,  1, -1])
    """

    name: str
    levels: tuple[Label, ...]
    is_pooled: bool = field(default=False, repr=False)
    is_exact: bool = field(default=False, repr=False)

    def read(self, value: Any, row: int) -> int:
        if type(value) in (str, int) and value in self._places:
            return self._places[value]
        label = None if is_missing(value) else cell_label(f"context {self.name!r}", value)
        if (code := self._places[label]) != UNSEEN:
            return code
        if label is None or isinstance(value, list | dict | np.ndarray):
            raise ValueError(f"context {self.name!r} of row {row} must be a label, not {value!r}")
        meanings = () if self.is_exact else loose_meanings(label)
        if len(codes := self._loose.get(meanings, [])) == 1:
            return codes[0]
        # 03/04/2024 may be either of two days, and so matches neither for sure.
        codes = codes or self._loose.get((*meanings, "perhaps"), [])
        if codes := codes or [code for each in meanings for code in self._loose.get((each,), ())]:
            raise ValueError(
                f"context {self.name!r} of row {row} is {value!r}, which may or may not mean "
                f"{listing(self.levels[code] for code in codes)}: spell it as the log does"
            )
        return self._places[OTHER] if self.is_pooled else UNSEEN

    def filled(self, value: Any) -> Any:
        is_level = isinstance(value, str) and value in self._places
        return MISSING if is_missing(value) and not is_level else value

    def read_all(self, values: np.ndarray, *notation: Any) -> Int[np.ndarray, " n"]:
        return np.array([self.read(value, row) for row, value in enumerate(_cells(values))])

    def new_levels(self, values: np.ndarray, most: int) -> list[Label]:
        """The first so many values that are no level yet, in one spelling each.

        An e-mail address never becomes one, since levels are saved with a learner.
        """
        found: dict[object, Label] = {}
        for row, value in enumerate(_cells(values)):
            is_new = len(found) < most and self.read(value, row) == UNSEEN
            if is_new and not ADDRESS.search(str(label := cell_label(self.name, value))):
                found.setdefault(label if self.is_exact else loose_meanings(label), label)
        return list(found.values())

    @cached_property
    def _places(self) -> Places:
        return Places(self.levels)

    @cached_property
    def _loose(self) -> dict[tuple[Any, ...], list[int]]:
        codes = defaultdict(list)
        for code, meanings in enumerate(map(loose_meanings, self.levels)):
            codes[meanings].append(code)
            for meaning in meanings if len(meanings) > 1 else ():
                codes[meaning, "perhaps"].append(code)
        return dict(codes)


def from_text(cell: Any, decimal: str, is_stated: bool = False) -> float:
    """A number as a log's cell is read, or with a decimal point where that has one meaning."""
    number = as_number(
        cell.item() if getattr(cell, "shape", None) == () else cell, decimal, is_stated
    )
    return as_number(cell, decimal) if is_stated and math.isinf(number) else number


def _cells(values: np.ndarray) -> list[Any]:
    # NumPy would list nanosecond times as integers.
    return (pd.Index(values) if values.dtype.kind in "mM" else values).tolist()
