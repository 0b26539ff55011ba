"""The cells of a data frame or a file, whose content says what format it is in."""

import gzip
import io
import json
import re
import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any, TextIO

import numpy as np
import pandas as pd

from hybrid_jax.data.column_names import matches
from hybrid_jax.data.tables import parquet
from hybrid_jax.data.tables.cells import BLOCK_ROWS, CellBlock, Cells, Request, from_records
from hybrid_jax.data.tables.layout import HEAD_ROWS, Row, TableLayout
from hybrid_jax.data.tables.text import read_text
from hybrid_jax.support.checks import listing

JSON_START = re.compile(r'[\[\s]*\{\s*"')


def frame_block(source: Any, request: Request) -> CellBlock:
    """Of a data frame, anything with `to_pandas`, a dict of columns or a list of dicts."""
    if isinstance(source, list) and all(isinstance(row, Mapping) for row in source):
        return from_records(source, request)
    parts = source.values() if isinstance(source, Mapping) else [source]
    has_index = any(isinstance(part, pd.DataFrame | pd.Series) for part in parts)
    if hasattr(source, "to_pandas"):
        source = source.to_pandas()
    elif isinstance(source, Mapping | list):
        source = pd.DataFrame(source)
    if not isinstance(source, pd.DataFrame):
        raise TypeError(f"expected a file's path or a data frame, not {type(source).__name__}")
    named, index = list(source.items()), source.index
    # An index with a name is a column too, as it is once the frame has been saved.
    levels = (x for x in index.names if x is not None and not matches(x, list(source.columns)))
    named += [(level, index.get_level_values(level)) for level in levels]
    columns = {i: Cells.of(column) for i, (name, column) in enumerate(named) if request.takes(name)}
    block = CellBlock([name for name, _ in named], columns, len(source), index)
    block.categorical = [name for name, column in named if column.dtype == "category"]
    block.index = index if has_index else None
    return block


@contextmanager
def opened(path: Path, request: Request) -> Iterator[IO[bytes]]:
    """A file's bytes, gzipped or not. Faults in unpacking or decoding them become one message."""
    if path.exists() and not path.is_file():
        raise ValueError(f"{path} is not a regular file. Name the file that holds the table")
    with path.open("rb") as file:
        try:
            yield gzip.GzipFile(fileobj=file) if file.peek(2)[:2] == b"\x1f\x8b" else file  # type: ignore[misc]
        except UnicodeError:
            advice = " Or name its encoding, as in encoding='utf-16' or encoding='cp1252'"
            raise ValueError(
                f"{path.name} is not {request.encoding.upper()} text: it is in another encoding, "
                "such as UTF-16 or Windows-1252, or is not text. Save it as CSV UTF-8."
                + (advice if request.has_options else "")
            ) from None
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise ValueError(f"cannot read {path.name}: {error}") from None


@contextmanager
def decoded(file: IO[bytes], encoding: str) -> Iterator[tuple[list[str], TextIO]]:
    """The first lines, with no byte-order mark, and the rest."""
    try:
        text = io.TextIOWrapper(file, encoding)
    except LookupError:
        raise ValueError(f"encoding={encoding!r} is not a known encoding") from None
    with text:
        yield [text.readline().removeprefix("\ufeff"), *islice(text, HEAD_ROWS)], text


def file_blocks(
    name: str, path: Path, request: Request, database: Callable[[], parquet.Reader]
) -> Iterator[CellBlock]:
    with opened(path, request) as file:
        magic = file.read(4)
        file.seek(0)
        if magic == b"\xd0\xcf\x11\xe0":
            raise ValueError(f"{name} is an old or a locked workbook. Save it as xlsx or CSV")
        if magic == b"PK\x03\x04":
            yield from _workbook_blocks(name, file, request)
        elif magic == b"PAR1" and isinstance(file, gzip.GzipFile):
            with tempfile.TemporaryDirectory() as folder:
                with (copy := Path(folder, path.stem)).open("wb") as plain:
                    shutil.copyfileobj(file, plain)
                yield from database().blocks(name, copy, request)
        elif magic == b"PAR1":
            yield from database().blocks(name, path, request)
        else:
            with decoded(file, request.encoding) as (head, text):
                is_json = ".jsonl" in name.lower() or JSON_START.match("".join(head))
                yield from (_json_blocks if is_json else read_text)(name, head, text, request)


