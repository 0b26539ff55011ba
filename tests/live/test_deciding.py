"""From `decide` to a log, and back into the learner."""

import numpy as np
import pandas as pd
import pytest

import hybrid_jax as hj

TABLE = hj.example_log(900)
NAMES = {"action": "offer", "reward": "profit", "context": ["age", "device"]}
LOG = hj.read_log(TABLE[:300], **NAMES)
RECORD = {x: x for x in ("action", "propensity", "available", "id", "time")}


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_decisions_are_read_back_and_learned_once(suffix, tmp_path):
    learner, stock = hj.Learner.from_log(LOG, seed=0), [LOG.arms[:2], LOG.arms[1:]] * 50
    decisions = learner.decide(TABLE[300:400], stock, k=3)
    assert list(decisions) == [
        "id",
        "time",
        "age",
        "device",
        "available",
        "position",
        "action",
        "propensity",
    ]
    assert decisions.position.tolist() == [0, 1, 0, 1, 2] * 50
    for _, slate in decisions.groupby((decisions.position == 0).cumsum()):
        left = [set(slate.available.iloc[0]) - set(slate.action[:n]) for n in range(len(slate))]
        assert list(map(set, slate.available)) == left
        assert slate.action.is_unique

    getattr(decisions, f"to_{suffix}")(path := tmp_path / f"decisions.{suffix}", index=False)
    sales = pd.DataFrame({"id": decisions.id[::5], "paid": 2.0})
    options = {"reward": "paid", "rewards": sales, "default_reward": 0, "context": NAMES["context"]}
    log = hj.read_log(path, **RECORD, **options)
    assert log.rewards.sum() == 100
    assert log.offered().sum(axis=1).tolist() == [2, 1, 4, 3, 2] * 50
    learner.update(log.take(slice(100)))
    learner.save(tmp_path / "learner.zip")
    learner = hj.Learner.load(tmp_path / "learner.zip")
    for again in log, hj.read_log(path, position="position", **RECORD, **options):
        learner.update(again)
        assert learner.n_rows == 550


@pytest.mark.slow
@pytest.mark.parametrize("shared", [False, True])
def test_the_propensities_of_a_slate_are_its_frequencies(shared):
    random, learner = np.random.default_rng(0), hj.Learner(4, 2, shared=shared, seed=0)
    contexts = random.normal(size=(12, 4, 2) if shared else (12, 2))
    learner.update(contexts, [0, 1, 2, 3] * 3, random.normal(size=12))
    found = learner.decide(np.repeat(contexts[:1], 4000, axis=0), k=2)
    for _, rows in found.groupby(found.available.map(tuple)):
        frequency, logged = rows.action.value_counts(normalize=True), rows.groupby("action")
        assert abs(frequency - logged.propensity.mean()).max() < 2 / len(rows) ** 0.5


def test_a_log_with_no_ids_is_not_learned_twice():
    learner = hj.Learner.from_log(LOG, seed=0)
    learner.update(later := hj.read_log(TABLE[300:600], **NAMES))
    for again in LOG, later, hj.read_log(TABLE[::-1], **NAMES):
        with pytest.raises(ValueError, match="already learned"):
            learner.update(again)
    learner.update(hj.read_log(TABLE[600:], **NAMES))
    assert learner.n_rows == 900


def test_logs_with_few_kinds_of_row_are_told_apart():
    random, learner = np.random.default_rng(0), hj.Learner(2, 1, seed=0)
    for _ in range(20):
        log = hj.BanditLog.from_arrays(np.ones((200, 1)), *random.integers(2, size=(2, 200)))
        learner.update(log)
    with pytest.raises(ValueError, match="already learned"):
        learner.update(log)


def test_ids_that_start_again_in_each_file_are_refused():
    days = [hj.read_log(TABLE[x : x + 300].assign(n=range(300)), id="n", **NAMES) for x in (0, 300)]
    with pytest.raises(ValueError, match="Ids must not be used again"):
        hj.Learner.from_log(days[0], seed=0).update(days[1])


def test_a_removed_arm_is_never_offered_but_is_still_learned_from(tmp_path):
    learner, rows = hj.Learner.from_log(LOG, hj.LinUCB(), seed=0), TABLE[:200]
    twin = hj.Learner.from_log(LOG, hj.LinUCB(), seed=0)
    learner.remove_arms("bundle")
    learner.save(tmp_path / "learner.zip")
    learner = hj.Learner.load(tmp_path / "learner.zip")
    chosen = learner.decide(rows, list(LOG.arms), k=5, epsilon=1).action, learner.recommend(LOG)
    assert "bundle" not in {*learner.arms, *chosen[0], *chosen[1], *learner.bounds(rows).arm.data}
    for each in learner, twin:
        each.update(rows, rows.offer, rows.profit)
    learner.add_arms("bundle")
    assert learner.bounds(rows).identical(twin.bounds(rows))
    with pytest.raises(ValueError, match="at least one arm"):
        learner.remove_arms(LOG.arms)


