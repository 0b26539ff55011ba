"""The behavior whose log is worth the most."""

from typing import Any

import numpy as np

from hybrid_jax.analysis.design.search import Problem, optimise
from hybrid_jax.behaviors.ranked import RankTable
from hybrid_jax.behaviors.table import ProbabilityTable
from hybrid_jax.core import checks
from hybrid_jax.core.choices import Table, choices
from hybrid_jax.core.protocols import Environment, Oracle
from hybrid_jax.core.spec import MAX_COUNT, LinearTruth
from hybrid_jax.families.tabular.truth import Truth, action_values, losses, occupancy
from hybrid_jax.runner.settings import as_environment, as_oracle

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
    prior_visits: Any = None,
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
    truth, oracle = as_environment("env", env).truth(), as_oracle(env, oracle)
    _check_size(truth)
    n_offline = checks.integer("n_offline", n_offline, 0, MAX_COUNT)
    n_online = checks.integer("n_online", n_online, 0, MAX_COUNT)
    if isinstance(objective, str):
        weight = WEIGHTS[checks.choice("objective", objective, WEIGHTS)]
    else:
        weight = checks.number("objective", objective, 0, 1)
    allowance, prior = _allowance(truth, min_reward), _prior_visits(truth, prior_visits)
    steps = checks.integer("steps", steps, 1, MAX_STEPS)

    by_rank = isinstance(truth, LinearTruth) and truth.sampled
    truth = _best_first(truth) if isinstance(truth, LinearTruth) and by_rank else truth
    loss = losses(truth)
    visits = np.zeros_like(loss)
    if loss.any():
        model = choices(truth, env.spec, oracle)
        allowance = min(allowance / loss.max(), float(loss.size))
        best = occupancy(truth, model.optimal)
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
    entries = action_values(truth).size
    if isinstance(truth, LinearTruth):
        _, columns, d = truth.features.shape
        models = truth.means.shape[1] // columns
        work, table, cost = (entries + models * d) * d**2, "contexts × arms", "features²"
    else:
        work, table, cost = entries * len(truth.start), "horizon × states × actions", "states"
    if entries > MAX_ENTRIES or work > MAX_WORK:
        raise ValueError(
            f"env is too large to design for: {table} is {entries:,} (the limit is "
            f"{MAX_ENTRIES:,}), and with the factor of {cost} the work is {work:,} (the limit is "
            f"{MAX_WORK:,})"
        )


def _allowance(truth: Truth, min_reward: Any) -> float:
    """The most that a logged episode may lose against the optimal policy."""
    if min_reward is None:
        return np.inf
    floor = checks.number("min_reward", min_reward)
    values = action_values(truth).max(axis=-1)
    best = values.mean() if isinstance(truth, LinearTruth) else truth.start @ values[0]
    rounding = 1e-12 * abs(values).max()
    if floor > best + rounding:
        raise ValueError(
            f"min_reward must be at most {best:.12g}, which the optimal policy earns in an "
            f"episode, not {floor:.12g}"
        )
    return max(best - floor - rounding, 0.0)


def _prior_visits(truth: Truth, visits: Any) -> Table:
    shape = action_values(truth).shape
    if visits is None:
        return np.zeros(shape)
    if isinstance(truth, LinearTruth) and truth.sampled:
        raise ValueError("prior_visits needs an env with a fixed table of contexts")
    axes = ("contexts", "arms") if isinstance(truth, LinearTruth) else ("H", "S", "A")
    visits = checks.array("prior_visits", visits, **dict(zip(axes, shape, strict=True)))
    checks.number("every entry of prior_visits", visits.min(), 0)
    return visits


def _best_first(truth: LinearTruth) -> LinearTruth:
    order = np.argsort(-truth.means, kind="stable")
    return truth._replace(
        features=np.take_along_axis(truth.features, order[..., None], axis=1),
        means=np.take_along_axis(truth.means, order, axis=1),
    )
