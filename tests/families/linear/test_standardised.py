"""The default LinUCB: its bounds against the manual's formulas, and in hard cases."""

import warnings

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

import hybrid_jax as hj
from hybrid_jax.families.linear.parts import DesignMatrix
from hybrid_jax.maths.choice import TIE

pytestmark = pytest.mark.filterwarnings("ignore:anytime=True has no|the rewards")

D, DELTA = 2, 0.1


def logged(seed, n_arms, n_rows):
    """Skewed rewards. The last arm is rare and noisy."""
    random = np.random.default_rng(seed)
    arms = np.append(random.integers(max(n_arms - 1, 1), size=n_rows), [n_arms - 1] * 3)
    features = random.normal(size=(len(arms), D)) * [30, 0.1] + [5, 0]
    noise = (1 + arms) * random.exponential(size=len(arms))
    return features, arms, 7 + features[:, 0] / 30 + noise


def plain_bounds(n_arms, features, arms, rewards, query, anytime, limits):
    def scores(x):
        return np.c_[np.ones(len(x)), (x - features.mean(axis=0)) / features.std(axis=0)]

    z, y, phi = scores(features), (rewards - rewards.mean()) / rewards.std(), scores(query)[0]
    own, share = [(z[arms == arm], y[arms == arm]) for arm in range(n_arms)], 1.0
    for _ in range(2):
        penalty = share * np.diag([1, D, D])
        inverse = [np.linalg.inv(penalty + x.T @ x) for x, _ in own]
        theta = [m @ x.T @ r for m, (x, r) in zip(inverse, own, strict=True)]
        left = np.array([((r - x @ t) ** 2).sum() for t, (x, r) in zip(theta, own, strict=True)])
        free = np.array(
            [len(x) - np.trace(x @ m @ x.T) for m, (x, _) in zip(inverse, own, strict=True)]
        )
        share = np.clip((left.sum() + 1) / (free.sum() + 1), 1e-4, 1)
    squares, nu = left + [t @ penalty @ t for t in theta], free.sum() + 1
    pooled, low, high = (squares.sum() + 1) / nu, y.min(), y.max()
    bend = min(pooled, 1) ** 2 / max(-low * high, 1)
    for arm in range(n_arms):
        mean, leverage, ends = phi @ theta[arm], phi @ inverse[arm] @ phi, []
        variance = max(pooled, pooled + bend * mean * (high + low - mean))
        if n_arms > 1:
            variance = max(variance, (squares[arm] + pooled) / (free[arm] + 1))
        for side in (-1, 1):
            odds = (max(n_arms / 3, 1) if side < 0 else 1) / DELTA
            evidence = np.log(max(odds, leverage * len(y) / (n_arms * (D + 1))))
            if anytime:
                evidence = np.log(odds * n_arms / np.linalg.det(inverse[arm] @ penalty) ** 0.5)
            slope, x = max(side * bend * (high + low), 0), 2 * np.log(odds) / nu
            if limits:
                slope = max(slope, abs(limits[side > 0] - rewards.mean()) / rewards.std() / 2)
            rate = 2 * evidence * leverage
            width = np.roots([1, -rate * slope, -rate * variance * np.expm1(x) / x]).max()
            ends.append(mean + side * width)
        yield np.clip(
            rewards.mean() + rewards.std() * np.array([mean, *ends]), *limits or (None, None)
        )


@pytest.mark.parametrize(("anytime", "limits"), [(False, None), (True, None), (False, (-9, 99))])
@given(st.integers(0, 10_000), st.sampled_from([1, 2, 7]), st.sampled_from([3, 30, 400]))
@example(0, 7, 400)
def test_the_bounds_are_the_formula(anytime, limits, seed, n_arms, n_rows):
    rows, query = logged(seed, n_arms, n_rows), np.array([[20, 0.1]])
    oracle = hj.LinUCB(confidence=1 - DELTA, anytime=anytime, reward_range=limits)
    learner = hj.Learner(n_arms, D, oracle)
    learner.update(*rows)
    expected = np.array(list(plain_bounds(n_arms, *rows, query, anytime, limits))).T
    np.testing.assert_allclose(learner.bounds(query).to_dataarray()[:, 0], expected, rtol=1e-7)


def test_scores_caps_and_draws_follow_the_bounds():
    rows, query = logged(0, 7, 400), np.array([[20, 0.1]])
    estimate, lower, upper = np.transpose(list(plain_bounds(7, *rows, query, False, None)))
    origin, unit, cap = rows[2].mean(), rows[2].std(), np.median(upper - estimate)
    plain, capped = (hj.Learner(7, D, hj.LinUCB(confidence=0.9, bonus_cap=x)) for x in (None, cap))
    for learner in plain, capped:
        learner.update(*rows)
    np.testing.assert_allclose(capped.bounds(query)["upper"][0], upper.clip(max=estimate + cap))
    for rule, expected in [
        ("optimism", upper - origin),
        ("pessimism", lower - origin),
        ("uncertainty", upper - estimate),
    ]:
        scores = plain.oracle.policy(plain.spec, plain.state, rule).scores(query.T)
        np.testing.assert_allclose(scores * TIE * unit, expected, atol=1e-6)


def test_a_posterior_has_the_standard_error_of_a_mean():
    rewards = np.random.default_rng(0).normal(5, 3, 2000)
    learner = hj.Learner(2, 1, hj.LinUCB())
    learner.update(np.ones(2000), np.arange(2000) % 2, rewards + 8 * (np.arange(2000) % 2))
    model, fit = learner.oracle.fit, learner.state.pooled
    mean, variance = model.predict(fit, DesignMatrix(model.design(fit, np.ones((1, 1)))))[:2]
    np.testing.assert_allclose(8 * variance**0.5 / (mean[1] - mean[0]), 3 / 1000**0.5, rtol=0.05)


