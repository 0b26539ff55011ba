"""How the context columns of a table become a feature vector."""

import math
import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, Self

import numpy as np
import pandas as pd
from jaxtyping import Float, Int

from hybrid_jax.core.checks import listing
from hybrid_jax.core.logs import Label
from hybrid_jax.data.labels import as_label
from hybrid_jax.data.tables.names import find
from hybrid_jax.data.tables.numbers import BOOLEANS

MAX_FEATURES = 1_000
FORMAT_VERSION = 1
UNSEEN = -1
ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d")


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
        if low == high:
            return cls(name, low)
        unit = max(-low, high)  # so that no square overflows
        shrunk = values / unit
        return cls(name, float(shrunk.mean()) * unit, float(shrunk.std()) * unit)

    def read(self, value: Any, row: int) -> float:
        try:
            number = float(value)
        except (TypeError, ValueError, OverflowError):
            number = BOOLEANS.get(str(value).strip().lower(), math.nan)
        if not math.isfinite(number):
            raise ValueError(f"context {self.name!r} of row {row} must be a number, not {value!r}")
        return number

    def read_all(self, values: np.ndarray) -> Float[np.ndarray, " n"]:
        if values.dtype.kind in "biuf" and np.isfinite(values).all():
            return values
        return np.array([self.read(value, row) for row, value in enumerate(values.tolist())])


@dataclass(frozen=True)
class Category:
    """A column with one 0/1 feature for each of its levels."""

    name: str
    levels: tuple[Label, ...]

    @cached_property
    def _codes(self) -> dict[Label, int]:
        # A level read from a file may come back as 3 or as "3".
        exact = {level: code for code, level in enumerate(self.levels)}
        return {_spelling(level): code for level, code in exact.items()} | exact

    def read(self, value: Any, row: int) -> int:
        if type(value) in (str, int) and value in self._codes:
            return self._codes[value]
        if not pd.api.types.is_scalar(value) or pd.isna(value) or not str(value).strip():
            raise ValueError(f"context {self.name!r} of row {row} must be a label, not {value!r}")
        return self._codes.get(value, self._codes.get(_spelling(value), UNSEEN))

    def read_all(self, values: np.ndarray) -> Int[np.ndarray, " n"]:
        # NumPy would list nanosecond times as integers.
        cells = (pd.Index(values) if values.dtype.kind == "M" else values).tolist()
        return np.array([self.read(value, row) for row, value in enumerate(cells)])