def _json_blocks(name: str, head: list[str], file: TextIO, request: Request) -> Iterator[CellBlock]:
    """An object on each line, or else one list of them."""

    def parsed(number: int, text: str) -> Any:
        try:
            return json.loads(text)
        except (ValueError, RecursionError) as error:
            line = number + getattr(error, "lineno", 1) - 1
            cause = getattr(error, "msg", error)
            raise ValueError(f"line {line:,} of {name} is not JSON: {cause}") from None

    def block(records: list[Any], lines: Any) -> CellBlock:
        for row in [i for i, record in enumerate(records) if type(record) is not dict][:1]:
            place = f"entry {row + 1:,}" if lines is None else f"line {lines[row]:,}"
            raise ValueError(f"{place} of {name} is not a JSON object, as each row must be")
        return from_records(records, request, lines=lines)

    if "".join(head).lstrip().startswith("["):
        yield block(parsed(1, "".join(head) + file.read()), None)
        return
    filled = (pair for pair in enumerate(chain(head, file), 1) if pair[1].strip())
    while pairs := list(islice(filled, BLOCK_ROWS)):
        records = []
        with suppress(ValueError, RecursionError):  # one call is far faster, but names no line
            records = json.loads(f"[{','.join(line for _, line in pairs)}]")
        if len(records) != len(pairs):
            records = [parsed(number, line.rstrip()) for number, line in pairs]
        yield block(records, np.array([number for number, _ in pairs]))


def _workbook_blocks(name: str, file: IO[bytes], request: Request) -> Iterator[CellBlock]:
    """Of the named sheet, or else of the one that has the columns."""
    try:
        import openpyxl
    except ImportError:
        raise ImportError(f"{name} is a workbook, which needs: pip install openpyxl") from None
    try:
        sheets = openpyxl.load_workbook(file, read_only=True, data_only=True).worksheets
        titles = [sheet.title for sheet in sheets]
        if request.sheet is not None:
            sheets = [sheets[place] for place in matches(request.sheet, titles)]
        if not sheets:
            raise ValueError(f"{name} has no sheet {request.sheet!r}: it has {listing(titles)}")
        layouts = {x: found for x in sheets if (found := _sheet_layout(x, request))}
        whole = [
            x.title for x, found in layouts.items() if 0 < found.found == len(request.expected)
        ]
        if len(whole) > 1:
            raise ValueError(f"{name} has the columns in {listing(whole)}: name one with sheet=")
        for sheet in sorted(layouts, key=lambda sheet: -layouts[sheet].found)[:1]:
            layouts[sheet].refuse_rows_in_title(name)
            yield from _sheet_blocks(sheet, layouts[sheet], request)
    except (zipfile.BadZipFile, KeyError, SyntaxError, OSError):
        raise ValueError(
            f"{name} is a zip archive, but not a sound xlsx workbook. Save the table as CSV"
        ) from None


def _sheet_layout(sheet: Any, request: Request) -> TableLayout | None:
    sheet.reset_dimensions()  # some writers state too few rows
    head = islice(sheet.iter_rows(values_only=True), HEAD_ROWS)
    texts = (["" if cell is None else str(cell).strip() for cell in row] for row in head)
    rows = [Row(line, line, cells) for line, cells in enumerate(texts, 1) if any(cells)]
    return TableLayout.of(rows, request.expected) if rows else None


def _sheet_blocks(sheet: Any, layout: TableLayout, request: Request) -> Iterator[CellBlock]:
    """Cells under no name, such as a note beside the table, are no part of it."""
    named = [i for i, name in enumerate(layout.header) if name]
    first = layout.top.line + layout.has_header
    every = sheet.iter_rows(min_row=first, max_col=layout.width, values_only=True)
    filled = (
        (line, row)
        for line, row in enumerate(every, first)
        if any(row[i] is not None and str(row[i]).strip() for i in named)
    )
    taken = [i for i in named if request.reads(layout.header[i])]
    while rows := list(islice(filled, BLOCK_ROWS)):
        columns = {i: Cells.of([row[i] for _, row in rows]) for i in taken}
        lines = np.array([line for line, _ in rows])
        yield CellBlock(
            layout.header, columns, len(rows), lines, is_untyped=True, has_header=layout.has_header
        )
