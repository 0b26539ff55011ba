"""The two kinds of context column. Each reads a live cell by the rules of the log's cells."""

import math
import re
from collections import defaultdict
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from jaxtyping import Float, Int

from hybrid_jax.core.checks import listing
from hybrid_jax.core.logs import Label
from hybrid_jax.data.labels import MISSING, OTHER, readings
from hybrid_jax.data.tables import numbers

UNSEEN = -1
# As `maths.frame.rounding`, which would make a reader wait for JAX.
ROUNDING = float(np.finfo(float).eps) ** 0.875
PLAIN = {mark: re.compile(rf"[-+]?[0-9]+([{mark}][0-9]+)?") for mark in ".,"}


@dataclass(frozen=True)
class Number:
    """A column whose feature is (value − mean) / scale."""

    name: str
    mean: float = 0.0
    scale: float = 1.0

    @classmethod
    def fit(cls, name: str, values: Float[np.ndarray, " n"]) -> Self:
        """Mean 0 and variance 1 on `values`. A column that is constant but for rounding is only
        centred."""
        low, high = float(values.min()), float(values.max())
        if high - low <= ROUNDING * abs(low):
            return cls(name, low)
        unit = max(-low, high)  # so that no square overflows
        shrunk = values / unit
        return cls(name, float(shrunk.mean()) * unit, float(shrunk.std()) * unit)

    @cached_property
    def slack(self) -> float:
        """In a column that was only centred, a smaller feature is rounding, and stands for 0."""
        return ROUNDING * abs(self.mean) if self.scale == 1 else 0.0

    def read(self, value: Any, row: int, decimal: str = ".") -> float:
        try:
            number = from_text(value, decimal) if isinstance(value, str) else float(value)
        except (TypeError, ValueError, OverflowError):
            number = math.nan
        if not math.isfinite(number):
            raise ValueError(f"context {self.name!r} of row {row} must be a number, not {value!r}")
        return number

    def filled(self, value: Any) -> Any:
        return self.mean if is_missing_number(value) else value

    def read_all(self, values: np.ndarray, decimal: str = ".") -> Float[np.ndarray, " n"]:
        if values.dtype.kind in "biuf" and np.isfinite(values).all():
            return values
        return np.array([self.read(x, row, decimal) for row, x in enumerate(_cells(values))])


@dataclass(frozen=True)
class Category:
    """A column with one 0/1 feature for each of its levels.

    Attributes:
        is_pooled: Whether the level `OTHER` stands for all that are not listed.

    >>> Category("postcode", ("01234", "Paris")).read_all(np.array([1234, " PARIS", "Rome"]))
    array([ 0,  1, -1])
    """

    name: str
    levels: tuple[Label, ...]
    is_pooled: bool = field(default=False, repr=False)

    def read(self, value: Any, row: int, decimal: str = ".") -> int:
        if type(value) in (str, int) and value in self._exact:
            return self._exact[value]
        if not pd.api.types.is_scalar(value) or pd.isna(value) or not str(value).strip():
            raise ValueError(f"context {self.name!r} of row {row} must be a label, not {value!r}")
        for spelling in (value, str(value).strip(), _as_stored(value)):
            if spelling in self._exact:
                return self._exact[spelling]
        meanings = readings(value)
        if len(codes := self._loose.get(meanings, [])) == 1:
            return codes[0]
        # 03/04/2024 may be either of two days, and so matches neither for sure.
        codes = codes or self._loose.get((*meanings, "perhaps"), [])
        codes = codes or [code for each in meanings for code in self._loose.get((each,), ())]
        if codes:
            raise ValueError(
                f"context {self.name!r} of row {row} is {value!r}, which may or may not mean "
                f"{listing(self.levels[code] for code in codes)}: spell it as the log does"
            )
        return self._exact[OTHER] if self.is_pooled else UNSEEN

    def filled(self, value: Any) -> Any:
        return MISSING if _is_hole(value, ("", "nan")) else value

    def read_all(self, values: np.ndarray, decimal: str = ".") -> Int[np.ndarray, " n"]:
        return np.array([self.read(value, row) for row, value in enumerate(_cells(values))])

    def new_levels(self, values: np.ndarray, most: int) -> list[Label]:
        """The first so many values that are no level yet, in one spelling each."""
        found: dict[tuple[str, ...], Label] = {}
        for row, value in enumerate(_cells(values)):
            if len(found) < most and self.read(value, row) == UNSEEN:
                found.setdefault(readings(value), value if type(value) is int else str(value))
        return list(found.values())

    @cached_property
    def _exact(self) -> dict[Label, int]:
        # A level read from a file may come back as 3 or as "3".
        exact = {level: code for code, level in enumerate(self.levels)}
        return {str(level): code for level, code in exact.items()} | exact

    @cached_property
    def _loose(self) -> dict[tuple[str, ...], list[int]]:
        codes = defaultdict(list)
        for code, meanings in enumerate(map(readings, self.levels)):
            codes[meanings].append(code)
            for meaning in meanings if len(meanings) > 1 else ():
                codes[meaning, "perhaps"].append(code)
        return dict(codes)


def from_text(text: str, decimal: str) -> float:
    """A number as a log's cell is read, or with a decimal point where that has one meaning."""
    if PLAIN[decimal].fullmatch(text):  # spares most cells a query
        return float(text.replace(",", "."))
    if PLAIN["."].fullmatch(text) and not numbers.THOUSANDS.fullmatch(text):
        return float(text)
    return numbers.parse_number(text, decimal)


def is_missing_number(value: object) -> bool:
    return _is_hole(value, numbers.HOLES)


def _is_hole(value: object, spellings: tuple[str, ...]) -> bool:
    if isinstance(value, str):
        return value.strip().lower() in spellings
    return pd.api.types.is_scalar(value) and pd.isna(value)


def _as_stored(value: object) -> object:
    """How a Parquet file spells bytes, and a float32 that Python has since widened."""
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    is_narrow = isinstance(value, float) and abs(value) < 1e38 and float(np.float32(value)) == value
    return str(np.float32(value)) if is_narrow else value  # type: ignore[arg-type]


def _cells(values: np.ndarray) -> list[Any]:
    # NumPy would list nanosecond times as integers.
    return (pd.Index(values) if values.dtype.kind in "mM" else values).tolist()
