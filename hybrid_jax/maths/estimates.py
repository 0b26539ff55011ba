"""Means over trials, with their 95% intervals."""

from typing import NamedTuple

import numpy as np
import xarray as xr
from jaxtyping import Float
from numpy.typing import ArrayLike
from scipy.special import stdtrit

from hybrid_jax.maths.arrays import Array

LEVEL = 0.95


class Estimate(NamedTuple):
    mean: Array
    low: Array
    high: Array


def estimate(samples: ArrayLike) -> Estimate:
    """The mean along the first axis, with Student's interval. One trial's interval is everything.

    >>> np.round(estimate([1, 2, 3]), 2)
    array([ 2.  , -0.48,  4.48])
    """
    values = np.asarray(samples, "float64")
    count, mean = len(values), values.mean(axis=0)
    if count == 1:
        return Estimate(mean, mean - np.inf, mean + np.inf)
    margin = stdtrit(count - 1, (1 + LEVEL) / 2) * values.std(axis=0, ddof=1) / np.sqrt(count)
    return Estimate(mean, mean - margin, mean + margin)


def mean_over_episodes(values: xr.DataArray) -> xr.DataArray:
    """The running mean at the last checkpoint, with straight lines between checkpoints."""
    episodes = values["episode"].values
    return values.astype("float64").integrate("episode") / (episodes[-1] - episodes[0])


def log_slope(sizes: ArrayLike, samples: Float[np.ndarray, "trials sizes"]) -> Estimate:
    """The least-squares slope of log(mean) against log(size).

    The interval comes from each trial's first-order effect on the slope, so it allows for trials
    that share their draws across sizes. A mean of 0 leaves the slope unknown.

    >>> round(float(log_slope([1, 4, 16], np.array([[4.0, 2.0, 1.0]])).mean), 6)
    -0.5
    """
    centred = np.log(sizes) - np.log(sizes).mean()
    means = samples.mean(axis=0, dtype="float64")
    if not (means > 0).all():
        return Estimate(np.nan, -np.inf, np.inf)
    return estimate((np.log(means) + samples / means - 1) @ centred / (centred @ centred))
