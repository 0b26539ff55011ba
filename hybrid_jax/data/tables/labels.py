"""A column of labels as small integers, built a chunk at a time."""

import json
import math
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from jaxtyping import Int

from hybrid_jax.data.labels import MISSING, as_label
from hybrid_jax.data.tables.table import Table

# Data frames write the integers of a column with holes as 7.0, or 7,0.
INTEGER = re.compile(r"(0|-?[1-9][0-9]{0,99})([.,]0)?")
# Fewer than for numbers: "NA" is a country and "none" a fine name for an arm.
HOLES = ("", "nan", "NaN")


@dataclass(frozen=True)
class Labels:
    """Read a column as at most `limit` different strings or integers.

    Attributes:
        nested: Whether a list or an object is one label, and not an error.
        may_lack: Whether a hole is the label `MISSING`.
    """

    index: int
    limit: float = math.inf
    advice: str = ""
    nested: bool = True
    may_lack: bool = False


@dataclass(frozen=True)
class Coded:
    """A column of labels. `levels` are in order of appearance, and `codes` index them."""

    levels: tuple[str | int, ...]
    codes: Int[np.ndarray, " n"]


def joined(parts: Sequence[Coded]) -> Coded:
    """The labels of several files. If 7 is text in one, beside a word, it is so in all."""
    kinds = [{type(level) for level in part.levels if level != MISSING} for part in parts]
    spell = str if {str} in kinds and {int} in kinds else lambda level: level
    known: dict[str | int, int] = {}
    places = [[known.setdefault(spell(x), len(known)) for x in part.levels] for part in parts]
    codes = [np.array(own, np.int32)[part.codes] for own, part in zip(places, parts, strict=True)]
    return Coded(tuple(known), np.concatenate(codes))


class Coder:
    """Numbers the labels of a column as its chunks go by."""

    def __init__(self, table: Table, column: Labels) -> None:
        self.table, self.column, self.kind = table, column, table.kinds[column.index]
        self.dtype = np.int16 if column.limit < 2**15 else np.int32
        self.known: dict[str | int, int] = {}
        self.spellings: dict[str, str] = {}
        self.buffer = bytearray()

    def factorize(self, texts: pd.Series) -> tuple[Int[np.ndarray, " n"], list[str | int]]:
        """The index of each row's label, or −1 for a hole, and the labels."""
        codes, uniques = pd.factorize(texts)
        levels = [self._label(text) for text in uniques.tolist()]
        holes = np.array([*(level == "" for level in levels), True])
        return np.where(holes[codes], -1, codes), levels

    def add(self, codes: Int[np.ndarray, " n"], levels: list[str | int]) -> None:
        (codes, used), levels = pd.factorize(codes), [*levels, MISSING]
        known = [self.known.setdefault(levels[i], len(self.known)) for i in used.tolist()]
        if len(self.known) > self.column.limit:
            raise ValueError(
                f"{self.table.names[self.column.index]!r} has at least {len(self.known):,} "
                f"different values, and the limit is {self.column.limit:,}. {self.column.advice}"
            )
        self.buffer += np.array(known, self.dtype)[codes].tobytes()

    def finish(self) -> Coded:
        levels, codes = tuple(self.known), np.frombuffer(self.buffer, self.dtype)
        # Untyped cells are integers only if all are, and if no two would become one.
        if self.kind == "cell" and all(x == MISSING or INTEGER.fullmatch(str(x)) for x in levels):
            integers = tuple(
                x if x == MISSING else int(re.split("[.,]", str(x))[0]) for x in levels
            )
            if len(set(integers)) == len(integers):
                return Coded(integers, codes)
        return Coded(levels, codes)

    def _label(self, text: str) -> str | int:
        """The label that a cell stands for, or "" for a hole."""
        if self.kind == "cell":
            text = text.strip()
            if not text.isascii():  # é is one character on one system, and two on another
                text = self.spellings.setdefault(unicodedata.normalize("NFC", text), text)
            return "" if text in HOLES else text
        if self.kind == "number" and text.removeprefix("-") in ("nan", "inf"):
            return ""
        value = text if self.kind == "string" else json.loads(text)
        if isinstance(value, str):
            return value if value.strip() else ""
        if isinstance(value, int) or (isinstance(value, float) and value.is_integer()):
            return int(value)
        if isinstance(value, list | dict) and not self.column.nested:
            name = self.table.names[self.column.index]
            raise ValueError(
                f"{name!r} holds {text[:60]}, which is not one value. {nested_advice(name, text)}. "
                "If each is one category, name it in categorical="
            )
        if isinstance(value, list):
            return as_label("labels", value)
        return "" if value is None or value != value else text


def nested_advice(name: object, text: str) -> str:
    """What to do about a column whose cells are like this JSON text."""
    if key := re.match(r'\{\s*"([^"]*)"', text):
        return f"Name each of its parts, as in {f'{name}.{key[1]}'!r}"
    return "Give each of its entries a column of its own"
