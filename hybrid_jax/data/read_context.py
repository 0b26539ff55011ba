"""The columns of a table that describe a context or an arm, and the encoding that fits them."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from hybrid_jax.data import label_checks
from hybrid_jax.data.column_names import fold
from hybrid_jax.data.encoding import MAX_FEATURES, Category, Encoding, Number
from hybrid_jax.data.labels import ADDRESS, MISSING, OTHER, Coded, index_labels
from hybrid_jax.data.log import Label
from hybrid_jax.data.roles import Roles
from hybrid_jax.data.tables import columns
from hybrid_jax.data.tables.table import Table

ID_NAME = re.compile(r"(?i:(^|[\W_])(user|item|session|[gu]?u)?id)$|[a-z](Id|ID)$")
ID_FRACTION = 0.9  # with more levels than this for each row, a wide column says nothing
# Levels are saved with a learner. In a column that identifies people, one needs so many rows.
FEWEST_ROWS, FEWEST_SINGLES = 5, 50
MOST_POOLED = 0.05  # of the rows, for levels to be pooled unasked


class Encoded(NamedTuple):
    encoding: Encoding
    numbers: Float[np.ndarray, "n numbers"]
    codes: Int[np.ndarray, "n categories"]


def as_written(names: Sequence[Any], roles: Roles) -> list[Any]:
    """The columns that hold labels even if they are digits. Only its name gives an id away."""
    declared = set(map(fold, roles.categorical))
    return [name for name in names if fold(name) in declared or ID_NAME.search(str(name))]


def numeric(table: Table, names: Sequence[Any], roles: Roles) -> list[Any]:
    labels = {*as_written(names, roles), *table.categorical}
    return [name for name in names if name not in labels and columns.holds_numbers(table, name)]


def read_columns(
    table: Table, names: Sequence[Any], numbers: Sequence[Any], roles: Roles
) -> tuple[Float[np.ndarray, "n numbers"], dict[str, Coded]]:
    """The numbers, with NaN where they are missing, and the categories by name."""
    if len(names) >= MAX_FEATURES:
        raise ValueError(
            f"the context makes at least {len(names) + 1:,} features, "
            f"and the limit is {MAX_FEATURES:,}"
        )
    matrix = np.empty((len(table), len(numbers)))
    for name, values in zip(numbers, matrix.T, strict=True):
        values[:] = columns.numbers(table, name, "If it holds categories, name it in categorical=")
        label_checks.refuse_digit_dates(table.title(name), values)
    categories, written = {}, as_written(names, roles)
    for name in (name for name in names if name not in numbers):
        coded, title = columns.labels(table, name), table.title(name)
        n_levels = len(coded.levels)
        if roles.max_levels is None and n_levels >= max(MAX_FEATURES, ID_FRACTION * len(table)):
            raise ValueError(
                f"{title} has {n_levels:,} different values. It looks like an id, which says "
                "nothing about new rows: leave it out of context. In place of a time, use its "
                "hour or weekday, and write amounts without their units"
            )
        if name not in written and name not in table.categorical:
            label_checks.refuse_false_category(title, table.headings[name], coded.levels)
        categories[str(name)] = (
            coded if name in written else label_checks.one_spelling(title, coded)
        )
    return matrix, categories


def encode(
    names: Sequence[str],
    numbers: Float[np.ndarray, "n numbers"],
    categories: Mapping[str, Coded],
    max_levels: int | None,
    *,
    fills: bool = False,
    is_personal: bool = True,
    is_exact: bool = False,
) -> Encoded:
    """Fit an encoding to these columns. Missing numbers are filled in place."""
    fitted: dict[str, Number | Category] = {}
    flags = {}
    for name, values in zip((x for x in names if x not in categories), numbers.T, strict=True):
        known = values
        if fills and (absent := np.isnan(values)).any():
            flags[name], known = absent, np.zeros(1) if absent.all() else values[~absent]
        fitted[name] = number = Number.fit(name, known)
        if name in flags:
            values[flags[name]] = number.mean
    counts = {name: coded.counts for name, coded in categories.items()}
    shown = {
        x: counts[x] * ~(personal(categories[x].levels, counts[x]) & is_personal) for x in counts
    }
    room = MAX_FEATURES - 1 - len(fitted) - len(flags)
    most = max_levels or _most_levels(shown, len(numbers), room)
    codes = np.empty((len(numbers), len(categories)), np.int16)
    for (name, coded), own in zip(categories.items(), codes.T, strict=True):
        kept = {
            i for i in np.argsort(-shown[name], kind="stable")[:most].tolist() if shown[name][i]
        }
        pooled = coded.renamed(x if i in kept else OTHER for i, x in enumerate(coded.levels))
        levels, own[:] = index_labels(name, pooled)
        fitted[name] = Category(name, levels, len(kept) < len(coded.levels), is_exact)
    every = [
        *(fitted[x] for x in names),
        *(Number.fit(f"{x} missing", 1.0 * flags[x]) for x in flags),
    ]
    encoding = Encoding(tuple(every), flagged=tuple(flags) if fills else None)
    return Encoded(
        encoding, np.column_stack([numbers, *flags.values()]) if flags else numbers, codes
    )


def personal(
    levels: Sequence[Label], counts: Int[np.ndarray, " levels"]
) -> Bool[np.ndarray, " levels"]:
    """The rare levels that are e-mail addresses, or in a column where most levels occur once."""
    n_singles = np.count_nonzero(counts == 1)
    identifies = n_singles >= FEWEST_SINGLES and 2 * n_singles > len(levels)
    found = [
        level != MISSING and (identifies or bool(ADDRESS.search(str(level)))) for level in levels
    ]
    return np.array(found, bool) & (counts < FEWEST_ROWS)


def _most_levels(counts: Mapping[str, Int[np.ndarray, " levels"]], n_rows: int, room: int) -> int:
    """How many levels each category can keep, if the rest are too few rows to matter."""
    sizes = np.array([np.count_nonzero(x) + (not x.all()) for x in counts.values()], int)
    if sizes.sum() <= room:
        return MAX_FEATURES
    most = max((n for n in range(1, room) if np.minimum(sizes, n + 1).sum() <= room), default=1)
    for name, own in counts.items():
        if (fraction := np.sort(own)[:-most].sum() / n_rows) > MOST_POOLED:
            raise ValueError(
                f"{name!r} has {len(own):,} levels, and the limit of {MAX_FEATURES:,} features "
                f"leaves room for {most:,}. The others are in {fraction:.0%} of the rows. Group "
                f"them, or pass max_levels={most} or fewer to count them as one"
            )
    return most
