"""Opening a file or a data frame as a `Table`."""

import gzip
import io
import json
import os
import shutil
import tempfile
import zlib
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO, TextIO

import duckdb
import numpy as np
import pandas as pd

from hybrid_jax.data.tables.names import fold
from hybrid_jax.data.tables.table import Kind, Table, literal
from hybrid_jax.data.tables.text import open_text

NUMBER_TYPES = ("int", "integer", "float", "double", "decimal", "boolean")


@contextmanager
def open_table(
    source: Any, expect: Collection[str], *, encoding: str = "utf-8", encoding_advice: str = ""
) -> Iterator[Table]:
    """Open a data frame, or one local file: Parquet, JSON Lines or separated text, maybe gzipped.

    Args:
        expect: The names of the columns to be read. They mark the header, below any title.
        encoding: Of a text file.
        encoding_advice: A sentence to end the error about a file in another encoding.
    """
    is_file = isinstance(source, str | os.PathLike)
    name = Path(source).name if is_file else "the data frame"
    with tempfile.TemporaryDirectory() as scratch, _connect(scratch) as connection:
        copy = Path(scratch) / "table"
        try:
            if is_file:
                path = Path(source).expanduser()
                yield _open_file(connection, path, expect, encoding, copy)
            else:
                yield _open_frame(connection, name, source, expect)
        except UnicodeError:
            raise ValueError(
                f"{name} is not {encoding.upper()} text: it is in another encoding, such as UTF-16 "
                f"or Windows-1252, or is not text. Save it as CSV UTF-8. {encoding_advice}".strip()
            ) from None
        except (duckdb.Error, EOFError, zlib.error, gzip.BadGzipFile) as error:
            # DuckDB goes on to suggest options of its own, which our callers cannot pass.
            cause = str(error).split("Possible")[0].split("\n\n")[0].strip().replace("\n", ". ")
            cause = cause.replace(str(copy), name)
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
    # In a notebook without ipywidgets, DuckDB has no bar and refuses even to turn it off.
    with suppress(duckdb.InvalidInputException):
        connection.execute("SET enable_progress_bar = false")
    return connection


def _open_file(
    connection: duckdb.DuckDBPyConnection,
    path: Path,
    expect: Collection[str],
    encoding: str,
    copy: Path,
) -> Table:
    if path.exists() and not path.is_file():
        found = "a folder" if path.is_dir() else "not a regular file"
        raise ValueError(f"{path} is {found}. Name the one file that holds the table")
    with path.open("rb") as file:
        gzipped = file.read(2) == b"\x1f\x8b"
    opener: Any = gzip.open if gzipped else open
    with opener(path, "rb") as file:
        magic = file.read(4)
        file.seek(0)
        if magic in (b"PK\x03\x04", b"\xd0\xcf\x11\xe0"):
            raise ValueError(f"{path.name} is a workbook or a zip archive. Save the table as CSV")
        if magic != b"PAR1":
            with _decoded(file, encoding) as text:
                return open_text(connection, path.name, text, expect, copy)
        if gzipped:
            with copy.open("wb") as plain:
                shutil.copyfileobj(file, plain)
        return _open_parquet(connection, path.name, copy if gzipped else path)


def _decoded(file: BinaryIO, encoding: str) -> TextIO:
    try:
        return io.TextIOWrapper(file, encoding)
    except LookupError:
        raise ValueError(f"encoding={encoding!r} is not a known encoding") from None


def _open_parquet(connection: duckdb.DuckDBPyConnection, name: str, path: Path) -> Table:
    file, parameters = "read_parquet($path, hive_partitioning = false)", {"path": literal(path)}
    schema = connection.execute(f"FROM {file} LIMIT 0", parameters).description
    header = tuple(column[0] for column in schema)
    kinds = tuple(_kind(column[1].id) for column in schema)
    rows = f"{file} AS t({', '.join(f'c{i}' for i in range(len(header)))})"
    return Table(connection, name, header, kinds, rows, parameters)


def _open_frame(
    connection: duckdb.DuckDBPyConnection, name: str, source: object, expect: Collection[str]
) -> Table:
    parts = source.values() if isinstance(source, Mapping) else [source]
    labelled = any(isinstance(part, pd.DataFrame | pd.Series) for part in parts)
    if hasattr(source, "to_pandas"):
        source = source.to_pandas()
    elif isinstance(source, Mapping | list):
        source = pd.DataFrame(source)
    if not isinstance(source, pd.DataFrame):
        raise TypeError(f"expected a file's path or a data frame, not {type(source).__name__}")
    if source.empty:
        raise ValueError(f"{name} has no rows")
    # Other columns may hold anything, and are not worth converting.
    wanted, unread = set(map(fold, expect)), pd.Series(False, range(len(source)))
    given = [column if fold(key) in wanted else unread for key, column in source.items()]
    kinds, columns = zip(*map(_one_type, given), strict=True)
    arrays = {f"c{i}": column.array for i, column in enumerate(columns)}
    connection.register("frame", pd.DataFrame(arrays, copy=False))
    return Table(
        connection,
        name,
        tuple(source.columns),
        kinds,
        "frame",
        categorical=[i for i, column in enumerate(given) if column.dtype == "category"],
        locate=lambda row: f" (index {source.index[row]})",
        index=source.index if labelled else None,
    )


def _one_type(column: pd.Series) -> tuple[Kind, pd.Series]:
    """Settle a column's type from all its values, where DuckDB would look at a sample."""
    if column.dtype in ("category", object):
        column = column.astype(object).convert_dtypes()
    if column.dtype.kind in "biuf":
        return "number", column.astype("float32") if column.dtype == "float16" else column
    if column.dtype == object:
        return "json", column.map(_as_json, na_action="ignore").astype("string")
    return "string", column.astype("string")


def _as_json(cell: object) -> str:
    plain = cell.tolist() if isinstance(cell, np.generic | np.ndarray) else cell
    return json.dumps(plain, default=str, skipkeys=True)


def _kind(sql_type: str) -> Kind:
    return "number" if sql_type.endswith(NUMBER_TYPES) else "string"
