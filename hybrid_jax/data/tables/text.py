"""Separated text. pandas splits it into cells, once every line is known to belong to a whole row.

Left to itself, pandas fills a short row, cuts a long one, and lets a stray quote swallow others.
"""

import io
import re
from collections import Counter
from collections.abc import Iterator
from itertools import chain
from typing import Any, TextIO

import numpy as np
import pandas as pd

from hybrid_jax.data import values
from hybrid_jax.data.column_names import fold
from hybrid_jax.data.tables.cells import CellBlock, Cells, Request, decimal_marks
from hybrid_jax.data.tables.layout import TableLayout, separated, split

BLOCK_CHARACTERS = 2**21
# Before pandas 3.1, the last digit of a number was exact only on request.
IS_EXACT = tuple(map(int, pd.__version__.split(".")[:2])) >= (3, 1)
EXACT: dict[str, Any] = {} if IS_EXACT else {"float_precision": "round_trip"}
NOTES = re.compile(r"\b(note|comment|remark)s?\b")


def read_text(name: str, head: list[str], file: TextIO, request: Request) -> Iterator[CellBlock]:
    """The blocks of a file whose first lines, `head`, have been read."""
    if not (found := separated(head, request.expected)):
        return
    separator, layout = found
    layout.refuse_rows_in_title(name)
    rows = TextRows(name, separator, layout, request)
    skipped = layout.top.last_line if layout.has_header else layout.top.line - 1
    rows.refuse_swallowed(head[layout.top.line - 1 : skipped], layout.top.line)
    rows.refuse_split_numbers()
    number, lines = skipped + 1, head[skipped:] + file.readlines(BLOCK_CHARACTERS)
    first: CellBlock | None = None
    numeric: dict[int, str | None] | None = None
    while lines or first is None:
        if first is not None and numeric is None:
            # The first block shows which columns hold numbers. The rest need not keep their text.
            marks = decimal_marks(first, request)
            free = (i for i in marks if not request.is_label(layout.header[i]))
            numeric = {i: marks[i] for i in free if rows.holds_numbers(first.columns[i])}
        block, n_lines = rows.block(lines, number, file, numeric or {})
        yield block
        first, number, lines = first or block, number + n_lines, file.readlines(BLOCK_CHARACTERS)


