"""How little of a log an audit can go on, and how much it can work through in bounded time."""

import math

import numpy as np

from hybrid_jax.families.linear.spec import LinearSpec

FEWEST_EPISODES = 30
BLIND_GROWTH = 2  # rewards that never vary give no rate to plan by, so the advice is to double
TESTED_ROWS = 100_000  # for whether the model fits

MAX_ROWS = 2_000_000
MAX_ROW_WORK = 1e10  # rows × features²
MAX_FIT_ENTRIES = 1e6  # arms × features²
MAX_FIT_WORK = 1e8  # arms × features³

MAX_STEPS = 1_000
MAX_MODEL_ENTRIES = 2e6  # stages × states² × actions
MAX_PLAN_WORK = 4e8  # horizon × states² × actions

FEWEST_DRAWS = 39  # with fewer, none lies in a 2.5% tail
MAX_TRIALS, MIN_TRIALS = 40, 10
MODELS_PER_TRIAL = 2  # trials pick their models independently, so spare ones make repeats rarer
FORECAST_ENTRIES = 2e7  # of all the models together
FORECAST_WORK = 3e9  # for each start
DESIGN_WORK = 1e6  # in one step of the search
SHORTEST_FORECAST = 0.01  # as a fraction of the default length


def bounded_rows(spec: LinearSpec, work: int) -> int:
    """The most rows to work out every arm's bounds for, given the work in one."""
    return int(min(1e10 / work, 1e7 / (spec.n_arms + spec.n_features)))


def covered_rows(spec: LinearSpec) -> int:
    """The most contexts to search for the worst covered policy in."""
    return int(np.clip(1e6 / (spec.n_arms * spec.n_features), 100, 10_000))


def n_draws(work: float) -> int:
    """How many models to draw for an interval."""
    return int(np.clip(1e9 / work, FEWEST_DRAWS, 399))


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
