"""How the context columns of a table become a feature vector."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from jaxtyping import Float, Int

from hybrid_jax.core.checks import choice, listing, unmasked
from hybrid_jax.core.logs import Label
from hybrid_jax.data.context_columns import UNSEEN, Category, Number, is_missing_number
from hybrid_jax.data.labels import as_label
from hybrid_jax.data.live_rows import entries_or_holes, entry, is_one_row, is_sequence

MAX_FEATURES = 1_000
FORMAT_VERSION = 2


@dataclass(frozen=True)
class Encoding:
    """Features from context columns: an intercept, then the numbers, then one-hot categories.

    A category that it does not know is encoded as all zeros.

    Attributes:
        later: (column, level) for each level that came after the log. Their features come last.
        decimal: The decimal mark of numbers that are given as text.
        flagged: None if a missing value is an error. Otherwise a number that is missing counts as
            its mean, and the last `columns` are 0/1 flags of that, for each of the names here.
        is_sparse: Whether a number that is missing counts as 0 instead.

    >>> encoding = Encoding((Category("city", ("Lyon", "Oslo")), Number("age", 40.0, 10.0)))
    >>> encoding.names
    ('intercept', 'age', 'city=Lyon', 'city=Oslo')
    >>> encoding.encode([{"city": "Oslo", "age": 25}, {"city": "Rome", "age": 50}])
    array([[ 1. , -1.5,  0. ,  1. ],
           [ 1. ,  1. ,  0. ,  0. ]])
    """

    columns: tuple[Number | Category, ...]
    intercept: bool = True
    later: tuple[tuple[str, Label], ...] = field(default=(), repr=False)
    decimal: str = field(default=".", repr=False, compare=False)
    flagged: tuple[str, ...] | None = field(default=None, repr=False)
    is_sparse: bool = field(default=False, repr=False)

    def __post_init__(self) -> None:
        if self.n_features > MAX_FEATURES:
            widest = max(self.categories, key=lambda column: len(column.levels), default=None)
            raise ValueError(
                f"the context makes {self.n_features:,} features, and the limit is {MAX_FEATURES:,}"
                + (f". {widest.name!r} alone makes {len(widest.levels):,}" if widest else "")
                + (": keep its commonest levels with max_levels=" if widest else "")
            )

    @cached_property
    def numbers(self) -> tuple[Number, ...]:
        return tuple(column for column in self.columns if isinstance(column, Number))

    @cached_property
    def categories(self) -> tuple[Category, ...]:
        return tuple(column for column in self.columns if isinstance(column, Category))

    @cached_property
    def given(self) -> tuple[Number | Category, ...]:
        """The columns that a row comes with, which the flags are not."""
        return self.columns[: len(self.columns) - len(self.flagged or ())]

    @cached_property
    def names(self) -> tuple[str, ...]:
        """The name of each feature."""
        return (
            *(["intercept"] if self.intercept else []),
            *(column.name for column in self.numbers),
            *(f"{column.name}={level}" for column in self.categories for level in column.levels),
            *(f"{name}={level}" for name, level in self.later),
        )

    @property
    def n_features(self) -> int:
        return len(self.names)

    def encode(self, rows: Any) -> Float[np.ndarray, "n d"]:
        """The features of new rows. Other columns than the context's are ignored.

        Args:
            rows: A data frame, a dict (one row, or a list for each column), a list of dicts,
                or an array whose columns are in the order of `given`.
        """
        if _are_records(rows):
            encoded = [self._encode_row(self._pick(row), i) for i, row in enumerate(rows)]
            return np.concatenate(encoded) if encoded else np.empty((0, self.n_features))
        values, n_rows = self._by_column(rows)
        if n_rows is None:
            return self._encode_row(values, 0)
        return self._encode_columns(values, n_rows)

    def knows_all(self, features: Float[np.ndarray, "n d"]) -> bool:
        """Whether each category of these encoded rows had a feature."""
        if not self.categories:
            return True
        levels = features[:, self.intercept + len(self.numbers) :]
        return np.count_nonzero(levels) == len(features) * len(self.categories)

    def new_levels(self, rows: Any, most: int) -> list[tuple[str, Label]]:
        """(column, level) for the first `most` levels in these rows that have no feature."""
        if _are_records(rows):
            values = list(zip(*map(self._pick, rows), strict=True))
        else:
            values = self._by_column(rows)[0]
        new = [
            (column.name, level)
            for column, given in zip(self._readers, values, strict=False)
            if isinstance(column, Category)
            for level in column.new_levels(np.atleast_1d(_as_array(given)), most)
        ]
        return new[:most]

    def including(self, levels: Iterable[tuple[str, Label]]) -> Self:
        """With a feature for each of these.

        >>> encoding = Encoding((Category("city", ("Lyon",)),))
        >>> encoding.including(encoding.new_levels({"city": "Rome"}, 5)).names
        ('intercept', 'city=Lyon', 'city=Rome')
        """
        return replace(self, later=(*self.later, *levels))

    def expand(
        self, numbers: Float[np.ndarray, "n numbers"], codes: Int[np.ndarray, "n categories"]
    ) -> Float[np.ndarray, "n d"]:
        """The features of rows in compact form: raw numbers, and indices into each `levels`."""
        features = np.zeros((len(numbers), self.n_features))
        features[:, : self.intercept] = 1.0
        block = features[:, self.intercept : self.intercept + len(self.numbers)]
        np.subtract(numbers, [column.mean for column in self.numbers], out=block)
        block /= [column.scale for column in self.numbers]
        for number, values in zip(self.numbers, block.T, strict=True):
            if number.slack:
                values[abs(values) <= number.slack] = 0
        for column, code in zip(self.categories, codes.T, strict=True):
            seen = np.flatnonzero(code != UNSEEN)
            features[seen, np.take(self._places[column.name], code[seen])] = 1.0
        return features

    def to_dict(self) -> dict[str, Any]:
        """Plain values that `json` can write and `from_dict` can read."""
        columns = [
            {"name": column.name, "mean": column.mean, "scale": column.scale}
            if isinstance(column, Number)
            else {"name": column.name, "levels": list(column.levels)}
            | ({"is_pooled": True} if column.is_pooled else {})
            for column in self.columns
        ]
        saved = {"version": 1, "intercept": self.intercept, "columns": columns}
        is_pooled = any(column.is_pooled for column in self.categories)
        if self.later or self.decimal != "." or self.flagged is not None or is_pooled:
            later = list(map(list, self.later))
            saved |= {"version": FORMAT_VERSION, "later": later, "decimal": self.decimal}
            saved["flagged"] = None if self.flagged is None else list(self.flagged)
            saved["is_sparse"] = self.is_sparse
        return saved

    @classmethod
    def from_dict(cls, saved: Mapping[str, Any]) -> Self:
        try:
            if saved["version"] not in (1, FORMAT_VERSION):
                raise ValueError(f"its version is {saved['version']!r}, not {FORMAT_VERSION}")
            columns = tuple(
                Category(
                    column["name"],
                    tuple(as_label("levels", level) for level in column["levels"]),
                    bool(column.get("is_pooled")),
                )
                if "levels" in column
                else Number(column["name"], float(column["mean"]), float(column["scale"]))
                for column in saved["columns"]
            )
            later = tuple((name, as_label("levels", x)) for name, x in saved.get("later", ()))
            decimal = choice("decimal", saved.get("decimal", "."), (".", ","))
            flagged = None if saved.get("flagged") is None else tuple(saved["flagged"])
            is_sparse = bool(saved.get("is_sparse"))
            return cls(columns, bool(saved["intercept"]), later, decimal, flagged, is_sparse)
        except (KeyError, TypeError, ValueError) as error:
            raise ValueError(f"cannot read the saved encoding: {error}") from None

    @cached_property
    def _readers(self) -> tuple[Number | Category, ...]:
        """The columns, with their later levels."""
        return tuple(
            replace(x, levels=(*x.levels, *(new for name, new in self.later if name == x.name)))
            if isinstance(x, Category)
            else x
            for x in self.columns
        )

    @cached_property
    def _places(self) -> dict[str, list[int]]:
        """The features of each column."""
        owners = [column.name for column in self.numbers]
        owners += [column.name for column in self.categories for _ in column.levels]
        places: dict[str, list[int]] = {column.name: [] for column in self.columns}
        for place, name in enumerate(owners + [name for name, _ in self.later], self.intercept):
            places[name].append(int(place))
        return places

    def _by_column(self, rows: object) -> tuple[list[Any], int | None]:
        """Each column's values and their number, which is None for one row of plain values."""
        if isinstance(rows, Mapping | pd.Series):
            values = self._pick(rows)
            if not any(map(is_sequence, values or dict(rows).values())):
                return values, None
            return values, max(len(v) for v in values or dict(rows).values() if is_sequence(v))
        if isinstance(rows, pd.DataFrame):
            return self._pick(rows), len(rows)
        table = np.atleast_2d(_as_array(rows))
        if table.shape[1:] != (len(self.given),):
            raise ValueError(
                f"contexts must have shape [rows, {len(self.given)}], for the columns "
                f"{listing(column.name for column in self.given)}; "
                f"got shape {list(np.shape(_as_array(rows)))}"
            )
        values, n_rows = (table[0].tolist(), None) if len(table) == 1 else ([*table.T], len(table))
        return self._filled(values), n_rows

    def _pick(self, named: Any) -> list[Any]:
        try:
            return self._filled([named[column.name] for column in self.given])
        except KeyError:
            names = [column.name for column in self.given]
            if self.flagged is not None and is_one_row(named):
                return self._filled(entries_or_holes(named, names, self.is_sparse))
            return self._filled([entry(named, name) for name in names])

    def _filled(self, values: list[Any]) -> list[Any]:
        """Each given column's value or values with its holes filled, and then the flags."""
        if self.flagged is None:
            return values

        def each(change: Callable[[object], object], given: Any) -> Any:
            return list(map(change, given)) if is_sequence(given) else change(given)

        named = {column.name: given for column, given in zip(self.given, values, strict=True)}
        columns = (
            Number(x.name) if self.is_sparse and type(x) is Number else x for x in self.given
        )
        filled = [each(column.filled, named[column.name]) for column in columns]
        return filled + [each(is_missing_number, named[name]) for name in self.flagged]

    def _encode_row(self, values: Iterable[object], row: int) -> Float[np.ndarray, "1 d"]:
        # Plain Python: on one row, each NumPy call would cost more than all the arithmetic.
        features = np.zeros(self.n_features)
        if self.intercept:
            features[0] = 1.0
        for column, value in zip(self._readers, values, strict=True):
            places = self._places[column.name]
            if isinstance(column, Number):
                moved = column.read(value, row, self.decimal) - column.mean
                if abs(moved) > column.slack:
                    features[places[0]] = moved / column.scale
            elif (code := column.read(value, row)) != UNSEEN:
                features[places[code]] = 1.0
        return features[None]

    def _encode_columns(self, values: Iterable[object], n_rows: int) -> Float[np.ndarray, "n d"]:
        read = {}
        for column, given in zip(self._readers, map(_as_array, values), strict=True):
            if given.shape != (n_rows,):
                raise ValueError(
                    f"context {column.name!r} must have shape [{n_rows}], not {list(given.shape)}"
                )
            read[column.name] = column.read_all(given, self.decimal)
        numbers = np.array([read[column.name] for column in self.numbers], dtype=np.float64)
        codes = np.array([read[column.name] for column in self.categories], dtype=np.intp)
        return self.expand(
            numbers.reshape(len(self.numbers), n_rows).T,
            codes.reshape(len(self.categories), n_rows).T,
        )


def _are_records(rows: Any) -> bool:
    is_list = type(rows) is not dict and isinstance(rows, Sequence)
    return is_list and all(isinstance(row, Mapping) for row in rows)


def _as_array(values: object) -> np.ndarray:
    return np.asarray(unmasked(values), dtype=None if hasattr(values, "dtype") else object)
