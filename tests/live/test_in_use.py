"""A learner in service: live rows, new categories, threads, and saving over a file."""

import copy
import os
import stat
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext

import numpy as np
import pandas as pd
import pytest

import hybrid_jax as hj


def learner_of(levels, oracle=None, **options):
    random = np.random.default_rng(0)
    table = pd.DataFrame({"x": levels * 100, "arm": "a"})
    table["paid"] = random.normal(pd.factorize(table.x)[0])
    log = hj.read_log(table, action="arm", reward="paid", context="x", categorical="x", **options)
    return hj.Learner.from_log(log, oracle)


def width(learner, level):
    bounds = learner.bounds({"x": level})
    return (bounds.upper - bounds.lower).item()


@pytest.mark.parametrize(
    ("levels", "spellings"),
    [
        (["01234", "99999"], [1234, 1234.0, "1234", " 01234"]),
        ([3, 4], ["3", "3.0", 3.0, np.int8(3)]),
        (["desktop", "phone"], ["Desktop", "DESKTOP ", "desktop\xa0"]),
        ([True, False], ["true", "TRUE", 1, np.True_]),
        (
            ["2024-03-13", "x"],
            ["13.03.2024", "3/13/2024", "13 March 2024", pd.Timestamp("2024-03-13")],
        ),
    ],
)
def test_a_level_is_known_in_any_spelling(levels, spellings):
    learner = learner_of(levels)
    for spelling in spellings:
        assert learner.bounds({"x": spelling}).equals(learner.bounds({"x": levels[0]}))


@pytest.mark.parametrize(
    ("levels", "spelling"),
    [
        (["Red", "red"], "RED"),
        (["2024-03-04", "x"], "03/04/2024"),
        (["03/04/2024", "x"], "2024-03-04"),
    ],
)
def test_a_spelling_with_two_meanings_is_refused(levels, spelling):
    with pytest.raises(ValueError, match="may or may not mean"):
        learner_of(levels).act({"x": spelling})


def test_numbers_in_a_live_row_are_read_as_those_of_the_log(tmp_path):
    path = tmp_path / "log.csv"
    path.write_text("arm;paid;price\n" + "".join(f"a;{i % 7},5;{i},25\n" for i in range(50)))
    log = hj.read_log(path, action="arm", reward="paid", context="price")
    hj.Learner.from_log(log).save(tmp_path / "learner.zip")
    texts, numbers = hj.Learner.load(tmp_path / "learner.zip"), hj.Learner.from_log(log)
    texts.update({"price": ["3,5", "1.234,5", "2.5"]}, ["a"] * 3, ["1,5", "50%", "yes"])
    numbers.update({"price": [3.5, 1234.5, 2.5]}, ["a"] * 3, [1.5, 0.5, 1])
    assert texts.bounds({"price": 1}).equals(numbers.bounds({"price": 1}))
    with pytest.raises(ValueError, match="must be a number"):
        texts.act({"price": "1.234"})


@pytest.mark.parametrize("oracle", [None, hj.LinUCB(beta=2.0), hj.LinUCB(beta=2.0, max_bias=0.1)])
def test_new_levels_are_kept_apart(oracle, tmp_path):
    learner = learner_of(["desktop", "phone"], oracle)
    before, random = width(learner, "car"), np.random.default_rng(0)
    learner.update({"x": "tv"}, "a", 1.0)
    learner.update({"x": ["TV"] * 2000}, ["a"] * 2000, random.normal(1, 1, 2000))
    learner.save(tmp_path / "learner.zip")
    for each in (learner, hj.Learner.load(tmp_path / "learner.zip")):
        assert each.spec.n_features == 4
        assert 0.75 * before < width(each, "car") < 2 * before
        assert width(each, "tv") < before / 10


def test_a_refused_batch_adds_no_level():
    learner = learner_of(["a", "b"], hj.LinUCB(reward_range=(-9, 9)))
    before = learner.bounds({"x": "c"})
    with pytest.raises(ValueError, match="outside reward_range"):
        learner.update({"x": ["c", "c"]}, ["a", "a"], [0, 10])
    assert learner.spec.n_features == 3
    assert learner.bounds({"x": "c"}).equals(before)


def test_too_many_new_levels_are_said_to_share_one():
    learner = learner_of(["a", "b"])
    with pytest.warns(UserWarning, match="no room for more new levels of 'x'"):
        learner.update({"x": range(500)}, ["a"] * 500, np.zeros(500))
    assert (learner.spec.n_features, learner.n_rows) == (103, 700)


def test_masked_entries_are_not_brought_back():
    with pytest.raises(TypeError, match="masked"):
        hj.Learner(2, 1).update([1.0, 2.0], [0, 1], np.ma.masked_equal([1.0, -999], -999))


def test_series_in_another_order_are_refused():
    table = pd.DataFrame({"x": [1.0, 2.0, 3.0], "arm": 0, "paid": [3.0, 1.0, 2.0]})
    with pytest.raises(ValueError, match="order"):
        hj.Learner(1, 1).update(table[["x"]], table.arm, table.paid.sort_values())


