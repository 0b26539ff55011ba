"""An audit, and an evaluation, of any oracle."""

import numpy as np
import pytest

import hybrid_jax as hj
from tests.audit.logs import audit, corridor, episodes
from tests.outside import Averages, MostPulled, Unchanged

# "a" is logged the most and pays 1 on average. "b" pays 3.
ARMS, REWARDS = ["a", "a", "a", "b"] * 250, np.tile([0.0, 1, 2, 2, 0, 1, 2, 4], 125)
LOG = hj.BanditLog.from_arrays(None, ARMS, REWARDS, [0.75, 0.75, 0.75, 0.25] * 250)


def test_the_bounds_and_the_policy_are_the_oracles():
    report = audit(LOG, oracle=Averages(width=5))
    assert report.policy["recommended"].item() == "b"
    assert report.policy["lower"].item() == pytest.approx(3 - 5 / 250**0.5)
    assert isinstance(report.held_out.learner.oracle, Averages)
    assert "Averages(width=5)" in report.to_html()
    assert not report.notes


def test_without_bounds_the_policy_is_still_the_oracles():
    report = audit(LOG, oracle=MostPulled())
    assert report.coverage["recommended"].tolist() == [1, 0]
    assert report.held_out.policy.lower < 1 < report.held_out.policy.upper < 1.2
    assert "MostPulled() gives no bounds" in report.notes[0]


@pytest.mark.slow
def test_the_forecast_is_the_oracles():
    # It explores evenly whatever it knows, and so loses 2 half of the time.
    forecast = audit(LOG, oracle=MostPulled(), n_online=1000).forecast
    assert [forecast.with_log[0], forecast.without_log[0]] == pytest.approx([1000] * 2, rel=0.05)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("log", "oracle"), [(LOG, hj.LinUCB()), (episodes(corridor(300)), hj.UCBVI())]
)
def test_through_the_protocol_an_oracle_gives_the_same_audit(log, oracle):
    plain, wrapped = (audit(log, oracle=x, n_online=100) for x in (oracle, Unchanged(oracle)))
    np.testing.assert_allclose(wrapped.coverage, plain.coverage, atol=1e-6)
    np.testing.assert_allclose(wrapped.held_out.policy, plain.held_out.policy)
    np.testing.assert_allclose(wrapped.forecast.regret, plain.forecast.regret, rtol=1e-6)


def test_an_oracle_of_another_family_is_refused():
    with pytest.raises(TypeError, match=r"UCBVI\(\) does not fit"):
        audit(LOG, oracle=hj.UCBVI())


def test_any_oracle_is_a_policy_or_a_reward_model():
    exact = hj.BanditLog.from_arrays(
        None, ARMS, [1.0, 1, 1, 3] * 250, [0.75, 0.75, 0.75, 0.26] * 250
    )
    # One propensity is a little off, which a reward model that is right makes up for.
    found = hj.evaluate(exact, "b", oracle=Averages())["value"]
    assert found.sel(estimator=["ips", "dr"]).values == pytest.approx([3 * 25 / 26, 3])
    learner = hj.Learner.from_log(exact, MostPulled())
    assert hj.evaluate(LOG, learner)["value"].sel(estimator="snips") == pytest.approx(1)
    with pytest.raises(TypeError, match="no estimates or bounds"):
        hj.evaluate(LOG, "b", oracle=MostPulled())
