"""Numbers as people write them, as SQL expressions over a column of text."""

import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Self

import duckdb

HOLES = ("", "nan", "-nan", "na", "<na>", "n/a", "#n/a", "null", "none", "-", "?")
BOOLEANS = {"true": 1, "false": 0, "yes": 1, "no": 0}
# Anything that a reader would take for a number, whether or not it can be parsed.
NUMBER_LIKE = re.compile(
    r"[-+−($€£¥\s]*[.,]?\d[\d.,'’\s]*([eE][-+]?\d+)?[-)%$€£¥\s]*"
    r"|[-+−]?\d+[.,]\d+\s\D{1,4}"  # with a unit
    r"|\[[-+\d.,eE\s]*\]"  # a vector
)
DOTTED_DATE = re.compile(r"\d\d?\. ?\d\d?\. ?(\d\d){1,2}\.?( .*)?|\d{4}\. ?\d\d?\. ?\d\d?\.?( .*)?")
COMMA_DECIMAL = re.compile(r"[-+−]?(\d*|\d{1,3}([.\s]\d{3})+),\d+([eE][-+]?\d+)?\s?%?")
THOUSANDS = re.compile(r"[-+−]?[1-9]\d{0,2}[.,]\d{3}")


@dataclass(frozen=True)
class Notation:
    """A decimal mark. Unless it is `certain`, 1,234 could be read two ways and is refused."""

    decimal: str
    certain: bool

    @classmethod
    def infer(cls, cells: Collection[str], *, expect_commas: bool) -> Self:
        """Decimal commas if a cell such as 1,5 or 0,125 allows no other reading.

        Where commas are expected, 1.234 may be a thousand, and does not prove a decimal point.
        """
        dotted, commas = ([cell for cell in cells if mark in cell] for mark in ".,")
        proven = any(COMMA_DECIMAL.fullmatch(c) and not THOUSANDS.fullmatch(c) for c in commas)
        likely = expect_commas and dotted and not commas and all(map(THOUSANDS.fullmatch, dotted))
        return cls("," if proven or likely else ".", certain=False)

    def sql(self, column: str, *, digits_only: bool = False) -> str:
        """The column as doubles: NaN for a hole, infinite for what is not a number.

        Unless `digits_only`, yes and true are 1, no and false are 0, and 5% is 0.05.
        """
        other = "," if self.decimal == "." else "."
        text = f"lower(replace(trim({column}, ' \t\xa0'), '−', '-'))"
        spaces = r"\p{Z}''’"
        groups = f"{spaces}{other}" if self.certain else spaces
        grouped = (
            rf"[-+]?[1-9]\d{{0,2}}(([{groups}]\d{{3}})+|[{other}]\d{{3}}([{other}]\d{{3}})+"
            rf"|([{spaces}{other}]\d{{3}})+[{self.decimal}]\d+)"
        )
        percent = rf"[-+]?\d+([{self.decimal}]\d+)?\p{{Z}}?%"
        bare = rf"regexp_replace({text}, '[{spaces}{other}%]', '', 'g')"
        hundredths = self._plain(f"({bare} || 'e-2')")
        spelled = [
            *(f"WHEN {text} = '{word}' THEN {x}" for word, x in BOOLEANS.items()),
            f"WHEN regexp_full_match({text}, '{percent}') THEN {hundredths}",
        ]
        # COALESCE is lazy, so ordinary numbers never reach the patterns.
        return f"""COALESCE(
            {self._plain(column)},
            CASE
                WHEN {column} IS NULL OR {text} IN {HOLES} THEN 'nan'::DOUBLE
                {"" if digits_only else " ".join(spelled)}
                WHEN regexp_full_match({text}, '{grouped}') THEN {self._plain(bare)}
                ELSE {self._plain(text)}
            END,
            'inf'::DOUBLE
        )"""

    def _plain(self, text: str) -> str:
        # DuckDB reads 2024_01 as a number, and 1.234 is ambiguous beside decimal commas.
        allowed = f"NOT contains({text}, '_')"
        if self.decimal == ",":
            allowed, text = f"{allowed} AND NOT contains({text}, '.')", f"replace({text}, ',', '.')"
        return f"CASE WHEN {allowed} THEN TRY_CAST({text} AS DOUBLE) END"


@lru_cache(2**14)
def parse_number(text: str, decimal: str, certain: bool = False) -> float:
    """One cell as a log reads it: NaN for a hole, and infinite for what is not a number.

    Args:
        decimal: "." or ",".
        certain: Whether the user named that mark, so that 1,234 has only one reading.

    >>> [parse_number(cell, ",") for cell in ("1.234,5", "5%", "n/a", "1.5")]
    [1234.5, 0.05, nan, inf]
    """
    query = f"SELECT {Notation(decimal, certain).sql('cell')} FROM (SELECT ?::VARCHAR AS cell)"
    with _calculator().cursor() as cursor:  # one for each call, since threads cannot share it
        return cursor.execute(query, [text.encode(errors="replace").decode()]).fetchall()[0][0]


@cache
def _calculator() -> duckdb.DuckDBPyConnection:
    return duckdb.connect(config={"threads": 1, "enable_external_access": False})


def looks_numeric(cells: Iterable[str]) -> bool:
    """Whether most cells are numbers, so that the rest are mistakes and not categories."""
    filled = {cell.lower() for cell in cells}.difference(HOLES)
    if _are_codes(filled):
        return False
    numeric = sum(not DOTTED_DATE.fullmatch(x) for x in filter(NUMBER_LIKE.fullmatch, filled))
    return filled <= BOOLEANS.keys() or 2 * numeric >= len(filled)


def may_be_thousands(cells: Collection[str]) -> bool:
    """Whoever writes 1.200 with its zeros for one and a fifth does not write 950 with none."""
    padded = (cell for cell in cells if THOUSANDS.fullmatch(cell) and cell.endswith("0"))
    return any(padded) and any(cell.isdigit() and len(cell) == 3 for cell in cells)


def _are_codes(cells: Collection[str]) -> bool:
    """Whether cells are digits padded with zeros to one width, as postcodes are."""
    return (
        len(set(map(len, cells))) == 1
        and all(len(cell) > 2 and cell.isdigit() for cell in cells)
        and any(cell.startswith("0") for cell in cells)
    )
