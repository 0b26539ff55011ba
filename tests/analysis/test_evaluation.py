import numpy as np
import pandas as pd
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from scipy import stats

import hybrid_jax as hj
from experiments.calibration import WORLDS, score
from hybrid_jax.analysis.evaluation import weighing
from hybrid_jax.maths.bootstrap import average

few_rows = pytest.mark.filterwarnings("ignore:the effective sample size is only")


def log_of(actions, rewards, propensities=None, **options):
    return hj.BanditLog.from_arrays(None, actions, rewards, propensities, **options)


def estimates(log, policy, **options):
    return hj.evaluate(log, policy, **options).to_dataframe()


@pytest.fixture(scope="module")
def shop():
    table = hj.example_log(truth=True)
    columns = {"action": "offer", "reward": "profit", "propensity": "propensity"}
    return table, hj.read_log(table, **columns, context=["age", "device"])


@pytest.mark.parametrize(
    ("name", "ips", "snips", "size"),
    [("bts_men", 0.00300863, 0.00318942, 655.7), ("random_men", 0.0046, 0.0046, 10_000)],
)
@pytest.mark.filterwarnings("error::UserWarning")
def test_the_uniform_policy_on_open_bandit(outside_file, name, ips, snips, size):
    path = outside_file(f"data/open-bandit/{name}.csv")
    log = hj.read_log(path, action="item_id", reward="click", propensity="propensity_score")
    found = estimates(log, "uniform")
    assert found["value"][["ips", "snips"]].tolist() == pytest.approx([ips, snips], abs=5e-9)
    assert found["effective_sample_size"]["snips"] == pytest.approx(size, abs=0.05)
    # The other file ran the uniform policy itself, and had 46 clicks.
    assert ((found["lower"] < 0.0046) & (found["upper"] > 0.0046)).all()


@few_rows
def test_worked_values():
    # Weights 0.5/0.25, 0.5/0.5, 0.5/0.5 and 0.5/1: they sum to 4.5, and their squares to 6.25.
    found = estimates(log_of(list("abab"), [3, -1, 2, 4], [0.25, 0.5, 0.5, 1]), "uniform")
    assert found.index.tolist() == ["replay", "ips", "snips", "dr"]
    assert found["value"][["ips", "snips"]].tolist() == pytest.approx([9 / 4, 9 / 4.5])
    assert found["effective_sample_size"][1:].tolist() == pytest.approx([4.5**2 / 6.25] * 3)


@few_rows
def test_doubly_robust_predicts_each_half_from_the_other():
    # Each row is predicted to pay what the other did: (5 + 2·(1 − 5) + 1 + 1·(5 − 1)) / 2.
    assert estimates(log_of(["a", "a"], [1, 5], [0.5, 1]), "a")["value"]["dr"] == pytest.approx(1)


def test_doubly_robust_uses_the_model_that_a_learner_would():
    """A line would leave it as noisy as IPS, whose standard error here is 0.08."""
    random = np.random.default_rng(0)
    x, arms = random.uniform(-2, 2, 600), random.integers(2, size=600)
    log = hj.BanditLog.from_arrays(x[:, None], arms, np.where(arms, x**2, 1.3), [0.5] * 600)
    assert estimates(log, 1)["value"]["dr"] == pytest.approx(np.mean(x**2), abs=0.005)


def test_replay_undoes_the_logger_s_preference():
    log = log_of(["a"] * 9000 + ["b"] * 1000, [0] * 9000 + [1] * 1000, [0.9] * 9000 + [0.1] * 1000)
    replay = estimates(log, "uniform").loc["replay"]
    # It keeps every "b", and one "a" in nine.
    assert replay["value"] * replay["effective_sample_size"] == pytest.approx(1000)
    assert replay["effective_sample_size"] == pytest.approx(2000, abs=120)


