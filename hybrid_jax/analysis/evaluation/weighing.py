"""One pass over a log: each row's weight, and what a cross-fitted reward model makes of it."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from hybrid_jax.agents.compiled_agent import make_agent
from hybrid_jax.analysis.evaluation.balance import CHECKED_ENTRIES, CHECKED_ROWS
from hybrid_jax.analysis.evaluation.partitions import propensities_of
from hybrid_jax.analysis.evaluation.target_policy import TargetPolicy
from hybrid_jax.core.oracle import Oracle
from hybrid_jax.core.trajectory import Trajectory
from hybrid_jax.data.bandit_log import BATCH_ENTRIES, BanditLog
from hybrid_jax.families.linear.spec import LinearSpec
from hybrid_jax.maths.bootstrap import Limits
from hybrid_jax.maths.choice import at

RowNumbers = Int[np.ndarray, " rows"]
PerRow = Float[np.ndarray, " n"]
PerArm = Float[np.ndarray, " arms"]
#: Every arm's mean reward in some rows.
RewardModel = Callable[[RowNumbers], Float[np.ndarray, "rows arms"]]


class Weighed(NamedTuple):
    """A policy, set against a log.

    Attributes:
        weights: π(a|x) / propensity.
        robust: Each row's doubly robust term, if there is a reward model.
        favourites: The arm to which the policy gives the most in each row.
        fractions: The fraction of the policy's decisions that each arm gets.
        off_menu: The rows in which it gave nothing to the arms on offer.
        sample: The rows that the costlier checks look at.
        probabilities: π(·|x) in those rows.
    """

    weights: PerRow
    robust: PerRow | None
    favourites: Int[np.ndarray, " n"]
    fractions: PerArm
    off_menu: int
    sample: RowNumbers
    probabilities: Float[np.ndarray, "rows arms"]


def weigh(
    log: BanditLog,
    policy: TargetPolicy,
    order: RowNumbers,
    fit: Callable[[RowNumbers], RewardModel] | None = None,
) -> Weighed:
    """Given the rows in a random order, and what fits a reward model to some of them."""
    n_rows, n_arms, propensities = len(log), len(log.arms), propensities_of(log)
    weights, robust, favourites = np.empty(n_rows), np.empty(n_rows), np.empty(n_rows, np.int32)
    sample = np.sort(order[: min(CHECKED_ROWS, CHECKED_ENTRIES // max(n_arms, log.n_features))])
    fractions, sampled, off_menu = np.zeros(n_arms), np.empty((len(sample), n_arms)), 0
    halves = order[::2], order[1::2]
    for half, other in halves, halves[::-1]:
        model = fit(other) if fit else None
        for rows in batches(log, np.sort(half)):
            probabilities, arms = policy(rows), log.actions[rows]
            if (offered := log.offered(rows)) is not None:
                probabilities = probabilities * offered
                is_empty = ~probabilities.any(axis=1)
                probabilities[is_empty], off_menu = offered[is_empty], off_menu + is_empty.sum()
                probabilities /= probabilities.sum(axis=1, keepdims=True)
            fractions += probabilities.sum(axis=0) / n_rows
            favourites[rows], kept = probabilities.argmax(axis=1), np.isin(rows, sample)
            sampled[sample.searchsorted(rows[kept])] = probabilities[kept]
            weights[rows] = at(probabilities, arms) / propensities[rows]
            if model:
                means = model(rows)
                errors = log.rewards[rows] - at(means, arms)
                robust[rows] = np.vecdot(probabilities, means) + weights[rows] * errors
    terms = robust if fit else None
    return Weighed(weights, terms, favourites, fractions, off_menu, sample, sampled)


def reward_model(
    log: BanditLog,
    oracle: Oracle,
    centres: bool,
    limits: Limits,
    rng: np.random.Generator,
    training: RowNumbers,
) -> RewardModel:
    """With `centres` it is fitted around the mean reward, and so shrinks to that and not to 0."""
    offset = float(log.rewards[training].mean()) if centres and len(training) else 0.0
    agent = make_agent(oracle, LinearSpec.of_log(log))
    agent.learn((pulls(log, rows, offset) for rows in batches(log, training)), offline=True)
    agent.start(rng)
    return lambda rows: np.clip(offset + agent.estimates(log.offers(rows)), *limits)


def pulls(log: BanditLog, rows: RowNumbers, offset: float = 0.0) -> Trajectory:
    return Trajectory.pulls(log.pulled(rows), log.actions[rows], log.rewards[rows] - offset)


def batches(log: BanditLog, rows: RowNumbers) -> Iterator[RowNumbers]:
    wide = len(log.arms) * log.arm_features.n_features if log.arm_features else log.n_features
    size = max(BATCH_ENTRIES // max(len(log.arms), wide), 1)
    return (rows[start : start + size] for start in range(0, len(rows), size))
