"""Columns of a table as compact arrays, in one pass that holds little more than its result."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Int

from hybrid_jax.tables.numbers import NUMBER_LIKE, Notation, looks_numeric
from hybrid_jax.tables.sources import SAMPLE_ROWS, Table

# Data frames write the integers of a column with holes as 7.0.
INTEGER = re.compile(r"(0|-?[1-9][0-9]{0,99})(\.0)?")
LABEL_HOLES = ("", "nan", "NaN")


@dataclass(frozen=True)
class Numbers:
    """Read a column as finite numbers above `above` and at most `at_most`."""

    index: int
    above: float = -math.inf
    at_most: float = math.inf
    advice: str = ""


@dataclass(frozen=True)
class Labels:
    """Read a column as at most `limit` different strings or integers."""

    index: int
    limit: float = math.inf
    advice: str = ""


@dataclass(frozen=True)
class Coded:
    """A column of labels. `levels` are in order of appearance, and `codes` index them."""

    levels: tuple[str, ...] | tuple[int, ...]
    codes: Int[np.ndarray, " n"]


@dataclass(frozen=True)
class Columns:
    """What was read, in the order asked for. `dropped` counts rows with holes."""

    numbers: Float[np.ndarray, "n numbers"]
    labels: tuple[Coded, ...]
    dropped: int


def hold_numbers(table: Table, indices: Sequence[int]) -> list[bool]:
    """Whether each column holds numbers and not categories, to judge by its first rows."""
    samples = _samples(table, indices)
    return [
        index not in table.categorical and (index not in samples or looks_numeric(samples[index]))
        for index in indices
    ]


def read_columns(
    table: Table,
    numbers: Sequence[Numbers] = (),
    labels: Sequence[Labels] = (),
    *,
    decimal: str | None = None,
    drop_holes: bool = False,
    hole_advice: str = "",
) -> Columns:
    """Read every row that is not empty. The first bad cell raises an error that gives its place.

    Args:
        decimal: "." or ",", or None to tell from the first rows.
        drop_holes: Leave out and count the rows with a missing value.
        hole_advice: A sentence to end the error about a missing value.
    """
    if decimal is None:
        samples = _samples(table, [column.index for column in numbers])
        notation = Notation.infer(cell for cells in samples.values() for cell in cells)
    else:
        notation = Notation(decimal, certain=True)
    expressions = [
        *(_number_sql(table, column.index, notation) for column in numbers),
        *(_label_sql(table, column.index) for column in labels),
        table.overflow,
    ]
    asked: list[Numbers | Labels] = [*numbers, *labels]
    above, at_most = [c.above for c in numbers], [c.at_most for c in numbers]
    coders = [_Coder(table, column) for column in labels]
    # A bytearray grows in place, where joining chunks at the end would double the peak memory.
    buffer, n_read, n_kept = bytearray(), 0, 0
    for chunk in table.stream([f"{sql} AS e{i}" for i, sql in enumerate(expressions)]):
        if (long := chunk.iloc[:, -1].to_numpy(bool)).any():
            raise ValueError(
                f"{table.where(n_read + int(long.argmax()))} has more than {len(table.names)} "
                "cells. A cell that holds the separator, such as a decimal comma, needs quotes"
            )
        values = chunk.iloc[:, : len(numbers)].to_numpy(np.float64, na_value=np.nan)
        texts = [_factorize(chunk.iloc[:, len(numbers) + i]) for i in range(len(labels))]
        holes = np.column_stack([np.isnan(values), *(codes < 0 for codes, _ in texts)])
        if holes.any() and not drop_holes:
            row, column = _first(holes)
            raise ValueError(
                f"{table.names[asked[column].index]!r} is missing in "
                f"{table.where(n_read + row)}. {hole_advice}".strip()
            )
        keep = ~holes.any(axis=1)
        if (
            bad := (np.isinf(values) | (values <= above) | (values > at_most)) & keep[:, None]
        ).any():
            row, column = _first(bad)
            raise ValueError(_refusal(table, numbers[column], n_read + row, values[row, column]))
        buffer += values[keep].tobytes()
        for coder, (codes, levels) in zip(coders, texts, strict=True):
            coder.add(codes[keep], levels)
        n_read, n_kept = n_read + len(chunk), n_kept + int(keep.sum())
    if n_kept == 0:
        reason = f" left: each of its {n_read:,} has a missing value" if n_read else ""
        raise ValueError(f"{table.name} has no rows{reason}")
    matrix = np.frombuffer(buffer, np.float64).reshape(n_kept, len(numbers))
    return Columns(matrix, tuple(coder.finish() for coder in coders), n_read - n_kept)


class _Coder:
    """Numbers the labels of a column as its chunks go by."""

    def __init__(self, table: Table, column: Labels) -> None:
        self.table, self.column = table, column
        self.dtype = np.int16 if column.limit < 2**15 else np.int32
        self.known: dict[str, int] = {}
        self.buffer = bytearray()

    def add(self, codes: Int[np.ndarray, " n"], levels: list[str]) -> None:
        codes, used = pd.factorize(codes)
        known = [self.known.setdefault(levels[i], len(self.known)) for i in used.tolist()]
        if len(self.known) > self.column.limit:
            raise ValueError(
                f"{self.table.names[self.column.index]!r} has at least {len(self.known):,} "
                f"different values, and the limit is {self.column.limit:,}. {self.column.advice}"
            )
        self.buffer += np.array(known, self.dtype)[codes].tobytes()

    def finish(self) -> Coded:
        codes = np.frombuffer(self.buffer, self.dtype)
        typed = self.table.kinds[self.column.index] == "string"
        if not typed and all(map(INTEGER.fullmatch, self.known)):
            integers = tuple(int(text.removesuffix(".0")) for text in self.known)
            if len(set(integers)) == len(integers):
                return Coded(integers, codes)
        return Coded(tuple(self.known), codes)


def _factorize(texts: pd.Series) -> tuple[Int[np.ndarray, " n"], list[str]]:
    """Trimmed labels, and the index of each row's label or −1 for a hole."""
    codes, uniques = pd.factorize(texts)
    levels = [text.strip() for text in uniques.tolist()]
    is_hole = np.array([level in LABEL_HOLES for level in levels] + [True])
    return np.where(is_hole[codes], -1, codes), levels


