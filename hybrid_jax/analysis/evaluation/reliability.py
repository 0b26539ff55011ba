"""The limits that a sound log puts on an estimate, in words that name the way out."""

from collections.abc import Iterator

import numpy as np

from hybrid_jax.analysis.evaluation.blind_spots import BlindSpot
from hybrid_jax.analysis.evaluation.partitions import FEW_ROWS
from hybrid_jax.analysis.evaluation.weighing import PerRow, Weighed
from hybrid_jax.choosing.bandits import change_notice, choose_model
from hybrid_jax.data.bandit_log import BanditLog
from hybrid_jax.maths.bootstrap import Limits, effective_size
from hybrid_jax.maths.tails import has_heavy_tail
from hybrid_jax.support.checks import listing

THIN_FRACTION = 0.01  # of the rows that have any weight


def of_weights(log: BanditLog, weighed: Weighed) -> Iterator[str]:
    weights = weighed.weights
    if weighed.off_menu:
        yield (
            f"in {weighed.off_menu:,} of {len(log):,} rows the policy picks no arm that was on "
            "offer, so there it is taken to choose evenly among those that were"
        )
    if (size := effective_size(weights)) < max(FEW_ROWS, THIN_FRACTION * np.count_nonzero(weights)):
        yield (
            f"the effective sample size is only {size:,.1f} of {len(log):,} rows, so the estimates "
            "rest on a few of them"
        )


def of_blind_spot(blind: BlindSpot) -> Iterator[str]:
    if blind.where:
        yield (
            f"the policy gives {100 * blind.fraction:.3g}% of its decisions to arms that were "
            f"{blind.where}, so the intervals allow those any reward. Log those choices with a "
            "larger propensity"
        )


def of_log(log: BanditLog, determined: list[str]) -> Iterator[str]:
    if log.propensities is None:
        yield (
            "the log has no propensities, so its arms are taken to be drawn uniformly at random. "
            "No column shows otherwise, but the logger may have used something unrecorded"
        )
    if determined:
        yield (
            f"the logged arm determines the context's {listing(determined, 5)}, so the reward "
            "model does without it. A policy that reads it sees the logger's choice: keep in "
            "context= only what was known before the arm was chosen"
        )
    if (kept := len(choose_model(log).rows)) < len(log):
        yield f"{change_notice(log, kept)}. The estimates are averages over all of the rows"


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
