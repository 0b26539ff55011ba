"""The paper's measure of how well a log covers a policy."""

import math
from typing import NamedTuple

import numpy as np

from hybrid_jax.analysis.uncertainty import uncertainties
from hybrid_jax.core.behaviors import Behavior, Boltzmann
from hybrid_jax.core.calls import as_environment
from hybrid_jax.core.environment import Environment
from hybrid_jax.core.layouts import MAX_COUNT
from hybrid_jax.core.oracle import Oracle
from hybrid_jax.core.recorded import as_behavior, default_log_size
from hybrid_jax.core.truth import PerAction, Truth, ratio
from hybrid_jax.data.log import Log
from hybrid_jax.families.neural.demonstrator import Demonstrator
from hybrid_jax.support import checks

METHODS = ("closed-form", "monte-carlo", "classical", "oracle")
MAX_TRIALS = 10_000_000
MONTE_CARLO_EPISODES, ORACLE_EPISODES = 100_000, 1000


def concentrability(
    env: Environment,
    behavior: object,
    target: object = None,
    *,
    method: str | None = None,
    oracle: Oracle | None = None,
    n_offline: int | None = None,
    trials: int | None = None,
    seed: int = 0,
) -> float:
    """C(π|ρ) = (U(π)/U(ρ))², where U is the mean absolute error of a value estimated from ρ's log.

    A log of N0 episodes tells π's value as closely as N0/C episodes tell ρ's own. C is infinite
    where π needs data that ρ never gives, and it can fall below 1. If the model is deterministic,
    so that both errors are 0, C is its limit as noise in the rewards fades away.

    Args:
        env: A linear, disjoint or tabular model. For "oracle", any environment.
        behavior: ρ, as a `Behavior` or a table of probabilities. For "oracle", a real log too.
        target: π, in the same forms. By default the optimal policy, or else the env's expert.
        method: "closed-form" is the limit for a large log. "monte-carlo" estimates the definition
            from simulated logs. "classical" is the older, worst-case measure: the largest
            d^π/d^ρ, or for a linear model the largest eigenvalue of Σ_π relative to Σ_ρ. "oracle"
            needs no model: it is the squared ratio of an oracle's U(π) after ρ's log to its U(π)
            after a log of π itself, both simulated. By default "closed-form", unless there is an
            `oracle` or the env is a `StepEnvironment`.
        oracle: For "oracle", any that has `bounds`. By default the one that `run` would choose.
        n_offline: The episodes in each log. By default 100,000 for "monte-carlo", and for "oracle"
            1,000 or all of a real log.
        trials: The number of logs. For "monte-carlo", by default 200 for a bandit, and for an MDP
            20,000, falling to 200 as the model grows. For "oracle" 400, or 10 for networks.
        seed: For those logs.

    >>> import hybrid_jax as hj
    >>> round(concentrability(hj.LinearBandit.paper(), hj.Boltzmann(5)), 2)
    2.88
    """
    is_simulated = oracle is not None or "value" in as_environment("env", env).result_names.all
    usual = "oracle" if is_simulated else "closed-form"
    method = checks.choice("method", usual if method is None else method, METHODS)
    n_offline = None if n_offline is None else checks.integer("n_offline", n_offline, 1, MAX_COUNT)
    trials = None if trials is None else checks.integer("trials", trials, 1, MAX_TRIALS)
    random = np.random.default_rng(checks.integer("seed", seed))
    if method == "oracle":
        return _by_oracle(env, oracle, as_behavior(behavior), target, n_offline, trials, seed)
    if oracle is not None:
        raise ValueError(f"method {method!r} uses no oracle: leave out one or the other")
    truth = env.truth()
    log = truth.coverage(policy_table("behavior", behavior, truth))
    policy = policy_table("target", Boltzmann(math.inf) if target is None else target, truth)
    if method == "monte-carlo":
        return log.monte_carlo(policy, n_offline or MONTE_CARLO_EPISODES, trials, random)
    return log.classical(policy) if method == "classical" else float(log.closed_form(policy))


def _by_oracle(
    env: Environment,
    oracle: Oracle | None,
    behavior: Behavior,
    target: object,
    n_offline: int | None,
    trials: int | None,
    seed: int,
) -> float:
    if target is None:
        target = Boltzmann(math.inf) if env.has_action_values else Demonstrator()
    logs = [behavior, policy := as_behavior(target)]
    n_offline = n_offline or default_log_size(logs, wants_log=False) or ORACLE_EPISODES
    trials = trials or (400 if env.spec.lockstep else 10)
    given, own = uncertainties(env, oracle, policy, logs, n_offline, trials, seed)
    return 1.0 if given == own else float(ratio(given, own) ** 2)


class Bracket(NamedTuple):
    """`lower` is the C of a policy that was found. No policy has a C above `upper`."""

    lower: float
    upper: float


def concentrability_bracket(env: Environment, behavior: object, epsilon: float) -> Bracket:
    """Bounds on C(π⁻ᵋ|ρ), the largest concentrability of a policy whose gap is at least ε.

    That is the coefficient in the paper's regret bound, with ε = 1/√(N0 + N1). Finding it exactly
    is hard. The lower end comes from a search over deterministic policies, and the upper end is a
    bound over all policies that ignores ε. If no policy has so large a gap, both ends are 0.

    Args:
        env: A linear, disjoint or tabular model.
        behavior: ρ, as a `Behavior` or a table of probabilities.
        epsilon: ε, the least gap that counts.

    >>> import hybrid_jax as hj
    >>> env = hj.DisjointBandit([[1.0]], [[1.0], [0.5], [0.0]])
    >>> [round(end, 6) for end in concentrability_bracket(env, [0.1, 0.5, 0.4], epsilon=0.1)]
    [2.5, 10.0]
    """
    epsilon = checks.number("epsilon", epsilon, 0)
    truth = as_environment("env", env).truth()
    lower, upper = truth.bracket(policy_table("behavior", behavior, truth), epsilon)
    if lower is None:
        return Bracket(0.0, 0.0)
    # Where the bound is attained, rounding must not leave it below a policy's own C.
    return Bracket(lower, upper * (1 + 1e-12))


def policy_table(name: str, policy: object, truth: Truth) -> PerAction:
    """The probabilities of a behavior or a bare table. `name` is the argument, for errors."""
    if isinstance(policy, Log):
        raise TypeError(
            f"{name} must be a policy, and a log holds only a sample of one: pass its table of "
            "probabilities, or use hj.audit(log), which estimates the log's concentrability"
        )
    if policy is not None and not isinstance(policy, Behavior):
        policy = checks.probabilities(name, policy)
    try:
        table = np.asarray(as_behavior(policy).probabilities(truth.action_values), np.float64)
        checks.probabilities(name, table)
    except ValueError as error:
        raise ValueError(str(error).replace("behavior", name, 1)) from None
    return table / table.sum(axis=-1, keepdims=True)
