"""Text files as tables: separated values and JSON Lines, gzipped or not."""

import codecs
import gzip
import json
import shutil
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any, TextIO

import duckdb

from hybrid_jax.tables import layout
from hybrid_jax.tables.table import SAMPLE_ROWS, Kind, Table, literal


@dataclass(frozen=True)
class Text:
    """A text file. A byte-order mark for UTF-16, a spreadsheet's "Unicode text", is obeyed."""

    path: Path
    encoding: str
    gzipped: bool

    @cached_property
    def start(self) -> bytes:
        with (gzip.open if self.gzipped else open)(self.path, "rb") as file:
            return file.read(3)

    @cached_property
    def codec(self) -> str:
        if self.start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            return "utf-16"
        try:
            name = codecs.lookup(self.encoding).name
        except LookupError:
            raise ValueError(f"encoding={self.encoding!r} is not a known encoding") from None
        return "utf-8-sig" if name == "utf-8" else name

    def open(self) -> TextIO:
        if self.gzipped:
            return gzip.open(self.path, "rt", encoding=self.codec)
        return self.path.open(encoding=self.codec)

    def for_duckdb(self, scratch: Path, *, rewrite: bool) -> dict[str, Any]:
        """The file's parameters, or those of a copy in plain UTF-8 with one kind of newline."""
        if self.codec == "utf-8-sig" and not rewrite:
            return {"path": literal(self.path), "packing": "gzip" if self.gzipped else "none"}
        copy = scratch / "table"
        with self.open() as text, copy.open("w", encoding="utf-8", newline="") as plain:
            shutil.copyfileobj(text, plain)
        return {"path": literal(copy), "packing": "none"}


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
        quotes = sum(block.count('"') for block in iter(lambda: file.read(2**20), ""))
        mixed_newlines = isinstance(file.newlines, tuple)
        if quotes % 2:  # DuckDB would silently drop everything after a quote that is left open
            file.seek(0)
            for _ in layout.records(file, found.separator, strict=True):
                pass

    def locate(row: int) -> str:
        with text.open() as file:
            data = (r for r in layout.records(file, found.separator) if r.position >= found.skip)
            return "".join(f" (line {record.line:,})" for record in islice(data, row, row + 1))

    columns = [f"c{i}" for i in range(found.widest + 1)]
    rows = f"""(
        FROM read_csv(
            $path, compression = $packing, delim = $separator, skip = $skip, columns = $columns,
            auto_detect = false, header = false, quote = '"', escape = '"', null_padding = true,
            parallel = false, hive_partitioning = false
        )
        WHERE CASE WHEN c0 >= '!' AND c0 < '~' THEN true ELSE {_any_filled(columns)} END
    )"""
    parameters = text.for_duckdb(scratch, rewrite=mixed_newlines) | {
        "separator": found.separator,
        "skip": found.skip,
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
        overflow=_any_filled(columns[found.width :]),
        locate=locate,
    )


def open_json(connection: duckdb.DuckDBPyConnection, text: Text, scratch: Path) -> Table:
    parameters = text.for_duckdb(scratch, rewrite=text.start == codecs.BOM_UTF8)
    parameters["packing"] = parameters["packing"].replace("none", "uncompressed")
    objects = (
        "read_json_objects($path, compression = $packing, format = 'auto', "
        "hive_partitioning = false)"
    )
    kinds: dict[str, Kind] = {}
    sample = f"FROM {objects} WHERE json_type(json) = 'OBJECT' LIMIT {SAMPLE_ROWS}"
    for (row,) in connection.execute(sample, parameters).fetchall():
        for key, value in json.loads(row).items():
            kinds[key] = "string" if isinstance(value, str) else kinds.get(key, "cell")
    if not kinds:
        raise ValueError(f"{text.path.name} is empty")
    parameters["keys"] = ["/" + key.replace("~", "~0").replace("/", "~1") for key in kinds]
    columns = ", ".join(f"cells[{i + 1}] AS c{i}" for i in range(len(kinds)))
    cells = f"(SELECT json_extract_string(json, $keys) AS cells FROM {objects})"
    rows = f"(SELECT {columns} FROM {cells})"
    return Table(connection, text.path.name, tuple(kinds), tuple(kinds.values()), rows, parameters)


def _any_filled(columns: list[str]) -> str:
    return rf"regexp_matches(concat({', '.join(columns)}), '[^\s\p{{Z}}]')"
