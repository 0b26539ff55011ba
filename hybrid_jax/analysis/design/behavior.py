"""The behavior whose log is worth the most."""

import numpy as np

from hybrid_jax.analysis.design.search import Problem, optimise
from hybrid_jax.core.behaviors import ProbabilityTable, RankTable
from hybrid_jax.core.calls import as_environment, as_oracle
from hybrid_jax.core.environment import Environment
from hybrid_jax.core.layouts import MAX_COUNT
from hybrid_jax.core.oracle import Oracle
from hybrid_jax.core.truth import PerAction, Truth
from hybrid_jax.support import checks

WEIGHTS = {"regret": 0.0, "gap": 1.0}
MAX_ENTRIES = 1_000_000
MAX_WORK = 300_000_000
MAX_STEPS = 1_000_000


def design_behavior(
    env: Environment,
    oracle: Oracle | None = None,
    *,
    n_offline: int,
    n_online: int,
    objective: str | float = "regret",
    min_reward: float | None = None,
    prior_visits: object = None,
    steps: int = 600,
) -> ProbabilityTable:
    """The behavior whose log best prepares an oracle for its online episodes.

    Adam minimises a smooth forecast of Algorithm 1's regret and gap in `env`. The forecast is an
    approximation, so judge the result with `run`. The same arguments give the same behavior.

    Args:
        env: A linear, disjoint or tabular model, such as one from `fit_model`.
        oracle: The oracle that will learn from the log. By default `LinUCB()` or `UCBVI()`.
        n_offline: N0, the episodes to be logged.
        n_online: N1, the episodes to be played after that. The gap is averaged over them, so with
            0 it is that of the log alone.
        objective: "regret", "gap", or the weight of the gap, from 0 to 1. Each of the two is
            measured against its value under a uniform log.
        min_reward: A floor on the expected reward of a logged episode.
        prior_visits: The counts of data that the oracle will have besides the new log, over
            [contexts, arms] or [H, S, A].
        steps: The steps of gradient descent.

    Returns:
        A behavior whose `table` is over [contexts, arms] or [H, S, A]. If the arms' features are
        new in every episode, it is over the arms' ranks, from the best to the worst.

    >>> import hybrid_jax as hj
    >>> env = hj.DisjointBandit([[1.0]], [[1.0], [0.5], [0.0]])
    >>> design_behavior(env, n_offline=100, n_online=1000, min_reward=1.0).table
    array([[1., 0., 0.]])
    """
    truth = as_environment("env", env).truth()
    oracle = as_oracle(env.spec, oracle, f"the env {type(env).__name__}")
    _check_size(truth)
    n_offline = checks.integer("n_offline", n_offline, 0, MAX_COUNT)
    n_online = checks.integer("n_online", n_online, 0, MAX_COUNT)
    if isinstance(objective, str):
        weight = WEIGHTS[checks.choice("objective", objective, WEIGHTS)]
    else:
        weight = checks.number("objective", objective, 0, 1)
    allowance, prior = _allowance(truth, min_reward), _prior_visits(truth, prior_visits)
    steps = checks.integer("steps", steps, 1, MAX_STEPS)

    ranked = truth.ranked()
    by_rank, truth = ranked is not None, ranked or truth
    loss = truth.losses
    visits = np.zeros_like(loss)
    if loss.any():
        model = truth.choices(oracle)
        allowance = min(allowance / loss.max(), float(loss.size))
        best = truth.occupancy(model.optimal)
        problem = Problem(model, best, prior, float(n_offline), float(n_online), float(allowance))
        visits = optimise(problem, loss.shape[-1:] if by_rank else loss.shape, weight, steps)
    if not np.isfinite(visits).all():
        raise ValueError("env has features or rewards too large to design for: rescale them")

    visits = np.where(visits.any(axis=-1, keepdims=True), visits, 1)
    table = visits / visits.sum(axis=-1, keepdims=True)
    name = f"designed for {objective if isinstance(objective, str) else f'weight {weight:g}'}"
    name += "" if min_reward is None else f", reward ≥ {float(min_reward):g}"
    return RankTable(table[0], name) if by_rank else ProbabilityTable(table, name)


def _check_size(truth: Truth) -> None:
    entries, work = truth.action_values.size, truth.design_work
    if entries > MAX_ENTRIES or work > MAX_WORK:
        raise ValueError(
            f"env is too large to design for: {' × '.join(truth.axes)} is {entries:,} (the limit "
            f"is {MAX_ENTRIES:,}), and with its features or next states the work is {work:,} (the "
            f"limit is {MAX_WORK:,})"
        )


def _allowance(truth: Truth, min_reward: object) -> float:
    """The most that a logged episode may lose against the optimal policy."""
    if min_reward is None:
        return np.inf
    floor = checks.number("min_reward", min_reward)
    best, rounding = truth.optimal_value, 1e-12 * abs(truth.action_values.max(axis=-1)).max()
    if floor > best + rounding:
        raise ValueError(
            f"min_reward must be at most {best:.12g}, which the optimal policy earns in an "
            f"episode, not {floor:.12g}"
        )
    return max(best - floor - rounding, 0.0)


def _prior_visits(truth: Truth, visits: object) -> PerAction:
    shape = truth.action_values.shape
    if visits is None:
        return np.zeros(shape)
    if truth.ranked() is not None:
        raise ValueError("prior_visits needs an env with a fixed table of contexts")
    table = checks.array("prior_visits", visits, **dict(zip(truth.axes, shape, strict=True)))
    checks.number("every entry of prior_visits", table.min(), 0)
    return table
