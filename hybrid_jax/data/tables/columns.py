"""Columns of a table as compact arrays, in one pass that holds little more than its result."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Int

from hybrid_jax.core.warn import warn
from hybrid_jax.data.tables.labels import Coded, Coder, Labels, nested_advice
from hybrid_jax.data.tables.numbers import (
    DOTTED_DATE,
    HOLES,
    Notation,
    looks_numeric,
    may_be_thousands,
)
from hybrid_jax.data.tables.table import SAMPLE_ROWS, Fit, Table


@dataclass(frozen=True)
class Numbers:
    """Read a column as finite numbers above `above` and at most `at_most`.

    Attributes:
        digits_only: Refuse percentages and words such as "yes".
        may_lack: Read a hole as NaN.
    """

    index: int
    above: float = -math.inf
    at_most: float = math.inf
    digits_only: bool = False
    advice: str = ""
    may_lack: bool = False


@dataclass(frozen=True)
class Columns:
    """What was read, in the order asked for. `left_out` are the positions of rows with holes."""

    numbers: Float[np.ndarray, "n numbers"]
    labels: tuple[Coded, ...]
    left_out: Int[np.ndarray, " dropped"]
    decimal: str

    @property
    def dropped(self) -> int:
        return len(self.left_out)


class Glimpse(NamedTuple):
    """A column's first cells in one file. A column that is stored as numbers shows none."""

    cells: Sequence[str]
    is_filled: bool
    is_categorical: bool


def glimpses(table: Table, indices: Sequence[int]) -> tuple[int, list[Glimpse]]:
    """How many rows were looked at, and what each column showed."""
    samples = _samples(table, indices)
    head = table.fetch([f"c{i} IS NOT NULL" for i in indices], SAMPLE_ROWS)
    starts_filled = dict(zip(indices, head.any(), strict=True))

    def is_filled(index: int) -> bool:
        if index in samples:
            return any(cell.lower() not in HOLES for cell in samples[index])
        return starts_filled[index] or len(table.fetch(["1"], 1, where=f"c{index} IS NOT NULL")) > 0

    found = [Glimpse(samples.get(i, ()), is_filled(i), i in table.categorical) for i in indices]
    return len(head), found


def holds_numbers(column: Sequence[Glimpse]) -> bool:
    """Whether a column holds numbers and not categories, to judge by its first cells."""
    is_declared = any(part.is_categorical for part in column)
    return not is_declared and looks_numeric(cell for part in column for cell in part.cells)


def read_columns(
    table: Table,
    numbers: Sequence[Numbers] = (),
    labels: Sequence[Labels] = (),
    *,
    decimal: str | None = None,
    drop_holes: bool = False,
    hole_advice: str = "",
    decimal_advice: str = "",
    may_be_empty: bool = False,
) -> Columns:
    """Read every row that is not empty. The first bad cell raises an error that gives its place.

    Args:
        decimal: "." or ",", or None to tell from the first rows.
        drop_holes: Leave out and count the rows with a missing value.
        hole_advice, decimal_advice: What the user can do about a missing value, and about a number
            whose decimal mark is unclear.
        may_be_empty: Whether all rows may be left out, as those of one file among several may.
    """
    if decimal is None:
        samples = _samples(table, [column.index for column in numbers])
        cells = [cell for column in samples.values() for cell in column]
        is_grouped = table.expect_commas or any(map(may_be_thousands, samples.values()))
        notation = Notation.infer(cells, expect_commas=is_grouped)
    else:
        notation = Notation(decimal, certain=True)
    expressions = [
        *(_number_sql(table, column, notation) for column in numbers),
        *(f"c{column.index}::VARCHAR" for column in labels),
        f"({table.fit})::TINYINT",
    ]
    asked: list[Numbers | Labels] = [*numbers, *labels]
    above, at_most = [c.above for c in numbers], [c.at_most for c in numbers]
    coders = [Coder(table, column) for column in labels]
    # A bytearray grows in place, where joining chunks at the end would double the peak memory.
    buffer, n_read, n_kept = bytearray(), 0, 0
    left_out, uneven = [], _Uneven(table)
    for chunk in table.stream([f"{sql} AS e{i}" for i, sql in enumerate(expressions)]):
        fits = chunk.iloc[:, -1].to_numpy()
        if (long := fits == Fit.LONG.value).any():
            table.account(None)
            raise ValueError(
                f"{table.where(n_read + int(long.argmax()))} has more than {table.n_cells} "
                "cells. A cell that holds the separator, such as a decimal comma, needs quotes"
            )
        values = chunk.iloc[:, : len(numbers)].to_numpy(np.float64, na_value=np.nan)
        texts = [coder.factorize(chunk.iloc[:, len(numbers) + i]) for i, coder in enumerate(coders)]
        holes = np.column_stack([np.isnan(values), *(codes < 0 for codes, _ in texts)])
        holes[:, [column.may_lack for column in asked]] = False
        if holes.any() and not drop_holes:
            table.account(None)
            row, column = _first(holes)
            name, place = table.names[asked[column].index], table.where(n_read + row)
            raise ValueError(
                f"{name!r} is missing in {place}{table.spell_out(n_read + row)}. {hole_advice}"
            )
        keep = np.logical_not(holes.any(axis=1))
        bad = (np.isinf(values) | (values <= above) | (values > at_most)) & keep[:, None]
        if bad.any():
            row, column = _first(bad)
            raise _refusal(
                table, numbers[column], n_read + row, values[row, column], decimal_advice
            )
        buffer += values[keep].tobytes()
        for coder, (codes, levels) in zip(coders, texts, strict=True):
            coder.add(codes[keep], levels)
        uneven.add(fits, keep, n_read)
        left_out.append(n_read + np.flatnonzero(~keep))
        n_read, n_kept = n_read + len(chunk), n_kept + int(keep.sum())
    if n_kept == 0 and not may_be_empty:
        reason = f" left: each of its {n_read:,} has a missing value" if n_read else ""
        raise ValueError(f"{table.name} has no rows{reason}")
    uneven.report(n_kept)
    matrix = np.frombuffer(buffer, np.float64).reshape(n_kept, len(numbers))
    coded = tuple(coder.finish() for coder in coders)
    return Columns(matrix, coded, np.concatenate(left_out), notation.decimal)