class TextRows:
    """Turns the lines below a header into cells."""

    def __init__(self, name: str, separator: str, layout: TableLayout, request: Request) -> None:
        self.name, self.layout, self.request, self.written = name, layout, request, separator
        self.n_rows = 0
        self.separator = "\x1f" if len(separator) > 1 else separator
        self.taken = [i for i, x in enumerate(layout.header) if x and request.reads(x)]
        # Some programs end every row with a separator.
        lengths = Counter(len(row) for row in layout.sample if not any(row[layout.width :]))
        self.usual = max([layout.width, *(n for n, _ in lengths.most_common(1))])
        self.widest = max(self.usual, len(layout.header))
        edge, inside = re.escape(self.separator), r'[^"\n]*+(?:""[^"\n]*+)*+"'
        self.opening = re.compile(rf'(?<![^{edge}\n]){" *" * (separator != " ")}"')
        self.quoted = re.compile(self.opening.pattern + inside)
        self.plainly_quoted = re.compile(rf'"(?<![^{edge}\n]"){inside}')  # far faster to find
        self.other_bytes = bytes(set(range(256)) - set(f'{self.separator}\n"'.encode()))

    def block(
        self, lines: list[str], number: int, rest: TextIO, numeric: dict[int, str | None]
    ) -> tuple[CellBlock, int]:
        """The rows that start in these lines, and how many lines they took."""
        text = "".join(lines).replace(self.written, self.separator)
        if "\0" in text:
            raise ValueError(
                f"{self.name} holds NUL characters, as UTF-16 does. Save it as CSV UTF-8"
            )
        bare = self.plainly_quoted.sub("", text) if '"' in text else text
        even = (self.separator * (self.usual - 1) + "\n").encode() * len(lines)
        starts: Any = range(number, number + len(lines))
        is_even = bool(lines) and bare.encode().translate(None, self.other_bytes) == even
        if spare := self.separator * (self.usual - len(self.layout.header)):  # these must be empty
            is_even = is_even and text.count(f"{spare}\n") == len(lines)
        frame = self._frame(text, numeric) if is_even else None
        n_lines = len(lines)
        if frame is None or frame.isna().all(axis=1).any():
            records, starts, n_lines = self._records(lines, number, rest)
            frame = self._frame("".join(records), numeric)
        columns = {i: self._cells(frame[i], i in numeric, numeric.get(i)) for i in self.taken}
        block = CellBlock(self.layout.header, columns, len(starts), starts, is_untyped=True)
        block.has_header, block.expects_commas = self.layout.has_header, self.separator == ";"
        self.n_rows += block.n_rows
        return block, n_lines

    def _frame(self, text: str, numeric: dict[int, str | None]) -> pd.DataFrame:
        if not text:
            return pd.DataFrame(columns=self.taken, dtype=object)
        mark = "," if "," in numeric.values() and self.separator != "," else "."
        return pd.read_csv(
            io.BytesIO(text.encode()),
            sep=self.separator,
            header=None,
            usecols=self.taken or [0],
            dtype={i: object for i in self.taken or [0] if numeric.get(i) != mark},
            decimal=mark,
            keep_default_na=False,
            na_values=[""],
            skip_blank_lines=False,
            skipinitialspace=self.separator != " ",
            low_memory=False,
            **EXACT,
        )

    def _cells(self, column: pd.Series, is_numeric: bool, mark: str | None) -> Cells:
        cells = Cells.of(column)
        if is_numeric and cells.codes is not None:
            numbers = values.as_numbers(cells.values, mark, self.request.decimal is not None)
            if not np.isinf(numbers).any():  # or else the text is needed for the message
                return Cells(cells.spread(numbers))
        return cells

    @staticmethod
    def holds_numbers(cells: Cells) -> bool:
        return any(map(values.looks_like_a_number, cells.texts)) and values.are_numbers(cells.texts)

    def _records(
        self, lines: list[str], number: int, rest: TextIO
    ) -> tuple[list[str], np.ndarray, int]:
        """The text of each row that is not empty, padded to one length, and its first line."""
        records, starts, n_lines = [], list[int](), 0
        source = (line.replace(self.written, self.separator) for line in chain(lines, rest))
        while n_lines < len(lines):
            start, parts = number + n_lines, [next(source)]
            is_open = self._leaves_open(parts[0])
            while is_open:
                if (line := next(source, None)) is None:
                    raise ValueError(
                        f"line {start:,} of {self.name} opens a quote that is not closed"
                    )
                parts.append(line)
                is_open = self._leaves_open(f'"{line}')
            n_lines, record = n_lines + len(parts), "".join(parts).removesuffix("\n")
            self.refuse_swallowed(parts, start)
            bare = (
                self.quoted.sub(_stand_in, record.replace("\n", " ")) if '"' in record else record
            )
            cells = bare.split(self.separator)
            if "".join(cells[: self.layout.width] + cells[len(self.layout.header) :]).strip():
                if len(cells) != self.usual or self.usual > len(self.layout.header):
                    self._check_length(cells, self.n_rows + len(starts) + 1, start)
                records.append(record + self.separator * (self.widest - len(cells)) + "\n")
                starts.append(start)
        return records, np.array(starts, np.int64), n_lines

    def _leaves_open(self, line: str) -> bool:
        return '"' in line and bool(self.opening.search(self.quoted.sub("q", line)))

    def _check_length(self, cells: list[str], number: int, line: int) -> None:
        header, row = self.layout.header, f"row {number:,} (line {line:,})"
        width = self.usual if self.usual > len(header) else self.layout.width
        if len(cells) > self.widest or "".join(cells[len(header) :]).strip():
            raise ValueError(
                f"{row} of {self.name} has more than {len(header)} cells. A cell that holds the "
                "separator, such as a decimal comma, needs quotes"
            )
        lacking = [header[i] for i in self.taken if i >= len(cells)]
        if len(cells) < width and not (lacking and self.request.drops_short_rows):
            absent = repr(lacking[0]) if lacking and self.layout.has_header else "a cell"
            raise ValueError(
                f"{absent} is missing in {row} of {self.name}, which has {len(cells)} of {width} "
                "cells, so others may be in the wrong columns. Write a separator for each empty "
                "cell, or remove the row"
            )

    def refuse_swallowed(self, lines: list[str], start: int) -> None:
        """Of the lines of one true row, only the one with its other cells is like a row."""

        def is_like_a_row(line: str) -> bool:
            rows = (row.cells for row in split([line], self.separator))
            return any(map(self.layout.looks_like_a_row, [line.split(self.separator), *rows]))

        if len(lines) > 1 and sum(map(is_like_a_row, lines)) > 1:
            raise ValueError(
                f"line {start:,} of {self.name} opens a quote that line "
                f"{start + len(lines) - 1:,} closes, so lines that look like rows would be read as "
                "one cell. Remove the stray quote. If they are one cell, pass a data frame"
            )

    def refuse_split_numbers(self) -> None:
        """Decimal commas can fill an empty last column, and leave every row of the right length."""
        header, last = self.layout.header, self.layout.width - 1
        if self.separator == "," and last - 1 in self.taken and NOTES.search(fold(header[last])):
            wholes, ends = self.layout.column(last - 1), self.layout.column(last)
            are_digits = all(cell.lstrip("-").isdigit() for cell in wholes + ends)
            if ends and are_digits and last not in self.taken:
                raise ValueError(
                    f"in {self.name}, {header[last - 1]!r} and {header[last]!r} hold only digits, "
                    "so a decimal comma may have cut each number in two. Put such numbers in "
                    f"quotes or, if they are whole, rename {header[last]!r}"
                )


def _stand_in(quoted: re.Match[str]) -> str:
    """For a cell in quotes: something with no separator in it, unless the cell is empty."""
    return "q" if quoted[0].strip(' "') else ""
