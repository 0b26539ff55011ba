"""How little of a log an audit can go on, and how much it can work through in bounded time."""

import math
from itertools import product
from typing import NamedTuple

import numpy as np

from hybrid_jax.families.linear.spec import LinearSpec

FEWEST_EPISODES = 30
FEWEST_SHOWN = 5  # a figure of fewer rows could give one of them away
# The interval allows any reward to decisions that no row stands for, which serves for so many.
MOST_UNCOVERED = 0.1
BLIND_GROWTH = 2  # rewards that never vary give no rate to plan by, so the advice is to double
TESTED_ROWS = 100_000  # for whether the model fits

MAX_ROWS = 2_000_000
MAX_ROW_WORK = 1e10  # rows × features²
MAX_FIT_WORK = 2e9  # models × features³
MAX_POSTERIOR_ENTRIES, MAX_POSTERIOR_WORK = 1e6, 1e8  # arms × features², and × features³

MAX_STEPS = 1_000
MAX_MODEL_ENTRIES = 2e6  # stages × states² × actions
MAX_PLAN_WORK = 4e8  # horizon × states² × actions

FEWEST_DRAWS = 39  # with fewer, none lies in a 2.5% tail
MAX_TRIALS, MIN_TRIALS = 40, 10
# Seconds here are estimates from a model's size, so a forecast's size is the same on any machine.
USUAL_SECONDS, MOST_SECONDS = 3.5, 12.0
MAX_DRAWN_ENTRIES = 5e5  # of one MDP
# In a bandit's trial, as time allows. An oracle that does not sample sends a whole batch of like
# rows to one arm, so it needs smaller ones.
BATCHES, SMALL_BATCHES = (60, 45, 30), (300, 200, 120)
LANDMARKS = 64, 48, 32, 24, 16
DESIGN_WORK = 1e6  # in one step of the search
SHORTEST_FORECAST = 0.01  # as a fraction of the default length


def check_width(spec: LinearSpec) -> None:
    if spec.n_features > (most := int((MAX_FIT_WORK / spec.n_models) ** (1 / 3))):
        raise ValueError(
            f"log is too wide to audit: its model has {spec.n_features:,} features, and with these "
            f"arms the limit is {most:,}. Name fewer columns in context=, or lower max_levels="
        )


def has_posterior(spec: LinearSpec) -> bool:
    return spec.work <= min(MAX_POSTERIOR_ENTRIES, MAX_POSTERIOR_WORK / spec.n_features)


def bounded_rows(spec: LinearSpec, work: int) -> int:
    """The most rows to work out every arm's bounds for, given the work in one."""
    return int(min(max(1e10 / work, 100), 1e7 / (spec.n_arms + spec.n_features)))


def covered_rows(spec: LinearSpec) -> int:
    """The most contexts to search for the worst covered policy in."""
    return int(np.clip(1e6 / (spec.n_arms * spec.n_features), 100, 10_000))


def n_draws(work: float) -> int:
    """How many models to draw for an interval."""
    return int(np.clip(1e9 / work, FEWEST_DRAWS, 399))


class BanditPlan(NamedTuple):
    """A trial's batches and landmarks, and the seconds of its updates and of each decision."""

    batches: int
    landmarks: int
    fixed: float
    each: float


def bandit_plan(spec: LinearSpec, model: str, samples: bool, work: int | None) -> BanditPlan:
    """The finest that there is time for. With no `work` for a decision, it is a kernel's."""
    for landmarks, batches in product(LANDMARKS, BATCHES if samples else SMALL_BATCHES + BATCHES):
        size = (work / spec.n_arms) ** 0.5 if work else spec.n_features + landmarks
        update = 3e-3 + spec.n_models * (2e-5 + 4e-7 * size**2 + 1e-9 * size**3)
        update += (model == "logistic") * (2 * update + 3e-4 * size)  # Newton's passes over rows
        update *= 1.5 if model == "kernel" else 1
        each = 2e-6 + spec.n_arms * size * (4e-8 + 2e-10 * size)
        if MIN_TRIALS * (batches * update + 10_000 * each) <= MOST_SECONDS:
            break
    return BanditPlan(batches, landmarks, batches * update, each)


def mdp_seconds(entries: int, work: int) -> tuple[float, float]:
    """Of drawing a trial's models, and of each episode in it."""
    return entries * 4e-7 if entries <= MAX_DRAWN_ENTRIES else math.inf, work * 2e-9


def forecast_size(
    fixed: float, each: float, n_online: int | None, default: int, notes: list[str]
) -> tuple[int, int]:
    """The trials and the episodes to simulate. Trials give way first, then a default length."""
    wanted = default if n_online is None else n_online
    if wanted == 0:
        return 0, 0
    if fixed == math.inf:
        notes.append("There is no forecast, because its models would take too much memory.")
        return 0, 0
    trials = int(np.clip(USUAL_SECONDS / (fixed + wanted * each), MIN_TRIALS, MAX_TRIALS))
    affordable = (MOST_SECONDS / trials - fixed) / each
    if n_online is not None or affordable >= wanted:
        return trials, wanted
    if affordable < SHORTEST_FORECAST * wanted:
        notes.append("There is no forecast, because it would be slow. Set its length to force one.")
        return 0, 0
    unit = 10 ** int(math.log10(affordable))
    notes.append("The forecast was shortened to save time. Set its length for a longer one.")
    return trials, int(affordable // unit * unit)
