import gymnasium
import numpy as np
import pytest

import hybrid_jax as hj

ENVIRONMENTS = {
    "lake": ("FrozenLake-v1", {}),
    "dry lake": ("FrozenLake-v1", {"is_slippery": False}),
    "costly lake": ("FrozenLake-v1", {"reward_schedule": (1, -1, -0.01)}),
    "large lake": ("FrozenLake8x8-v1", {}),
    "cliff": ("CliffWalking-v1", {"max_episode_steps": 30}),
    "slippery cliff": ("CliffWalkingSlippery-v1", {"max_episode_steps": 100}),
    "taxi": ("Taxi-v4", {"max_episode_steps": 30}),
    "rainy taxi": ("Taxi-v4", {"is_rainy": True, "max_episode_steps": 40}),
}


def make(name):
    return gymnasium.make(ENVIRONMENTS[name][0], **ENVIRONMENTS[name][1])


class Table(gymnasium.Env):
    """A user's environment: a table, and nothing more."""

    def __init__(self, table, start=None):
        self.P = table
        self.observation_space = gymnasium.spaces.Discrete(len(table))
        self.action_space = gymnasium.spaces.Discrete(len(table[0]))
        if start is not None:
            self.initial_state_distrib = start


@pytest.mark.slow
@pytest.mark.parametrize("name", ENVIRONMENTS)
def test_the_optimal_value_is_what_its_policy_earns_in_gymnasium(name, roll_out):
    model, episodes = hj.TabularMDP.from_gymnasium(make(name)), 300
    policy = model.action_values.argmax(axis=-1)
    log = roll_out(make(name), lambda step, state: policy[step, state], episodes)
    returns = np.bincount(log["episodes"], log["rewards"])
    assert abs(returns.mean() - model.optimal_value) <= 4 * returns.std() / episodes**0.5 + 1e-9


@pytest.mark.parametrize(
    ("name", "n_states", "n_terminal", "value"),
    [
        ("lake", 16, 5, 0.74),
        ("large lake", 64, 11, 0.91),
        ("cliff", 48, 1, -13),
        ("taxi", 500, 4, 7.93),
    ],
)
def test_states_keep_their_numbers_and_optima_are_the_known_ones(name, n_states, n_terminal, value):
    model = hj.TabularMDP.from_gymnasium(make(name))
    assert (model.spec.n_states, model.terminal.sum()) == (n_states, n_terminal)
    assert model.optimal_value == pytest.approx(value, abs=0.005)


def test_only_large_tables_get_sparse_counts(lake):
    # Four ways to drive, or staying put. Walls leave fewer where a passenger can get in or out.
    assert hj.TabularMDP.from_gymnasium(make("taxi")).spec.max_successors == 5
    assert lake.spec.max_successors is None


def test_nothing_is_earned_after_an_ending_in_a_state_that_is_also_lived_in():
    stay, quit_ = [(1.0, 0, -1.0, False)], [(1.0, 0, -2.5, True)]
    values = [
        hj.TabularMDP.from_gymnasium(Table({0: {0: stay, 1: quit_}}, [1.0]), horizon).optimal_value
        for horizon in (1, 2, 3, 50)
    ]
    assert values == [-1, -2, -2.5, -2.5]


def test_a_table_without_a_start_distribution_takes_one():
    env = Table([[[(1.0, 0, 1.0, False)]], [[(1.0, 1, 2.0, False)]]])
    with pytest.raises(ValueError, match="start must be given"):
        hj.TabularMDP.from_gymnasium(env, 3)
    assert hj.TabularMDP.from_gymnasium(env, 3, start=[0, 1]).optimal_value == 6


def test_the_horizon_is_the_tightest_time_limit():
    short = gymnasium.wrappers.TimeLimit(make("lake"), 7)
    long = gymnasium.wrappers.TimeLimit(make("lake"), 700)
    assert [hj.TabularMDP.from_gymnasium(env).horizon for env in (short, long)] == [7, 100]


class Doubling(gymnasium.Wrapper):
    def step(self, action):
        state, reward, *rest = super().step(action)
        return state, 2 * reward, *rest


def test_wrappers_that_change_no_step_are_looked_through():
    wrapped = gymnasium.Wrapper(gymnasium.wrappers.RecordEpisodeStatistics(make("lake")))
    models = map(hj.TabularMDP.from_gymnasium, [wrapped, make("lake")])
    np.testing.assert_array_equal(*(model.transitions for model in models))


@pytest.mark.parametrize(
    ("build", "error", "cause"),
    [
        (lambda: "CliffWalking-v1", ValueError, "horizon must be given"),
        (lambda: "FrozenLak-v1", ValueError, "FrozenLake"),
        (lambda: "Blackjack-v1", TypeError, "transition table"),
        (lambda: 3, TypeError, "Gymnasium environment or its id"),
        (lambda: gymnasium.make("Taxi-v4", fickle_passenger=True), ValueError, "fickle"),
        (lambda: gymnasium.wrappers.ClipReward(make("lake"), 0, 0.5), ValueError, "ClipReward"),
        (lambda: Doubling(make("lake")), ValueError, "Doubling"),
        (lambda: gymnasium.wrappers.Autoreset(make("lake")), ValueError, "Autoreset"),
    ],
)
def test_an_environment_that_its_table_does_not_describe_is_refused(build, error, cause):
    with pytest.raises(error, match=cause):
        hj.TabularMDP.from_gymnasium(build())


@pytest.mark.parametrize(
    "outcomes", [[], [(1.0, 1, 0.0, False)], [(1.0, 0, 0.0)], [(0.5, 0, 0.0, False)]]
)
def test_a_bad_entry_is_named(outcomes):
    env = Table({0: {0: [(1.0, 0, 0.0, False)], 1: outcomes}}, [1.0])
    with pytest.raises(ValueError, match=r"P\[0\]\[1\]"):
        hj.TabularMDP.from_gymnasium(env, 3)


@pytest.mark.slow
@pytest.mark.parametrize("oracle", [None, hj.UCBVI(beta=0.1), hj.PosteriorSampling()], ids=repr)
@pytest.mark.parametrize(("name", "episodes"), [("lake", 2000), ("slippery cliff", 1000)])
def test_run_learns_with_endings_and_negative_rewards(name, episodes, oracle):
    env, tenth = hj.TabularMDP.from_gymnasium(make(name)), episodes // 10
    checkpoints = [0, tenth, episodes - tenth, episodes]
    result = hj.run(env, oracle, n_online=episodes, trials=2, checkpoints=checkpoints)
    mean = result.mean("trial").squeeze()
    early, _, late = np.diff(mean["regret"])
    assert late < early / 2
    assert mean["gap"][-1] < mean["gap"][0] / 10
