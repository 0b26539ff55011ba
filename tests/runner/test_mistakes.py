"""Settings that would run cleanly, and mislead."""

import warnings

import numpy as np
import pytest

import hybrid_jax as hj
from hybrid_jax.runner import run as runner

BANDIT = hj.LinearBandit.random(3, 4, 2)
SMALL = hj.LinearBandit(BANDIT.features / 10, BANDIT.theta * 10)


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


@pytest.mark.parametrize(
    ("env", "options", "warned"),
    [
        (SMALL, {}, []),
        (SMALL, {"oracle": hj.LinUCB(ridge=1)}, ["ridge=0.01"]),
        (SMALL, {"oracle": hj.PosteriorSampling(ridge=1)}, ["ridge=0.01"]),
        (BANDIT, {"oracle": hj.LinUCB(anytime=True)}, ["no guarantee"]),
        (BANDIT, {"oracle": hj.LinUCB(reward_range=(0, 1))}, ["outside the reward_range"]),
        (SMALL, {"oracle": hj.LinUCB(ridge=0.01)}, []),
        (BANDIT, {"log_env": SMALL, "n_offline": 0}, []),
    ],
)
def test_warnings(env, options, warned, monkeypatch):
    monkeypatch.setattr(runner, "choose_sizes", lambda _: 1 / 0)  # stop before anything compiles
    with warnings.catch_warnings(record=True) as caught, pytest.raises(ZeroDivisionError):
        hj.run(env, **options)
    assert len(caught) == len(warned)
    assert all(text in str(each.message) for text, each in zip(warned, caught, strict=True))
