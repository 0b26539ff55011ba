"""What a decision may hold: the arms on offer and their features, an id, a time and a reward."""

import json

import numpy as np
import pandas as pd
import pytest

import hybrid_jax as hj
from hybrid_jax.core.recorded import Recorded

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

ARMS = {"action": "action", "reward": "r"}
WHOLE = ARMS | {"context": "age", "available": "available", "id": "id", "time": "time"}
WHOLE |= {"position": "position", "propensity": "propensity"}
NOON = 1_710_331_200  # on 13 March 2024, in UTC


def decisions(arms=("hat", "gift card", "shoe")):
    menus = [list(arms), list(arms[1:]), [arms[0]]]
    return pd.DataFrame(
        {
            "id": ["7e1", "0042", "c"],
            "time": pd.to_datetime(NOON * 10**9 + np.array([2, 1, 3]) * 1_000_001_001, utc=True),
            "age": [30, 30, 50],
            "available": [json.dumps(menu) for menu in menus],
            "position": [0, 1, 0],
            "action": [arms[0], arms[1], arms[0]],
            "propensity": [1 / 3, 0.5, 1],
            "r": [1.0, 0, 2],
        }
    )


def on_offer(log):
    return [{arm for arm, on in zip(log.arms, row, strict=True) if on} for row in log.offered()]


@pytest.mark.parametrize(
    "arms",
    [("hat", "gift card", "a,b"), (3, 1, 2), ("3", "1", "2"), (4.5, 10, 7.25), ("a", "A", "null")],
)
def test_served_decisions_are_read_back_from_any_format(arms, tmp_path):
    frame = decisions(arms)
    frame.to_csv(tmp_path / "log.csv", index=False)
    frame.to_parquet(tmp_path / "text.parquet")
    frame.assign(available=frame["available"].map(json.loads)).to_parquet(
        tmp_path / "lists.parquet"
    )
    logs = [hj.read_log(source, **WHOLE) for source in (frame, *tmp_path.iterdir())]
    for log in logs:
        assert repr(log.arms) == repr(tuple(sorted(arms)))
        assert on_offer(log) == [{*arms}, {*arms[1:]}, {arms[0]}]
        assert (log.ids.tolist(), log.positions.tolist()) == (["7e1", "0042", "c"], [0, 1, 0])
        assert (log.times - NOON).round(6).tolist() == [2.000002, 1.000001, 3.000003]
    assert len({Recorded(log).digest for log in logs}) == 1
    thrice = hj.read_log(tmp_path, **WHOLE)
    assert (len(thrice), thrice.dropped, thrice.encoding) == (3, 6, logs[0].encoding)


@pytest.mark.parametrize(
    "cell",
    [
        *(
            ["a", "b c"],
            ("b c", "a"),
            {"a", "b c"},
            np.array(["a", "b c"]),
            {"a": 1, "b c": 1, "d": 0},
        ),
        *("['a', 'b c']", "['a' 'b c']", "[np.str_('a'), np.str_('b c')]", '{a,"b c"}', "[a, b c]"),
        *("a|b c", "a; b c;", "a, b c", "a,b c,a"),
    ],
)
def test_the_arms_on_offer_as_people_write_them(cell):
    rows = [{"action": "a", "r": 1, "menu": cell}, {"action": "d", "r": 1, "menu": None}]
    rows.append({"action": "b c", "r": 1, "menu": "b c"})
    log = hj.read_log(rows, **ARMS, available="menu")
    assert on_offer(log) == [{"a", "b c"}, {"a", "b c", "d"}, {"b c"}]


@pytest.mark.parametrize(
    "cell", ["1 2", "[1 2]", "1,2", "[1.0, 2.0]", "[np.int64(1), np.int64(2)]"]
)
def test_arms_on_offer_that_are_numbers(cell, tmp_path):
    pd.DataFrame({"action": [1, 3], "r": 1, "menu": [cell, 3]}).to_csv(tmp_path / "log.csv")
    assert on_offer(hj.read_log(tmp_path / "log.csv", **ARMS, available="menu")) == [{1, 2}, {3}]


@pytest.mark.parametrize(
    ("changes", "options", "cause"),
    [
        ({"available": '["hat"]'}, {}, r"row 2 .* 'gift card', which was not on offer.*'hat'"),
        ({"available": "[]"}, {}, "not on offer: available lists nothing"),
        ({"available": "[true, false]"}, {}, "must list the labels"),
        ({"available": "[1, 0, 1]"}, {}, "must list the labels"),
        ({"available": "[1 2 ... 9]"}, {}, "cut short"),
        ({}, {"arms": ["hat", "gift card"]}, "available holds 'shoe'"),
        ({"id": "a"}, {}, r"row 1 .* and row 3 .* differ, but both have the id 'a'"),
        ({"id": ["a", "a", "b"]}, {"position": None}, "position="),
        ({"id": ["a", None, "b"]}, {}, "'id' is missing in row 2"),
        ({"position": [0, 0.5, 1]}, {}, "must be whole"),
        ({"time": ["2024-03-13", "soon", "2024-03-14"]}, {}, "'soon' in row 2"),
        ({"time": ["03/04/2024", "04/04/2024", "05/04/2024"]}, {}, "the day or the month"),
        ({"r": [1, None, 2]}, {}, r"default_reward=0\. Only if .* missing='drop'"),
    ],
)
def test_refusals(changes, options, cause):
    with pytest.raises(ValueError, match=cause):
        hj.read_log(decisions().assign(**changes), **WHOLE | options)


