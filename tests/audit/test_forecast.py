"""The forecast, against live learners that play in the true world."""

import numpy as np
import pytest

import hybrid_jax as hj
from tests.audit.logs import audit, corridor, episodes

DOORS = ("first", "second", "won")


def assert_same_mean(forecast, real):
    error = np.hypot(*(np.std(runs, ddof=1) / np.sqrt(len(runs)) for runs in (forecast, real)))
    assert abs(np.mean(forecast) - np.mean(real)) < 4 * error < np.mean(real)


@pytest.mark.slow
def test_a_bandit_forecast_matches_a_live_learner():
    """The log is so large that the drawn worlds are all but the true one."""
    random, means = np.random.default_rng(0), np.array([1.0, 1.5, 2.0])
    arms = np.arange(30_000) % 3
    log = hj.BanditLog.from_arrays(None, arms, means[arms] + random.uniform(-1, 1, len(arms)))
    report = audit(log, n_online=100, oracle=hj.LinUCB())

    def regret(seed):
        learner, lost = hj.Learner(3, 1, hj.LinUCB(), seed=seed), 0
        for _ in range(100):
            (arm,) = learner.act([1.0])
            learner.update([1.0], arm, means[arm] + random.uniform(-1, 1))
            lost += means.max() - means[arm]
        return lost

    curves = report.forecast.regret
    assert_same_mean(curves.sel(start="without log", episode=100), list(map(regret, range(40))))
    assert report.forecast.with_log == (0, 0, 0)
    assert "A simulation, not a measurement" in str(report)
    assert '<span class="tag">simulation</span>' in report.to_html()


@pytest.mark.slow
def test_an_episodic_forecast_matches_a_live_learner():
    log, random = episodes(corridor(4000)), np.random.default_rng(0)
    report = audit(log, n_online=50)

    def regret(seed):
        learner, lost = hj.TabularLearner.from_log(log.take(slice(0)), horizon=2, seed=seed), 0
        for _ in range(50):
            plan = [learner.act("first", 0), learner.act("second", 1)]
            lost += 0.64 * (plan != ["go", "go"])
            for state, action, beyond in zip(DOORS[:2], plan, DOORS[1:], strict=True):
                reached = beyond if action == "go" and random.random() < 0.8 else "lost"
                ended = reached != "second"
                learner.update([state], [action], [float(reached == "won")], [reached], [ended])
                if ended:
                    break
        return lost

    simulated = report.forecast.regret.sel(start="without log", episode=50)
    # The manual claims a quarter. Simulated rewards have one level of noise, and these do not.
    assert simulated.mean() == pytest.approx(np.mean(list(map(regret, range(30)))), rel=0.25)
    assert report.forecast.with_log.value < report.forecast.without_log.value / 10
