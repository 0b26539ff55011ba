"""Every term of the bounds with a ridge, against the manual's formulas worked out from the rows."""

from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

import hybrid_jax as hj

pytestmark = pytest.mark.filterwarnings("ignore:every reward so far")

D, RIDGE, DELTA = 2, 1.7, 0.1
SEEDS = st.integers(0, 10_000)


def logged(seed, n_arms, n_rows, noise):
    """Rows in which the last arm is rare and noisy, and the second feature is small."""
    random = np.random.default_rng(seed)
    arms = np.append(random.integers(max(n_arms - 1, 1), size=n_rows), [n_arms - 1] * 3)
    features = random.normal(size=(len(arms), D)) * [1, 0.1]
    means = np.vecdot(features, random.normal(size=(n_arms, D))[arms])
    return features, arms, means + noise * (1 + arms**2) * random.normal(size=len(arms))


def plain_fit(n_arms, features, arms, rewards):
    own = [(features[arms == arm], rewards[arms == arm]) for arm in range(n_arms)]
    inverse = [np.linalg.inv(RIDGE * np.eye(D) + x.T @ x) for x, _ in own]
    theta = [m @ x.T @ r for m, (x, r) in zip(inverse, own, strict=True)]
    residuals = np.array([((r - x @ t) ** 2).sum() for t, (x, r) in zip(theta, own, strict=True)])
    fitted = np.array([np.trace(x @ m @ x.T) for m, (x, _) in zip(inverse, own, strict=True)])
    lengths, n = np.array([(x**2).sum() for x, _ in own]), len(rewards)

    freedom = max(n - fitted.sum(), 0) + 1
    noise = np.full(n_arms, (residuals.sum() + np.mean(rewards**2)) / freedom)
    if n_arms > 1:
        own_freedom = np.maximum(n * lengths / lengths.sum() - fitted, 0) + 1
        noise = np.maximum(noise, (residuals + noise) / own_freedom)
    explained = sum(r @ x @ t for t, (x, r) in zip(theta, own, strict=True))
    prior = explained / lengths.sum() * (1 + RIDGE * n_arms * D / lengths.sum())
    x = 2 * np.log(1 / DELTA) / freedom
    covariance = [
        s * m + RIDGE * max(RIDGE * prior - s, 0) * m @ m
        for s, m in zip(noise, inverse, strict=True)
    ]
    return SimpleNamespace(
        inverse=inverse,
        theta=np.array(theta),
        noise=noise,
        prior=prior,
        covariance=np.array(covariance),
        student=(np.exp(x) - 1) / x,
        rows_per_parameter=n / (n_arms * D),
    )


def default_bonus(fit, arm, phi):
    neglect = phi @ fit.inverse[arm] @ phi * fit.rows_per_parameter
    z_squared = 2 * np.log(max(1 / DELTA, neglect)) * fit.student
    return np.sqrt(z_squared * phi @ fit.covariance[arm] @ phi)


def anytime_bonus(fit, arm, phi):
    information = np.log(np.linalg.det(np.linalg.inv(fit.inverse[arm]) / RIDGE))
    z_squared = (2 * np.log(len(fit.theta) / DELTA) + information) * fit.student
    return np.sqrt(z_squared * phi @ fit.covariance[arm] @ phi)


def learner_of(n_arms, rows, **options):
    learner = hj.Learner(n_arms, D, hj.LinUCB(ridge=RIDGE, confidence=1 - DELTA, **options), seed=0)
    learner.update(*rows)
    return learner


@pytest.mark.parametrize("anytime", [False, True])
@given(SEEDS, st.sampled_from([1, 3]), st.sampled_from([2, 20, 300]), st.sampled_from([0.01, 1]))
@example(0, 3, 300, 0.01)
@example(0, 3, 20, 1)
def test_the_bonus_is_the_formula(anytime, seed, n_arms, n_rows, noise):
    rows, queries = logged(seed, n_arms, n_rows, noise), np.array([[1, 0], [0.3, 2]])
    fit, bonus = plain_fit(n_arms, *rows), anytime_bonus if anytime else default_bonus
    found = learner_of(n_arms, rows, anytime=anytime).bounds(queries)
    widths = [[bonus(fit, arm, phi) for arm in range(n_arms)] for phi in queries]
    np.testing.assert_allclose(found["upper"], queries @ fit.theta.T + widths, rtol=1e-7)
    np.testing.assert_allclose(found["lower"], queries @ fit.theta.T - widths, rtol=1e-7)


def test_a_neglected_arm_grows_more_uncertain_without_end():
    def width(rows_elsewhere):
        arms = np.repeat([0, 1], [rows_elsewhere, 10])
        learner = hj.Learner(2, 1, hj.LinUCB(ridge=1))
        learner.update(np.ones((len(arms), 1)), arms, np.resize([1.0, -1.0], len(arms)))
        return learner.bounds([1.0])["upper"].values[0, 1]

    # Its leverage is 1/11, so its neglect is rows/22. Its own σ̂² is (10 + 1)/(10 − 10/11 + 1).
    sizes, noise = np.array([10_000, 1_000_000]), 121 / 111
    assert list(map(width, sizes)) == pytest.approx(
        np.sqrt(2 * np.log(sizes / 22) * noise / 11), rel=0.01
    )


