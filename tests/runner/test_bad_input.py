"""Each mistake gets an error that names the argument."""

import numpy as np
import pytest

import hybrid_jax as hj
from tests.runner.counting import Echo

FEATURES, THETA = np.ones((2, 3, 4)), np.ones(4)
MOVES, REWARDS = np.full((2, 3, 2, 3), 1 / 3), np.ones((2, 3, 2))
LINEAR, TABULAR = hj.LinearBandit(FEATURES, THETA), hj.TabularMDP(MOVES, REWARDS)


def spoiled(array, value):
    copy = array.copy()
    copy.flat[-1] = value
    return copy


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: hj.LinearBandit(FEATURES[0], THETA), r"features must have shape \[contexts, arms"),
        (lambda: hj.LinearBandit(FEATURES, THETA[1:]), r"theta must have shape \[d=4\]"),
        (lambda: hj.LinearBandit(spoiled(FEATURES, np.nan), THETA), r"features\[1, 2, 3\] is nan"),
        (lambda: hj.LinearBandit(FEATURES[:, :0], THETA), "features is empty"),
        (lambda: hj.LinearBandit([[[1], [1, 2]]], THETA), "features must be an array"),
        (lambda: hj.LinearBandit(FEATURES, THETA, noise=-1), "noise must be at least 0"),
        (lambda: hj.LinearBandit.random(-1, 2, 2), "n_contexts must be at least 1"),
        (lambda: hj.LinearBandit.random(10**6, 10**6, 10), "past the limit"),
        (lambda: hj.DisjointBandit(np.ones((2, 3)), np.ones((2, 4))), "arm_parameters must have"),
        (lambda: hj.FreshLinearBandit(THETA, n_arms=0), "n_arms must be at least 1"),
        (lambda: hj.TabularMDP(MOVES * 0.9, REWARDS), r"transitions\[0, 0, 0\] sums to 0.9"),
        (lambda: hj.TabularMDP(spoiled(MOVES, -0.1), REWARDS), "transitions must not be negative"),
        (lambda: hj.TabularMDP(MOVES[0], REWARDS[0]), "together with horizon="),
        (lambda: hj.TabularMDP(MOVES, REWARDS[:1]), r"rewards must have shape \[H=2"),
        (lambda: hj.TabularMDP(MOVES, spoiled(REWARDS, np.inf)), "rewards must be finite"),
        (lambda: hj.TabularMDP(MOVES, REWARDS, [1, 1, 0]), "start must sum to 1"),
        (lambda: hj.TabularMDP(MOVES, REWARDS, max_successors=2), "max_successors must be at le"),
        (lambda: hj.LinUCB(beta=-1), "beta must be at least 0"),
        (lambda: hj.LinUCB(beta="5"), "beta must be a number"),
        (lambda: hj.LinUCB(ridge=0), "ridge must be above 0"),
        (lambda: hj.LinUCB(clip=(1, 0)), r"clip must be \(low, high\)"),
        (lambda: hj.UCBVI(bonus_cap=np.nan), "bonus_cap must be a number"),
        (lambda: hj.Boltzmann(np.nan), "k must be a number"),
    ],
)
def test_components(build, message):
    with pytest.raises((ValueError, TypeError), match=message):
        build()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"env": hj.MountainCar}, r"env must be an Environment.*\(call it\)"),
        ({"oracle": hj.UCBVI()}, "oracle .* does not fit the env LinearBandit: try LinUCB"),
        ({"env": TABULAR, "oracle": hj.LinUCB()}, "does not fit the env TabularMDP: try UCBVI"),
        ({"oracle": []}, "oracle is an empty list"),
        ({"behavior": [0.5, 0.5]}, r"behavior must have shape \[2, 3\]"),
        ({"behavior": [0.5, 0.5, 0.5]}, "behavior must sum to 1"),
        ({"env": hj.MountainCar(), "behavior": hj.Boltzmann(1)}, "behavior .* needs optimal"),
        ({"n_offline": [0, -5]}, "n_offline must be at least 0"),
        ({"n_offline": [5, 5]}, "n_offline lists a size twice"),
        ({"n_online": 2.5}, "n_online must be a whole number"),
        ({"n_online": 10**12}, "n_online must be at most"),
        ({"trials": 0}, "trials must be at least 1"),
        ({"trials": 2 * 10**9}, r"3.42 TB of memory \(1 settings × 2,000,000,000 .*lower trials"),
        ({"seed": -1}, "seed must be at least 0"),
        ({"explore": "optimistic"}, "explore must be one of.*Did you mean 'optimism'"),
        ({"checkpoints": [5000]}, "checkpoints must not pass n_online"),
        ({"dtype": "float16"}, "dtype must be one of"),
        ({"log_env": TABULAR}, "log_env must have the kind and sizes of env"),
        ({"metrics": {"gap": print}}, "metrics cannot have the name 'gap'"),
    ],
)
def test_run(arguments, message):
    with pytest.raises((ValueError, TypeError), match=message):
        hj.run(**{"env": LINEAR, "n_offline": 5} | arguments)


@pytest.mark.slow
def test_an_oracle_too_large_for_memory_is_refused():
    env = hj.LinearBandit(np.ones((1, 1, 10**6)), np.ones(10**6))
    with pytest.raises(ValueError, match="env is too large"):
        hj.run(env)


def test_values_that_overflow_float32_are_no_silent_nan():
    with pytest.raises(hj.NumericalError, match="trial 0 failed"):
        hj.run(hj.LinearBandit(FEATURES * 1e25, THETA), hj.LinUCB(beta=1), trials=1)


def test_errors_that_name_their_cause():
    env, log = hj.LinearBandit.random(2, 3, 2), hj.BanditLog.from_arrays(None, [0, 1], [0, 1])
    for options in ({"behavior": hj.Boltzmann(10)}, {"log_env": env}):
        with pytest.raises(ValueError, match="n_offline does not say how many"):
            hj.run(env, **options)
    with pytest.raises(TypeError, match="behavior must be a policy, and a log"):
        hj.concentrability(env, log)
    with pytest.raises(TypeError, match=r"metric 'rows' fails for the oracle Uniform\(\)"):
        hj.run(env, [hj.LinUCB(), hj.Uniform()], metrics={"rows": lambda e, o, s: s.pooled.rows})
    with pytest.raises(TypeError, match="Echo has no default oracle"):
        hj.run(Echo())