@pytest.mark.parametrize("confidence", [0.8, 0.95])
@pytest.mark.parametrize("clicks", [0, 1, 5, 46, 500, 1000])
def test_clicks_get_the_clopper_pearson_interval(clicks, confidence):
    log = log_of(["a"] * 1000, np.arange(1000) < clicks, np.ones(1000))
    found = estimates(log, "a", confidence=confidence).loc["snips", ["lower", "upper"]]
    low, high = stats.binomtest(clicks, 1000).proportion_ci(confidence)
    assert found.tolist() == pytest.approx([low, high], abs=0.01 * (high - low))


def test_an_interval_is_that_of_the_bayesian_bootstrap():
    random = np.random.default_rng(0)
    terms = random.exponential(size=200)
    shares = random.dirichlet(np.ones(201), 20_000)
    low = np.quantile(shares @ np.append(terms, 0), 0.025)
    high = np.quantile(shares @ np.append(terms, 20), 0.975)
    assert average(terms, (0, 20), 0.95)[1:3] == pytest.approx((low, high), rel=0.01)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    ("world", "slack"), [("normal rewards", 1.3), ("purchases", 2), ("uneven weights", 4)]
)
@pytest.mark.slow
@pytest.mark.usefixtures("no_kernel")
def test_intervals_hold_the_truth_without_being_far_wider_than_the_textbook_s(world, slack):
    n_logs = 120
    means = score(WORLDS[world].evaluated, n_logs)
    textbook, ours = means.loc["textbook ips"], means.drop("textbook ips")
    assert ours["holds"].min() * n_logs >= stats.binom.ppf(0.001, n_logs, 0.95)
    assert ours["width"]["ips"] < slack * textbook["width"]


def test_a_huge_weight_comes_with_its_effective_size_and_a_warning():
    log = log_of(["a", "b"] * 500, [1] + [0] * 999, [1e-6] + [0.5] * 999)
    with pytest.warns(UserWarning, match="effective sample size is only 1.0 of 1,000") as caught:
        result = hj.evaluate(log, "uniform")
    ips = result.sel(estimator="ips")
    assert ips["value"] == pytest.approx(500)
    assert ips["effective_sample_size"] == pytest.approx(500_999**2 / (500_000**2 + 999))
    assert result.attrs["warnings"].splitlines() == [str(each.message) for each in caught]
    assert caught[0].filename == __file__


def test_an_arm_that_was_never_logged_may_pay_anything():
    log = log_of(["a"] * 1000, [0, 1] * 500, np.ones(1000), arms=["a", "new"])
    with pytest.warns(UserWarning, match=r"40% of its decisions .* never logged \('new'\)"):
        found = estimates(log, {"a": 0.6, "new": 0.4})
    assert found["lower"].between(0.25, 0.3).all()
    assert found["upper"].between(0.7, 0.75).all()


def test_constant_rewards_need_a_range():
    log = log_of(["a"] * 100, [7] * 100, np.ones(100))
    with pytest.warns(UserWarning, match="every reward is 7.*reward_range="):
        hj.evaluate(log, "a")
    assert estimates(log, "a", reward_range=(0, 10))["lower"].between(6.7, 6.8).all()


def test_without_propensities_only_a_uniform_log_is_replayed():
    with pytest.warns(UserWarning, match="no propensities"):
        found = estimates(log_of(["a", "b"] * 100, [1, 0, 0, 0] * 50), "a")
    assert found[["value", "effective_sample_size"]].T.to_dict("list") == {"replay": [0.5, 100]}
    with pytest.raises(ValueError, match=r"not drawn uniformly.*propensity="):
        hj.evaluate(log_of(["a", "a", "a", "b"] * 100, [1] * 400), "a")


def test_every_way_to_name_a_policy():
    log = log_of([205, 101] * 50, np.arange(100), [0.5] * 100)
    expected = hj.evaluate(log, 205)
    assert expected["value"].sel(estimator="snips") == 49
    for policy in [
        [205] * 100,
        pd.Series([205] * 100),
        {205: 1.0},
        pd.Series({205: 1.0, 101: 0.0}),
        [0, 1],
        np.tile([0, 1], (100, 1)),
        pd.DataFrame({205: np.ones(100), 101: 0}),
    ]:
        assert hj.evaluate(log, policy).identical(expected)


