"""Putting transitions into episodes."""

import re
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Bool, Int

from hybrid_jax.data.log import Label
from hybrid_jax.data.terminations import logged_time_limit
from hybrid_jax.support import checks

FRACTION = re.compile(r"[\[(][-+\d.,eE\s\[\]()]*\.\d*[1-9]")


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


def without_time_limit(
    steps: Int[np.ndarray, " n"],
    states: Int[np.ndarray, " n"],
    actions: Int[np.ndarray, " n"],
    next_states: Int[np.ndarray, " n"],
    terminated: Bool[np.ndarray, " n"],
) -> Bool[np.ndarray, " n"]:
    """The true terminations, if a time limit was logged as one too.

    At the last step, those are of a pair or into a state that always ended an episode earlier.
    """
    pairs = states.astype(np.int64) * (int(actions.max()) + 1) + actions
    if not (problem := logged_time_limit(steps, pairs, terminated)):
        return terminated
    last = steps == steps.max()
    ended, went_on = terminated & ~last, ~terminated
    is_true = ~last
    for key in (pairs, next_states):
        is_true |= np.isin(key, key[ended]) & ~np.isin(key, key[went_on])
    if 2 * np.isin(next_states[~is_true], states).sum() < (~is_true).sum():
        raise ValueError(f"{problem}, and log the state that each last step really led to")
    return terminated & is_true


def refuse_continuous(labels: Iterable[Label]) -> None:
    for label in labels:
        if isinstance(label, float) or (isinstance(label, str) and FRACTION.match(label)):
            raise ValueError(
                f"the states are floats, such as {str(label)[:60]}, and a tabular model needs "
                "discrete ones. Put them into bins, and number the bins. Or, for a learner "
                "or a run, read them as vectors, by naming a list of columns for each state"
            )


def as_tuples(states: Any) -> Any:
    """States of several parts as tuples, if they came as lists or as rows of numbers."""
    if getattr(states, "ndim", 1) == 2:
        rows = np.asarray(states)
        if rows.dtype.kind not in "biuf" or rows.shape[1] < 2:
            return states
        states = rows.tolist()
    listed = isinstance(states, list | tuple) or pd.api.types.is_object_dtype(states)
    if not listed or {list, np.ndarray}.isdisjoint(map(type, states)):
        return states
    return [tuple(x) if isinstance(x, list) or np.ndim(x) == 1 else x for x in states]
