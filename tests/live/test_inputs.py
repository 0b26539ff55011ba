"""Starting from a log, raw rows, bad input and the stated limits."""

import copy
import tracemalloc

import numpy as np
import pandas as pd
import pytest

import hybrid_jax as hj
from hybrid_jax.live import inputs

COLUMNS = {"action": "arm", "reward": "sold", "context": ["age", "city"]}


def table(n, seed=0, cities=("Lyon", "Oslo")):
    rng = np.random.default_rng(seed)
    rows = pd.DataFrame(
        {"age": rng.uniform(20, 70, n), "city": rng.choice(cities, n), "arm": rng.choice([7, 3], n)}
    )
    return rows.assign(sold=((rows.city == "Oslo") == (rows.arm == 7)) + rng.normal(0, 0.1, n))


@pytest.fixture(scope="module")
def log():
    return hj.read_log(table(300), **COLUMNS)


def test_from_log_standardises_one_hot_encodes_and_adds_an_intercept(log):
    rows = table(300)
    age = (rows.age - rows.age.mean()) / rows.age.std(ddof=0)
    features = np.column_stack([np.ones(300), age, rows.city == "Lyon", rows.city == "Oslo"])
    plain = hj.Learner([3, 7], 4)
    plain.update(features, rows.arm, rows.sold)
    bounds = hj.Learner.from_log(log).bounds(rows)
    np.testing.assert_allclose(
        bounds.to_dataarray(), plain.bounds(features).to_dataarray(), atol=1e-9
    )


@pytest.mark.parametrize(
    "rows",
    [
        [{"city": "Oslo", "age": 30, "other": None}, {"age": 60.0, "city": "Lyon"}],
        {"city": ["Oslo", "Lyon"], "age": [30, 60]},
        pd.DataFrame({"city": ["Oslo", "Lyon"], "age": [30, 60]}, index=[9, 4]),
        [[30, "Oslo"], [60, "Lyon"]],
    ],
)
def test_raw_rows_in_every_spelling(log, rows):
    learner = hj.Learner.from_log(log)
    assert learner.recommend(rows).tolist() == learner.act(rows).tolist() == [7, 3]
    learner.update(rows, [7, 3], [1.0, 1.0])
    assert learner.n_rows == 302


def test_an_unseen_category_gets_wide_bounds(log):
    rows = [{"city": city, "age": 30} for city in ("Oslo", "Rome")]
    bounds = hj.Learner.from_log(log, hj.LinUCB(beta=1.0)).bounds(rows)
    seen, unseen = (bounds.upper - bounds.lower).values
    assert (unseen > 3 * seen).all()


def test_another_log_is_read_in_the_first_ones_encoding(log):
    rows = table(50, seed=1, cities=("Bern", "Oslo"))
    by_log, by_rows = hj.Learner.from_log(log), hj.Learner.from_log(log)
    by_log.update(later := hj.read_log(rows, **COLUMNS))
    by_rows.update(rows, rows.arm, rows.sold)
    np.testing.assert_allclose(
        by_log.bounds(later).to_dataarray(), by_rows.bounds(rows).to_dataarray()
    )


def test_a_long_data_frame_is_encoded_in_slices(log, monkeypatch):
    rows, learner = table(70_000, seed=1), hj.Learner.from_log(log, seed=0)
    whole = learner.recommend(rows)
    monkeypatch.setattr(inputs, "WHOLE_ENTRIES", 1000)
    assert (learner.recommend(rows) == whole).all()

    before = copy.deepcopy(learner)
    rows.loc[69_000, "age"] = np.nan
    with pytest.raises(ValueError, match=r"'age' of row 3464 .* from row 65,536"):
        learner.update(rows, rows.arm, rows.sold)
    with pytest.raises(ValueError, match="'age'"):
        learner.act(rows)
    assert learner.bounds(rows[:5]).equals(before.bounds(rows[:5]))
    assert (learner.act(rows[:99], epsilon=1) == before.act(rows[:99], epsilon=1)).all()


def test_a_log_is_fitted_without_holding_its_features():
    rng, n = np.random.default_rng(0), 200_000
    rows = {"arm": rng.integers(20, size=n), "shop": rng.integers(99, size=n), "sold": np.ones(n)}
    log = hj.read_log(
        pd.DataFrame(rows), action="arm", reward="sold", context="shop", categorical="shop"
    )
    tracemalloc.start()
    learner = hj.Learner.from_log(log, hj.LinUCB())
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert learner.n_rows == n
    assert peak < n * log.encoding.n_features * 8 / 5


GOOD = {"contexts": [[1.0, 0.0], [0.0, 1.0]], "arms": ["a", "b"], "rewards": [1.0, 2.0]}


