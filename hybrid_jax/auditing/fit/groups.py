"""Groups of a log's contexts that can be shown, since none gives away one row's values."""

import math
from collections.abc import Iterator

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Int

from hybrid_jax.auditing.limits import FEWEST_SHOWN
from hybrid_jax.auditing.phrases import number
from hybrid_jax.data.bandit_log import BanditLog

MOST_COLUMNS, MOST_LEVELS = 4, 8
OTHER = "(other)"

Members = Bool[np.ndarray, " n"]


def groups(
    log: BanditLog, policy: Float[np.ndarray, "n arms"]
) -> tuple[pd.Index, Bool[np.ndarray, "groups n"]]:
    """Quartiles and levels of the columns along which the policy changes most."""
    found = {}
    for column, values in zip(log.encoding.numbers, log.numbers.T, strict=True):
        distinct, codes = np.unique(values, return_inverse=True)
        is_few = len(distinct) <= MOST_LEVELS
        names = [f"{value:.6g}" for value in distinct[:MOST_LEVELS]]
        found[column.name] = _levels(names, codes) if is_few else _quartiles(values)
    for category, codes in zip(log.encoding.categories, log.codes.T, strict=True):
        found[category.name] = _levels(list(map(str, category.levels)), codes)
    shown = {
        name: {label: rows for label, rows in found[name] if rows.sum() >= FEWEST_SHOWN}
        for name in sorted(found)
    }
    centred = policy - policy.mean(axis=0)

    def explained(name: str) -> float:
        return round(sum(((x @ centred) ** 2).sum() / x.sum() for x in shown[name].values()), 6)

    names = sorted((name for name in shown if len(shown[name]) > 1), key=explained, reverse=True)
    if not (keys := [(name, label) for name in names[:MOST_COLUMNS] for label in shown[name]]):
        every = pd.Index(["any"] * (len(log) >= FEWEST_SHOWN), name="context")
        return every, np.ones((len(every), len(log)), bool)
    index = pd.MultiIndex.from_tuples(keys, names=["column", "group"])
    return index, np.array([shown[name][label] for name, label in keys])


def _levels(names: list[str], codes: Int[np.ndarray, " n"]) -> Iterator[tuple[str, Members]]:
    rows = np.bincount(codes)
    common = np.sort(np.argsort(-rows, kind="stable")[:MOST_LEVELS])
    common = common[rows[common] >= FEWEST_SHOWN]
    yield from ((names[level], codes == level) for level in common)
    yield OTHER, ~np.isin(codes, common)


def _quartiles(values: Float[np.ndarray, " n"]) -> Iterator[tuple[str, Members]]:
    """Their edges are round figures, and so not some row's own."""
    low, *quartiles, high = np.quantile(values, [0.1, 0.25, 0.5, 0.75, 0.9])
    step = 10.0 ** math.floor(math.log10((high - low or values.std()) / 5))
    edges = np.unique(np.ceil(np.divide(quartiles, step)) * step)
    names, places = [number(edge, step) for edge in edges], edges.searchsorted(values, "right")
    labels = [f"under {names[0]}", *map("{} to under {}".format, names, names[1:])]
    return ((x, places == i) for i, x in enumerate([*labels, f"{names[-1]} or more"]))
