"""Files and data frames as DuckDB tables whose columns are called c0, c1, ….

Users' text never enters a query: columns go by position, and everything else is a parameter.
"""

import codecs
import glob
import gzip
import json
import os
import shutil
import tempfile
import zlib
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any, Literal, TextIO

import duckdb
import pandas as pd

from hybrid_jax.tables import layout, names

HEAD_LINES = 200
SAMPLE_ROWS = 20_000
CHUNK_CELLS = 2**20
NUMBER_TYPES = ("int", "integer", "float", "double", "decimal", "boolean")

# A "cell" is untyped text, which may spell an integer; a "string" was stored as one.
Kind = Literal["cell", "string", "number"]


@dataclass
class Table:
    """An open table.

    Attributes:
        name: What messages call it.
        names: The header, or "column 1", "column 2", … if there is none.
        categorical: The columns that the source itself declares to be categories.
        overflow: An SQL condition that holds in rows with more cells than there are columns.
    """

    connection: duckdb.DuckDBPyConnection
    name: str
    names: tuple[Any, ...]
    kinds: tuple[Kind, ...]
    rows: str
    parameters: Mapping[str, Any] = field(default_factory=dict)
    has_header: bool = True
    categorical: Collection[int] = ()
    overflow: str = "false"
    locate: Callable[[int], str] = lambda row: ""

    def find(self, name: str) -> int:
        """The position of a column."""
        return names.find(name, self.names, self.name)

    def where(self, row: int) -> str:
        """The place of a row, given its index among the rows of data."""
        return f"row {row + 1:,}{self.locate(row)} of {self.name}"

    def fetch(self, expressions: list[str], n_rows: int, start: int = 0) -> pd.DataFrame:
        query = f"SELECT {', '.join(expressions)} FROM {self.rows} LIMIT {n_rows} OFFSET {start}"
        return self.connection.execute(query, self.parameters).df()

    def stream(self, expressions: list[str]) -> Iterator[pd.DataFrame]:
        """Every row in order, a few megabytes at a time."""
        query = f"SELECT {', '.join(expressions)} FROM {self.rows}"
        result = self.connection.execute(query, self.parameters)
        vectors = max(1, CHUNK_CELLS // (duckdb.__standard_vector_size__ * len(expressions)))
        while len(chunk := result.fetch_df_chunk(vectors)):
            yield chunk


@contextmanager
def open_table(
    source: Any, *, expect: Collection[str] = (), encoding: str = "utf-8"
) -> Iterator[Table]:
    """Open a data frame, or one local file: Parquet, JSON Lines or separated text, maybe gzipped.

    Args:
        expect: Column names that mark the header, if there is one, below any title.
        encoding: Of a text file.
    """
    is_file = isinstance(source, str | os.PathLike)
    name = Path(source).name if is_file else "the data frame"
    with tempfile.TemporaryDirectory() as scratch, _connect(scratch) as connection:
        try:
            if is_file:
                path = Path(source).expanduser()
                yield _open_file(connection, path, expect, encoding, Path(scratch))
            else:
                yield _open_frame(connection, name, source)
        except UnicodeError:
            raise ValueError(
                f"{name} is not {encoding} text. Save it as CSV in UTF-8, or name its encoding: "
                "spreadsheets also write encoding='cp1252' and encoding='utf-16'"
            ) from None
        except (duckdb.Error, EOFError, zlib.error, gzip.BadGzipFile) as error:
            # DuckDB goes on to suggest options of its own, which our callers cannot pass.
            cause = str(error).split("Possible")[0].split("\n\n")[0].strip().replace("\n", ". ")
            raise ValueError(f"cannot read {name}: {cause[:500]}") from None


def _connect(scratch: str) -> duckdb.DuckDBPyConnection:
    connection = duckdb.connect(
        config={
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "python_enable_replacements": False,
            "temp_directory": scratch,
        }
    )
    connection.execute("SET enable_progress_bar = false")
    return connection


def _open_file(
    connection: duckdb.DuckDBPyConnection,
    path: Path,
    expect: Collection[str],
    encoding: str,
    scratch: Path,
) -> Table:
    with path.open("rb") as file:
        magic = file.read(4)
    if magic == b"PAR1":
        return _open_parquet(connection, path)
    if magic in (b"PK\x03\x04", b"\xd0\xcf\x11\xe0"):
        raise ValueError(f"{path.name} is a workbook or a zip archive. Save the table as CSV")
    text = _Text(path, encoding, gzipped=magic.startswith(b"\x1f\x8b"))
    with text.open() as lines:
        head = list(islice(lines, HEAD_LINES))
    if any("\0" in line for line in head):
        raise UnicodeError
    if "".join(head).lstrip("[ \t\n").startswith("{"):
        return _open_json(connection, text, scratch)
    return _open_separated(connection, text, head, expect, scratch)


@dataclass(frozen=True)
class _Text:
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

    def for_duckdb(self, scratch: Path, *, rewrite: bool) -> dict[str, Any]:
        """The file's parameters, or those of a copy in plain UTF-8 with one kind of newline."""
        if self.is_utf8 and not rewrite:
            return {"path": _literal(self.path), "packing": "gzip" if self.gzipped else "none"}
        copy = scratch / "table"
        with self.open() as text, copy.open("w", encoding="utf-8", newline="") as plain:
            shutil.copyfileobj(text, plain)
        return {"path": _literal(copy), "packing": "none"}


def _open_separated(
    connection: duckdb.DuckDBPyConnection,
    text: _Text,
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


def _open_json(connection: duckdb.DuckDBPyConnection, text: _Text, scratch: Path) -> Table:
    with (gzip.open if text.gzipped else open)(text.path, "rb") as file:
        parameters = text.for_duckdb(scratch, rewrite=file.read(3) == codecs.BOM_UTF8)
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


def _open_parquet(connection: duckdb.DuckDBPyConnection, path: Path) -> Table:
    file, parameters = "read_parquet($path, hive_partitioning = false)", {"path": _literal(path)}
    schema = connection.execute(f"FROM {file} LIMIT 0", parameters).description
    header = tuple(column[0] for column in schema)
    kinds = tuple(_kind(column[1].id) for column in schema)
    rows = f"{file} AS t({', '.join(f'c{i}' for i in range(len(header)))})"
    return Table(connection, path.name, header, kinds, rows, parameters)


def _open_frame(connection: duckdb.DuckDBPyConnection, name: str, source: Any) -> Table:
    if hasattr(source, "to_pandas"):
        source = source.to_pandas()
    elif isinstance(source, Mapping | list):
        source = pd.DataFrame(source)
    if not isinstance(source, pd.DataFrame):
        raise TypeError(f"expected a file's path or a data frame, not {type(source).__name__}")
    if source.empty:
        raise ValueError(f"{name} has no rows")
    given = [column for _, column in source.items()]
    columns = {f"c{i}": _one_type(column).array for i, column in enumerate(given)}
    connection.register("frame", pd.DataFrame(columns, copy=False))
    return Table(
        connection,
        name,
        tuple(source.columns),
        tuple(_kind(column[1].id) for column in connection.sql("FROM frame").description),
        "frame",
        categorical=[i for i, column in enumerate(given) if column.dtype == "category"],
        locate=lambda row: f" (index {source.index[row]})",
    )


def _one_type(column: pd.Series) -> pd.Series:
    """Settle a column's type from all its values, where DuckDB would look at a sample."""
    if column.dtype == "category":
        return (
            column
            if column.cat.categories.inferred_type == "string"
            else _one_type(column.astype(object))
        )
    if column.dtype == object:
        column = column.convert_dtypes()
    if column.dtype == "float16":
        return column.astype("float32")
    return column if column.dtype.kind in "biuf" else column.astype("string")


def _kind(sql_type: str) -> Kind:
    return "number" if sql_type.endswith(NUMBER_TYPES) else "string"


def _any_filled(columns: list[str]) -> str:
    return rf"regexp_matches(concat({', '.join(columns)}), '[^\s\p{{Z}}]')"


def _literal(path: Path) -> str:
    """A path that DuckDB takes neither for a pattern nor for a web address."""
    return glob.escape(str(path.absolute()))
