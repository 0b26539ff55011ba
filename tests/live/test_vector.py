import zipfile

import gymnasium as gym
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
import xarray as xr

import hybrid_jax as hj
from tests.families.neural.toys import Corridor


class Tally(hj.Oracle):
    """Counts logged steps, online steps and episodes. It values actions as the entries seen."""

    def init(self, spec):
        return jnp.zeros(3)

    def absorb(self, spec, state, steps):
        return state.at[0].add(steps.valid.sum())

    def update(self, spec, state, episode):
        return state + jnp.array([0, episode.valid.sum(), 1])

    def bounds(self, spec, state, context):
        return hj.Bounds.around(context, jnp.array([1.0, 0.0]))


def test_the_oracle_gets_whole_episodes():
    learner, seen = hj.VectorLearner(2, 2, horizon=3, oracle=Tally()), np.zeros(2)
    counts = []
    for ends in [(0, 0), (1, 0), (0, 1), (0, 0), (0, 0), (0, 0), (0, 0)]:
        learner.update(seen, 0, 1.0, seen, *ends)
        counts.append(learner.state[1:].tolist())
    assert counts == [[0, 0], [2, 1], [3, 2], [3, 2], [3, 2], [6, 3], [6, 3]]
    rows = np.zeros((5, 2))
    with pytest.raises(ValueError, match="rewards must be finite"):
        learner.update(rows, [0] * 5, [np.nan] * 5, rows)
    learner.update(rows, [0] * 5, [0] * 5, rows, [True, False, False, False, False])
    assert (learner.state.tolist(), learner.n_rows) == ([0, 12, 6], 12)


def test_observations_go_by_name_and_actions_by_label():
    learner = hj.VectorLearner(["x", "v"], ["left", "right"], horizon=3, oracle=Tally())
    assert (learner.act([1, 1.5]), learner.recommend({"v": 0.5, "x": 1})) == ("left", "right")
    assert learner.act(pd.DataFrame({"v": [9, 0], "x": [0, 9]})).tolist() == ["right", "left"]
    assert learner.act([9, 0], ["right"], return_probability=True) == ("right", 1)
    with pytest.raises(ValueError, match=r"shape \[2\] or \[rows, 2\], not \[3\]"):
        learner.act([1, 2, 3])


def play(env, policy, seed, learner=None):
    rows, (seen, _), is_over = [], env.reset(seed=seed), False
    while not is_over:
        after, reward, terminated, truncated, _ = env.step(action := policy(seen))
        if learner is not None:
            learner.update(seen, action, reward, after, terminated, truncated)
        rows.append((seed, *seen, action, reward, *after, terminated))
        seen, is_over = after, terminated or truncated
    return rows


@pytest.mark.slow
def test_a_learner_drives_gymnasiums_car_and_goes_on_exactly_after_a_load(tmp_path):
    env, random = gym.make("MountainCar-v0"), np.random.default_rng(0)

    def driver(seen):
        return int(random.integers(3)) if random.random() < 0.3 else 2 * int(seen[1] > 0)

    rows = [row for seed in range(50) for row in play(env, driver, seed)]
    table = pd.DataFrame(rows, columns=["run", "x", "v", "a", "r", "x2", "v2", "done"])
    columns = {"state": ["x", "v"], "action": "a", "reward": "r", "next_state": ["x2", "v2"]}
    log = hj.read_log(table, episode="run", terminated="done", **columns)
    learner = hj.Learner.from_log(log, horizon=200, seed=0)
    for seed in range(100, 105):
        play(env, learner.act, seed, learner)
    lengths = [len(play(env, learner.recommend, seed)) for seed in range(200, 205)]
    assert np.mean(lengths) < len(log) / 50 - 25

    learner.save(tmp_path / "car.zip")
    with zipfile.ZipFile(tmp_path / "car.zip") as archive:
        arrays = [np.load(archive.open(x)).ravel() for x in archive.namelist() if ".npy" in x]
    assert np.isin(log.states[:, 0], np.concatenate(arrays)).mean() < 0.001
    bare, restored = (hj.Learner.load(tmp_path / "car.zip") for _ in range(2))
    xr.testing.assert_identical(bare.bounds(table[:3]), learner.bounds(table[:3]))
    with pytest.warns(hj.DataWarning, match="held no rows"):
        play(env, bare.act, 7, bare)
    restored.update(log, offline=True)
    assert restored.state.replay.logged == len(log)

    learner.save(tmp_path / "car.zip", rows=True)
    loaded = hj.Learner.load(tmp_path / "car.zip")
    episode = play(env, loaded.act, 7, loaded)
    assert play(env, learner.act, 7, learner) == episode
    xr.testing.assert_identical(loaded.bounds(table[:3]), learner.bounds(table[:3]))
    learner.merge(loaded)
    assert learner.state.replay.online == loaded.state.replay.online + len(episode)


@pytest.mark.slow
def test_a_log_serves_a_run_and_a_learner_whose_file_needs_no_rows(tmp_path):
    places = np.tile([0.0, 1.0, 2.0], 1400)
    log = hj.VectorLog.from_arrays(
        states=places,
        actions=np.ones(4200, int),
        rewards=-np.ones(4200),
        next_states=places + 1,
        terminated=places == 2,
    )
    oracle = hj.BehaviorCloning(offline_updates=300)
    assert hj.run(Corridor(), oracle, behavior=log, n_online=0, trials=1)["value"].item() == -3

    learner = hj.Learner.from_log(log.take(slice(30)), oracle, actions=2)
    learner.update(log, offline=True)
    assert learner.state.replay.rows.observation[:4230, 0].tolist() == [0, 1, 2] * 1410
    learner.save(tmp_path / "clone.zip")
    loaded = hj.Learner.load(tmp_path / "clone.zip")
    assert loaded.recommend([[0], [2]]).tolist() == [1, 1]
    assert not loaded.state.replay.rows.observation.any()


def test_next_states_in_another_order_are_refused_and_a_row_may_be_dropped():
    path = np.random.default_rng(0).normal(size=(41, 2))
    table = pd.DataFrame(np.c_[path[:-1], path[1:]], columns=["x", "v", "x2", "v2"])
    table = table.assign(run=0, a=0, r=[np.nan if row == 5 else 1 for row in range(40)])
    columns = {"episode": "run", "state": ["x", "v"], "action": "a", "reward": "r"}
    assert len(hj.read_log(table, next_state=["x2", "v2"], missing="drop", **columns)) == 39
    with pytest.raises(ValueError, match="in the same order"):
        hj.read_log(table, next_state=["v2", "x2"], missing="drop", **columns)
