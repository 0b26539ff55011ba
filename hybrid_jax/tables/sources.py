"""Opening a file or a data frame as a `Table`."""

import gzip
import os
import tempfile
import zlib
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any

import duckdb
import pandas as pd

from hybrid_jax.tables.names import fold
from hybrid_jax.tables.table import Kind, Table, literal
from hybrid_jax.tables.text import Text, open_json, open_separated

HEAD_LINES = 200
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
        try:
            if is_file:
                path = Path(source).expanduser()
                yield _open_file(connection, path, expect, encoding, Path(scratch))
            else:
                yield _open_frame(connection, name, source, expect)
        except UnicodeError:
            cause = f"{name} is not {encoding} text. Save it as CSV in UTF-8. {encoding_advice}"
            raise ValueError(cause.strip()) from None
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
    text = Text(path, encoding, gzipped=magic.startswith(b"\x1f\x8b"))
    with text.open() as lines:
        head = list(islice(lines, HEAD_LINES))
    if any("\0" in line for line in head):
        raise UnicodeError
    if "".join(head).lstrip("[ \t\n").startswith("{"):
        return open_json(connection, text, scratch)
    return open_separated(connection, text, head, expect, scratch)


def _open_parquet(connection: duckdb.DuckDBPyConnection, path: Path) -> Table:
    file, parameters = "read_parquet($path, hive_partitioning = false)", {"path": literal(path)}
    schema = connection.execute(f"FROM {file} LIMIT 0", parameters).description
    header = tuple(column[0] for column in schema)
    kinds = tuple(_kind(column[1].id) for column in schema)
    rows = f"{file} AS t({', '.join(f'c{i}' for i in range(len(header)))})"
    return Table(connection, path.name, header, kinds, rows, parameters)


def _open_frame(
    connection: duckdb.DuckDBPyConnection, name: str, source: Any, expect: Collection[str]
) -> Table:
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
    columns = {f"c{i}": _one_type(column).array for i, column in enumerate(given)}
    connection.register("frame", pd.DataFrame(columns, copy=False))
    return Table(
        connection,
        name,
        tuple(source.columns),
        tuple(_kind(column[1].id) for column in connection.sql("FROM frame").description),
        "frame",
        categorical=[i for i, column in enumerate(given) if column.dtype == "category"],
        integers={
            i: {str(cell): int(cell) for cell in column.unique() if pd.api.types.is_integer(cell)}
            for i, column in enumerate(given)
            if pd.api.types.infer_dtype(column) == "mixed-integer"
        },
        locate=lambda row: f" (index {source.index[row]})",
    )


def _one_type(column: pd.Series) -> pd.Series:
    """Settle a column's type from all its values, where DuckDB would look at a sample."""
    if column.dtype in ("category", object):
        column = column.astype(object).convert_dtypes()
    if column.dtype == "float16":
        return column.astype("float32")
    return column if column.dtype.kind in "biuf" else column.astype(object).astype("string")


def _kind(sql_type: str) -> Kind:
    return "number" if sql_type.endswith(NUMBER_TYPES) else "string"
