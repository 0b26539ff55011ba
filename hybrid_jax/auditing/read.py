"""The first stage: as much of a log as an audit can work through, and a note for each cut."""

import math
from dataclasses import replace

import numpy as np
from jaxtyping import Int
from pandas.util import hash_array

from hybrid_jax.auditing import limits
from hybrid_jax.choosing.bandits import change_notice, choose_model
from hybrid_jax.data.bandit_log import BanditLog
from hybrid_jax.data.episodic_log import EpisodicLog
from hybrid_jax.data.log import some_rows
from hybrid_jax.families.linear.spec import LinearSpec
from hybrid_jax.support.warn import warn

OTHER_STATES = "(other states)"


def recent_rows(log: BanditLog, spec: LinearSpec, notes: list[str]) -> Int[np.ndarray, " rows"]:
    """Those that a learner would learn from, in its random order, as far as there is room."""
    rows = choose_model(log).rows
    if len(rows) < len(log):
        warn(f"{change_notice(log, len(rows))}. The audit is of those rows alone")
    if len(rows) > (most := int(min(limits.MAX_ROWS, limits.MAX_ROW_WORK / spec.n_features**2))):
        notes.append(_sampled(most, len(rows), "rows"))
    return rows[:most]


def trim_episodes(
    log: EpisodicLog, horizon: int, stationary: bool, random: np.random.Generator, notes: list[str]
) -> tuple[EpisodicLog, int]:
    """Keep the steps, the episodes and the states that fit. Returns the log and its horizon."""
    if horizon > limits.MAX_STEPS:
        notes.append(
            f"Only the first {limits.MAX_STEPS:,} of {horizon:,} steps of an episode were used."
        )
        horizon = limits.MAX_STEPS
    if log.steps.max() >= horizon:
        log = log.take(log.steps < horizon)
    log = _shuffled(log)
    if len(log) > limits.MAX_ROWS:
        episodes = some_rows(log.n_episodes, log.n_episodes * limits.MAX_ROWS / len(log), random)
        notes.append(_sampled(len(episodes), log.n_episodes, "episodes"))
        log = log.take(np.isin(log.episodes, episodes))

    entries = min(
        limits.MAX_MODEL_ENTRIES / (1 if stationary else horizon), limits.MAX_PLAN_WORK / horizon
    )
    most = max(math.isqrt(int(entries / len(log.action_labels))), 2)
    if len(log.state_labels) > most:
        notes.append(
            f"The audit has room for {most:,} of the {len(log.state_labels):,} states, so it "
            f"merged the least visited into one, {OTHER_STATES!r}. Its values are rough."
        )
        log = _merge_rare_states(log, most - 1)
    return log, horizon


def _shuffled(log: EpisodicLog) -> EpisodicLog:
    """With its episodes in an order that their contents decide."""
    ranks, hashes = np.unique(log.rewards, return_inverse=True)[1], np.zeros(len(log), np.uint64)
    for part in log.steps, log.states, log.actions, ranks, log.next_states, log.terminated:
        hashes = hash_array(hashes + part.astype(np.uint64))
    of_episodes = np.add.reduceat(hashes, np.flatnonzero(np.diff(log.episodes, prepend=-1)))
    episodes = np.argsort(np.argsort(of_episodes)).astype(np.int32)[log.episodes]
    rows, names = np.argsort(episodes, kind="stable"), ("steps", "states", "actions", "rewards")
    parts = {name: vars(log)[name][rows] for name in (*names, "next_states", "terminated")}
    return replace(log, episodes=episodes[rows], **parts)


def _merge_rare_states(log: EpisodicLog, n_kept: int) -> EpisodicLog:
    visits = np.bincount(log.states, minlength=len(log.state_labels))
    kept = np.sort(np.argsort(-visits, kind="stable")[:n_kept])
    merged = np.full(len(visits), n_kept, np.int32)
    merged[kept] = np.arange(n_kept)
    return replace(
        log,
        state_labels=(*(log.state_labels[state] for state in kept), OTHER_STATES),
        states=merged[log.states],
        next_states=merged[log.next_states],
    )


def _sampled(kept: int, whole: int, unit: str) -> str:
    return (
        f"The audit read a random {kept:,} of the {whole:,} {unit}. Its figures describe that "
        "sample, and the whole log is worth more."
    )