@pytest.mark.parametrize(
    "form", ["%F %T", "%FT%TZ", "%d/%m/%Y %H:%M", "%m/%d/%y %I:%M %p", "%d.%m.%Y %T", "%d %b %Y %T"]
)
def test_times_in_any_spelling(form):
    hours = np.array([0, -24 * 9, 3])
    times = pd.to_datetime(NOON + 3600 * hours, unit="s").strftime(form)
    log = hj.read_log(decisions().assign(time=times), **WHOLE)
    assert (log.times - NOON).tolist() == (3600 * hours).tolist()


def test_times_with_zones_and_plain_numbers():
    zones = ["2024-03-13 13:00+01:00", "2024-03-13 07:00-05:00", "2024-03-13 12:00"]
    assert hj.read_log(decisions().assign(time=zones), **WHOLE).times.tolist() == [NOON] * 3
    assert hj.read_log(decisions().assign(time=[3, 1, 2.5]), **WHOLE).times.tolist() == [3, 1, 2.5]


def test_rewards_are_summed_by_id(tmp_path):
    sales = pd.DataFrame({"ID": ["c", "7e1", "c", "gone"], "r": [1, 5, 2.5, 9]})
    sales.to_csv(tmp_path / "sales.csv")
    served, summed = decisions().drop(columns="r"), sales.groupby("ID")["r"].sum()
    for rewards in sales, tmp_path / "sales.csv", summed, summed.to_frame(), summed.to_dict():
        log = hj.read_log(served, **WHOLE, rewards=rewards, default_reward=-1)
        assert (log.rewards.tolist(), log.unmatched) == ([5, -1, 3.5], 1)
    log = hj.read_log(served, **WHOLE, rewards=sales, missing={"reward": "drop"})
    assert (log.ids.tolist(), log.dropped, log.encoding.numbers[0].mean) == (["7e1", "c"], 1, 40)
    costs = WHOLE | {"reward": None, "cost": "r", "default_reward": 1}
    assert hj.read_log(served, **costs, rewards=sales).rewards.tolist() == [-5, 1, -3.5]
    assert not hj.read_log(served, **WHOLE, rewards=sales[:0], default_reward=0).rewards.any()
    with pytest.raises(ValueError, match=r"nothing for 1 decisions.* row 2 .*default_reward"):
        hj.read_log(served, **WHOLE, rewards=sales)


def test_rewards_that_match_nothing():
    for ids in ["C"], [123456]:
        with pytest.raises(ValueError, match="no id in rewards is written as the decisions' are"):
            hj.read_log(decisions(), **WHOLE, rewards={"id": ids, "r": [1]}, default_reward=0)
    with pytest.warns(hj.DataWarning, match="none of the 1 ids in rewards"):
        hj.read_log(decisions(), **WHOLE, rewards={"d": 1}, default_reward=0)


def test_slates_that_share_an_id_are_joined_by_position_too():
    slates, sales = decisions().assign(id=[7, 7, 8]), {"id": ["7"], "r": [4]}
    log = hj.read_log(slates, **WHOLE, rewards=sales | {"position": [1]}, default_reward=0)
    assert log.rewards.tolist() == [0, 4, 0]
    with pytest.raises(ValueError, match="no column 'position'"):
        hj.read_log(slates, **WHOLE, rewards=sales, default_reward=0)


def test_each_role_has_its_own_rule_for_missing_values():
    rows = decisions().assign(r=[1, None, 2], age=[None, 30, 50])
    log = hj.read_log(rows, **WHOLE, missing={"reward": "drop", "context": "fill"})
    assert (log.ids.tolist(), log.dropped, on_offer(log)[1]) == (["7e1", "c"], 1, {"hat"})
    assert hj.read_log(rows, **WHOLE, missing="drop", default_reward=7).rewards.tolist() == [7, 2]


PRICES = {"price_hat": [1, None, 3], "Price gift card": [4, 5, 6], "price_shoe": [0, 7, None]}
PRICED = WHOLE | {"arm_columns": {"price": "price_{arm}", "new": "{arm} is new"}}


def priced():
    return decisions().assign(
        **PRICES, **{f"{x} is new": x == "hat" for x in ("hat", "gift card", "shoe")}
    )


