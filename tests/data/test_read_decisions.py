import gzip
import json
import os

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import hybrid_jax as hj

TABLE = {
    "arm": ["red", "blue", "red", "blue"],
    "price": [1.0, 3.0, 3.0, 1.0],
    "city": ["Oslo", "Évry", "Oslo", "Oslo"],
    "reward": [-2.5, 0.0, 1e9, 0.1],
    "p": [0.5, 0.25, 1.0, 0.125],
}
COLUMNS = {"action": "arm", "reward": "reward", "context": ["price", "city"], "propensity": "p"}


def json_lines(frame):
    return "".join(json.dumps(row) + "\n" for row in frame.to_dict("records")).encode()


WRITERS = {
    "csv": lambda frame: frame.to_csv(index=False).encode(),
    "tsv": lambda frame: frame.to_csv(sep="\t").encode(),
    "parquet": lambda frame: frame.to_parquet(),
    "jsonl": json_lines,
}
KINDS = [*WRITERS, "frame"]


@pytest.fixture
def source(tmp_path):
    def make(table, kind):
        frame = pd.DataFrame(table)
        if kind == "frame":
            return frame
        content, path = WRITERS[kind.removesuffix(".gz")](frame), tmp_path / f"log.{kind}"
        path.write_bytes(gzip.compress(content) if kind.endswith(".gz") else content)
        return path

    return make


def check_is_the_table(log):
    assert log.arms == ("blue", "red")
    assert log.actions.tolist() == [1, 0, 1, 0]
    assert log.rewards.tolist() == TABLE["reward"]
    assert log.propensities.tolist() == TABLE["p"]
    assert log.encoding.names == ("intercept", "price", "city=Oslo", "city=Évry")
    expected = [[1, -1, 1, 0], [1, 1, 0, 1], [1, 1, 1, 0], [1, -1, 1, 0]]
    np.testing.assert_allclose(log.features(), expected)


@pytest.mark.parametrize("kind", [*KINDS, *(f"{kind}.gz" for kind in WRITERS)])
def test_every_format(source, kind):
    check_is_the_table(hj.read_log(source(TABLE, kind), **COLUMNS))


@pytest.mark.parametrize(
    "convert",
    [
        lambda frame: frame.to_dict("list"),
        lambda frame: frame.to_dict("records"),
        lambda frame: frame.astype(object),
        lambda frame: frame.astype(str),
        lambda frame: frame.astype({"arm": "category", "city": "category", "p": "float16"}),
        lambda frame: frame.convert_dtypes(),
        lambda frame: frame.convert_dtypes(dtype_backend="pyarrow"),
        lambda frame: frame.set_axis([7, 7, 0, "x"]).assign(other=[object(), {}, [1], None]),
        lambda frame: frame[::-1].copy()[::-1],
        lambda frame: frame.rename(columns=str.upper),
        pa.Table.from_pandas,
    ],
)
def test_every_kind_of_frame(convert):
    check_is_the_table(hj.read_log(convert(pd.DataFrame(TABLE)), **COLUMNS))


def test_json_with_a_mark_blank_lines_and_keys_in_any_order(tmp_path):
    first, *rest = pd.DataFrame(TABLE).to_dict("records")
    lines = map(json.dumps, [dict(reversed(first.items())), *rest])
    (path := tmp_path / "log.jsonl").write_text("\n\n".join(lines), encoding="utf-8-sig")
    check_is_the_table(hj.read_log(path, **COLUMNS))
    path.write_bytes(json_lines(pd.DataFrame(TABLE))[:-9])
    with pytest.raises(ValueError, match=r"line 4 of log\.jsonl is not JSON"):
        hj.read_log(path, **COLUMNS)


def labels_read(source, labels, kind):
    table = {"arm": labels, "reward": [1.0] * len(labels)}
    log = hj.read_log(source(table, kind), action="arm", reward="reward")
    return [(type(log.arms[i]), log.arms[i]) for i in log.actions]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    "labels",
    [
        [205, -101, 2**62 + 1],
        [4.5, 7.25, 10, 1e-05],
        ["007", "7", "nil"],
        ["<script>", "$x^$", "=1+1", "none", "a\"b'"],
    ],
)
def test_labels_come_back_as_given(source, kind, labels):
    assert labels_read(source, labels, kind) == [(type(label), label) for label in labels]


@pytest.mark.parametrize("kind", ["jsonl", "frame"])
@pytest.mark.parametrize("labels", [["1", "2"], [1, "control"], [10**30, 10**30 + 1]])
def test_typed_sources_keep_each_label_s_type(source, kind, labels):
    assert labels_read(source, labels, kind) == [(type(label), label) for label in labels]


@pytest.mark.parametrize("kind", KINDS)
def test_column_names_stay_text(source, kind):
    names = ['a"; DROP TABLE x; --', "it's $1", "<script>", "=1+1/~0", "$x^$.y[0]"]
    table = dict(zip(names, TABLE.values(), strict=True))
    log = hj.read_log(source(table, kind), action=names[0], reward=names[3], context=names[1:3])
    assert log.rewards.tolist() == TABLE["reward"]
    assert log.encoding.names == ("intercept", "it's $1", "<script>=Oslo", "<script>=Évry")


