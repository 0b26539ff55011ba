"""`evaluate` gets the usual mistakes right, or refuses them. Sound logs stay quiet."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import hybrid_jax as hj
from experiments.calibration import WORLDS, score

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

COLUMNS = {"action": "offer", "reward": "profit", "propensity": "propensity"}


def shop(table):
    return hj.read_log(table, context=["age", "device"], **COLUMNS)


def uniform_table(n_rows=4000, seed=0):
    """Five arms, of which the first pays 0.3 and the others 0.1."""
    random = np.random.default_rng(seed)
    offer = random.integers(5, size=n_rows)
    profit = 1.0 * (random.random(n_rows) < np.where(offer == 0, 0.3, 0.1))
    return pd.DataFrame({"offer": offer, "profit": profit, "propensity": 0.2})


def test_a_policy_scored_on_its_own_rows(tmp_path):
    log = shop(hj.example_log())
    first, second = log.take(slice(2000)), log.take(slice(2000, None))
    hj.Learner.from_log(first).save(tmp_path / "learner")
    for learner in hj.Learner.from_log(first), hj.Learner.load(tmp_path / "learner"):
        hj.evaluate(second, learner)
        for seen in first, log, shop(hj.example_log().head(2000).sample(1500, random_state=0)):
            with pytest.raises(ValueError, match="learned from rows of this log"):
                hj.evaluate(seen, learner)


@pytest.mark.parametrize("brand", [lambda offer: "brand " + offer.astype(str), np.sqrt])
def test_a_column_that_the_arm_determines(brand):
    table = uniform_table().assign(brand=lambda table: brand(table["offer"]))
    with pytest.warns(UserWarning, match="arm determines the context's 'brand'"):
        found = hj.evaluate(hj.read_log(table, context=["brand"], **COLUMNS), 0)
    earned = table["profit"][table["offer"] == 0].mean()
    assert found["value"].sel(estimator="dr") == pytest.approx(earned, abs=0.005)


@pytest.mark.parametrize(("n_arms", "propensity"), [(5, 0.2), (40, 0.025), (5, 0.1)])
def test_propensities_that_the_counts_contradict_are_refused(n_arms, propensity):
    """Most rows of one arm were filtered out, or else the column holds something else."""
    arms = np.arange(8000) % n_arms
    arms = arms[(arms != 0) | (np.arange(8000) < 1000) | (n_arms * propensity < 1)]
    log = hj.BanditLog.from_arrays(None, arms, arms % 2, np.full(len(arms), propensity))
    for judge in lambda: hj.evaluate(log, 3), lambda: hj.replay(log):
        with pytest.raises(ValueError, match="contradict the propensities: 0 was logged"):
            judge()


LOGGERS = {
    "x": lambda x: x[:, 0] > 0,
    "the size of x": lambda x: abs(x[:, 0]) > 0.674,
    "a wave in x": lambda x: np.sin(5 * x[:, 0]) > 0,
    "two columns": lambda x: x[:, 0] * x[:, 1] > 0,
}


@pytest.mark.parametrize("propensities", [None, [0.5] * 4000])
@pytest.mark.parametrize("followed", LOGGERS)
def test_a_logger_that_followed_the_context_and_does_not_say_so(followed, propensities):
    random = np.random.default_rng(0)
    x = random.normal(size=(4000, 2))
    liked = LOGGERS[followed](x)
    log = hj.BanditLog.from_arrays(x, liked == (random.random(4000) < 0.9), liked, propensities)
    with pytest.raises(ValueError, match=r"'x0'.*propensit"):
        hj.evaluate(log, 1)


def test_a_logger_that_followed_the_arms_own_values():
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.random((500, 2)), columns=["price_0", "price_1"])
    table = table.assign(arm=table.to_numpy().argmin(axis=1), pay=table.min(axis=1))
    log = hj.read_log(table, action="arm", reward="pay", arm_columns={"price": "price_{arm}"})
    with pytest.raises(ValueError, match="depend on 'price'"):
        hj.evaluate(log, 0)


@pytest.mark.parametrize("propensity", [None, "propensity"])
def test_a_policy_that_copies_the_logged_arms(propensity):
    table = uniform_table(1000)
    log = hj.read_log(table, **COLUMNS | {"propensity": propensity})
    with pytest.raises(ValueError, match="fitted to these rows"):
        hj.evaluate(log, table["offer"])


def test_a_logger_that_never_explored():
    """Only the logged arm pays, so the uniform policy is worth a sixth of the log's 0.8."""
    random = np.random.default_rng(0)
    arms, paid = random.integers(6, size=900), 1.0 * (random.random(900) < 0.8)
    log = hj.BanditLog.from_arrays(arms[:, None] + paid[::-1, None] / 2, arms, paid, np.ones(900))
    with pytest.raises(ValueError, match=r"every propensity is 1.*83.3%"):
        hj.evaluate(log, "uniform")
    assert hj.evaluate(log, arms)["value"].sel(estimator="snips") == pytest.approx(paid.mean())


