"""Where the table sits in a text file: its separator, its header and its first row.

DuckDB's sniffer is not asked, because it passes over rows that do not fit its guess.
"""

import csv
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from operator import methodcaller
from typing import NamedTuple

from hybrid_jax.tables.names import fold

# Commas and spaces come last, since they also occur inside numbers and text.
SEPARATORS = ("\t", "::", ";", "|", ",", " ")
NUMERIC = re.compile(r"[-+]?[\d.,]+")


class Record(NamedTuple):
    position: int  # among all records, empty ones included
    line: int
    cells: list[str]


@dataclass(frozen=True)
class Layout:
    separator: str
    header: tuple[str, ...] | None
    skip: int  # records above the first row of data
    width: int  # cells in a row
    widest: int  # the same with trailing separators


def records(lines: Iterable[str], separator: str, *, strict: bool = False) -> Iterator[Record]:
    """The records that are not empty, with their cells trimmed."""
    if len(separator) > 1:
        lines = map(methodcaller("replace", separator, "\x1f"), lines)
        separator = "\x1f"
    reader = csv.reader(
        lines, delimiter=separator, skipinitialspace=separator != " ", strict=strict
    )
    line = 1
    try:
        for position, cells in enumerate(reader):
            if any(cells := [cell.strip() for cell in cells]):
                yield Record(position, line, cells)
            line = reader.line_num + 1
    except csv.Error as error:
        raise ValueError(f"line {line:,} opens a quote that is not closed ({error})") from None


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
        (found, other == separator, -row.position, other, row)
        for other, rows in parsed.items()
        if other != " " or separator == " "
        for width in [_usual_width(rows)]
        for row in rows
        if (found := len(wanted.intersection(map(fold, row.cells))))
        and (found == len(wanted) or (other == separator and len(row.cells) >= width))
    ]
    if matches:
        *_, separator, top = max(matches)
    else:
        rows = parsed[separator]
        width = _usual_width(rows)
        top = next(row for row in rows if _starts_table(row, width))
    below = [row for row in parsed[separator] if row.position >= top.position]
    widest = max(len(row.cells) for row in below)
    if matches or not any(map(NUMERIC.fullmatch, top.cells)):
        return Layout(separator, tuple(top.cells), top.position + 1, len(top.cells), widest)
    return Layout(separator, None, top.position, _usual_width(below), widest)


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
