import numpy as np
import pandas as pd
import pytest

import hybrid_jax as hj

ROLES = {"state": ["x", "v"], "action": "a", "reward": "r", "next_state": ["x2", "v2"]}
TABLE = pd.DataFrame(
    [
        ("p", 0.5, 1.0, "go", 0.0, 1.5, 2.0, False),
        ("q", 9.0, 9.5, "stop", 2.0, 9.0, 0.0, True),
        ("p", 1.5, 2.0, "stop", 1.0, 3.5, 0.0, False),
    ],
    columns=["run", "x", "v", "a", "r", "x2", "v2", "done"],
)


def test_columns_become_vectors_in_episodes(tmp_path):
    TABLE.to_csv(tmp_path / "log.csv", index=False)
    for source in (TABLE, tmp_path / "log.csv"):
        log = hj.read_log(source, episode="run", terminated="done", **ROLES)
        assert log.states.tolist() == [[0.5, 1], [1.5, 2], [9, 9.5]]
        assert log.next_states.tolist() == [[1.5, 2], [3.5, 0], [9, 0]]
        assert (log.steps.tolist(), log.terminated.tolist()) == ([0, 1, 0], [False, False, True])
        assert (log.action_labels, log.actions.tolist()) == (("go", "stop"), [0, 1, 1])
        assert (log.state_names, log.rewards.tolist()) == (("x", "v"), [0, 1, 2])
    assert hj.read_log(TABLE.iloc[[0, 2, 1]], **ROLES).episodes.tolist() == [0, 0, 1]
    assert log.take(log.episodes == 1).episodes.tolist() == [0]


@pytest.mark.parametrize(
    ("changes", "roles", "message"),
    [
        ({"v": [1, None, 2]}, {}, "'v' is missing in row 2"),
        ({"x2": [1, "far", 2]}, {}, "'x2' is 'far' in row 2.*must hold numbers"),
        ({}, {"next_state": ["x2"]}, "as many columns as each other"),
        ({}, {"next_state": ["x2", "v"]}, "'v' is named twice"),
        ({}, {"state": "x", "next_state": "x2"}, r"states are floats.*list of columns"),
        ({}, {"context": ["run"]}, "takes no context="),
    ],
)
def test_mistakes_are_named(changes, roles, message):
    with pytest.raises(ValueError, match=message):
        hj.read_log(TABLE.assign(**changes), **ROLES | roles)


def test_a_time_limit_is_refused_as_a_termination_unless_the_state_shows_the_clock():
    random, steps = np.random.default_rng(0), np.tile(np.arange(20), 30)
    rows = {"actions": 0 * steps, "rewards": 0 * steps, "terminated": steps == 19}
    rows["episodes"] = np.arange(600) // 20

    def log(make):
        return hj.VectorLog.from_arrays(states=make(steps), next_states=make(steps + 1), **rows)

    def noise(steps):
        return random.normal(0, 0.1, (600, 21))

    with pytest.raises(ValueError, match="looks like a time limit"):
        log(noise)
    rotation = np.linalg.qr(random.normal(size=(21, 21)))[0]
    for make in (lambda t: np.c_[noise(t), t], lambda t: (np.eye(21)[t] + noise(t)) @ rotation):
        assert log(make).terminated.sum() == 30


def test_what_needs_a_model_refuses_them():
    log = hj.read_log(TABLE, **ROLES)
    for call in (hj.audit, hj.fit_model, lambda log: hj.evaluate(log, "uniform")):
        with pytest.raises(TypeError, match="VectorLog"):
            call(log)
    with pytest.raises(TypeError, match="needs a StepEnvironment"):
        hj.run(hj.TabularMDP.paper(), behavior=log)
    with pytest.raises(ValueError, match="2 features, and the env's observations have 4"):
        hj.run(hj.ClassicControl("CartPole-v1"), behavior=log)
