"""Posterior draws, against the distributions that they stand for."""

from dataclasses import replace

import jax
import numpy as np
import pytest
from scipy import stats

import hybrid_jax as hj
from hybrid_jax.families.tabular import bounds as tabular_bounds
from hybrid_jax.families.tabular.psrl import sample_model
from hybrid_jax.maths.linalg import calls_lapack
from tests.families.states import linear_state, moves, tabular_state

DRAWS = 1500
COIN = hj.TabularSpec(2, 1, 2, rewards=np.array([[[0.0], [0.0]], [[0.0], [1.0]]]))


def drawn_values(spec, steps, draws=DRAWS):
    """Action values over [draws, steps, states, actions]."""
    random, seen = np.random.default_rng(0), tabular_state(hj.UCBVI(), spec, steps).pooled
    plans = (tabular_bounds.plan(spec, sample_model(spec, seen, random)) for _ in range(draws))
    return np.array([plan.action_values for plan in plans])


@pytest.mark.parametrize(("zeros", "ones"), [(1, 1), (30, 3)])
def test_a_drawn_transition_is_a_beta_with_one_more_visit_to_either_state(zeros, ones):
    chances = drawn_values(COIN, moves((0, 0, 0, 0, 0, zeros), (0, 0, 0, 0, 1, ones)))[:, 0, 0, 0]

    def mixture(x):
        return (stats.beta.cdf(x, ones + 1, zeros) + stats.beta.cdf(x, ones, zeros + 1)) / 2

    assert stats.kstest(chances, mixture).pvalue > 0.001


def test_a_drawn_reward_has_the_mean_and_error_of_the_data_and_one_made_up_visit():
    steps = moves((0, 0, 0, 0.0, 0, 12), (0, 0, 0, 1.0, 0, 3))
    rewards, mean = drawn_values(hj.TabularSpec(1, 1, 1), steps).ravel(), 3.5 / 16
    assert (
        stats.kstest(rewards, stats.norm(mean, np.sqrt(mean * (1 - mean) / 16)).cdf).pvalue > 1e-3
    )


def test_no_draw_leads_out_of_a_terminal_state():
    spec = hj.TabularSpec(2, 2, 3, stationary=True, has_endings=True, terminal=np.array([0, 1]) > 0)
    values = drawn_values(spec, moves(), 20)
    assert values[:, :, 0].all()
    assert not values[:, :, 1].any()


def test_thompson_picks_each_arm_as_often_as_the_normal_posterior_ranks_it_first():
    random = np.random.default_rng(0)
    features = random.normal(size=(400, 2)) @ [[1.0, 0.9], [0.0, 0.4]]
    rewards = random.normal(size=400)
    # Least squares is made to give θ = (0.15, 0.1), so that every arm has a chance.
    rewards += features @ ([0.15, 0.1] - np.linalg.lstsq(features, rewards)[0])
    gram = np.eye(2) + features.T @ features
    theta = np.linalg.solve(gram, features.T @ rewards)
    covariance = np.var(rewards - features @ theta, ddof=2) * np.linalg.inv(gram)
    arms = np.array([[1.0, 0.0, 0.6], [0.0, 1.0, 0.6]])
    wins = (random.multivariate_normal(theta, covariance, 100_000) @ arms).argmax(axis=1)

    state, spec = linear_state(hj.LinUCB(), (features, rewards)), hj.LinearSpec(3, 2)

    def pick(state, key):
        return hj.PosteriorSampling().explore(spec, state, "optimism", key)[0](arms)

    picks = jax.jit(jax.vmap(pick, (None, 0)))(state, jax.random.split(jax.random.key(0), 10_000))
    shares = [np.bincount(each, minlength=3) / len(each) for each in (picks, wins)]
    assert min(shares[1]) > 0.03
    np.testing.assert_allclose(*shares, atol=0.02)


@pytest.mark.parametrize("oracle", [hj.PosteriorSampling(), hj.LinUCB(anytime=True)], ids=repr)
def test_factorisations_are_safe_to_batch(oracle):
    spec = hj.LinearSpec(3, 2)

    def pick(key, features):
        return oracle.explore(spec, oracle.init(spec), "optimism", key)[0](features)

    assert not calls_lapack(jax.jit(pick).trace(jax.random.key(0), np.ones((2, 3))))


def test_the_final_policy_is_the_default_pessimistic_one():
    spec = replace(COIN, n_actions=2, rewards=COIN.rewards.repeat(2, axis=2))
    # Action 0 has won its only toss, and action 1 has won 80 of 100.
    steps = moves((0, 0, 0, 0, 1, 1), (0, 0, 1, 0, 0, 20), (0, 0, 1, 0, 1, 80))
    state = tabular_state(hj.UCBVI(), spec, steps)
    assert hj.PosteriorSampling().policy(spec, state, "pessimism")[0, 0] == 1