def test_a_decimal_comma_is_never_a_category(tmp_path):
    (path := tmp_path / "log.csv").write_text("Arm;Price;Reward\nred;1,5;1\n")
    for table in (path, pd.read_csv(path, sep=";")):
        log = hj.read_log(table, action="arm", reward="reward", context="price")
        assert log.contexts()["price"].tolist() == [1.5]


@pytest.mark.parametrize("cell", ["1,234", "1,50 €", "1,5 kg", "(3.5)"])
def test_what_looks_like_a_number_is_a_category_only_on_request(cell):
    table = TABLE | {"price": [cell] * 4}
    with pytest.raises(ValueError, match=r"'price' is .* in row 1 .*categorical="):
        hj.read_log(table, **COLUMNS)
    assert f"price={cell}" in hj.read_log(table, **COLUMNS, categorical="price").encoding.names


@pytest.mark.parametrize("kind", ["csv", "parquet", "jsonl", "frame"])
@pytest.mark.parametrize("column", TABLE)
def test_a_missing_value_is_named_or_dropped_and_counted(source, kind, column):
    lacking = {
        name: [*x[:2], np.nan if name == column else x[0], *x[2:]] for name, x in TABLE.items()
    }
    with pytest.raises(ValueError, match=f"'{column}' is missing in row 3 .*missing='drop'"):
        hj.read_log(source(lacking, kind), **COLUMNS)
    log = hj.read_log(source(lacking, kind), **COLUMNS, missing="drop")
    check_is_the_table(log)
    assert log.dropped == 1


@pytest.mark.parametrize("kind", KINDS)
def test_a_missing_value_leaves_integer_labels_integers(source, kind):
    table = {"arm": [101, None, 205], "reward": [0, 0, 1]}
    log = hj.read_log(source(table, kind), action="arm", reward="reward", missing="drop")
    assert repr(log.arms) == "(101, 205)"


def test_which_columns_are_categories():
    table = pd.DataFrame(TABLE).assign(
        shop_id=[3, 4, 3, 3], slot=[1, 2, 1, 1], member=["yes", "No", "yes", "no"], paid=5
    )
    table["band"] = pd.Categorical([9, 9, 8, 8])
    context = ["shop_id", "slot", "member", "paid", "band"]
    log = hj.read_log(table, action="arm", reward="reward", context=context, categorical="slot")
    assert [column.name for column in log.encoding.categories] == ["shop_id", "slot", "band"]
    assert log.numbers.tolist() == [[1, 5], [0, 5], [1, 5], [0, 5]]


def test_declared_arms(source):
    path = source({"arm": [7, 8], "reward": [0, 1]}, "csv")
    log = hj.read_log(path, action="arm", reward="reward", arms=["8", "7", "new"])
    assert (log.arms, log.actions.tolist()) == (("7", "8", "new"), [0, 1])


@pytest.mark.parametrize(
    ("changes", "options", "cause"),
    [
        ({}, {"reward": "click"}, "no column 'click'.*'arm', 'price', 'city', 'reward', 'p'"),
        ({}, {"context": ["reward"]}, "'reward' is named twice"),
        ({}, {"context": "price", "categorical": "city"}, "'city' is in categorical, but not"),
        ({}, {"arms": ["red"]}, "'arm' holds 'blue', which is not among 'red'"),
        ({}, {"arms": "red"}, "arms must be a list"),
        ({}, {"action": None}, "needs action="),
        ({}, {"missing": "skip"}, "missing must be one of"),
        ({"p": [1, 0, 1, 1]}, {}, "'p' is '0' in row 2 .*above 0 and at most 1"),
        ({"p": [1, 50, 1, 1]}, {}, "'p' is '50' in row 2"),
        ({"reward": [0, 1, np.inf, 1]}, {}, "'reward' is 'inf' in row 3"),
        ({"reward": [None] * 4}, {"missing": "drop"}, "no rows left: each of its 4"),
        ({"arm": ["a", "b", "a", "Total"]}, {}, "row of totals"),
        ({"arm": ["a", "b", "A", "b"]}, {}, "both 'a' and 'A'.*arms="),
        ({"arm": ["a", "b", "NA", "b"]}, {}, "holds 'NA'.*arms="),
        ({"city": ["Oslo", "N/A", "Oslo", "Rome"]}, {}, "'city' is missing in row 2"),
        ({"city": ["Oslo", "#REF!", "Oslo", "Rome"]}, {}, "row 2 .*spreadsheet's error"),
        ({}, {"missing": {"rewards": "drop"}}, "Did you mean 'reward'"),
        ({}, {"missing": {"reward": "fill"}}, "default_reward="),
        ({}, {"rewards": TABLE}, "needs id="),
        ({}, {"arm_columns": {"price": "price"}}, "pattern with {arm}"),
    ],
)
def test_refusals(changes, options, cause):
    with pytest.raises((ValueError, TypeError), match=cause):
        hj.read_log(TABLE | changes, **COLUMNS | options)


