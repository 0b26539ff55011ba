"""What `hj.run` promises about its result, its seeds and its compiles."""

import json
import math
import subprocess
import sys
from unittest import mock

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
import xarray as xr

import hybrid_jax as hj
from hybrid_jax.runner import sizing
from tests.runner.counting import Counter, Echo, Idle

LINEAR, TABULAR = hj.LinearBandit.random(3, 4, 2), hj.TabularMDP.random(2, 3, 2)
COMPILED = "/jax/core/compile/backend_compile_duration"


def sweep(**changes):
    settings = {
        "oracle": [hj.LinUCB(beta=1), hj.LinUCB(beta=2)],
        "behavior": [hj.Boltzmann(k) for k in (math.inf, 0, -3)],
        "n_offline": [0, 40],
        "n_online": 60,
        "trials": 4,
    }
    return hj.run(LINEAR, **settings | changes)


def test_the_result_is_labelled_and_survives_netcdf(tmp_path):
    result = sweep(checkpoints=[60, 0, 7], seed=5)
    for name in ("regret", "gap"):
        assert result[name].dims == ("oracle", "behavior", "n_offline", "trial", "episode")
        chex.assert_shape(result[name].values, (2, 3, 2, 4, 3))
        chex.assert_type(result[name].values, np.float32)
    assert result["episode"].values.tolist() == [0, 7, 60]
    assert (result["regret"].sel(episode=0) == 0).all()
    assert (result["regret"].diff("episode") >= 0).all()
    settings = json.loads(result.attrs["settings"])
    assert (settings["seed"], settings["oracles"][1]["beta"]) == (5, 2)
    result.to_netcdf(tmp_path / "result.nc")
    xr.testing.assert_identical(xr.load_dataset(tmp_path / "result.nc"), result)


def test_a_seed_names_one_result():
    xr.testing.assert_identical(sweep(seed=3), sweep(seed=3))
    assert not sweep(seed=3)["regret"].equals(sweep(seed=4)["regret"])


def test_a_cell_depends_on_neither_its_neighbours_nor_the_checkpoints():
    alone = sweep(oracle=hj.LinUCB(beta=2), behavior=hj.Boltzmann(-3), n_offline=40, checkpoints=9)
    xr.testing.assert_equal(sweep().sel(alone.coords), alone)


def test_a_trial_does_not_depend_on_how_many_others_run():
    xr.testing.assert_equal(sweep(trials=3), sweep(trials=54).isel(trial=slice(3)))


@pytest.mark.slow
def test_a_trial_does_not_depend_on_the_size_of_its_batch(monkeypatch):
    padded = sweep(trials=3)
    monkeypatch.setattr(sizing, "IDLE_SECONDS", 0)
    xr.testing.assert_allclose(sweep(trials=3), padded)


@pytest.mark.parametrize(
    ("env", "trials", "n_online", "batch"),
    [
        (LINEAR, 10, 1000, 50),
        (LINEAR, 100, 10**7, 50),
        (LINEAR, 4, 10**6, 2),
        (LINEAR, 1, 10, 1),
        (hj.LinearBandit.paper(), 10, 20_000, 50),
        (hj.TabularMDP.random(100, 16, 4), 2, 2000, 1),
        (hj.LinearBandit.random(20_000, 10, 2), 10, 1000, 5),
    ],
)
def test_padding_is_kept_to_what_costs_less_than_compiling(env, trials, n_online, batch):
    stopped = mock.patch("hybrid_jax.runner.run.execute", side_effect=InterruptedError)
    with stopped as execute, pytest.raises(InterruptedError):
        hj.run(env, n_online=n_online, trials=trials)
    assert execute.call_args.args[1].batches == (batch,)


def test_each_program_of_your_own_is_compiled_once():
    compiled = []

    class Counting(Counter):
        pass

    def listener(event, *_, fun_name=None, **__):
        compiled.extend([fun_name] * (event == COMPILED and "block" in fun_name))

    jax.monitoring.register_event_duration_secs_listener(listener)
    try:
        for size in (3, 30, 120):
            hj.run(Echo(), Counting(), behavior=Idle(), n_offline=size, n_online=size, trials=size)
    finally:
        jax.monitoring.unregister_event_duration_listener(listener)
    assert sorted(compiled) == ["jit(log_block)", "jit(online_block)"]


@pytest.mark.slow
def test_a_table_of_probabilities_is_the_behavior_that_it_spells_out():
    table = np.eye(4)[(LINEAR.features @ LINEAR.theta).argmax(axis=1)]
    result = sweep(behavior=[hj.Boltzmann(math.inf), table, hj.Boltzmann(1e300)])["regret"].values
    np.testing.assert_array_equal(result[:, 0], result[:, 1])
    np.testing.assert_array_equal(result[:, 0], result[:, 2])


