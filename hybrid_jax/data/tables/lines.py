"""Accounting for every line of a text file.

DuckDB takes a quote at the start of a cell at its word, so a stray one swallows the rows below it.
As long as it finds a row for each line, no cell holds a line break and nothing needs a closer look.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from pathlib import Path
from typing import NamedTuple, TextIO

from hybrid_jax.data.tables import layout
from hybrid_jax.data.tables.shape import RowShape

BLOCK = 2**17
TAIL_BYTES = 2**17
EMPTY_LINES = re.compile(rb"\n(?=\n)")


class Copy(NamedTuple):
    path: Path
    lines: int  # that are not empty
    longest: int  # no line has more bytes


def write_copy(path: Path, head: Iterable[str], rest: TextIO) -> Copy:
    """Write the text as UTF-8, and count its lines on the way."""
    lines = longest = 0
    with path.open("wb") as file:
        text = "".join(head)
        while text:
            file.write(block := text.encode())
            lines += block.count(b"\n") + (not block.endswith(b"\n")) - block.startswith(b"\n")
            lines -= len(EMPTY_LINES.findall(block))
            longest = max(longest, len(block))
            text = rest.read(BLOCK) + rest.readline()
    return Copy(path, lines, longest)


@dataclass(frozen=True)
class Lines:
    """The lines of a table, below its header."""

    name: str
    path: Path
    separator: str
    shape: RowShape

    def count_continued(self) -> int:
        """How many lines that are not empty carry on a cell from the line above.

        Raises:
            ValueError: If a quote is never closed, or has swallowed rows.
        """
        continued = opened = rows = 0
        with self.path.open(encoding="utf-8") as file, layout.long_cells():
            for number, line in enumerate(file, 1):
                if not opened:
                    if '"' in line and self._left_open.fullmatch(line):
                        opened, rows = number, int(self.looks_like_a_row(line))
                    continue
                continued += line != "\n"
                rows += rows < 2 and self.looks_like_a_row(line)
                if '"' in line and not self._left_open.fullmatch('"' + line):
                    # Of a true record's lines, only the one with its other cells is like a row.
                    if rows > 1:
                        raise ValueError(
                            f"line {opened:,} of {self.name} opens a quote that line {number:,} "
                            "closes, so lines that look like rows would be read as one cell. "
                            "Remove the stray quote. If they are one cell, pass a data frame"
                        )
                    opened = 0
        if opened:
            raise ValueError(f"line {opened:,} of {self.name} opens a quote that is not closed")
        return continued

    def looks_like_a_row(self, line: str) -> bool:
        """Whether the line would be a row, but for a stray quote."""
        if line.count(self.separator) < self.shape.width - 1:
            return False
        cells = next((record.cells for record in layout.records([line], self.separator)), [])
        if cells and self._left_open.fullmatch(line):
            cells += cells.pop().split(self.separator)
        return self.shape.fits([cell.strip(' "') for cell in cells])

    def count_set_apart(self) -> int:
        """The rows below the last empty one, if they are few beside the unbroken rows above."""
        with self.path.open("rb") as file:
            file.seek(max(0, self.path.stat().st_size - TAIL_BYTES))
            blank = f'{self.separator}" \t\n'.encode()
            runs = groupby(bool(line.strip(blank)) for line in file)
            blocks = [len(list(run)) for filled, run in runs if filled]
        return blocks[-1] if len(blocks) > 1 and blocks[-2] > blocks[-1] else 0

    @cached_property
    def _left_open(self) -> re.Pattern[str]:
        """A line that ends inside quotes. As in DuckDB, one space may come before them."""
        separator = re.escape(self.separator)
        quoted = ('"' if self.separator == " " else ' ?"') + '(?:[^"]++|"")*+'
        return re.compile(f'(?>(?:{quoted}"|(?!{quoted})).*?{separator})*+{quoted}')
