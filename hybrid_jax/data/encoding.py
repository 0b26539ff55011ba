"""How the context columns of a table become a feature vector."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Int

from hybrid_jax.data import live_rows
from hybrid_jax.data.context_columns import UNSEEN, Category, Number
from hybrid_jax.data.labels import as_label
from hybrid_jax.data.live_rows import ArmColumn, as_array, is_sequence
from hybrid_jax.data.log import Label
from hybrid_jax.data.values import is_missing
from hybrid_jax.support.checks import choice

MAX_FEATURES = 1_000
FORMAT_VERSION = 2
# Saved only where they are set, so that they need no new version.
OPTIONAL = ("is_decimal_stated", "action", "reward", "is_cost", "arm_columns")


@dataclass(frozen=True)
class Encoding:
    """Features from context columns: an intercept, then the numbers, then one-hot categories.

    A category that it does not know is encoded as all zeros.

    Attributes:
        later: (column, level) for each level that came after the log. Their features come last.
        decimal: The decimal mark of numbers that are given as text.
        flagged: None if a missing value is an error. Otherwise a number that is missing counts as
            its mean, and the last `columns` are 0/1 flags of that, for each of the names here.
        is_sparse: Whether rows are as Vowpal Wabbit's, in which a number that is left out is 0.
        is_decimal_stated: Whether the user named the mark, so that 1,234 has only one reading.
        action, reward: The names of those columns in the log's table, if it had one.
        is_cost: Whether that column of rewards held costs.
        arm_columns: Where a row holds the features that the arms have in it.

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
    is_decimal_stated: bool = field(default=False, repr=False, compare=False)
    action: str | None = field(default=None, repr=False, compare=False)
    reward: str | None = field(default=None, repr=False, compare=False)
    is_cost: bool = field(default=False, repr=False, compare=False)
    arm_columns: tuple[ArmColumn, ...] = field(default=(), repr=False, compare=False)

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
        values, n_rows = self._by_column(rows)
        return self._encode_row(values) if n_rows is None else self._encode_columns(values, n_rows)

    def values(self, rows: Any) -> dict[str, Any]:
        """Each column of new rows, unencoded."""
        names = self._given_names
        if self.is_sparse:
            values, n_rows = live_rows.sparse_columns(rows, names, self._number_names)
        else:
            values, n_rows = live_rows.columns(rows, names, self.flagged is not None)
        columns = (pd.Series([x] if n_rows is None else x).reset_index(drop=True) for x in values)
        named = dict(zip(names, columns, strict=True))
        zeros = self._number_names if self.is_sparse else ()
        return {
            name: x.fillna(0).infer_objects() if name in zeros else x for name, x in named.items()
        }

    def arm_values(
        self, rows: Any, arms: Sequence[Label], offered: Bool[np.ndarray, "n arms"] | None = None
    ) -> Float[np.ndarray, "n arms q"]:
        """The raw values of `arm_columns` in new rows, as `BanditLog.arm_values` gives a log's."""
        notation = self.decimal, self.is_decimal_stated
        return live_rows.arm_values(rows, self.arm_columns, arms, offered, *notation)

    def knows_all(self, features: Float[np.ndarray, "n d"]) -> bool:
        """Whether each category of these encoded rows had a feature."""
        if not self.categories:
            return True
        levels = features[:, self.intercept + len(self.numbers) :]
        return np.count_nonzero(levels) == len(features) * len(self.categories)

    def new_levels(self, rows: Any, most: int) -> list[tuple[str, Label]]:
        """(column, level) for the first `most` levels in these rows that have no feature."""
        values, n_rows = self._by_column(rows)
        new = [
            (column.name, level)
            for column, given in zip(self._readers, values, strict=False)
            if isinstance(column, Category)
            for level in column.new_levels(as_array([given] if n_rows is None else given), most)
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
            if number.tolerance:
                values[abs(values) <= number.tolerance] = 0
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
        saved |= {name: value for name in OPTIONAL if (value := getattr(self, name))}
        return saved | ({"arm_columns": [*map(list, self.arm_columns)]} if self.arm_columns else {})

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
                    bool(saved.get("is_sparse")),
                )
                if "levels" in column
                else Number(column["name"], float(column["mean"]), float(column["scale"]))
                for column in saved["columns"]
            )
            later = tuple((name, as_label("levels", x)) for name, x in saved.get("later", ()))
            decimal = choice("decimal", saved.get("decimal", "."), (".", ","))
            flagged = None if saved.get("flagged") is None else tuple(saved["flagged"])
            is_sparse = bool(saved.get("is_sparse"))
            more = {name: saved[name] for name in OPTIONAL if name in saved}
            more["arm_columns"] = tuple(ArmColumn(*x) for x in saved.get("arm_columns", ()))
            intercept = bool(saved["intercept"])
            return cls(columns, intercept, later, decimal, flagged, is_sparse, **more)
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
        """Each column's values, filled and followed by the flags, and how many rows there are.

        That is None for one row of plain values.
        """
        names, fills = self._given_names, self.flagged is not None
        if self.is_sparse:
            return self._filled(*live_rows.sparse_columns(rows, names, self._number_names))
        values, n_rows = live_rows.columns(rows, names, fills)
        return self._filled(values, n_rows) if fills else (values, n_rows)

    @cached_property
    def _given_names(self) -> list[str]:
        return [column.name for column in self.given]

    @cached_property
    def _number_names(self) -> set[str]:
        return {column.name for column in self.numbers}

    def _filled(self, values: list[Any], n_rows: int | None) -> tuple[list[Any], int | None]:
        def each(change: Callable[[object], object], given: Any) -> Any:
            return (
                list(map(change, given))
                if n_rows is not None and is_sequence(given)
                else change(given)
            )

        named = dict(zip(self._given_names, values, strict=True))
        columns = (
            Number(x.name) if self.is_sparse and type(x) is Number else x for x in self.given
        )
        filled = [each(column.filled, named[column.name]) for column in columns]
        flag = partial(is_missing, among_numbers=True)
        return filled + [each(flag, named[name]) for name in self.flagged or ()], n_rows

    def _encode_row(self, values: Iterable[object]) -> Float[np.ndarray, "1 d"]:
        # Plain Python: on one row, each NumPy call would cost more than all the arithmetic.
        features = np.zeros(self.n_features)
        if self.intercept:
            features[0] = 1.0
        for column, value in zip(self._readers, values, strict=True):
            places = self._places[column.name]
            if isinstance(column, Number):
                moved = column.read(value, 0, self.decimal, self.is_decimal_stated) - column.mean
                if abs(moved) > column.tolerance:
                    features[places[0]] = moved / column.scale
            elif (code := column.read(value, 0)) != UNSEEN:
                features[places[code]] = 1.0
        return features[None]

    def _encode_columns(self, values: Iterable[object], n_rows: int) -> Float[np.ndarray, "n d"]:
        read = {}
        for column, given in zip(self._readers, map(as_array, values), strict=True):
            if given.shape != (n_rows,):
                raise ValueError(
                    f"context {column.name!r} must have shape [{n_rows}], not {list(given.shape)}"
                )
            read[column.name] = column.read_all(given, self.decimal, self.is_decimal_stated)
        numbers = np.array([read[column.name] for column in self.numbers], dtype=np.float64)
        codes = np.array([read[column.name] for column in self.categories], dtype=np.intp)
        return self.expand(
            numbers.reshape(len(self.numbers), n_rows).T,
            codes.reshape(len(self.categories), n_rows).T,
        )
