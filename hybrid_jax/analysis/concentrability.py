"""The paper's measure of how well a log covers a policy."""

import math
from typing import Any

import numpy as np

from hybrid_jax.core import checks
from hybrid_jax.core.behaviors import Boltzmann
from hybrid_jax.core.protocols import Environment
from hybrid_jax.core.spec import MAX_COUNT, LinearTruth
from hybrid_jax.families.linear.coverage.concentrability import LinearCoverage
from hybrid_jax.families.tabular.coverage.concentrability import TabularCoverage
from hybrid_jax.families.tabular.truth import policy_table
from hybrid_jax.runner.settings import as_environment

METHODS = ("closed-form", "monte-carlo", "classical")
MAX_TRIALS = 10_000_000


def concentrability(
    env: Environment,
    behavior: Any,
    target: Any = None,
    *,
    method: str = "closed-form",
    n_offline: int = 100_000,
    trials: int | None = None,
    seed: int = 0,
) -> float:
    """C(π|ρ) = (U(π)/U(ρ))², where U is the mean absolute error of a value estimated from ρ's log.

    A log of N0 episodes tells π's value as closely as N0/C episodes tell ρ's own. C is infinite
    where π needs data that ρ never gives, and it can fall below 1. If the model is deterministic,
    so that both errors are 0, C is its limit as noise in the rewards fades away.

    Args:
        env: A linear, disjoint or tabular model.
        behavior: ρ, as a `Behavior` or a table of probabilities.
        target: π, in the same forms. By default the optimal policy.
        method: "closed-form" is the limit for a large log. "monte-carlo" estimates the definition
            from simulated logs. "classical" is the older, worst-case measure: the largest
            d^π/d^ρ, or for a linear model the largest eigenvalue of Σ_π relative to Σ_ρ.
        n_offline: For "monte-carlo", the episodes in each log.
        trials: For "monte-carlo", the number of logs. By default 200 for a bandit, and for an MDP
            20,000, falling to 200 as the model grows.
        seed: For "monte-carlo".

    >>> import hybrid_jax as hj
    >>> round(concentrability(hj.LinearBandit.paper(), hj.Boltzmann(5)), 2)
    2.88
    """
    method = checks.choice("method", method, METHODS)
    n_offline = checks.integer("n_offline", n_offline, 1, MAX_COUNT)
    trials = None if trials is None else checks.integer("trials", trials, 1, MAX_TRIALS)
    random = np.random.default_rng(checks.integer("seed", seed))
    log = coverage(env, behavior)
    policy = policy_table("target", Boltzmann(math.inf) if target is None else target, log.truth)
    if method == "monte-carlo":
        return log.monte_carlo(policy, n_offline, trials, random)
    return log.classical(policy) if method == "classical" else float(log.closed_form(policy))


def coverage(env: Environment, behavior: Any) -> LinearCoverage | TabularCoverage:
    """What a log from `behavior` shows of `env`."""
    truth = as_environment("env", env).truth()
    table = policy_table("behavior", behavior, truth)
    if isinstance(truth, LinearTruth):
        return LinearCoverage(truth, table)
    return TabularCoverage(truth, env.spec, table)
