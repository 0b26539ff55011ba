import gymnasium as gym
import minari
import numpy as np
import pandas as pd
import pytest

import hybrid_jax as hj

NAMES = {name: name for name in ("episode", "state", "action", "reward", "next_state")}
COLUMNS = NAMES | {"terminated": "terminated"}
# Episode "b" ends; episode "a", interleaved with it, is cut off by a time limit.
TABLE = pd.DataFrame(
    [
        ("b", 0, "left", 0.0, 4, False, 1),
        ("a", 0, "right", -1.0, 1, False, 1),
        ("b", 4, "right", 2.5, 8, True, 2),
        ("a", 1, "left", 0.0, 0, False, 2),
    ],
    columns=[*COLUMNS, "t"],
)


def transitions(log):
    states, actions = np.array(log.state_labels, object), np.array(log.action_labels, object)
    columns = log.episodes, log.steps, states[log.states], actions[log.actions], log.rewards
    return list(zip(*columns, states[log.next_states], log.terminated, strict=True))


EXPECTED = [
    (0, 0, 0, "left", 0.0, 4, False),
    (0, 1, 4, "right", 2.5, 8, True),
    (1, 0, 0, "right", -1.0, 1, False),
    (1, 1, 1, "left", 0.0, 0, False),
]


def test_interleaved_episodes_from_a_frame_and_files(tmp_path):
    TABLE.to_csv(tmp_path / "log.csv", sep=";", decimal=",")
    TABLE.to_json(tmp_path / "log.jsonl", orient="records", lines=True)
    TABLE.to_parquet(tmp_path / "log.parquet")
    for source in (TABLE, *tmp_path.iterdir()):
        assert transitions(hj.read_log(source, **COLUMNS)) == EXPECTED


def test_rows_out_of_order_need_their_steps():
    shuffled = TABLE.iloc[[2, 3, 0, 1]]
    assert transitions(hj.read_log(shuffled, **COLUMNS, step="t")) == EXPECTED
    with pytest.raises(ValueError, match=r"in episode 'b', a row does not start.*step="):
        hj.read_log(shuffled, **NAMES)


def test_a_state_has_one_label_in_both_columns(tmp_path):
    TABLE.assign(next_state=[4, 1, "end", 0]).to_csv(tmp_path / "log.csv")
    assert hj.read_log(tmp_path / "log.csv", **COLUMNS).state_labels == ("0", "1", "4", "end")


@pytest.mark.parametrize("column", ["action", "state", "next_state"])
def test_two_spellings_of_a_label_are_refused(column):
    with pytest.raises(ValueError, match="holds both 'up' and 'Up'"):
        hj.read_log(TABLE.assign(**{column: ["up", "up", "up", "Up"]}), **COLUMNS, step="t")


@pytest.mark.parametrize("states", [[0.5, 1, 2, 3], [(0.25, 1.0)] * 4, [np.array([0.5, 1])] * 4])
def test_states_that_are_floats_are_refused(states, tmp_path):
    (frame := TABLE.assign(state=states)).to_csv(tmp_path / "log.csv")
    for source in frame, tmp_path / "log.csv":
        with pytest.raises(ValueError, match=r"states are floats.*bins"):
            hj.read_log(source, **COLUMNS, step="t")


def walks(n_episodes, states=(0, 1, 2, 3)):
    steps = np.tile(np.arange(3), n_episodes)
    rows = {"episode": np.repeat(np.arange(n_episodes), 3), "t": steps, "action": 0, "reward": 1}
    return pd.DataFrame(
        rows | {"state": np.take(states, steps), "next_state": np.take(states, steps + 1)}
    )


@pytest.mark.parametrize("step", [None, "t"])
def test_files_may_number_their_own_episodes_or_share_them(step, tmp_path):
    for parts in [walks(5), walks(5)], [walks(10)[:14], walks(10)[14:]]:
        for number, part in enumerate(parts):
            part.to_csv(tmp_path / f"{number}.csv")
        log = hj.read_log(tmp_path, **NAMES, step=step)
        assert log.steps.tolist() == [0, 1, 2] * 10


def test_files_whose_episodes_could_be_either_are_refused(tmp_path):
    for number in range(2):
        walks(5, states=(0, 1, 2, 0)).to_csv(tmp_path / f"{number}.csv")
    with pytest.raises(ValueError, match=r"in several files.*step="):
        hj.read_log(tmp_path, **NAMES)


