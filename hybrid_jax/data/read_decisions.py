"""A table's rows as single decisions, and a table of what is known of the arms."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Float

from hybrid_jax.core.checks import listing
from hybrid_jax.core.logs import Label
from hybrid_jax.data import mistakes, totals
from hybrid_jax.data.arm_features import ArmFeatures
from hybrid_jax.data.encoding import Encoding
from hybrid_jax.data.log import MAX_ARMS, BanditLog
from hybrid_jax.data.read_context import Context, ContextReader, in_order
from hybrid_jax.data.tables.columns import Columns, Numbers, read_columns
from hybrid_jax.data.tables.files import is_path
from hybrid_jax.data.tables.labels import Labels
from hybrid_jax.data.tables.names import fold
from hybrid_jax.data.tables.parts import Opener, Parts
from hybrid_jax.data.tables.table import Table

UNNAMED = ("", "unnamed: 0")  # a data frame's index, once it has been through a CSV file


class Attributes(NamedTuple):
    """A table with a row for each arm, encoded."""

    arms: tuple[Label, ...]
    encoding: Encoding
    values: Float[np.ndarray, "arms q"]

    def of(self, arms: Sequence[Label]) -> Float[np.ndarray, "arms q"]:
        places = {str(arm): place for place, arm in enumerate(self.arms)}
        if absent := [arm for arm in arms if str(arm) not in places]:
            raise ValueError(f"arm_features has no row for {listing(absent)}")
        return self.values[[places[str(arm)] for arm in arms]]


def read_decisions(
    parts: Parts,
    columns: dict[str, int],
    context: Context,
    arms: Iterable[Label] | None,
    attributes: Attributes | None,
    options: dict[str, Any],
) -> BanditLog:
    table, reader = parts.first, ContextReader(parts, context)
    numbers, paid = [*reader.numbers, Numbers(columns["reward"])], len(reader.numbers)
    if "propensity" in columns:
        numbers.append(Numbers(columns["propensity"], above=0, at_most=1))

    def check(table: Table, labels: Sequence[Labels], read: Columns) -> None:
        _check_for_totals(table, labels, read, read.numbers[:, paid], arms_given=arms is not None)

    read = parts.read(numbers, [*reader.labels, arm_labels(columns["action"])], check, **options)
    logged = read.labels[-1]
    mistakes.warn_of_odd_labels(table, columns["action"], logged)
    if attributes and arms is None:
        attributes.of(logged.levels)
        arms = attributes.arms
    arms, actions = in_order(repr(table.names[columns["action"]]), logged, arms)
    encoding, values, codes = reader.encoded(read)
    return BanditLog(
        arms,
        actions,
        rewards=read.numbers[:, paid],
        propensities=read.numbers[:, -1] if "propensity" in columns else None,
        encoding=encoding,
        numbers=values,
        codes=codes,
        dropped=read.dropped,
        index=None if table.index is None else table.index.delete(read.left_out),
        arm_features=None
        if attributes is None
        else ArmFeatures.of(attributes.encoding, attributes.of(arms), encoding.n_features),
    )


def read_attributes(
    source: Any, action: str, context: Context, opener: Opener, options: dict[str, Any]
) -> Attributes:
    """The labels are in the column named like the log's `action`, or else in the index."""
    if isinstance(source, Mapping) and all(isinstance(row, Mapping) for row in source.values()):
        source = pd.DataFrame(list(source.values()), list(source))
    if not is_path(source):
        if not isinstance(source, Mapping | pd.DataFrame | pd.Series):
            raise TypeError(f"arm_features must be a data frame or a file, not {type(source)}")
        source = pd.DataFrame(source)
        if fold(action) not in map(fold, source.columns):
            source = source.rename_axis(action).reset_index()
    with opener(source) as table:
        labels = table.find(action)
        names = [x for i, x in enumerate(table.names) if i != labels and fold(x) not in UNNAMED]
        own = [name for name in context.categorical if fold(name) in map(fold, names)]
        context = replace(context, names=names, categorical=own)
        reader = ContextReader(Parts(table, [], opener), context)
        options = options | {"drop_holes": False, "hole_advice": "Fill it in, in arm_features"}
        read = read_columns(table, reader.numbers, [*reader.labels, arm_labels(labels)], **options)
        encoding, numbers, codes = reader.encoded(read)
    arms = read.labels[-1]
    if len(arms.levels) < len(arms.codes):
        repeated = arms.levels[np.bincount(arms.codes).argmax()]
        raise ValueError(f"arm_features has more than one row for {repeated!r}")
    return Attributes(arms.levels, encoding, encoding.expand(numbers, codes))


def arm_labels(index: int) -> Labels:
    return Labels(index, MAX_ARMS, "Is it the column of arms? If so, group them")


def _check_for_totals(
    table: Table, labels: Sequence[Labels], read: Columns, rewards: np.ndarray, *, arms_given: bool
) -> None:
    arms = read.labels[-1]
    if not arms_given:
        totals.refuse_totals(table.name, arms, rewards)
    for column, coded in list(zip(labels, read.labels, strict=True))[::-1][arms_given:]:
        if totals.warn_of_named_totals(table.names[column.index], coded, rewards):
            return
    above = len(rewards) + read.dropped - table.set_apart
    set_apart = table.set_apart - np.count_nonzero(read.left_out >= above)
    totals.warn_of_summaries(table.name, arms, rewards, int(set_apart))
