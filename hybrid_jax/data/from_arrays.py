"""Checking the arrays that a log is made from, whether a user or the reader gives them."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Int
from scipy.sparse import csr_array

from hybrid_jax.data import episode_order as sequences
from hybrid_jax.data.encoding import Encoding, Number
from hybrid_jax.data.labels import Coded, Places, as_label, index_labels
from hybrid_jax.data.log import Label
from hybrid_jax.data.menus import Listed, Menus
from hybrid_jax.data.series_order import first_index, refuse_other_orders
from hybrid_jax.data.values import seconds
from hybrid_jax.support import checks

Where = Callable[[int], str]


def bandit_parts(given: dict[str, Any], arms: Iterable[Label] | None) -> dict[str, Any]:
    """The fields of a `BanditLog`, from the arguments of its `from_arrays`."""
    refuse_other_orders(**given)
    rewards = checks.array("rewards", given["rewards"], rows=None)
    n_rows, arms = len(rewards), None if arms is None else list(arms)
    labels, actions = index_labels("actions", given["actions"], arms)
    _same_length(n_rows, actions=actions)
    parts: dict[str, Any] = {"index": first_index(*given.values()), "propensities": None}
    if given["available"] is not None:
        logged = Coded(labels, actions)
        labels, parts["menus"] = _menus(given["available"], logged, arms)
        actions = logged.among("actions", labels)
        _same_length(n_rows, available=parts["menus"].codes)
        parts["menus"] = offering(parts["menus"], labels, actions, "row {}".format)
    if given["propensities"] is not None:
        parts["propensities"] = found = checks.array(
            "propensities", given["propensities"], rows=n_rows
        )
        for row in np.flatnonzero((found <= 0) | (found > 1))[:1]:
            raise ValueError(f"propensities[{row}] must be in (0, 1], not {found[row]}")
    if given["ids"] is not None:
        parts["ids"] = id_array(Coded(*index_labels("ids", given["ids"])))
        _same_length(n_rows, ids=parts["ids"])
    if given["times"] is not None:
        parts["times"] = checks.array("times", _seconds(given["times"]), rows=n_rows)
    numbers = np.empty((n_rows, 0))
    if given["contexts"] is not None:
        numbers = checks.array("contexts", given["contexts"], rows=n_rows, features=None)
    columns = tuple(Number(f"x{i}") for i in range(numbers.shape[1]))
    parts |= {"encoding": Encoding(columns, intercept=not columns), "numbers": numbers}
    parts |= {"arms": labels, "actions": actions, "rewards": rewards}
    return parts | {"codes": np.empty((n_rows, 0), dtype=np.int16)}


def _menus(given: Any, logged: Coded, arms: list[Label] | None) -> tuple[tuple[Label, ...], Menus]:
    """Every arm, and those on offer."""
    labels = logged.levels
    first = next(iter(np.asarray(given) if isinstance(given, pd.DataFrame) else given), ())
    if np.ndim(first) == 1 and np.asarray(first).dtype == bool:
        order = list(given) if isinstance(given, pd.DataFrame) else arms or labels
        if (mask := np.asarray(given, bool)).shape[1] != len(order):
            raise ValueError(
                f"available has {mask.shape[1]:,} flags in a row, for {len(order):,} arms. "
                "If some arms were never logged, list them all in arms="
            )
        labels = index_labels("available", [*labels, *order], arms)[0]
        rows, columns = np.nonzero(mask)
        places = index_labels("available", list(order), labels)[1][columns]
        table = csr_array((np.ones(len(rows), bool), (rows, places)), (len(mask), len(labels)))
        return labels, Menus(table, np.arange(len(mask), dtype=np.int32))
    listed, places_of = Listed(given, set(labels)), Places(labels)
    if arms is None:
        more = [label for label in listed.items.levels if places_of[label] < 0]
        labels = index_labels("available", [*labels, *more])[0]
    return labels, Menus.of(listed, listed.items.among("available", labels), len(labels))


def offering(
    menus: Menus, arms: tuple[Label, ...], actions: Int[np.ndarray, " n"], where: Where
) -> Menus | None:
    """The menus, or None if all are full. Each must hold the arm that was chosen from it."""
    for row in np.flatnonzero(~menus.holds(slice(None), actions))[:1].tolist():
        offered = [arms[arm] for arm in menus.rows([row]).indices]
        raise ValueError(
            f"the arm of {where(row)} is {arms[actions[row]]!r}, which was not on offer: available "
            f"lists {checks.listing(offered) or 'nothing'}"
        )
    return menus.take(slice(None))


def id_array(ids: Coded) -> np.ndarray:
    """Integers if all are, and otherwise objects."""
    is_whole = all(type(label) is int and abs(label) < 2**63 for label in ids.levels)
    return np.array(ids.levels, np.int64 if is_whole else object)[ids.codes]


def first_of_each(
    ids: np.ndarray | None,
    positions: Int[np.ndarray, " n"] | None,
    are_same: Callable[[np.ndarray, np.ndarray], Bool[np.ndarray, " pairs"]],
    where: Where,
) -> Bool[np.ndarray, " n"] | None:
    """The rows that are no repeat of an earlier one, or None if none is a repeat."""
    if ids is None:
        return None
    keys = pd.factorize(ids)[0]
    if positions is not None:
        keys = pd.factorize(keys * len(ids) + pd.factorize(positions)[0])[0]
    firsts = np.unique(keys, return_index=True)[1][keys]
    if not len(repeats := np.flatnonzero(keep := firsts != np.arange(len(ids)))):
        return None
    for row in repeats[~are_same(repeats, firsts[repeats])][:1].tolist():
        raise ValueError(
            f"{where(firsts[row])} and {where(row)} differ, but both have the id "
            f"{as_label('ids', ids[row])!r}. Give each decision an id of its own or, if they are "
            "places in one slate, name the column of those with position=. If a join with rewards "
            "repeated them, pass the decisions alone, and rewards="
        )
    return ~keep


def _seconds(times: Any) -> Float[np.ndarray, " n"]:
    kind = pd.api.types.infer_dtype(times if hasattr(times, "dtype") else list(times))
    return seconds(pd.DatetimeIndex(pd.to_datetime(times, utc=True))) if "date" in kind else times


def episodic_parts(
    given: dict[str, Any],
    state_labels: Iterable[Label] | None,
    action_labels: Iterable[Label] | None,
) -> dict[str, Any]:
    """The fields of an `EpisodicLog`, from the arguments of its `from_arrays`."""
    refuse_other_orders(**given)
    here, there = (
        Coded(*index_labels(x, sequences.as_tuples(given[x]))) for x in ("states", "next_states")
    )
    if state_labels is None:
        state_labels = {*here.levels, *there.levels}
    state_labels, states = index_labels("states", here, state_labels)
    sequences.refuse_continuous(state_labels)
    next_states = there.among("next_states", state_labels)
    order, parts = in_episodes(given, states, next_states, action_labels)
    parts |= {"states": states[order], "next_states": next_states[order]}
    rows = (parts[x] for x in ("steps", "states", "actions", "next_states", "terminated"))
    return parts | {"state_labels": state_labels, "terminated": sequences.without_time_limit(*rows)}


def in_episodes(
    given: dict[str, Any],
    states: Int[np.ndarray, " n"],
    next_states: Int[np.ndarray, " n"],
    action_labels: Iterable[Label] | None,
) -> tuple[Int[np.ndarray, " n"], dict[str, Any]]:
    """The order that sorts rows by episode and step, and in it every field but the states.

    Those come as any numbers that are equal where the states are.
    """
    rewards = checks.array("rewards", given["rewards"], rows=None)
    action_labels, actions = index_labels("actions", given["actions"], action_labels)
    _same_length(len(rewards), states=states, actions=actions, next_states=next_states)
    terminated = _flags("terminated", given["terminated"], len(rewards))
    episodes = given["episodes"]
    if episodes is None:
        episodes = sequences.find_runs(states, next_states, terminated, given["steps"])
    names, episodes = index_labels("episodes", episodes)
    _same_length(len(rewards), episodes=episodes)

    episodes, appearance = pd.factorize(episodes)
    order, steps = sequences.order_steps(episodes, given["steps"])
    episodes, terminated = episodes[order].astype(np.int32), terminated[order]
    continues = episodes[1:] == episodes[:-1]
    for problem, found in [
        ("holds a step twice", steps[1:] == steps[:-1]),
        ("goes on after it terminated", terminated[:-1]),
    ]:
        if (found := found & continues).any():
            raise ValueError(
                f"episode {names[appearance[episodes[np.argmax(found)]]]!r} {problem}. Does each "
                "episode have its own id? If rows are out of order, name the column of steps"
            )
    parts = {"action_labels": action_labels, "episodes": episodes, "actions": actions[order]}
    return order, parts | {"steps": steps, "rewards": rewards[order], "terminated": terminated}


def _flags(name: str, values: object, n_rows: int) -> Bool[np.ndarray, " n"]:
    if values is None:
        return np.zeros(n_rows, dtype=bool)
    values = checks.array(name, values, rows=n_rows)
    if (bad := (values != 0) & (values != 1)).any():
        raise ValueError(f"{name} must hold True or False, not {values[bad][0]:g}")
    return values == 1


def _same_length(n_rows: int, **arrays: np.ndarray) -> None:
    for name, values in arrays.items():
        if len(values) != n_rows:
            raise ValueError(f"{name} has {len(values):,} rows, but rewards has {n_rows:,}")