def test_a_dropped_row_leaves_later_steps_in_place():
    lacking = TABLE.assign(reward=[np.nan, 0, 0, 0])
    with pytest.raises(ValueError, match="would move later rows"):
        hj.read_log(lacking, **COLUMNS, missing="drop")
    log = hj.read_log(lacking, **COLUMNS, missing="drop", step="t")
    assert (log.dropped, log.steps.tolist()) == (1, [0, 1, 1])


@pytest.mark.parametrize(
    ("changes", "options", "cause"),
    [
        ({"terminated": [1, 0, 0, 0]}, {}, "episode 'b' goes on after it terminated"),
        ({"terminated": [0, 0, 2, 0]}, {}, "terminated must hold True or False, not 2"),
        ({"t": [1, 1, 2, 1]}, {"step": "t"}, "episode 'a' holds a step twice"),
        ({"t": [1, 1, 2, 1.5]}, {"step": "t"}, "steps must count"),
        ({}, {"context": "t"}, "takes no context"),
        ({}, {"next_state": None}, "needs next_state="),
    ],
)
def test_refusals(changes, options, cause):
    with pytest.raises((ValueError, TypeError), match=cause):
        hj.read_log(TABLE.assign(**changes), **COLUMNS | options)


@pytest.mark.parametrize(("terminated", "value"), [(False, 3), (True, 1)])
def test_a_time_limit_is_no_termination(terminated, value):
    row = dict.fromkeys(NAMES, 0) | {"reward": 1, "terminated": terminated}
    learner = hj.Learner.from_log(hj.read_log([row], **COLUMNS), horizon=3)
    assert learner.bounds([0])["estimate"].item() == pytest.approx(value)


def collect(env, name):
    """A dataset that Minari writes, and the transitions as Gymnasium gave them."""
    collector, seen, random = minari.DataCollector(env), [], np.random.default_rng(0)
    for episode in range(12):
        (state, _), step, over = collector.reset(seed=episode), 0, False
        while not over:
            n = getattr(env.action_space, "n", 0)
            action = random.integers(n) if n else np.zeros(1, "float32")
            after, reward, terminated, truncated, _ = collector.step(action)
            seen.append((episode, step, state, action, reward, after, terminated))
            state, step, over = after, step + 1, terminated or truncated
    return collector.create_dataset(name), seen


@pytest.mark.filterwarnings("ignore::UserWarning:minari")
def test_datasets_written_by_minari(tmp_path, monkeypatch):
    pytest.importorskip("h5py")
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    dataset, seen = collect(gym.make("FrozenLake-v1", max_episode_steps=5), "lake-v0")
    assert 0 < sum(row[-1] for row in seen) < 12, "some episodes end, and some run out of time"
    for source in (dataset, tmp_path / "lake-v0"):
        log = hj.read_log(source)
        assert transitions(log) == seen
        assert (log.state_labels, log.action_labels) == (tuple(range(16)), (0, 1, 2, 3))
    with pytest.raises(ValueError, match="pass it alone"):
        hj.read_log(dataset, action="actions")

    (tmp_path / "lake-v0/data/main_data.hdf5").write_bytes(b"cut off")
    with pytest.raises(ValueError, match="cannot read the Minari dataset"):
        hj.read_log(tmp_path / "lake-v0")
    dataset, seen = collect(gym.make("CartPole-v1", max_episode_steps=15), "pole-v0")
    log = hj.read_log(dataset)
    assert isinstance(log, hj.VectorLog)
    assert log.action_labels == (0, 1)
    names = ("episodes", "steps", "states", "actions", "rewards", "next_states", "terminated")
    for name, column in zip(names, zip(*seen, strict=True), strict=True):
        assert getattr(log, name).tolist() == np.array(column).tolist()
    with pytest.raises(ValueError, match=r"actions must be Discrete.* not Box"):
        hj.read_log(collect(gym.make("Pendulum-v1", max_episode_steps=1), "swing-v0")[0])

    dataset, seen = collect(gym.make("Blackjack-v1"), "cards-v0")
    table = pd.DataFrame(seen, columns=["episode", "t", *list(COLUMNS)[1:]])
    assert transitions(hj.read_log(dataset)) == transitions(hj.read_log(table, **COLUMNS))