@dataclass(frozen=True)
class Encoding:
    """Features from context columns: an intercept, then the numbers, then one-hot categories.

    A category that the log never held is encoded as all zeros.

    >>> encoding = Encoding((Category("city", ("Lyon", "Oslo")), Number("age", 40.0, 10.0)))
    >>> encoding.names
    ('intercept', 'age', 'city=Lyon', 'city=Oslo')
    >>> encoding.encode([{"city": "Oslo", "age": 25}, {"city": "Rome", "age": 50}])
    array([[ 1. , -1.5,  0. ,  1. ],
           [ 1. ,  1. ,  0. ,  0. ]])
    """

    columns: tuple[Number | Category, ...]
    intercept: bool = True

    def __post_init__(self) -> None:
        if self.n_features > MAX_FEATURES:
            widest = max(self.categories, key=lambda column: len(column.levels), default=None)
            raise ValueError(
                f"the context makes {self.n_features:,} features, and the limit is {MAX_FEATURES:,}"
                + (f". {widest.name!r} alone makes {len(widest.levels):,}" if widest else "")
            )

    @cached_property
    def numbers(self) -> tuple[Number, ...]:
        return tuple(column for column in self.columns if isinstance(column, Number))

    @cached_property
    def categories(self) -> tuple[Category, ...]:
        return tuple(column for column in self.columns if isinstance(column, Category))

    @cached_property
    def names(self) -> tuple[str, ...]:
        """The name of each feature."""
        return (
            *(["intercept"] if self.intercept else []),
            *(column.name for column in self.numbers),
            *(f"{column.name}={level}" for column in self.categories for level in column.levels),
        )

    @property
    def n_features(self) -> int:
        return len(self.names)

    def encode(self, rows: object) -> Float[np.ndarray, "n d"]:
        """The features of new rows. Other columns than the context's are ignored.

        Args:
            rows: A data frame, a dict (one row, or a list for each column), a list of dicts,
                or an array whose columns are in the order of `columns`.
        """
        if isinstance(rows, Mapping | pd.Series):
            values = self._pick(rows)
            if not any(map(_is_sequence, values or dict(rows).values())):
                return self._encode_row(values, 0)
            n_rows = max(len(v) for v in values or dict(rows).values() if _is_sequence(v))
        elif isinstance(rows, pd.DataFrame):
            values, n_rows = self._pick(rows), len(rows)
        elif isinstance(rows, Sequence) and all(isinstance(row, Mapping) for row in rows):
            encoded = [self._encode_row(self._pick(row), i) for i, row in enumerate(rows)]
            return np.concatenate(encoded) if encoded else np.empty((0, self.n_features))
        else:
            table = np.atleast_2d(_as_array(rows))
            if table.shape[1:] != (len(self.columns),):
                raise ValueError(
                    f"contexts must have shape [rows, {len(self.columns)}], for the columns "
                    f"{listing(column.name for column in self.columns)}; "
                    f"got shape {list(np.shape(_as_array(rows)))}"
                )
            values, n_rows = list(table.T), len(table)
            if n_rows == 1:
                return self._encode_row(table[0].tolist(), 0)
        return self._encode_columns(values, n_rows)

    def expand(
        self, numbers: Float[np.ndarray, "n numbers"], codes: Int[np.ndarray, "n categories"]
    ) -> Float[np.ndarray, "n d"]:
        """The features of rows in compact form: raw numbers, and indices into each `levels`."""
        features = np.zeros((len(numbers), self.n_features))
        features[:, : self.intercept] = 1.0
        block = features[:, self.intercept : self.intercept + len(self.numbers)]
        np.subtract(numbers, [column.mean for column in self.numbers], out=block)
        block /= [column.scale for column in self.numbers]
        for column, code in zip(self.categories, codes.T, strict=True):
            seen = np.flatnonzero(code != UNSEEN)
            features[seen, self._starts[column.name] + code[seen].astype(np.intp)] = 1.0
        return features

    def to_dict(self) -> dict[str, Any]:
        """Plain values that `json` can write and `from_dict` can read."""
        columns = [
            {"name": column.name, "mean": column.mean, "scale": column.scale}
            if isinstance(column, Number)
            else {"name": column.name, "levels": list(column.levels)}
            for column in self.columns
        ]
        return {"version": FORMAT_VERSION, "intercept": self.intercept, "columns": columns}

    @classmethod
    def from_dict(cls, saved: Mapping[str, Any]) -> Self:
        try:
            if saved["version"] != FORMAT_VERSION:
                raise ValueError(f"its version is {saved['version']!r}, not {FORMAT_VERSION}")
            columns = tuple(
                Category(column["name"], tuple(as_label("levels", x) for x in column["levels"]))
                if "levels" in column
                else Number(column["name"], float(column["mean"]), float(column["scale"]))
                for column in saved["columns"]
            )
            return cls(columns, bool(saved["intercept"]))
        except (KeyError, TypeError, ValueError) as error:
            raise ValueError(f"cannot read the saved encoding: {error}") from None

    @cached_property
    def _starts(self) -> dict[str, int]:
        """The first feature of each column."""
        starts, start = {}, int(self.intercept)
        ordered: list[Number | Category] = [*self.numbers, *self.categories]
        for column in ordered:
            starts[column.name] = start
            start += len(column.levels) if isinstance(column, Category) else 1
        return starts

    def _pick(self, named: Any) -> list[Any]:
        try:
            return [named[column.name] for column in self.columns]
        except KeyError:
            keys = list(named.keys())
            return [named[keys[find(column.name, keys, "the context")]] for column in self.columns]

    def _encode_row(self, values: Iterable[object], row: int) -> Float[np.ndarray, "1 d"]:
        # Plain Python: on one row, each NumPy call would cost more than all the arithmetic.
        features = np.zeros(self.n_features)
        if self.intercept:
            features[0] = 1.0
        for column, value in zip(self.columns, values, strict=True):
            start = self._starts[column.name]
            if isinstance(column, Number):
                features[start] = (column.read(value, row) - column.mean) / column.scale
            elif (code := column.read(value, row)) != UNSEEN:
                features[start + code] = 1.0
        return features[None]

    def _encode_columns(self, values: Iterable[object], n_rows: int) -> Float[np.ndarray, "n d"]:
        read = {}
        for column, given in zip(self.columns, map(_as_array, values), strict=True):
            if given.shape != (n_rows,):
                raise ValueError(
                    f"context {column.name!r} must have shape [{n_rows}], not {list(given.shape)}"
                )
            read[column.name] = column.read_all(given)
        numbers = np.array([read[column.name] for column in self.numbers], dtype=np.float64)
        codes = np.array([read[column.name] for column in self.categories], dtype=np.intp)
        return self.expand(
            numbers.reshape(len(self.numbers), n_rows).T,
            codes.reshape(len(self.categories), n_rows).T,
        )


def _spelling(label: object) -> str:
    """One text for a label, whatever its type. A date equals its own midnight."""
    text = unicodedata.normalize("NFC", str(label).strip())
    return _instant(text) if ISO_DATE.match(text) else text


@lru_cache(MAX_FEATURES)  # rows repeat a few dates, and each is slow to parse
def _instant(text: str) -> str:
    try:
        return pd.to_datetime(text, utc=True, format="ISO8601").isoformat()
    except ValueError:
        return text


def _is_sequence(value: object) -> bool:
    return type(value) not in (str, float, int) and pd.api.types.is_list_like(value)


def _as_array(values: object) -> np.ndarray:
    return np.asarray(values, dtype=None if hasattr(values, "dtype") else object)
