"""Online regret with and without the log, simulated on models drawn from the fit.

The models come from the posterior, so the real log could have come from any of them. Every trial
"with log" can therefore start from that one log, as a live learner would.
"""

import numpy as np
import xarray as xr

from hybrid_jax.auditing.findings import FORECAST_RANGE, STARTS, Forecast, Range
from hybrid_jax.auditing.fit.case import Case

N_CHECKPOINTS = 50


def forecast(
    case: Case, trials: int, n_online: int, random: np.random.Generator, progress: bool | None
) -> Forecast:
    marks = np.unique(np.round(n_online * np.linspace(0, 1, N_CHECKPOINTS + 1) ** 1.5).astype(int))
    values = case.regrets(trials, marks, random, progress)
    coords = {"start": list(STARTS), "trial": np.arange(trials), "episode": marks}
    without_log, with_log = (Range.of_draws(x, FORECAST_RANGE) for x in values[..., -1])
    regret = xr.DataArray(values, coords, list(coords), "regret")
    return Forecast(n_online, with_log, without_log, regret)
