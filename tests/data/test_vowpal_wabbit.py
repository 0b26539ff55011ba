"""Vowpal Wabbit's formats, against worked values and against its own parser."""

import gzip
import json
from collections import Counter

import numpy as np
import pytest

import hybrid_jax as hj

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
        (decision(0, 0, "sun").replace('"_id"', '"_slots"'), "slots"),
        (
            "0:1:0.5 |a x\n|a y\n\n|a x\n0:1:0.5 |a y\n|a x\n0:1:0.5 |a y",
            "line 7 has a second label",
        ),
        (
            "1:1:0.5 |a x\n|a y\n\n|a x\n2:1:0.5 |a y\n|a x\n2:1:0.5 |a y",
            "line 7 has a second label",
        ),
        (CB + "1:1:0.5 2:1:0.5 | a", "only one action"),
        (CB + "1:1 2:0 | a", "a cost with no probability"),
        (CB + "1:1:0.5| a", "makes it a tag"),
        (CB + "1:1:0.5 visit | a", "'visit' for an action's number"),
        (decision(0, 0, "sun").replace("soup", "Tea"), "both 'tea' and 'Tea'"),
        (CB + "1:1:0.5 | city:Oslo|u a", "makes it one word"),
        (CB + "1:1:0.5 | age:nan", "'age:nan' has no plain number"),
        (CB + "1:1:0.5 | size:1,5", "'size:1,5' has no plain number"),
        ("ccb shared | a\nccb action | b\nccb slot 0:1:0.5 | c", "it is for ccb"),
        ("0:1:0.9 'x|a x\n'x|a x\n'y|a y\n\n", "offers 'x' 2 times"),
    ],
)
def test_a_bad_line_is_named(read, text, cause):
    with pytest.raises(ValueError, match=cause):
        read(text)


def test_the_actions_that_cb_lists_are_those_on_offer(read):
    log = read("3:1:0.5 4 | dry\n2:3 1:0.5:0.6 | wet\n2:0:0.25 | wet\n")
    assert [log.arms[arm] for arm in log.actions] == [3, 1, 2]
    assert log.offered().astype(int).tolist() == [[0, 0, 1, 1], [1, 1, 0, 0], [1, 1, 1, 1]]


def test_features_that_change_are_each_decision_s(read):
    block = "shared |u a\n0:1:0.5 'hat|i price:{} size:1\n'shoe|i price:2 size:9\n\n"
    log = read(block.format(3) + block.format(4) + "0:1:1 'shoe|i price:2 size:9\n")
    assert (log.arm_value_names, log.arm_features.encoding.names[1:]) == (("i.price",), ("i.size",))
    assert log.arm_values()[..., 0].tolist() == [[3, 2], [4, 2], [0, 2]]
    live = {"actions": {"hat": {"i": {"price": 4}}, "shoe": {"i.price": 2}}}
    assert (log.encoding.arm_values(live, log.arms) == log.arm_values([1])).all()


def test_actions_that_never_recur_are_known_by_their_places(read):
    log = read("".join(f"|i x:{i}\n0:1:0.5 |i x:-{i}\n\n" for i in range(1, 600)))
    assert (log.arms, log.arm_values([6]).ravel().tolist()) == ((0, 1), [7, -7])


def test_an_item_in_two_slots_has_the_probability_of_both(read):
    slots = ["|i hat", "|i shoe", "|i hat", "|i sock"]
    blocks = ([f"0:-1:0.25 {x}" if i == at else x for i, x in enumerate(slots)] for at in range(4))
    log = read("\n\n".join(map("\n".join, blocks)))
    assert log.propensities.tolist() == [0.5, 0.25, 0.5, 0.25]
    twice = decision(0, 0, "sun", a=[1, 2, 3], p=[0.8, 0.15, 0.05]).replace("soup", "tea")
    assert read(twice).propensities.tolist() == [pytest.approx(0.85)]


def test_a_stray_word_among_numbers_is_one_indicator(read):
    log = read("".join(f"1:0:0.5 | age:{age}\n" for age in [*range(40), None]))
    assert log.encoding.names == ("intercept", "age", "age=None")
    assert (log.encoding.encode([{"age": 39}, {"age": None}]) == log.features([39, 40])).all()


def test_a_live_row_is_served_as_its_line_was_read(read):
    log = read("1:0:0.5 |u age:40 hour=9 US city:Oslo\n2:1:0.5 |u age:9 hour=x us city:oslo\n")
    first = {"age": 40, "hour": 9, "US": 1, "city": "Oslo"}
    second = {"u.age": "9", "u.hour=x": 1, "u.us": True, "u.city": "oslo", "new": 1}
    assert (log.encoding.encode([{"u": first}, second]) == log.features()).all()
    assert (log.encoding.encode(log.contexts()) == log.features()).all()
    with pytest.raises(ValueError, match=r"has 'age' and no 'u\.age'"):
        log.encoding.encode(first)


def test_dsjson_s_ids_and_times(read):
    more = [{"EventId": x, "Timestamp": "1970-01-01T00:01:00.5000000Z"} for x in "ab"]
    log = read("\n".join(decision(0, 0, "sun", **each) for each in more))
    assert (log.ids.tolist(), log.times.tolist()) == (["a", "b"], [60.5, 60.5])


# Seeded files over the grammar. What we read is written out again in the plainest form, in which
# Vowpal Wabbit must find the same hashed features as in the original.


