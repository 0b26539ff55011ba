"""UCBVI's bounds, against worked values, plain backward induction and simulated truths."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binom

import hybrid_jax as hj
from tests.families.states import action_bounds, moves, sampled

SEEDS = st.integers(0, 10_000)
SHAPE = (3, 4, 2)
# Two steps and one action. The last step pays 0 in state 0 and 1 in state 1.
COIN = hj.TabularSpec(2, 1, 2, rewards=np.array([[[0.0], [0.0]], [[0.0], [1.0]]]))


def tosses(zeros, ones):
    return moves((0, 0, 0, 0, 0, zeros), (0, 0, 0, 0, 1, ones))


def coin_bounds(oracle, online, log=None):
    return [bound[0, 0, 0] for bound in action_bounds(oracle, COIN, online, log)]


@given(SEEDS, st.sampled_from([0.0, 0.3]), st.sampled_from([0.2, 4.0]))
def test_a_numeric_beta_is_the_papers_backward_induction(seed, noise, beta):
    random = np.random.default_rng(seed)
    env = hj.TabularMDP.random(*SHAPE, seed=seed, noise=noise)
    spec, steps = (
        replace(env.spec, reward_range=(0, 1)),
        sampled(env, random.integers(4, size=SHAPE), random),
    )
    found = action_bounds(hj.UCBVI(beta, bonus_cap=1), spec, steps)
    for side, bounds in zip((-1, 1), found, strict=True):
        future = np.zeros(SHAPE[1])
        for h in reversed(range(SHAPE[0])):
            values = np.zeros(SHAPE[1:])
            for s, a in np.ndindex(values.shape):
                here = (steps.stage == h) & (steps.observation == s) & (steps.action == a)
                n = here.sum()
                reward = steps.reward[here].sum() / max(n, 1) if noise else env.rewards[h, s, a]
                bonus = min(beta / n**0.5, 1) if n else 1
                after = future[steps.next_observation[here]] if n else future
                values[s, a] = reward + side * bonus + after.mean()
            values = values.clip(min=0) if side < 0 else values
            np.testing.assert_allclose(bounds[h], values, atol=1e-12)
            future = values.max(axis=1)


def test_the_bernstein_width_by_hand():
    # With p = 0.3 and n = 100, w solves w² = log(40)/100 · (2 · 0.21 + room · w).
    rate = np.log(40) / 100
    down, up = (np.roots([1, -rate * room, -rate * 0.42]).max() for room in (0.3, 0.7))
    assert coin_bounds(hj.UCBVI(), tosses(70, 30)) == pytest.approx([0.3 - down, 0.3 + up])


def test_an_outcome_that_was_never_seen_is_not_ruled_out():
    assert coin_bounds(hj.UCBVI(), tosses(100, 0)) == pytest.approx([0, np.log(40) / 100])
    assert coin_bounds(hj.UCBVI(), tosses(0, 0)) == [0, 1]


def test_the_bonus_is_zero_where_nothing_is_uncertain():
    spec = replace(COIN, rewards=np.array([[[0.2], [0.4]], [[0.5], [0.5]]]))
    for bound in action_bounds(hj.UCBVI(), spec, tosses(1, 2)):
        np.testing.assert_allclose(bound[..., 0], [[0.7, 0.9], [0.5, 0.5]])


def test_a_neglected_pair_grows_more_uncertain():
    def upper(visits_elsewhere):
        log = moves((0, 1, 0, 0, 0, visits_elsewhere))
        return coin_bounds(hj.UCBVI(), tosses(20, 0), log)[1]

    assert upper(0) == upper(1000) < upper(10_000) < upper(100_000)


@pytest.mark.parametrize("n", [5, 20, 100])
@pytest.mark.parametrize("p", [0.02, 0.2, 0.5])
def test_exact_coverage_of_a_coin(n, p):
    lower, upper = np.transpose([coin_bounds(hj.UCBVI(), tosses(n - k, k)) for k in range(n + 1)])
    assert binom.pmf(range(n + 1), n, p) @ ((lower <= p) & (p <= upper)) >= 0.95


@given(SEEDS, st.sampled_from([0.0, 0.3]), st.sampled_from([1e-3, 1e3]))
def test_default_bounds_are_in_the_units_of_the_rewards(seed, noise, factor):
    random = np.random.default_rng(seed)
    env = hj.TabularMDP.random(*SHAPE, seed=seed, noise=noise)
    steps = sampled(env, random.integers(20, size=SHAPE), random)
    scaled = replace(env, rewards=factor * env.rewards, noise=factor * noise)
    np.testing.assert_allclose(
        action_bounds(hj.UCBVI(), scaled.spec, steps._replace(reward=factor * steps.reward)),
        factor * np.array(action_bounds(hj.UCBVI(), env.spec, steps)),
        atol=1e-9 * factor,
    )


def test_terminal_states_are_worth_nothing_by_default_and_keep_the_papers_bonus():
    spec = hj.TabularSpec(2, 2, 3, stationary=True, has_endings=True, terminal=np.array([0, 1]) > 0)
    # State 0 is the only live one, and both of its actions are known to end the episode unpaid.
    steps = moves((0, 0, 0, 0, 1, 1000), (0, 0, 1, 0, 1, 1000))
    steps = steps._replace(terminated=steps.valid)
    rate = np.log(40) / 1000
    lower, upper = action_bounds(hj.UCBVI(), spec, steps)
    assert not lower.any()
    assert not upper[:, 1].any()
    assert upper[0, 0] == pytest.approx(rate + rate * (rate + rate**2))
    np.testing.assert_array_equal(
        action_bounds(hj.UCBVI(beta=1), spec, steps),
        action_bounds(hj.UCBVI(beta=1), replace(spec, terminal=None), steps),
    )


def test_the_widening_by_hand():
    # Pooled: 0.6 ± 1/20, and 3/4 of the visits times V = 0.1 times the span of the next values.
    # That span is 1 for the upper bounds, and 0 for the lower ones, which are floored.
    oracle, online, log = hj.UCBVI(beta=1, max_bias=0.1), tosses(25, 75), tosses(135, 165)
    lower, upper = coin_bounds(oracle, online, log)
    assert upper == pytest.approx(1 + 0.6 + 0.05 + 0.75 * 0.1)
    assert lower == 0
    # At V = 0.5, the online data alone give the tighter bound, 0.75 + 1/10.
    assert coin_bounds(replace(oracle, max_bias=0.5), online, log)[1] == pytest.approx(1.85)


def test_the_widening_is_just_enough_for_the_worst_log():
    # The true chance is 0.5, and a log of 0.3 is as far below it as V = 0.2 allows.
    lower, upper = coin_bounds(hj.UCBVI(max_bias=0.2), moves(), tosses(70_000, 30_000))
    assert (lower, upper) == pytest.approx((0.1, 0.5), abs=0.005)
    assert upper >= 0.5


@given(SEEDS, st.sampled_from([None, 1.0]))
def test_a_huge_max_bias_ignores_the_log(seed, beta):
    random = np.random.default_rng(seed)
    env, other = (hj.TabularMDP.random(*SHAPE, seed=seed + i, noise=0.3) for i in range(2))
    online, log = (sampled(each, np.full(SHAPE, 10), random) for each in (env, other))
    np.testing.assert_allclose(
        action_bounds(hj.UCBVI(beta, max_bias=1e6), env.spec, online, log),
        action_bounds(hj.UCBVI(beta), env.spec, online),
    )


def test_a_true_max_bias_keeps_the_coverage_that_pooling_loses():
    random, covered = np.random.default_rng(0), {None: [], 0.3: []}
    for seed in range(5):
        env, other = (hj.TabularMDP.random(*SHAPE, seed=seed + i, noise=0.1) for i in (0, 10))
        stale = replace(
            env,
            transitions=0.7 * env.transitions + 0.3 * other.transitions,
            rewards=env.rewards - 0.3,
        )
        online = sampled(env, random.integers(30, size=SHAPE), random)
        log = sampled(stale, np.full(SHAPE, 500), random)
        for bound, found in covered.items():
            lower, upper = action_bounds(hj.UCBVI(max_bias=bound), env.spec, online, log)
            found.append((lower <= env.action_values) & (env.action_values <= upper))
    assert np.mean(covered[0.3]) >= 0.95
    assert np.mean(covered[None]) < 0.5
