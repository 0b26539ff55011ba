"""LinUCB's intervals, against worked values, direct solves and simulated truths."""

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import hybrid_jax as hj
from tests.families.states import linear_state

D = 3
SEEDS = st.integers(0, 10_000)
THETA = np.array([0.8, -0.5, 0.3])
NOTHING = (np.zeros((0, D)), np.zeros(0))


def rows(random, n, theta=THETA, noise=0.5):
    features = random.normal(size=(n, D))
    return features, features @ theta + noise * random.normal(size=n)


def interval(oracle, queries, online, log=None):
    spec = hj.LinearSpec(*np.shape(queries))
    return oracle.bounds(spec, linear_state(oracle, online, log), np.transpose(queries))


@pytest.mark.parametrize(
    ("options", "lower", "upper"),
    [
        ({}, 1 - 2**0.5, 1 + 2**0.5),
        ({"bonus_cap": 1}, 0, 2),
        ({"clip": (0, 1.5)}, 0, 1.5),
        ({"ridge": 3}, -0.5, 1.5),
    ],
)
def test_one_row_by_hand(options, lower, upper):
    bounds = interval(hj.LinUCB(beta=2, **options), [[1.0]], (np.ones((1, 1)), np.array([2.0])))
    assert (bounds.lower[0], bounds.upper[0]) == pytest.approx((lower, upper))


def test_each_rule_picks_its_own_arm_and_ties_go_first():
    # Estimates 0.9, 1, 1 and 0, with bonuses 0.1, 0.5, 0.5 and 1.
    features = np.eye(4).repeat([99, 3, 3, 0], axis=0)
    oracle = hj.LinUCB(beta=1)
    state = linear_state(oracle, (features, features @ [0.9 / 0.99, 4 / 3, 4 / 3, 0]))
    rules = ("pessimism", "optimism", "uncertainty")
    assert [oracle.policy(hj.LinearSpec(4, 4), state, rule)(np.eye(4)) for rule in rules] == [
        0,
        1,
        3,
    ]


@pytest.mark.parametrize("ridge", [None, 1])
@pytest.mark.parametrize(("noise", "confidence"), [(0.1, 0.95), (1.0, 0.95), (30.0, 0.999)])
def test_with_much_data_the_default_beta_follows_the_true_noise(noise, confidence, ridge):
    random = np.random.default_rng(0)
    features, rewards = rows(random, 20_000, noise=noise)
    query = np.ones(D) / D**0.5
    leverage = query @ np.linalg.solve(np.eye(D) + features.T @ features, query)
    leverage += (ridge is None) / len(rewards)  # the intercept
    bonus = interval(
        hj.LinUCB(ridge=ridge, confidence=confidence), [query], (features, rewards)
    ).bonus[0]
    beta = noise * np.sqrt(-2 * np.log(1 - confidence))
    assert bonus / leverage**0.5 == pytest.approx(beta, rel=0.02)


@pytest.mark.parametrize("ridge", [None, 1])
@pytest.mark.parametrize("n", [1, 3, 10, 100])
def test_default_intervals_cover_the_truth_from_the_first_rows(n, ridge):
    random, covered = np.random.default_rng(n), []
    for _ in range(200):
        theta, queries = random.normal(size=D), random.normal(size=(5, D))
        bounds = interval(hj.LinUCB(ridge=ridge), queries, rows(random, n, theta))
        covered.append((bounds.lower <= queries @ theta) & (queries @ theta <= bounds.upper))
    assert np.mean(covered) >= 0.95


def test_an_unseen_direction_stays_uncertain_without_any_noise():
    features = np.tile([1.0, 0, 0], (1000, 1))
    bounds = interval(hj.LinUCB(ridge=1), np.eye(D)[:2], (features, np.ones(1000)))
    assert bounds.bonus[0] < 0.01
    assert bounds.upper[1] > bounds.upper[0]


def test_the_anytime_radius_holds_theta_in_its_ellipsoid_at_every_size():
    random, oracle, held = np.random.default_rng(0), hj.LinUCB(ridge=1, anytime=True), []
    for _ in range(60):
        features, rewards = rows(random, 300)
        inside = []
        for n in (2, 5, 20, 80, 300):
            gram = np.eye(D) + features[:n].T @ features[:n]
            error = np.linalg.solve(gram, features[:n].T @ rewards[:n]) - THETA
            # By Cauchy–Schwarz, no arm is harder to cover than Λ(θ̂ − θ).
            hardest = gram @ error
            bonus = interval(oracle, [hardest], (features[:n], rewards[:n])).bonus[0]
            inside.append(hardest @ error <= bonus)
        held.append(all(inside))
    assert np.mean(held) >= 0.95


