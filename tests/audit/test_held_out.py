"""The pessimistic policy is judged on rows that it was not fitted to.

Row i pays 2^i here, so the binary digits of a sum of rewards name the rows that went into it.
"""

import numpy as np
import pytest
import xarray as xr

import hybrid_jax as hj
from tests.audit.logs import audit

SIZE = 40
REWARDS, ACTIONS = 2.0 ** np.arange(SIZE), np.arange(SIZE) % 2


def judged_rows(held_out):
    total = round(held_out.logged.value * held_out.size)
    rows = total >> np.arange(SIZE) & 1 == 1
    assert rows.sum() == held_out.size == SIZE // 2
    return rows


@pytest.mark.parametrize("seed", range(3))
def test_a_bandit_policy_is_fitted_to_one_half_and_weighted_on_the_other(seed):
    propensities = np.random.default_rng(seed).uniform(0.3, 0.7, SIZE)
    log = hj.BanditLog.from_arrays(None, ACTIONS, REWARDS, propensities)
    held_out = audit(log, seed=seed, oracle=hj.LinUCB(ridge=1)).held_out
    judged = judged_rows(held_out)

    bounds = held_out.learner.bounds(log).isel(row=0)
    for arm in (0, 1):
        fitted = REWARDS[~judged & (arm == ACTIONS)]
        assert bounds["estimate"][arm] == pytest.approx(fitted.sum() / (len(fitted) + 1), rel=1e-12)
    weights = judged * (bounds["lower"].to_numpy().argmax() == ACTIONS) / propensities
    assert held_out.method == "snips"
    assert held_out.policy.value == pytest.approx(np.average(REWARDS, weights=weights), rel=1e-12)


def test_episodes_are_held_out_whole():
    log = hj.EpisodicLog.from_arrays(
        episodes=np.arange(SIZE).repeat(2),
        states=[0, 1] * SIZE,
        actions=ACTIONS.repeat(2),
        rewards=REWARDS.repeat(2) / 2,
        next_states=[1, 0] * SIZE,
    )
    held_out = audit(log).held_out
    rest = hj.TabularLearner.from_log(log.take(~judged_rows(held_out).repeat(2)))
    xr.testing.assert_allclose(held_out.learner.bounds(step=0), rest.bounds(step=0))


@pytest.mark.parametrize("kind", ["propensities", "no propensities", "episodes"])
@pytest.mark.slow
def test_the_luckiest_of_equal_arms_is_not_taken_for_a_good_one(kind):
    """Every arm is worth 0. On the rows that chose it, the best of 20 would seem worth 0.5."""
    actions, values = np.arange(400) % 20, []
    for seed in range(20):
        rewards = np.random.default_rng(seed).normal(size=400)
        if kind == "episodes":
            here = np.zeros(400, int)
            log = hj.EpisodicLog.from_arrays(
                episodes=range(400), states=here, actions=actions, rewards=rewards, next_states=here
            )
        else:
            propensities = np.full(400, 0.05) if kind == "propensities" else None
            log = hj.BanditLog.from_arrays(None, actions, rewards, propensities)
        values.append(audit(log, seed=seed).held_out.policy)
    value, lower, _ = np.transpose(values)
    assert abs(value.mean()) < 3 / np.sqrt(10 * 20)  # 3 standard errors, at 10 rows an arm
    assert (lower > 0).sum() <= 2


def test_the_policy_that_is_judged_is_the_learners_own_even_where_bounds_tie():
    """A rare win leaves both lower bounds at 0. A coin would earn what the logger did."""
    actions, here = np.arange(200) % 2, np.zeros(200, int)
    log = hj.EpisodicLog.from_arrays(
        episodes=range(200),
        states=here,
        actions=actions,
        rewards=1.0 * (np.arange(200) % 40 == 1),
        next_states=here,
    )
    held_out = audit(log).held_out
    assert held_out.learner.bounds()["lower"].to_numpy().tolist() == [[0, 0]]
    assert held_out.learner.recommend(0) == 1
    assert held_out.policy.value == pytest.approx(2 * held_out.logged.value, rel=0.25)


def test_a_judgement_without_propensities_comes_with_a_caution():
    report = audit(hj.BanditLog.from_arrays(None, ACTIONS, ACTIONS + np.sin(np.arange(SIZE))))
    assert report.held_out.method == "model"
    assert "no propensities" in report.cautions[0]
