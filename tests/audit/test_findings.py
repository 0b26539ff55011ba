"""What an audit finds, against counts and values worked out by other means."""

import json
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import hybrid_jax as hj
from hybrid_jax.auditing import limits
from tests.audit.logs import audit, corridor, episodes


def arms_log(rows, means, noise=1.0, **options):
    actions = np.repeat(list("abc")[: len(rows)], rows)
    rewards = np.random.default_rng(0).normal(np.repeat(means, rows), noise)
    return hj.BanditLog.from_arrays(None, actions, rewards, **options)


def test_the_example_log_against_its_truth(shop):
    report, table = audit(shop), hj.example_log(truth=True)
    logged = table.groupby("offer")["profit"]
    assert report.coverage["rows"].to_dict() == logged.size().to_dict()
    np.testing.assert_allclose(report.coverage["mean_reward"], logged.mean())
    assert report.coverage["contender"]["no offer"] == 0  # it is the worst for every visitor
    assert report.coverage["log_next"].idxmax() == "gift card"

    held = report.held_out
    earned = np.mean([table.at[i, offer] for i, offer in enumerate(held.learner.recommend(table))])
    assert table["profit"].mean() < held.policy.lower < earned < held.policy.upper
    assert "supports a better policy" in str(report)


def test_an_arm_that_was_never_logged_stays_undecided():
    report = audit(arms_log([500, 500], [0, 5], arms=list("abc")))
    assert report.coverage["rows"].tolist() == [500, 500, 0]
    assert report.coverage["contender"].tolist() == [0, 1, 1]
    assert report.undecided == 1
    assert report.worth.regret_size == (0, 0)
    assert "no rows for 1 of the 3 arms: 'c'" in str(report)


def test_advice_for_many_arms_names_a_few():
    log = hj.BanditLog.from_arrays(None, [0, 1] * 50, np.linspace(0, 1, 100), arms=range(60))
    report = audit(log)
    assert (report.decision.action, report.decision.size) == ("collect more", 200)
    assert report.decision.rows.sum() == 200
    assert report.decision.rows[[0, 1]].tolist() == [0, 0]
    assert "4 for arm 4 and 188 for 55 other arms." in " ".join(str(report).split())


def test_a_clear_winner_leaves_nothing_to_log():
    report = audit(arms_log([500, 500], [0, 5]))
    assert report.undecided == 0
    assert report.policy[["recommended", "tied"]].to_numpy().tolist() == [["b", 1]]
    assert (report.decision.action, report.decision.size) == ("deploy", 0)
    assert "Nothing more needs logging" in str(report)


def test_without_contexts_a_log_is_worth_the_rows_of_an_arm():
    """For the gap, those of the best arm; for regret, those of the least logged poor one."""
    worth = audit(arms_log([100, 300, 600], [0, 5, 1])).worth
    assert (worth.gap, worth.gap_size) == pytest.approx((1000 / 300, 300))
    assert worth.regret_size[0] <= 100 * (1 + 1e-6)
    assert worth.regret_size[1] == pytest.approx(100, rel=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("pay", "curved"),
    [
        (lambda x, random: random.normal(x[:, 0] + np.sin(2 * x[:, 1])), True),
        (lambda x, random: random.normal(x[:, 1], np.exp(x[:, 1])), False),
        (lambda x, random: 1.0 * (random.random(len(x)) < 0.005), False),
        (lambda x, random: 1e6 + x[:, 1], False),
    ],
    ids=["curved", "uneven noise", "rare clicks", "no noise"],
)
def test_only_rewards_that_are_not_linear_get_that_caution(pay, curved):
    random = np.random.default_rng(0)
    contexts, arms = random.normal(size=(1000, 2)), random.integers(5, size=1000)
    log = hj.BanditLog.from_arrays(contexts, arms, pay(contexts, random), standardize=True)
    found = [text for text in audit(log, oracle=hj.LinUCB()).cautions if "not linear" in text]
    assert len(found) == curved
    assert all("not linear in 'x1'," in text for text in found)


def test_a_fixed_ridge_far_from_zero_gets_advice_that_works():
    logs = (arms_log([500, 500], [level, level + 1]) for level in (1e4, 0))
    far, near = (audit(log, oracle=hj.LinUCB(ridge=1)) for log in logs)
    assert (far.undecided, near.undecided) == (1, 0)
    assert "subtract the average" in far.cautions[-1]
    assert "subtract the average" not in str(near.cautions)


def test_episodes_against_their_truth():
    table = corridor(1000)
    report = audit(episodes(table))
    counted = table.groupby(["state", "action"]).size()
    assert report.coverage["rows"].to_dict() == counted.to_dict()
    assert report.policy["recommended"].to_dict() == {("first", 0): "go", ("second", 1): "go"}
    for found, truth in (report.held_out.policy, 0.64), (report.held_out.logged, 0.16):
        assert abs(found.value - truth) < found.upper - found.lower < 0.2  # 4 standard errors
    # The best policy meets the doors 2 and 4 times as often as the log. Passing the first has the
    # variance 0.16 × 0.8² for it, and 0.16 × 0.4² for the logger. The model has one level of
    # reward noise: the second door's 0.16, spread over the 1.4 steps of a logged episode.
    noise = 0.16 * 0.2 / 1.4
    best, logger = 2 * (0.1024 + noise) + 0.8 * 4 * noise, 0.5 * 0.0256 + 1.4 * noise
    assert report.worth.gap == pytest.approx(best / logger, rel=0.15)


def test_episodes_that_were_cut_short_are_not_compared():
    report = audit(episodes(corridor(400).assign(terminated=False)))
    assert not report.held_out.comparable
    assert not report.held_out.beats_log
    assert "stop before step 2" in report.cautions[0]


