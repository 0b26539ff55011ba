"""`evaluate` gets the usual mistakes right, or says so. Sound logs stay quiet."""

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
            with pytest.warns(UserWarning, match="learned from rows of this log"):
                hj.evaluate(seen, learner)


@pytest.mark.parametrize("brand", [lambda offer: "brand " + offer.astype(str), np.sqrt])
def test_a_column_that_the_arm_determines(brand):
    table = uniform_table().assign(brand=lambda table: brand(table["offer"]))
    with pytest.warns(UserWarning, match="arm determines the context's 'brand'"):
        found = hj.evaluate(hj.read_log(table, context=["brand"], **COLUMNS), 0)
    earned = table["profit"][table["offer"] == 0].mean()
    assert found["value"].sel(estimator="dr") == pytest.approx(earned, abs=0.005)


@pytest.mark.parametrize("policy", [0, "uniform", 3])
def test_propensities_that_do_not_fit_the_counts(policy):
    table = uniform_table(5000)
    table = table[(table["offer"] != 0) | (table.index < 100)]
    with pytest.warns(UserWarning, match="propensities|effective") as caught:
        hj.evaluate(hj.read_log(table, **COLUMNS), policy)
    assert any("do not fit the counts of 0" in str(each.message) for each in caught)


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


def test_a_shuffled_series_beside_a_file_is_in_doubt(tmp_path):
    hj.example_log().to_csv(tmp_path / "shop.csv", index=False)
    choices = hj.example_log()["age"].lt(40).map({True: "discount", False: "bundle"})
    hj.evaluate(shop(tmp_path / "shop.csv"), choices)
    with pytest.warns(UserWarning, match="by position"):
        hj.evaluate(shop(tmp_path / "shop.csv"), choices.sample(frac=1, random_state=0))


@pytest.mark.parametrize(("unit", "origin"), [(1e-6, 0), (1e3, 1.7e9)])
def test_no_unit_or_origin_changes_an_estimate(unit, origin):
    table = hj.example_log()

    def estimates(unit, origin):
        ages, profits = (table[[name]].to_numpy() * unit + origin for name in ("age", "profit"))
        log = hj.BanditLog.from_arrays(ages, table["offer"], profits[:, 0], table["propensity"])
        found = hj.evaluate(log, "discount").drop_sel(estimator="ips")
        return (found[["value", "lower", "upper"]].to_array() - origin) / unit

    np.testing.assert_allclose(estimates(unit, origin), estimates(1, 0), rtol=1e-6)


def test_a_click_rate_is_never_below_zero():
    table = uniform_table(300).assign(profit=[1.0] + [0.0] * 299)
    assert hj.evaluate(hj.read_log(table, **COLUMNS), 2)["lower"].min() == 0


@pytest.mark.slow
@pytest.mark.parametrize("world", WORLDS)
def test_every_interval_covers_or_says_so(world):
    n_logs = 40 if WORLDS[world].n_rows < 10_000 else 15
    found = pd.concat(
        score(kind, n_logs) for kind in (WORLDS[world].evaluated, WORLDS[world].learned)
    )
    worst = found["silent miss"].filter(regex="^(?!textbook|Kernel)").max()
    assert worst * n_logs <= stats.binom.ppf(0.999, n_logs, 0.05)
    if world in ("normal rewards", "clicks", "20 equal arms", "34 equal rare clicks"):
        assert not found["warned"].any()
