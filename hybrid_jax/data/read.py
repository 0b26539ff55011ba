"""Reading a log of past decisions from tables, Vowpal Wabbit's files or a Minari dataset."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from typing import Any, Literal, cast

from hybrid_jax.core import checks
from hybrid_jax.core.checks import listing
from hybrid_jax.core.logs import Label
from hybrid_jax.data import minari_datasets
from hybrid_jax.data.encoding import MAX_FEATURES
from hybrid_jax.data.log import BanditLog, EpisodicLog
from hybrid_jax.data.read_context import Context
from hybrid_jax.data.read_decisions import read_attributes, read_decisions
from hybrid_jax.data.read_episodes import read_episodes
from hybrid_jax.data.tables.files import find_sources
from hybrid_jax.data.tables.names import fold
from hybrid_jax.data.tables.parts import open_parts
from hybrid_jax.data.tables.sources import open_table
from hybrid_jax.data.tables.table import Table
from hybrid_jax.data.vowpal_wabbit.table import as_table, is_vowpal_wabbit

HOLE_ADVICE = "Fill it in, or pass missing='drop' to leave such rows out"
FILL_ADVICE = ". If it is a context, missing='fill' keeps them"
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
    missing: Literal["error", "drop", "fill"] = "error",
    decimal: Literal[".", ","] | None = None,
    encoding: str = "utf-8",
    cost: str | None = None,
    arm_features: object = None,
    max_levels: int | None = None,
    sheet: str | None = None,
) -> BanditLog | EpisodicLog:
    """Read past decisions, one a row. Naming `state` and `next_state` reads episodes.

    Args:
        source: A CSV, TSV, JSON Lines (any of them gzipped), xlsx or Parquet file; a folder, a
            pattern or a list of such files; or a data frame. Vowpal Wabbit's files, and a Minari
            dataset or its folder, need no other argument.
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
            the log's `dropped`. Or "fill": a context may then lack values, here and in a learner.
        decimal: The decimal mark, for numbers such as 1,234 that leave it open.
        encoding: Of a text file.
        cost: In place of `reward`, a column of costs. A reward is minus its cost.
        arm_features: A data frame indexed by the arms' labels, or a file with those in a column
            named like `action`. Its other columns describe the arms, which then teach each other.
        max_levels: A category keeps so many of its commonest levels, and the rest count as one.
            By default all, or 100 if it has 1,000 or more.
        sheet: Of a workbook, if more than one has the columns.

    >>> table = {"arm": ["red", "blue", "red"], "price": [1.5, 2.0, 4.0], "sold": [1, 0, 0]}
    >>> read_log(table, action="arm", reward="sold", context=["price"])
    BanditLog(3 rows; 2 arms: 'blue', 'red'; 2 features; no propensities)
    """
    context, categorical = _names(context), _names(categorical)
    missing = checks.choice("missing", missing, ("error", "drop", "fill"))
    if max_levels is not None:
        max_levels = checks.integer("max_levels", max_levels, 1, MAX_FEATURES - 2)
    options = {
        "drop_holes": missing == "drop",
        "decimal": None if decimal is None else checks.choice("decimal", decimal, (".", ",")),
        "hole_advice": HOLE_ADVICE + (FILL_ADVICE if context and missing == "error" else ""),
        "decimal_advice": "Pass decimal=',' or decimal='.', and use that mark throughout.",
    }
    if cost is not None and reward is not None:
        raise ValueError("give reward= or cost=, but not both")
    given = {
        "action": action,
        "reward": reward if cost is None else cost,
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
    sources = find_sources(source)
    if not roles and is_vowpal_wabbit(sources[0], encoding):
        found = as_table(sources, encoding, context)
        own: dict[str, Any] = {"arms": arms, "arm_features": arm_features, "max_levels": max_levels}
        own = {name: value for name, value in own.items() if value is not None}
        read = cast(BanditLog, read_log(**found.arguments | own))
        sparse = replace(read.encoding, flagged=(), is_sparse=True)
        return replace(read, encoding=sparse, dropped=found.dropped, index=None)

    episodic = bool(roles.keys() - {"action", "reward", "propensity"})
    if episodic and (context or categorical or propensity is not None or arm_features is not None):
        raise ValueError("an episodic log takes no context or propensity: its context is the state")
    needed = ["action", "reward", *(["state", "next_state"] if episodic else [])]
    opener = partial(open_table, encoding=encoding, encoding_advice=ENCODING_ADVICE)
    expect = [*roles.values(), *context]
    with open_parts(sources, partial(opener, expect=expect, sheet=sheet)) as parts:
        columns = _find_roles(parts.first, roles, needed, context)
        if episodic:
            log: BanditLog | EpisodicLog = read_episodes(parts, columns, arms, options)
        else:
            wanted, attributes = Context(context, categorical, missing == "fill", max_levels), None
            if arm_features is not None:
                whole = partial(opener, expect=[roles["action"]], every_column=True)
                attributes = read_attributes(arm_features, roles["action"], wanted, whole, options)
                theirs = {fold(x.name) for x in attributes.encoding.columns} - {*map(fold, context)}
                ours = [name for name in categorical if fold(name) not in theirs]
                wanted = replace(wanted, categorical=ours)
            log = read_decisions(parts, columns, wanted, arms, attributes, options)
    return log if cost is None else replace(log, rewards=0 - log.rewards)


def _find_roles(
    table: Table, roles: dict[str, str], needed: list[str], context: list[str]
) -> dict[str, int]:
    if not table.has_header:
        raise ValueError(f"{table.name} has no header row with the names of its columns")
    if absent := [role for role in needed if role not in roles]:
        raise TypeError(
            f"read_log needs {' and '.join(f'{role}=' for role in absent)} to name columns of "
            f"{table.name}, which has {listing(table.names, 100)}"
        )
    columns = {role: table.find(name) for role, name in roles.items()}
    _check_one_role_each(table, [*columns.items(), *(("context", table.find(x)) for x in context)])
    return columns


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
