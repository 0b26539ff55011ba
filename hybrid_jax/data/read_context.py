"""The columns of a table that describe a context, or an arm."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from jaxtyping import Float, Int

from hybrid_jax.core.logs import Label
from hybrid_jax.core.warn import warn
from hybrid_jax.data import mistakes
from hybrid_jax.data.encoding import MAX_FEATURES, Category, Encoding, Number
from hybrid_jax.data.labels import OTHER, index_labels
from hybrid_jax.data.tables.columns import Columns, Numbers
from hybrid_jax.data.tables.labels import Coded, Labels
from hybrid_jax.data.tables.parts import Parts

MAX_LEVELS, USUAL_LEVELS = 1_000_000, 100
ID_SHARE = 0.9  # with more levels than this for each row, a column is an id
ID_NAME = re.compile(r"(?i:(^|[\W_])(user|item|session|[gu]?u)?id)$|[a-z](Id|ID)$")
ID_ADVICE = (
    "It looks like an id, which says nothing about new rows: leave it out of context. "
    "In place of a time, use its hour or weekday, and write amounts without their units"
)


@dataclass(frozen=True)
class Context:
    """What was asked for.

    Attributes:
        fills: Whether a missing value is allowed.
        max_levels: How many of a category's commonest levels keep a feature of their own.
    """

    names: Sequence[str]
    categorical: Sequence[str]
    fills: bool
    max_levels: int | None


class ContextReader:
    """Says which `numbers` and `labels` to read, and encodes them. They come first in `Columns`."""

    def __init__(self, parts: Parts, context: Context) -> None:
        if len(context.names) >= MAX_FEATURES:
            raise ValueError(
                f"the context makes at least {len(context.names) + 1:,} features, "
                f"and the limit is {MAX_FEATURES:,}"
            )
        self.table = table = parts.first
        self.context = context
        self.names = names = {table.find(name): str(name) for name in context.names}
        forced = set(map(table.find, context.categorical))
        if stray := forced - names.keys():
            raise ValueError(f"{table.names[min(stray)]!r} is in categorical, but not in context")
        # Ids are labels even where they are written in digits, which only their name gives away.
        free = [i for i in names if i not in forced and not ID_NAME.search(names[i])]
        numeric = [i for i, holds in zip(free, parts.hold_numbers(free), strict=True) if holds]
        declared = forced.union(table.categorical)
        self.guessed = set(free) - declared
        advice = "If it holds categories, name it in categorical="
        self.numbers = [Numbers(i, advice=advice, may_lack=context.fills) for i in numeric]
        self.labels = [
            Labels(i, MAX_LEVELS, ID_ADVICE, nested=i in declared, may_lack=context.fills)
            for i in names
            if i not in numeric
        ]

    def encoded(
        self, read: Columns
    ) -> tuple[Encoding, Float[np.ndarray, "n numbers"], Int[np.ndarray, "n categories"]]:
        fitted: dict[int, Number | Category] = {}
        numbers, flags = read.numbers[:, : len(self.numbers)], {}
        for column, values in zip(self.numbers, numbers.T, strict=True):
            name, known = self.names[column.index], values
            if self.context.fills and (holes := np.isnan(values)).any():
                flags[name], known = holes, np.zeros(1) if holes.all() else values[~holes]
            mistakes.warn_of_digit_dates(name, known)
            fitted[column.index] = number = Number.fit(name, known)
            if name in flags:
                values[flags[name]] = number.mean
        codes = np.empty((len(numbers), len(self.labels)), dtype=np.int16)
        for place, (labels, coded) in enumerate(zip(self.labels, read.labels, strict=False)):
            fitted[labels.index], codes[:, place] = self._category(labels.index, coded)
        columns = [fitted[index] for index in self.names]
        columns += [Number.fit(f"{name} missing", 1.0 * holes) for name, holes in flags.items()]
        flagged = tuple(flags) if self.context.fills else None
        encoding = Encoding(tuple(columns), decimal=read.decimal, flagged=flagged)
        return encoding, np.column_stack([numbers, *flags.values()]) if flags else numbers, codes

    def _category(self, index: int, coded: Coded) -> tuple[Category, Int[np.ndarray, " n"]]:
        name, most, n_levels = self.names[index], self.context.max_levels, len(coded.levels)
        if most is None and n_levels >= MAX_FEATURES:
            if n_levels > ID_SHARE * len(coded.codes):
                raise ValueError(f"{name!r} has {n_levels:,} different values. {ID_ADVICE}")
            most = USUAL_LEVELS
            warn(
                f"{name!r} has {n_levels:,} levels, so all but the {most} commonest count as one, "
                f"{OTHER!r}. Choose how many to keep with max_levels="
            )
        is_pooled = most is not None and n_levels > most
        coded = _pooled(coded, most) if most is not None and is_pooled else coded
        mistakes.warn_of_odd_labels(self.table, index, coded)
        if index in self.guessed:
            mistakes.warn_of_false_categories(name, coded)
        levels, codes = in_order(name, coded)
        return Category(name, levels, is_pooled), codes


def _pooled(coded: Coded, most: int) -> Coded:
    kept = np.argsort(-np.bincount(coded.codes), kind="stable")[:most]
    places = np.full(len(coded.levels), most, np.int16)
    places[kept] = np.arange(most)
    return Coded((*(coded.levels[code] for code in kept), OTHER), places[coded.codes])


def in_order(
    name: str, coded: Coded, declared: Iterable[Label] | None = None
) -> tuple[tuple[Label, ...], Int[np.ndarray, " n"]]:
    levels: Sequence[Label] = coded.levels
    if declared is not None:
        # A text file cannot tell 7 from "7", so the declared spelling wins.
        declared = list(declared)
        spelled = {str(label): label for label in declared}
        levels = [spelled.get(str(level), level) for level in levels]
    labels, positions = index_labels(name, levels, declared)
    return labels, positions[coded.codes]
