"""Paired differences between oracles."""

import numpy as np
import xarray as xr

from hybrid_jax.analysis.comparison.export import Comparison
from hybrid_jax.analysis.comparison.scores import as_result, final_scores, main_metric
from hybrid_jax.maths.estimates import holm, mean_interval, student_p_value
from hybrid_jax.runner.grids import METHOD
from hybrid_jax.runner.settings import ENV, LOG_ENV
from hybrid_jax.support import checks


def compare(
    result: xr.Dataset,
    metric: str | None = None,
    against: object = None,
    *,
    episode: int | None = None,
    confidence: float = 0.95,
) -> Comparison:
    """Each oracle's mean less that of one of them, with Student's paired interval and test.

    The unit is the trial or, if there are several environments, the environment, whose trials are
    averaged. A finding is then about instances of that kind, and not just about these.

    Args:
        result: What `run` or `best_setting` returned, or a selection from it.
        metric: A variable of the result. By default "regret", or "value" if it has no regret.
        against: The name of the oracle to compare with. By default the first.
        episode: The checkpoint. By default the last.
        confidence: The level of each interval by itself.

    Returns:
        A pandas DataFrame with `oracle`, `difference`, `lower`, `upper` and `p_adjusted`, which is
        two-sided and adjusted over all rows by Holm's method. `log_env`, `behavior` and
        `n_offline` are columns too where they vary. Its `to_latex` and `to_markdown` escape the
        names, and its `attrs` say what was compared.

    >>> import hybrid_jax as hj
    >>> env = hj.LinearBandit([[[0.5], [1.0]]], theta=[1.0], noise=0)
    >>> greedy = hj.LinUCB(beta=0)
    >>> result = hj.run(env, {"greedy": greedy, "late": hj.Delayed(greedy, 3)}, trials=2)
    >>> compare(result, against="greedy")
      oracle  difference  lower  upper  p_adjusted
    0   late         1.5    1.5    1.5         0.0
    """
    confidence = checks.confidence(confidence)
    metric = main_metric(result := as_result(result), metric)
    scores = final_scores(result, metric, episode)
    unit = ENV if scores.sizes.get(ENV, 1) > 1 else "trial"
    scores = scores.mean([dim for dim in (ENV, "trial") if dim != unit and dim in scores.dims])
    if scores.sizes.get(unit, 1) < 2:
        raise ValueError("result must have at least two trials, or two environments")
    if METHOD in scores.coords and str(against) in set(scores[METHOD].values) - {
        *scores["oracle"].values
    }:
        raise ValueError(f"{against!r} is a grid: compare hj.best_setting(result) instead")
    place = _place_of(against, scores["oracle"].values.tolist())
    others = scores.isel(oracle=np.arange(scores.sizes["oracle"]) != place)
    differences = (others - scores.isel(oracle=place, drop=True)).transpose(unit, "oracle", ...)

    cells = differences.isel({unit: 0}).to_series().index.to_frame(index=False)
    samples = differences.values.reshape(len(differences), -1)
    columns = zip(("difference", "lower", "upper"), mean_interval(samples, confidence), strict=True)
    table = cells.assign(**dict(columns), p_adjusted=student_p_value(samples))
    logs = [name for name in (LOG_ENV, "behavior") if name in table]
    if "n_offline" in table:  # with no log, all behaviors are one, and so are all log_envs
        table = table[~(table.duplicated(["oracle", "n_offline"]) & (table["n_offline"] == 0))]
        for name in logs:
            varies = table.loc[table["n_offline"] > 0, name].nunique() > 1
            own = table[name].astype(object).where(table["n_offline"] > 0, "no log")
            table = table.assign(**{name: own}) if varies else table.drop(columns=name)
    same = [x for x in (*logs, "n_offline") if x in table and table[x].nunique() == 1]
    table = table.drop(columns=same).assign(p_adjusted=holm(table["p_adjusted"].to_numpy()))
    table = Comparison(table.reset_index(drop=True))
    about = {"metric": metric, "against": scores["oracle"].values.tolist()[place]}
    table.attrs = about | {"unit": unit, "units": len(samples), "confidence": confidence}
    return table


def _place_of(against: object, names: list[object]) -> int:
    if len(names) < 2 or len(set(names)) < len(names):
        raise ValueError(
            f"result must have two oracles or more, each with its own name: {checks.listing(names)}"
        )
    for name in (names[0],) if against is None else (against, repr(against)):
        if name in names:
            return names.index(name)
    hint = checks.suggestion(against, list(map(str, names)))
    raise ValueError(f"against must be one of {checks.listing(names)}, not {against!r}.{hint}")
