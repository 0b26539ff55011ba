"""Copies of a learner, merged, are one learner that saw all of their rows."""

import copy
from unittest import mock

import numpy as np
import pandas as pd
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
    found, expected = (x.bounds(rows).sortby("arm").to_dataarray() for x in (first, second))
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


def through_a_file(learner, folder, **options):
    learner.save(folder / "passed", **options)
    return hj.Learner.load(folder / "passed")


@pytest.mark.slow
@pytest.mark.parametrize("has_rows", [True, False])
@given(moves=st.lists(st.tuples(*[st.integers(0, 2)] * 2), max_size=8))
def test_no_order_of_learning_and_merging_counts_a_row_twice(has_rows, moves):
    whole = hj.Learner.from_log(LOG)
    copies = [copy.deepcopy(whole) for _ in range(3)]
    with mock.patch.object(journal, "MAX_NUMBERS", 10_000 * has_rows):
        for row, (one, other) in enumerate(moves, 300):
            for learner in whole, copies[one]:
                teach(learner, TABLE[row : row + 1])
            copies[other].merge(copies[one])
        for other in copies:
            copies[0].merge(other)
    assert_alike(copies[0], whole)


@pytest.mark.parametrize(
    ("oracle", "tolerance"),
    [
        (hj.LinUCB(half_life=300), 1e-6),
        (hj.LinUCB(beta=1, half_life=300, max_bias="learn"), 1e-6),
        (hj.EpsilonGreedy(hj.LinUCB(beta=1)), 1e-6),
        (hj.LogisticUCB(), 0.01),
        (hj.LogisticUCB(max_bias="learn"), 0.01),
    ],
)
def test_every_memory_and_fit_merges_from_sums(oracle, tolerance, tmp_path):
    table = TABLE.assign(profit=1.0 * (TABLE.profit > 5))
    log = hj.read_log(table[:300], action="offer", reward="profit", context=["age", "device"])
    first = through_a_file(hj.Learner.from_log(log, oracle), tmp_path)
    second, whole = copy.deepcopy(first), copy.deepcopy(first)
    for learner, rows in [(first, table[300:600]), (second, table[600:])]:
        teach(learner, rows), teach(whole, rows)
    first.merge(through_a_file(second, tmp_path))
    found, expected = (x.bounds(table[:50]).estimate for x in (first, whole))
    np.testing.assert_allclose(found, expected, atol=tolerance)


def test_a_blank_learner_takes_a_large_worker_whose_columns_come_in_another_order(tmp_path):
    random, names = np.random.default_rng(0), [f"c{i}" for i in range(100)]
    x = pd.DataFrame(random.normal(1e4, 1, (50_000, 100)), columns=names)
    arms, rewards = random.integers(3, size=len(x)), x.c0 + random.normal(size=len(x))
    base = through_a_file(hj.Learner(3, 100), tmp_path)
    first, second, whole = (copy.deepcopy(base) for _ in range(3))
    first.update(x[:50], arms[:50], rewards[:50])
    second.update(x[names[::-1]][50:], arms[50:], rewards[50:])
    whole.update(x, arms, rewards)
    for other in first, second:
        base.merge(through_a_file(other, tmp_path))
    assert_alike(base, whole, x[:5])


def test_arms_with_features_merge_from_sums(tmp_path):
    features = pd.DataFrame({"cost": np.arange(5.0)}, index=sorted(LOG.arms))
    columns = {"action": "offer", "reward": "profit", "context": ["age", "device"]}
    whole = hj.Learner.from_log(hj.read_log(TABLE[:300], arm_features=features, **columns))
    workers = [copy.deepcopy(whole) for _ in range(2)]
    for number, worker in enumerate(workers):
        rows = TABLE[300 * number + 300 :][:300]
        rows = rows.replace({"phone": f"tv {number}", "bundle": f"new {number}"})
        for learner in worker, whole:
            learner.add_arms({f"new {number}": {"cost": number}})
            teach(learner, rows)
    workers[0].merge(through_a_file(workers[1], tmp_path))
    assert_alike(workers[0], whole, rows[:20])


def test_workers_that_learned_the_same_decisions_are_not_merged():
    late = hj.read_log(
        TABLE[300:].assign(n=range(600)),
        action="offer",
        reward="profit",
        context=["age", "device"],
        id="n",
    )
    first = hj.Learner.from_log(LOG)
    second = copy.deepcopy(first)
    first.update(late.take(slice(400)))
    second.update(late.take(slice(390, None)))
    with pytest.raises(ValueError, match="both learners have learned 10 of the same"):
        first.merge(second)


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


def test_what_cannot_be_merged_is_refused(tmp_path):
    base = through_a_file(hj.Learner.from_log(LOG, hj.LinUCB()), tmp_path)
    with pytest.warns(hj.DataWarning, match="another oracle"):
        changed = hj.Learner.load(tmp_path / "passed", hj.LinUCB(confidence=0.5))
    few = [teach(copy.deepcopy(base), TABLE[row : row + 2]) for row in (300, 302)]
    first = through_a_file(few[0], tmp_path)
    for other, cause in [
        (hj.Learner.from_log(LOG), "not copies of one learner"),
        (through_a_file(few[1], tmp_path), "neither learner holds its sums"),
        (changed, "confidence was 0.95, now 0.5"),
        (hj.TabularLearner(2, 2, 2), "must be a Learner"),
    ]:
        with pytest.raises((ValueError, TypeError), match=cause):
            first.merge(other)
    assert first.n_rows == 302
    first.merge(through_a_file(few[1], tmp_path, rows=True))
    assert_alike(first, teach(base, TABLE[300:304]))


def test_kernels_that_built_other_features_merge_only_by_rows(tmp_path):
    first = through_a_file(hj.Learner(2, 1, hj.KernelUCB(8)), tmp_path)
    second, x = copy.deepcopy(first), np.linspace(0, 1, 100)
    second.update(x, [0, 1] * 50, np.random.default_rng(0).normal(x))
    with pytest.raises(ValueError, match=r"other features in each copy.*rows=True"):
        first.merge(through_a_file(second, tmp_path))
    first.merge(through_a_file(second, tmp_path, mergeable=True))
    assert_alike(first, second, x[:5])


def test_a_file_with_earlier_sums_opens_under_a_wrapper_of_your_own(tmp_path):
    class Mine(hj.Wrapper):
        pass

    worker = through_a_file(hj.Learner.from_log(LOG, hj.LinUCB(1)), tmp_path)
    teach(worker, TABLE[300:]).save(tmp_path / "worker")
    with pytest.warns(hj.DataWarning, match="another oracle"):
        assert_alike(hj.Learner.load(tmp_path / "worker", Mine(hj.LinUCB(1))), worker)
