"""`run` with a real log in place of a simulated one."""

import gymnasium
import numpy as np
import pandas as pd
import pytest

import hybrid_jax as hj
from hybrid_jax.core.recorded import Recorded

BANDIT = hj.DisjointBandit([[1.0, 0.0], [0.0, 1.0]], [[1.0, 0.0], [0.0, 1.0], [0.4, 0.4]])
MOVES = np.array(["left", "down", "right", "up"])


@pytest.fixture(scope="module")
def columns(lake, roll_out):
    """FrozenLake episodes under a policy that is optimal, but for a random action in ten."""
    random, policy = np.random.default_rng(0), lake.action_values.argmax(axis=-1)

    def act(step, state):
        return random.integers(4) if random.random() < 0.1 else policy[step, state]

    return roll_out("FrozenLake-v1", act, 500)


def stored(log, env):
    return Recorded(log).prepare(env, 1).episodes.steps


def total(name):
    return lambda env, oracle, state: getattr(state.pooled, name).sum()


def plain_gap(lake, columns, used, beta):
    """The gap of the pessimistic policy, planned from the used rows with dense arrays."""
    visits, moves = np.zeros((16, 4)), np.zeros((16, 4, 16))
    taken = columns["states"][used], columns["actions"][used]
    np.add.at(visits, taken, 1)
    np.add.at(moves, (*taken, columns["next_states"][used]), ~columns["terminated"][used])
    visits, lower, true = np.maximum(visits, 1), np.zeros(16), np.zeros(16)
    for _ in range(lake.horizon):
        bounds = np.maximum(lake.rewards + moves @ lower / visits - beta / np.sqrt(visits), 0)
        lower = bounds.max(axis=1)
        true = (lake.rewards + lake.transitions @ true)[np.arange(16), bounds.argmax(axis=1)]
    return lake.action_values[0, 0].max() - true[0]


@pytest.mark.slow
def test_a_log_from_gymnasium_warm_starts_the_model(lake, columns):
    log = hj.EpisodicLog.from_arrays(**columns)
    result = hj.run(
        lake,
        hj.UCBVI(beta=0.1),
        behavior=log,
        n_offline=[0, 123, 500],
        n_online=100,
        trials=2,
        checkpoints=[0, 100],
        metrics={"visits": total("visits"), "moves": total("transitions")},
    )
    mean = result.mean("trial").squeeze()
    offline, regret = mean.sel(episode=0), mean["regret"].sel(episode=100)
    assert (offline["gap"][1:] < offline["gap"][0]).all()
    assert regret[2] < regret[1] < regret[0]

    # Every step but an ending counts as a move, the last one before a time limit too.
    assert (~columns["terminated"][log.steps == 99]).any()
    for size in (0, 123, 500):
        used = columns["episodes"] < size
        expected = plain_gap(lake, columns, used, beta=0.1)
        assert offline["gap"].sel(n_offline=size).item() == pytest.approx(expected, abs=1e-4)
        assert offline["visits"].sel(n_offline=size) == used.sum()
        assert offline["moves"].sel(n_offline=size) == (used & ~columns["terminated"]).sum()


def test_a_bandit_log_is_used_whole_by_default_and_gives_the_ridge_fit():
    random = np.random.default_rng(0)
    contexts, arms = random.normal(size=(1500, 2)), random.choice([0, 2], 1500)
    rewards = (contexts * BANDIT.arm_parameters[arms]).sum(axis=1) + random.normal(size=1500)
    result = hj.run(
        BANDIT,
        hj.LinUCB(beta=1.0),
        behavior=hj.BanditLog.from_arrays(contexts, arms, rewards),
        n_online=0,
        trials=1,
        metrics={
            "fit": lambda env, oracle, state: oracle.bounds(env.spec, state, np.ones((2, 1)))[0][2]
        },
    )
    x, y = contexts[arms == 2], rewards[arms == 2]
    assert result["n_offline"].values.tolist() == [1500]
    expected = np.linalg.solve(x.T @ x + np.eye(2), x.T @ y).sum()
    assert result["fit"].item() == pytest.approx(expected, rel=1e-4)