def text_features(random):
    def word():
        name = random.choice(["a", "B", "b", "c=9", "d.e"])
        return name + random.choice(["", "", ":2", ":-.5", ":1e1", ":+3.", ":0", ":Oslo", ":None"])

    def namespace():
        space = random.choice(["", "u", "user", "v:0.5"])
        return " ".join([f"|{space}", *(word() for _ in range(random.integers(1, 5)))])

    return random.choice([" ", "  ", "\t"]).join(namespace() for _ in range(random.integers(1, 4)))


def json_features(random):
    values = [2, -0.5, 0, True, False, None, "Oslo", "None"]

    def members():
        return {str(x): values[random.integers(8)] for x in random.choice(["a", "B", "b", "_x"], 3)}

    return members() | {"u": members() | {"_text": "one two"}, "user": [members(), members()]}


def generated(kind, random):
    """The text of one decision."""
    n_actions = int(random.integers(1, 5))
    numbers, chosen = (
        (1 + random.permutation(4)[:n_actions]).tolist(),
        int(random.integers(n_actions)),
    )
    cost, probability = int(random.integers(-8, 8)) / 4, int(random.integers(1, 9)) / 8
    is_labelled, label = random.random() < 0.9, f":{cost}:{probability}"
    if kind == "cb":
        ends = [random.choice(["", ":3"]) if is_labelled else "" for _ in numbers]
        ends[chosen] = label * is_labelled
        words = [f"{number}{end}" for number, end in zip(numbers, ends, strict=True)]
        return " ".join([*words, random.choice(["", "'tag ", "tag"])]) + text_features(random)
    if kind == "cb_adf":
        starts = [f"0{label} " * (is_labelled and i == chosen) for i in range(n_actions)]
        tags = [random.choice(["'item{} ", "item{}"]).format(number) for number in numbers]
        heads = ["shared "] * int(random.random() < 0.8) + [*map(str.__add__, starts, tags)]
        return "\n".join(head + text_features(random) for head in heads)
    actions = [{"_tag": f"item{number}"} | json_features(random) for number in numbers]
    cased = str.title if random.random() < 0.5 else str.lower
    record = {f"_label_{cased('cost')}": cost, f"_label_{cased('probability')}": probability}
    record = (record | {"_label_Action": chosen + 1, "_labelIndex": chosen}) if is_labelled else {}
    record |= {"a": [1 + (chosen + i) % n_actions for i in range(n_actions)]}
    record |= {"c": json_features(random) | {"_multi": actions}}
    return json.dumps(record | {"p": [probability] + [(1 - probability) / 3] * (n_actions - 1)})


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("kind", ["cb", "cb_adf", "dsjson"])
def test_generated_files_mean_what_they_mean_to_vowpal_wabbit(kind, seed, read):
    vw, random = pytest.importorskip("vowpalwabbit"), np.random.default_rng(seed)
    flags = {"cb": "--cb 4", "cb_adf": "--cb_adf", "dsjson": "--cb_adf --dsjson"}[kind]
    workspace = vw.Workspace(f"{flags} --quiet --noconstant --chain_hash -b 24")
    plain = vw.Workspace("--cb 4 --quiet --noconstant -b 24")

    def parsed(parser, text):
        found = parser.parse(text)
        lines = []
        for example in found if isinstance(found, list) else [found]:
            features = Counter()
            for index, value in example.iter_features():
                features[index % 2**24] += value
            costs = [(x.action, x.cost, x.probability) for x in example.get_label().costs]
            lines.append((costs, example.get_tag(), {i: x for i, x in features.items() if x}))
        parser.finish_example(found)
        return lines

    def hashed(named):
        features = Counter()
        for name, value in named.items():
            space, _, own = name.partition(".") if name[0] in "uv" else ("", "", name)
            if isinstance(value, str):
                own, value = f"{own}={value}", value != "(missing)"
            own = own.replace("=Oslo", ":Oslo").replace("=None", ":None")
            [index] = parsed(plain, f"|{space} {own}")[0][2]
            features[index] += value
        return {index: value for index, value in features.items() if value}

    texts = [generated(kind, random) for _ in range(25)]
    log = read(("\n\n" if kind == "cb_adf" else "\n").join(texts))
    contexts, row = log.contexts().to_dict("records"), 0
    for lines in (parsed(workspace, text) for text in texts):
        has_shared = kind == "cb" or any(cost[2] < 0 for cost in lines[0][0])
        taken = [(tag, *cost) for costs, tag, _ in lines for cost in costs if cost[2] > 0]
        for tag, number, cost, probability in taken:
            assert log.arms[log.actions[row]] == (number if kind == "cb" else tag)
            assert (log.rewards[row], log.propensities[row]) == pytest.approx((-cost, probability))
            assert hashed(contexts[row]) == (lines[0][2] if has_shared else {})
            offered = {log.arms[arm]: arm for arm in np.flatnonzero(log.offered([row]))}
            if kind == "cb":
                listed = {cost[0] for cost in lines[0][0]}
                assert offered.keys() == (listed if len(listed) > 1 else {1, 2, 3, 4})
            else:
                values = log.arm_values([row])[0]
                named = {
                    x: dict(zip(log.arm_value_names, values[i], strict=True))
                    for x, i in offered.items()
                }
                # The words of _text are in every action, and so say nothing of any.
                same = {"u.one": 1, "u.two": 1} if kind == "dsjson" else {}
                ours = {tag: hashed(own | same) for tag, own in named.items()}
                assert ours == {tag: features for _, tag, features in lines[has_shared:]}
            row += 1
    assert (len(log), log.dropped) == (row, len(texts) - row)
