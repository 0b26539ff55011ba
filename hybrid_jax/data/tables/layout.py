"""Where the table sits among the first rows of a text file or a sheet.

No library's sniffer is asked. Given one row with an extra cell, they take every row above for a
title and drop them without a word, and they take a title padded with separators for the header.
"""

import csv
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

from hybrid_jax.data.column_names import fold
from hybrid_jax.data.values import is_missing, looks_like_a_number

HEAD_ROWS = 200
# Commas and spaces come last, since they also occur inside numbers and text.
SEPARATORS = ("\t", "::", ";", "|", ",", " ")


class Row(NamedTuple):
    line: int  # where it starts, from 1
    last_line: int
    cells: list[str]

    @property
    def width(self) -> int:
        return max(i for i, cell in enumerate(self.cells) if cell) + 1


@dataclass(frozen=True)
class TableLayout:
    """A header, or default names if there is none, with the rows above and the first ones below."""

    header: list[str]
    has_header: bool
    title: list[Row]
    top: Row
    sample: list[list[str]]
    found: int  # expected names in the header

    @classmethod
    def of(cls, rows: list[Row], expected: Collection[str]) -> Self:
        """The header is the row with most of the expected names. If none has any, the table starts
        at the first row of the usual width, which is a header unless it holds a number."""
        found = top = 0
        for place, row in enumerate(rows):
            if (count := len({*map(fold, row.cells)}.intersection(expected))) > found:
                found, top = count, place
            if found == len(expected):
                break
        if not found:
            width = usual_width(rows)
            # A short row that starts with a number is damaged data, and no title.
            starts = (x.width >= width or looks_like_a_number(x.cells[0]) for x in rows)
            top = [*starts].index(True)
        has_header = bool(found) or not any(map(looks_like_a_number, rows[top].cells))
        header = rows[top].cells if has_header else [f"column {i + 1}" for i in range(width)]
        sample = [row.cells for row in rows[top + has_header :]]
        return cls(header, has_header, rows[:top], rows[top], sample, found)

    @property
    def width(self) -> int:
        """The columns up to the last that has a name."""
        return self.top.width if self.has_header else len(self.header)

    def column(self, place: int) -> list[str]:
        cells = (row[place] for row in self.sample if len(row) > place)
        return [cell for cell in cells if not is_missing(cell, among_numbers=True)]

    @cached_property
    def _kinds(self) -> tuple[list[int], list[int]]:
        """The columns that hold numbers, and those before the last of them that hold words."""
        columns = [[*map(looks_like_a_number, self.column(i))] for i in range(self.width)]
        numbers = [i for i, column in enumerate(columns) if 2 * sum(column) > len(column)]
        before = range(max(numbers, default=0))
        return numbers, [i for i in before if columns[i] and not any(columns[i])]

    def looks_like_a_row(self, cells: Sequence[str]) -> bool:
        """Whether cells are enough for a row, with numbers where the rows below have them."""
        if len(cells) < self.width:
            return False
        numbers, words = self._kinds
        is_number = [looks_like_a_number(cell.strip(' "\n')) for cell in cells]
        has_numbers = 2 * sum(is_number[i] for i in numbers) > len(numbers) or not numbers
        return has_numbers and not any(is_number[i] for i in words)

    def refuse_rows_in_title(self, name: str) -> None:
        for row in self.title:
            is_whole = row.width >= self.width and any(map(looks_like_a_number, row.cells))
            if is_whole and self.looks_like_a_row(row.cells):
                raise ValueError(
                    f"line {row.line} of {name} looks like a row, but stands above the header. "
                    "Move it below the header, or remove it"
                )


def separated(head: Sequence[str], expected: Collection[str]) -> tuple[str, TableLayout] | None:
    """The separator and layout of a file that starts with these lines, unless they are empty."""
    text = "".join(head)
    options: list[tuple[tuple[int, ...], int, str, TableLayout]] = []
    for separator in (x for x in SEPARATORS if x in text or x == ","):
        if rows := list(split(head, separator)):
            layout, width = TableLayout.of(rows, expected), usual_width(rows)
            if expected and layout.found == len(expected) and width > 1:
                return separator, layout
            # Past a half, the order of SEPARATORS decides: a title must not tip the choice.
            regular = min(0.5, sum(len(row.cells) >= width for row in rows) / len(rows))
            is_table = width > 1 and regular == 0.5
            score = is_table and separator != " ", layout.found, is_table, width > 1
            options.append((score, -len(options), separator, layout))
    return max(options)[2:] if options else None


def split(lines: Iterable[str], separator: str) -> Iterator[Row]:
    """The rows that are not empty, with their cells trimmed."""
    if len(separator) > 1:
        lines, separator = [line.replace(separator, "\x1f") for line in lines], "\x1f"
    reader, line = csv.reader(lines, delimiter=separator, skipinitialspace=separator != " "), 1
    with suppress(csv.Error):  # the wrong separator can make one endless cell
        for cells in reader:
            if any(cells := [cell.strip() for cell in cells]):
                yield Row(line, reader.line_num, cells)
            line = reader.line_num + 1


def usual_width(rows: Sequence[Row]) -> int:
    counts = Counter(row.width for row in rows)
    return max(counts, key=lambda width: (counts[width], width))