@pytest.mark.parametrize(
    ("rewards", "n_features", "reason"),
    [
        (np.arange(10.0), 1, "only 10 rows"),
        (np.zeros(100), 1, "Every reward is 0"),
        (np.arange(1000) < 7, 1, "Only 7 of the 1,000 rows have a reward other than 0"),
        (np.arange(1000) >= 7, 1, "Only 7 of the 1,000 rows have a reward other than 1"),
        (np.arange(60.0), 10, "20 unknowns"),
    ],
)
def test_thin_data_are_called_thin(rewards, n_features, reason):
    contexts = np.random.default_rng(0).normal(size=(len(rewards), n_features))
    log = hj.BanditLog.from_arrays(contexts, np.arange(len(rewards)) % 2, rewards * 1.0)
    report = audit(log)
    assert report.too_thin
    assert reason in " ".join(report.thin)
    assert "too thin to rank the arms" in str(report)


@pytest.mark.parametrize(("name", "clicks"), [("bts_men.csv", 69), ("random_men.csv", 46)])
def test_the_open_bandit_files_are_too_thin(outside_file, name, clicks):
    columns = {"action": "item_id", "reward": "click", "propensity": "propensity_score"}
    report = audit(hj.read_log(outside_file(f"data/open-bandit/{name}"), **columns))
    assert report.thin[0].startswith(f"Only {clicks} of the 10,000 rows")
    assert not report.held_out.beats_log


def test_every_cut_to_a_large_log_is_noted(shop, monkeypatch):
    monkeypatch.setattr(limits, "MAX_ROWS", 300)
    monkeypatch.setattr(limits, "MAX_POSTERIOR_ENTRIES", 5 * 2**2)
    monkeypatch.setattr(limits, "MAX_MODEL_ENTRIES", 2 * 3**2)
    report = audit(shop)
    assert report.description.startswith("300 rows, 5 arms, 4 features")
    assert "300 of the 4,000 rows" in report.notes[0]
    assert "so many arms and features" in report.notes[1]
    notes = audit(episodes(corridor(400))).notes
    assert "of the 400 episodes" in notes[0]
    assert "3 of the 4 states" in notes[1]


def test_a_log_that_is_too_wide_is_refused():
    with pytest.raises(ValueError, match=r"too wide.*fewer columns"):
        audit(hj.BanditLog.from_arrays(np.ones((2, 900)), [0, 1], [0, 1], arms=range(9)))


def test_repeated_ids_are_noted():
    log = hj.BanditLog.from_arrays(None, [0, 1, 1], [0, 1, 1], ids=[7, 8, 8])
    assert audit(log).notes[0].endswith("repeated ids: 1 row.")


@pytest.mark.slow
def test_the_seed_fixes_the_audit(shop):
    first, again, other = (audit(shop, seed=seed).to_dict() for seed in (1, 1, 2))
    assert first == again != other


@given(
    size=st.sampled_from([1, 2, 30, 61]),
    n_arms=st.integers(1, 4),
    scale=st.sampled_from([0, 1e-9, 1, 1e9]),
    offset=st.sampled_from([0, -1e6]),
    kind=st.sampled_from(["plain", "weighted", "episodes", "staged"]),
    seed=st.integers(0, 9),
)
def test_any_small_log_gets_an_audit_with_no_nan(size, n_arms, scale, offset, kind, seed):
    random = np.random.default_rng(seed)
    actions = random.integers(n_arms, size=2 * size)
    rewards = offset + scale * random.normal(size=2 * size)
    if kind in ("episodes", "staged"):
        states = random.integers(3, size=(size, 3))
        log = hj.EpisodicLog.from_arrays(
            episodes=np.arange(size).repeat(2),
            states=states[:, :2].ravel(),
            actions=actions,
            rewards=rewards,
            next_states=states[:, 1:].ravel(),
        )
    else:
        propensities = np.full(2 * size, 1 / n_arms) if kind == "weighted" else None
        contexts = random.integers(2, size=(2 * size, 1))
        log = hj.BanditLog.from_arrays(contexts, actions, rewards, propensities, standardize=True)
    report = audit(log, stationary=kind != "staged")
    json.dumps(report.to_dict(), allow_nan=False)
    assert "n/a" not in str(report)
    assert report.coverage["rows"].sum() == len(log)
    assert report.coverage["log_next"].sum() == pytest.approx(1)
    assert (report.coverage["recommended"] <= report.coverage["contender"] + 1e-12).all()
    if report.held_out is not None:
        assert -math.inf < report.held_out.policy.lower <= report.held_out.policy.upper < math.inf


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"log": "log.csv"}, "read_log"),
        ({"n_online": -1}, "n_online"),
        ({"horizon": 5}, "episodic"),
        ({"out": "page.pdf"}, r"\.html"),
        ({"seed": 0.5}, "seed"),
    ],
)
def test_bad_arguments_are_named(shop, options, cause):
    with pytest.raises((ValueError, TypeError), match=cause):
        hj.audit(**{"log": shop} | options)


@pytest.mark.parametrize("recorded", [True, False])
def test_a_logger_that_used_more_than_the_context_gets_a_caution(recorded):
    random = np.random.default_rng(0)
    segment, usual = random.integers(2, size=400), random.random(400) < 0.8
    log = hj.BanditLog.from_arrays(
        segment[:, None] if recorded else None,
        np.where(usual, segment, 1 - segment),
        segment + random.normal(size=400),
        np.where(usual, 0.8, 0.2),
    )
    assert ("different propensities" in str(audit(log).cautions)) != recorded
