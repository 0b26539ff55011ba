"""What a policy would have earned, estimated from a bandit log."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import xarray as xr
from scipy import special

from hybrid_jax.analysis.evaluation import balance, reliability
from hybrid_jax.analysis.evaluation.balance import InvalidLogError
from hybrid_jax.analysis.evaluation.blind_spots import blind_spot
from hybrid_jax.analysis.evaluation.partitions import FEW_ROWS
from hybrid_jax.analysis.evaluation.target_policy import TargetPolicy, as_target_policy
from hybrid_jax.analysis.evaluation.weighing import (
    PerRow,
    RewardModel,
    RowNumbers,
    reward_model,
    weigh,
)
from hybrid_jax.choosing.bandits import choose_model
from hybrid_jax.core.calls import as_oracle
from hybrid_jax.core.oracle import Oracle
from hybrid_jax.data import row_order
from hybrid_jax.data.bandit_log import BanditLog
from hybrid_jax.families.linear.linucb import LinUCB
from hybrid_jax.families.linear.spec import LinearSpec
from hybrid_jax.maths.bootstrap import Estimate, Limits, average, effective_size
from hybrid_jax.support import checks
from hybrid_jax.support.warn import warn

MAX_TERM = 1e100  # weight × reward, whose cube must be finite


class Evaluation(NamedTuple):
    """Estimates by name, and the fraction of the policy's decisions that no row stands for."""

    estimates: dict[str, Estimate]
    weights: PerRow
    uncovered: float
    warnings: list[str]
    of_uncovered: list[str]


def evaluate(
    log: BanditLog,
    policy: object,
    *,
    confidence: float = 0.95,
    seed: int = 0,
    reward_range: Limits | None = None,
    ridge: float | None = None,
    oracle: Oracle | None = None,
) -> xr.Dataset:
    """Estimate a policy's mean reward from the decisions of another.

    With weights w = π(a|x) / propensity, the estimators are:

    - "replay": the mean reward of rows kept with probability w / max w;
    - "ips": mean(w·r);
    - "snips": Σw·r / Σw;
    - "dr": mean(Σₐ π(a|x)·q(x, a) + w·(r − q)), where q was fitted to the other half of the log.

    A log without propensities gives "replay" alone, and only if its arms look uniformly drawn.
    A log that contradicts its propensities is refused.

    Args:
        log: A log of decisions, from `read_log`.
        policy: "uniform"; an arm's label, or one a row; probabilities, as a dict by arm or as
            an [arms] or [rows, arms] table in the order of `log.arms`; or a `Learner`, whose
            `recommend` is judged. One that learned from these rows is refused. A Series or a
            data frame with an entry a row is matched to the log's rows by its index. In each row
            the policy is restricted to the arms on offer.
        confidence: Of the two-sided intervals.
        seed: Picks the rows that replay keeps, and the halves of "dr".
        reward_range: The least and the most that a reward could be. By default (0, 1) for
            rewards of 0 or 1, and otherwise the extremes of the log.
        ridge: Makes the reward model q a ridge regression with this penalty, on the features as
            they are. By default q is the model that `Learner.from_log` chooses.
        oracle: Another reward model: any oracle with `bounds` that a `Learner` would take. It is
            given the rewards less their mean.

    Returns:
        `value`, `lower`, `upper` and `effective_sample_size` over `estimator`. Each limit that
        the log puts on them is a `DataWarning`, and a line of the attribute `warnings`.

    >>> log = BanditLog.from_arrays(None, ["a", "b"] * 50, [1, 0] * 50, [0.5] * 100)
    >>> float(evaluate(log, "uniform").sel(estimator="snips")["value"])
    0.5
    """
    check_log(log)
    confidence = checks.confidence(confidence)
    if oracle is None and ridge is not None:
        oracle = LinUCB(beta=0, ridge=ridge)
    if oracle is not None:
        oracle = as_oracle(LinearSpec.of_log(log), oracle, "a bandit log")
    seed = checks.integer("seed", seed, 0, 2**32 - 1)
    given = checks.optional_interval("reward_range", reward_range)
    limits, probabilities = reward_limits(log.rewards, given), as_target_policy(policy, log)
    # A stream of its own: a log simulated from the same seed must not share these draws.
    rng = np.random.default_rng(np.random.SeedSequence(seed, spawn_key=tuple(b"evaluate")))

    determined = balance.check_logger(log)
    modelled = balance.without_columns(log, determined)
    model = choose_model(modelled).oracle if oracle is None else oracle
    fit = partial(reward_model, modelled, model, oracle is not None, limits, rng)
    estimates, weights, uncovered, reasons, unsupported = off_policy_estimates(
        modelled, probabilities, confidence, given, rng, None if log.propensities is None else fit
    )
    reasons += unsupported
    reasons += reliability.of_log(modelled, determined)
    reasons += reliability.of_rewards(log.rewards, weights, given)
    for reason in reasons:
        warn(reason)
    table = np.array(list(estimates.values()))
    return xr.Dataset(
        {name: ("estimator", row) for name, row in zip(Estimate._fields, table.T, strict=True)},
        coords={"estimator": list(estimates)},
        attrs={
            "confidence": confidence,
            "seed": seed,
            "rows": len(log),
            "reward_range": list(limits),
            "mean_weight": float(weights.mean()),
            "max_weight": float(weights.max()),
            "uncovered": uncovered,
            "warnings": "\n".join(reasons),
        },
    )


