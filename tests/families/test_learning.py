"""Whole runs: the new oracles explore, learn fast, and survive a stale log."""

from dataclasses import replace

import numpy as np
import pytest

import hybrid_jax as hj
from experiments.defaults import combination_lock, in_other_units, paper_environments, traps
from experiments.stale_log import theta_moved, tilted

pytestmark = pytest.mark.slow


def final(env, oracles, n_online=3000, **options):
    """Regret and gap at the end, over (oracle, trial)."""
    result = hj.run(env, oracles, n_online=n_online, trials=16, checkpoints=[n_online], **options)
    return result.squeeze(["behavior", "n_offline", "episode"])


def regret(env, oracle, **options):
    return final(env, oracle, **options)["regret"].mean().item()


def test_the_defaults_open_a_lock_in_any_units_and_greed_does_not():
    env = combination_lock(5, 3, known_rewards=False)
    result = final(env, [hj.UCBVI(beta=0, bonus_cap=0), hj.UCBVI(), hj.PosteriorSampling()])
    np.testing.assert_allclose(result["gap"].T, [[0.9, 0, 0]] * 16, atol=1e-6)
    larger = final(in_other_units(env, 1024), [hj.UCBVI(), hj.PosteriorSampling()])
    np.testing.assert_allclose(larger["regret"] / 1024, result["regret"][1:], rtol=1e-5)


def test_the_defaults_find_an_arm_that_the_log_never_shows():
    environment = traps()["blind log, bandit"]
    oracles = [environment.rival, hj.LinUCB(), hj.PosteriorSampling()]
    gap = final(
        environment.env, oracles, behavior=environment.behavior, n_offline=environment.n_offline
    )["gap"]
    assert gap[0].min() > 0.1
    assert gap[1:].max() < 0.01


def test_max_bias_survives_a_stale_linear_log_and_still_uses_a_fresh_one():
    env, oracle = hj.LinearBandit.random(10, 20, 4), hj.LinUCB(beta=2)
    stale, log = theta_moved(1, 1)(env, 1.0), {"n_offline": 4000}
    alone = regret(env, oracle)
    assert regret(env, oracle, log_env=stale, **log) > 3 * alone
    assert regret(env, replace(oracle, max_bias=1.0), log_env=stale, **log) < 1.15 * alone
    assert regret(env, replace(oracle, max_bias=0.0), **log) < 1.15 * regret(env, oracle, **log)


def test_max_bias_survives_a_stale_tabular_log():
    env = hj.TabularMDP.random(3, 4, 3, noise=0.3)
    log = {"log_env": tilted(-1)(env, 0.5), "n_offline": 4000}
    alone = regret(env, hj.UCBVI())
    assert regret(env, hj.UCBVI(), **log) > 3 * alone
    assert regret(env, hj.UCBVI(max_bias=0.5), **log) < 1.15 * alone


@pytest.mark.parametrize(
    ("name", "oracle", "limit"),
    [
        # The limits are shares of the regret at the paper's settings: 2,960, 96 and 3,212.
        ("tabular", hj.UCBVI(), 296),
        ("tabular", hj.PosteriorSampling(), 29.6),
        ("linear", hj.LinUCB(), 96),
        ("MovieLens", hj.LinUCB(), 321.2),
    ],
)
def test_regret_falls_on_the_papers_instances(name, oracle, limit, outside_file):
    movielens = None
    if name == "MovieLens":
        with np.load(outside_file("reference/movielens.npz")) as factors:
            movielens = hj.DisjointBandit(**factors)
    environment = paper_environments(movielens)[name]
    log = {"behavior": environment.behavior, "n_offline": environment.n_offline}
    assert regret(environment.env, oracle, n_online=20_000, **log) < limit