@pytest.mark.parametrize("oracle", [hj.LinUCB(max_bias=0.1), hj.PosteriorSampling(ridge=1)])
@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"contexts": [[1.0, 0.0, 0.0]] * 2}, r"contexts must have shape \[rows, n_features=2\]"),
        ({"contexts": [[1.0, 0.0], [1.0]]}, "contexts must be an array of real numbers"),
        ({"contexts": [[1.0, 0.0], [1j, 0.0]]}, "contexts must be an array of real numbers"),
        ({"contexts": [[1.0, 0.0], [1e200, 0.0]]}, r"contexts\[1, 0\] is 1e\+200"),
        ({"contexts": [[1.0, 0.0], [1e12, 1e12]]}, "collinear"),
        ({"arms": ["a", "z"]}, "'z', which is not among the arms: 'a', 'b'. Use add_arms"),
        ({"arms": ["a", None]}, "None, which is not among"),
        ({"arms": [["a"], ["b"]]}, "arms must hold one string or number"),
        ({"arms": ["a"]}, r"arms must have shape \[rows=2\]"),
        ({"rewards": [1.0, "much"]}, "rewards must be an array of real numbers"),
        ({"rewards": 1.0}, r"rewards must have shape \[rows=2\]"),
        ({"rewards": None}, "update needs"),
        ({"offline": "yes"}, "offline"),
    ],
)
def test_a_refused_batch_changes_nothing(oracle, change, message):
    learner = hj.Learner(["a", "b"], 2, oracle, seed=0)
    learner.update(**GOOD)
    before, queries = copy.deepcopy(learner), np.random.default_rng(0).normal(size=(50, 2))
    with pytest.raises((ValueError, TypeError), match=message):
        learner.update(**GOOD | change)
    for each in (learner, before):
        each.update(**GOOD)
    assert learner.n_rows == 4
    assert learner.bounds(queries).equals(before.bounds(queries))
    assert (learner.act(queries) == before.act(queries)).all()


@pytest.mark.parametrize("kind", [np.array, pd.Series, pd.Categorical, list])
def test_long_columns_of_labels(kind):
    learner = hj.Learner(["b", "a"], 1, hj.LinUCB(beta=0.0))
    learner.update(np.ones(1998), kind(["a", "b"] * 999), [1.0, 0.0] * 999)
    np.testing.assert_allclose(learner.bounds([1.0]).estimate, [[0, 0.999]])
    with pytest.raises(ValueError, match="not among the arms"):
        learner.update(np.ones(1998), kind(["a", None] * 999), np.ones(1998))


@pytest.mark.parametrize("shared", [False, True])
def test_no_rows(shared):
    learner = hj.Learner(["a", "b"], 2, shared=shared)
    learner.update([], [], [])
    assert learner.act([]).shape == learner.recommend([]).shape == (0,)
    assert learner.bounds([]).sizes == {"row": 0, "arm": 2}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"arms": []}, "arms must hold between 1 and 100,000"),
        ({"arms": range(10**12)}, "arms must hold between 1 and 100,000"),
        ({"arms": 10**12}, "arms must be at most 100,000"),
        ({"arms": "ab"}, "arms must be a list"),
        ({"arms": ["a", "b", "a"]}, "'a' twice"),
        ({"arms": [None]}, "strings or finite numbers"),
        ({"n_features": 0}, "n_features must be at least 1"),
        ({"n_features": 10**9}, "n_features must be at most 1,000"),
        ({"arms": 1000, "n_features": 1000}, "the limit is 25,000,000"),
        ({"oracle": hj.UCBVI()}, "does not fit a Learner: try LinUCB"),
        ({"oracle": hj.LinUCB}, "must be an Oracle, not the class LinUCB"),
        ({"seed": -1}, "seed"),
    ],
)
def test_bad_settings_and_limits(change, message):
    with pytest.raises((ValueError, TypeError), match=message):
        hj.Learner(**{"arms": 2, "n_features": 2} | change)


def test_refused_arms_are_not_added():
    learner = hj.Learner(["a"], 500)
    with pytest.raises(ValueError, match="limit"):
        learner.add_arms(range(100))
    with pytest.raises(ValueError, match="'a' twice"):
        learner.add_arms(["b", "a"])
    assert learner.act(np.ones(500)).tolist() == list(learner.arms) == ["a"]


def test_bounds_that_overflow_are_an_error():
    learner = hj.Learner(2, 1, hj.LinUCB(beta=1e300))
    for method in (learner.act, learner.recommend, learner.bounds):
        with np.errstate(over="ignore"), pytest.raises(ValueError, match="overflow"):
            method([[1e50]])


def test_from_log_needs_a_log():
    with pytest.raises(TypeError, match="read_log"):
        hj.Learner.from_log(table(3))


def test_a_row_is_encoded_once_for_act_and_update_unless_it_has_changed(log, monkeypatch):
    learner, twin, seen = *(hj.Learner.from_log(log, hj.LinUCB()) for _ in range(2)), []
    row, encode = log.contexts(slice(1)).to_dict("records")[0], type(log.encoding).encode
    first = dict(row)
    monkeypatch.setattr(type(log.encoding), "encode", lambda *x: seen.append(x) or encode(*x))
    learner.update(row, arm := learner.act(row), 1.0)
    assert len(seen) == 1
    row[log.encoding.numbers[0].name] += 10
    learner.update(row, arm, 2.0)
    twin.update([first, row], [*arm, *arm], [1.0, 2.0])
    np.testing.assert_allclose(learner.bounds(row).to_dataarray(), twin.bounds(row).to_dataarray())


@pytest.mark.parametrize("bad", [np.nan, np.inf, -1e101])
def test_a_single_row_is_checked_as_a_batch_is(bad):
    learner = hj.Learner(2, 2)
    with pytest.raises(ValueError, match="contexts must be finite"):
        learner.act(np.array([[1.0, bad]]))
    with pytest.raises(ValueError, match="rewards must be finite"):
        learner.update(np.ones(2), 0, bad)
    assert learner.n_rows == 0
