"""What a policy would have earned, estimated from a bandit log."""

import warnings
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import xarray as xr
from jaxtyping import Float, Int
from scipy import special

from hybrid_jax.analysis.evaluation.policies import Probabilities, as_probabilities
from hybrid_jax.core import checks
from hybrid_jax.core.agent import Agent
from hybrid_jax.core.checks import listing
from hybrid_jax.core.compiled_agent import make_agent
from hybrid_jax.core.oracle import Oracle, as_oracle
from hybrid_jax.core.trajectory import Trajectory
from hybrid_jax.data.log import BATCH_ENTRIES, BanditLog
from hybrid_jax.families.linear.linucb import LinUCB
from hybrid_jax.families.linear.spec import LinearSpec
from hybrid_jax.maths.bootstrap import Estimate, Range, average, effective_size

MAX_MODEL_ENTRIES = 25_000_000  # arms × features²
MAX_TERM = 1e100  # weight × reward, whose cube must be finite
FEW_ROWS = 30
THIN_SHARE = 0.01  # of the rows that have any weight
SURPRISE = 1e-4  # how often a sound log may fail a test of its assumptions

Rows = Int[np.ndarray, " rows"]
PerRow = Float[np.ndarray, " n"]


def evaluate(
    log: BanditLog,
    policy: object,
    *,
    confidence: float = 0.95,
    seed: int = 0,
    reward_range: Range | None = None,
    ridge: float = 1.0,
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
            `recommend` is judged. It must not have been fitted to these rows.
        confidence: Of the two-sided intervals.
        seed: Picks the rows that replay keeps, and the halves of "dr".
        reward_range: The least and the most that a reward could be. By default (0, 1) for
            rewards of 0 or 1, and otherwise the extremes of the log.
        ridge: Of the default reward model q, a ridge regression for each arm.
        oracle: Another reward model: any oracle with `bounds` that a `Learner` would take. It is
            given the rewards less their mean.

    Returns:
        `value`, `lower`, `upper` and `effective_sample_size` over `estimator`. Any reason to
        distrust them is a `UserWarning`, and a line of the attribute `warnings`.

    >>> log = BanditLog.from_arrays(None, ["a", "b"] * 50, [1, 0] * 50, [0.5] * 100)
    >>> float(evaluate(log, "uniform").sel(estimator="snips")["value"])
    0.5
    """
    _check_log(log)
    confidence = checks.number("confidence", confidence, 0, 1, exclusive=True)
    spec = LinearSpec(len(log.arms), log.n_features, disjoint=True)
    oracle = as_oracle(spec, oracle or LinUCB(beta=0, ridge=ridge), "a bandit log")
    seed = checks.integer("seed", seed, 0, 2**32 - 1)
    rewards, limits = log.rewards, _reward_range(log.rewards, reward_range)
    # A stream of its own: a log simulated from the same seed must not share these draws.
    rng = np.random.default_rng(np.random.SeedSequence(seed, spawn_key=tuple(b"evaluate")))

    probabilities = as_probabilities(policy, log)
    weights, shares, robust = _weigh(
        log, probabilities, limits, partial(make_agent, oracle, spec), rng
    )
    if not weights.any():
        raise ValueError(
            "the policy never picks the arm that was logged, so the log says nothing of its value"
        )
    kept = rewards[rng.random(len(log)) < weights / weights.max()]
    estimates = {"replay": average(kept, limits, confidence)}
    if robust is not None:
        estimates |= _weighted_estimates(rewards, weights, robust, limits, confidence)

    # Weights average 1 if the logger could have taken each of the policy's decisions. What they
    # surely lack is the share of decisions that no row stands for.
    unlogged = shares * (np.bincount(log.actions, minlength=len(log.arms)) == 0)
    uncovered = max(float(unlogged.sum()), 1 - _mean_weight(log, weights, confidence).upper)
    for name, estimate in estimates.items():
        counted_as = 0.0 if name == "ips" else estimate.value
        estimates[name] = estimate.widen(uncovered * (np.array(limits) - counted_as)).within(limits)

    doubts = list(_doubts(log, weights, unlogged, limits))
    for doubt in doubts:
        warnings.warn(doubt, stacklevel=2)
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
            "warnings": "\n".join(doubts),
        },
    )


def _check_log(log: object) -> None:
    if not isinstance(log, BanditLog):
        raise TypeError(f"log must be a bandit log from read_log, not {type(log).__name__}")
    if not len(log):
        raise ValueError("log has no rows")
    n_arms, d = len(log.arms), log.encoding.n_features
    if log.propensities is None:
        counts = np.bincount(log.actions, minlength=n_arms)
        if special.chdtrc(n_arms - 1, n_arms * counts.var() / counts.mean()) < SURPRISE:
            raise ValueError(
                "no policy can be evaluated on this log: it has no propensities, and its arms "
                f"were not drawn uniformly (they have from {counts.min():,} to {counts.max():,} "
                "rows), so replay would be biased. Name the column of each logged arm's "
                "probability with read_log(propensity=...). Learning from the log needs none"
            )
    elif n_arms * d**2 > MAX_MODEL_ENTRIES:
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


def _reward_range(rewards: PerRow, given: Range | None) -> Range:
    seen = float(rewards.min()), float(rewards.max())
    if given is None:
        return (0.0, 1.0) if {*seen} <= {0, 1} else seen
    low, high = checks.interval("reward_range", given)
    if seen[0] < low or seen[1] > high:
        raise ValueError(
            f"reward_range is ({low:g}, {high:g}), but the log's rewards run from "
            f"{seen[0]:g} to {seen[1]:g}"
        )
    return low, high


def _weigh(
    log: BanditLog,
    policy: Probabilities,
    limits: Range,
    new_model: Callable[[], Agent],
    rng: np.random.Generator,
) -> tuple[PerRow, Float[np.ndarray, " arms"], PerRow | None]:
    """Each row's weight, the policy's share for each arm, and each row's doubly robust term."""
    weights, robust, shares = np.empty(len(log)), np.empty(len(log)), np.zeros(len(log.arms))
    first = rng.permutation(np.arange(len(log)) % 2 == 0)
    for half in (first, ~first):
        if log.propensities is not None:
            offset = _fit_rewards(model := new_model(), log, np.flatnonzero(~half))
        for rows in _batches(log, np.flatnonzero(half)):
            chances, logged = policy(rows), (np.arange(len(rows)), log.actions[rows])
            shares += chances.sum(axis=0) / len(log)
            if log.propensities is None:
                weights[rows] = chances[logged] * len(log.arms)
                continue
            weights[rows] = chances[logged] / log.propensities[rows]
            means = np.clip(offset + model.estimates(log.features(rows)[..., None]), *limits)
            errors = log.rewards[rows] - means[logged]
            robust[rows] = np.vecdot(chances, means) + weights[rows] * errors
    return weights, shares, None if log.propensities is None else robust


def _fit_rewards(model: Agent, log: BanditLog, training: Rows) -> float:
    """Fit around the mean reward, so that a model shrinks to that and not to 0. Return it."""
    offset = float(log.rewards[training].mean()) if len(training) else 0.0
    pulls = (
        Trajectory(log.features(rows), log.actions[rows], log.rewards[rows] - offset, rows >= 0)
        for rows in _batches(log, training)
    )
    model.learn(pulls, offline=True)
    return offset


def _batches(log: BanditLog, rows: Rows) -> Iterator[Rows]:
    size = BATCH_ENTRIES // max(len(log.arms), log.encoding.n_features)
    return (rows[start : start + size] for start in range(0, len(rows), size))


def _weighted_estimates(
    rewards: PerRow, weights: PerRow, robust: PerRow, limits: Range, confidence: float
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


def _mean_weight(log: BanditLog, weights: PerRow, confidence: float) -> Estimate:
    return average(weights, (0, len(log.arms)), confidence)


def _doubts(
    log: BanditLog, weights: PerRow, unlogged: Float[np.ndarray, " arms"], limits: Range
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
    elif not (mean := _mean_weight(log, weights, 1 - SURPRISE)).lower <= 1 <= mean.upper:
        yield (
            f"the weights average {mean.value:.3g}, and should average 1: the policy takes "
            "decisions that the logger could not, was fitted to these rows, or the propensities "
            "are wrong"
        )
    if limits[0] == limits[1]:
        yield (
            f"every reward is {limits[0]:g}, so the intervals have no width: pass reward_range= "
            "to say what else a reward could be"
        )
