"""Vowpal Wabbit's formats, against worked values and against its own parser."""

import gzip
import json

import numpy as np
import pytest

import hybrid_jax as hj
from hybrid_jax.data.vowpal_wabbit import events

CB = """1:2:0.4 | rainy heat:1.5
3:-0.5:0.25 'visit7|user:2 age:20 city:Oslo |page home home

| rainy
"""
CB_ADF = """shared |user age:20
|item id=hat price:3
0:-1:0.75 |item id=shoe price:5

shared |user age:30 member
0:0:0.5 |item id=shoe price:5
|item id=hat price:3

shared |user age:40
|item id=hat price:3
|item id=shoe price:5
"""


def decision(index, cost, weather, **more):
    drinks = [{"_tag": tag, "j": [{"hot": tag != "juice"}]} for tag in ("tea", "juice", "soup")]
    context = {"_id": 5, "sky": {"weather": weather, "winds": [1.5, 2]}, "_multi": drinks}
    label = {"_label_cost": cost, "_label_probability": 0.8, "_labelIndex": index}
    return json.dumps(label | {"Version": "1", "a": [index + 1], "c": context, "p": [0.8]} | more)


@pytest.fixture
def read(tmp_path):
    def run(text, **options):
        (tmp_path / "log.gz").write_bytes(gzip.compress(text.encode()))
        return hj.read_log(tmp_path / "log.gz", **options)

    return run


def test_cb(read):
    log = read(CB.replace("\n", "\r\n"))
    assert (log.arms, log.actions.tolist(), log.dropped) == ((1, 2, 3), [0, 2], 1)
    assert (log.rewards.tolist(), log.propensities.tolist()) == ([-2, 0.5], [0.4, 0.25])
    second = {"rainy": 0, "heat": 0, "user.age": 40, "user.city": "Oslo", "page.home": 2}
    assert log.contexts().iloc[1].to_dict() == second
    first = log.encoding.encode({"rainy": 1, "heat": 1.5})
    np.testing.assert_array_equal(first, log.features([0]))
    assert read(CB, context="heat").encoding.names == ("intercept", "heat")


def test_cb_adf_knows_an_action_wherever_it_stands(read):
    log = read(CB_ADF)
    assert log.arms == ("item.id=hat item.price:3.0", "item.id=shoe item.price:5.0")
    assert (log.actions.tolist(), log.rewards.tolist(), log.dropped) == ([1, 1], [1, 0], 1)
    assert log.contexts().to_dict("list") == {"user.age": [20, 30], "user.member": [0, 1]}
    assert log.arm_features.encoding.names == ("intercept", "item.price")


def test_dsjson(read):
    lines = decision(1, -1, "sun"), decision(0, 0, "rain"), decision(2, 0, "sun", _skipLearn=True)
    log = read("\n".join(lines))
    assert [log.arms[arm] for arm in log.actions] == ["juice", "tea"]
    assert (log.rewards.tolist(), log.propensities.tolist(), log.dropped) == ([1, 0], [0.8] * 2, 1)
    assert list(log.contexts()) == ["sky.weather", "sky.winds.0", "sky.winds.1"]
    assert log.arm_features.values[:, 1].argmin() == log.arms.index("juice")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (CB + "2:1:0 | a", "line 5 .* probability 0"),
        (CB + "2:x:0.5 | a", "line 5 cannot be read"),
        (CB + "2:1:0.5 a", "line 5 cannot be read"),
        (CB_ADF.replace("\n\n", "\n"), "line 4 is shared"),
        (decision(0, 0, "sun") + "\n{", "line 2 is not a decision"),
        (decision(3, 0, "sun"), "action 3 of 3"),
        (decision(0, 0, "sun", pdrop=0.5), "pdrop"),
    ],
)
def test_a_bad_line_is_named(read, text, cause):
    with pytest.raises(ValueError, match=cause):
        read(text)


@pytest.mark.parametrize("line", CB.splitlines()[:2])
def test_a_line_is_read_as_vowpal_wabbit_reads_it(line):
    workspace = pytest.importorskip("vowpalwabbit").Workspace("--cb 3 --quiet --noconstant")
    theirs, [ours] = workspace.parse(line), events.from_cb([(1, line)])
    [label] = theirs.get_label().costs
    assert ours[2:] == pytest.approx((label.action, label.cost, label.probability))
    total = sum(1 if isinstance(value, str) else value for value in ours.context.values())
    assert total == pytest.approx(sum(value for _, value in theirs.iter_features()))
    workspace.finish_example(theirs)
