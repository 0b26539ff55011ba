"""What text means: a missing value, a number or a time. Logs and live rows both come here."""

import math
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Float

MISSING_TEXT = frozenset({"", "nan", "-nan", "n/a", "#n/a", "<na>", "null"})
# Elsewhere "NA" is a country, and "none" a fine name for an arm.
MISSING_AMONG_NUMBERS = MISSING_TEXT | {"na", "none", "-", "?"}
TRUTHS = {"true": 1, "false": 0, "yes": 1, "no": 0}

# Anything that a person would take for a number, whether or not it can be parsed.
NUMBER_LIKE = re.compile(
    r"[-+−($€£¥\s]*[.,]?\d[\d.,'’\s]*([eE][-+]?\d+)?[-)%$€£¥\s]*|[-+−]?\d+[.,]\d+\s\D{1,4}"
)
AMBIGUOUS = re.compile(r"[-+−]?[1-9]\d{0,2}([.,])\d{3}\s?%?")
NUMBER = {
    mark: re.compile(
        rf"[-+−]?(?=[{mark}]?\d)(\d*|[1-9]\d{{0,2}}([{other}\s'’]\d{{3}})+)([{mark}]\d*)?"
        r"([eE][-+]?\d+|\s?%)?"
    )
    for mark, other in (".,", ",.")
}
PLAIN = {mark: re.compile(rf"[-+eE0-9{mark}]*") for mark in ".,"}

MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
YEAR_LAST = r"(\d\d?)(?:[-/]|\. ?)(\d\d?)(?:[-/]|\. ?)(\d{4}|\d\d)(?![\d.]?\d)"
DATE = re.compile(
    r"(?!\d\.\d\d?\.\d\d$|\d\d\.\d\.\d\d$)(?:[a-z]+,? )?"  # those are versions
    rf"(?:{YEAR_LAST}|\d{{4}}([-/.])\d\d?\4\d\d?(?![\d.])|\d{{8}}T\d"
    rf"|\d\d?[a-z]*[-. ]+{MONTH}[-, ]+\d\d|{MONTH} \d\d?[a-z]*,? \d{{4}})",
    re.I,
)


def is_missing(value: Any, among_numbers: bool = False) -> bool:
    if isinstance(value, str):
        return value.strip().lower() in (MISSING_AMONG_NUMBERS if among_numbers else MISSING_TEXT)
    return value is None or (pd.api.types.is_scalar(value) and bool(pd.isna(value)))


def as_number(value: Any, mark: str | None = ".", is_stated: bool = False) -> float:
    """NaN for a missing value, and infinite for what is not a number. Only text is parsed.

    Args:
        mark: The decimal mark, or None if nothing shows it.
        is_stated: Whether the user named that mark, so that 1,234 has only one reading.

    >>> [as_number(cell, ",") for cell in ("1.234,5", "5%", "n/a", "1.234", 1.234)]
    [1234.5, 0.05, nan, inf, 1.234]
    """
    if is_missing(value, among_numbers=True):
        return math.nan
    if not isinstance(value, str):
        with suppress(TypeError, ValueError, OverflowError):
            return float(value) if looks_like_a_number(value) else math.inf
        return math.inf
    text = value.strip()
    if (found := AMBIGUOUS.fullmatch(text)) and found[1] != mark and not is_stated:
        return math.inf
    for each in (mark or ".") + "." * (not is_stated):
        if NUMBER[each].fullmatch(text):
            digits = re.sub(rf"[^-+−eE\d%{each}]", "", text)
            return float(digits.replace(each, ".").replace("−", "-").replace("%", "e-2"))
    return TRUTHS.get(text.lower(), math.inf)


