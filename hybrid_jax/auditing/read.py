"""The first stage: as much of a log as an audit can work through, and a note for each cut."""

import math
from dataclasses import replace

import numpy as np

from hybrid_jax.auditing import limits
from hybrid_jax.core.checks import listing
from hybrid_jax.core.logs import some_rows
from hybrid_jax.data.encoding import Category, Encoding, Number
from hybrid_jax.data.log import BanditLog, EpisodicLog

OTHER_STATES = "(other states)"


def trim_decisions(
    log: BanditLog, standardise: bool, random: np.random.Generator, notes: list[str]
) -> BanditLog:
    """Keep the context columns that fit, in the order given, and then the rows that fit.

    With `standardise`, bare arrays are encoded as a table's columns would be.
    """
    n_arms, encoding = len(log.arms), log.encoding
    is_bare, intercept = standardise and not encoding.intercept, standardise or encoding.intercept
    most = int(
        min((limits.MAX_FIT_ENTRIES / n_arms) ** (1 / 2), (limits.MAX_FIT_WORK / n_arms) ** (1 / 3))
    )
    kept: list[Number | Category] = []
    left_out, room = [], most - intercept
    for column in encoding.columns:
        width = len(column.levels) if isinstance(column, Category) else 1
        if width <= room:
            kept.append(column)
            room -= width
        else:
            left_out.append(column.name)
    trimmed = Encoding(tuple(kept), intercept)
    if log.arm_features is not None:  # its one model has a limit of its own
        trimmed, left_out = encoding, []

    rows = some_rows(
        len(log), min(limits.MAX_ROWS, limits.MAX_ROW_WORK / trimmed.n_features**2), random
    )
    if len(rows) < len(log):
        notes.append(_sampled(len(rows), len(log), "rows"))
        log = log.take(rows)
    if left_out:
        notes.append(
            f"With {n_arms:,} arms the audit has room for {most:,} features, so it left out the "
            f"context columns {listing(left_out, 5)}. Columns are kept in the order given."
        )
        log = replace(
            log,
            encoding=trimmed,
            numbers=log.numbers[:, [encoding.numbers.index(each) for each in trimmed.numbers]],
            codes=log.codes[:, [encoding.categories.index(each) for each in trimmed.categories]],
        )
    if is_bare:
        numbers = map(Number.fit, (column.name for column in trimmed.numbers), log.numbers.T)
        log = replace(log, encoding=Encoding((*numbers, *trimmed.categories)))
    return log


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
