"""Ways to divide a log's rows by their context, none of which depends on units or order."""

from collections.abc import Iterator
from itertools import combinations
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int
from scipy import sparse

from hybrid_jax.data.bandit_log import BanditLog

FEW_ROWS = 30  # a category's smaller levels make one cell
RANGES = 8
MOST_PAIRED = 24  # the most columns that are also taken two at a time
MOST_ENTRIES = 1_000_000  # cells × arms

CellNumbers = Int[np.ndarray, " n"]
ByCell = Float[np.ndarray, "cells arms"]


class Partition(NamedTuple):
    """Each row's cell, and the columns that decide it."""

    columns: tuple[str, ...]
    cells: CellNumbers

    def logged(self, log: BanditLog, weights: Float[np.ndarray, " n"] | None = None) -> ByCell:
        """Each cell's rows, or their weights, by the arm that was logged."""
        places, n_arms = self.cells * len(log.arms) + log.actions, len(log.arms)
        return np.bincount(places, weights, (self.cells.max() + 1) * n_arms).reshape(-1, n_arms)

    def offered(self, log: BanditLog, weights: Float[np.ndarray, " n"]) -> ByCell:
        """The weight of each cell's rows in which an arm was on offer."""
        if log.menus is None:
            return np.bincount(self.cells, weights)[:, None].repeat(len(log.arms), axis=1)
        shape = self.cells.max() + 1, log.menus.table.shape[0]
        by_menu = sparse.csr_array((weights, (self.cells, log.menus.codes)), shape)
        return (by_menu @ log.menus.table).toarray()


def whole(log: BanditLog) -> Partition:
    return Partition((), np.zeros(len(log), int))


def partitions(log: BanditLog) -> Iterator[Partition]:
    """By a category's levels; by a number's halves, its distance from the mean, and its ranges;
    and by whether two columns are on the same side."""
    sides = {}
    for number, values in zip(log.encoding.numbers, log.numbers.T, strict=True):
        if np.ptp(values) > 0:
            sides[number.name] = _ranges(values, 2)
            distance = (abs(values - values.mean()) / np.ptp(values)).round(6)
            for cells in sides[number.name], _ranges(distance, 2), _ranges(values, RANGES):
                yield Partition((number.name,), cells)
    for category, codes in zip(log.encoding.categories, log.codes.T, strict=True):
        rows = np.bincount(codes)
        sides[category.name] = codes == rows.argmax()
        is_own = rows >= max(FEW_ROWS, len(log) * len(log.arms) / MOST_ENTRIES)
        yield Partition((category.name,), (is_own * is_own.cumsum())[codes])
    if len(sides) <= MOST_PAIRED:
        for pair in combinations(sorted(sides), 2):
            yield Partition(pair, (sides[pair[0]] != sides[pair[1]]).astype(int))


def menu_sizes(log: BanditLog) -> Int[np.ndarray, " n"]:
    return np.full(len(log), len(log.arms)) if log.menus is None else log.menus.sizes


def propensities_of(log: BanditLog) -> Float[np.ndarray, " n"]:
    """A log without any is taken to be uniform among the arms on offer."""
    return 1 / menu_sizes(log) if log.propensities is None else log.propensities


def _ranges(values: Float[np.ndarray, " n"], count: int) -> CellNumbers:
    edges = np.quantile(values, np.arange(1, count) / count, method="lower")
    # Where the highest value is also the commonest, it still gets a cell of its own.
    below = values[values < values.max()]
    return np.unique(np.minimum(edges, below.max() if len(below) else edges)).searchsorted(values)
