"""One pass over a log: each row's weight, and what a cross-fitted reward model makes of it."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from hybrid_jax.analysis.evaluation.policies import Probabilities
from hybrid_jax.core.agent import Agent
from hybrid_jax.core.trajectory import Trajectory
from hybrid_jax.data.log import BATCH_ENTRIES, BanditLog
from hybrid_jax.maths.bootstrap import Limits

Rows = Int[np.ndarray, " rows"]
PerRow = Float[np.ndarray, " n"]
PerArm = Float[np.ndarray, " arms"]


class Weighed(NamedTuple):
    """A policy, set against a log.

    Attributes:
        weights: π(a|x) / propensity.
        robust: Each row's doubly robust term, if the log has propensities.
        favourites: The arm to which the policy gives the most in each row.
        shares: The fraction of the policy's decisions that each arm gets.
        peaks: The most that each arm gets in any row.
        sample: The rows, in order, that the costlier checks look at.
        probabilities: π(·|x) in those rows.
    """

    weights: PerRow
    robust: PerRow | None
    favourites: Int[np.ndarray, " n"]
    shares: PerArm
    peaks: PerArm
    sample: Rows
    probabilities: Float[np.ndarray, "rows arms"]


def propensities_of(log: BanditLog) -> PerRow:
    """A log without any is taken to be uniform."""
    return np.full(len(log), 1 / len(log.arms)) if log.propensities is None else log.propensities


def weigh(
    log: BanditLog,
    policy: Probabilities,
    limits: Limits,
    new_model: Callable[[], Agent],
    sample: Rows,
    rng: np.random.Generator,
) -> Weighed:
    n_rows, n_arms, propensities = len(log), len(log.arms), propensities_of(log)
    weights, robust, favourites = np.empty(n_rows), np.empty(n_rows), np.empty(n_rows, np.int16)
    shares, peaks, sampled = np.zeros(n_arms), np.zeros(n_arms), np.empty((len(sample), n_arms))
    is_sampled = np.zeros(n_rows, bool)
    is_sampled[sample] = True
    first = rng.permutation(np.arange(n_rows) % 2 == 0)
    for half in (first, ~first):
        if log.propensities is not None:
            offset = _fit_rewards(model := new_model(), log, np.flatnonzero(~half))
            model.start(rng)
        for rows in _batches(log, np.flatnonzero(half)):
            probabilities, logged = policy(rows), (np.arange(len(rows)), log.actions[rows])
            shares += probabilities.sum(axis=0) / n_rows
            peaks, favourites[rows] = (
                np.maximum(peaks, probabilities.max(axis=0)),
                probabilities.argmax(axis=1),
            )
            kept = is_sampled[rows]
            sampled[sample.searchsorted(rows[kept])] = probabilities[kept]
            weights[rows] = probabilities[logged] / propensities[rows]
            if log.propensities is not None:
                means = np.clip(offset + model.estimates(log.offers(rows)), *limits)
                errors = log.rewards[rows] - means[logged]
                robust[rows] = np.vecdot(probabilities, means) + weights[rows] * errors
    terms = None if log.propensities is None else robust
    return Weighed(weights, terms, favourites, shares, peaks, sample, sampled)


def _fit_rewards(model: Agent, log: BanditLog, training: Rows) -> float:
    """Fit around the mean reward, so that a model shrinks to that and not to 0. Return it."""
    offset = float(log.rewards[training].mean()) if len(training) else 0.0
    pulls = (
        Trajectory.pulls(log.pulled(rows), log.actions[rows], log.rewards[rows] - offset)
        for rows in _batches(log, training)
    )
    model.learn(pulls, offline=True)
    return offset


def _batches(log: BanditLog, rows: Rows) -> Iterator[Rows]:
    wide = len(log.arms) * log.arm_features.n_features if log.arm_features else log.n_features
    size = BATCH_ENTRIES // max(len(log.arms), wide)
    return (rows[start : start + size] for start in range(0, len(rows), size))