def as_numbers(values: Any, mark: str | None, is_stated: bool) -> Float[np.ndarray, " n"]:
    """`as_number` of each value. Typed arrays and plain digits need no look at each cell."""
    if values.dtype.kind in "biuf":
        return np.asarray(values, np.float64)
    with suppress(TypeError, ValueError):
        if mark and PLAIN[mark].fullmatch("".join(values)):
            return np.array(values if mark == "." else [x.replace(",", ".") for x in values], float)
    return np.array([as_number(value, mark, is_stated) for value in values], np.float64)


def shown_mark(texts: Sequence[str]) -> str | None:
    """The decimal mark, if a cell such as 1,5 or 0.125 allows no other reading."""
    for mark in ",.":
        clear = (x for x in map(str.strip, texts) if mark in x and not AMBIGUOUS.fullmatch(x))
        if any(map(NUMBER[mark].fullmatch, clear)):
            return mark
    return None


def may_be_thousands(texts: Sequence[str]) -> bool:
    """Whoever writes 1.200 with its zeros for one and a fifth does not write 950 with none."""
    padded = (text for text in texts if text.endswith("0") and AMBIGUOUS.fullmatch(text))
    return any(padded) and any(text.isdigit() and len(text) == 3 for text in texts)


def looks_like_a_number(value: object) -> bool:
    if isinstance(value, str):
        return bool(NUMBER_LIKE.fullmatch(value)) and not DATE.match(value.strip())
    return pd.api.types.is_number(value) or isinstance(value, np.bool_)


def are_numbers(values: Iterable[Any]) -> bool:
    """Whether most of these different values are numbers, so that the rest are mistakes."""
    filled = [x.strip() if isinstance(x, str) else x for x in values if not is_missing(x, True)]
    texts = [x for x in filled if isinstance(x, str)]
    if all(map(str.isdigit, texts)) and len(widths := set(map(len, texts))) == 1:
        is_padded = min(widths) > 2 and any(text.startswith("0") for text in texts)
        return not is_padded  # as postcodes are
    if len(texts) == len(filled) and all(text.lower() in TRUTHS for text in texts):
        return True
    return 2 * sum(map(looks_like_a_number, filled)) >= len(filled)


def day_orders(texts: Iterable[str]) -> list[bool]:
    """Whether the day comes first in dates such as 03/04/2024: each answer that fits them all."""
    dates = [x for x in map(DATE.match, texts) if x and x[1] and int(x[1]) != int(x[2])]
    if any(int(date[1]) > 12 or "." in date[0] for date in dates):
        return [True]
    return [False] if not dates or any(int(date[2]) > 12 for date in dates) else [False, True]


def as_times(texts: Sequence[str], is_day_first: bool) -> pd.DatetimeIndex:
    """In UTC, which a time with no zone is taken to be in. NaT for what is not a date.

    >>> as_times(["13.03.24 9:30", "13 March 2024", "now"], True).strftime("%F %H").tolist()
    ['2024-03-13 09', '2024-03-13 00', nan]
    """

    def year_first(text: str) -> str | None:
        if not (date := DATE.match(text)) or not date[1]:
            return text if date else None
        day, month = (date[1], date[2]) if is_day_first else (date[2], date[1])
        century = "" if len(date[3]) == 4 else "20" if date[3] < "69" else "19"
        return f"{century}{date[3]}-{month}-{day}{text[date.end() :]}" if int(month) < 13 else None

    dates = pd.Series(list(map(year_first, texts)), dtype=object)
    times = pd.to_datetime(dates, utc=True, format="ISO8601", errors="coerce").dt.as_unit("us")
    if (rest := times.isna() & dates.notna()).any():  # the general parser is far slower
        found = pd.to_datetime(dates[rest].str.upper(), utc=True, format="mixed", errors="coerce")
        times[rest] = found.dt.as_unit("us")
    return pd.DatetimeIndex(times)


def seconds(times: pd.DatetimeIndex) -> Float[np.ndarray, " n"]:
    """Since 1970, to the microsecond, which is what every format keeps."""
    return np.where(times.isna(), np.nan, times.as_unit("us").asi8 / 1e6)