@pytest.mark.parametrize("tabular", [False, True])
def test_threads_lose_no_row(tabular):
    learner = hj.TabularLearner(1, 1, 1) if tabular else hj.Learner(1, 1, hj.LinUCB(beta=0))

    def work(_):
        for _ in range(150):
            learner.update(
                *((0, learner.act(0), 1.0, 0) if tabular else ([1.0], learner.act([1.0]), 1))
            )

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(work, range(4)))
    finally:
        sys.setswitchinterval(interval)
    fit = copy.deepcopy(learner).state.pooled
    assert learner.n_rows == (fit.visits if tabular else fit.gram).sum() == 600


def test_saving_keeps_the_mode_and_the_link_and_clears_what_a_crash_left(tmp_path):
    learner, target, link = hj.Learner(2, 1), tmp_path / "v1.zip", tmp_path / "current.zip"
    learner.save(target)
    target.chmod(0o600)
    link.symlink_to(target.name)
    running = tmp_path / f".v1.{os.getpid()}-aa.partial.zip"
    for scratch in (running, tmp_path / ".v1.999999999-bb.partial.zip"):
        scratch.touch()
    learner.update([1.0], 0, 1.0)
    learner.save(link)
    assert link.is_symlink()
    assert hj.Learner.load(target).n_rows == 1
    assert stat.S_IMODE(target.stat().st_mode) == 0o600
    assert set(tmp_path.iterdir()) == {target, link, running}


@pytest.mark.parametrize("levels", [2, 50, 10**6], ids=["few", "many", "all different"])
def test_a_learner_knows_the_rows_that_it_learned_from(levels, tmp_path):
    random = np.random.default_rng(0)

    def log_of(contexts):
        n = len(contexts)
        return hj.BanditLog.from_arrays(
            contexts, random.integers(30, size=n), random.random(n) < 0.1
        )

    contexts = random.integers(levels, size=(6000, 2))
    log = log_of(contexts)
    hj.Learner.from_log(log.take(slice(3000)), hj.LinUCB()).save(tmp_path / "learner.zip")
    learner = hj.Learner.load(tmp_path / "learner.zip")
    assert learner.has_learned_from(log.take(slice(3000)))
    assert not learner.has_learned_from(log.take(slice(3000, None)))
    assert not learner.has_learned_from(log_of(contexts[:3000]))
    if levels > 2:
        assert learner.has_learned_from(log)
        assert learner.has_learned_from(log.take(slice(2000, 4000)))


@pytest.mark.parametrize("source", ["list", "frame", "CSV"])
def test_a_tuple_is_one_state(source, tmp_path):
    table = pd.DataFrame(
        {"e": range(40), "s": [(4, 7), (7, 4)] * 20, "a": ["x", "x", "y", "y"] * 10}
    )
    table = table.assign(r=[1, 0, 0, 1] * 10, sp=[(0, 0)] * 40)
    if source == "list":
        learner = hj.TabularLearner([(4, 7), (7, 4), (0, 0)], ["x", "y"], 1)
        learner.update(*(table[name].tolist() for name in ("s", "a", "r", "sp")))
    else:
        table.to_csv(path := tmp_path / "log.csv")
        names = {"episode": "e", "state": "s", "action": "a", "reward": "r", "next_state": "sp"}
        learner = hj.Learner.from_log(
            hj.read_log(table if source == "frame" else path, **names), horizon=1
        )
    learner.update((4, 7), "x", 1.0, (0, 0))
    assert learner.recommend((4, 7)) == learner.recommend(np.array([4, 7])) == "x"
    assert learner.recommend([(4, 7), (7, 4)]).tolist() == ["x", "y"]
    with pytest.raises(ValueError, match="not among the states"):
        learner.act((4, 8))


@pytest.mark.parametrize("mistaken", [False, True])
def test_done_given_as_terminated_is_refused(mistaken):
    random, learner = np.random.default_rng(0), hj.TabularLearner(4, 2, 6)
    with pytest.raises(ValueError, match="time limit") if mistaken else nullcontext():
        for _ in range(150):
            states = random.choice(4, 7, p=[0.32, 0.32, 0.32, 0.04])
            n = min([6, *np.flatnonzero(states[1:] == 3) + 1])
            ends = (states[1 : n + 1] == 3) | (mistaken & (np.arange(n) == 5))
            learner.update(
                states[:n], random.integers(2, size=n), np.ones(n), states[1 : n + 1], ends
            )
    assert (learner.n_rows < 300) == mistaken


def test_tabular_rewards_that_never_differ_have_no_known_scale():
    learner = hj.TabularLearner(1, 1, 1)
    learner.update(0, 0, 0.0, 0)
    with pytest.warns(UserWarning, match="scale is unknown"):
        learner.bounds()


def test_transitions_that_form_no_episodes_need_a_horizon():
    log = hj.EpisodicLog.from_arrays(
        episodes=[0, 1], states=[0, 2], actions=[0, 0], rewards=[0, 1], next_states=[1, 0]
    )
    with pytest.raises(ValueError, match="pass horizon="):
        hj.Learner.from_log(log)
