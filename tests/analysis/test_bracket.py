import itertools
import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import hybrid_jax as hj


def stationary(seed, **options):
    staged = hj.TabularMDP.random(1, 2, 2, seed=seed)
    return hj.TabularMDP(staged.transitions[0], staged.rewards[0], horizon=3, **options)


def deterministic(seed):
    random = np.random.default_rng(seed)
    moves = np.eye(2)[random.integers(2, size=(3, 2, 2))]
    return hj.TabularMDP(moves, random.normal(size=(3, 2, 2)), [1, 0])


TINY = {
    "linear": lambda seed: hj.LinearBandit.random(3, 4, 3, seed=seed),
    "disjoint": lambda seed: hj.DisjointBandit.random(4, 3, 2, seed=seed),
    "staged": lambda seed: hj.TabularMDP.random(3, 2, 2, seed=seed),
    "noisy": lambda seed: hj.TabularMDP.random(2, 2, 3, seed=seed, noise=0.3),
    "stationary": stationary,
    "ending": lambda seed: stationary(seed, terminal=[0, 1], noise=0.2),
    "deterministic": deterministic,
}


def every_policy(env):
    """Each deterministic policy with its gap, which is worked out here from the raw arrays."""
    tabular = isinstance(env, hj.TabularMDP)
    *places, n_actions = (env.action_values if tabular else env.means).shape
    choices = itertools.product(range(n_actions), repeat=math.prod(places))
    policies = np.eye(n_actions)[np.reshape(list(choices), (-1, *places))]
    if tabular:
        rewards = np.broadcast_to(env.rewards, policies.shape[1:])
        moves = np.broadcast_to(env.transitions, (*rewards.shape, places[1]))
        values = np.zeros((len(policies), places[1]))
        for h in reversed(range(env.horizon)):
            values = (policies[:, h] * (rewards[h] + np.inner(values, moves[h]))).sum(axis=-1)
        values = values @ env.start
    else:
        values = (policies * env.means).sum(axis=-1).mean(axis=-1)
    return policies, values.max() - values


@pytest.mark.slow
@pytest.mark.parametrize("kind", TINY)
@settings(max_examples=10)
@given(
    seed=st.integers(0, 10_000),
    k=st.sampled_from([math.inf, 3, 0, -3, -math.inf]),
    epsilon=st.sampled_from([0.01, 0.1, 0.5]),
)
def test_contains_the_brute_force_answer(kind, seed, k, epsilon):
    env, behavior = TINY[kind](seed), hj.Boltzmann(k)
    policies, gaps = every_policy(env)
    exact = max(
        (hj.concentrability(env, behavior, policy) for policy in policies[gaps >= epsilon]),
        default=0,
    )
    lower, upper = hj.concentrability_bracket(env, behavior, epsilon)
    assert lower <= upper
    assert lower <= exact * (1 + 1e-9)
    assert exact <= upper
    assert lower >= 0.7 * exact, "the search should come close on so small a model"


# The expected ends are from an independent float64 implementation.
@pytest.mark.parametrize(("k", "expected"), [(math.inf, (55, 73)), (5, (9.8, 15.8))])
def test_paper_linear_instance(k, expected):
    bracket = hj.concentrability_bracket(hj.LinearBandit.paper(), hj.Boltzmann(k), 22_000**-0.5)
    assert bracket == pytest.approx(expected, rel=0.01)


def test_a_barely_suboptimal_policy_is_covered_as_badly_as_the_optimal_one():
    env, behavior = hj.LinearBandit.paper(), hj.Boltzmann(-10)
    bracket = hj.concentrability_bracket(env, behavior, 22_000**-0.5)
    assert bracket.lower == pytest.approx(hj.concentrability(env, behavior), rel=0.02)


def test_the_optimal_log_of_an_mdp_covers_no_other_policy():
    bracket = hj.concentrability_bracket(hj.TabularMDP.paper(), hj.Boltzmann(math.inf), 0.01)
    assert bracket == (math.inf, math.inf)


@pytest.mark.parametrize("env", [hj.LinearBandit.random(2, 1, 2), hj.TabularMDP.random(2, 2, 1)])
def test_no_policy_is_suboptimal(env):
    assert hj.concentrability_bracket(env, None, 0.01) == (0, 0)
    assert hj.concentrability_bracket(env, None, 0).lower == pytest.approx(1)


@pytest.mark.parametrize("epsilon", [-1, math.nan, "small"])
def test_bad_epsilon(epsilon):
    with pytest.raises((TypeError, ValueError), match="epsilon"):
        hj.concentrability_bracket(hj.LinearBandit.paper(), None, epsilon)
