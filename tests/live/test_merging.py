"""Copies of a learner, merged, are one learner that saw all of their rows."""

import copy

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import hybrid_jax as hj
from hybrid_jax.live import journal

TABLE = hj.example_log(900)
LOG = hj.read_log(TABLE[:300], action="offer", reward="profit", context=["age", "device"])


def teach(learner, rows):
    learner.update(rows, rows["offer"], rows["profit"])
    return learner


def assert_alike(first, second, rows=TABLE[:9]):
    assert first.n_rows == second.n_rows
    found, expected = (x.bounds(rows).sortby("arm").to_array() for x in (first, second))
    np.testing.assert_allclose(found, expected, rtol=1e-7)


@pytest.mark.parametrize("oracle", [None, hj.LinUCB(1, max_bias=0.1), hj.KernelUCB(16)])
def test_workers_merge_through_files_with_their_new_arms_and_levels(oracle, tmp_path):
    hj.Learner.from_log(LOG, oracle).save(base := tmp_path / "base")
    parts = (
        TABLE[300:500].replace({"phone": "tv"}),
        TABLE[500:].replace({"phone": "car", "bundle": "new"}),
    )
    whole = hj.Learner.load(base)
    for seed, rows in enumerate(parts):
        worker = hj.Learner.load(base, seed=seed)
        for learner in whole, worker:
            learner.add_arms(["new"] * seed)
            teach(learner, rows)
        worker.save(tmp_path / f"{seed}")
    first, second = (hj.Learner.load(tmp_path / name) for name in "01")
    first.merge(second)
    first.merge(second)
    assert_alike(first, whole, parts[1][:9])


@given(st.lists(st.tuples(*[st.integers(0, 2)] * 2), max_size=8))
def test_no_order_of_learning_and_merging_counts_a_row_twice(moves):
    whole = hj.Learner.from_log(LOG)
    copies = [copy.deepcopy(whole) for _ in range(3)]
    for row, (one, other) in enumerate(moves, 300):
        for learner in whole, copies[one]:
            teach(learner, TABLE[row : row + 1])
        copies[other].merge(copies[one])
    for other in copies:
        copies[0].merge(other)
    assert_alike(copies[0], whole)


def test_tabular_copies_merge(tmp_path):
    hj.TabularLearner(["a", "b"], 2, horizon=2).save(tmp_path / "base")
    first, second, whole = (hj.Learner.load(tmp_path / "base", seed=seed) for seed in range(3))
    for learner, state in [(first, "c"), (second, "d"), (whole, "c"), (whole, "d")]:
        learner.add_states(state)
        learner.update(["a", state], [0, 1], [1.0, ord(state)], [state, "b"])
    second.save(tmp_path / "second")
    first.merge(hj.Learner.load(tmp_path / "second"))
    assert first.bounds().identical(whole.bounds())


def test_a_seed_parts_copies(tmp_path):
    hj.Learner.from_log(LOG, hj.PosteriorSampling()).save(tmp_path / "base")
    picks = [hj.Learner.load(tmp_path / "base", seed=x).act(TABLE).tolist() for x in (1, 1, 2)]
    assert picks[0] == picks[1] != picks[2]


def test_what_cannot_be_merged_is_refused(tmp_path, monkeypatch):
    learner = hj.Learner.from_log(LOG)
    learner.save(tmp_path / "base")
    teach(learner, TABLE[300:]).save(tmp_path / "later")
    learner.save(tmp_path / "whole", mergeable=True)
    base = hj.Learner.load(tmp_path / "base")
    with pytest.warns(UserWarning, match="another oracle"):
        changed = hj.Learner.load(tmp_path / "base", hj.LinUCB(confidence=0.5))
    monkeypatch.setattr(journal, "MAX_NUMBERS", 100)
    for other, cause in [
        (hj.Learner.from_log(LOG), "not copies of one learner"),
        (hj.Learner.load(tmp_path / "later"), "no longer holds 600 .* mergeable=True"),
        (teach(copy.deepcopy(base), TABLE), "no longer holds 900"),
        (changed, "confidence was 0.95, now 0.5"),
        (hj.TabularLearner(2, 2, 2), "must be a Learner"),
    ]:
        with pytest.raises((ValueError, TypeError), match=cause):
            base.merge(other)
    assert base.n_rows == 300
    monkeypatch.undo()
    base.merge(hj.Learner.load(tmp_path / "whole"))
    assert_alike(base, learner)
