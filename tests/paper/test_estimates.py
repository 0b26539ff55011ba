import numpy as np
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from hybrid_jax.maths.estimates import log_slope, mean_interval, mean_over_episodes
from hybrid_jax.paper.sweeps import checkpoints


@given(st.integers(2, 200), st.integers(0, 100))
def test_intervals_are_students(trials, seed):
    samples = np.random.default_rng(seed).exponential(size=(trials, 3))
    wanted = stats.ttest_1samp(samples, 0).confidence_interval(0.95)
    np.testing.assert_allclose(mean_interval(samples), [samples.mean(0), wanted.low, wanted.high])


def test_one_trial_bounds_nothing():
    assert mean_interval([3.0]) == (3, -np.inf, np.inf)


def test_the_running_mean_weighs_checkpoints_by_the_episodes_between_them():
    gap = xr.DataArray([4.0, 2.0, 0.0], {"episode": [0, 1, 10]})
    assert mean_over_episodes(gap) == pytest.approx((1 * 3 + 9 * 1) / 10)


def test_the_slope_is_least_squares_and_its_interval_covers_the_truth():
    random, sizes, covered = np.random.default_rng(0), np.array([10, 40, 160, 640]), []
    for _ in range(1000):
        shared = random.gamma(4, size=(100, 1))
        samples = (shared + random.gamma(2, size=(100, 4))) / np.sqrt(sizes)
        slope = log_slope(sizes, samples)
        covered.append(slope.low < -0.5 < slope.high)
    fitted = stats.linregress(np.log(sizes), np.log(samples.mean(0))).slope
    assert slope.mean == pytest.approx(fitted)
    assert np.mean(covered) == pytest.approx(0.95, abs=0.025)


def test_a_mean_of_zero_leaves_the_slope_unknown():
    assert log_slope([1, 2], np.array([[0.0, 1.0]]))[1:] == (-np.inf, np.inf)


@given(st.integers(1, 10**9))
def test_checkpoints_are_few_and_span_the_run(n_online):
    episodes = checkpoints(n_online)
    assert (episodes[0], episodes[-1]) == (0, n_online)
    assert (np.diff(episodes) > 0).all()
    assert len(episodes) < 130
