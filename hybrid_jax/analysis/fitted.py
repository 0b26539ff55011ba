"""A simulator fitted to a real log."""

from typing import Any

import numpy as np
from jaxtyping import Int

from hybrid_jax.core import checks
from hybrid_jax.data.log import BanditLog, EpisodicLog
from hybrid_jax.families.linear.environments.disjoint import DisjointBandit
from hybrid_jax.families.linear.fitted import BanditPosterior
from hybrid_jax.families.tabular.environments.mdp import MAX_HORIZON, TabularMDP
from hybrid_jax.families.tabular.fitted import MDPPosterior, terminal_states


def fit_model(
    log: BanditLog | EpisodicLog,
    *,
    horizon: int | None = None,
    seed: int = 0,
    sample: bool = False,
    max_contexts: int = 1000,
    stationary: bool = True,
) -> DisjointBandit | TabularMDP:
    """An environment that behaves like the world of a log, for `run` and `design_behavior`.

    Arms, states and actions are numbered in the order of the log's labels. The noise is uniform,
    with the variance of the residuals.

    Args:
        log: From `read_log`.
        horizon: The steps in an episode. By default, those of the log's longest.
        seed: Picks the contexts, and the draw.
        sample: Draw a model from the posterior, rather than return its centre. Draws with
            different seeds differ as far as the log leaves the world open.
        max_contexts: A bandit's contexts are those of at most this many random rows.
        stationary: Whether an MDP is the same at every step.

    >>> log = BanditLog.from_arrays(None, ["a", "b"] * 500, [1.0, 3.0, 2.0, 4.0] * 250)
    >>> fit_model(log).means[0].round(2)
    array([1.5, 3.5])
    """
    horizon = checked_horizon(as_log(log), horizon)
    sample, stationary = checks.flag("sample", sample), checks.flag("stationary", stationary)
    max_contexts = checks.integer("max_contexts", max_contexts, 1)
    random = np.random.default_rng(checks.integer("seed", seed))
    posterior: BanditPosterior | MDPPosterior
    if isinstance(log, BanditLog):
        checks.shape(max_contexts=min(max_contexts, len(log)), arms=len(log.arms))
        posterior = BanditPosterior(log, log.features(some_rows(len(log), max_contexts, random)))
    else:
        posterior = MDPPosterior(log, horizon, stationary, terminal_states(log))
    return posterior.draw(random) if sample else posterior.central()


def as_log(log: Any) -> BanditLog | EpisodicLog:
    if not isinstance(log, BanditLog | EpisodicLog):
        raise TypeError(f"log must come from read_log(...), not be a {type(log).__name__}")
    if len(log) == 0:
        raise ValueError("log has no rows")
    if (largest := abs(log.rewards).max()) > 1e100:
        raise ValueError(f"log has a reward of size {largest:g}, too large to square: rescale it")
    return log


def checked_horizon(log: BanditLog | EpisodicLog, horizon: int | None) -> int:
    if isinstance(log, BanditLog):
        if horizon is not None:
            raise ValueError("horizon is for episodic logs, and this log holds single decisions")
        return 1
    horizon = int(log.steps.max()) + 1 if horizon is None else horizon
    return checks.integer("horizon", horizon, int(log.steps.min()) + 1, MAX_HORIZON)


def some_rows(n_rows: int, most: float, random: np.random.Generator) -> Int[np.ndarray, " rows"]:
    """Every row number, or a random `most` of them, in order."""
    if n_rows <= most:
        return np.arange(n_rows)
    return np.sort(random.choice(n_rows, int(most), replace=False))
