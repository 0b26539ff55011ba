"""Every term of the bounds with a ridge, against the manual's formulas worked out from the rows."""

from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

import hybrid_jax as hj
from hybrid_jax.families.linear import bounds

pytestmark = pytest.mark.filterwarnings("ignore:anytime=True has no|every reward so far")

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
    evidence = 2 * np.log(len(fit.theta) / DELTA)
    information = np.log(np.linalg.det(np.linalg.inv(fit.inverse[arm]) / RIDGE))
    norm = max(np.linalg.norm(fit.theta[arm]), fit.prior**0.5 * (D**0.5 + evidence**0.5))
    beta = np.sqrt(fit.noise[arm] * (evidence + information)) + RIDGE**0.5 * norm
    return beta * np.sqrt(fit.student * phi @ fit.inverse[arm] @ phi)


def learner_of(n_arms, rows, **options):
    learner = hj.Learner(n_arms, D, hj.LinUCB(ridge=RIDGE, confidence=1 - DELTA, **options))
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


def test_the_anytime_norm_is_at_least_that_of_the_estimate():
    # One arm of many has all of the signal, and few of the rows.
    arms = np.repeat([0, 1, 2], [500, 500, 4])
    rows = (np.random.default_rng(0).normal(size=(len(arms), D)), arms)
    rows += (50.0 * (arms == 2) * rows[0][:, 0],)
    fit, phi = plain_fit(3, *rows), np.ones(D)
    assert np.linalg.norm(fit.theta[2]) > 5 * fit.prior**0.5
    upper = learner_of(3, rows, anytime=True).bounds(phi)["upper"].values[0, 2]
    assert upper == pytest.approx(fit.theta[2] @ phi + anytime_bonus(fit, 2, phi))


def test_until_a_reward_is_seen_its_size_is_taken_to_be_1():
    learner = hj.Learner(1, 1, hj.LinUCB(ridge=1, confidence=1 - DELTA))
    # With no rows: σ̂² = ν = 1, so z² = 1/δ² − 1.
    assert learner.bounds([1.0])["upper"].item() == pytest.approx(99**0.5)
    learner.update(np.ones((3, 1)), [0] * 3, np.zeros(3))
    # Now Λ = 4, ν = 3 − 3/4 + 1 and σ̂² = 1/ν, so z²σ̂² = (1/δ)^(2/ν) − 1.
    assert learner.bounds([1.0])["upper"].item() == pytest.approx(
        ((100 ** (4 / 13) - 1) / 4) ** 0.5
    )


def test_online_bounds_borrow_their_scales_from_the_log_until_they_have_their_own():
    features, arms, rewards = logged(0, 1, 50, 1)
    learner, phi = learner_of(1, ([[0.0, 0.0]], [0], [0.0]), max_bias=1e9), np.ones(D)
    learner.update(features, arms, 100 * rewards, offline=True)
    pooled = plain_fit(
        1, np.vstack([features, [0, 0]]), np.append(arms, 0), np.append(100 * rewards, 0)
    )
    # The online fit has Λ = λI and ν = 2, so z² = 2·(1/δ − 1).
    variance = max(pooled.noise[0] / RIDGE, pooled.prior) * (phi @ phi)
    assert learner.bounds(phi)["upper"].item() == pytest.approx(
        np.sqrt(2 * (1 / DELTA - 1) * variance)
    )


@given(SEEDS, st.sampled_from([1, 3]), st.sampled_from([0.01, 1]))
def test_a_posterior_draw_has_the_covariance_of_the_standard_error(seed, n_arms, noise):
    rows = logged(seed, n_arms, 20, noise)
    fit, expected = learner_of(n_arms, rows).state.pooled, plain_fit(n_arms, *rows)
    size, unit = bounds.scales(fit, RIDGE), np.tile(np.eye(D), (n_arms, 1, 1))
    drawn = bounds.drawn_theta(fit.theta, bounds.covariance(fit, RIDGE, size), unit)
    moves = drawn - expected.theta[..., None]
    np.testing.assert_allclose(moves @ moves.mT, expected.covariance, rtol=1e-6, atol=1e-12)
    errors = bounds.standard_error(fit, np.eye(D), RIDGE, size)
    np.testing.assert_allclose(errors**2, expected.covariance.diagonal(axis1=1, axis2=2))


