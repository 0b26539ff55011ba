"""One trial as a pure function."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import hybrid_jax as hj
from tests.outside import Averages, Fixed
from tests.released.programs import DISJOINT, KNOWN, NOISY, SHARED
from tests.runner.counting import Counter, Echo, Idle

KEY = jax.random.key(0)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("env", "oracle", "options"),
    [
        (SHARED, hj.LinUCB(beta=20.0), {}),
        (KNOWN, hj.UCBVI(beta=0.5), {"explore": "uncertainty"}),
        (DISJOINT, hj.PosteriorSampling(), {}),
        (NOISY, hj.PosteriorSampling(), {}),
        (DISJOINT, Averages(), {}),
        (hj.HardInstance(0.1), hj.LinUCB(beta=1.0), {}),
        (SHARED, None, {"log_env": SHARED.replace(theta=[0, 1, 0])}),
    ],
)
def test_a_trial_of_run_is_simulate_with_that_trials_key(env, oracle, options):
    options = options | {"n_online": 2100, "behavior": hj.Boltzmann(50), "n_offline": 1200}
    result = hj.run(env, oracle, trials=2, seed=5, dtype="float64", **options).squeeze()
    with jax.enable_x64():
        trial = hj.simulate(env, oracle, jax.random.fold_in(jax.random.key(5), 1), **options)
    regret = np.append(0, np.asarray(trial.regret))[result["episode"]]
    assert regret[-1] > 0
    np.testing.assert_allclose(result["regret"][1], regret, rtol=1e-9)
    np.testing.assert_allclose(result["gap"][1, -1], np.asarray(trial.gap), atol=1e-12)


@pytest.mark.slow
def test_vmapped_over_keys_and_betas_it_is_each_call_alone():
    def regret(key, beta):
        return hj.simulate(SHARED, hj.LinUCB(beta=beta), key, n_online=50).regret

    keys, betas = jax.random.split(KEY, 3), jnp.array([0.0, 1.0, 9.0])
    together = jax.jit(jax.vmap(regret))(keys, betas)
    np.testing.assert_allclose(together, list(map(regret, keys, betas)), rtol=1e-5)
    assert together[2, -1] > together[1, -1]


@pytest.mark.slow
def test_the_gradient_of_regret_in_a_policy_is_its_losses():
    def regret(table):
        return hj.simulate(SHARED, Fixed(Averages(), table), KEY, n_online=1, n_offline=5).gap

    np.testing.assert_allclose(jax.grad(regret)(jnp.full(6, 1 / 6)), SHARED.losses.mean(0), 1e-5)


@pytest.mark.slow
def test_the_gradient_of_regret_in_the_environment():
    def regret(theta):
        env = hj.LinearBandit([[[0.0], [1.0]]], theta[None])
        return hj.simulate(env, hj.LinUCB(beta=1, clip=(0, 0)), KEY, n_online=7).regret[-1]

    assert jax.grad(regret)(2.0) == 7  # ties go to the first arm, which loses θ each time


class Fragile(Counter):
    limit: int

    def faults(self, spec, state):
        return {"out of room": state["seen"] > self.limit}


@pytest.mark.parametrize(("n_offline", "n_online"), [(0, 10), (3, 0), (0, 0), (1001, 1001)])
def test_no_episode_past_the_end_is_played(n_offline, n_online):
    oracle, sizes = Fragile(n_offline + n_online), {"n_offline": n_offline, "n_online": n_online}
    trial = hj.simulate(Echo(), oracle, KEY, behavior=Idle(), **sizes)
    assert trial.state["seen"] == trial.gap == n_offline + n_online
    np.testing.assert_array_equal(trial.regret, np.cumsum(n_offline + np.arange(n_online)))
    result = hj.run(Echo(), oracle, behavior=Idle(), trials=1, **sizes)
    assert result["gap"].values.ravel()[-1] == n_offline + n_online


def test_a_fault_is_raised_or_else_spoils_the_numbers():
    with pytest.raises(hj.NumericalError, match="out of room"):
        hj.simulate(Echo(), Fragile(9), KEY, n_online=10)
    trials = jax.vmap(lambda n: hj.simulate(Echo(), Fragile(n), KEY, n_online=10))
    trials = trials(jnp.array([9, 10]))
    assert trials.faults["out of room"].tolist() == np.isnan(trials.gap).tolist() == [True, False]
    assert np.isnan(trials.regret).all(axis=1).tolist() == [True, False]


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        ((SHARED, None, 0), {}, "key must be one key"),
        ((SHARED, None, jax.random.split(KEY)), {}, "key must be one key"),
        ((SHARED, hj.UCBVI(), KEY), {}, "does not fit"),
        ((SHARED, None, KEY), {"n_online": -1}, "n_online must be at least 0"),
        ((SHARED, None, KEY), {"explore": "pessimism"}, "explore must be one of"),
        ((SHARED, None, KEY), {"log_env": KNOWN}, "log_env must have the kind and sizes"),
        ((SHARED, None, KEY), {"behavior": [0.5, 0.5], "n_offline": 1}, "behavior must have shape"),
    ],
)
def test_a_bad_argument_is_named(arguments, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        hj.simulate(*arguments, **options)