def priced(n, seed):
    random = np.random.default_rng(seed)
    prices, arms = random.uniform(1, 5, (n, 3)), random.integers(3, size=n)
    table = pd.DataFrame(prices, columns=["price_a", "price_b", "price_c"])
    paid = 10 - 2 * prices[range(n), arms] + random.normal(0, 0.1, n)
    return table.assign(arm=np.array([*"abc"])[arms], paid=paid)


def test_the_arms_values_in_each_decision_are_learned_and_served():
    options = {"reward": "paid", "arm_columns": {"price": "price_{arm}"}}
    learner, rows = (
        hj.Learner.from_log(hj.read_log(priced(500, 0), action="arm", **options), seed=0),
        priced(200, 1),
    )
    prices = rows.iloc[:, :3].to_numpy()
    learner.update(rows, rows.arm, rows.paid)
    for given in rows, hj.read_log(rows, action="arm", **options):
        np.testing.assert_allclose(learner.bounds(given).estimate, 10 - 2 * prices, atol=0.1)
    decisions = learner.decide(rows, epsilon=0).assign(paid=1.0)
    log = hj.read_log(decisions, **RECORD, **options)
    np.testing.assert_allclose(log.arm_values()[..., 0], prices)
    assert (log.actions == prices.argmin(axis=1)).mean() > 0.95


def test_an_arm_takes_new_features():
    sizes = pd.DataFrame({"size": np.arange(30.0)}, index=[f"item {i}" for i in range(30)])
    table = pd.DataFrame(
        {"item": sizes.index.repeat(5), "paid": sizes["size"].to_numpy().repeat(5)}
    )
    learner = hj.Learner.from_log(
        hj.read_log(table, action="item", reward="paid", arm_features=sizes), seed=0
    )
    learner.add_arms({"item 3": {"size": 20.0}})
    assert learner.bounds({}).estimate.sel(arm="item 3").item() == pytest.approx(20, abs=0.5)


def test_costs_are_never_taken_for_rewards():
    table = pd.DataFrame({"arm": ["cheap", "dear"] * 20, "cost": [1.0, 5.0] * 20})
    learner = hj.Learner.from_log(hj.read_log(table, action="arm", cost="cost"), seed=0)
    with pytest.raises(ValueError, match="look like costs"):
        learner.update(table, table.arm, table.cost)
    with pytest.raises(ValueError, match="look like costs"):
        learner.update(hj.read_log(table[:10], action="arm", reward="cost"))
    learner.update(table, table.arm, costs=table.cost)
    learner.update(table, table.arm, -table.cost)
    np.testing.assert_allclose(learner.bounds({}).estimate, [[-1, -5]], atol=0.01)


def test_a_learner_that_was_fed_frames_finds_columns_by_name(tmp_path):
    rows = pd.DataFrame(np.random.default_rng(0).normal(size=(200, 2)), columns=["x", "y"])
    (learner := hj.Learner(2, 2, seed=0)).update(rows, [0, 1] * 100, rows.x * ([1, -1] * 100))
    learner.save(tmp_path / "learner.zip")
    learner = hj.Learner.load(tmp_path / "learner.zip")
    assert (learner.recommend(rows[["y", "x"]]) == (rows.x < 0)).mean() > 0.98
    with pytest.raises(ValueError, match="'y'"):
        learner.act(rows.rename(columns={"y": "z"}))


def test_an_id_is_the_same_as_text_and_as_a_number():
    logs = [
        hj.read_log(TABLE.assign(n=x), id="n", **NAMES)
        for x in (range(900), [*map(str, range(899)), "A7"])
    ]
    (learner := hj.Learner.from_log(logs[0], seed=0)).update(logs[1])
    assert learner.n_rows == 901


@pytest.mark.parametrize("shared", [False, True])
def test_a_learner_made_from_arrays_reads_its_own_record_by_name(shared):
    learner, twin = (hj.Learner(["a", "b"], 2, shared=shared, seed=0) for _ in range(2))
    contexts = np.random.default_rng(0).normal(size=(50, 2, 2) if shared else (50, 2))
    decisions = learner.decide(contexts, k=1).assign(paid=contexts.reshape(50, -1)[:, 0])
    columns = (
        {"arm_columns": {x: x + "_{arm}" for x in ("x1", "x0")}}
        if shared
        else {"context": ["x1", "x0"]}
    )
    learner.update(log := hj.read_log(decisions, reward="paid", **RECORD, **columns))
    twin.update(contexts, decisions.action, decisions.paid)
    for given in log, decisions:
        np.testing.assert_allclose(learner.bounds(given).estimate, twin.bounds(contexts).estimate)


def test_its_own_log_of_slates_can_show_that_it_should_be_deployed():
    random = np.random.default_rng(0)

    def pay(rows):
        return random.normal(rows.x * (rows.action - 1))

    old = pd.DataFrame({"x": random.normal(size=1000), "action": random.integers(3, size=1000)})
    log = hj.read_log(old.assign(paid=-pay(old)), action="action", reward="paid", context="x")
    decisions = hj.Learner.from_log(log, seed=0).decide(old, k=3)
    log = hj.read_log(decisions.assign(paid=pay), reward="paid", context="x", **RECORD)
    assert hj.audit(log, n_online=0, quiet=True).decision.action == "deploy"
