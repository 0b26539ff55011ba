"""A sheet of an xlsx workbook as CSV text, which is then read like any other."""

import csv
import itertools
import zipfile
from collections.abc import Collection
from typing import Any, BinaryIO, TextIO

from hybrid_jax.core.checks import listing
from hybrid_jax.data.tables.names import find, fold

HEAD_ROWS = 200


def write_sheet(
    name: str, file: BinaryIO, text: TextIO, expect: Collection[str], sheet: str | None
) -> None:
    """The named sheet, or else the one that has the columns in `expect`."""
    try:
        import openpyxl
    except ImportError:
        raise ImportError(f"{name} is a workbook, which needs: pip install openpyxl") from None
    try:
        book = openpyxl.load_workbook(file, read_only=True, data_only=True)
        for each in book.worksheets:
            each.reset_dimensions()  # some writers state too few rows
        rows = _chosen(name, book.worksheets, expect, sheet).iter_rows(values_only=True)
        head = list(itertools.islice(rows, HEAD_ROWS))
        width = max(map(len, head), default=0)
        padded = ((*row, *[None] * (width - len(row))) for row in itertools.chain(head, rows))
        csv.writer(text, lineterminator="\n").writerows(padded)
    except (zipfile.BadZipFile, KeyError, SyntaxError, OSError):
        raise ValueError(
            f"{name} is a zip archive, but not a sound xlsx workbook. Save the table as CSV"
        ) from None


def _chosen(name: str, sheets: list[Any], expect: Collection[str], sheet: str | None) -> Any:
    titles = [each.title for each in sheets]
    if sheet is not None:
        try:
            return sheets[find(sheet, titles, name)]
        except ValueError:
            raise ValueError(f"{name} has no sheet {sheet!r}: it has {listing(titles)}") from None
    wanted = set(map(fold, expect))

    def matches(sheet: Any) -> int:
        rows = sheet.iter_rows(max_row=HEAD_ROWS, values_only=True)
        return max((len(wanted.intersection(map(fold, row))) for row in rows), default=0)

    found = list(map(matches, sheets))
    whole = [title for title, count in zip(titles, found, strict=True) if count == len(wanted)]
    if wanted and len(whole) > 1:
        raise ValueError(f"{name} has the columns in {listing(whole)}: name one with sheet=")
    return sheets[found.index(max(found))]
