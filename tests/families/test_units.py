"""With default settings, no unit or origin changes a decision."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

import hybrid_jax as hj

ORACLES = [None, hj.PosteriorSampling()]
SEEDS = st.integers(0, 10_000)
# A unit, and an origin in that unit.
FRAMES = st.tuples(st.sampled_from([1e-9, 1e-3, 7.0, 1e9]), st.sampled_from([0, -3, 1e3, 2e4]))
UNIX_DAYS, SAME = (86_400.0, 2e4), (1.0, 0)


def moved(values, frame):
    return frame[0] * (values + frame[1])


@pytest.mark.parametrize("shared", [False, True])
@pytest.mark.parametrize("oracle", [None, hj.LinUCB()])
@settings(max_examples=6)
@given(SEEDS, FRAMES, FRAMES)
@example(0, UNIX_DAYS, (1.0, 1e6))
def test_a_learner_from_its_first_row(oracle, shared, seed, column, paid):
    def play(column, paid):
        random, arms = np.random.default_rng(seed), []
        learner = hj.Learner(3, 2, oracle, shared=shared, seed=0)
        for _ in range(25):
            plain = random.normal(size=(3, 2) if shared else 2)
            context = np.stack([moved(plain[..., 0], column), plain[..., 1]], axis=-1)
            arms += [*learner.recommend(context), arm := learner.act(context)[0]]
            mean = plain[arm, 0] if shared else plain[0] * (arm - 1)
            learner.update(context, arm, moved(mean + random.normal(), paid))
        return arms, learner.bounds(context).to_dataarray() / paid[0] - paid[1]

    (arms, bounds), (expected_arms, expected) = play(column, paid), play(SAME, SAME)
    assert arms == expected_arms
    np.testing.assert_allclose(bounds, expected, atol=1e-6)


@settings(max_examples=5)
@given(FRAMES, FRAMES)
def test_a_learner_from_a_log(column, paid):
    def answers(column, paid):
        table = hj.example_log(300)
        table = table.assign(age=moved(table.age, column), profit=moved(table.profit, paid))
        log = hj.read_log(table, action="offer", reward="profit", context=["age", "device"])
        learner = hj.Learner.from_log(log, seed=0)
        return [*learner.act(table), *learner.recommend(table)]

    assert answers(column, paid) == answers(SAME, SAME)


@pytest.mark.slow
@pytest.mark.parametrize("oracle", ORACLES)
@settings(max_examples=6)
@given(SEEDS, st.tuples(st.sampled_from([1e-9, 7.0, 1e9]), st.sampled_from([0, -3, 100])))
def test_a_tabular_learner_from_its_first_row(oracle, seed, paid):
    def play(paid):
        random, actions = np.random.default_rng(seed), []
        learner, state = hj.TabularLearner(3, 2, 3, oracle, seed=0), 0
        for step in np.arange(45) % 3:
            actions += [learner.recommend(state, step), action := learner.act(state, step)]
            reward, following = action * state + random.random(), random.integers(3)
            learner.update(state, action, moved(reward, paid), following)
            state = following
        return actions

    assert play(paid) == play(SAME)


@pytest.mark.parametrize("from_log", [False, True])
def test_a_column_that_varies_by_rounding_alone_is_constant(from_log):
    rewards = np.random.default_rng(0).normal(5, 1, 400)
    table = pd.DataFrame({"x": [0.3, 0.1 + 0.2] * 200, "arm": 0, "paid": rewards})
    if from_log:
        learner = hj.Learner.from_log(hj.read_log(table, action="arm", reward="paid", context="x"))
    else:
        learner = hj.Learner(1, 1)
        learner.update(table.x, table.arm, table.paid)
    estimates = learner.bounds([[0.3], [0.1 + 0.2], [0.31]])["estimate"]
    np.testing.assert_allclose(estimates, rewards.mean())


@pytest.mark.slow
@pytest.mark.parametrize("oracle", [hj.LinUCB(), hj.PosteriorSampling()])
def test_a_run(oracle):
    base = hj.LinearBandit.random(10, 20, 4)
    features = np.concatenate([base.features, np.ones((10, 20, 1))], axis=2)

    def regret(unit=1.0, origin=0.0, paid=1.0, shift=0.0, **options):
        columns = features * [unit, 1, 1, 1, 1] + [origin, 0, 0, 0, 0]
        theta = paid * np.array([1 / unit, 0, 0, 0, shift - origin / unit])
        env = hj.LinearBandit(columns, theta, paid)
        result = hj.run(env, oracle, n_offline=[0, 50], n_online=300, trials=20, **options)
        return result["regret"].isel(episode=-1).values / paid

    exact = regret(dtype="float64")
    for far in [{"unit": 86_400, "origin": 1.7e9}, {"shift": 1e6}, {"paid": 1e-20}]:
        np.testing.assert_allclose(regret(**far), exact, rtol=1e-5)
    assert regret(unit=1e-3).mean() == pytest.approx(regret().mean(), rel=0.02)
