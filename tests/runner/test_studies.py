"""Many environments, names and grids."""

import jax
import numpy as np
import pytest
import xarray as xr

import hybrid_jax as hj
from tests.runner.jobs import tiny_run
from tests.runner.test_resume import stopped_after

ORACLE = hj.LinUCB(beta=1.0)
FIRST, SECOND = (hj.LinearBandit([[[1.0], [-0.5]], [[0.1], [0.2]]], [x]) for x in (0.01, -0.3))
SMALL = {"n_offline": [0, 20], "n_online": 200, "trials": 3}


def test_noise_is_independent_between_environments_and_shared_between_methods():
    result = hj.run([FIRST, FIRST], {"one": ORACLE, "twin": ORACLE}, n_online=200, trials=400)
    assert result["regret"].dims == ("env", "oracle", "behavior", "n_offline", "trial", "episode")
    assert result["env"].values.tolist() == [0, 1]
    final = result["regret"].sel(episode=200).squeeze()
    np.testing.assert_array_equal(final.sel(oracle="one"), final.sel(oracle="twin"))
    assert abs(np.corrcoef(final.sel(oracle="one"))[0, 1]) < 0.15


@pytest.mark.slow
def test_each_environment_is_played_with_its_documented_key_and_its_own_log():
    envs = {"first": FIRST, "second": SECOND}
    result = hj.run(envs, ORACLE, log_env={"second": FIRST, "first": SECOND}, seed=5, **SMALL)
    alone = hj.run(FIRST, ORACLE, log_env=SECOND, seed=5, **SMALL)
    xr.testing.assert_equal(result.sel(env="first", drop=True), alone)
    key = jax.random.fold_in(jax.random.fold_in(jax.random.key(5), np.uint32(2**32 - 1)), 2)
    trial = hj.simulate(SECOND, ORACLE, key, n_online=200, n_offline=20, log_env=FIRST)
    found = result["regret"].sel(env="second", n_offline=20, trial=2, episode=200).item()
    assert found == pytest.approx(float(trial.regret[-1]), rel=1e-5)


@pytest.mark.slow
def test_environments_of_one_shape_are_traced_together():
    traces = []

    class Watched(hj.Wrapper):
        def update(self, spec, state, trajectory):
            traces.append(spec.n_arms)
            return super().update(spec, state, trajectory)

    envs = [hj.LinearBandit.random(2, 2 + seed % 2, 1, seed=seed) for seed in range(6)]
    hj.run(envs, hj.grid(Watched(ORACLE), beta=[1, 2]), n_online=5)
    assert sorted(traces) == [2, 2, 3, 3], "once to see if the code was edited, and once to run"


@pytest.mark.slow
def test_each_family_gets_its_own_default():
    envs = {"mdp": hj.TabularMDP.paper(), "bandit": FIRST}
    found, alone = (hj.run(each, **SMALL)["regret"] for each in (envs, envs["mdp"]))
    np.testing.assert_allclose(found.sel(env="mdp"), alone, rtol=1e-5)


def test_names_and_grids_label_a_result_that_saves(tmp_path):
    oracles = {"ours": hj.grid(ORACLE, beta=[0.5, 2], ridge=[3]), "plain": ORACLE}
    result = hj.run({0.5: FIRST, 2: SECOND}, oracles, behavior={"even": [0.5, 0.5]}, **SMALL)
    result.to_netcdf(tmp_path / "result.nc")
    result = xr.load_dataset(tmp_path / "result.nc")
    labels = ["ours, beta=0.5, ridge=3", "ours, beta=2, ridge=3", "plain"]
    assert result["oracle"].values.tolist() == labels
    assert result["method"].values.tolist() == ["ours", "ours", "plain"]
    np.testing.assert_array_equal(result["beta"], [0.5, 2, np.nan])
    assert (result["env"].values.tolist(), result["behavior"].item()) == ([0.5, 2], "even")
    alone = hj.run(FIRST, hj.LinUCB(beta=2, ridge=3), behavior=[0.5, 0.5], **SMALL)
    np.testing.assert_array_equal(result["regret"][0, 1], alone["regret"][0])


@pytest.mark.slow
def test_a_study_resumes(tmp_path, begun_at):
    study = {"env": {"a": FIRST, "b": SECOND}, "oracle": hj.grid(ORACLE, beta=[1, 2])}
    study |= {"n_online": 5000}
    with stopped_after(52):
        tiny_run(resume=tmp_path, **study)
    begun_at.clear()
    resumed = tiny_run(resume=tmp_path, **study)
    assert max(begun_at) > 0
    xr.testing.assert_identical(resumed, tiny_run(**study))
    with pytest.raises(ValueError, match=r"env\[0\].theta has other entries"):
        tiny_run(resume=tmp_path, **study | {"env": {"b": SECOND, "a": FIRST}})


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: hj.run([]), "env is an empty list"),
        (lambda: hj.run([FIRST, None]), "each env must be an Environment"),
        (lambda: hj.run(FIRST, {}), "oracle is an empty dict"),
        (lambda: hj.run(FIRST, {1: ORACLE, "1": ORACLE}), "print alike"),
        (lambda: hj.run({"a": FIRST, "b": hj.TabularMDP.paper()}, ORACLE), "fit the env 'b'"),
        (lambda: hj.run([FIRST, SECOND], log_env=[FIRST]), "one for each"),
        (lambda: hj.run([FIRST], metrics={"env": len}), "cannot have the name 'env'"),
        (lambda: hj.grid(ORACLE), "needs a setting"),
        (lambda: hj.grid(ORACLE, beta=1), "list of numbers"),
        (lambda: hj.grid(ORACLE, beta=[1, 1.0]), "twice"),
        (lambda: hj.grid(ORACLE, beta=[]), "between 1 and"),
        (lambda: hj.grid(hj.Delayed(ORACLE), bta=[1]), "Did you mean 'beta'"),
    ],
)
def test_mistakes(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()