def test_a_learner_is_judged_by_what_it_recommends(shop):
    table, log = shop
    learner, held_out = hj.Learner.from_log(log.take(slice(2000))), log.take(slice(2000, None))
    offers = learner.recommend(table[2000:])
    truth = np.mean([table[offer][row] for row, offer in enumerate(offers, 2000)])
    found = estimates(held_out, learner)
    assert found.equals(estimates(held_out, offers))
    assert ((found["lower"] < truth) & (truth < found["upper"])).all()


def test_the_seed_matters_and_the_batch_size_does_not(shop, monkeypatch, tmp_path):
    _, log = shop
    first, other = (estimates(log, "uniform", seed=seed) for seed in (0, 1))
    assert (first["value"] != other["value"]).tolist() == [True, False, False, True]
    monkeypatch.setattr(weighing, "BATCH_ENTRIES", 999)
    result = hj.evaluate(log, "uniform")
    pd.testing.assert_frame_equal(result.to_dataframe(), first, rtol=1e-9)
    result.to_netcdf(tmp_path / "result.nc")


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_no_order_of_the_rows_changes_an_estimate(shop):
    log = shop[1].take(slice(150))
    first, second = (estimates(x, "uniform") for x in (log, log.take(slice(None, None, -1))))
    pd.testing.assert_frame_equal(first, second, rtol=1e-9)


@pytest.mark.filterwarnings("ignore::UserWarning")
@given(
    rows=st.lists(
        st.tuples(st.integers(0, 2), st.integers(-9, 9), st.floats(1e-9, 1)), min_size=1, max_size=8
    ),
    unit=st.sampled_from([1e-30, 1.0, 1e30]),
)
def test_any_log_gives_the_plain_formulas_inside_finite_intervals(rows, unit):
    arms, rewards, propensities = map(np.array, zip(*rows, strict=True))
    policy = np.array([0.2, 0.3, 0.5])
    log = log_of(arms, unit * rewards, propensities, arms=range(3))
    assume(propensities.min() < 1)
    found, weights = estimates(log, dict(enumerate(policy))), policy[arms] / propensities
    assert found["value"]["ips"] / unit == pytest.approx(np.mean(weights * rewards), abs=1e-5)
    assert found["value"]["snips"] / unit == pytest.approx(weights @ rewards / weights.sum())
    assert np.isfinite(found).all(axis=None)
    assert found["value"].between(found["lower"], found["upper"]).all()


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"policy": "z"}, "policy holds 'z', which is not among 'a', 'b', 'c'"),
        ({"policy": {"z": 1}}, "must name arms of the log"),
        ({"policy": {"a": 0.5}}, "policy.*sum"),
        ({"policy": [1.5, -0.5, 0]}, "policy"),
        ({"policy": np.ones((4, 2))}, r"4 rows and 3 arms, but policy has shape \[4, 2\]"),
        ({"policy": None}, "policy must be 'uniform', an arm's label"),
        ({"policy": "c"}, "never picks the arm that was logged"),
        ({"confidence": 95}, "confidence"),
        ({"ridge": 0}, "ridge"),
        ({"reward_range": (0, 1)}, "rewards run from 0 to 3"),
        ({"log": "log.csv"}, "must be a bandit log from read_log, not str"),
        ({"log": log_of(["a"], [1]).take([])}, "no rows"),
        ({"log": log_of(["uniform"], [1])}, "also an arm"),
        ({"log": log_of(["a"], [1], [1e-300])}, "would overflow"),
        (
            {"log": hj.BanditLog.from_arrays(np.ones((1, 600)), [0], [1], [1], arms=range(99))},
            "99 × 600².*fewer context columns",
        ),
    ],
)
def test_refusals(changes, cause):
    log = log_of(list("abab"), range(4), [0.5] * 4, arms=list("abc"))
    with pytest.raises((ValueError, TypeError), match=cause):
        hj.evaluate(**{"log": log, "policy": "uniform"} | changes)
