"""Rows keep their places: in an index, in an episode, and beside their terminations."""

from types import SimpleNamespace

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest

import hybrid_jax as hj

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

FRAME = pd.DataFrame({"arm": [*"abab"], "r": [1, np.nan, 0, 2]}, index=[7, 3, 9, 5])
MOVES = {"state": "s", "action": "a", "reward": "r", "next_state": "sp"}


def test_a_log_keeps_the_index_of_its_rows():
    log = hj.read_log(FRAME, action="arm", reward="r", missing="drop")
    assert log.index.tolist() == [7, 9, 5]
    for rows in (slice(1, None), [1, 2], np.array([False, True, True])):
        assert log.take(rows).index.tolist() == [9, 5]
    assert "index" not in log.contents()
    assert hj.BanditLog.from_arrays(None, FRAME["arm"], range(4)).index.equals(FRAME.index)
    assert hj.read_log([{"arm": "a", "r": 1}], action="arm", reward="r").index is None


def test_a_series_in_another_order_is_refused():
    arms, rewards = FRAME["arm"], FRAME["r"].fillna(0)
    with pytest.raises(ValueError, match="rewards has the index of actions in another"):
        hj.BanditLog.from_arrays(None, arms, rewards.sort_index())
    with pytest.raises(ValueError, match="rewards has the index of states"):
        hj.EpisodicLog.from_arrays(
            states=arms, actions=arms, rewards=rewards.sort_index(), next_states=arms
        )
    hj.BanditLog.from_arrays(None, arms, rewards.reset_index(drop=True))


def test_transitions_need_no_episode_column():
    frame = pd.DataFrame({"s": [0, 1, 5, 6, 7], "a": 0, "r": 1, "sp": [1, 2, 6, 7, 8]})
    frame = frame.assign(end=[0, 0, 0, 1, 0], t=[0, 1, 4, 0, 1])
    assert hj.read_log(frame, **MOVES).steps.tolist() == [0, 1, 0, 1, 2]
    assert hj.read_log(frame, **MOVES, terminated="end").episodes.tolist() == [0, 0, 1, 1, 2]
    assert hj.read_log(frame, **MOVES, step="t").episodes.tolist() == [0, 0, 1, 2, 2]


def test_a_state_of_several_parts_is_one_label(tmp_path):
    states, after = [(4, 7), (np.int64(4), 8)], [(4, 8), (5, 8)]
    frame = pd.DataFrame({"s": states, "a": 0, "r": 1, "sp": after})
    frame.to_json(tmp_path / "log.jsonl", orient="records", lines=True)
    frame.to_parquet(tmp_path / "log.parquet")
    frame.assign(s=[(4, 7), (4, 8)]).to_csv(tmp_path / "log.csv")
    logs = [hj.read_log(source, **MOVES) for source in (frame, *tmp_path.iterdir())]
    for given in (states, np.array(states), [[4, 7], [4, 8]], frame["s"].map(np.array)):
        arrays = {"actions": [0, 0], "rewards": [1, 1], "next_states": after}
        logs.append(hj.EpisodicLog.from_arrays(states=given, **arrays))
    for log in logs:
        assert (log.state_labels, log.states.tolist()) == (("[4, 7]", "[4, 8]", "[5, 8]"), [0, 1])


def test_minari_episodes_whose_lengths_cancel_out_are_refused():
    def episode(number, n_actions):
        arrays = {"observations": [0] * 3, "rewards": [0] * 2, "terminations": [False] * 2}
        return SimpleNamespace(id=number, actions=[0] * n_actions, **arrays)

    class Dataset:
        observation_space = action_space = gym.spaces.Discrete(2)

        def iterate_episodes(self):
            return [episode(0, 2), episode(1, 3), episode(2, 1)]

    with pytest.raises(ValueError, match="episode 1 has 2 rewards, so it needs 2 actions"):
        hj.read_log(Dataset())


def test_done_given_as_terminated_is_repaired():
    lake, rows = gym.make("FrozenLake-v1", max_episode_steps=8), []
    lake.action_space.seed(0)
    for seed in range(60):
        (state, _), done = lake.reset(seed=seed), False
        while not done:
            after, reward, ended, cut, _ = lake.step(action := lake.action_space.sample())
            done = ended or cut
            rows.append((seed, state, action, reward, after, ended, done))
            state = after
    frame = pd.DataFrame(rows, columns=["run", *MOVES.values(), "ended", "done"])
    assert (frame["done"] & ~frame["ended"]).sum() > 10
    log = hj.read_log(frame, **MOVES, episode="run", terminated="done")
    assert log.terminated.tolist() == frame["ended"].tolist()
    lost = frame.assign(sp=frame["sp"].mask(frame["done"] & ~frame["ended"], 99))
    with pytest.raises(ValueError, match=r"last 8 steps .* time limit"):
        hj.read_log(lost, **MOVES, episode="run", terminated="done")


def test_true_terminations_are_not_taken_for_a_time_limit():
    random = np.random.default_rng(0)
    for hazard in np.repeat([0.9, 0.5, 0.1, 0.01], 20):
        lengths = random.geometric(hazard, random.choice([1, 5, 100]))
        steps = np.concatenate(list(map(np.arange, lengths)))
        ends, zeros = steps == np.repeat(lengths - 1, lengths), 0 * steps
        log = hj.EpisodicLog.from_arrays(
            states=zeros,
            actions=random.integers(4, size=len(steps)),
            rewards=zeros,
            next_states=zeros,
            terminated=ends,
        )
        assert (log.terminated == ends).all()
