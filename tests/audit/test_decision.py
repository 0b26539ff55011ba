"""What an audit says to do, and when it says that its model does not fit."""

import numpy as np
import pandas as pd
import pytest

import hybrid_jax as hj
from tests.audit.logs import audit, episodes


def uniform_log(pay, n_rows=3000):
    random = np.random.default_rng(0)
    contexts, arms = random.normal(size=(n_rows, 2)), random.integers(3, size=n_rows)
    rewards = random.normal(pay(contexts, arms))
    return hj.BanditLog.from_arrays(contexts, arms, rewards, np.full(n_rows, 1 / 3))


@pytest.mark.parametrize(
    ("pay", "n_rows", "action"),
    [
        (lambda x, arms: arms * x[:, 0], 3000, "deploy"),
        (lambda x, arms: x[:, 0], 3000, "keep exploring"),
        (lambda x, arms: arms * x[:, 0], 20, "collect more"),
        (lambda x, arms: np.linspace(-1, 1, len(x)), 3000, "collect more"),
    ],
)
def test_the_decision_comes_first_with_its_rows(pay, n_rows, action):
    report = audit(uniform_log(pay, n_rows))
    assert report.decision.action == action
    assert report.decision.rows.sum() == report.decision.size > 0
    assert str(report).split("\n")[2].lower().startswith(f"decision: {action}")


@pytest.mark.parametrize(
    ("pay", "cause"),
    [
        (lambda x, arms: (arms - 1) * x[:, 0] * x[:, 1], "not linear in 'x0', 'x1'"),
        (lambda x, arms: arms * np.linspace(-1, 1, len(x)), "changes from the first rows"),
    ],
)
def test_a_bandit_model_that_does_not_fit(pay, cause):
    assert cause in "".join(audit(uniform_log(pay), oracle=hj.LinUCB()).misfit)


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
    assert ["depends on the step" in text for text in audit(episodes(table)).misfit] == [
        True
    ] * by_step
    assert not audit(episodes(table), stationary=False).misfit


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
