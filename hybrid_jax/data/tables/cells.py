"""What is asked of a file, and the typed cells that it gives."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from jaxtyping import Bool, Int

from hybrid_jax.data import values
from hybrid_jax.data.column_names import arm_in, fold

SAMPLE = 20_000  # different cells that show a column's kind, and its decimal mark
BLOCK_ROWS = 2**13
ARRAYS = {"floating": np.float64, "integer": np.int64, "datetime": None, "date": None}


@dataclass(frozen=True)
class Request:
    """The columns to read, and how.

    Attributes:
        names: Columns that the table must have. They mark the header, below any title.
        labels: Those among them whose digits may be a label, and so must stay as written.
        patterns: Of the names of further columns. "{arm}" alone fits every one.
        hints: Other names that mark the header.
        drops_short_rows: Whether a row that stops short of a wanted cell will be left out.
        has_options: Whether messages may suggest `encoding=` and `decimal=`.
    """

    names: Sequence[Any] = ()
    labels: Collection[Any] = ()
    patterns: Sequence[str] = ()
    hints: Collection[str] = ()
    encoding: str = "utf-8"
    decimal: str | None = None
    sheet: str | None = None
    drops_short_rows: bool = False
    has_options: bool = True

    @cached_property
    def expected(self) -> set[str]:
        return {*map(fold, self.names), *map(fold, self.hints)}

    @cached_property
    def _paths(self) -> list[str]:
        return [fold(name) for name in (*self.names, *self.patterns) if "." in str(name)]

    def fits(self, name: object) -> bool:
        return any(arm_in(name, pattern) for pattern in self.patterns)

    def opens(self, name: object) -> bool:
        """Whether a wanted column may be a part of this one, as "user.age" is of "user"."""
        return any(path.startswith(f"{fold(name)}.") or "{arm}." in path for path in self._paths)

    def reads(self, name: object) -> bool:
        return fold(name) in self.expected or self.fits(name)

    def takes(self, name: object) -> bool:
        return self.reads(name) or self.opens(name)

    def is_label(self, name: object) -> bool:
        return fold(name) in map(fold, self.labels)


class Cells(NamedTuple):
    """Some rows of one column, each with the type that it came with.

    Attributes:
        values: An array of numbers or times, or else any objects, the different ones if possible.
        codes: Each row's index into `values`, unless there is a value for each row.
        mark: The decimal mark of its text, or None if nothing shows it.
        is_untyped: Whether its text may stand for a number, as in a CSV file.
    """

    values: Any
    codes: Int[np.ndarray, " n"] | None = None
    mark: str | None = "."
    is_untyped: bool = False

    @classmethod
    def of(cls, given: Any) -> Self:
        """From a Series, an array or a list."""
        given = np.fromiter(given, object) if isinstance(given, list) else given
        if given.dtype == object and (kind := pd.api.types.infer_dtype(given)) in ARRAYS:
            with suppress(TypeError, ValueError, OverflowError):  # a missing integer, or two zones
                given = (
                    pd.Index(given, dtype=ARRAYS[kind]) if ARRAYS[kind] else pd.DatetimeIndex(given)
                )
        if given.dtype.kind == "M":
            return cls(pd.DatetimeIndex(given))
        if given.dtype.kind == "f" or (given.dtype.kind in "biu" and not pd.isna(given).any()):
            return cls(np.asarray(given, getattr(given.dtype, "numpy_dtype", given.dtype)))
        try:
            codes, different = pd.factorize(given, use_na_sentinel=False)
        except (TypeError, NotImplementedError):  # lists and dicts
            return cls(np.fromiter(given.tolist(), object))
        small = np.int8 if len(different) < 2**7 else np.int32
        return cls(np.fromiter(different.tolist(), object), codes.astype(small))

    @classmethod
    def repeated(cls, text: str, n_rows: int) -> Self:
        return cls(np.array([text], object), np.zeros(n_rows, np.int8), is_untyped=bool(text))

    @property
    def texts(self) -> list[str]:
        sample = self.values[:SAMPLE] if self.values.dtype == object else ()
        return [value for value in sample if isinstance(value, str)]

    def spread(self, results: np.ndarray) -> np.ndarray:
        """A result for each row, from one for each value."""
        return results if self.codes is None else results[self.codes]

    def distinct(self) -> Self:
        """With as few values as can be, each a Python object or a NumPy number."""
        if self.values.dtype == object:
            return self
        codes, different = pd.factorize(self.values, use_na_sentinel=False)
        found = different.astype(str) if different.dtype.kind == "M" else different
        return self._replace(values=np.fromiter(found, object), codes=codes)

    def take(self, keep: Bool[np.ndarray, " n"]) -> Self:
        if self.codes is None:
            return self._replace(values=self.values[keep])
        codes, used = pd.factorize(self.codes[keep])
        return self._replace(values=self.values[used], codes=codes.astype(self.codes.dtype))


@dataclass
class CellBlock:
    """Some rows of one file.

    Attributes:
        header: The name of every column, read or not.
        columns: The cells of those that the request takes, by their places in the header.
        lines: Each row's line in the file, or its label in a data frame.
        is_sparse: Whether other blocks may have columns that this one lacks.
        expects_commas: Whether decimal commas are likely, as they are between semicolons.
        categorical: The columns that the source itself declares to be categories.
    """

    header: list[Any]
    columns: dict[int, Cells]
    n_rows: int
    lines: Any = None
    is_untyped: bool = False
    is_sparse: bool = False
    has_header: bool = True
    expects_commas: bool = False
    categorical: Collection[Any] = ()
    index: pd.Index | None = None


def decimal_marks(block: CellBlock, request: Request) -> dict[int, str | None]:
    """Each column's decimal mark: as stated, as its own cells show, or as the other columns do."""
    if request.decimal is not None:
        return dict.fromkeys(block.columns, request.decimal)
    free = [i for i in block.columns if not request.is_label(block.header[i])]
    texts = {i: block.columns[i].texts for i in free}
    own = {i: values.shown_mark(texts[i]) for i in free}
    usual = next((mark for mark in ",." if mark in own.values()), None)
    if (
        usual is None
        and not block.expects_commas
        and not any(map(values.may_be_thousands, texts.values()))
    ):
        usual = "."
    return {i: own.get(i) or usual for i in block.columns}


def from_records(records: Sequence[Mapping[Any, Any]], request: Request, **more: Any) -> CellBlock:
    header = list(dict.fromkeys(key for keys in dict.fromkeys(map(tuple, records)) for key in keys))
    taken = ((i, key) for i, key in enumerate(header) if request.takes(key))
    columns = {i: Cells.of([record.get(key) for record in records]) for i, key in taken}
    return CellBlock(header, columns, len(records), is_sparse=True, **more)


def unnest(block: CellBlock, request: Request) -> None:
    """Add the parts of columns of dicts, under paths such as "user.age"."""
    todo = list(block.columns)
    for place in todo:
        name, cells = block.header[place], block.columns[place]
        if cells.values.dtype == object and cells.codes is None and request.opens(name):
            records = [cell if isinstance(cell, Mapping) else {} for cell in cells.values]
            for key in dict.fromkeys(key for record in records for key in record):
                if (path := f"{name}.{key}") not in block.header:  # a column's own name wins
                    todo.append(len(block.header))
                    block.columns[todo[-1]] = Cells.of([record.get(key) for record in records])
                    block.header = [*block.header, path]
