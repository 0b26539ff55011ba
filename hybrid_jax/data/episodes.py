"""Putting transitions into episodes."""

from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Bool, Int

from hybrid_jax.core import checks


def find_runs(
    states: Int[np.ndarray, " n"],
    next_states: Int[np.ndarray, " n"],
    terminated: Bool[np.ndarray, " n"],
    steps: object,
) -> Int[np.ndarray, " n"]:
    """Episodes for rows that name none: the runs in which each row follows on from the last.

    >>> find_runs(np.array([0, 1, 5, 6]), np.array([1, 2, 6, 7]), np.zeros(4, bool), None)
    array([0, 0, 1, 1])
    """
    breaks = (states[1:] != next_states[:-1]) | terminated[:-1]
    if steps is not None:
        breaks |= np.diff(checks.array("steps", steps, rows=len(states))) <= 0
    return np.concatenate([[0], np.cumsum(breaks)])


def order_steps(
    episodes: Int[np.ndarray, " n"], steps: object
) -> tuple[Int[np.ndarray, " n"], Int[np.ndarray, " n"]]:
    """The order that sorts rows by episode and step, and the steps from 0 in that order."""
    if steps is None:
        order = np.argsort(episodes, kind="stable")
        lengths = np.bincount(episodes)
        starts = np.repeat(np.cumsum(lengths) - lengths, lengths)
        return order, (np.arange(len(episodes)) - starts).astype(np.int32)
    steps = checks.array("steps", steps, rows=len(episodes))
    if (bad := (steps % 1 != 0) | (steps < 0) | (steps >= 2**31)).any():
        raise ValueError(f"steps must count 0, 1, 2, … or 1, 2, 3, …, not {steps[bad][0]:g}")
    order = np.lexsort((steps, episodes))
    return order, (steps[order] - steps.min()).astype(np.int32)


def as_tuples(states: Any) -> Any:
    """States of several parts as tuples, if they came as lists or as rows of whole numbers."""
    if getattr(states, "ndim", 1) == 2:
        rows = np.asarray(states)
        if rows.dtype.kind not in "biu" or rows.shape[1] < 2:
            return states
        states = rows.tolist()
    listed = isinstance(states, list | tuple) or pd.api.types.is_object_dtype(states)
    if not listed or {list, np.ndarray}.isdisjoint(map(type, states)):
        return states
    return [tuple(x) if isinstance(x, list) or np.ndim(x) == 1 else x for x in states]
