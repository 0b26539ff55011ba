"""A simulator fitted to a real log."""

from collections.abc import Callable
from typing import Any

import numpy as np

from hybrid_jax.choosing.bandits import change_notice, choose_model
from hybrid_jax.choosing.markov import is_stationary
from hybrid_jax.core.environment import Environment
from hybrid_jax.core.truth import Posterior
from hybrid_jax.data.bandit_log import BanditLog
from hybrid_jax.data.episodic_log import EpisodicLog
from hybrid_jax.data.log import Log, as_log
from hybrid_jax.families.linear.posterior import BanditPosterior
from hybrid_jax.families.tabular.posterior import MDPPosterior
from hybrid_jax.support import checks
from hybrid_jax.support.warn import warn


def _of_decisions(log: BanditLog, **options: Any) -> Posterior:
    if log.arm_table is not None:
        raise ValueError(
            "fit_model has no environment for arms whose values change from row to row: read the "
            "log without them, or use the forecast of hj.audit, which keeps them"
        )
    if len(rows := choose_model(log).rows) < len(log):
        warn(f"{change_notice(log, len(rows))}. The model is of those rows alone")
        log = log.take(np.sort(rows))
    return BanditPosterior.of(log, **options)


def _of_episodes(log: EpisodicLog, horizon: int, stationary: bool | None, **_: Any) -> Posterior:
    stationary = is_stationary(log, horizon) if stationary is None else stationary
    return MDPPosterior.of(log, horizon, stationary)


#: What models each kind of log.
POSTERIORS: dict[str, Callable[..., Posterior]] = {
    "bandit": _of_decisions,
    "episodic": _of_episodes,
}


def fit_model(
    log: Log,
    *,
    horizon: int | None = None,
    seed: int = 0,
    sample: bool = False,
    max_contexts: int = 1000,
    stationary: bool | None = None,
) -> Environment:
    """A simulator of the environment that made a log, for `run` and `design_behavior`.

    Arms, states and actions are numbered in the order of the log's labels. The noise is uniform,
    with the variance of the residuals.

    Args:
        log: From `read_log`.
        horizon: The steps in an episode. By default, those of the log's longest.
        seed: Picks the contexts, and the draw.
        sample: Draw a model from the posterior, rather than return its centre. Draws with
            different seeds differ as far as the log leaves the environment open.
        max_contexts: A bandit's contexts are those of at most this many random rows.
        stationary: Whether an MDP is the same at every step. By default a test decides.

    Returns:
        A `DisjointBandit` for a log of decisions, and a `TabularMDP` for one of episodes.

    >>> import hybrid_jax as hj
    >>> log = hj.BanditLog.from_arrays(None, ["a", "b"] * 500, [1.0, 3.0, 2.0, 4.0] * 250)
    >>> fit_model(log).means[0].round(2)
    array([1.5, 3.5])
    """
    horizon = as_fittable(log).checked_horizon(horizon)
    sample = checks.flag("sample", sample)
    stationary = None if stationary is None else checks.flag("stationary", stationary)
    max_contexts = checks.integer("max_contexts", max_contexts, 1)
    random = np.random.default_rng(checks.integer("seed", seed))
    posterior = POSTERIORS[log.kind](
        log, random=random, max_contexts=max_contexts, horizon=horizon, stationary=stationary
    )
    return posterior.draw(random) if sample else posterior.central()


def as_fittable(log: object) -> Log:
    if len(log := as_log(log)) == 0:
        raise ValueError("log has no rows")
    if log.kind not in POSTERIORS:
        raise TypeError(
            f"log is a {type(log).__name__}, and no model with error bounds is fitted to vector "
            "observations: learn from it with hj.Learner.from_log(log), or pass it to hj.run as "
            "the behavior"
        )
    if (largest := abs(log.rewards).max()) > 1e100:
        raise ValueError(f"log has a reward of size {largest:g}, too large to square: rescale it")
    return log
