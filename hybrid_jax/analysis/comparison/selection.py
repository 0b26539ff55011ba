"""Choosing a setting on some trials, to report it on the others."""

import re

import numpy as np
import xarray as xr

from hybrid_jax.analysis.comparison.scores import as_result, final_scores, main_metric
from hybrid_jax.runner.dataset import BETTER
from hybrid_jax.runner.grids import METHOD
from hybrid_jax.runner.settings import ENV, LOG_ENV
from hybrid_jax.support import checks


def best_setting(
    result: xr.Dataset,
    metric: str | None = None,
    *,
    trials: int | None = None,
    episode: int | None = None,
    maximise: bool | None = None,
) -> xr.Dataset:
    """Each `grid` at its best setting, on the trials that played no part in choosing it.

    The best of many settings is partly just lucky, so its own trials flatter it. One setting is
    chosen for each behavior, log size and `log_env`, and serves all environments.

    Args:
        result: What `run` returned. If it has no `grid`, oracles are of one method if their labels
            differ only in settings, as do "LinUCB(beta=1)" and "LinUCB(beta=2)", or are numbers.
        metric: What to choose by. By default "regret", or "value" if the result has no regret.
        trials: How many of the first trials choose. By default half.
        episode: The checkpoint to choose at. By default the last.
        maximise: Whether more is better. By default it is for "value" and "reward" alone.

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
    if "chosen" in (result := as_result(result)).coords:
        raise ValueError("result has been through best_setting already: pass what run returned")
    scores = final_scores(result, metric := main_metric(result, metric), episode)
    maximise = result[metric].attrs.get(BETTER) == "higher" if maximise is None else maximise
    if (count := scores.sizes.get("trial", 1)) < 2:
        raise ValueError("result must have at least two trials: one to choose, and one to report")
    trials = count // 2 if trials is None else checks.integer("trials", trials, 1, count - 1)
    means = scores.isel(trial=slice(trials)).mean([x for x in (ENV, "trial") if x in scores.dims])
    losses = (-means if checks.flag("maximise", maximise) else means).reset_coords(drop=True)

    methods = (
        result[METHOD].values if METHOD in result.coords else _methods(result["oracle"].values)
    )
    names = list(dict.fromkeys(methods.tolist()))
    belongs = xr.DataArray(np.equal.outer(names, methods), dims=("winner", "oracle"))
    places = losses.where(belongs).argmin("oracle").transpose("winner", ...)
    best = result.isel(trial=slice(trials, None)).isel(oracle=places)
    best = best.drop_vars(METHOD, errors="ignore").rename(oracle="chosen").rename(winner="oracle")
    order = ["oracle", *(dim for dim in result[metric].dims if dim not in (ENV, LOG_ENV, "oracle"))]
    return best.assign_coords(oracle=names).transpose(
        ENV, LOG_ENV, *order, ..., missing_dims="ignore"
    )


def _methods(labels: np.ndarray) -> np.ndarray:
    """
    >>> _methods(np.array(["LinUCB(beta=1)", "LinUCB()", "ours, beta=1", "ours (fast)"])).tolist()
    ['LinUCB', 'LinUCB', 'ours', 'ours (fast)']
    """
    if np.issubdtype(labels.dtype, np.number):
        return np.full(len(labels), "best")
    return np.array([re.split(r"(?:\b\(|, )\w+=|\(\)$", str(label))[0] for label in labels])