def off_policy_estimates(
    log: BanditLog,
    policy: TargetPolicy,
    confidence: float,
    given: Limits | None,
    rng: np.random.Generator,
    fit: Callable[[RowNumbers], RewardModel] | None = None,
    seen: Limits | None = None,
) -> Evaluation:
    """From a log that `check_logger` has passed. "dr" needs `fit`.

    Args:
        given, seen: What rewards are known to lie within; their extremes in a larger log.
    """
    rewards, limits = log.rewards, reward_limits(log.rewards, given or seen)
    is_known = given is not None or limits == (0, 1)
    order = rng.permutation(row_order.shuffled(log))
    weighed = weigh(log, policy, order, fit)
    weights = weighed.weights
    _check_weights(log, weights, is_known)

    kept = order[rng.random(len(log)) < weights[order] / weights.max()]
    found = {"replay": average(rewards[kept], limits, confidence)}
    if log.propensities is not None:
        size, extremes = effective_size(weights), np.array(limits)
        typical = weights.sum() / size  # the mean weight of the policy's own decisions
        ips = average(weights * rewards, typical * extremes, confidence)
        found["ips"] = ips._replace(effective_sample_size=size)
        found["snips"] = average(rewards, limits, confidence, weights)
        if (robust := weighed.robust) is not None:
            dr = average(robust, robust.mean() + typical * (extremes - robust.mean()), confidence)
            found["dr"] = dr._replace(effective_sample_size=size)

    # Weights average 1 if the logger could have taken each of the policy's decisions. What they
    # surely lack is the fraction of decisions that no row stands for.
    lacking, surely = (1 - _mean(log, weights, x).upper for x in (confidence, 1 - balance.SURPRISE))
    blind = blind_spot(log, weighed, surely)
    uncovered = max(blind.fraction, lacking)
    found = {name: _finished(name, x, uncovered, limits, is_known) for name, x in found.items()}
    warnings = [*reliability.of_weights(log, weighed)], [*reliability.of_blind_spot(blind)]
    return Evaluation(found, weights, uncovered, *warnings)


def check_log(log: object) -> None:
    if not isinstance(log, BanditLog):
        raise TypeError(
            f"log must be a bandit log from read_log, not {type(log).__name__}. Episodes cannot be "
            "judged by their propensities: audit them if they are tabular, or play the policy"
        )
    if not len(log):
        raise ValueError("log has no rows")
    LinearSpec.of_log(log)  # refuses one that is too wide
    smallest = 1.0 if log.propensities is None else float(log.propensities.min())
    if (largest := float(abs(log.rewards).max())) + 1 > MAX_TERM * smallest:
        raise ValueError(
            f"a reward of {largest:g} over a propensity of {smallest:g} would overflow: "
            f"the limit is {MAX_TERM:g}"
        )


def reward_limits(rewards: PerRow, given: Limits | None) -> Limits:
    seen = float(rewards.min()), float(rewards.max())
    if given is None:
        return (0.0, 1.0) if {*seen} <= {0, 1} else seen
    low, high = given
    if seen[0] < low or seen[1] > high:
        raise ValueError(
            f"reward_range is ({low:g}, {high:g}), but the log's rewards run from "
            f"{seen[0]:g} to {seen[1]:g}"
        )
    return low, high


def _check_weights(log: BanditLog, weights: PerRow, is_range_known: bool) -> None:
    if not weights.any():
        raise InvalidLogError(
            "the policy never picks the arm that was logged, so the log says nothing of its value"
        )
    mean, _, upper, _ = _mean(log, weights, 1 - balance.SURPRISE)
    # One huge weight is its own standard error, so it can never pass for a pattern.
    lower = mean + special.ndtri(balance.SURPRISE) * weights.std() / len(weights) ** 0.5
    lower *= np.count_nonzero(weights) >= FEW_ROWS
    if log.propensities is None and not (lower < 1 + balance.TOLERANCE and upper > 1 - 1e-9):
        raise InvalidLogError(
            f"the log has no propensities, and the policy agrees with it {mean:.3g} times as often "
            "as with arms drawn uniformly: the logger was not uniform, or the policy was fitted to "
            f"these rows. {balance.NAME_THEM}"
        )
    if lower > 1 + balance.TOLERANCE:
        raise InvalidLogError(
            f"the weights average {mean:.3g}, and should average 1: the policy was fitted to these "
            "rows, or the propensities are wrong. Evaluate it on other rows, or mend those"
        )
    is_fixed = log.propensities is not None and log.propensities.min() == 1
    if is_fixed and mean < 1 - 1e-9 and not (is_range_known and mean > 0.5):
        raise InvalidLogError(
            "every propensity is 1, so the log never shows what another arm would have earned, and "
            f"the policy picks another in {100 * (1 - mean):.3g}% of its decisions. Log with some "
            f"exploration{', or pass reward_range=(low, high) for bounds' * (mean > 0.5)}"
        )


def _mean(log: BanditLog, weights: PerRow, confidence: float) -> Estimate:
    return average(weights, (0, len(log.arms)), confidence)


def _finished(
    name: str, estimate: Estimate, uncovered: float, limits: Limits, is_known: bool
) -> Estimate:
    """Allow the uncovered decisions any reward, and keep to what is possible."""
    if name != "ips":
        estimate = estimate.within(limits)
        return estimate.widen(uncovered * (np.array(limits) - estimate.value)).within(limits)
    # It counts what it has not seen as 0, and is unbiased only if its value is left as it is.
    value = estimate.value
    estimate = estimate.widen(uncovered * np.array(limits)).within(limits)._replace(value=value)
    return estimate if is_known else estimate.around_value()
