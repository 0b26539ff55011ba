"""A column of cells as numbers, labels or times. A bad cell is refused with its place."""

import math
import re
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float

from hybrid_jax.data import values
from hybrid_jax.data.labels import MISSING, Coded, Places, cell_label, untyped
from hybrid_jax.data.log import Label
from hybrid_jax.data.tables.cells import SAMPLE
from hybrid_jax.data.tables.table import Table

SPREADSHEET_ERROR = re.compile(r"#[A-Z/0]{3,}[!?]")
NESTED = re.compile(r"""\{\s*["']([^"']*)["']\s*:|\[([-+\d.,eE\s]*\]$|\s*["'\[{])""")


class Need(NamedTuple):
    """A column that must have a value in every row.

    Attributes:
        drops: Whether a row without one is left out, and not refused with the `advice`.
        words: Labels that are meant, though they look like missing values.
    """

    name: Any
    is_number: bool
    drops: bool = False
    advice: str = ""
    words: Collection[Label] = ()


def complete(table: Table, needs: Sequence[Need]) -> Table:
    """The table without the rows that may be dropped. Any other missing value is an error."""
    dropped = np.zeros(len(table), bool)
    for need in needs:
        if need.drops:
            dropped |= missing(table, need)
    if dropped.all():
        raise ValueError(
            f"{table.name}{', with the other files,' * (len([*table.files()]) > 1)} has no rows "
            f"left: each of its {len(table):,} has a missing value"
        )
    table = table.take(~dropped) if dropped.any() else table
    for need in needs:
        if not need.drops and (found := missing(table, need)).any():
            row = int(found.argmax())
            cells = (table.cell(name, row) for name in list(table.columns)[:8])
            shown = " | ".join(
                str(x)[:20] if isinstance(x, str) or not values.is_missing(x) else "" for x in cells
            )
            raise ValueError(
                f"{table.title(need.name)} is missing in {table.where(row)}, which reads "
                f"{shown!r}. {need.advice}"
            )
    return table


def missing(table: Table, need: Need) -> Bool[np.ndarray, " n"]:
    def among(given: Any) -> Bool[np.ndarray, " values"]:
        if given.dtype != object:
            return pd.isna(given)
        return np.array([_lacks(x, need.is_number, need.words) for x in given], bool)

    return np.concatenate([x.spread(among(x.values)) for x in table.columns[need.name]])


def holds_numbers(table: Table, name: Any) -> bool:
    """Whether a column holds numbers and not categories, to judge by its first different cells."""
    parts = table.columns[name]
    if all(cells.values.dtype.kind in "biuf" for cells in parts):
        return True
    sample: dict[Any, Any] = {}
    for cells in parts:
        if len(sample) < SAMPLE:
            found = cells._replace(values=cells.values[:SAMPLE]).distinct().values
            sample |= {str(value): value for value in found}
    return values.are_numbers(sample.values())


def numbers(
    table: Table,
    name: Any,
    advice: str = "",
    *,
    above: float = -math.inf,
    at_most: float = math.inf,
    digits_only: bool = False,
) -> Float[np.ndarray, " n"]:
    """Finite numbers in a range, with NaN for a missing value.

    Args:
        digits_only: Refuse percentages and words such as "yes".
    """
    is_stated, found, start = table.request.decimal is not None, np.empty(len(table)), 0
    for cells, size in zip(table.columns[name], table.sizes, strict=True):
        read = values.as_numbers(cells.values, cells.mark, is_stated)
        if digits_only and cells.values.dtype == object:
            words = [str(x).strip().lower() in values.TRUTHS or "%" in str(x) for x in cells.values]
            read[words] = np.inf
        found[start : start + size], start = cells.spread(read), start + size
    if not (bad := np.isinf(found) | (found <= above) | (found > at_most)).any():
        return found
    row = int(bad.argmax())
    cell = table.cell(name, row)
    text = str(
        cell_label("cells", cell) if isinstance(cell, list | dict | np.ndarray) else cell
    ).strip()
    if math.isfinite(found[row]):
        cause = f"but must be above {above:g} and at most {at_most:g}."
    elif NESTED.match(text):
        cause = f"which is not one number. {nested_advice(table.headings[name], text)}."
    elif values.DATE.match(text):
        cause = "which looks like a date, and not a number."
    elif re.fullmatch(r"[-+\s]*\d[\d\s]*([.,]\d+)+", text):
        option = " Pass decimal=',' or decimal='.', and use that mark throughout."
        cause = "and its decimal mark is unclear." + option * table.request.has_options
    else:
        cause = "which is not a plain, finite number."
    raise ValueError(
        f"{table.title(name)} is {text[:60]!r} in {table.where(row)}, {cause} {advice}".strip()
    )