class _Uneven:
    """Rows with a cell too few or too many, in which the others may have moved along."""

    def __init__(self, table: Table) -> None:
        self.table = table
        self.counts = np.zeros(len(Fit), int)
        self.first: dict[int, int] = {}

    def add(self, fits: Int[np.ndarray, " n"], keep: Bool[np.ndarray, " n"], start: int) -> None:
        for fit in (Fit.SHORT, Fit.PADDED):
            if len(rows := np.flatnonzero(keep & (fits == fit.value))):
                self.counts[fit] += len(rows)
                self.first.setdefault(fit, start + int(rows[0]))

    def report(self, n_rows: int) -> None:
        if self.counts[Fit.SHORT]:
            self.table.account(None)  # an open quote in the last line loses its cell
            self._warn(Fit.SHORT, "fewer", "Write a separator for each empty cell")
        if 0 < self.counts[Fit.PADDED] < n_rows:  # some programs end every row with a separator
            self._warn(Fit.PADDED, "more", "A cell that holds the separator needs quotes")

    def _warn(self, fit: Fit, side: str, advice: str) -> None:
        row, others = self.first[fit], self.counts[fit] - 1
        warn(
            f"{self.table.where(row)}{self.table.spell_out(row)}, has {side} cells than there are "
            f"columns{f', as have {others:,} more rows' if others else ''}, so cells may be in "
            f"the wrong columns. {advice}"
        )


def _samples(table: Table, indices: Sequence[int]) -> dict[int, list[str]]:
    """The different cells of each column of text, from its first rows or its first filled ones."""
    texts = [index for index in indices if table.kinds[index] != "number"]
    if not texts:
        return {}
    n_rows = min(SAMPLE_ROWS, 10 * SAMPLE_ROWS // len(texts))
    head = table.fetch([table.text(index) for index in texts], n_rows)
    samples = {i: _distinct(cells) for i, (_, cells) in zip(texts, head.items(), strict=True)}
    for index, cells in samples.items():
        if len(head) == n_rows and all(cell.lower() in HOLES for cell in cells):
            text = table.text(index)
            filled = table.fetch([text], n_rows, where=f"lower(trim({text})) NOT IN {HOLES}")
            samples[index] = _distinct(filled.iloc[:, 0])
    return samples


def _distinct(cells: pd.Series) -> list[str]:
    return [cell.strip() for cell in cells.dropna().unique().tolist()]


def _number_sql(table: Table, column: Numbers, notation: Notation) -> str:
    if table.kinds[column.index] == "number":
        return f"c{column.index}::DOUBLE"
    return notation.sql(table.text(column.index), digits_only=column.digits_only)


def _refusal(
    table: Table, column: Numbers, row: int, value: float, decimal_advice: str
) -> ValueError:
    cell: Any = table.fetch([table.text(column.index)], 1, row).iloc[0, 0]
    if math.isfinite(value):
        cause = f"but must be above {column.above:g} and at most {column.at_most:g}."
    elif cell.startswith(("[", "{")):
        cause = f"which is not one number. {nested_advice(table.names[column.index], cell)}."
    elif DOTTED_DATE.fullmatch(cell.strip()):
        cause = "which looks like a date, and not a number."
    elif re.fullmatch(r"[-+\s]*\d[\d\s]*([.,]\d+)+\s*", cell):
        cause = f"and its decimal mark is unclear. {decimal_advice}".strip()
    else:
        cause = "which is not a plain, finite number."
    found = f"{table.names[column.index]!r} is {cell[:60]!r} in {table.where(row)}"
    return ValueError(f"{found}, {cause} {column.advice}".strip())


def _first(mask: Bool[np.ndarray, "rows columns"]) -> tuple[int, int]:
    return divmod(int(mask.argmax()), mask.shape[1])
