import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import hybrid_jax as hj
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


def test_a_learner_keeps_the_encoding_and_doubts_an_unseen_category():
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
        ((None, [0.5], [1]), "strings or integers, not 0.5"),
        ((None, ["a"], [1], [0]), r"propensities\[0\] must be in \(0, 1\]"),
        (([[np.nan]], ["a"], [1]), r"contexts\[0, 0\] is nan"),
    ],
)
def test_bad_arrays(arguments, cause):
    with pytest.raises(ValueError, match=cause):
        hj.BanditLog.from_arrays(*arguments)