def test_a_stated_range_stands_in_for_the_rewards_origin_and_unit():
    def table(low, span):
        learner = hj.Learner(1, 1, hj.LinUCB(reward_range=(low, low + span)))
        before = learner.bounds([1.0]).to_dataarray().values.ravel()
        learner.update(np.ones(400), [0] * 400, [low] * 400)
        return (np.append(before, learner.bounds([1.0]).to_dataarray()) - low) / span

    assert table(3, 8)[0] == 0.5
    np.testing.assert_allclose(table(3, 8), table(-2, 0.5), atol=1e-12)


@pytest.mark.parametrize("d", [2, 60], ids=["solved when asked", "rank-one"])
def test_rows_one_at_a_time_give_the_bounds_of_one_batch(d):
    random = np.random.default_rng(0)
    features, arms = random.normal(size=(900, d)) + 1e3, random.integers(2, size=900)
    rewards = features[:, 0] * arms + random.normal(size=900)
    single, batch = hj.Learner(2, d), hj.Learner(2, d)
    batch.update(features, arms, rewards)
    for row in zip(features, arms, rewards, strict=True):
        single.update(*row)
    found, expected = (x.bounds(features[:20]).to_dataarray().values for x in (single, batch))
    slack = 1e-6 if d == 2 else 0.1  # of a width: a large model's units lag behind its rows
    assert (abs(found - expected) <= slack * (expected[2] - expected[1])).all()


def clicks(counts, oracle=None):
    """A learner after (clicks, pulls) for each arm."""
    learner = hj.Learner(len(counts), 1, oracle, seed=0)
    arms = np.repeat(range(len(counts)), [pulls for _, pulls in counts])
    rewards = np.concatenate([np.arange(pulls) < paid for paid, pulls in counts])
    learner.update(np.ones(len(arms)), arms, rewards)
    return learner


def test_stating_the_range_of_rare_clicks_leaves_wilson_s_upper_bound():
    stated, plain = (clicks([(4, 400)], hj.LinUCB(reward_range=x)) for x in ((0, 1), None))
    assert stated.bounds([1.0])["upper"] == plain.bounds([1.0])["upper"]


def test_rewards_that_never_differ_have_no_known_scale():
    with pytest.warns(UserWarning, match="scale is unknown.*reward_range"):
        assert clicks([(0, 400)]).bounds([1.0]).attrs["doubts"]
    with warnings.catch_warnings(action="error"):
        bounds = clicks([(0, 400)], hj.LinUCB(reward_range=(0, 1000))).bounds([1.0])
    assert bounds["lower"] == 0
    assert 1 < bounds["upper"] < 30


def test_the_recommended_arms_lower_bound_holds_after_selection():
    random, above = np.random.default_rng(0), []
    for _ in range(200):
        learner = clicks([(paid, 300) for paid in random.binomial(300, 0.005, 30)])
        lower = learner.bounds([1.0])["lower"].values[0]
        assert lower.min() >= 0
        above.append(lower[learner.recommend([1.0])] > 0.005)
    assert np.mean(above) <= 0.05


@pytest.mark.parametrize("limits", [{}, {"reward_range": (0, 1)}, {"clip": (0, 1)}])
@pytest.mark.filterwarnings("ignore:every reward")
def test_thirty_pulls_without_a_click_do_not_rule_out_a_rate_of_a_twentieth(limits):
    assert clicks([(0, 30)], hj.LinUCB(anytime=True, **limits)).bounds([1.0])["upper"] >= 0.05


def test_a_stated_range_makes_bounds_hold_at_all_times_at_once():
    random, held = np.random.default_rng(0), []
    for _ in range(40):
        learner = hj.Learner(1, 1, hj.LinUCB(anytime=True, reward_range=(0, 1000)))
        agent, inside = learner.agent, True
        for size in [1, 2, 5, 20, 100, 500]:
            learner.update(np.ones(size), [0] * size, 1000.0 * (random.random(size) < 0.02))
            _, lower, upper, _ = agent.bounds(np.ones((1, 1, 1)))
            inside &= 0 <= lower.item() <= 20 <= upper.item() < (1001 if size < 500 else 150)
        held.append(inside)
    assert np.mean(held) >= 0.95


@pytest.mark.parametrize("settings", [{}, {"ridge": 1}, {"beta": 2}])
def test_lower_bounds_that_clipping_ties_still_rank_the_arms(settings):
    learner = clicks([(3, 100), (0, 100), (0, 0)], hj.LinUCB(clip=(0, 1), **settings))
    assert not learner.recommend(np.ones(50)).any()


@pytest.mark.parametrize("shape", ["curved", "heavy tail", "clean"])
def test_bounds_say_when_they_cannot_cover_even_after_saving(shape, tmp_path):
    random = np.random.default_rng(0)
    x, learner = random.normal(size=20_000), hj.Learner(2, 1)
    noise = random.pareto(1.5, len(x)) if shape == "heavy tail" else random.normal(size=len(x))
    learner.update(x, random.integers(2, size=len(x)), x ** (1 + (shape == "curved")) + noise)
    learner.save(tmp_path / "learner.zip")
    words = "misses a pattern" if shape == "curved" else shape
    for each in (learner, hj.Learner.load(tmp_path / "learner.zip")):
        doubts = each.bounds([0.0]).attrs.get("doubts", [])
        assert [words in doubt for doubt in doubts] == [True] * (shape != "clean")
