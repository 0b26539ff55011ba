"""With no oracle given, a learner has the right model, and survives a log that is stale."""

import numpy as np
import pandas as pd
import pytest

import hybrid_jax as hj

pytestmark = pytest.mark.filterwarnings("error")


def logged(means, n=2000, seed=0, n_arms=2, pay=lambda means, random: random.normal(means, 0.3)):
    random = np.random.default_rng(seed)
    table = pd.DataFrame(random.uniform(-2, 2, (n, 2)), columns=["x", "z"])
    table["arm"] = random.integers(n_arms, size=n)
    return table.assign(paid=pay(np.broadcast_to(means(table), n), random))


def read(table, context=("x", "z"), **options):
    return hj.read_log(table, action="arm", reward="paid", context=context, **options)


def bowl(table):
    return np.where(table.arm == 0, table.x**2, 1.3)


GRID = pd.DataFrame({"x": np.linspace(-2, 2, 201), "z": 0.0})
TRUTH = np.c_[GRID.x**2, np.full(201, 1.3)]


def covered(learner):
    bounds = learner.bounds(GRID)
    return ((bounds.lower <= TRUTH) & (bounds.upper >= TRUTH)).mean()


def test_a_curve_gets_the_kernel_in_any_order_of_rows_and_columns():
    table = logged(bowl)
    learner = hj.Learner.from_log(read(table))
    assert TRUTH[range(201), learner.recommend(GRID)].mean() > TRUTH.max(axis=1).mean() - 0.02
    assert covered(learner) > 0.95
    other = hj.Learner.from_log(read(table.sort_values("paid"), ["z", "x"]))
    np.testing.assert_allclose(
        *(x.bounds(GRID).to_dataarray() for x in (learner, other)), atol=1e-3
    )


def test_a_line_that_misses_a_curve_widens_its_bounds(tmp_path):
    hj.Learner.from_log(read(logged(bowl)), hj.LinUCB()).save(tmp_path / "learner.zip")
    learner = hj.Learner.load(tmp_path / "learner.zip")
    assert covered(learner) > 0.95
    bounds = learner.bounds(GRID)
    assert "widened" in bounds.attrs["doubts"][0]
    curved, flat = (bounds.upper - bounds.lower).mean("row")
    assert flat < curved / 5


def test_noise_gets_the_simplest_model():
    logs = [read(logged(lambda _: 0, 500, seed, n_arms=5)) for seed in range(20)]
    assert sum(type(hj.Learner.from_log(x).oracle.model) is hj.LinUCB for x in logs) >= 19


def test_rare_clicks_get_bounds_of_their_size_and_a_batch_spreads():
    table = logged(lambda _: 0.007, 10_000, n_arms=5, pay=lambda p, random: random.binomial(1, p))
    learner = hj.Learner.from_log(read(table), seed=0)
    assert learner.bounds(GRID).upper.max() < 0.03
    assert len(set(learner.act(GRID.iloc[[100] * 500]))) > 1


def test_an_arm_that_stopped_paying_is_judged_by_the_rows_since():
    table = logged(lambda rows: np.where(rows.arm == 0, 4 * (rows.index < 1500), 2), n_arms=3)
    shuffled = table.assign(when=table.index).sample(frac=1, random_state=0)
    for log in read(table), read(shuffled, time="when"):
        with pytest.warns(hj.DataWarning, match="only the last 500 of its 2,000 rows"):
            assert 0 not in hj.Learner.from_log(log).recommend(GRID)


def test_a_log_that_is_no_longer_true_is_found_out():
    table = logged(lambda rows: 1 - rows.arm / 2, 8000)
    learner, random, regret = (
        hj.Learner.from_log(read(table, []), seed=0),
        np.random.default_rng(0),
        0,
    )
    for _ in range(2000):
        [arm] = learner.act({})
        learner.update({}, arm, random.normal(arm / 2, 0.3))
        regret += (1 - arm) / 2
    assert regret < 200
    assert learner.bounds({}).lower.sel(arm=0) < 0.1


def test_actions_that_alternate_by_step_get_a_model_by_step():
    steps, actions = np.tile(np.arange(4), 500), np.random.default_rng(0).integers(2, size=2000)
    log = hj.EpisodicLog.from_arrays(
        episodes=np.arange(2000) // 4,
        states=0 * steps,
        actions=actions,
        rewards=1.0 * (actions == steps % 2),
        next_states=0 * steps,
    )
    learner = hj.Learner.from_log(log)
    assert learner.recommend([0] * 4, step=range(4)).tolist() == [0, 1, 0, 1]
    assert learner.bounds().lower.max() <= 4 <= learner.bounds().upper.max()


@pytest.mark.slow
def test_a_real_log_of_rare_clicks_shows_no_drift(outside_file):
    columns = [f"user_feature_{i}" for i in range(4)]
    path = outside_file("data/open-bandit/bts_men.csv")
    log = hj.read_log(path, action="item_id", reward="click", context=columns, time="timestamp")
    assert hj.Learner.from_log(log).n_rows == 10_000


@pytest.mark.parametrize("seed", range(3))
def test_clicks_that_are_noise_get_the_logistic_model(seed):
    table = logged(lambda _: 0.1, 3000, seed, 10, lambda p, random: random.binomial(1, p))
    assert type(hj.Learner.from_log(read(table)).oracle.model) is hj.LogisticUCB
