"""An open table, as a DuckDB query whose columns are called c0, c1, ….

Users' text never enters a query: columns go by position, and everything else is a parameter.
"""

import glob
import textwrap
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from pathlib import Path
from typing import Any, Literal

import duckdb
import pandas as pd

from hybrid_jax.data.tables import names

SAMPLE_ROWS = 20_000
CHUNK_CELLS = 2**20

# A "cell" is untyped text, which may spell an integer. A "string" was stored as one, and in "json"
# each value has a type of its own.
Kind = Literal["cell", "string", "number", "json"]


class NoRowsError(ValueError):
    """A table is empty, which one part of a folder may well be."""


class Fit(IntEnum):
    """How a row's cells compare with the header's."""

    EVEN = 0
    SHORT = 1
    PADDED = 2  # with empty cells to spare
    LONG = 3


@dataclass
class Table:
    """An open table.

    Attributes:
        name: What messages call it.
        names: The header, or "column 1", "column 2", … if there is none.
        categorical: The columns that the source itself declares to be categories.
        expect_commas: Whether decimal commas are likely, as they are between semicolons.
        fit: An SQL expression for each row's `Fit`.
        set_apart: How many rows stand below the last empty row, if they are few.
        account: Raises an error unless every line of a text file is accounted for. It is given
            the number of rows that were read, or None if reading failed.
        index: The rows' labels, if the source has them.
    """

    connection: duckdb.DuckDBPyConnection
    name: str
    names: tuple[Any, ...]
    kinds: Sequence[Kind]
    rows: str
    parameters: Mapping[str, Any] = field(default_factory=dict)
    has_header: bool = True
    categorical: Collection[int] = ()
    expect_commas: bool = False
    fit: str = "0"
    set_apart: int = 0
    account: Callable[[int | None], None] = lambda n_rows: None
    locate: Callable[[int], str] = lambda row: ""
    index: pd.Index | None = None

    @property
    def n_cells(self) -> int:
        """In a row of separated text. They are the first columns."""
        return self.kinds.count("cell")

    def find(self, name: str) -> int:
        """The position of a column."""
        return names.find(name, self.names, self.name)

    def where(self, row: int) -> str:
        """The place of a row, given its index among the rows of data."""
        return f"row {row + 1:,}{self.locate(row)} of {self.name}"

    def spell_out(self, row: int) -> str:
        """A row of a text file as it reads, which gives away a footer or a line of units."""
        if not self.n_cells:
            return ""
        cells = self.fetch([f"c{i}" for i in range(self.n_cells)], 1, row).iloc[0].fillna("")
        return f", which reads {textwrap.shorten(' | '.join(cells).rstrip(' |'), 80)!r}"

    def text(self, index: int) -> str:
        """An SQL expression for a column's cells as text."""
        return f"(c{index} ->> '$')" if self.kinds[index] == "json" else f"c{index}::VARCHAR"

    def fetch(
        self, expressions: list[str], n_rows: int, start: int = 0, where: str = "true"
    ) -> pd.DataFrame:
        query = f"SELECT {', '.join(expressions)} FROM {self.rows} WHERE {where}"
        query += f" LIMIT {n_rows} OFFSET {start}"
        return self.connection.execute(query, self.parameters).df()

    def stream(self, expressions: list[str]) -> Iterator[pd.DataFrame]:
        """Every row in order, a few megabytes at a time."""
        query = f"SELECT {', '.join(expressions)} FROM {self.rows}"
        result = self.connection.execute(query, self.parameters)
        vectors = max(1, CHUNK_CELLS // (duckdb.__standard_vector_size__ * len(expressions)))
        n_rows = 0
        while len(chunk := result.fetch_df_chunk(vectors)):
            n_rows += len(chunk)
            yield chunk
        self.account(n_rows)


def literal(path: Path) -> str:
    """A path that DuckDB takes neither for a pattern nor for a web address."""
    return glob.escape(str(path.absolute()))
