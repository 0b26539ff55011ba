"""A table's rows as transitions."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import pandas as pd

from hybrid_jax.core.logs import Label
from hybrid_jax.data import mistakes
from hybrid_jax.data.log import MAX_STATES, EpisodicLog
from hybrid_jax.data.read_decisions import arm_labels
from hybrid_jax.data.tables.columns import Numbers
from hybrid_jax.data.tables.labels import Coded, Labels
from hybrid_jax.data.tables.parts import Parts

ENDING_ADVICE = "An ending needs a next state too, and any will do, such as the row's own state"


def read_episodes(
    parts: Parts, columns: dict[str, int], arms: Iterable[Label] | None, options: dict[str, Any]
) -> EpisodicLog:
    table = parts.first
    numeric = [role for role in ("reward", "terminated", "step") if role in columns]
    advice = "A tabular model needs discrete states: put continuous ones into bins"
    labels = [
        arm_labels(columns["action"]),
        Labels(columns["state"], MAX_STATES, advice),
        Labels(columns["next_state"], MAX_STATES, advice),
        *([Labels(columns["episode"])] if "episode" in columns else []),
    ]
    in_row_order = "episode" in columns and "step" not in columns
    options = options | {"hole_advice": f"{options['hole_advice']}. {ENDING_ADVICE}"}
    read = parts.read([Numbers(columns[role]) for role in numeric], labels, **options)
    numbers = dict(zip(numeric, read.numbers.T, strict=True))
    if read.dropped and in_row_order:
        raise ValueError(
            f"dropping {read.dropped:,} rows of {table.name} would move later rows of their "
            "episodes to earlier steps. Name a step column with step=, or fill in the holes"
        )
    if read.dropped and "terminated" in numbers and not numbers["terminated"].any():
        raise ValueError(
            f"dropping {read.dropped:,} rows of {table.name} leaves no ending. {ENDING_ADVICE}. "
            "If no episode ends, leave out terminated="
        )
    for column, coded in zip(labels[:3], read.labels[:3], strict=True):
        mistakes.warn_of_odd_labels(table, column.index, coded)
    actions, states, next_states, *episodes = read.labels
    if _are_strings(states) or _are_strings(next_states):
        # With a last state called "end", 3 in one column must still be "3" in the other.
        states, next_states = _as_strings(states), _as_strings(next_states)
    log = EpisodicLog.from_arrays(
        episodes=_values(episodes[0]) if episodes else None,
        states=_values(states),
        actions=_values(actions),
        rewards=numbers["reward"],
        next_states=_values(next_states),
        terminated=numbers.get("terminated"),
        steps=numbers.get("step"),
        action_labels=arms,
    )
    if in_row_order:
        mistakes.warn_of_jumps(log, episodes[0].levels)
    return replace(log, dropped=read.dropped)


def _are_strings(coded: Coded) -> bool:
    return all(isinstance(level, str) for level in coded.levels)


def _as_strings(coded: Coded) -> Coded:
    return Coded(tuple(map(str, coded.levels)), coded.codes)


def _values(coded: Coded) -> pd.Categorical:
    return pd.Categorical.from_codes(coded.codes, categories=list(coded.levels))
