"""The reasons to distrust an estimate, in words that name the way out."""

from collections.abc import Iterator

import numpy as np

from hybrid_jax.analysis.evaluation.balance import FEW_ROWS, SURPRISE, miscounted_arms
from hybrid_jax.analysis.evaluation.blind_spots import BlindSpot
from hybrid_jax.analysis.evaluation.weighing import PerArm, PerRow, Weighed, propensities_of
from hybrid_jax.core.checks import listing
from hybrid_jax.data.log import BanditLog
from hybrid_jax.maths.bootstrap import Estimate, Limits, average, effective_size
from hybrid_jax.maths.tails import has_heavy_tail

THIN_SHARE = 0.01  # of the rows that have any weight


def mean_weight(log: BanditLog, weights: PerRow, confidence: float) -> Estimate:
    return average(weights, (0, len(log.arms)), confidence)


def of_weights(
    log: BanditLog, weights: PerRow, unlogged: PerArm, blind: BlindSpot
) -> Iterator[str]:
    if log.propensities is None:
        yield (
            "the log has no propensities, so 'ips', 'snips' and 'dr' cannot be estimated. 'replay' "
            "is right only if each arm was drawn uniformly at random, whatever the context"
        )
    if (size := effective_size(weights)) < max(FEW_ROWS, THIN_SHARE * np.count_nonzero(weights)):
        yield (
            f"the effective sample size is only {size:,.1f} of {len(log):,} rows, and the largest "
            f"weight is {weights.max():,.6g}: the estimates rest on a few rows"
        )
    if unlogged.any():
        yield (
            f"the policy gives {100 * unlogged.sum():.3g}% of its decisions to arms that were "
            f"never logged ({listing(log.arms[arm] for arm in np.flatnonzero(unlogged))}): "
            "the intervals allow those any reward"
        )
    elif max((mean := mean_weight(log, weights, 1 - SURPRISE)).lower - 1, 1 - mean.upper) > 1e-9:
        yield (
            f"the weights average {mean.value:.3g}, and should average 1: the policy takes "
            "decisions that the logger could not, was fitted to these rows, or the propensities "
            "are wrong"
        )
    if blind.share > 2 * unlogged.sum():  # or else those arms are the blind spot
        yield (
            f"the log is blind to about {100 * blind.share:.2g}% of the policy's decisions, "
            f"{blind.where}: few or no rows took the policy's arm there, so the intervals allow "
            "those any reward. Log that arm there with a larger propensity"
        )


def of_counts(log: BanditLog, weighed: Weighed) -> Iterator[str]:
    if log.propensities is not None and len(arms := miscounted_arms(log, weighed)):
        own = propensities_of(log)[log.actions == arms[0]]
        yield (
            f"the propensities do not fit the counts of {listing([log.arms[i] for i in arms], 5)}: "
            f"{log.arms[arms[0]]!r} has {len(own):,} of {len(log):,} rows, which by their "
            f"propensities stand for {(1 / own).sum():,.0f}. Check that the column holds the "
            "logged arm's probability, that no rows were filtered out, and that the policy picks "
            "an arm only where it was on offer"
        )


def of_columns(determined: list[str], others: list[str]) -> Iterator[str]:
    if determined:
        yield (
            f"the logged arm determines the context's {listing(determined, 5)}, so the doubly "
            "robust estimate does without it. "
            "A policy that reads it sees the logger's choice: keep in context= only "
            "what was known before the arm was chosen"
        )
    if others:
        yield (
            f"the context's {listing(others, 5)} differs between arms by more than the "
            "propensities explain. If the arm affects it, leave it out of context=, as it biases "
            "models of the reward. If the logger used it, the propensities are wrong"
        )


def of_rewards(rewards: PerRow, weights: PerRow, given: Limits | None) -> Iterator[str]:
    if given is not None and given[0] < given[1]:
        return
    if rewards.min() == rewards.max():
        yield (
            f"every reward is {rewards[0]:g}, so their scale is unknown, and so is the intervals' "
            "width: pass reward_range=(low, high) to say what else a reward could be"
        )
    elif has_heavy_tail(rewards) or (not weights.all() and has_heavy_tail(rewards[weights > 0])):
        yield (
            "the rewards have a heavy tail, so one that the log has not seen could move the value "
            "past a bound: cap the rewards, or pass reward_range=(low, high)"
        )
