"""Eligible arms, new arms, posterior sampling, and the probability of each choice."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import norm

import hybrid_jax as hj
from hybrid_jax.families.linear.thompson import probability_highest

ORACLES = [hj.LinUCB(beta=1.0), hj.LinUCB(), hj.PosteriorSampling()]


def ranked():
    """At x = 1, "a" is plainly better than "b", and "b" than "c"."""
    learner = hj.Learner(["a", "b", "c"], 1, hj.LinUCB(beta=1.0), seed=0)
    learner.update(np.ones(30), ["a", "b", "c"] * 10, [3, 2, 1] * 10)
    return learner


def unsure(oracle, shared, seed=0):
    """A learner whose four arms are all in doubt, and one context for it."""
    rng = np.random.default_rng(3)
    learner = hj.Learner(4, 3, oracle, shared=shared, seed=seed)
    learner.update(rng.normal(size=(24, 3)), np.arange(24) % 4, rng.normal(size=24))
    return learner, rng.normal(size=(4, 3) if shared else 3)


@pytest.mark.parametrize(
    ("available", "expected"),
    [
        (["c", "b"], "bb"),
        ({"c"}, "cc"),
        ("c", "cc"),
        ([False, True, True], "bb"),
        ([["c"], {"a", "b"}], "ca"),
        (np.array([[False, False, True], [True, True, True]]), "ca"),
        (pd.Series({"c": True, "a": False, "b": False}), "cc"),
        (pd.Series([["c"], ["b", "c"]]), "cb"),
        (pd.DataFrame({"c": [True, True], "b": [False, True]}), "cb"),
    ],
)
def test_available_arms_in_every_spelling(available, expected):
    for choose in (ranked().act, ranked().recommend):
        assert "".join(choose([[1.0], [1.0]], available=available)) == expected


@pytest.mark.parametrize(
    ("available", "message"),
    [
        ([["a"], []], "nothing to choose in row 1"),
        (["a", "z"], "'z', which is not among"),
        ([True, False], "2 flags for 3 arms"),
        ([1, 0, 1], "True and False"),
        (np.ones((3, 3), bool), r"shape \[rows=2, arms=3\]"),
    ],
)
def test_bad_available_arms(available, message):
    with pytest.raises(ValueError, match=message):
        ranked().act([[1.0], [1.0]], available=available)


def test_a_new_arm_starts_fresh_and_the_others_keep_their_data():
    learner, before = ranked(), ranked().bounds([[1.0]])
    learner.add_arms("new")
    learner.add_arms([5, 6])
    bounds = learner.bounds([[1.0]])
    assert learner.arms == ("a", "b", "c", "new", 5, 6)
    assert bounds.isel(arm=slice(3)).equals(before)
    assert bounds.upper.values[0, 3:].tolist() == [1, 1, 1]
    learner.update([[1.0]], ["new"], [20.0])
    assert learner.act([[1.0]]).tolist() == ["new"]


def test_a_new_arm_with_shared_features_is_known_at_once():
    learner = hj.Learner(["a"], 1, hj.LinUCB(beta=0.0), shared=True, seed=0)
    learner.update([[1.0]], ["a"], [2.0])
    learner.add_arms("b")
    assert learner.bounds([[[1.0], [3.0]]]).estimate.values.tolist() == [[1, 3]]


@pytest.mark.parametrize("shared", [False, True])
@pytest.mark.parametrize("oracle", ORACLES)
def test_rows_one_by_one_choose_as_a_batch_does(oracle, shared):
    learners = [hj.Learner(5, 1, oracle, shared=shared, seed=0) for _ in range(2)]
    contexts, available = np.ones((400, 5, 1) if shared else (400, 1)), [0, 2, 3]
    batch = learners[0].act(contexts, available)
    single = np.concatenate([learners[1].act(context, available) for context in contexts])
    for chosen in (batch, single):
        assert set(chosen) == set(available)
        assert np.bincount(chosen)[available].min() > 100
    assert isinstance(oracle, hj.PosteriorSampling) or (batch == single).all()


@pytest.mark.parametrize("shared", [False, True])
@pytest.mark.parametrize("oracle", [hj.LinUCB(), hj.PosteriorSampling()])
@pytest.mark.parametrize(("available", "epsilon"), [(None, 0.0), ([0, 1, 3], 0.2)])
def test_a_probability_is_how_often_that_choice_is_made(oracle, shared, available, epsilon):
    learner, context = unsure(oracle, shared)
    many = np.broadcast_to(context, (50_000, *context.shape))
    frequency = np.bincount(learner.act(many, available, epsilon=epsilon), minlength=4) / len(many)
    arms, probability = learner.act(many[:100], available, epsilon=epsilon, return_probability=True)
    assert available is None or frequency[2] == 0
    assert len(set(arms)) > 2 or (isinstance(oracle, hj.LinUCB) and not epsilon)
    for arm in set(arms):
        assert probability[arms == arm].mean() == pytest.approx(frequency[arm], abs=0.01)


@pytest.mark.parametrize("shared", [False, True])
@pytest.mark.parametrize("oracle", ORACLES)
def test_tied_arms_share_the_probability(oracle, shared):
    learner, context = unsure(oracle, shared)
    if oracle.is_scale_free and not shared:  # each arm has an intercept, so give all the same rows
        learner = hj.Learner(learner.arms, context.shape[-1], oracle, seed=0)
        for arm in learner.arms:
            learner.update(np.eye(context.shape[-1])[:2], [arm] * 2, [0.0, 1.0])
    _, probability = learner.act(0 * context, [0, 1, 2], return_probability=True)
    assert probability == pytest.approx([1 / 3], rel=1e-6)


@given(
    lead=st.floats(-4, 4),
    widths=st.tuples(st.floats(-8, 8), st.floats(-8, 8)),
    offset=st.sampled_from([0.0, 5.0]),
)
def test_the_integral_is_exact_for_two_arms_of_any_widths(lead, widths, offset):
    error = 10.0 ** np.array([widths])
    mean = (offset + np.array([[lead, 0.0]])) * np.hypot(*error[0])
    chance = probability_highest(mean, error, np.array([0]))
    assert chance == pytest.approx([norm.cdf(lead)], rel=1e-4)


@pytest.mark.parametrize("spread", [0.0, 3.0])
def test_the_integrals_of_many_arms_sum_to_one(spread):
    mean, width = spread * np.random.default_rng(0).normal(size=(2, 1, 60)).repeat(60, axis=1)
    assert probability_highest(mean, np.exp(width), np.arange(60)).sum() == pytest.approx(
        1, abs=1e-6
    )


@pytest.mark.parametrize("shared", [False, True])
def test_asking_has_no_effect_on_later_actions(shared):
    (asked, context), (left, _) = (unsure(hj.PosteriorSampling(), shared) for _ in range(2))
    for _ in range(20):
        asked.recommend(context)
        assert asked.act(context, return_probability=True)[0] == left.act(context)


@pytest.mark.parametrize("shared", [False, True])
@pytest.mark.parametrize("oracle", ORACLES)
def test_it_learns(oracle, shared):
    rng, learner = np.random.default_rng(0), hj.Learner(4, 3, oracle, shared=shared, seed=0)
    contexts = rng.normal(size=(40, 25, 4, 3) if shared else (40, 25, 3))
    means = contexts @ rng.normal(size=3 if shared else (3, 4))
    for batch, mean in zip(contexts, means, strict=True):
        arms = learner.act(batch)
        learner.update(batch, arms, mean[np.arange(25), arms] + rng.uniform(-1, 1, 25))
    assert (learner.recommend(contexts[0]) == means[0].argmax(axis=1)).mean() > 0.85


def test_inverse_probabilities_are_unbiased_weights():
    (learner, _), rng = unsure(hj.PosteriorSampling(), shared=False), np.random.default_rng(0)
    contexts = rng.normal(size=(3000, 3))
    arms, probability = learner.act(contexts, epsilon=0.1, return_probability=True)
    for arm in range(4):
        assert ((arms == arm) / probability).mean() == pytest.approx(1, abs=0.2)
