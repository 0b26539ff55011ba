"""Reading a log of past decisions from a table or a Minari dataset."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, Literal

import numpy as np
import pandas as pd
from jaxtyping import Int

from hybrid_jax.core import checks
from hybrid_jax.core.checks import listing
from hybrid_jax.core.logs import Label
from hybrid_jax.data import minari_datasets, mistakes, totals
from hybrid_jax.data.encoding import MAX_FEATURES, Category, Encoding, Number
from hybrid_jax.data.labels import index_labels
from hybrid_jax.data.log import MAX_ARMS, MAX_STATES, BanditLog, EpisodicLog
from hybrid_jax.data.tables.columns import Columns, Numbers, hold_numbers, read_columns
from hybrid_jax.data.tables.labels import Coded, Labels
from hybrid_jax.data.tables.sources import open_table
from hybrid_jax.data.tables.table import Table

ID_NAME = re.compile(r"(?i:(^|[\W_])(user|item|session|[gu]?u)?id)$|[a-z](Id|ID)$")
ID_ADVICE = (
    "It looks like an id, which says nothing about new rows: leave it out of context. "
    "In place of a time, use its hour or weekday, and write amounts without their units"
)
ENDING_ADVICE = "An ending needs a next state too, and any will do, such as the row's own state"
ENCODING_ADVICE = "Or name its encoding, as in encoding='utf-16' or encoding='cp1252'"


def read_log(
    source: object,
    *,
    action: str | None = None,
    reward: str | None = None,
    context: str | Iterable[str] | None = None,
    propensity: str | None = None,
    categorical: str | Iterable[str] | None = None,
    arms: Iterable[Label] | None = None,
    episode: str | None = None,
    state: str | None = None,
    next_state: str | None = None,
    terminated: str | None = None,
    step: str | None = None,
    missing: Literal["error", "drop"] = "error",
    decimal: Literal[".", ","] | None = None,
    encoding: str = "utf-8",
) -> BanditLog | EpisodicLog:
    """Read past decisions, one a row. Naming `state` and `next_state` reads episodes.

    Args:
        source: A CSV, TSV, JSON Lines (any of them gzipped) or Parquet file, a data frame, or a
            Minari dataset or its folder, which needs no other argument.
        action: The column of the arm or action taken: strings or integers, 1,000 at most.
        reward: The column of rewards: real numbers.
        context: The columns known before the decision. Numbers are standardised and categories
            one-hot encoded, after an intercept: 1,000 features at most. "user.age" names a part
            of a nested column.
        propensity: The column of the probability with which the logged arm was chosen.
        categorical: Context columns that are categories although they hold numbers.
        arms: Every arm or action, if some were never logged.
        episode, state, next_state: The columns of an episodic log. Without `episode`, an episode
            is a run of rows that each start where the last one ended.
        terminated: The column that is true where nothing can follow. A time limit is not an
            ending. Without this column, no episode ends.
        step: The column that orders each episode's rows, if the table does not.
        missing: Whether a row with a missing value is an error, or is dropped and counted in
            the log's `dropped`.
        decimal: The decimal mark, for numbers such as 1,234 that leave it open.
        encoding: Of a text file.

    >>> table = {"arm": ["red", "blue", "red"], "price": [1.5, 2.0, 4.0], "sold": [1, 0, 0]}
    >>> read_log(table, action="arm", reward="sold", context=["price"])
    BanditLog(3 rows; 2 arms: 'blue', 'red'; 2 features; no propensities)
    """
    context, categorical = _names(context), _names(categorical)
    options = {
        "drop_holes": checks.choice("missing", missing, ("error", "drop")) == "drop",
        "decimal": None if decimal is None else checks.choice("decimal", decimal, (".", ",")),
        "hole_advice": "Fill it in, or pass missing='drop' to leave such rows out",
        "decimal_advice": "Pass decimal=',' or decimal='.', and use that mark throughout.",
    }
    given = {
        "action": action,
        "reward": reward,
        "propensity": propensity,
        "episode": episode,
        "state": state,
        "next_state": next_state,
        "terminated": terminated,
        "step": step,
    }
    if isinstance(arms, str | int):
        raise TypeError(f"arms must be a list of labels, not {arms!r}")
    roles = {role: name for role, name in given.items() if name is not None}
    if minari_datasets.is_dataset(source):
        if roles or context or categorical or arms is not None:
            raise ValueError("a Minari dataset has no columns or arms to name: pass it alone")
        return minari_datasets.read(source)

    episodic = bool(roles.keys() - {"action", "reward", "propensity"})
    if episodic and (context or categorical or propensity is not None):
        raise ValueError("an episodic log takes no context or propensity: its context is the state")
    needed = ["action", "reward", *(["state", "next_state"] if episodic else [])]
    expect = [*roles.values(), *context]
    with open_table(source, expect, encoding=encoding, encoding_advice=ENCODING_ADVICE) as table:
        if not table.has_header:
            raise ValueError(f"{table.name} has no header row with the names of its columns")
        if absent := [role for role in needed if role not in roles]:
            raise TypeError(
                f"read_log needs {' and '.join(f'{role}=' for role in absent)} to name columns of "
                f"{table.name}, which has {listing(table.names, 100)}"
            )
        columns = {role: table.find(name) for role, name in roles.items()}
        _check_one_role_each(
            table, [*columns.items(), *(("context", table.find(c)) for c in context)]
        )
        if episodic:
            return _read_episodes(table, columns, arms, options)
        return _read_decisions(table, columns, context, categorical, arms, options)


def _read_decisions(
    table: Table,
    columns: dict[str, int],
    context: Sequence[str],
    categorical: Sequence[str],
    arms: Iterable[Label] | None,
    options: dict[str, Any],
) -> BanditLog:
    if len(context) >= MAX_FEATURES:
        raise ValueError(
            f"the context makes at least {len(context) + 1:,} features, "
            f"and the limit is {MAX_FEATURES:,}"
        )
    names = {table.find(name): str(name) for name in context}
    forced = set(map(table.find, categorical))
    if stray := forced - names.keys():
        raise ValueError(f"{table.names[min(stray)]!r} is in categorical, but not in context")
    # Ids are labels even where they are written in digits, which only their name gives away.
    free = [i for i in names if i not in forced and not ID_NAME.search(names[i])]
    numeric = [i for i, holds in zip(free, hold_numbers(table, free), strict=True) if holds]
    categories = [index for index in names if index not in numeric]

    numbers = [
        Numbers(i, advice="If it holds categories, name it in categorical=") for i in numeric
    ]
    numbers.append(Numbers(columns["reward"]))
    if "propensity" in columns:
        numbers.append(Numbers(columns["propensity"], above=0, at_most=1))
    declared = forced.union(table.categorical)
    labels = [_actions(columns)]
    labels += [Labels(i, MAX_FEATURES, ID_ADVICE, nested=i in declared) for i in categories]
    read = read_columns(table, numbers, labels, **options)
    rewards = read.numbers[:, len(numeric)]

    _check_for_totals(table, labels, read, rewards, arms_given=arms is not None)
    for column, coded in zip(labels, read.labels, strict=True):
        mistakes.warn_of_odd_labels(table, column.index, coded)

    fitted: dict[int, Number | Category] = {}
    for index, values in zip(numeric, read.numbers.T, strict=False):
        mistakes.warn_of_digit_dates(names[index], values)
        fitted[index] = Number.fit(names[index], values)
    codes = np.empty((len(read.numbers), len(categories)), dtype=np.int16)
    for i, (index, coded) in enumerate(zip(categories, read.labels[1:], strict=True)):
        if index in free and index not in declared:
            mistakes.warn_of_false_categories(names[index], coded)
        levels, codes[:, i] = _sorted(names[index], coded)
        fitted[index] = Category(names[index], levels)
    arms, actions = _sorted(repr(table.names[columns["action"]]), read.labels[0], arms)
    return BanditLog(
        arms,
        actions,
        rewards=rewards,
        propensities=read.numbers[:, -1] if "propensity" in columns else None,
        encoding=Encoding(tuple(fitted[index] for index in names), decimal=read.decimal),
        numbers=read.numbers[:, : len(numeric)],
        codes=codes,
        dropped=read.dropped,
        index=None if table.index is None else table.index.delete(read.left_out),
    )


def _check_for_totals(
    table: Table, labels: list[Labels], read: Columns, rewards: np.ndarray, *, arms_given: bool
) -> None:
    arms = read.labels[0]
    if not arms_given:
        totals.refuse_totals(table.name, arms, rewards)
    for column, coded in list(zip(labels, read.labels, strict=True))[arms_given:]:
        if totals.warn_of_named_totals(table.names[column.index], coded, rewards):
            return
    above = len(rewards) + read.dropped - table.set_apart
    set_apart = table.set_apart - np.count_nonzero(read.left_out >= above)
    totals.warn_of_summaries(table.name, arms, rewards, int(set_apart))


def _read_episodes(
    table: Table, columns: dict[str, int], arms: Iterable[Label] | None, options: dict[str, Any]
) -> EpisodicLog:
    numeric = [role for role in ("reward", "terminated", "step") if role in columns]
    advice = "A tabular model needs discrete states: put continuous ones into bins"
    labels = [
        _actions(columns),
        Labels(columns["state"], MAX_STATES, advice),
        Labels(columns["next_state"], MAX_STATES, advice),
        *([Labels(columns["episode"])] if "episode" in columns else []),
    ]
    in_row_order = "episode" in columns and "step" not in columns
    options = options | {"hole_advice": f"{options['hole_advice']}. {ENDING_ADVICE}"}
    read = read_columns(table, [Numbers(columns[role]) for role in numeric], labels, **options)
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


def _names(given: Any) -> list[Any]:
    return [] if given is None else [given] if isinstance(given, str | int) else list(given)


def _check_one_role_each(table: Table, roles: list[tuple[str, int]]) -> None:
    seen: dict[int, str] = {}
    for role, index in roles:
        if index in seen:
            raise ValueError(
                f"{table.names[index]!r} is named twice: as {seen[index]} and as {role}"
            )
        seen[index] = role


def _actions(columns: dict[str, int]) -> Labels:
    return Labels(columns["action"], MAX_ARMS, "Is it the column of arms? If so, group them")


def _sorted(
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


def _are_strings(coded: Coded) -> bool:
    return all(isinstance(level, str) for level in coded.levels)


def _as_strings(coded: Coded) -> Coded:
    return Coded(tuple(map(str, coded.levels)), coded.codes)


def _values(coded: Coded) -> pd.Categorical:
    return pd.Categorical.from_codes(coded.codes, categories=list(coded.levels))