@pytest.mark.parametrize(("env", "oracle"), [(LINEAR, hj.LinUCB), (TABULAR, hj.UCBVI)])
def test_other_values_do_not_compile_again(env, oracle):
    def call(beta, k, n_offline, seed, n_online, trials=4):
        sizes = {"n_offline": n_offline, "n_online": n_online, "trials": trials}
        hj.run(env, oracle(beta=beta), behavior=hj.Boltzmann(k), seed=seed, **sizes)

    events = []

    def listener(event, *_, **__):
        events.append(event)

    call(1.0, 2.0, 10, 0, 20)
    jax.monitoring.register_event_duration_secs_listener(listener)
    try:
        call(3, math.inf, 2500, 2**40, 1200)
        call(0.5, -4, 0, 9, 7)
        for trials in (2, 37, 100, 230):
            call(1.0, 2.0, 10, 0, 20, trials)
        assert COMPILED not in events
        jax.jit(lambda x: x + 1)(0)
        assert COMPILED in events, "the listener hears nothing"
    finally:
        jax.monitoring.unregister_event_duration_listener(listener)


@pytest.mark.slow
@pytest.mark.parametrize(
    "env",
    [
        hj.LinearBandit([[[1.0]]], [0.5]),
        hj.DisjointBandit([[1.0, 2.0]], [[0.5, 0.1]]),
        hj.TabularMDP([[[[1.0]]]], [[[0.3]]]),
    ],
    ids=["one arm", "one disjoint arm", "one state, one action, one step"],
)
def test_with_no_choice_there_is_no_regret(env):
    result = hj.run(env, n_offline=[0, 3], n_online=5, trials=1)
    assert result.sizes["episode"] == 6
    assert (result.to_dataarray() == 0).all()


def test_no_online_episodes_is_pure_offline_learning():
    result = sweep(n_online=0)
    xr.testing.assert_equal(result, sweep().sel(episode=[0]))
    # With no data all of the estimates are 0, and unit features tie up to rounding.
    assert result["gap"].sel(n_offline=40).mean() < result["gap"].sel(n_offline=0).mean()


@pytest.mark.slow
def test_fresh_features_are_learned():
    result = hj.run(hj.FreshLinearBandit([1, 0, 0], n_arms=5), hj.LinUCB(beta=1), trials=4)
    gap = result["gap"].mean("trial").squeeze()
    assert gap[-1] < gap[0] / 20


class SolvingLinUCB(hj.LinUCB):
    def refresh(self, spec, state):
        fit = state.pooled
        inverse = jnp.linalg.inv(fit.gram + self.ridge * jnp.eye(spec.n_features))
        theta = (inverse @ fit.moments.value[:, :-1, -1:])[..., 0]
        return state._replace(pooled=fit._replace(inverse=inverse, theta=theta))


@pytest.mark.slow
def test_an_oracle_that_calls_lapack_gives_the_same_result():
    ours, theirs = (sweep(oracle=kind(beta=1), n_offline=40) for kind in (hj.LinUCB, SolvingLinUCB))
    np.testing.assert_allclose(theirs["regret"], ours["regret"], atol=1e-5)


def test_the_bar_stays_out_of_pipes_unless_asked_for(capsys):
    sweep()
    assert capsys.readouterr() == ("", "")
    sweep(progress=True)
    assert "episodes" in capsys.readouterr().err


@pytest.mark.slow
def test_importing_changes_no_setting_and_starts_no_backend():
    # JAX refuses a new device count once a backend has started.
    program = (
        "import jax; before = dict(jax.config.values); import hybrid_jax as hj; "
        "[getattr(hj, name) for name in hj.__all__]; hj.TabularMDP.paper(); "
        "assert all(jax.config.values[name] == value for name, value in before.items()); "
        "jax.config.update('jax_num_cpu_devices', 3); print(jax.device_count())"
    )
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.stdout == "3\n", done.stderr


@pytest.mark.filterwarnings("error")
def test_a_real_log_is_played_back_with_no_warning():
    log = hj.BanditLog.from_arrays([[1.0]] * 40, [0, 1] * 20, [0.0, 1.0] * 20)
    env, oracle = hj.DisjointBandit([[1.0]], [[0.0], [1.0]]), hj.LinUCB(beta=1.0)
    assert hj.simulate(env, oracle, jax.random.key(0), behavior=log, n_online=0).gap == 0