def test_features_that_the_arms_had_in_each_decision():
    log = hj.read_log(rows := priced(), **PRICED)
    assert (log.arms, log.arm_value_names) == (("gift card", "hat", "shoe"), ("price", "new"))
    assert log.arm_values()[..., 0].tolist() == [[4, 1, 0], [5, 0, 7], [0, 3, 0]]
    assert log.arm_values(slice(None), log.actions).tolist() == [[1, 1], [5, 0], [3, 1]]
    encoding = log.encoding.from_dict(json.loads(json.dumps(log.encoding.to_dict())))
    for live in rows, rows.to_dict("records"), rows.to_dict("list"), rows.astype(str):
        assert (encoding.arm_values(live, log.arms, log.offered()) == log.arm_values()).all()
    assert (encoding.arm_values(rows.iloc[0].to_dict(), log.arms) == log.arm_values([0])).all()
    with pytest.raises(ValueError, match="'price_hat' of row 1 must be a number"):
        encoding.arm_values(rows, log.arms)


def test_a_feature_that_an_arm_on_offer_lacks():
    rows = priced().assign(price_shoe=[None, 7, None])
    with pytest.raises(ValueError, match="'price_shoe' is missing in row 1"):
        hj.read_log(rows, **PRICED)
    assert hj.read_log(rows, **PRICED, missing="drop").ids.tolist() == ["0042", "c"]
    filled = hj.read_log(rows, **PRICED, missing="fill")
    assert filled.arm_values([0], [2])[0, 0] == np.mean([1, 3, 4, 5, 7])
    assert (filled.encoding.arm_values(rows[:1], filled.arms) == filled.arm_values([0])).all()
    with pytest.raises(ValueError, match=r"no column 'cost_\{arm\}' for any of the arms"):
        hj.read_log(rows, **WHOLE, arm_columns={"cost": "cost_{arm}"})


def test_features_of_arms_may_be_nested():
    rows = [
        {"action": "a", "r": 1, "price": {"a": 2, "b": 3}},
        {"action": "b", "r": 0, "price": {"b": 5, "a": 4}},
    ]
    log = hj.read_log(rows, **ARMS, arm_columns={"price": "price.{arm}"})
    assert log.arm_values()[..., 0].tolist() == [[2, 3], [4, 5]]
    assert (log.encoding.arm_values(rows, log.arms) == log.arm_values()).all()


@pytest.mark.parametrize(
    "rows", [slice(1, None), [2, 1], np.array([False, True, True]), []], ids=str
)
def test_some_rows_of_a_log_keep_every_part(rows):
    log = hj.read_log(priced(), **PRICED)
    some = log.take(rows)
    for name in "ids", "times", "positions":
        assert getattr(some, name).tolist() == getattr(log, name)[rows].tolist()
    assert some.arm_values().tolist() == log.arm_values()[rows].tolist()
    assert some.arm_values(slice(None), some.actions).shape == (len(some), 2)
    assert not len(some) or (some.offered() == log.offered(rows)).all()
    assert log.take([0]).offered() is None


def test_each_part_shows_in_a_log_s_digest_and_its_repr():
    rows = priced()
    changes = [{"id": [*"abc"]}, {"time": 0}, {"position": 5}, {"price_shoe": 9}, {}]
    changes.append(
        {"available": [None, "gift card|shoe", "hat|gift card"], "Price gift card": [4, 5, 0]}
    )
    logs = [hj.read_log(rows.assign(**change), **PRICED) for change in changes]
    assert len({Recorded(log).digest for log in logs}) == len(logs)
    assert "arm values; arms on offer; ids; times; positions;" in repr(logs[0])


def test_the_parts_of_a_log_from_arrays():
    arrays = [[1], [3], [1]], ["b", "a", "b"], [1, 0, 1]
    times = pd.to_datetime([NOON, NOON + 1, NOON], unit="s")
    mask = np.array([[True, True, False], [False, False, True], [True, True, False]])
    for available in mask, [["b", "c"], ["a"], ["c", "b"]]:
        options = {"arms": ["b", "c", "a"], "available": available, "standardize": True}
        log = hj.BanditLog.from_arrays(*arrays, **options, ids=[5, 6, 5], times=times)
        assert (on_offer(log), log.ids.tolist()) == ([{"b", "c"}, {"a"}], [5, 6])
        assert (log.times.tolist(), log.features()[:, 1].tolist()) == ([NOON, NOON + 1], [-1, 1])
    assert hj.BanditLog.from_arrays(*arrays, available=[["a", "b"]] * 3).offered() is None
    for wrong, cause in [({"available": mask}, "3 flags"), ({"ids": [1, 1, 2]}, "differ")]:
        with pytest.raises(ValueError, match=cause):
            hj.BanditLog.from_arrays(*arrays, **wrong)
