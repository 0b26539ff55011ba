"""What an audit says to do, and when it says that its model does not fit."""

import numpy as np
import pandas as pd
import pytest

import hybrid_jax as hj
from tests.audit.logs import audit, corridor, episodes


def uniform_log(pay, n_rows=1500):
    random = np.random.default_rng(0)
    contexts, arms = random.normal(size=(n_rows, 2)), random.integers(3, size=n_rows)
    rewards = random.normal(pay(contexts, arms))
    return hj.BanditLog.from_arrays(contexts, arms, rewards, np.full(n_rows, 1 / 3))


@pytest.mark.parametrize(
    ("pay", "n_rows", "action"),
    [
        (lambda x, arms: arms * x[:, 0], 1500, "deploy"),
        (lambda x, arms: x[:, 0], 1500, "keep exploring"),
        (lambda x, arms: arms * x[:, 0], 20, "collect more"),
    ],
)
def test_the_decision_comes_first_with_its_rows(pay, n_rows, action):
    report = audit(uniform_log(pay, n_rows))
    assert report.decision.action == action
    assert report.decision.rows.sum() == report.decision.size > 0
    assert str(report).split("\n")[2].lower().startswith(f"decision: {action}")


@pytest.mark.slow
def test_a_bandit_model_that_does_not_fit():
    log = uniform_log(lambda x, arms: (arms - 1) * x[:, 0] * x[:, 1])
    assert "not linear in 'x0', 'x1'" in "".join(audit(log, oracle=hj.LinUCB()).misfit)


@pytest.mark.parametrize("has_times", [False, True])
def test_an_arm_that_has_stopped_paying_is_judged_on_the_recent_rows(has_times):
    random = np.random.default_rng(0)
    times = random.permutation(2000) if has_times else np.arange(2000)
    arms = random.integers(3, size=2000)
    paid = random.normal(np.where(arms == 0, 4 * (times < 1500), 2))
    log = hj.BanditLog.from_arrays(
        None, arms, paid, np.full(2000, 1 / 3), times=times if has_times else None
    )
    report = audit(log)
    assert report.coverage["contender"][0] == 0
    assert 400 <= report.size <= 520
    assert report.held_out.policy.lower < 2
    assert "those rows alone" in report.cautions[0]


@pytest.mark.parametrize("fault", ["counts", "context", "no exploration", "no overlap"])
def test_invalid_evidence_never_deploys(fault):
    """Arm 1 is logged where x is high, and it is x that pays."""
    random = np.random.default_rng(0)
    x = random.normal(size=190)
    arms = 1 * (x > 0) if fault != "counts" else np.arange(190) % 2
    propensity = {"counts": 0.1, "context": 0.5, "no exploration": 1}.get(fault)
    given = None if propensity is None else np.full(190, propensity)
    report = audit(hj.BanditLog.from_arrays(x[:, None], arms, random.normal(5 * arms + x), given))
    assert report.decision.action != "deploy"
    assert "propensit" in report.cautions[0]
    assert propensity is None or report.decision.action == "collect more"


@pytest.mark.parametrize("has_propensities", [True, False])
def test_no_order_of_rows_or_columns_changes_an_audit(has_propensities):
    log, random = uniform_log(lambda x, arms: arms * x[:, 0] / 8, 600), np.random.default_rng(1)
    reports = []
    for rows, columns in [(np.arange(600), [0, 1]), (random.permutation(600), [1, 0])]:
        given = log.numbers[rows][:, columns], log.actions[rows], log.rewards[rows]
        reports.append(
            audit(hj.BanditLog.from_arrays(*given, log.propensities if has_propensities else None))
        )
    first, second = reports
    assert first.decision.action == second.decision.action
    assert first.held_out.policy == pytest.approx(second.held_out.policy)
    pd.testing.assert_frame_equal(first.coverage, second.coverage)


def test_no_order_of_episodes_changes_an_audit():
    table = corridor(100)
    backwards = table.sort_values("episode", ascending=False, kind="stable")
    assert audit(episodes(table)).to_dict() == audit(episodes(backwards)).to_dict()


@pytest.mark.slow
def test_the_policy_keeps_to_the_arms_on_offer():
    """Arm 2 pays the most, and is in stock a fifth of the time."""
    random = np.random.default_rng(0)
    stock = random.random((3000, 3)) < [1, 1, 0.2]
    arms = random.integers(stock.sum(axis=1))
    given = None, arms, random.normal(arms, 0.1), 1 / stock.sum(axis=1)
    report = audit(hj.BanditLog.from_arrays(*given, available=stock), n_online=20)
    in_stock, (value, lower, upper) = stock[:, 2].mean(), report.held_out.policy
    assert report.coverage["recommended"].tolist() == pytest.approx([0, 1 - in_stock, in_stock])
    assert abs(value - 1 - in_stock) < upper - lower < 0.15
    assert (report.decision.action, report.undecided, report.worth) == ("deploy", 0, None)
    # Were arm 2 always counted as the best, the regret would be at least 16.
    assert report.forecast.with_log.value < 8


@pytest.mark.parametrize("by_step", [0, 1])
def test_rewards_that_depend_on_the_step(by_step):
    random, steps = np.random.default_rng(0), np.tile(np.arange(4), 300)
    states = random.integers(3, size=(300, 5))
    table = pd.DataFrame({"episode": np.arange(1200) // 4, "terminated": False}).assign(
        state=states[:, :-1].ravel(),
        action=random.integers(2, size=1200),
        reward=random.normal(by_step * steps),
        next_state=states[:, 1:].ravel(),
    )
    forced, chosen = audit(episodes(table), stationary=True), audit(episodes(table))
    assert ["depends on the step" in text for text in forced.misfit] == [True] * by_step
    assert not chosen.misfit
    assert chosen.held_out.learner.spec.stationary != by_step


@pytest.mark.parametrize(("unit", "origin"), [(1e-6, 0), (1e3, 1.7e9)])
def test_no_unit_or_origin_changes_an_audit(unit, origin):
    plain = uniform_log(lambda x, arms: arms * x[:, 0] / 5)
    moved = hj.BanditLog.from_arrays(
        plain.numbers * [unit, 1] + origin,
        plain.actions,
        plain.rewards * unit + origin,
        plain.propensities,
    )
    first, second = audit(plain), audit(moved)
    assert first.decision.rows.equals(second.decision.rows)
    assert (first.decision.action, first.cautions) == (second.decision.action, second.cautions)
    assert first.undecided == pytest.approx(second.undecided)
    back = (np.array(second.held_out.policy) - origin) / unit
    assert back == pytest.approx(np.array(first.held_out.policy), abs=1e-6)


@pytest.mark.slow
def test_worth_is_one_figure_and_a_misfit_spoils_it(shop):
    report = audit(shop, n_online=300)
    forecast, summary = report.forecast, " ".join(str(report).split())
    assert forecast.saved.value == pytest.approx(forecast.without_log[0] - forecast.with_log[0])
    assert "The log saves about" in summary
    assert "N0" not in summary + report.to_html().split("<h2>Method")[0].split("base64")[0]
    assert not report.forecast_doubts
    curved = audit(
        uniform_log(lambda x, arms: arms * x[:, 0] ** 2), n_online=300, oracle=hj.LinUCB()
    )
    assert "does not fit" in curved.forecast_doubts[0]
