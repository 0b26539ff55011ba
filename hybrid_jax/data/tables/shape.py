"""What the rows of a text file look like, and the slips that this gives away."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Self

from hybrid_jax.data.tables.names import fold
from hybrid_jax.data.tables.numbers import HOLES, NUMBER_LIKE

FREE_TEXT = re.compile(
    r"\b(notes?|comments?|remarks?|memo|desc|description|details?|text|message|reason|name"
    r"|notiz|bemerkung|kommentar|commentaire|remarque|comentarios?|opmerking)\b"
)
PADDED_BY_HABIT = re.compile(
    r"hour|hr|hh|min|mm|sec|ss|day|dd|week|month|year|yr|yy|time|id$|code|fips|state|region|dep"
    r"|slot|store|zone|no$|num"
)
INTEGER = re.compile(r"[-+−$€£]?\d+")
FEWEST_SPLIT = 3


@dataclass(frozen=True)
class RowShape:
    """The usual number of cells, the columns that hold numbers, and those among them of words."""

    width: int
    numbers: tuple[int, ...]
    words: tuple[int, ...]

    @classmethod
    def of(cls, rows: Sequence[Sequence[str]]) -> Self:
        width = max(Counter(map(len, rows)).most_common(1), default=(0, 0))[0]
        columns = [[_is_number(x) for x in _filled(rows, i)] for i in range(width)]
        numbers = tuple(i for i, found in enumerate(columns) if 2 * sum(found) > len(found))
        words = (i for i in range(max(numbers, default=0)) if columns[i] and not any(columns[i]))
        return cls(width, numbers, tuple(words))

    def fits(self, cells: Sequence[str]) -> bool:
        """Whether these cells could be a row.

        >>> shape = RowShape.of([["red", "1.5", ""], ["blue", "2", "late"]])
        >>> shape.fits(["red", "3", "big"]), shape.fits(["one", "two", "three"])
        (True, False)
        """
        if not self.numbers:
            return len(cells) == self.width
        if len(cells) < self.width:
            return False
        found = [_is_number(cell) for i in self.numbers for cell in _filled([cells], i)]
        return 2 * sum(found) > len(found) and not any(_is_number(cells[i]) for i in self.words)


def split_numbers(
    header: Sequence[str], rows: Sequence[Sequence[str]], expect: Collection[str]
) -> str | None:
    """A warning's text if commas cut numbers in two, and the last column caught their ends.

    >>> split_numbers(["arm", "r", "note"], [["a", "1", "75"], ["b", "0", "5"]], ["r"])[:43]
    "'r' holds whole numbers and 'note' holds di"
    """
    last, wanted = max(i for i, name in enumerate(header) if name), set(map(fold, expect))
    if last == 0 or fold(header[last - 1]) not in wanted:
        return None
    name, ends = fold(header[last]), _filled(rows, last)
    pairs = [row[last - 1 : last + 1] for row in rows if len(row) > last and row[last].isdigit()]
    runs_through = len(pairs) >= max(len(ends) / 2, min(FEWEST_SPLIT, len(rows)), 1)
    if not runs_through or not all(map(INTEGER.fullmatch, _filled(rows, last - 1))):
        return None
    cents = {len(end) for _, end in pairs} == {2} and any(end[0] == "0" for _, end in pairs)
    if FREE_TEXT.search(name) or (cents and not (name in wanted or PADDED_BY_HABIT.search(name))):
        return (
            f"{header[last - 1]!r} holds whole numbers and {header[last]!r} holds digits, so "
            f"{','.join(pairs[0])} may be one number that its comma cut in two. If so, put such "
            "numbers in quotes, or save the file with semicolons or decimal points"
        )
    return None


def _filled(rows: Sequence[Sequence[str]], index: int) -> list[str]:
    return [row[index] for row in rows if len(row) > index and row[index].lower() not in HOLES]


def _is_number(cell: str) -> bool:
    return bool(NUMBER_LIKE.fullmatch(cell))
