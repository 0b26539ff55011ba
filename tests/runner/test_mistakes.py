"""Settings that would run cleanly, and mislead."""

import numpy as np
import pytest

import hybrid_jax as hj

BANDIT = hj.LinearBandit.random(3, 4, 2)


class Scaled(hj.Behavior):
    factor: float

    def probabilities(self, action_values):
        return action_values * self.factor


@pytest.mark.parametrize("env", [BANDIT, hj.TabularMDP.random(2, 2, 2)], ids=["bandit", "MDP"])
@pytest.mark.parametrize("factor", [np.nan, 1.0])
def test_a_users_behavior_must_give_probabilities(env, factor):
    with pytest.raises(ValueError, match="Scaled's probabilities"):
        hj.run(env, behavior=Scaled(factor), n_offline=5)
    with pytest.raises(ValueError, match="behavior"):
        hj.concentrability(env, Scaled(factor))


def test_a_class_is_not_a_behavior():
    with pytest.raises(TypeError, match="call it"):
        hj.run(BANDIT, behavior=hj.Boltzmann)


def test_rewards_outside_an_oracles_range_are_refused():
    with pytest.raises(ValueError, match=r"run from -0.9\d+ to 1.99\d+, outside the reward_range"):
        hj.run(BANDIT, hj.LinUCB(reward_range=(0, 1)))
