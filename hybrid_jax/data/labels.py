"""Labels of arms, states and categories: any strings or integers, kept as given."""

import json
import numbers
import re
import unicodedata
from collections.abc import Iterable
from decimal import Decimal
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Int

from hybrid_jax.core.checks import listing
from hybrid_jax.core.logs import Label

PLAIN_NUMBER = re.compile(r"[-+]?[0-9]{1,25}(\.[0-9]*|,0)?")
MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
YEAR_FIRST = re.compile(r"\d{4}([-/.])\d\d?\1\d\d?(?![\d.])")
YEAR_LAST = re.compile(
    rf"\d\d?([-/.])\d\d?\1\d{{4}}\b|\d\d?/\d\d?/\d\d\b"
    rf"|\d\d?\w*[-. ]+{MONTH}[-, ]+\d\d|{MONTH} \d\d?\w*,? \d{{4}}"
)
#: The level of a category's holes, and that of all of its rare levels together.
MISSING, OTHER = "(missing)", "(other)"
TRUTHS = {"true": "1", "false": "0"}


def as_label(name: str, value: object) -> Label:
    """A plain `str` or `int`. Whole floats count, since data frames turn integers into them.

    >>> as_label("states", 3.0), as_label("states", (4, "left"))
    (3, '[4, "left"]')
    """
    if isinstance(value, str):
        return str(value)
    if isinstance(value, tuple | list):
        return json.dumps(value, default=lambda x: x.tolist() if hasattr(x, "tolist") else str(x))
    if isinstance(value, numbers.Integral | np.bool_):
        return int(value)
    if isinstance(value, numbers.Real) and float(value).is_integer():
        return int(float(value))
    raise ValueError(f"{name} must hold strings or integers, not {value!r}")


def loose_key(label: object) -> str:
    """One text for all the spellings of a label.

    >>> [loose_key(x) for x in (" Desktop", "01234", "3.0", True, "13 March 2024")]
    ['desktop', '1234', '3', '1', '2024-03-13T00:00:00+00:00']
    """
    return "|".join(readings(label))


def readings(label: object) -> tuple[str, ...]:
    """What a label can mean: one thing, or two for a date such as 03/04/2024."""
    text = " ".join(unicodedata.normalize("NFKC", str(label)).casefold().split())
    if PLAIN_NUMBER.fullmatch(text):
        return (format(Decimal(text.replace(",", ".")).normalize() + 0, "f"),)
    if YEAR_FIRST.match(text) or YEAR_LAST.match(text):
        return _instants(text)
    return (TRUTHS.get(text, text),)


@lru_cache(4096)  # rows repeat a few dates, and each is slow to parse
def _instants(text: str) -> tuple[str, ...]:
    """A date equals its own midnight. Nobody puts the month first between dots."""
    orders = (False,) if YEAR_FIRST.match(text) else (True,) if "." in text[:3] else (False, True)
    try:
        times = [pd.to_datetime(text.upper(), utc=True, format="mixed", dayfirst=x) for x in orders]
    except (ValueError, OverflowError):
        return (text,)
    return tuple(dict.fromkeys(time.isoformat() for time in times))


def in_order(labels: Iterable[Label]) -> tuple[Label, ...]:
    """Integers by value, then strings by code point."""
    return tuple(sorted(labels, key=lambda label: (isinstance(label, str), label)))


def index_labels(
    name: str, values: Any, declared: Iterable[Any] | None = None
) -> tuple[tuple[Label, ...], Int[np.ndarray, " n"]]:
    """The sorted labels, and the position of each value among them.

    >>> index_labels("actions", [205, 101, 205])
    ((101, 205), array([1, 0, 1], dtype=int32))
    """
    if isinstance(values, list | tuple) and tuple in set(map(type, values)):
        values = np.fromiter(values, object)
    elif not hasattr(values, "dtype"):
        values = np.array(values, dtype=object)  # NumPy would turn [1, "a"] into strings
    if values.ndim != 1:
        raise ValueError(f"{name} must have shape [rows], not {list(values.shape)}")
    codes, uniques = pd.factorize(values if hasattr(values, "isna") else np.asarray(values))
    if (codes < 0).any():
        raise ValueError(f"{name}[{np.argmax(codes < 0)}] is missing")
    seen = [as_label(name, value) for value in uniques]
    labels = in_order(set(seen) if declared is None else {as_label(name, x) for x in declared})
    position = {label: index for index, label in enumerate(labels)}
    for label in seen:
        if label not in position:
            raise ValueError(f"{name} holds {label!r}, which is not among {listing(labels)}")
    return labels, np.array([position[label] for label in seen], dtype=np.int32)[codes]
