"""Two orders for a bandit log's rows: that of time, and one that their contents alone decide."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Int, UInt64
from pandas.util import hash_array

from hybrid_jax.data.bandit_log import BanditLog

Order = Int[np.ndarray, " n"]


def in_time(log: BanditLog) -> Order:
    """By the logged times if there are any, and otherwise as the rows came."""
    return np.arange(len(log)) if log.times is None else np.argsort(log.times, kind="stable")


def tells_time(log: BanditLog) -> bool:
    """Whether `in_time` means anything. It does not if the rows were sorted by something else."""
    if log.times is not None:
        return bool(np.ptp(log.times) > 0)
    numbers: list[Any] = [
        log.rewards,
        *log.numbers.T,
        *[log.propensities] * (log.propensities is not None),
    ]
    is_sorted = any(len({*np.sign(steps[steps != 0])}) == 1 for steps in map(np.diff, numbers))
    runs = (
        (1 + np.count_nonzero(np.diff(x)), len(pd.unique(x))) for x in [log.actions, *log.codes.T]
    )
    return not (is_sorted or any(count == distinct > 1 for count, distinct in runs))


def shuffled(log: BanditLog) -> Order:
    """A random order, which is the same whatever the order of the rows, or of the columns, or the
    columns' units. So a sample, or a half, is the same rows too."""
    hashes = sum(_hashes(log), np.zeros(len(log), np.uint64))
    order = np.argsort(hashes)
    hashes = hashes[order]
    if (is_first := np.append(True, hashes[1:] != hashes[:-1])).all():
        return order
    places = np.arange(len(order), dtype=np.uint64)
    repeats = places - np.maximum.accumulate(places * is_first)
    return order[np.argsort(hash_array(hashes + hash_array(repeats)))]


def _hashes(log: BanditLog) -> Iterator[UInt64[np.ndarray, " n"]]:
    changing = log.arm_values(slice(None), log.actions)
    numbers = [log.rewards, *log.numbers.T, *(() if changing is None else changing.T)]
    for values in numbers + [log.propensities] * (log.propensities is not None):
        if len(values) and np.ptp(values) > 1e-12 * abs(values).max():
            moved = (values - values.min()) / np.ptp(values)
            # The factor is irrational so that no usual value lies on the edge between two cells.
            yield hash_array(np.rint(abs(moved - moved.mean()) * (1e4 * np.pi)))
    for column, codes in zip(log.encoding.categories, log.codes.T, strict=True):
        yield hash_array(np.array([f"{column.name}={x!a}" for x in column.levels], object))[codes]
    yield hash_array(log.actions.astype(np.int64))
    if log.menus is not None:
        yield hash_array(log.menus.marks)
