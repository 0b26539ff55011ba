"""One number for each trial of a result."""

import numpy as np
import xarray as xr

from hybrid_jax.runner.dataset import along_oracle
from hybrid_jax.runner.settings import DIMS, ENV, LOG_ENV
from hybrid_jax.support import checks


def as_result(result: object) -> xr.Dataset:
    if isinstance(result, xr.DataArray) and result.name:
        result = result.to_dataset()
    if not isinstance(result, xr.Dataset):
        raise TypeError(f"result must be the Dataset from run, not {checks.kind_of(result)}")
    return along_oracle(result)


def main_metric(result: xr.Dataset, metric: str | None) -> str:
    """The one that was named, or else the regret, or the value where V* is unknown."""
    usual = "value" if "value" in result and "regret" not in result else "regret"
    return usual if metric is None else metric


def final_scores(result: xr.Dataset, metric: str, episode: int | None) -> xr.DataArray:
    """A variable at one checkpoint, by default the last, in float64."""
    values = result[checks.choice("metric", metric, list(map(str, result.data_vars)))]
    for dim in set(values.dims) - {ENV, LOG_ENV, *DIMS}:
        raise ValueError(f"{metric} must be one number for each trial: select along {dim}")
    if "oracle" not in values.dims:
        raise ValueError(f"{metric} must keep its oracle dimension")
    if values.size == 0:
        raise ValueError(f"result is empty: its sizes are {dict(values.sizes)}")
    checkpoints = np.atleast_1d(values["episode"]).tolist() if "episode" in values.coords else []
    if episode is not None and checks.integer("episode", episode) not in checkpoints:
        nearest = sorted(checkpoints, key=lambda each: abs(each - episode))[:2]
        raise ValueError(f"episode {episode} is not a checkpoint: the nearest are {nearest}")
    if "episode" in values.dims:
        values = values.sel(episode=max(checkpoints) if episode is None else episode)
    if not np.isfinite(values).all():
        raise ValueError(f"{metric} has missing values, as runs of other sizes leave when joined")
    return values.astype("float64")
