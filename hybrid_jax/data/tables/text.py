"""Text files as tables: separated values and JSON Lines.

DuckDB reads a scratch copy in plain UTF-8 with one kind of newline, however the file was saved.
"""

import re
import shutil
from collections.abc import Collection
from itertools import islice
from pathlib import Path
from typing import TextIO

import duckdb

from hybrid_jax.data.tables import layout
from hybrid_jax.data.tables.table import SAMPLE_ROWS, Table, literal

HEAD_LINES = 200
JSON_START = re.compile(r'[\[\s]*\{\s*"')


def open_text(
    connection: duckdb.DuckDBPyConnection,
    name: str,
    text: TextIO,
    expect: Collection[str],
    copy: Path,
) -> Table:
    """The table in `text`, whose header is the row with the names in `expect`."""
    head = [text.readline().removeprefix("\ufeff"), *islice(text, HEAD_LINES)]
    if any("\0" in line for line in head):
        raise ValueError(f"{name} holds NUL characters, as UTF-16 does. Save it as CSV UTF-8")
    if ".jsonl" in name or JSON_START.match("".join(head)):
        _write(copy, head, text)
        return _open_json(connection, name, copy)
    found = layout.find_layout(head, expect)
    if found is None:
        raise ValueError(f"{name} is empty")
    # Blanking the title and header, instead of cutting them, keeps the lines' numbers.
    _write(copy, ["\n"] * found.skip + head[found.skip :], text)
    return _open_separated(connection, name, copy, found)


def _write(path: Path, head: list[str], rest: TextIO) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        file.writelines(head)
        shutil.copyfileobj(rest, file)


def _open_separated(
    connection: duckdb.DuckDBPyConnection, name: str, path: Path, found: layout.Layout
) -> Table:
    with path.open(encoding="utf-8") as file:
        if line := layout.open_quote(file, found.separator):
            raise ValueError(f"line {line:,} of {name} opens a quote that is not closed")

    def locate(row: int) -> str:
        with path.open(encoding="utf-8") as file:
            records = islice(layout.records(file, found.separator), row, row + 1)
            return "".join(f" (line {record.line:,})" for record in records)

    # Left to itself, DuckDB keeps all of the text that it has read.
    connection.execute("SET memory_limit = '256MB'")
    columns = [f"c{i}" for i in range(found.widest + 1)]
    # Empty rows are passed over. The test of c0 spares ordinary rows the pattern.
    rows = f"""(
        FROM read_csv(
            $path, delim = $separator, columns = $columns, auto_detect = false, header = false,
            quote = '"', escape = '"', null_padding = true, parallel = false
        )
        WHERE CASE WHEN c0 >= '!' AND c0 < '~' THEN true ELSE {_any_filled(columns)} END
    )"""
    parameters = {
        "path": literal(path),
        "separator": found.separator,
        "columns": dict.fromkeys(columns, "VARCHAR"),
    }
    return Table(
        connection,
        name,
        found.header or tuple(f"column {i + 1}" for i in range(found.width)),
        ["cell"] * found.width,
        rows,
        parameters,
        has_header=found.header is not None,
        expect_commas=found.separator == ";",
        overflow=_any_filled(columns[found.width :]),
        locate=locate,
    )


def _open_json(connection: duckdb.DuckDBPyConnection, name: str, path: Path) -> Table:
    objects = "read_json_objects($path, format = 'auto')"
    sample = f"FROM {objects} WHERE json_type(json) = 'OBJECT' LIMIT {SAMPLE_ROWS}"
    head = connection.execute(f"SELECT json_keys(json) {sample}", {"path": literal(path)})
    keys = tuple(dict.fromkeys(key for (keys,) in head.fetchall() for key in keys))
    if not keys:
        raise ValueError(f"{name} is empty")
    pointers = ["/" + key.replace("~", "~0").replace("/", "~1") for key in keys]
    columns = ", ".join(f"cells[{i + 1}] AS c{i}" for i in range(len(keys)))
    rows = f"(SELECT {columns} FROM (SELECT json_extract(json, $keys) AS cells FROM {objects}))"
    parameters = {"path": literal(path), "keys": pointers}
    return Table(connection, name, keys, ["json"] * len(keys), rows, parameters)


def _any_filled(columns: list[str]) -> str:
    return rf"regexp_matches(concat({', '.join(columns)}), '[^\s\p{{Z}}]')"
