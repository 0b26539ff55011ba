"""The wanted columns of one table, which may lie in several files of several formats."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from jaxtyping import Bool, Int

from hybrid_jax.data.column_names import find, fold, matches
from hybrid_jax.data.tables import formats, parquet
from hybrid_jax.data.tables.cells import CellBlock, Cells, Request, decimal_marks, unnest
from hybrid_jax.data.tables.files import partition_columns

FRAME = "the data frame"


class NoRowsError(ValueError):
    """A table is empty, which a table of rewards may well be."""


class Piece(NamedTuple):
    """Where a block came from."""

    file: int
    name: str
    start: int  # its first row in the table as it was read
    first: int  # and in its file
    lines: Any


@dataclass
class Table:
    """Typed cells, under the names that were asked for.

    Attributes:
        name: What messages call it.
        header: The names of all the columns of its first file.
        headings: Each column's name as the source spells it.
        categorical: The columns that the source itself declares to be categories.
        index: The rows' labels, if the source has them.
        kept: The places of its rows among those that were read, once some are left out.
    """

    request: Request
    name: str = ""
    header: Sequence[Any] = ()
    has_header: bool = True
    columns: dict[Any, list[Cells]] = field(default_factory=dict)
    headings: dict[Any, Any] = field(default_factory=dict)
    categorical: set[Any] = field(default_factory=set)
    pieces: list[Piece] = field(default_factory=list)
    sizes: list[int] = field(default_factory=list)
    index: pd.Index | None = None
    kept: Int[np.ndarray, " n"] | None = None
    dropped: int = 0

    def __len__(self) -> int:
        return sum(self.sizes)

    def title(self, name: Any) -> str:
        return repr(self.headings[name])

    def files(self) -> Iterator[tuple[str, slice]]:
        """The name and the rows of each file that has any."""
        sizes = np.bincount([piece.file for piece in self.pieces], self.sizes).astype(int)
        names = {piece.file: piece.name for piece in self.pieces}
        for file, stop in enumerate(np.cumsum(sizes).tolist()):
            if sizes[file]:
                yield names[file], slice(stop - sizes[file], stop)

    def where(self, row: int) -> str:
        piece = self.pieces[self._locate(row)[0]]
        place = int(row if self.kept is None else self.kept[row]) - piece.start
        note = ""
        if piece.lines is not None:
            line = piece.lines[place]
            note = f" (index {line})" if piece.name == FRAME else f" (line {line:,})"
        return f"row {piece.first + place + 1:,}{note} of {piece.name}"

    def cell(self, name: Any, row: int) -> Any:
        block, place = self._locate(row)
        cells = self.columns[name][block]
        return cells.values[place if cells.codes is None else cells.codes[place]]

    def take(self, keep: Bool[np.ndarray, " n"]) -> Self:
        """These rows alone. The others are counted in `dropped`."""
        masks = np.split(keep, np.cumsum(self.sizes)[:-1])
        return replace(
            self,
            columns={name: list(map(Cells.take, x, masks)) for name, x in self.columns.items()},
            sizes=[int(mask.sum()) for mask in masks],
            index=None if self.index is None else self.index[keep],
            kept=np.flatnonzero(keep) if self.kept is None else self.kept[keep],
            dropped=self.dropped + int((~keep).sum()),
        )

    def _locate(self, row: int) -> tuple[int, int]:
        block = int(np.searchsorted(np.cumsum(self.sizes), row, "right"))
        return block, row - sum(self.sizes[:block])

    def _add(self, block: CellBlock, found: dict[Any, int], file: int, name: str) -> None:
        start = self.pieces[-1].start + self.sizes[-1] if self.pieces else 0
        is_new = not self.pieces or self.pieces[-1].file != file
        first = 0 if is_new else self.pieces[-1].first + self.sizes[-1]
        for key in found:
            if key not in self.columns:
                self.headings[key] = block.header[found[key]]
                self.columns[key] = [Cells.repeated("", size) for size in self.sizes]
            if block.header[found[key]] in block.categorical:
                self.categorical.add(key)
        blank = Cells.repeated("", block.n_rows)
        for key, column in self.columns.items():
            column.append(block.columns[found[key]] if key in found else blank)
        self.pieces.append(Piece(file, name, start, first, block.lines))
        self.sizes.append(block.n_rows)


def read_table(sources: Sequence[Any], request: Request, name: str | None = None) -> Table:
    """Every row that is not empty, of a data frame or of each file in turn.

    Args:
        sources: From `files.find_sources`.
        name: What messages call the file, if not by its own name.
    """
    table, indexes, keys, is_blank = Table(request), [], dict[Any, None](), True
    for file, title, block in _blocks(sources, request, name):
        is_blank = False
        if not block.n_rows:
            continue
        if not table.pieces:
            table.name, table.header, table.has_header = title, block.header, block.has_header
        if request.names and not block.has_header:
            raise ValueError(f"{title} has no header row with the names of its columns")
        keys |= dict.fromkeys(block.header)
        names = [x for x in request.names if not block.is_sparse or matches(x, block.header)]
        found = {x: find(x, block.header, title) for x in names}
        for place, heading in enumerate(block.header) if request.patterns else ():
            if place in block.columns and request.fits(heading) and place not in found.values():
                found[heading] = find(heading, block.header, title) if heading in found else place
        table._add(block, found, file, title)
        indexes.append(block.index)
    if not table.pieces:
        title = name or (sources[0].name if isinstance(sources[0], Path) else FRAME)
        others = ", like the other files" * (len(sources) > 1)
        raise NoRowsError(f"{title} {'is empty' if is_blank else 'has no rows'}{others}")
    for absent in (x for x in request.names if x not in table.columns):
        find(absent, list(keys), table.name)
    if len(sources) == 1 and indexes[0] is not None:  # each file's would start again
        table.index = indexes[0].append(indexes[1:]) if indexes[1:] else indexes[0]
    return table


def _blocks(
    sources: Sequence[Any], request: Request, name: str | None = None
) -> Iterator[tuple[int, str, CellBlock]]:
    """Each block with the number and name of its file, its folders' columns and decimal marks."""
    database = cache(parquet.Reader)
    for file, source in enumerate(sources):
        folders = partition_columns(source) if isinstance(source, Path) else {}
        if isinstance(source, Path):
            title = name or "/".join([*map("=".join, folders.items()), source.name])
            found = formats.file_blocks(title, source, request, database)
        else:
            title, found = name or FRAME, iter([formats.frame_block(source, request)])
        marks: dict[Any, str | None] = {}
        for block in found:
            unnest(block, request)
            if not marks.keys() >= {block.header[i] for i in block.columns}:
                shown = decimal_marks(block, request).items()
                marks = {block.header[place]: mark for place, mark in shown} | marks
            for i, cells in block.columns.items():
                mark = marks[block.header[i]]
                if mark is None and block.expects_commas and request.is_label(block.header[i]):
                    mark = ","
                block.columns[i] = cells._replace(mark=mark, is_untyped=block.is_untyped)
            own = set(map(fold, block.header)) if folders else set()
            for key in (key for key in folders if fold(key) not in own):
                block.columns[len(block.header)] = Cells.repeated(folders[key], block.n_rows)
                block.header = [*block.header, key]
            yield file, title, block
