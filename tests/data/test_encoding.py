import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import hybrid_jax as hj
from hybrid_jax.core.recorded import Recorded
from hybrid_jax.data.encoding import Category, Encoding, Number

ENCODING = Encoding((Category("city", (7, "Évry")), Number("age", 40.0, 10.0)))
ROWS = [{"city": "Évry", "age": 25}, {"city": 7, "age": 40}, {"city": "Rome", "age": 60}]
FEATURES = [[1, -1.5, 0, 1], [1, 0, 1, 0], [1, 2, 0, 0]]


@pytest.mark.parametrize(
    "rows",
    [
        ROWS,
        pd.DataFrame(ROWS).assign(other=0)[["other", "age", "city"]],
        pd.DataFrame(ROWS).rename(columns=str.upper),
        pd.DataFrame(ROWS).to_dict("list"),
        [list(row.values()) for row in ROWS],
        {"city": ["E\u0301vry ", "7", 8], "age": ["25", 40.0, 60]},
    ],
)
def test_every_form_of_rows_and_an_unseen_category(rows):
    assert ENCODING.encode(rows).tolist() == FEATURES


@pytest.mark.parametrize("row", [ROWS[0], pd.Series(ROWS[0]), ["Évry", 25]])
def test_one_row(row):
    assert ENCODING.encode(row).tolist() == FEATURES[:1]


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ({"city": 7}, "no column 'age'.*Its columns are 'city'"),
        ({"city": [7, 7], "age": [1, np.nan]}, "'age' of row 1 must be a number"),
        ({"city": 7, "age": "1,5"}, "'age' of row 0 must be a number"),
        ([ROWS[0], {"city": None, "age": 1}], "'city' of row 1 must be a label"),
        ([{"city": ["Évry"], "age": 1}], "'city' of row 0 must be a label"),
        ({"city": [7], "age": [1, 2]}, r"'city' must have shape \[2\]"),
        (np.ones((2, 4)), r"shape \[rows, 2\], for the columns 'city', 'age'"),
    ],
)
def test_bad_rows(rows, cause):
    with pytest.raises(ValueError, match=cause):
        ENCODING.encode(rows)


@given(st.lists(st.integers(-1000, 1000), min_size=1), st.sampled_from([1e-200, 1.0, 1e200]))
def test_numbers_are_standardised_at_any_scale(values, unit):
    column = np.array(values)[:, None] * unit
    log = hj.BanditLog.from_arrays(column, values, values, standardize=True)
    expected = (values - np.mean(values)) / (np.std(values) or 1)
    np.testing.assert_allclose(log.features(), np.c_[np.ones(len(values)), expected], atol=1e-9)


def test_version_1_is_read_and_written():
    saved = (
        '{"version": 1, "intercept": true, "columns": [{"name": "city", "levels": [7, "Évry"]}, '
        '{"name": "age", "mean": 40.0, "scale": 10.0}]}'
    )
    assert Encoding.from_dict(json.loads(saved)) == ENCODING
    assert ENCODING.to_dict() == json.loads(saved)
    with pytest.raises(ValueError, match="version is 3"):
        Encoding.from_dict(json.loads(saved) | {"version": 3})


def test_a_learner_keeps_the_encoding_and_is_unsure_of_an_unseen_category():
    table = {"arm": [101, 101, 205, 205] * 50, "city": ["Oslo", "Rome"] * 100}
    table["reward"] = [1, 0, 0, 1] * 50
    log = hj.read_log(table, action="arm", reward="reward", context="city")
    learner = hj.Learner.from_log(log, hj.LinUCB(beta=1.0))
    assert learner.recommend({"city": ["Rome", "Oslo"]}).tolist() == [205, 101]
    bounds = learner.bounds({"city": ["Oslo", "Lima"]})
    seen, unseen = (bounds["upper"] - bounds["lower"]).sel(arm=101).values
    assert unseen > 3 * seen


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ((None, ["a"], [1, 2]), "actions has 1 rows, but rewards has 2"),
        ((None, ["a", None], [1, 2]), r"actions\[1\] is missing"),
        ((None, [np.inf], [1]), "strings or finite numbers, not .*inf"),
        ((None, ["a"], [1], [0]), r"propensities\[0\] must be in \(0, 1\]"),
        (([[np.nan]], ["a"], [1]), r"contexts\[0, 0\] is nan"),
    ],
)
def test_bad_arrays(arguments, cause):
    with pytest.raises(ValueError, match=cause):
        hj.BanditLog.from_arrays(*arguments)


def saved_again(encoding):
    return Encoding.from_dict(json.loads(json.dumps(encoding.to_dict())))


def test_an_encoding_remembers_its_table_s_columns():
    table = {"Arm": ["a", "b"], "spent": [1, 2], "x": ["1.234", "2"]}
    log = hj.read_log(table, action="arm", cost="spent", context="x", decimal=",")
    for encoding in log.encoding, saved_again(log.encoding):
        assert (encoding.action, encoding.reward, encoding.is_cost) == ("arm", "spent", True)
        assert (encoding.encode({"x": "1.234"}) == log.features([0])).all()
    assert not hj.read_log(table, action="arm", reward="spent").encoding.is_cost


def levels_of(cells, **options):
    log = hj.read_log(
        {"arm": 0, "r": 1, "x": cells}, action="arm", reward="r", context="x", **options
    )
    assert (saved_again(log.encoding).encode({"x": cells}) == log.features()).all()
    return log.encoding.categories[0].levels


def test_no_one_s_own_value_is_a_level():
    assert levels_of(["web", "app", "ann@example.org"] + ["web"] * 9) == ("(other)", "app", "web")
    names = [f"person {i}" for i in range(60)]
    assert levels_of(names + ["guest"] * 40, categorical="x") == ("(other)", "guest")
    assert len(levels_of(names * 2)) == 60
    encoding = Encoding((Category("x", ("web",)),))
    assert encoding.new_levels({"x": ["bo@example.org", "app"]}, 5) == [("x", "app")]


def test_a_wide_category_keeps_as_many_levels_as_fit():
    levels = levels_of([f"shop {i}" for i in range(1000)] * 2)
    assert (len(levels), "(other)" in levels) == (999, True)
    with pytest.raises(ValueError, match=r"1,500 levels.*33% of the rows.*max_levels=998"):
        levels_of([f"shop {i}" for i in range(1500)] * 2)


def test_spellings_of_a_level_are_merged_unless_it_is_declared():
    assert levels_of(["Red", "red", "red ", "RED.", "ｒｅｄ", "blue"]) == ("blue", "red")
    assert levels_of(["Aa", "aa"], categorical="x") == ("Aa", "aa")


def test_a_log_with_no_new_parts_keeps_the_digest_that_resume_folders_hold():
    rows = {
        "arm": ["a", "b", "a"],
        "x": [1, 2, 4],
        "city": ["Oslo", "Rome", "Oslo"],
        "r": [0, 1, 2],
    }
    logs = [
        hj.read_log(rows, action="arm", cost="r", context=["x", "city"]),
        hj.BanditLog.from_arrays([[1], [2]], [7, 3], [0, 1], [0.5, 1], standardize=True),
    ]
    assert [Recorded(log).digest[:16] for log in logs] == ["45b9107e033d81c7", "e0f862584f86ee15"]
