"""Tests of what a tabular model assumes: that a state and an action say it all."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from jaxtyping import Float, Int

from hybrid_jax.core.trajectory import Trajectory
from hybrid_jax.data.episodic_log import EpisodicLog
from hybrid_jax.families.tabular.spec import TabularSpec
from hybrid_jax.maths.residuals import EXACT, FALSE_ALARMS, p_value_by_cell
from hybrid_jax.maths.standardiser import standard_scores

STEP, PREVIOUS_STATE = "step", "previous state"
STEP_RANGES = 24  # a longer horizon is cut into so many
FEWEST_ROWS = 5  # a pair's smaller cells are merged, since each would only dilute the test

Codes = Int[np.ndarray, " n"]


def is_stationary(log: EpisodicLog, horizon: int) -> bool:
    """Whether steps may pool their counts: yes, unless outcomes clearly depend on the step."""
    log = log.take(log.steps < horizon)
    if not len(log):
        return True
    spec = TabularSpec(len(log.state_labels), len(log.action_labels), horizon, stationary=True)
    valid = np.ones(len(log), bool)
    steps = Trajectory(log.states, log.actions, log.rewards, valid, log.steps, log.next_states)
    return STEP not in dependences(spec, steps, log.episodes)


def dependences(spec: TabularSpec, steps: Trajectory, episodes: Codes) -> dict[str, list[str]]:
    """Which of the reward and the next state depend on the step, and on the previous state."""
    states, stages = steps.observation.astype(int), steps.stage.astype(int)
    pairs = ((stages % spec.n_stages) * spec.n_states + states) * spec.n_actions + steps.action
    later = 1 + np.flatnonzero((np.diff(episodes) == 0) & (np.diff(stages) == 1))
    causes = {PREVIOUS_STATE: (later, states[later - 1])}
    if spec.stationary:
        ranges = stages * min(STEP_RANGES, spec.horizon) // spec.horizon
        causes = {STEP: (np.arange(len(pairs)), ranges)} | causes

    # Any two states differ in some binary digit of their numbers.
    digits = range((spec.n_states - 1).bit_length())
    outcomes = [("reward", scores) for scores in standard_scores(steps.reward[:, None])[1].T]
    outcomes += [("next state", steps.next_observation >> digit & 1) for digit in digits]
    level = FALSE_ALARMS / max(len(causes) * len(outcomes), 1)

    found = {}
    for cause, (rows, values) in causes.items():
        probabilities = _p_values(pairs[rows], values, (outcome[rows] for _, outcome in outcomes))
        failed = [name for (name, _), p in zip(outcomes, probabilities, strict=False) if p < level]
        if failed:
            found[cause] = list(dict.fromkeys(failed))
    return found


def _p_values(
    pairs: Codes, values: Codes, outcomes: Iterator[Float[np.ndarray, " n"]]
) -> Iterator[float]:
    """For each outcome, the p-value of the claim that within a pair it ignores the values."""
    if not len(pairs):
        return
    pairs, width = pd.factorize(pairs)[0], values.max() + 2
    cells = pd.factorize(pairs * width + values)[0]
    is_small = np.bincount(cells)[cells] < FEWEST_ROWS
    cells = pd.factorize(pairs * width + np.where(is_small, width - 1, values))[0]
    rows = np.bincount(pairs)
    for outcome in outcomes:
        residuals = outcome - (np.bincount(pairs, outcome) / rows)[pairs]
        variance = np.bincount(pairs, residuals**2) / np.maximum(rows - 1, 1)
        # A pair whose outcome is certain has nothing to test, and must add no degrees of freedom.
        varies = variance > EXACT
        kept = varies[pairs]
        yield p_value_by_cell(cells, residuals * kept, variance[pairs] * kept, int(varies.sum()))