def test_two_intervals_meet_in_their_overlap():
    pooled = hj.Bounds.around(np.array([0.0, 0.0, 0.0]), np.array([2.0, 2.0, 2.0]))
    online = hj.Bounds.around(np.array([2.0, -5.0, 0.0]), np.array([1.0, 1.0, 3.0]))
    estimate, lower, upper, bonus = map(list, bounds.intersect(pooled, online))
    assert (lower, upper, bonus) == ([1, -2, -2], [2, -4, 2], [1, 1, 2])
    assert estimate == [1, -2, 0]


def test_crossed_intervals_keep_the_estimate_between_their_ends():
    below, above = (hj.Bounds.around(np.array([mean]), np.array([1.0])) for mean in (0.0, 5.0))
    assert np.ravel(bounds.intersect(below, above)[:3]).tolist() == [1, 4, 1]


def test_without_a_bonus_uncertainty_is_half_of_the_width():
    assert hj.Bounds(2.0, 1.0, 7.0).score("uncertainty") == 3


def test_a_bias_reaches_only_as_far_as_the_logs_share_of_the_rows():
    learner = hj.Learner(1, 1, hj.LinUCB(beta=0, max_bias=1))
    learner.update(np.ones((6, 1)), [0] * 6, np.zeros(6), offline=True)
    learner.update(np.ones((3, 1)), [0] * 3, np.zeros(3))
    assert bounds.bias_reach(*learner.state, np.array([[2.0]])).item() == pytest.approx(2 * 6 / 10)


def test_a_fit_with_no_reward_yet_takes_both_of_its_fallbacks_scales():
    fit = hj.Learner(1, 1, hj.LinUCB(ridge=1)).state.pooled
    assert bounds.scales(fit, 1.0, bounds.Scales(4.0, 9.0, 100.0)) == (4, 9, 1)


def test_an_arm_with_less_than_its_share_of_rows_keeps_one_degree_of_freedom():
    # The last arm's one short row counts for less than the parameter that it fits.
    rows = np.array([[100.0, 0]] * 5 + [[3, 0]]), np.array([0] * 5 + [1]), np.arange(6.0)
    noise = bounds.scales(learner_of(2, rows).state.pooled, RIDGE).noise
    assert noise.ravel() == pytest.approx(plain_fit(2, *rows).noise)


@pytest.mark.parametrize(
    ("name", "low", "high", "ridge"),
    [("reward_range", -30, 20, RIDGE), ("reward_range", -20, 30, RIDGE), ("clip", -2, 3, None)],
)
@pytest.mark.filterwarnings("ignore:the rewards")
def test_the_guaranteed_bounds_are_the_formula(name, low, high, ridge):
    """A `clip` limits the means alone, so the noise may be larger than it allows."""
    oracle = hj.LinUCB(ridge=ridge, confidence=1 - DELTA, anytime=True, **{name: (low, high)})
    query, ridge = np.array([0.2, 0.3]), ridge or 1.0
    random = np.random.default_rng(0)
    features, arms = random.normal(size=(4000, D)) * [1, 0.1], random.integers(2, size=4000)
    rewards = features[:, 0] + random.uniform(-6, 6, 4000)
    learner = hj.Learner(2, D, oracle)
    learner.update(features, arms, rewards)
    noise = bounds.scales(learner.state.pooled, ridge).noise.ravel().clip((high - low) ** 2 / 4)
    most = max(-low, high) / np.maximum(np.sqrt((features**2).mean(axis=0)), query)
    for arm, found in enumerate(learner.bounds(query).to_array().values[:, 0].T):
        x, r = features[arms == arm], rewards[arms == arm]
        gram = ridge * np.eye(D) + x.T @ x
        moved = np.linalg.solve(gram, query)
        evidence = 2 * np.log(2 / DELTA) + np.log(np.linalg.det(gram / ridge))
        bonus = np.sqrt(noise[arm] * evidence * query @ moved) + ridge * abs(moved) @ most
        expected = moved @ x.T @ r + np.array([0, -bonus, bonus])
        assert expected[2] < high
        np.testing.assert_allclose(found, expected.clip(low), rtol=1e-9)