def _samples(table: Table, indices: Sequence[int]) -> dict[int, list[str]]:
    """The different cells in the first rows of those columns that hold text."""
    texts = [index for index in indices if table.kinds[index] != "number"]
    if not texts:
        return {}
    n_rows = min(SAMPLE_ROWS, 10 * SAMPLE_ROWS // len(texts))
    head = table.fetch([_label_sql(table, index) for index in texts], n_rows)
    return {
        index: [cell.strip() for cell in cells.dropna().unique().tolist()]
        for index, (_, cells) in zip(texts, head.items(), strict=True)
    }


def _label_sql(table: Table, index: int) -> str:
    return f"c{index}::VARCHAR"


def _number_sql(table: Table, index: int, notation: Notation) -> str:
    if table.kinds[index] == "number":
        return f"c{index}::DOUBLE"
    return notation.sql(_label_sql(table, index))


def _refusal(table: Table, column: Numbers, row: int, value: float) -> str:
    cell: Any = table.fetch([_label_sql(table, column.index)], 1, row).iloc[0, 0]
    found = f"{table.names[column.index]!r} is {cell[:60]!r} in {table.where(row)}"
    if math.isfinite(value):
        bounds = f"above {column.above:g} and at most {column.at_most:g}"
        return f"{found}, but must be {bounds}. {column.advice}".strip()
    if NUMBER_LIKE.fullmatch(cell) and re.fullmatch(r"[-+\s\d]*[.,][.,\d\s]*", cell):
        return (
            f"{found}, and its decimal mark is unclear. Pass decimal=',' or decimal='.', and use "
            f"that mark throughout. {column.advice}"
        ).strip()
    return f"{found}, which is not a plain, finite number. {column.advice}".strip()


def _first(mask: Bool[np.ndarray, "rows columns"]) -> tuple[int, int]:
    return divmod(int(mask.argmax()), mask.shape[1])
