"""What a policy would have earned, estimated from a bandit log."""

import warnings
from functools import partial

import numpy as np
import xarray as xr
from scipy import special

from hybrid_jax.analysis.evaluation import balance, reliability
from hybrid_jax.analysis.evaluation.blind_spots import blind_spot
from hybrid_jax.analysis.evaluation.policies import as_probabilities
from hybrid_jax.analysis.evaluation.weighing import PerRow, weigh
from hybrid_jax.core import checks
from hybrid_jax.core.calls import as_oracle
from hybrid_jax.core.compiled_agent import make_agent
from hybrid_jax.core.logs import some_rows
from hybrid_jax.core.oracle import Oracle
from hybrid_jax.data.log import BanditLog
from hybrid_jax.families.linear.linucb import LinUCB
from hybrid_jax.families.linear.spec import LinearSpec
from hybrid_jax.maths.bootstrap import Estimate, Limits, average, effective_size

MAX_MODEL_ENTRIES = 25_000_000  # arms × features²
MAX_TERM = 1e100  # weight × reward, whose cube must be finite
# The checks along each column look at so many rows, and so many rows × arms or features.
CHECKED_ROWS, CHECKED_ENTRIES = 50_000, 2_000_000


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

    Args:
        log: A log of decisions, from `read_log`.
        policy: "uniform"; an arm's label, or one a row; probabilities, as a dict by arm or as
            an [arms] or [rows, arms] table in the order of `log.arms`; or a `Learner`, whose
            `recommend` is judged. It must not have been fitted to these rows. A Series or a
            data frame with an entry a row is matched to the log's rows by its index.
        confidence: Of the two-sided intervals.
        seed: Picks the rows that replay keeps, and the halves of "dr".
        reward_range: The least and the most that a reward could be. By default (0, 1) for
            rewards of 0 or 1, and otherwise the extremes of the log.
        ridge: The penalty of the reward model q, a ridge regression for each arm, on the features
            as they are. By default q is `LinUCB()`'s fit, which no unit or origin changes.
        oracle: Another reward model: any oracle with `bounds` that a `Learner` would take. It is
            given the rewards less their mean.

    Returns:
        `value`, `lower`, `upper` and `effective_sample_size` over `estimator`. Any reason to
        distrust them is a `UserWarning`, and a line of the attribute `warnings`.

    >>> log = BanditLog.from_arrays(None, ["a", "b"] * 50, [1, 0] * 50, [0.5] * 100)
    >>> float(evaluate(log, "uniform").sel(estimator="snips")["value"])
    0.5
    """
    check_log(log)
    confidence = checks.number("confidence", confidence, 0, 1, exclusive=True)
    spec = LinearSpec.of(len(log.arms), log.n_features, log.arm_features)
    if oracle is None and ridge is not None:
        oracle = LinUCB(beta=0, ridge=ridge)
    oracle = as_oracle(spec, oracle, "a bandit log")
    seed = checks.integer("seed", seed, 0, 2**32 - 1)
    given = checks.optional_interval("reward_range", reward_range)
    rewards, limits = log.rewards, reward_limits(log.rewards, given)
    # A stream of its own: a log simulated from the same seed must not share these draws.
    rng = np.random.default_rng(np.random.SeedSequence(seed, spawn_key=tuple(b"evaluate")))
    most = min(CHECKED_ROWS, CHECKED_ENTRIES / max(spec.n_arms, spec.n_features))
    sample = some_rows(len(log), most, rng.spawn(1)[0])

    probabilities, reasons = as_probabilities(policy, log)
    determined, unbalanced = balance.unbalanced_columns(log.take(sample))
    modelled = balance.without_columns(log, determined)
    weighed = weigh(modelled, probabilities, limits, partial(make_agent, oracle, spec), sample, rng)
    weights = weighed.weights
    if not weights.any():
        raise ValueError(
            "the policy never picks the arm that was logged, so the log says nothing of its value"
        )
    kept = rewards[rng.random(len(log)) < weights / weights.max()]
    estimates = {"replay": average(kept, limits, confidence)}
    if weighed.robust is not None:
        estimates |= _weighted_estimates(rewards, weights, weighed.robust, limits, confidence)

    # Weights average 1 if the logger could have taken each of the policy's decisions. What they
    # surely lack is the fraction of decisions that no row stands for.
    unlogged = weighed.shares * (np.bincount(log.actions, minlength=len(log.arms)) == 0)
    blind = blind_spot(log, weighed)
    lacking = 1 - reliability.mean_weight(log, weights, confidence).upper
    uncovered = max(float(unlogged.sum()), blind.share, lacking)
    is_known = given is not None or limits == (0, 1)
    for name, estimate in estimates.items():
        estimates[name] = _finished(name, estimate, uncovered, limits, is_known)

    reasons += [
        *reliability.of_weights(log, weights, unlogged, blind),
        *reliability.of_counts(log, weighed),
        *reliability.of_columns(determined, unbalanced),
        *reliability.of_rewards(rewards, weights, given),
    ]
    for reason in reasons:
        warnings.warn(reason, stacklevel=2)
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


def check_log(log: object) -> None:
    if not isinstance(log, BanditLog):
        raise TypeError(f"log must be a bandit log from read_log, not {type(log).__name__}")
    if not len(log):
        raise ValueError("log has no rows")
    n_arms, d = len(log.arms), log.encoding.n_features
    if log.propensities is None:
        counts = np.bincount(log.actions, minlength=n_arms)
        if special.chdtrc(n_arms - 1, n_arms * counts.var() / counts.mean()) < balance.SURPRISE:
            raise ValueError(
                "no policy can be evaluated on this log: it has no propensities, and its arms "
                f"were not drawn uniformly (they have from {counts.min():,} to {counts.max():,} "
                "rows), so replay would be biased. Name the column of each logged arm's "
                "probability with read_log(propensity=...). Learning from the log needs none"
            )
    elif not log.arm_features and n_arms * d**2 > MAX_MODEL_ENTRIES:
        raise ValueError(
            f"the reward model of {n_arms:,} arms and {d:,} features is too large: the limit on "
            f"arms × features² is {MAX_MODEL_ENTRIES:,}. Read the log with fewer context columns"
        )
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


def _weighted_estimates(
    rewards: PerRow, weights: PerRow, robust: PerRow, limits: Limits, confidence: float
) -> dict[str, Estimate]:
    size, extremes = effective_size(weights), np.array(limits)
    typical = weights.sum() / size  # the mean weight of the policy's own decisions
    centre = robust.mean()
    estimates = {
        "ips": average(weights * rewards, typical * extremes, confidence),
        "snips": average(rewards, limits, confidence, weights),
        "dr": average(robust, centre + typical * (extremes - centre), confidence),
    }
    return {name: found._replace(effective_sample_size=size) for name, found in estimates.items()}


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
