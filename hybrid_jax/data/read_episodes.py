"""A table's rows as transitions."""

from dataclasses import replace

import numpy as np
import pandas as pd
from jaxtyping import Float, Int

from hybrid_jax.data import label_checks
from hybrid_jax.data.episode_order import refuse_continuous
from hybrid_jax.data.episodic_log import MAX_STATES, EpisodicLog
from hybrid_jax.data.labels import Coded
from hybrid_jax.data.read_decisions import read_actions
from hybrid_jax.data.read_rewards import read_rewards
from hybrid_jax.data.roles import ADVICE, Roles
from hybrid_jax.data.tables import columns
from hybrid_jax.data.tables.table import Table

NUMBERS = ("reward", "terminated", "step")


def read_episodes(table: Table, roles: Roles) -> EpisodicLog:
    named, arms = roles.columns, roles.arms or ()
    table, terminated, steps = complete_transitions(table, roles)
    both = columns.labels(table, named["state"], named["next_state"])
    title = table.title(named["state"])
    refuse_continuous(both.levels)
    if len(both.levels) > MAX_STATES:
        raise ValueError(
            f"{title} has {len(both.levels):,} different values, and the limit is {MAX_STATES:,}"
        )
    label_checks.refuse_odd_labels(
        title, both.levels, (), "If it is meant, use EpisodicLog.from_arrays"
    )
    states, next_states = np.split(both.codes, 2)
    episodes = None
    if "episode" in named:
        ends = next_states if terminated is None else np.where(terminated == 1, -1, next_states)
        episodes = across_files(table, columns.labels(table, named["episode"]), states, ends, steps)
    log = EpisodicLog.from_arrays(
        episodes=episodes,
        states=Coded(both.levels, states),
        actions=read_actions(table, named["action"], arms),
        rewards=read_rewards(table, roles).rewards,
        next_states=Coded(both.levels, next_states),
        terminated=terminated,
        steps=steps,
        action_labels=roles.arms,
    )
    jumps = (log.episodes[1:] == log.episodes[:-1]) & (log.states[1:] != log.next_states[:-1])
    if episodes is not None and steps is None and jumps.any():
        raise ValueError(
            f"in episode {episodes.levels[log.episodes[jumps.argmax()]]!r}, a row does not start "
            "in the state where the row before it ended. If rows are missing or out of order, "
            "name a column of steps with step=. If the id is used again, leave out episode="
        )
    return replace(log, dropped=table.dropped)


def complete_transitions(
    table: Table, roles: Roles
) -> tuple[Table, Float[np.ndarray, " n"] | None, Float[np.ndarray, " n"] | None]:
    """The rows that are kept, with their terminations and steps if those are named."""
    named, arms = roles.columns, roles.arms or ()
    needed = [role for role in named if role != "reward" or roles.default_reward is None]
    needs = [roles.need(x, x in NUMBERS, words=arms) for x in needed]
    needs += [roles.need(x, True, name) for x, names in roles.vectors.items() for name in names]
    table = columns.complete(table, needs)
    terminated, steps = (
        columns.numbers(table, named[x]) if x in named else None for x in NUMBERS[1:]
    )
    if table.dropped and "episode" in named and steps is None and not roles.vectors:
        raise ValueError(
            f"dropping {table.dropped:,} rows of {table.name} would move later rows of their "
            "episodes to earlier steps. Name a step column with step=, or fill in the values"
        )
    if table.dropped and terminated is not None and not terminated.any():
        raise ValueError(
            f"dropping {table.dropped:,} rows of {table.name} leaves no termination. "
            f"{ADVICE['next_state'].partition('.')[0]}. If no episode ends, leave out terminated="
        )
    return table, terminated, steps


def across_files(
    table: Table,
    ids: Coded,
    starts: Int[np.ndarray, " n"],
    ends: Int[np.ndarray, " n"],
    steps: Float[np.ndarray, " n"] | None,
) -> Coded:
    """An episode may run on into the next file, or each file may number its own from the start."""
    files = list(table.files())
    if len(files) == 1:
        return ids
    file = np.repeat(np.arange(len(files)), [rows.stop - rows.start for _, rows in files])
    order = (
        np.argsort(ids.codes, kind="stable") if steps is None else np.lexsort((steps, ids.codes))
    )
    before, after = order[:-1], order[1:]
    crosses = (ids.codes[before] == ids.codes[after]) & (file[before] != file[after])
    before, after = before[crosses], after[crosses]
    if (ends[before] != starts[after] if steps is None else steps[before] == steps[after]).any():
        codes, pairs = pd.factorize(file * len(ids.levels) + ids.codes)
        found = (divmod(pair, len(ids.levels)) for pair in pairs.tolist())
        return Coded(
            tuple(f"{ids.levels[i]} of file {n + 1}, {files[n][0]}" for n, i in found), codes
        )
    if steps is None and len(after) and 0 in ids.codes[after] and len(set(ids.codes[after])) > 1:
        raise ValueError(
            f"the episode {ids.levels[0]!r} and others are in several files, which may each number "
            "their own. Name a column of steps with step=, or give each episode an id of its own"
        )
    return ids
