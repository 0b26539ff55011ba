"""How much of a large log an audit can work through in bounded time, and a note for each cut."""

import math
from dataclasses import replace

import numpy as np

from hybrid_jax.analysis.fitted import some_rows
from hybrid_jax.core.spec import LinearSpec
from hybrid_jax.data.encoding import Category, Encoding, Number
from hybrid_jax.data.log import BanditLog, EpisodicLog
from hybrid_jax.data.tables.names import listing

MAX_ROWS = 2_000_000
MAX_ROW_WORK = 1e10  # rows × features²
MAX_FIT_ENTRIES = 1e6  # arms × features²
MAX_FIT_WORK = 1e8  # arms × features³

MAX_STEPS = 1_000
MAX_MODEL_ENTRIES = 2e6  # stages × states² × actions
MAX_PLAN_WORK = 4e8  # horizon × states² × actions
OTHER_STATES = "(other states)"

MAX_TRIALS, MIN_TRIALS = 40, 10
MODELS_PER_TRIAL = 2  # trials pick their models independently, so spare ones make repeats rarer
FORECAST_ENTRIES = 2e7  # of all the models together
FORECAST_WORK = 3e9  # for each start
DESIGN_WORK = 1e6  # in one step of the search
SHORTEST_FORECAST = 0.01  # as a share of the default length


def bounded_rows(spec: LinearSpec) -> int:
    """The most rows to work out every arm's bounds for."""
    return int(min(1e10 / spec.work, 1e7 / (spec.n_arms + spec.n_features)))


def covered_rows(spec: LinearSpec) -> int:
    """The most contexts to search for the worst covered policy in."""
    return int(np.clip(1e6 / (spec.n_arms * spec.n_features), 100, 10_000))


def n_draws(work: float) -> int:
    """How many models to draw for an interval. With fewer than 39, none lies in a 2.5% tail."""
    return int(np.clip(1e9 / work, 39, 399))


def forecast_size(
    work: int, model_entries: int, n_online: int | None, default: int, notes: list[str]
) -> tuple[int, int]:
    """The trials and the episodes to simulate. Trials give way first, then a default length."""
    wanted = default if n_online is None else n_online
    if wanted == 0:
        return 0, 0
    room = FORECAST_ENTRIES / (MODELS_PER_TRIAL * model_entries)
    trials = int(min(max(FORECAST_WORK / (wanted * work), MIN_TRIALS), MAX_TRIALS, room))
    if trials < MIN_TRIALS:
        notes.append("There is no forecast, because its models would take too much memory.")
        return 0, 0
    affordable = FORECAST_WORK / (trials * work)
    if n_online is not None or affordable >= wanted:
        return trials, wanted
    if affordable < SHORTEST_FORECAST * wanted:
        notes.append("There is no forecast, because it would be slow. Set its length to force one.")
        return 0, 0
    unit = 10 ** int(math.log10(affordable))
    notes.append("The forecast was shortened to save time. Set its length for a longer one.")
    return trials, int(affordable // unit * unit)


def trim_decisions(log: BanditLog, random: np.random.Generator, notes: list[str]) -> BanditLog:
    """Keep the context columns that fit, in the order given, and then the rows that fit."""
    n_arms, encoding = len(log.arms), log.encoding
    most = int(min((MAX_FIT_ENTRIES / n_arms) ** (1 / 2), (MAX_FIT_WORK / n_arms) ** (1 / 3)))
    kept: list[Number | Category] = []
    left_out, room = [], most - encoding.intercept
    for column in encoding.columns:
        width = len(column.levels) if isinstance(column, Category) else 1
        if width <= room:
            kept.append(column)
            room -= width
        else:
            left_out.append(column.name)
    trimmed = Encoding(tuple(kept), encoding.intercept)

    rows = some_rows(len(log), min(MAX_ROWS, MAX_ROW_WORK / trimmed.n_features**2), random)
    if len(rows) < len(log):
        notes.append(_sampled(len(rows), len(log), "rows"))
        log = log.take(rows)
    if not left_out:
        return log
    notes.append(
        f"With {n_arms:,} arms the audit has room for {most:,} features, so it left out the "
        f"context columns {listing(left_out, 5)}. Columns are kept in the order given."
    )
    return replace(
        log,
        encoding=trimmed,
        numbers=log.numbers[:, [encoding.numbers.index(each) for each in trimmed.numbers]],
        codes=log.codes[:, [encoding.categories.index(each) for each in trimmed.categories]],
    )


def trim_episodes(
    log: EpisodicLog, horizon: int, stationary: bool, random: np.random.Generator, notes: list[str]
) -> tuple[EpisodicLog, int]:
    """Keep the steps, the episodes and the states that fit. Returns the log and its horizon."""
    if horizon > MAX_STEPS:
        notes.append(f"Only the first {MAX_STEPS:,} of {horizon:,} steps of an episode were used.")
        horizon = MAX_STEPS
    if log.steps.max() >= horizon:
        log = log.take(log.steps < horizon)
    if len(log) > MAX_ROWS:
        episodes = some_rows(log.n_episodes, log.n_episodes * MAX_ROWS / len(log), random)
        notes.append(_sampled(len(episodes), log.n_episodes, "episodes"))
        log = log.take(np.isin(log.episodes, episodes))

    entries = min(MAX_MODEL_ENTRIES / (1 if stationary else horizon), MAX_PLAN_WORK / horizon)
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