def labels(table: Table, *names: Any, spelled: Sequence[Label] = ()) -> Coded:
    """The labels of a column, or of several end to end. A missing value is the label `MISSING`.

    Args:
        spelled: Labels whose type is known from elsewhere. Text takes theirs if it has none.
    """
    known: dict[Label, int] = {}
    codes, start = np.empty(len(names) * len(table), np.int32), 0
    title, words = table.title(names[0]), set(spelled)
    parts = [cells for name in names for cells in table.columns[name]]
    for cells in (part.distinct() for part in parts):
        read = (MISSING if _lacks(x, False, words) else cell_label(title, x) for x in cells.values)
        places = cells.spread(np.array([known.setdefault(x, len(known)) for x in read], np.int32))
        codes[start : start + len(places)], start = places, start + len(places)
    for label, code in known.items():
        if isinstance(label, str) and label not in words and SPREADSHEET_ERROR.fullmatch(label):
            row = int(np.argmax(codes == code)) % len(table)
            raise ValueError(
                f"{title} is {label!r} in {table.where(row)}, which is a spreadsheet's error. "
                "Mend the formula, or leave the cell empty"
            )
    coded = Coded(tuple(known), codes)
    texts = [cells for cells in parts if not all(map(values.is_missing, cells.texts))]
    if not any(cells.is_untyped for cells in texts):
        # Files may differ in whether they store 7 as a number. Then it is text in all.
        written = (
            {untyped(x): x for x in known if isinstance(x, str)}
            if len({*map(type, known)}) > 1
            else {}
        )
        return coded.renamed(x if isinstance(x, str) else written.get(x, x) for x in known)
    mark = "," if any(cells.mark == "," for cells in texts) else "."
    typed = _typed(coded.levels, mark) if all(x.is_untyped for x in texts) else None
    own, places_of = typed or list(map(str, known)), Places(spelled)
    found = (
        places_of[x] if x in places_of else places_of[y] for x, y in zip(known, own, strict=True)
    )
    return coded.renamed(spelled[at] if at >= 0 else x for at, x in zip(found, own, strict=True))


def _typed(levels: Sequence[Label], mark: str) -> list[Label] | None:
    """Untyped cells are numbers or tuples only if all are, and if no two fractions become one."""
    typed = []
    for level in levels:
        typed.append(found := untyped(level, mark))
        if isinstance(found, str) and found != MISSING and not found.startswith("["):
            return None
    fractions = [x for x, text in zip(typed, levels, strict=True) if type(x) is float and x != text]
    return typed if len(set(fractions)) == len(fractions) else None


def times(table: Table, name: Any) -> Float[np.ndarray, " n"]:
    """Seconds since 1970 in UTC, to the microsecond, or else plain numbers as they are."""
    if holds_numbers(table, name):
        return numbers(table, name)
    parts = table.columns[name]
    texts = [
        [str(x).strip() for x in cells.values] if cells.values.dtype.kind != "M" else []
        for cells in parts
    ]
    if len(orders := values.day_orders(text for part in texts for text in part)) > 1:
        text = next(x for part in texts for x in part if len(values.day_orders([x])) > 1)
        raise ValueError(
            f"{table.title(name)} holds dates such as {text!r}, in which the day or the month may "
            "come first. Write them as in 2024-03-31, or pass a data frame with parsed times"
        )
    read = (
        values.as_times(x, orders[0]) if x else cells.values
        for cells, x in zip(parts, texts, strict=True)
    )
    found = np.concatenate(
        [x.spread(values.seconds(y)) for x, y in zip(parts, read, strict=True) if len(x.values)]
    )
    if np.isnan(found).any():
        row = int(np.isnan(found).argmax())
        raise ValueError(
            f"{table.title(name)} is {str(table.cell(name, row))[:60]!r} in {table.where(row)}, "
            "which is not a time like the others. Write it as in 2024-03-31 14:05:00"
        )
    return found


def nested_advice(name: object, text: str) -> str:
    """What to do about a column whose cells are lists or objects like this."""
    if (found := NESTED.match(text)) and found[1] is not None:
        return f"Name each of its parts, as in {f'{name}.{found[1]}'!r}"
    return "Give each of its entries a column of its own"


def _lacks(value: Any, is_number: bool, words: Collection[Label]) -> bool:
    return values.is_missing(value, is_number) and not (isinstance(value, str) and value in words)
