"""Text files as tables: separated values and JSON Lines, gzipped or not."""

import codecs
import gzip
from collections.abc import Collection
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any, TextIO

import duckdb

from hybrid_jax.tables import layout
from hybrid_jax.tables.table import SAMPLE_ROWS, Table, literal


@dataclass(frozen=True)
class Text:
    """A text file, and how to open it."""

    path: Path
    encoding: str
    gzipped: bool

    @property
    def is_utf8(self) -> bool:
        try:
            return codecs.lookup(self.encoding).name in ("utf-8", "utf-8-sig")
        except LookupError:
            raise ValueError(f"encoding={self.encoding!r} is not a known encoding") from None

    def open(self) -> TextIO:
        encoding = "utf-8-sig" if self.is_utf8 else self.encoding
        if self.gzipped:
            return gzip.open(self.path, "rt", encoding=encoding)
        return self.path.open(encoding=encoding)

    def copy(self, scratch: Path, skip: int = 0) -> "Text":
        """All but the first `skip` lines, as plain UTF-8 with one kind of newline."""
        copy = Text(scratch / "table", "utf-8", gzipped=False)
        with self.open() as text, copy.path.open("w", encoding="utf-8", newline="") as plain:
            plain.writelines(islice(text, skip, None))
        return copy

    @property
    def parameters(self) -> dict[str, Any]:
        return {"path": literal(self.path), "packing": "gzip" if self.gzipped else "uncompressed"}


def open_separated(
    connection: duckdb.DuckDBPyConnection,
    text: Text,
    head: list[str],
    expect: Collection[str],
    scratch: Path,
) -> Table:
    found = layout.find_layout(head, expect)
    if found is None:
        raise ValueError(f"{text.path.name} is empty")
    with text.open() as file:
        if line := layout.open_quote(file, found.separator):
            raise ValueError(f"line {line:,} of {text.path.name} opens a quote that is not closed")
        mixed_newlines = isinstance(file.newlines, tuple)
    data, skip = text, found.skip
    # DuckDB stops at a second kind of newline, and miscounts the lines to skip if they hold quotes.
    if mixed_newlines or not text.is_utf8 or any('"' in line for line in head[:skip]):
        data, skip = text.copy(scratch, skip), 0

    def locate(row: int) -> str:
        with text.open() as file:
            lines = (r.line for r in layout.records(file, found.separator) if r.line > found.skip)
            return "".join(f" (line {line:,})" for line in islice(lines, row, row + 1))

    columns = [f"c{i}" for i in range(found.widest + 1)]
    rows = f"""(
        FROM read_csv(
            $path, compression = $packing, delim = $separator, skip = $skip, columns = $columns,
            auto_detect = false, header = false, quote = '"', escape = '"', null_padding = true,
            parallel = false, hive_partitioning = false
        )
        WHERE CASE WHEN c0 >= '!' AND c0 < '~' THEN true ELSE {_any_filled(columns)} END
    )"""
    parameters = data.parameters | {
        "separator": found.separator,
        "skip": skip,
        "columns": dict.fromkeys(columns, "VARCHAR"),
    }
    return Table(
        connection,
        text.path.name,
        found.header or tuple(f"column {i + 1}" for i in range(found.width)),
        ("cell",) * found.width,
        rows,
        parameters,
        has_header=found.header is not None,
        expect_commas=found.separator == ";",
        overflow=_any_filled(columns[found.width :]),
        locate=locate,
    )


def open_json(connection: duckdb.DuckDBPyConnection, text: Text, scratch: Path) -> Table:
    with (gzip.open if text.gzipped else open)(text.path, "rb") as file:
        marked = file.read(3) == codecs.BOM_UTF8  # which DuckDB's JSON reader refuses
    parameters = (text.copy(scratch) if marked or not text.is_utf8 else text).parameters
    objects = (
        "read_json_objects($path, compression = $packing, format = 'auto', "
        "hive_partitioning = false)"
    )
    sample = f"FROM {objects} WHERE json_type(json) = 'OBJECT' LIMIT {SAMPLE_ROWS}"
    head = connection.execute(f"SELECT json_keys(json) {sample}", parameters).fetchall()
    keys = tuple(dict.fromkeys(key for (keys,) in head for key in keys))
    if not keys:
        raise ValueError(f"{text.path.name} is empty")
    parameters["keys"] = ["/" + key.replace("~", "~0").replace("/", "~1") for key in keys]
    columns = ", ".join(f"cells[{i + 1}] AS c{i}" for i in range(len(keys)))
    rows = f"(SELECT {columns} FROM (SELECT json_extract(json, $keys) AS cells FROM {objects}))"
    return Table(connection, text.path.name, keys, ("json",) * len(keys), rows, parameters)


def _any_filled(columns: list[str]) -> str:
    return rf"regexp_matches(concat({', '.join(columns)}), '[^\s\p{{Z}}]')"
