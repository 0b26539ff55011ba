"""Tests that a log's arms were drawn as its propensities say, or uniformly if it has none.

An arm's rows, each counted 1/propensity times, then stand for the rows in which it was on offer,
in any set of contexts. They fall short where the logger never took it, but can never exceed them.
"""

from dataclasses import replace

import numpy as np
from jaxtyping import Bool, Float
from scipy import special

from hybrid_jax.analysis.evaluation.partitions import (
    FEW_ROWS,
    Partition,
    menu_sizes,
    partitions,
    propensities_of,
    whole,
)
from hybrid_jax.data import row_order
from hybrid_jax.data.bandit_log import BanditLog
from hybrid_jax.maths.residuals import p_value
from hybrid_jax.support.checks import listing

SURPRISE = 1e-4  # how often a sound log may fail a test of its assumptions
TOLERANCE = 0.05  # propensities are often rounded, or estimated
# The tests along each column look at so many rows, and so many rows × arms or features.
CHECKED_ROWS, CHECKED_ENTRIES = 50_000, 2_000_000
NAME_THEM = (
    "Name the column of each logged arm's probability with propensity=, and that of the arms on "
    "offer, if they varied, with available="
)


class InvalidLogError(ValueError):
    """The log contradicts what an estimate from it would assume."""


def check_logger(log: BanditLog) -> list[str]:
    """Refuse a log whose arms were not drawn as it says. Returns `determined_columns`."""
    sample = log if len(log) <= CHECKED_ROWS else log.take(row_order.shuffled(log)[:CHECKED_ROWS])
    found = list(partitions(sample))
    if log.propensities is None:
        _check_uniform(log, sample, found)
        return []
    _check_counts(log)
    determined = determined_columns(log)
    for partition in found:
        if {*partition.columns}.isdisjoint(determined) and (
            too_many(sample, partition, len(found)).any()
        ):
            raise InvalidLogError(
                f"the logged arm goes with {listing(partition.columns)} more closely than its "
                "propensities allow. If the logger used that, the propensities are wrong. If the "
                "arm affects it, leave it out of context=, which is for what was known beforehand"
            )
    return determined


def too_many(log: BanditLog, partition: Partition, tests: int = 1) -> Bool[np.ndarray, "cells K"]:
    """Where an arm has more rows than its propensities allow."""
    inverse = 1 / propensities_of(log)
    sums, variance = (partition.logged(log, x) for x in (inverse, inverse * (inverse - 1)))
    margin = -special.ndtri(SURPRISE / (tests * sums.size)) * np.sqrt(variance)
    return sums > (1 + TOLERANCE) * partition.offered(log, np.ones(len(log))) + margin


def determined_columns(log: BanditLog) -> list[str]:
    """Those that vary, but hold one value for each arm, in too many rows for chance."""
    _, first, arms = np.unique(log.actions, return_index=True, return_inverse=True)
    is_later = first[arms] != np.arange(len(log))
    names = [x.name for x in log.encoding.numbers] + [x.name for x in log.encoding.categories]
    found = []
    for name, values in zip(names, [*log.numbers.T, *log.codes.T], strict=True):
        if (values == values[first][arms]).all():
            rows = np.unique(values[is_later], return_counts=True)[1]
            if rows.sum() - rows.max(initial=0) >= FEW_ROWS / 3:
                found.append(name)
    return sorted(found)


def without_columns(log: BanditLog, names: list[str]) -> BanditLog:
    """The log in which these columns always hold one value."""
    if not names:
        return log
    numbers, codes = log.numbers.copy(), log.codes.copy()
    for i, number in enumerate(log.encoding.numbers):
        if number.name in names:
            numbers[:, i] = number.mean
    codes[:, [column.name in names for column in log.encoding.categories]] = 0
    return replace(log, numbers=numbers, codes=codes)


def _check_counts(log: BanditLog) -> None:
    every, n_arms, sizes = whole(log), len(log.arms), menu_sizes(log)
    relative, least, most = propensities_of(log) * sizes, np.full(n_arms, np.inf), np.zeros(n_arms)
    np.minimum.at(least, log.actions, relative)
    np.maximum.at(most, log.actions, relative)
    rows, is_off = every.logged(log)[0], too_many(log, every)[0]
    if most.sum() <= n_arms + TOLERANCE:  # then no arm on offer can ever have had less
        expected = (1 - TOLERANCE) * np.minimum(least, most) * every.offered(log, 1 / sizes)[0]
        is_off |= special.pdtr(rows, expected) < SURPRISE / n_arms
    if len(arms := np.flatnonzero(is_off)):
        implied = every.logged(log, 1 / propensities_of(log))[0]
        offered = every.offered(log, np.ones(len(log)))[0]
        arm = arms[abs(np.log(implied[arms] / offered[arms])).argmax()]
        raise InvalidLogError(
            f"the counts of the arms contradict the propensities: {log.arms[arm]!r} was logged "
            f"{rows[arm]:,} times, and its propensities imply about "
            f"{rows[arm] * offered[arm] / implied[arm]:,.0f}. Check that the column holds the "
            "logged arm's probability, and that no rows were filtered out by their arm or reward. "
            "If the arms on offer varied, name their column with available="
        )


def _check_uniform(log: BanditLog, sample: BanditLog, found: list[Partition]) -> None:
    def refuse(cause: str) -> InvalidLogError:
        return InvalidLogError(
            f"the log has no propensities, and its arms were not drawn uniformly ({cause}), so any "
            f"estimate would be biased. {NAME_THEM}. Learning from the log needs none"
        )

    if _p_uniform(log, whole(log)) < SURPRISE:
        rows = whole(log).logged(log)
        raise refuse(f"they have from {rows.min():,} to {rows.max():,} rows")
    for partition in found:
        if _p_uniform(sample, partition) < SURPRISE / len(found):
            raise refuse(f"they depend on {listing(partition.columns)}")
    for name, score in zip(log.arm_value_names, _preferences(sample), strict=False):
        if special.ndtr(-score) < SURPRISE / (4 * len(log.arm_value_names)):
            raise refuse(f"they depend on {name!r}")


def _p_uniform(log: BanditLog, partition: Partition) -> float:
    """By Pearson's test of the whole table, and by its most surprising entry."""
    rows, expected = partition.logged(log), partition.offered(log, 1 / menu_sizes(log))
    cells = int(rows.any(axis=1).sum())
    together = p_value((rows - expected).ravel(), rows.ravel(), expected.ravel(), cells)
    below, above = special.pdtr(rows, expected), special.pdtrc(np.maximum(rows - 1, 0), expected)
    return min(float(together), 2 * rows.size * np.minimum(below, above + (rows == 0)).min())


def _preferences(log: BanditLog) -> Float[np.ndarray, " values"]:
    """In standard errors, how far the logged arms' own values differ from the others' on offer."""
    log = log.take(slice(CHECKED_ENTRIES // (len(log.arms) * max(len(log.arm_value_names), 1)) + 1))
    if (values := log.arm_values()) is None:
        return np.zeros(0)
    offered = log.offered()
    even = (1.0 if offered is None else offered[..., None]) / menu_sizes(log)[:, None, None]

    def centred(table: np.ndarray) -> np.ndarray:
        return table - (even * table).sum(axis=1, keepdims=True)

    found, rounding = [], 1e-9 * abs(values).max(axis=(0, 1)) + 1e-300
    for table in centred(values), centred(abs(centred(values))):
        error = np.sqrt((even * table**2).sum(axis=(0, 1))) + rounding
        found.append(abs(table[np.arange(len(log)), log.actions].sum(axis=0)) / error)
    return np.maximum(*found)