def test_columns_are_features_as_they_stand_or_as_the_log_encodes_them():
    frame = pd.DataFrame({"arm": list("cabc"), "x": [1.5, 2, 3, 4], "y": [0.5, 0, 1, 1], "r": 1.0})
    log = hj.read_log(frame, action="arm", reward="r", context=["x", "y"])
    np.testing.assert_array_equal(stored(log, BANDIT).observation, frame[["x", "y"]])
    np.testing.assert_array_equal(stored(log, hj.fit_model(log)).observation, log.features())
    assert stored(log, BANDIT).action.tolist() == [2, 0, 1, 2]


def test_numbered_states_keep_their_numbers_when_the_log_misses_some(lake):
    log = hj.EpisodicLog.from_arrays(
        episodes=[0, 0], states=[0, 4], actions=[1, 3], rewards=[0, 0], next_states=[4, 0]
    )
    steps = stored(log, lake)
    assert (steps.observation.tolist(), steps.action.tolist()) == ([0, 4], [1, 3])


def test_named_actions_fit_the_logs_own_model_but_not_one_in_another_order(lake, columns):
    log = hj.EpisodicLog.from_arrays(**columns | {"actions": MOVES[columns["actions"]]})
    np.testing.assert_array_equal(stored(log, hj.fit_model(log)).action, log.actions)
    with pytest.raises(ValueError, match="sorted order: map the labels"):
        hj.run(lake, behavior=log)


def test_results_tell_two_logs_of_one_size_apart():
    first, second = (hj.BanditLog.from_arrays([[1.0, 0.0]], [0], [reward]) for reward in (0, 1))
    assert Recorded(first).digest == Recorded(first.take([0])).digest != Recorded(second).digest


def is_last(columns):
    """Of every other episode. A log would repair a time limit that was given for all."""
    return np.append(np.diff(columns["episodes"]) > 0, True) & (columns["episodes"] % 2 == 0)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda c: {"terminated": is_last(c)}, "A time limit is not a termination"),
        (lambda c: {"terminated": None}, "give the log its terminated column"),
        (lambda c: {"states": c["states"] * 2}, "state 16 .* 0 to 15"),
        (lambda c: {"actions": c["actions"] % 2 + 7}, "action 7 .* 0 to 3"),
    ],
)
def test_an_episodic_log_that_does_not_fit_is_refused(lake, columns, change, cause):
    with pytest.raises(ValueError, match=cause):
        hj.run(lake, behavior=hj.EpisodicLog.from_arrays(**columns | change(columns)))


def test_an_env_that_does_not_fit_is_refused(lake, columns):
    log = hj.EpisodicLog.from_arrays(**columns)
    with pytest.raises(ValueError, match="n_offline is 501, but the log has only 500"):
        hj.run(lake, behavior=log, n_offline=501)
    with pytest.raises(ValueError, match=r"100 steps, and the env's horizon is 20"):
        hj.run(hj.TabularMDP.from_gymnasium("FrozenLake-v1", 20), behavior=log)
    with pytest.raises(ValueError, match="the env has no terminations"):
        hj.run(hj.TabularMDP(lake.transitions, lake.rewards, horizon=100), behavior=log)
    with pytest.raises(TypeError, match="needs a tabular MDP"):
        hj.run(BANDIT, behavior=log)


def test_a_log_from_a_lake_whose_holes_have_moved_is_accepted(lake, roll_out):
    random = np.random.default_rng(0)
    old = gymnasium.make("FrozenLake-v1", desc=["SFHF", "FFFF", "FHFF", "FFFG"])
    log = hj.EpisodicLog.from_arrays(**roll_out(old, lambda *_: random.integers(4), 50))
    assert len(stored(log, lake).action) == len(log)


@pytest.mark.parametrize(
    ("contexts", "arms", "cause"),
    [
        (np.ones((2, 3)), [0, 1], "the env has 2 features, but .* make 3"),
        (np.ones((2, 2)), ["red", "blue"], "arm 'blue' .* 0 to 2"),
        (np.ones((2, 2)), [0, 3], "arm 3 .* 0 to 2"),
    ],
)
def test_a_bandit_log_that_does_not_fit_is_refused(contexts, arms, cause):
    with pytest.raises(ValueError, match=cause):
        hj.run(BANDIT, behavior=hj.BanditLog.from_arrays(contexts, arms, [0, 1]))
