"""Environments that differ between trials or change with time, and metrics of any shape."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import hybrid_jax as hj
from tests.outside import Averages, Fixed

KEY = jax.random.key(0)
FIRST_ARM = Fixed(Averages(), np.array([1.0, 0.0]))


class Switch(hj.LinearBandit):
    def at(self, episode):
        return self.replace(theta=jnp.where(episode < 1500, self.theta, self.theta[::-1]))


SWITCH = Switch([np.eye(2)], [1.0, 0.0], noise=0)


def test_regret_and_gap_are_measured_in_the_environment_of_the_time():
    checkpoints = [1499, 1500, 1501, 3000]
    result = hj.run(SWITCH, FIRST_ARM, n_online=3000, trials=1, checkpoints=checkpoints).squeeze()
    assert result["regret"].values.tolist() == [0, 0, 1, 1500]
    assert result["gap"].values.tolist() == [0, 1, 1, 1]


@pytest.mark.slow
def test_rewards_come_from_the_environment_of_the_time_and_the_log_from_the_first():
    trial = hj.simulate(SWITCH, FIRST_ARM, KEY, n_online=3000, behavior=[1, 0], n_offline=2000)
    assert trial.regret[-1] == 1500
    assert (trial.state["pulls"][0], trial.state["paid"][0]) == (5000, 3500)


@pytest.mark.slow
def test_noise_changes_with_the_environment_too():
    class Calming(hj.LinearBandit):
        def at(self, episode):
            return self.replace(noise=jnp.where(episode < 5, 1.0, 0.0))

    env, sizes = Calming([np.eye(2)], [0.0, 0.0]), {"n_online": 50, "trials": 1}
    metrics = {"paid": lambda env, oracle, state: state["paid"][0]}
    paid = hj.run(env, FIRST_ARM, metrics=metrics, checkpoints=[4, 5, 50], **sizes)["paid"]
    before, last, after = paid.values.ravel()
    assert before != last == after


@pytest.mark.slow
def test_an_mdp_may_change():
    class Fading(hj.TabularMDP):
        def at(self, episode):
            return self.replace(rewards=self.rewards / (1 + episode))

    env = Fading(np.ones((1, 1, 2, 1)), [[[0.0, 1.0]]])
    trial = hj.simulate(env, Fixed(hj.UCBVI(), np.array([[[1.0, 0.0]]])), KEY, n_online=3)
    np.testing.assert_allclose([*trial.regret, trial.gap], [1, 1.5, 11 / 6, 1 / 4], rtol=1e-6)


def uphill(key):
    return hj.LinearBandit([[[0.0], [1.0]]], jax.random.uniform(key, (1,)), noise=0)


@pytest.mark.slow
def test_each_trial_has_its_own_instance_which_its_log_and_all_cells_share():
    metrics = {
        "theta": lambda env, oracle, state: env.theta[0],
        "logged": lambda env, oracle, state: state["paid"][1],
    }
    sizes = {"n_offline": [0, 1], "n_online": 10, "trials": 200, "checkpoints": [10]}
    result = hj.run(hj.Sampled(uphill), FIRST_ARM, behavior=[0, 1], metrics=metrics, **sizes)
    theta = result["theta"].values.squeeze()
    assert len(np.unique(theta)) == 200
    assert theta.mean() == pytest.approx(0.5, abs=0.07)
    np.testing.assert_allclose(result["regret"].squeeze(), 10 * theta, rtol=1e-5)
    np.testing.assert_array_equal(result["logged"].squeeze()[1], theta[0])


@pytest.mark.slow
@pytest.mark.parametrize("kind", [hj.LinearBandit, hj.DisjointBandit, hj.TabularMDP])
def test_the_recipes_take_a_key(kind):
    env = hj.Sampled(lambda key: kind.random(3, 4, 2, seed=key))
    hj.check_conformance(env)
    gaps = hj.run(env, n_online=500, n_offline=1, trials=8, checkpoints=[0, 500])["gap"].squeeze()
    assert gaps[:, 1].mean() < gaps[:, 0].mean()


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (SWITCH, "make must be a function of a key"),
        (lambda key: 3, r"make\(key\) gives must be an Environment"),
        (lambda key: hj.LinearBandit([[[1.0]]], [np.nan]), "theta must be finite"),
    ],
)
def test_a_bad_maker_is_named(make, message):
    with pytest.raises((TypeError, ValueError), match=message):
        hj.Sampled(make)


def test_many_environments_have_no_one_concentrability():
    with pytest.raises(TypeError, match=r"env\.instance\(key\)"):
        hj.concentrability(hj.Sampled(uphill), hj.Boltzmann(0))


@pytest.mark.slow
def test_a_table_of_probabilities_is_a_tabular_policy():
    env = hj.TabularMDP.random(3, 4, 2)
    table, values = np.random.default_rng(0).dirichlet([1, 1], (3, 4)), np.zeros(4)
    for h in reversed(range(3)):
        values = (table[h] * (env.rewards[h] + env.transitions[h] @ values)).sum(axis=1)
    gap = env.optimal_value - values.mean()
    trial = hj.simulate(env, Fixed(hj.UCBVI(beta=1), table), KEY, n_online=4000)
    np.testing.assert_allclose([trial.gap, trial.regret[-1] / 4000], gap, rtol=1e-4)
    visits = np.reshape(trial.state.pooled.visits[0], (2, 4)).T
    np.testing.assert_allclose(visits / visits.sum(axis=1, keepdims=True), table[0], atol=0.06)


@pytest.mark.slow
def test_a_vector_is_a_metric(tmp_path):
    metrics = {"pulls": lambda env, oracle, state: state["pulls"]}
    result = hj.run(SWITCH, FIRST_ARM, n_online=5, trials=2, checkpoints=[2, 5], metrics=metrics)
    assert result["pulls"].dims == (*result["gap"].dims, "pulls_dim_0")
    assert result["pulls"].squeeze()[1].values.tolist() == [[2, 0], [5, 0]]
    result.to_netcdf(tmp_path / "result.nc")


@pytest.mark.slow
def test_a_resume_folder_tells_two_makers_of_one_name_apart(tmp_path):
    def environments(noise):
        return hj.Sampled(lambda key: hj.LinearBandit.random(2, 3, 2, seed=key, noise=noise))

    options = {"n_online": 0, "trials": 1, "resume": tmp_path}
    assert hj.run(environments(1.0), **options).equals(hj.run(environments(1.0), **options))
    with pytest.raises(ValueError, match=r"env\.example\.noise was 1\.0, now 2\.0"):
        hj.run(environments(2.0), **options)
