"""Tables that would read cleanly, and wrongly, if taken to the letter."""

from datetime import date, datetime

import numpy as np
import pandas as pd
import pytest

import hybrid_jax as hj

ARMS = {"action": "arm", "reward": "r"}
STEPS = ARMS | {"episode": "run", "state": "s", "next_state": "after", "terminated": "end"}
WALK = pd.DataFrame({"run": 0, "t": [0, 1], "s": [0, 1], "after": [1, 2], "end": [0, 1]})
WALK = WALK.assign(arm="go", r=[0, 1])


def saved(tmp_path, frame, **options):
    frame.to_csv(tmp_path / "log.csv", index=False, **options)
    return tmp_path / "log.csv"


@pytest.mark.parametrize("form", ["frame", "csv", "parquet"])
def test_a_date_is_the_same_category_in_every_type(form, tmp_path):
    days = pd.to_datetime(["2024-01-01", "2024-01-02"]).as_unit("ns")
    frame = pd.DataFrame({"day": days, "arm": ["a", "b"], "r": 1})
    frame.to_parquet(tmp_path / "log.parquet")
    source = {"frame": frame, "csv": saved(tmp_path, frame), "parquet": tmp_path / "log.parquet"}
    encode = hj.read_log(source[form], **ARMS, context="day").encoding.encode
    assert encode(frame).tolist() == [[1, 1, 0], [1, 0, 1]]
    for day in ["2024-01-02", date(2024, 1, 2), datetime(2024, 1, 2), days[1], days.values[1]]:
        assert encode({"day": day}).tolist() == [[1, 0, 1]]
    assert encode({"day": datetime(2024, 1, 2, 9)}).tolist() == [[1, 0, 0]]


def test_a_dotted_date_is_called_a_date(tmp_path):
    frame = pd.DataFrame({"day": ["01.02.2024", "02.02.2024"], "arm": "a", "r": 1})
    with pytest.raises(ValueError, match="looks like a date"):
        hj.read_log(saved(tmp_path, frame), action="arm", reward="day")
    log = hj.read_log(saved(tmp_path, frame), **ARMS, context="day")
    assert log.encoding.names == ("intercept", "day=01.02.2024", "day=02.02.2024")


def test_padded_codes_are_categories(tmp_path):
    frame = pd.DataFrame({"zip": ["01234", "90210"], "hour": ["09", "17"], "arm": "a", "r": 1})
    log = hj.read_log(saved(tmp_path, frame), **ARMS, context=["zip", "hour"])
    assert log.encoding.names == ("intercept", "hour", "zip=01234", "zip=90210")


def test_whole_states_with_a_decimal_comma_are_integers(tmp_path):
    file = saved(tmp_path, WALK.astype({"after": float}), sep=";", decimal=",")
    assert hj.read_log(file, **STEPS).state_labels == (0, 1, 2)


def test_a_row_of_totals_is_known_by_its_sum():
    frame = pd.DataFrame({"arm": [*"ab" * 6, "Summe"], "r": [*range(12), 66]})
    with pytest.raises(ValueError, match="row of totals"):
        hj.read_log(frame, **ARMS)
    assert "Summe" in hj.read_log(frame.replace(66, 20), **ARMS).arms


def test_terminations_with_no_next_state_are_not_all_dropped():
    with pytest.raises(ValueError, match="leaves no termination"):
        hj.read_log(WALK.assign(after=[1, np.nan]), **STEPS, step="t", missing="drop")
