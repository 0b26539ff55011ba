"""What a run in a `StepEnvironment` records, and what can be drawn from it."""

import jax
import numpy as np
import pytest
import xarray as xr

import hybrid_jax as hj
from tests.families.neural.toys import Corridor, Hasty

ORACLES = {"hasty": Hasty(), "again": Hasty()}
SIZES = {"n_offline": [0, 2], "n_online": 5, "trials": 2, "behavior": hj.Demonstrator()}


@pytest.fixture(scope="module")
def result():
    logs = {0.0: Corridor(), 1.0: Corridor(cost=2.0)}
    return hj.run(Corridor(), ORACLES, log_env=logs, **SIZES)


def lines(figure):
    return [[line.get_xydata().tolist() for line in axes.lines] for axes in figure.axes]


def test_value_reward_and_steps_are_those_worked_out_on_paper(result):
    assert list(result.data_vars) == ["reward", "steps", "value"]
    assert result["value"].dims[0] == "log_env"
    late = result.sel(log_env=0, n_offline=2).isel(oracle=0, behavior=0, trial=0)
    assert late["value"].values.tolist() == [-5, -5, -5, -3, -3, -3]
    assert late["steps"].values.tolist() == [0, 5, 10, 15, 18, 21]
    assert (late["reward"] == -late["steps"]).all()
    assert (result["value"].sel(log_env=1, n_offline=2) == -3).all()


def test_each_log_env_has_its_own_panel(result):
    figure = hj.plot(result)
    assert [axes.get_title() for axes in figure.axes] == ["log_env = 0"] * 2 + ["log_env = 1"] * 2


def test_steps_on_the_x_axis(result):
    figure = hj.plot(result.sel(log_env=1, oracle="hasty"), x="steps", metric="value")
    logged, unlogged = (dict(map(tuple, line)) for line in lines(figure)[0])
    assert (max(logged), max(unlogged), figure.axes[0].get_xlabel()) == (15, 21, "online steps")
    assert np.interp(12.5, *zip(*unlogged.items(), strict=True)) == pytest.approx(-4)


def test_a_dimension_on_the_x_axis(result):
    one = result.sel(oracle="hasty")["steps"]
    assert lines(hj.plot(one.sel(log_env=1), x="n_offline")) == [[[[0, 21], [2, 15]]]]
    assert lines(hj.plot(one, x="log_env")) == [[[[0, 21], [1, 15]], [[0, 21], [1, 21]]]]
    drivers = one.sel(log_env=1).isel(behavior=[0, 0]).assign_coords(behavior=["a", "b"])
    assert [x.get_text() for x in hj.plot(drivers, x="n_offline").legends[0].texts] == ["a", "b"]
    with pytest.raises(ValueError, match="x must be one of"):
        hj.plot(result, x="stpes")


def test_a_grid_on_the_x_axis_beside_a_level_line(result):
    one = result.sel(log_env=0, n_offline=2)[["value"]].isel(oracle=[0, 0, 0, 0, 0])
    one = one.assign_coords(
        oracle=list("abcde"),
        method=("oracle", ["ours"] * 4 + ["theirs"]),
        beta=("oracle", [2, 1, 2, 1, np.nan]),
        ridge=("oracle", [1, 1, 9, 9, np.nan]),
    )
    one["value"] = one["value"] + xr.DataArray([13.0, 23, 33, 43, 53], dims="oracle")
    figure = hj.plot(one, x="beta")
    assert lines(figure) == [[[[1, 20], [2, 10]], [[1, 40], [2, 30]], [[1, 50], [2, 50]]]]
    labels = [text.get_text() for text in figure.legends[0].texts]
    assert labels == ["ours, ridge = 1", "ours, ridge = 9", "theirs"]


def test_compare_and_best_setting_keep_log_envs_apart_and_prefer_more_value(result):
    gain = xr.DataArray([[0.0, 1], [0, -2]], dims=("log_env", "oracle"))
    result = result.assign(value=result["value"].copy(data=result["value"] + gain))
    table = hj.compare(result)
    assert table["log_env"].tolist() == ["no log", 0, 1]
    assert table["difference"].tolist() == [1, 1, -2]
    best = hj.best_setting(result.assign_coords(oracle=[10, 20]).sel(n_offline=2))
    assert best["chosen"].values.ravel().tolist() == [20, 10]


@pytest.mark.slow
def test_log_envs_share_their_noise():
    env = hj.LinearBandit.random(3, 4, 2)
    sizes = {"n_offline": 20, "n_online": 50, "trials": 3}
    swept = hj.run(env, hj.LinUCB(beta=1), log_env=[env, env.replace(theta=-env.theta)], **sizes)
    alone = hj.run(env, hj.LinUCB(beta=1), log_env=env.replace(theta=-env.theta), **sizes)
    np.testing.assert_array_equal(swept["regret"].sel(log_env=1), alone["regret"])
    assert (swept["regret"].sel(log_env=0) != alone["regret"]).any()


class Solved(Corridor):
    optimal_value = -3.0


class Underrated(Corridor):
    optimal_value = -9.0


@pytest.mark.slow
def test_regret_and_gap_come_with_the_optimal_value():
    result = hj.run(Solved(), Hasty(), n_online=4, trials=1).squeeze()
    assert result["regret"].values.tolist() == [0, 2, 4, 6, 6]
    assert result["gap"].values.tolist() == [2, 2, 2, 0, 0]
    trial = hj.simulate(Solved(), Hasty(), jax.random.key(0), n_online=4)
    assert (trial.regret.tolist(), trial.steps[-1], trial.value) == ([2, 4, 6, 6], 18, -3)
    with pytest.raises(ValueError, match=r"Underrated.optimal_value must be V\*"):
        hj.check_conformance(Underrated(), Hasty())