@given(SEEDS, st.integers(1, 50), st.sampled_from([1e-3, 1e3]), st.booleans())
def test_bounds_with_no_beta_are_in_the_units_of_the_rewards(seed, n, factor, anytime):
    random, oracle = np.random.default_rng(seed), hj.LinUCB(ridge=1, anytime=anytime)
    (features, rewards), queries = rows(random, n), random.normal(size=(4, D))
    np.testing.assert_allclose(
        np.array(interval(oracle, queries, (features, factor * rewards))) / factor,
        interval(oracle, queries, (features, rewards)),
        atol=1e-9,
    )


@given(SEEDS, st.floats(0.01, 2))
def test_the_widening_is_the_most_that_any_allowed_log_moves_the_estimate(seed, bound):
    random = np.random.default_rng(seed)
    features, query = random.normal(size=(30, D)) * [1, 0.3, 0.1], random.normal(size=(1, D))

    def estimate(theta):
        return np.linalg.solve(np.eye(D) + features.T @ features, features.T @ features @ theta)

    # The estimate is linear in the log's θ, so the largest move is the length of its gradient.
    gradient = [query[0] @ (estimate(THETA + step) - estimate(THETA)) for step in np.eye(D)]
    log = (features, features @ THETA)
    plain = interval(hj.LinUCB(beta=1e3), query, NOTHING, log)
    guarded = interval(hj.LinUCB(beta=1e3, max_bias=bound), query, NOTHING, log)
    assert guarded.upper - plain.upper == pytest.approx(bound * np.linalg.norm(gradient))
    assert plain.lower - guarded.lower == pytest.approx(bound * np.linalg.norm(gradient))


@given(SEEDS, st.sampled_from([None, 2.0]))
def test_a_huge_max_bias_ignores_the_log(seed, beta):
    random = np.random.default_rng(seed)
    online, log, queries = rows(random, 20), rows(random, 200, -THETA), random.normal(size=(4, D))
    guarded = interval(hj.LinUCB(beta, max_bias=1e6), queries, online, log)
    alone = interval(hj.LinUCB(beta, ridge=1), queries, online)
    np.testing.assert_allclose([guarded.lower, guarded.upper], [alone.lower, alone.upper])


def test_a_true_max_bias_keeps_the_coverage_that_pooling_loses():
    random, covered = np.random.default_rng(0), {None: [], 0.5: []}
    for _ in range(100):
        online, log = rows(random, 20), rows(random, 2000, THETA + np.array([0.3, 0.4, 0]))
        queries = random.normal(size=(5, D))
        for bound, found in covered.items():
            bounds = interval(hj.LinUCB(max_bias=bound), queries, online, log)
            found.append((bounds.lower <= queries @ THETA) & (queries @ THETA <= bounds.upper))
    assert np.mean(covered[0.5]) >= 0.95
    assert np.mean(covered[None]) < 0.5


def test_compiled_anytime_bounds_are_those_of_numpy():
    random, oracle = np.random.default_rng(0), hj.LinUCB(anytime=True, max_bias=0.1)
    state = linear_state(oracle, rows(random, 20), rows(random, 50))
    features = random.normal(size=(D, 6))
    arguments = oracle, hj.LinearSpec(6, D), state, features
    compiled = jax.jit(hj.LinUCB.bounds)(*arguments)
    np.testing.assert_allclose(compiled, hj.LinUCB.bounds(*arguments), atol=1e-4)


@pytest.mark.parametrize(
    ("kind", "options", "name"),
    [
        (hj.LinUCB, {"beta": -1}, "beta"),
        (hj.LinUCB, {"beta": 1, "anytime": True}, "anytime"),
        (hj.LinUCB, {"clip": (1, 0)}, "clip"),
        (hj.LinUCB, {"confidence": 95}, "confidence"),
        (hj.LinUCB, {"max_bias": np.nan}, "max_bias"),
        (hj.UCBVI, {"bonus_cap": "1"}, "bonus_cap"),
        (hj.UCBVI, {"confidence": 1}, "confidence"),
        (hj.UCBVI, {"max_bias": -0.1}, "max_bias"),
        (hj.PosteriorSampling, {"ridge": 0}, "ridge"),
    ],
)
def test_a_bad_setting_is_named(kind, options, name):
    with pytest.raises((TypeError, ValueError), match=name):
        kind(**options)
