"""`replay`, against learners that really play in the world that made the log."""

import numpy as np
import pandas as pd
import pytest

import hybrid_jax as hj

THETA = np.array([[0.5, -0.5, 0.0], [0.0, 0.0, 0.3]])
PAIR = {"ucb": hj.LinUCB(), "timid": hj.LinUCB(beta=0, ridge=1e3)}


def world(n_rows, random):
    x = np.c_[random.normal(size=n_rows), np.ones(n_rows)]
    return x, x @ THETA


def logged(seed, n_rows=1500):
    """Its chances depend on the context, and favour poor arms."""
    random = np.random.default_rng(seed)
    x, means = world(n_rows, random)
    chances = np.where(means == means.min(axis=1, keepdims=True), 0.6, 0.2)
    own = np.arange(n_rows), random.multinomial(1, chances).argmax(axis=1)
    return hj.BanditLog.from_arrays(x, own[1], random.normal(means[own], 0.5), chances[own])


def online(oracle, n_rows, seed):
    random, learner, earned = np.random.default_rng([seed, 1]), hj.Learner(3, 2, oracle), 0
    for x, means in zip(*world(n_rows, random), strict=True):
        [arm] = learner.act(x)
        learner.update(x, arm, random.normal(means[arm], 0.5))
        earned += means[arm] / n_rows
    return earned


def test_worked_rows():
    class First(hj.Wrapper):
        def explore(self, spec, state, rule, key):
            return (lambda features: 0), state

    log = hj.BanditLog.from_arrays(None, [0, 1, 0, 1] * 25, np.arange(100.0), [0.5] * 100)
    found = hj.replay(log, First(hj.LinUCB(beta=1)), n_offline=10)
    assert (found["rows"].item(), found["value"].item()) == (45, np.arange(10, 100, 2).mean())


def test_it_tells_apart_learners_that_evaluate_cannot():
    log = logged(0)
    found = hj.replay(
        log, {"ucb": hj.LinUCB(), "draws": hj.PosteriorSampling(), "same": hj.LinUCB()}
    )
    assert found["value"].sel(oracle="ucb") != found["value"].sel(oracle="draws")
    same = found.sel(oracle="ucb", against="same")
    assert same["difference_lower"] < same["difference"] == 0 < same["difference_upper"]
    assert (same["difference_upper"] < (found["upper"] - found["value"]) / 5).all()
    assert abs(found["rows"] - 0.2 * len(log)).max() < 50
    np.testing.assert_allclose(found["difference_lower"], -found["difference_upper"].T.values)


@pytest.mark.slow
@pytest.mark.usefixtures("no_kernel")
def test_values_and_differences_are_those_of_real_runs():
    truth = np.array([np.mean([online(x, 300, seed) for seed in range(60)]) for x in PAIR.values()])
    found = [hj.replay(logged(seed), PAIR, seed=seed) for seed in range(60)]
    values = np.array([each["value"] for each in found])
    assert (abs(values.mean(axis=0) - truth) < 4 * values.std(axis=0) / 30**0.5).all()
    assert np.mean([each["lower"][0] < truth[0] < each["upper"][0] for each in found]) >= 0.87


def test_an_arm_that_the_logger_could_not_take_is_refused():
    arms = np.arange(600) % 2
    log = hj.BanditLog.from_arrays(None, arms, np.sin(np.arange(600)), [0.5] * 600, arms=range(3))
    with pytest.raises(ValueError, match="arms that the logger did not take"):
        hj.replay(log, hj.PosteriorSampling())


def test_learners_pick_among_the_arms_on_offer_by_their_values():
    """An arm pays its discount. The larger of two that are uniform on (0, 1) averages 2/3."""
    random, rows = np.random.default_rng(0), np.arange(1500)
    discounts, menus = random.random((1500, 3)), random.random((1500, 3)).argsort()[:, :2]
    table = pd.DataFrame(discounts).add_prefix("off_").assign(menu=menus.tolist(), p=0.5)
    table = table.assign(arm=menus[:, 0], pay=discounts[rows, menus[:, 0]])
    columns = {"propensity": "p", "available": "menu", "arm_columns": {"off": "off_{arm}"}}
    found = hj.replay(hj.read_log(table, action="arm", reward="pay", **columns))
    assert found["value"].item() == pytest.approx(2 / 3, abs=4 * 0.236 / 750**0.5)
    assert found["rows"].item() == pytest.approx(750, abs=80)


@pytest.mark.filterwarnings("ignore:the log's rewards change")
def test_rows_are_played_in_order_of_time():
    times = np.arange(400)[::-1]
    log = hj.BanditLog.from_arrays(None, [0] * 400, 1.0 * times, [1] * 400, times=times)
    assert hj.replay(log, n_offline=300)["value"].item() == np.arange(300, 400).mean()
