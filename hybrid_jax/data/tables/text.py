"""Text files as tables: separated values and JSON Lines.

DuckDB reads a scratch copy in plain UTF-8 with one kind of newline, however the file was saved.
"""

import re
from collections.abc import Collection
from itertools import islice
from pathlib import Path
from typing import TextIO

import duckdb

from hybrid_jax.core.warn import warn
from hybrid_jax.data.tables import layout
from hybrid_jax.data.tables.json_lines import open_json
from hybrid_jax.data.tables.lines import Copy, Lines, write_copy
from hybrid_jax.data.tables.shape import RowShape, split_numbers
from hybrid_jax.data.tables.table import Fit, NoRowsError, Table, literal

HEAD_LINES = 200
LINE_BYTES = 2_000_000  # DuckDB's buffers grow with this, so it is raised only for longer lines
JSON_START = re.compile(r'[\[\s]*\{\s*"')


def open_text(
    connection: duckdb.DuckDBPyConnection,
    name: str,
    text: TextIO,
    expect: Collection[str],
    path: Path,
) -> Table:
    """The table in `text`, whose header is the row with the names in `expect`."""
    head = [text.readline().removeprefix("\ufeff"), *islice(text, HEAD_LINES)]
    if any("\0" in line for line in head):
        raise ValueError(f"{name} holds NUL characters, as UTF-16 does. Save it as CSV UTF-8")
    if ".jsonl" in name or JSON_START.match("".join(head)):
        write_copy(path, head, text)
        return open_json(connection, name, path, expect)
    found = layout.find_layout(head, expect)
    if found is None:
        raise NoRowsError(f"{name} is empty")
    lines = Lines(name, path, found.separator, RowShape.of(found.sample))
    _warn_of_slips(head, found, lines, expect)
    # Blanking the title and header, instead of cutting them, keeps the lines' numbers.
    copy = write_copy(path, ["\n"] * found.skip + head[found.skip :], text)
    return _open_separated(connection, copy, found, lines)


def _warn_of_slips(
    head: list[str], found: layout.Layout, lines: Lines, expect: Collection[str]
) -> None:
    if found.header is None:
        return
    passed_over = [i for i in range(found.skip) if i != found.title]
    if lines.shape.numbers and (
        rows := [i for i in passed_over if lines.looks_like_a_row(head[i])]
    ):
        warn(
            f"line {rows[0] + 1} of {lines.name} looks like a row, but is left out as part of the "
            "title or header. Move rows below the header, and remove any stray quote from it"
        )
    if found.separator == "," and (doubt := split_numbers(found.header, found.sample, expect)):
        warn(f"in {lines.name}, {doubt}")


def _open_separated(
    connection: duckdb.DuckDBPyConnection, copy: Copy, found: layout.Layout, lines: Lines
) -> Table:
    # Left to itself, DuckDB keeps all of the text that it has read.
    connection.execute("SET memory_limit = '256MB'")
    columns = [f"c{i}" for i in range(found.widest + 1)]
    # No unquoted cell is a newline, so only the cells that a short row lacks are null.
    records = """read_csv(
        $path, delim = $separator, columns = $columns, auto_detect = false, header = false,
        quote = '"', escape = '"', null_padding = true, parallel = false,
        nullstr = '\n', allow_quoted_nulls = false, max_line_size = $longest
    )"""
    # Empty rows are passed over. The test of c0 spares ordinary rows the pattern.
    filled = f"CASE WHEN c0 >= '!' AND c0 < '~' THEN true ELSE {_any_filled(columns)} END"
    parameters = {
        "path": literal(copy.path),
        "separator": found.separator,
        "columns": dict.fromkeys(columns, "VARCHAR"),
        "longest": min(max(LINE_BYTES, copy.longest), layout.MAX_LINE_BYTES),
    }

    @layout.long_cells()
    def locate(row: int) -> str:
        with copy.path.open(encoding="utf-8") as file:
            located = islice(layout.records(file, found.separator), row, row + 1)
            return "".join(f" (line {record.line:,})" for record in located)

    def account(n_rows: int | None) -> None:
        if n_rows == copy.lines:
            return
        expected = copy.lines - lines.count_continued()
        if n_rows is None or n_rows == expected:
            return
        [(n_records,)] = connection.execute(
            f"SELECT count(*) FROM {records}", parameters
        ).fetchall()
        if n_records != expected:  # this count takes in the rows of empty cells
            raise ValueError(
                f"{lines.name} has {expected:,} rows, but {n_records:,} were read. "
                "Look for a stray quote, or save the table again as CSV"
            )

    names = found.header or tuple(f"column {i + 1}" for i in range(found.width))
    fit = f"""CASE
        WHEN c{max(i for i, name in enumerate(names) if name)} IS NULL THEN {Fit.SHORT:d}
        WHEN c{found.width} IS NULL THEN {Fit.EVEN:d}
        WHEN {_any_filled(columns[found.width :])} THEN {Fit.LONG:d}
        ELSE {Fit.PADDED:d}
    END"""
    return Table(
        connection,
        lines.name,
        names,
        ["cell"] * found.width,
        f"(FROM {records} WHERE {filled})",
        parameters,
        has_header=found.header is not None,
        expect_commas=found.separator == ";",
        fit=fit,
        set_apart=lines.count_set_apart(),
        account=account,
        locate=locate,
    )


def _any_filled(columns: list[str]) -> str:
    return rf"regexp_matches(concat({', '.join(columns)}), '[^\s\p{{Z}}]')"
