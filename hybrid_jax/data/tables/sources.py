"""Opening a file or a data frame as a `Table`."""

import gzip
import io
import os
import re
import shutil
import tempfile
import zlib
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO, TextIO

import duckdb

from hybrid_jax.data.tables.frames import open_frame
from hybrid_jax.data.tables.parquet import open_parquet
from hybrid_jax.data.tables.table import Table
from hybrid_jax.data.tables.text import open_text
from hybrid_jax.data.tables.workbook import write_sheet


@contextmanager
def open_table(
    source: Any,
    expect: Collection[str],
    *,
    encoding: str = "utf-8",
    encoding_advice: str = "",
    sheet: str | None = None,
    every_column: bool = False,
) -> Iterator[Table]:
    """Open a data frame, or one local file: Parquet, xlsx, JSON Lines or separated text.

    Args:
        expect: The names of the columns to be read. They mark the header, below any title.
        encoding: Of a text file.
        encoding_advice: A sentence to end the error about a file in another encoding.
        sheet: Of a workbook, if more than one has those columns.
        every_column: Whether a data frame's other columns may be read too.
    """
    is_file = isinstance(source, str | os.PathLike)
    name = Path(source).name if is_file else "the data frame"
    with tempfile.TemporaryDirectory() as scratch, _connect(scratch) as connection:
        copy = Path(scratch) / "table"
        try:
            if is_file:
                path = Path(source).expanduser()
                table = _open_file(connection, path, expect, encoding, copy, sheet)
            else:
                table = open_frame(connection, name, source, [*source] if every_column else expect)
            try:
                yield table
            except duckdb.Error:
                table.account(None)  # a stray quote is the plainer cause
                raise
        except UnicodeError:
            raise ValueError(
                f"{name} is not {encoding.upper()} text: it is in another encoding, such as UTF-16 "
                f"or Windows-1252, or is not text. Save it as CSV UTF-8. {encoding_advice}".strip()
            ) from None
        except (duckdb.Error, EOFError, zlib.error, gzip.BadGzipFile) as error:
            # DuckDB goes on to suggest options of its own, which our callers cannot pass.
            cause = re.sub(r"(?m)(?<=^Original Line: )(.{80}).+", r"\1…", str(error))
            cause = cause.split("Possible")[0].split("\n\n")[0].strip().replace("\n", ". ")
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
    sheet: str | None,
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
        if magic == b"\xd0\xcf\x11\xe0":
            raise ValueError(f"{path.name} is an old or a locked workbook. Save it as xlsx or CSV")
        if magic == b"PK\x03\x04":
            with copy.with_suffix(".csv").open("w+", encoding="utf-8") as cells:
                write_sheet(path.name, file, cells, expect, sheet)
                cells.seek(0)
                return open_text(connection, path.name, cells, expect, copy)
        if magic != b"PAR1":
            with _decoded(file, encoding) as text:
                return open_text(connection, path.name, text, expect, copy)
        if gzipped:
            with copy.open("wb") as plain:
                shutil.copyfileobj(file, plain)
        return open_parquet(connection, path.name, copy if gzipped else path)


def _decoded(file: BinaryIO, encoding: str) -> TextIO:
    try:
        return io.TextIOWrapper(file, encoding)
    except LookupError:
        raise ValueError(f"encoding={encoding!r} is not a known encoding") from None
