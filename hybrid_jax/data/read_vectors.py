"""A table's rows as transitions between vector observations."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from hybrid_jax.data.read_decisions import read_actions
from hybrid_jax.data.read_episodes import across_files, complete_transitions
from hybrid_jax.data.read_rewards import read_rewards
from hybrid_jax.data.roles import Roles
from hybrid_jax.data.tables import columns
from hybrid_jax.data.tables.table import Table
from hybrid_jax.data.vector_log import VectorLog, digests

ADVICE = "A state's columns must hold numbers: give a category a column for each of its levels."


def vector_columns(state: Any, next_state: Any) -> dict[str, list[Any]]:
    """The columns of both, if they are lists."""
    given = {"state": state, "next_state": next_state}
    lists = {x: list(y) for x, y in given.items() if isinstance(y, Iterable) and type(y) is not str}
    lengths = [len(lists.get(role, ())) for role in given]
    if lists and not 0 < lengths[0] == lengths[1]:
        raise ValueError(
            "state= and next_state= must list as many columns as each other, in the same order, "
            f"not {state!r} and {next_state!r}"
        )
    return lists


def read_vectors(table: Table, roles: Roles) -> VectorLog:
    named = roles.columns
    table, terminated, steps = complete_transitions(table, roles)
    states, next_states = (
        np.column_stack([columns.numbers(table, name, ADVICE) for name in names])
        for names in roles.vectors.values()
    )
    episodes = None
    if "episode" in named:
        ends = digests(next_states) * (1 if terminated is None else terminated != 1)
        ids = columns.labels(table, named["episode"])
        episodes = across_files(table, ids, digests(states), ends, steps)
    log = VectorLog.from_arrays(
        episodes=episodes,
        states=states,
        actions=read_actions(table, named["action"], roles.arms or ()),
        rewards=read_rewards(table, roles).rewards,
        next_states=next_states,
        terminated=terminated,
        steps=steps,
        action_labels=roles.arms,
    )
    return replace(log, dropped=table.dropped, state_names=tuple(roles.vectors["state"]))
