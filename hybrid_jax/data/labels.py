"""Labels of arms, states and categories: strings or numbers, kept as given."""

import ast
import json
import math
import numbers
import re
import unicodedata
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal
from functools import lru_cache
from typing import Any, Self

import numpy as np
import pandas as pd
from jaxtyping import Int

from hybrid_jax.data import values
from hybrid_jax.data.log import Label
from hybrid_jax.support.checks import listing

#: The level of a category's missing values, and that of all of its rare levels together.
MISSING, OTHER = "(missing)", "(other)"
# As programs write numbers. So 007 and 1e5 are codes, and stay text.
NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,99})(\.[0-9]+)?([eE][-+][0-9]{1,2})?")
PADDED = re.compile(r"^\+?0*(?=[0-9]+([.,][0-9]+)?$)")
NUMPY_SCALAR = re.compile(r"\bnp\.\w+\(([^()]*)\)")
QUOTED = re.compile(r"""'[^']*'|"[^"]*\"""")
ADDRESS = re.compile(r"[^@\s]+@[^@\s]+\.\w+")


@dataclass(frozen=True, eq=False)
class Coded:
    """A column of labels, as indices into the different ones."""

    levels: tuple[Label, ...]
    codes: Int[np.ndarray, " n"]

    @property
    def counts(self) -> Int[np.ndarray, " levels"]:
        return np.bincount(self.codes, minlength=len(self.levels))

    def renamed(self, names: Iterable[Label]) -> Self:
        """With a new label for each level. Those that become equal are merged."""
        known: dict[Label, int] = {}
        places = np.array([known.setdefault(name, len(known)) for name in names], np.int32)
        is_merged = len(known) < len(places)
        return type(self)(tuple(known), places[self.codes] if is_merged else self.codes)

    def among(self, name: str, labels: Sequence[Label]) -> Int[np.ndarray, " n"]:
        """The position of each row's label among these."""
        places = Places(labels)
        for level in self.levels:
            if places[level] < 0:
                raise ValueError(f"{name} holds {level!r}, which is not among {listing(labels)}")
        return np.array([places[level] for level in self.levels], np.int32)[self.codes]


class Places(dict[Any, int]):
    """The position of a label, or −1. A text file cannot tell 7 from "7", so each finds the other.

    >>> places = Places(["4.5", 10])
    >>> places[4.5], places["10"], places["ten"]
    (0, 1, -1)
    """

    def __init__(self, labels: Sequence[Label]) -> None:
        # A fraction that was stored as a float32 comes back widened.
        floats = ((x, i) for i, x in enumerate(labels) if type(x) is float and abs(x) < 1e38)
        self.update((float(np.float32(label)), place) for label, place in floats)
        self.update((untyped(label), place) for place, label in enumerate(labels))
        self.update((label, place) for place, label in enumerate(labels))

    def __missing__(self, label: Any) -> int:
        return self.get(untyped(label), -1)


def as_label(name: str, value: object) -> Label:
    """A plain `str`, `int` or `float`. A whole float is an `int`, since data frames blur the two.

    >>> as_label("arms", 3.0), as_label("arms", np.float32(0.1)), as_label("states", (4, "left"))
    (3, 0.1, '[4, "left"]')
    """
    if isinstance(value, str):
        return str(value)
    if isinstance(value, tuple | list):
        return json.dumps(value, default=lambda x: x.tolist() if hasattr(x, "tolist") else str(x))
    if isinstance(value, numbers.Integral | np.bool_):
        return int(value)
    if isinstance(value, float | np.floating | Decimal) and math.isfinite(value):
        return int(value) if value == int(value) else float(str(value))
    raise ValueError(f"{name} must hold strings or finite numbers, not {value!r}")