def test_until_a_reward_is_seen_its_size_is_taken_to_be_1():
    learner = hj.Learner(1, 1, hj.LinUCB(ridge=1, confidence=1 - DELTA))
    # With no rows: σ̂² = ν = 1, so z² = 1/δ² − 1.
    assert learner.bounds([1.0])["upper"].item() == pytest.approx(99**0.5)
    learner.update(np.ones((3, 1)), [0] * 3, np.zeros(3))
    # Now Λ = 4, ν = 3 − 3/4 + 1 and σ̂² = 1/ν, so z²σ̂² = (1/δ)^(2/ν) − 1.
    assert learner.bounds([1.0])["upper"].item() == pytest.approx(
        ((100 ** (4 / 13) - 1) / 4) ** 0.5
    )


def test_online_bounds_borrow_their_size_from_the_log_until_they_have_their_own():
    features, arms, rewards = logged(0, 1, 50, 1)

    def upper(unit):
        learner = learner_of(1, ([[0.0, 0.0]], [0], [0.0]), max_bias=1e9)
        learner.update(features, arms, unit * rewards, offline=True)
        return learner.bounds(np.ones(D))["upper"].item()

    assert upper(100) == pytest.approx(100 * upper(1))
    assert upper(1) > abs(rewards).max()


@given(SEEDS, st.sampled_from([1, 3]), st.sampled_from([0.01, 1]))
def test_a_posterior_draw_has_the_covariance_of_the_standard_error(seed, n_arms, noise):
    rows = logged(seed, n_arms, 20, noise)
    learner, expected = learner_of(n_arms, rows), plain_fit(n_arms, *rows)
    covariance = learner.oracle.fit.covariance(learner.state.pooled)
    np.testing.assert_allclose(covariance, expected.covariance, rtol=1e-6, atol=1e-12)


@pytest.mark.parametrize(
    ("logged_reward", "max_bias", "expected"),
    [
        (0, 10, [0.6, 0.5, 2.5]),
        (0, 1, [0.6, 0.5, 0.6 + 0.4**0.5 + 0.6]),
        (9, 0, [6 - 0.4**0.5] * 2 + [2.5]),
    ],
    ids=["the online interval", "the overlap", "crossed"],
)
def test_two_intervals_meet_in_their_overlap(logged_reward, max_bias, expected):
    """Online: 1.5 ± 2/√4. Pooled: (6 + 6·logged)/10 ± (2/√10 + max_bias·6/10)."""
    learner = hj.Learner(1, 1, hj.LinUCB(beta=2, max_bias=max_bias))
    learner.update(np.ones(6), [0] * 6, [logged_reward] * 6, offline=True)
    learner.update(np.ones(3), [0] * 3, [2] * 3)
    np.testing.assert_allclose(learner.bounds([1.0]).to_dataarray().values.ravel(), expected)


def test_without_a_bonus_uncertainty_is_half_of_the_width():
    assert hj.Bounds(2.0, 1.0, 7.0).score("uncertainty") == 3


def test_an_arm_with_less_than_its_share_of_rows_keeps_one_degree_of_freedom():
    # The last arm's one short row counts for less than the parameter that it fits.
    rows = np.array([[100.0, 0]] * 5 + [[3, 0]]), np.array([0] * 5 + [1]), np.arange(6.0)
    learner = learner_of(2, rows)
    noise = learner.oracle.fit.noise(learner.state.pooled)
    assert noise.ravel() == pytest.approx(plain_fit(2, *rows).noise)


@pytest.mark.parametrize(
    ("low", "high", "ridge"),
    [(-30, 20, RIDGE), (-20, 30, None)],
)
@pytest.mark.filterwarnings("ignore:the rewards")
def test_the_guaranteed_bounds_are_the_formula(low, high, ridge):
    oracle = hj.LinUCB(ridge=ridge, confidence=1 - DELTA, anytime=True, reward_range=(low, high))
    query, ridge = np.array([0.2, 0.3]), ridge or 1.0
    random = np.random.default_rng(0)
    features, arms = random.normal(size=(4000, D)) * [1, 0.1], random.integers(2, size=4000)
    rewards = features[:, 0] + random.uniform(-6, 6, 4000)
    learner = hj.Learner(2, D, oracle)
    learner.update(features, arms, rewards)
    most = max(-low, high) / np.maximum(np.sqrt((features**2).mean(axis=0)), query)
    for arm, found in enumerate(learner.bounds(query).to_dataarray().values[:, 0].T):
        x, r = features[arms == arm], rewards[arms == arm]
        gram = ridge * np.eye(D) + x.T @ x
        moved = np.linalg.solve(gram, query)
        evidence = 2 * np.log(2 / DELTA) + np.log(np.linalg.det(gram / ridge))
        bonus = (high - low) / 2 * np.sqrt(evidence * query @ moved) + ridge * abs(moved) @ most
        expected = moved @ x.T @ r + np.array([0, -bonus, bonus])
        assert expected[2] < high
        np.testing.assert_allclose(found, expected.clip(low), rtol=1e-9)