@pytest.mark.parametrize("has_propensities", [True, False])
def test_a_policy_is_restricted_to_the_arms_in_stock(has_propensities):
    random, means = np.random.default_rng(0), np.array([0.1, 0.3, 0.5, 0.9])
    stock = random.random((3000, 4)) < [1, 0.6, 0.6, 0.3]
    even = stock / stock.sum(axis=1, keepdims=True)
    arms = random.multinomial(1, even).argmax(axis=1)
    propensities = even.max(axis=1) if has_propensities else None
    log = hj.BanditLog.from_arrays(
        None, arms, random.normal(means[arms], 0.1), propensities, available=stock
    )
    wish = np.array([0.01, 0.04, 0.15, 0.8])
    with pytest.warns(hj.DataWarning, match=f"in {(~stock[:, 3]).sum():,} of 3,000 rows|no prop"):
        found = [hj.evaluate(log, policy) for policy in ("uniform", wish, 3)]
    assert ["on offer" in each.attrs["warnings"] for each in found] == [False, False, True]
    values = even @ means, stock @ (wish * means) / (stock @ wish)
    for result, truth in zip(found, [*values, np.where(stock[:, 3], 0.9, values[0])], strict=True):
        width = result["upper"] - result["lower"]
        assert (abs(result["value"] - truth.mean()) < width).all()
        assert (width < 0.12).all()


def test_a_change_is_found_by_the_logged_times():
    random = np.random.default_rng(0)
    times, arms = random.permutation(800), random.integers(2, size=800)
    given = None, arms, random.normal(4 * (times < 600) * arms), [0.5] * 800
    hj.evaluate(hj.BanditLog.from_arrays(*given), 1)
    with pytest.warns(hj.DataWarning, match="rewards change in time"):
        hj.evaluate(hj.BanditLog.from_arrays(*given, times=times), 1)


def test_a_series_or_a_frame_is_matched_by_its_index():
    table = hj.example_log().sample(frac=1, random_state=0).rename("visit {}".format)
    choices = table["age"].lt(40).map({True: "discount", False: "bundle"})
    expected = hj.evaluate(shop(table), choices.to_numpy())
    for policy in choices.sort_index(), pd.get_dummies(choices, dtype=float).iloc[::-1]:
        assert hj.evaluate(shop(table), policy).identical(expected)
    half = shop(table).take(slice(2000))
    assert hj.evaluate(half, choices.sort_index()).identical(hj.evaluate(half, [*choices[:2000]]))
    with pytest.raises(ValueError, match="lacks 1 of the log's labels"):
        hj.evaluate(shop(table), choices[1:])


def test_a_series_that_could_be_matched_in_two_ways_is_refused(tmp_path):
    (table := hj.example_log()).to_csv(tmp_path / "shop.csv", index=False)
    choices = table["age"].lt(40).map({True: "discount", False: "bundle"})
    hj.evaluate(shop(tmp_path / "shop.csv"), choices)
    for source, policy in [
        (tmp_path / "shop.csv", choices[::-1]),
        (table[::-1], choices),
        (table, choices.set_axis(table["age"])),
    ]:
        with pytest.raises(ValueError, match="cannot be matched"):
            hj.evaluate(shop(source), policy)


@pytest.mark.parametrize(("unit", "origin"), [(1e-6, 0), (1e3, 1.7e9)])
def test_no_unit_or_origin_changes_an_estimate(unit, origin):
    table = hj.example_log()

    def estimates(unit, origin):
        ages, profits = (table[[name]].to_numpy() * unit + origin for name in ("age", "profit"))
        log = hj.BanditLog.from_arrays(ages, table["offer"], profits[:, 0], table["propensity"])
        found = hj.evaluate(log, "discount").drop_sel(estimator="ips")
        return (found[["value", "lower", "upper"]].to_dataarray() - origin) / unit

    np.testing.assert_allclose(estimates(unit, origin), estimates(1, 0), rtol=1e-6)


def test_a_click_rate_is_never_below_zero():
    table = uniform_table(300).assign(profit=[1.0] + [0.0] * 299)
    assert hj.evaluate(hj.read_log(table, **COLUMNS), 2)["lower"].min() == 0


@pytest.mark.slow
@pytest.mark.parametrize("world", WORLDS)
@pytest.mark.usefixtures("no_kernel")
def test_every_interval_covers_or_says_so(world):
    n_logs = 40 if WORLDS[world].n_rows < 10_000 else 15
    found = pd.concat(
        score(kind, n_logs) for kind in (WORLDS[world].evaluated, WORLDS[world].learned)
    )
    worst = found["silent miss"].filter(regex="^(?!textbook|Kernel)").max()
    assert worst * n_logs <= stats.binom.ppf(0.999, n_logs, 0.05)
    if world in ("normal rewards", "clicks", "20 equal arms", "34 equal rare clicks"):
        assert not found["warned"].any()