def test_what_is_not_a_table(tmp_path):
    with pytest.raises(TypeError, match="path or a data frame, not ndarray"):
        hj.read_log(np.ones((3, 3)), **COLUMNS)
    with pytest.raises(FileNotFoundError, match=r"absent\.csv"):
        hj.read_log(tmp_path / "absent.csv", **COLUMNS)
    with pytest.raises(ValueError, match="is a folder"):
        hj.read_log(tmp_path, **COLUMNS)
    (tmp_path / "bare.csv").write_text("red,1,0\nblue,2,1\n")
    with pytest.raises(ValueError, match="no header row"):
        hj.read_log(tmp_path / "bare.csv", **COLUMNS)


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_a_pipe_is_refused_because_it_cannot_be_read_twice(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(ValueError, match="not a regular file"):
        hj.read_log(tmp_path / "pipe", **COLUMNS)


def test_odd_arms_are_meant_if_they_are_declared(source):
    arms = ["A", "NA", "a", "null"]
    path = source({"arm": arms, "reward": 1}, "csv")
    assert hj.read_log(path, action="arm", reward="reward", arms=arms).actions.tolist() == [
        0,
        1,
        2,
        3,
    ]


@pytest.mark.parametrize("labels", [[101, 205, "1,200"], [101, 205, "#REF!"], ["1.1", "1.10"]])
def test_one_stray_cell_does_not_make_labels_text(source, labels):
    with pytest.raises(ValueError, match=f"'arm' .*'{labels[-1]}'"):
        labels_read(source, labels, "csv")


@pytest.mark.parametrize("arms", [[4.5, 7.25, 10], ["4.5", "7.25", "10"]], ids=["now", "earlier"])
def test_a_learner_takes_arms_that_are_numbers_in_either_type(arms, tmp_path):
    hj.Learner(arms, 1, hj.LinUCB(beta=0.0)).save(tmp_path / "saved")
    learner = hj.Learner.load(tmp_path / "saved")
    learner.update(np.ones(4), [10, "10", 4.5, "7.25"], [9, 9, 0, 1])
    assert (learner.arms, learner.recommend([1.0]).tolist()) == (tuple(arms), arms[-1:])


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("labels", [[1, 2, "control"], ["v1", "v2", 3], ["01234", "56789"]])
def test_labels_that_are_plainly_meant_are_text(source, labels):
    assert labels_read(source, labels, "csv") == [(str, str(label)) for label in labels]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"context": "session"}, "'session' has 3,000 different values.*like an id"),
        ({"context": "userId"}, "'userId' has 3,000 different values.*like an id"),
        ({"arms": range(100_001)}, "100,001 arms, and the limit is 100,000"),
        ({"context": ["zip", "town"]}, "'zip' has 600 levels.*1,000 features.*max_levels=498"),
    ],
)
def test_limits(options, cause):
    n = range(3000)
    table = {"arm": 0, "reward": 1, "session": [f"s{i}" for i in n], "userId": n}
    table |= {"zip": [f"z{i % 600}" for i in n], "town": [f"t{i % 500}" for i in n]}
    with pytest.raises(ValueError, match=cause):
        hj.read_log(table, **{"action": "arm", "reward": "reward"} | options)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["bts_men.csv", "random_men.csv", "bts_women.csv.gz"])
def test_open_bandit_is_read_as_pandas_reads_it(outside_file, name):
    path = outside_file(f"data/open-bandit/{name}")
    frame, users = pd.read_csv(path), [f"user_feature_{i}" for i in range(4)]
    columns = {"action": "item_id", "reward": "click", "propensity": "propensity_score"}
    columns |= {"time": "timestamp", "position": "position"}
    affinity = {"affinity": "user-item_affinity_{arm}"}
    log = hj.read_log(path, **columns, context=[*users, "position"], arm_columns=affinity)
    wide = frame[[f"user-item_affinity_{arm}" for arm in log.arms]]
    assert wide.any(axis=None)
    np.testing.assert_array_equal(log.arm_values()[..., 0], wide)
    assert log.times[-1] == pytest.approx(pd.Timestamp(frame["timestamp"].iloc[-1]).timestamp())
    assert np.array(log.arms)[log.actions].tolist() == frame["item_id"].tolist()
    assert log.rewards.tolist() == frame["click"].tolist()
    np.testing.assert_allclose(log.propensities, frame["propensity_score"], rtol=1e-12)
    position = (frame["position"] - frame["position"].mean()) / frame["position"].std(ddof=0)
    expected = np.column_stack([np.ones(len(frame)), position, pd.get_dummies(frame[users])])
    np.testing.assert_allclose(log.features(), expected)
    with pytest.raises(ValueError, match=r"'timestamp' has .* different values"):
        hj.read_log(path, **columns, context="timestamp")
