"""Small inputs that broke other bandit libraries: disjoint, ridge 1, β = 1, no intercept."""

import numpy as np
import pytest

import hybrid_jax as hj


def learner(arms=("a",), n_features=1, beta=1.0, seed=0):
    return hj.Learner(arms=arms, n_features=n_features, oracle=hj.LinUCB(beta=beta), seed=seed)


def bonus(model, context):
    bounds = model.bounds([context])
    return (bounds.upper - bounds.estimate).item()


@pytest.mark.parametrize("x", [1e4, 1e9])
def test_a_large_context_does_not_cancel_the_bonus(x):
    model = learner()
    model.update([[x]], ["a"], [1.0])
    assert bonus(model, [x]) == pytest.approx(1, abs=1e-6)


def test_a_million_collinear_rows():
    model, n = learner(n_features=2), 1_000_000
    model.update(np.ones((n, 2)), np.full(n, "a"), np.ones(n))
    assert model.bounds([[1, 1]]).estimate.item() == pytest.approx(1, abs=1e-5)
    assert bonus(model, [1, -1]) == pytest.approx(2**0.5, abs=1e-6)


def test_no_ridge_is_refused_by_name():
    with pytest.raises(ValueError, match="ridge"):
        hj.Learner(arms=["a"], n_features=1, oracle=hj.LinUCB(beta=1.0, ridge=0))


@pytest.mark.parametrize("method", ["act", "recommend"])
def test_ties_fall_at_random_from_the_seed(method):
    first, again, other = (
        getattr(learner(["a", "b"], seed=seed), method)(np.ones((1000, 1))) for seed in (0, 0, 1)
    )
    assert 440 < (first == "a").sum() < 560
    assert (first == again).all()
    assert (first != other).any()


def test_beta_and_the_square_root_are_kept():
    model = learner(beta=2.0)
    model.update([[1.0]], ["a"], [2.0])
    assert model.bounds([[1.0]]).upper.item() == pytest.approx(1 + 2**0.5)


@pytest.mark.parametrize("arms", [[101, 205], ["101", "205"], [1, 0], [7, "7"], [0, 2**70]])
def test_labels_are_not_indices(arms):
    model = learner(arms)
    model.update([[1.0], [1.0]], arms, [0.0, 1.0])
    assert model.act([[1.0]]).tolist() == model.recommend([[1.0]]).tolist() == [arms[1]]
    assert model.bounds([[1.0]]).arm.values.tolist() == arms


def test_a_declared_arm_needs_no_rows():
    model = learner(["a", "b", "c"])
    model.update([[1.0], [1.0]], ["a", "b"], [0.0, 1.0])
    assert model.bounds([[1.0]]).upper.sel(arm="c").item() == 1

    log = hj.BanditLog.from_arrays([[1.0], [1.0]], ["a", "b"], [0.0, 1.0], arms=model.arms)
    assert hj.Learner.from_log(log, model.oracle).bounds([[1.0]]).equals(model.bounds([[1.0]]))


def test_a_reloaded_learner_acts_the_same(tmp_path):
    def five_steps(model):
        actions = []
        for _ in range(5):
            actions += model.act([[1.0]]).tolist()
            model.update([[1.0]], actions[-1:], [0.0])
        return actions

    unbroken, stopped = learner(range(20)), learner(range(20))
    before = five_steps(stopped)
    stopped.save(tmp_path / "learner")
    after = five_steps(hj.Learner.load(tmp_path / "learner"))
    assert before + after == five_steps(unbroken) + five_steps(unbroken)


@pytest.mark.parametrize("oracle", [None, hj.UCBVI(beta=1.0), hj.PosteriorSampling()])
@pytest.mark.parametrize(("terminated", "value"), [(False, 3), (True, 1)])
def test_a_time_limit_is_not_an_ending(oracle, terminated, value):
    log = hj.EpisodicLog.from_arrays(
        episodes=[0], states=[0], actions=[0], rewards=[1], next_states=[0], terminated=[terminated]
    )
    model = hj.TabularLearner.from_log(log, oracle, horizon=3)
    assert model.bounds().estimate.item() == pytest.approx(value)


@pytest.mark.parametrize("hole", [np.nan, None, np.inf])
def test_a_hole_is_named_by_its_row(hole):
    model = learner(n_features=2)
    with pytest.raises(ValueError, match=r"rewards\[1\]"):
        model.update(np.ones((2, 2)), ["a", "a"], [1.0, hole])
    with pytest.raises(ValueError, match=r"contexts\[1, 0\]"):
        model.update([[1, 1], [hole, 1]], ["a", "a"], [1.0, 1.0])
    assert model.n_rows == 0


def test_a_decimal_comma_in_a_new_row_is_named():
    table = {"arm": ["red", "blue"], "Price": [1.5, 2.0], "reward": [1, 0]}
    model = hj.Learner.from_log(hj.read_log(table, action="arm", reward="reward", context="Price"))
    with pytest.raises(ValueError, match=r"'Price'.*'1,5'"):
        model.act({"Price": "1,5"})
