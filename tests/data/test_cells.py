"""Every cell is read as meant, whatever holds it, or the reader says so."""

import json

import pandas as pd
import pyarrow as pa
import pytest

import hybrid_jax as hj

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

ARMS = {"action": "arm", "reward": "r"}
DAYS = pd.date_range("2024-01-20", periods=20)


def with_context(cells, **options):
    return hj.read_log({"arm": "a", "r": 1, "x": list(cells)}, **ARMS, context="x", **options)


def stored(frame, form, folder):
    if form == "jsonl":
        frame.to_json(folder / "log.jsonl", orient="records", lines=True)
    elif form == "parquet":
        frame.to_parquet(folder / "log.parquet")
    elif form == "arrow":
        return pa.Table.from_pandas(frame).to_pandas(types_mapper=pd.ArrowDtype)
    return frame if form == "frame" else folder / f"log.{form}"


@pytest.mark.parametrize("form", ["{} kg", "{}ms", "{}.5°C", "USD {}", "₹{}", "{} km/h", "{}k"])
def test_numbers_with_units_are_refused(form):
    cells = list(map(form.format, range(8)))
    with pytest.raises(ValueError, match=r"'x' holds numbers with units.*categorical="):
        with_context(cells)


@pytest.mark.parametrize(
    "cells",
    [
        [f"v{i}" for i in range(30)],
        [f"{i}th" for i in range(4, 20)],
        [f"{i}{seat}" for i in range(9) for seat in "ABCDF"],
        [f"{i}-{i + 4}" for i in range(15, 90, 5)],
        [f"{i:02}:00" for i in range(24)],
        ["64 GB", "128 GB", "256 GB"],
        DAYS[:12].strftime("%d.%m.%Y"),
    ],
)
def test_fair_categories_are_quiet(cells):
    assert with_context(cells).n_features == 1 + len(cells)


@pytest.mark.parametrize(
    "form",
    ["%F", "%d.%m.%Y", "%d.%m.%y", "%Y.%m.%d", "%m/%d/%y", "%d-%b-%y", "%A, %B %d, %Y", "%F %T"],
)
def test_many_dates_are_refused(form):
    with pytest.raises(ValueError, match=r"'x' holds dates.*weekday"):
        with_context(DAYS.strftime(form))


def test_named_categories_are_quiet():
    assert with_context(DAYS, categorical="x").n_features == 21


def test_dates_in_digits_are_refused():
    with pytest.raises(ValueError, match="'x' looks like dates, such as 20240120"):
        with_context(DAYS.strftime("%Y%m%d").astype(int))
    assert with_context([20240120, 20241320, 20245555]).n_features == 2


def test_two_spellings_of_a_date_are_one_level_or_refused():
    assert with_context(["2024-03-04", "04.03.2024", "4 March 2024"]).n_features == 2
    for other in "03/04/2024", "04/03/2024":
        with pytest.raises(ValueError, match=f"both '2024-03-04' and '{other}'"):
            with_context(["2024-03-04", other])


@pytest.mark.parametrize("form", ["frame", "arrow", "jsonl", "parquet"])
def test_nested_columns_go_by_their_paths(form, tmp_path):
    users = [{"age": 30, "home": {"city": "Oslo"}}, {"age": 50, "home": {"city": "Rome"}}, None]
    frame = pd.DataFrame({"arm": "a", "r": 1, "user": users, "tags": [["x"], ["y", "z"], ["x"]]})
    source, options = stored(frame, form, tmp_path), ARMS | {"missing": "drop"}
    log = hj.read_log(source, **options, context=["user.age", "user.home.city"])
    assert (log.features().tolist(), log.dropped) == ([[1, -1, 1, 0], [1, 1, 0, 1]], 1)
    with pytest.raises(ValueError, match=r"'user' holds .* as in 'user\.age'"):
        hj.read_log(source, **options, context="user")
    with pytest.raises(ValueError, match=r"'tags' holds .* a column of its own"):
        hj.read_log(source, **options, context="tags")


@pytest.mark.parametrize("form", ["frame", "jsonl", "parquet"])
def test_a_name_means_the_column_that_has_it(form, tmp_path):
    frame = pd.DataFrame({"arm": ["a"], "R": 1, "r": 2, "u": [{"X": 3, "x": 4, "y": 5}], "u.y": 6})
    source = stored(frame, form, tmp_path)
    log = hj.read_log(source, **ARMS, context=["R", "u.x", "u.X", "u.y"])
    assert (log.rewards.tolist(), log.numbers.tolist()) == ([2], [[1, 4, 3, 6]])


def test_categories_survive_parquet(tmp_path):
    frame = pd.DataFrame({"arm": "a", "r": 1, "band": pd.Categorical([9, 8]), "n": [1, 2]})
    log = hj.read_log(stored(frame, "parquet", tmp_path), **ARMS, context=["band", "n"])
    assert log.encoding.names == ("intercept", "n", "band=8", "band=9")


@pytest.mark.parametrize("form", ["jsonl", "csv"])
def test_columns_that_start_late(form, tmp_path):
    rows = [{"arm": "a", "r": 1}] * 40_000 + [{"arm": "a", "r": 1, "city": "Oslo", "price": "1.5"}]
    text = pd.DataFrame(rows).to_csv() if form == "csv" else "\n".join(map(json.dumps, rows))
    (path := tmp_path / f"log.{form}").write_text(text)
    log = hj.read_log(path, **ARMS, context=["city", "price"], missing="drop")
    assert (log.contexts().to_numpy().tolist(), log.dropped) == ([["Oslo", 1.5]], 40_000)


def test_numbers_as_people_write_them():
    cells = ["1,5", "1.234,5", " −2 ", "5%", "yes", "1 000", "１２"]
    assert with_context(cells).numbers[:, 0].tolist() == [1.5, 1234.5, -2, 0.05, 1, 1000, 12]


@pytest.mark.parametrize("form", ["frame", "jsonl", "xlsx", "parquet"])
def test_a_typed_cell_is_never_parsed_as_text(form, tmp_path):
    frame = pd.DataFrame({"arm": [1.125, 2.5], "r": [1.125, 2], "x": ["1.125", "2,5"]})
    frame.to_excel(tmp_path / "log.xlsx")
    log = hj.read_log(stored(frame, form, tmp_path), **ARMS, context="x", decimal=",")
    assert (log.arms, log.rewards.tolist()) == ((1.125, 2.5), [1.125, 2])
    assert log.numbers[:, 0].tolist() == [1125, 2.5]
