"""Where the table sits in a text file: its separator, its header and its first row.

DuckDB's sniffer is not asked. Given one row with an extra cell, it can take every row above for a
title and drop them without a word, and it takes a title padded with separators for the header.
"""

import csv
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from operator import methodcaller
from typing import Any, NamedTuple

from hybrid_jax.data.tables.names import fold

# Commas and spaces come last, since they also occur inside numbers and text.
SEPARATORS = ("\t", "::", ";", "|", ",", " ")
MAX_LINE_BYTES = 16_000_000
NUMERIC = re.compile(r"[-+]?[\d.,]+")


class Record(NamedTuple):
    line: int  # where it starts, from 1
    last_line: int
    cells: list[str]


@dataclass(frozen=True)
class Layout:
    separator: str
    header: tuple[str, ...] | None
    skip: int  # lines above the first row of data
    width: int  # cells in a row
    widest: int  # the same with trailing separators
    title: int  # lines above the header
    sample: Sequence[Sequence[str]]  # the first rows of data


@contextmanager
def long_cells() -> Iterator[None]:
    """Lift the limit of 128 kB on a cell, which the csv module keeps for the whole process."""
    before = csv.field_size_limit(MAX_LINE_BYTES)
    try:
        yield
    finally:
        if before != MAX_LINE_BYTES:  # or else whoever lifted it puts it back
            csv.field_size_limit(before)


def records(lines: Iterable[str], separator: str) -> Iterator[Record]:
    """The records that are not empty, with their cells trimmed."""
    reader, line = _reader(lines, separator), 1
    with suppress(csv.Error):  # the wrong separator can make one endless cell
        for cells in reader:
            if any(cells := [cell.strip() for cell in cells]):
                yield Record(line, reader.line_num, cells)
            line = reader.line_num + 1


@long_cells()
def find_layout(head: Sequence[str], expect: Collection[str]) -> Layout | None:
    """The layout of a file that starts with these lines, or None if they are empty.

    The header is the row that holds most of the names in `expect`. If none does, the table starts
    at the first row of the usual width, which is a header unless it holds a number.
    """
    parsed = {separator: list(records(head, separator)) for separator in SEPARATORS}
    parsed = {separator: rows for separator, rows in parsed.items() if rows}
    if not parsed:
        return None
    separator = max(parsed, key=lambda separator: _regularity(parsed[separator], separator))
    wanted = set(map(fold, expect))
    # A title can mention a column or two, so a match counts only in a row as wide as the data.
    matches = [
        (found, other == separator, -row.line, other, row)
        for other, rows in parsed.items()
        if other != " " or separator == " "
        for width in [_usual_width(rows)]
        for row in rows
        if (found := len(wanted.intersection(map(fold, row.cells))))
        and (found == len(wanted) or len(row.cells) >= width)
    ]
    if matches:
        *_, separator, top = max(matches)
    else:
        rows = parsed[separator]
        width = _usual_width(rows)
        top = next(row for row in rows if _starts_table(row, width))
    below = [row for row in parsed[separator] if row.line >= top.line]
    title, sample = top.line - 1, [row.cells for row in below]
    widest = max(map(len, sample))
    if matches or not any(map(NUMERIC.fullmatch, top.cells)):
        header = tuple(top.cells)
        return Layout(separator, header, top.last_line, len(header), widest, title, sample[1:])
    return Layout(separator, None, title, _usual_width(below), widest, title, sample)


def _reader(lines: Iterable[str], separator: str) -> Any:
    if len(separator) > 1:
        lines, separator = map(methodcaller("replace", separator, "\x1f"), lines), "\x1f"
    return csv.reader(lines, delimiter=separator, skipinitialspace=separator != " ")


def _width(row: Record) -> int:
    return max(i for i, cell in enumerate(row.cells) if cell) + 1


def _usual_width(rows: Sequence[Record]) -> int:
    counts = Counter(map(_width, rows))
    return max(counts, key=lambda width: (counts[width], width))


def _regularity(rows: Sequence[Record], separator: str) -> tuple[bool, bool, float]:
    width = _usual_width(rows)
    share = sum(len(row.cells) >= width for row in rows) / len(rows)
    # Past a half, the order of SEPARATORS decides: a title must not tip the choice.
    return width > 1, separator != " ", min(share, 0.5)


def _starts_table(row: Record, width: int) -> bool:
    # A short row that starts with a number is damaged data, to be reported and not passed over.
    return _width(row) >= width or bool(NUMERIC.fullmatch(row.cells[0]))
