"""Means over trials, with their 95% intervals."""

from typing import NamedTuple

import numpy as np
import xarray as xr
from jaxtyping import Float
from numpy.typing import ArrayLike
from scipy.special import stdtr, stdtrit

from hybrid_jax.maths.arrays import Array

LEVEL = 0.95


class MeanInterval(NamedTuple):
    mean: Array
    low: Array
    high: Array


def mean_interval(samples: ArrayLike, level: float = LEVEL) -> MeanInterval:
    """The mean along the first axis, with Student's interval. One trial's interval is everything.

    >>> np.round(mean_interval([1, 2, 3]), 2)
    array([ 2.  , -0.48,  4.48])
    """
    values = np.asarray(samples, "float64")
    count, mean = len(values), values.mean(axis=0)
    if count == 1:
        return MeanInterval(mean, mean - np.inf, mean + np.inf)
    margin = stdtrit(count - 1, (1 + level) / 2) * values.std(axis=0, ddof=1) / np.sqrt(count)
    return MeanInterval(mean, mean - margin, mean + margin)


def student_p_value(samples: Float[np.ndarray, "count *tests"]) -> Float[np.ndarray, "*tests"]:
    """Of Student's two-sided test that the mean along the first axis is 0."""
    mean, error = abs(samples.mean(axis=0)), samples.std(axis=0, ddof=1) / np.sqrt(len(samples))
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(mean > 0, 2 * stdtr(len(samples) - 1, -mean / error), 1.0)


def holm(p_values: Float[np.ndarray, " tests"]) -> Float[np.ndarray, " tests"]:
    """Adjusted so that, however the tests depend on each other, the probability that any true null
    falls below a level is at most that level.

    >>> holm(np.array([0.04, 0.01, 0.03]))
    array([0.06, 0.03, 0.06])
    """
    order = np.argsort(p_values)
    adjusted = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1))
    return adjusted.clip(max=1)[np.argsort(order)]


def mean_over_episodes(values: xr.DataArray) -> xr.DataArray:
    """The running mean at the last checkpoint, with straight lines between checkpoints."""
    episodes = values["episode"].values
    return values.astype("float64").integrate("episode") / (episodes[-1] - episodes[0])


def log_slope(sizes: ArrayLike, samples: Float[np.ndarray, "trials sizes"]) -> MeanInterval:
    """The least-squares slope of log(mean) against log(size).

    The interval comes from each trial's first-order effect on the slope, so it allows for trials
    that share their draws across sizes. A mean of 0 leaves the slope unknown.

    >>> round(float(log_slope([1, 4, 16], np.array([[4.0, 2.0, 1.0]])).mean), 6)
    -0.5
    """
    centred = np.log(sizes) - np.log(sizes).mean()
    means = samples.mean(axis=0, dtype="float64")
    if not (means > 0).all():
        return MeanInterval(np.nan, -np.inf, np.inf)
    return mean_interval((np.log(means) + samples / means - 1) @ centred / (centred @ centred))
