"""Choosing a setting on some trials, to report it on the others."""

import numpy as np
import xarray as xr

from hybrid_jax.analysis.comparison.scores import final_scores
from hybrid_jax.core import checks
from hybrid_jax.runner.names import METHOD
from hybrid_jax.runner.settings import ENV


def best_setting(
    result: xr.Dataset,
    metric: str = "regret",
    *,
    trials: int | None = None,
    episode: int | None = None,
    maximise: bool = False,
) -> xr.Dataset:
    """Each `grid` at its best setting, on the trials that played no part in choosing it.

    The best of many settings is partly just lucky, so its own trials flatter it. One setting is
    chosen for each behavior and log size, and serves all environments.

    Args:
        result: What `run` returned. If it has no `grid`, its oracles are taken as one.
        metric: What to choose by.
        trials: How many of the first trials choose. By default half.
        episode: The checkpoint to choose at. By default the last.
        maximise: Whether more is better, as it may be for a metric of your own.

    Returns:
        A result over the other trials, with one oracle for each method. The coordinate `chosen`
        names what won, and each setting's coordinate holds its value.

    >>> import hybrid_jax as hj
    >>> env = hj.LinearBandit([[[0.5], [1.0]]], theta=[1.0], noise=0)
    >>> result = hj.run(env, hj.grid(hj.EpsilonGreedy(hj.LinUCB(beta=0)), epsilon=[0.5, 0.1]))
    >>> best = best_setting(result)
    >>> best["epsilon"].item(), best["trial"].values.tolist()
    (0.1, [5, 6, 7, 8, 9])
    """
    scores = final_scores(result, metric, episode)
    if (count := scores.sizes.get("trial", 1)) < 2:
        raise ValueError("result must have at least two trials: one to choose, and one to report")
    trials = count // 2 if trials is None else checks.integer("trials", trials, 1, count - 1)
    means = scores.isel(trial=slice(trials)).mean([x for x in (ENV, "trial") if x in scores.dims])
    losses = (-means if checks.flag("maximise", maximise) else means).reset_coords(drop=True)

    methods = result[METHOD].values if METHOD in result.coords else np.full(len(losses), "best")
    names = list(dict.fromkeys(methods.tolist()))
    belongs = xr.DataArray(np.equal.outer(names, methods), dims=("winner", "oracle"))
    places = losses.where(belongs).argmin("oracle").transpose("winner", ...)
    best = result.isel(trial=slice(trials, None)).isel(oracle=places)
    best = best.drop_vars(METHOD, errors="ignore").rename(oracle="chosen").rename(winner="oracle")
    order = ["oracle", *(dim for dim in result[metric].dims if dim not in (ENV, "oracle"))]
    return best.assign_coords(oracle=names).transpose(ENV, *order, ..., missing_dims="ignore")
