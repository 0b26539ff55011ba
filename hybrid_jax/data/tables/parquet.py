"""Parquet files, through DuckDB. Columns go by position, so users' text never enters a query."""

import glob
import json
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import duckdb
import pandas as pd

from hybrid_jax.data.tables.cells import CellBlock, Cells, Request

BLOCK_CELLS = 2**20
SETTINGS: dict[str, Any] = dict.fromkeys(
    ("autoinstall_known_extensions", "autoload_known_extensions", "python_enable_replacements"),
    False,
)


class Reader:
    """One connection for all the files of a table, since making one takes longer than a file."""

    def __init__(self) -> None:
        self.connection = duckdb.connect(config=SETTINGS)
        # In a notebook without ipywidgets, DuckDB has no bar and refuses even to turn it off.
        with suppress(duckdb.InvalidInputException):
            self.connection.execute("SET enable_progress_bar = false")

    def blocks(self, name: str, path: Path, request: Request) -> Iterator[CellBlock]:
        try:
            yield from self._blocks([glob.escape(str(path.absolute()))], request)
        except duckdb.Error as error:
            raise ValueError(f"cannot read {name}: {str(error).splitlines()[0]}") from None

    def _blocks(self, path: list[str], request: Request) -> Iterator[CellBlock]:
        run = self.connection.execute
        # DuckDB renames a column "r" beside "R", so names come from the file's own schema.
        query = "SELECT name, num_children, converted_type FROM parquet_schema(?)"
        schema = iter(run(query, path).fetchall())
        stored = [f"c{i}" for i in range(next(schema)[1])]
        columns: dict[str, str] = {}
        for parts, sql in sorted(
            (x for c in stored for x in _fields(schema, c)), key=lambda x: len(x[0])
        ):
            columns.setdefault(".".join(parts), sql)
        header, selected = list(columns), list(columns.values())
        query = "SELECT value FROM parquet_kv_metadata(?) WHERE key = 'pandas'"
        notes = json.loads((run(query, path).fetchone() or ["{}"])[0])
        categorical = [
            x.get("field_name")
            for x in notes.get("columns", [])
            if x.get("pandas_type") == "categorical"
        ]
        levels = [header.index(x) for x in notes.get("index_columns", []) if x in header]
        taken = [i for i, x in enumerate(header) if request.reads(x)]
        listed = ", ".join(f"{selected[i]} AS e{i}" for i in {*taken, *levels} or {0})
        file = f"read_parquet(?, hive_partitioning = false) AS t({', '.join(stored)})"
        result = run(f"SELECT {listed} FROM {file}", path)
        vectors = max(1, BLOCK_CELLS // duckdb.__standard_vector_size__ // max(len(taken), 1))
        while len(chunk := result.fetch_df_chunk(vectors)):
            cells = {i: Cells.of(chunk[f"e{i}"]) for i in taken}
            block = CellBlock(header, cells, len(chunk), categorical=categorical)
            if levels:
                index = pd.DataFrame(index=[chunk[f"e{i}"].to_numpy() for i in levels]).index
                block.index = index if len(levels) > 1 else index.get_level_values(0)
            yield block


def _fields(schema: Iterator[Any], sql: str) -> list[tuple[list[str], str]]:
    """The path and expression of the next field, and of everything inside it if it is a struct."""
    name, n_parts, kind = next(schema)
    inner = (f"struct_extract_at({sql}, {i + 1})" for i in range(n_parts or 0))
    parts = [([name, *path], part) for each in inner for path, part in _fields(schema, each)]
    return [([name], sql), *([] if kind else parts)]