def cell_label(name: str, value: Any) -> Label:
    """The label in a table's cell, or a live row's. Spaces around text are no part of it."""
    if isinstance(value, str):
        return unicodedata.normalize("NFC", value.strip())  # é may be one character or two
    if isinstance(value, bytes | bytearray):
        return cell_label(name, value.decode(errors="replace"))
    if isinstance(value, np.ndarray):
        return as_label(name, value.tolist())
    if isinstance(value, dict):
        return json.dumps(value, default=str, skipkeys=True)
    is_label = isinstance(value, tuple | list) or values.looks_like_a_number(value)
    return as_label(name, value) if is_label else str(value)


def untyped(label: Any, mark: str | None = ".") -> Any:
    """The number or tuple that text stands for in a file with no types, or else the text.

    >>> [untyped(text) for text in ("7.0", "4.50", "True", "(4, 7)", "007")]
    [7, 4.5, 1, '[4, 7]', '007']
    """
    if not isinstance(label, str):
        return label
    text = unicodedata.normalize("NFC", label.strip())
    if NUMBER.fullmatch(digits := text.replace(",", ".") if mark == "," else text):
        return as_label("labels", Decimal(digits))
    if text.lower() in ("true", "false"):
        return values.TRUTHS[text.lower()]
    parts = literal(text) if text.startswith(("(", "[")) else None
    return as_label("labels", parts) if isinstance(parts, tuple | list) else text


def literal(text: str) -> Any:
    """What JSON or Python means by the text, or None. Nothing in it is run."""
    with suppress(ValueError, RecursionError):
        return json.loads(text)
    text = NUMPY_SCALAR.sub(r"\1", text)
    # Python would join NumPy's ['a' 'b'] into one string.
    if not re.search(r"''\s*''", QUOTED.sub("''", text)):
        with suppress(ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
            return ast.literal_eval(text)
    return None


def meanings(label: Label) -> tuple[Any, ...]:
    """What is left of a label without its spelling: one thing, or two for a date like 03/04/2024.

    >>> meanings(" Desktop.") == meanings("desktop"), meanings("3.0"), len(meanings("03/04/2024"))
    (True, (3,), 2)
    """
    if not isinstance(label, str):
        return (label,)
    text = " ".join(unicodedata.normalize("NFKC", label).casefold().split())
    return _instants(text) if values.DATE.match(text) else (untyped(text.rstrip(".") or text),)


def loose_meanings(label: Label) -> tuple[Any, ...]:
    """As `meanings`, for a live row, whose sender may have stored 01234 as a number."""
    text = str(label).strip()
    return meanings(PADDED.sub("", text).replace(",", ".") if PADDED.match(text) else label)


@lru_cache(4096)  # rows repeat a few dates, and each is slow to parse
def _instants(text: str) -> tuple[Any, ...]:
    times = [values.as_times([text.upper()], order)[0] for order in values.day_orders([text])]
    return (text,) if any(map(pd.isna, times)) else tuple(times)


def in_order(labels: Iterable[Label]) -> tuple[Label, ...]:
    """Numbers by value, then strings by code point."""
    return tuple(sorted(labels, key=lambda label: (isinstance(label, str), label)))


def index_labels(
    name: str, given: Any, declared: Iterable[Any] | None = None
) -> tuple[tuple[Label, ...], Int[np.ndarray, " n"]]:
    """The sorted labels, and the position of each value among them.

    >>> index_labels("actions", [205, 101, 205])
    ((101, 205), array([1, 0, 1], dtype=int32))
    """
    if not isinstance(given, Coded):
        if isinstance(given, list | tuple) and tuple in set(map(type, given)):
            given = np.fromiter(given, object)
        elif not hasattr(given, "dtype"):
            given = np.array(given, dtype=object)  # NumPy would turn [1, "a"] into strings
        if given.ndim != 1:
            raise ValueError(f"{name} must have shape [rows], not {list(given.shape)}")
        codes, uniques = pd.factorize(given if hasattr(given, "isna") else np.asarray(given))
        if (codes < 0).any():
            raise ValueError(f"{name}[{np.argmax(codes < 0)}] is missing")
        given = Coded(tuple(as_label(name, value) for value in np.asarray(uniques)), codes)
    labels = in_order({as_label(name, x) for x in (given.levels if declared is None else declared)})
    return labels, given.among(name, labels)
