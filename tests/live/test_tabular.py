import copy

import gymnasium as gym
import jax
import numpy as np
import pytest

import hybrid_jax as hj

H, A = 3, 2


def transitions(n, n_states, seed=0):
    """Each step moves on by its action or by one more, so large models have few successors."""
    rng = np.random.default_rng(seed)
    states, actions, step, slip = rng.integers([n_states, A, H, 2], size=(n, 4)).T
    return {
        "states": states,
        "actions": actions,
        "rewards": rng.random(n),
        "next_states": (states + actions + slip) % n_states,
        "terminated": rng.random(n) < 0.2,
        "step": step,
    }


def brute_force(rows, n_states, stationary, bonus):
    """Action values from each pair's own rows. Every pair must have some."""
    values, future = np.zeros((H, n_states, A)), np.zeros(n_states)
    for step in reversed(range(H)):
        returns = rows["rewards"] + ~rows["terminated"] * future[rows["next_states"]]
        now = stationary | (rows["step"] == step)
        for state, action in np.ndindex(n_states, A):
            own = now & (rows["states"] == state) & (rows["actions"] == action)
            values[step, state, action] = max(returns[own].mean() + bonus / own.sum() ** 0.5, 0)
        future = values[step].max(axis=1)
    return values


@pytest.mark.parametrize("n_states", [3, 30])
@pytest.mark.parametrize("stationary", [True, False])
def test_values_are_those_of_backward_induction(n_states, stationary):
    rows, states = transitions(3000, n_states), np.arange(n_states)
    learner = hj.TabularLearner(n_states, A, H, hj.UCBVI(beta=0.5), stationary=stationary, seed=0)
    for part in (slice(1), slice(1, 10), slice(10, None)):
        learner.bounds()  # a plan that the update must throw away
        learner.update(**{name: column[part] for name, column in rows.items()})
    for name, bonus in {"estimate": 0, "lower": -0.5, "upper": 0.5}.items():
        expected = brute_force(rows, n_states, stationary, bonus)
        np.testing.assert_allclose([learner.bounds(step=h)[name] for h in range(H)], expected)
        if bonus:
            choose = learner.act if bonus > 0 else learner.recommend
            assert (choose(states, step=1) == expected[1].argmax(axis=1)).all()


def test_bounds_are_those_of_the_compiled_oracle():
    oracle, log, online = hj.UCBVI(max_bias=0.02), transitions(2000, 30), transitions(900, 30, 1)
    spec = hj.TabularSpec(30, A, H, stationary=True, has_endings=True)

    def steps(rows):
        states, actions, rewards, following, terminated, step = rows.values()
        return hj.Trajectory(states, actions, rewards, step >= 0, step, following, terminated)

    def plan(log, online):
        state = oracle.update(spec, oracle.absorb(spec, oracle.init(spec), log), online)
        return oracle.plan(spec, state, "optimism").action_values[0]

    with jax.enable_x64():
        expected = np.array(jax.jit(plan)(steps(log), steps(online)))
    learner = hj.TabularLearner(30, A, H, oracle, seed=0)
    learner.update(**log, offline=True)
    learner.update(**online)
    np.testing.assert_allclose(learner.bounds().upper, expected, rtol=1e-9)


@pytest.mark.parametrize("oracle", [hj.UCBVI(), hj.PosteriorSampling()])
def test_it_crosses_a_frozen_lake_in_gymnasium(oracle):
    env = gym.make("FrozenLake-v1", desc=["SFF", "FHF", "HFG"], is_slippery=False)
    learner = hj.TabularLearner(env.observation_space.n, env.action_space.n, 6, oracle, seed=0)

    def episode(choose):
        state, rows = env.reset(seed=0)[0], []
        for step in range(learner.horizon):
            following, reward, terminated, _, _ = env.step(action := choose(state, step))
            rows.append((state, action, reward, following, terminated))
            state = following
            if terminated:
                break
        learner.update(*zip(*rows, strict=True))
        return reward

    rewards = [episode(learner.act) for _ in range(400)]
    assert np.mean(rewards[-50:]) > 0.5 > np.mean(rewards[:10])
    assert episode(learner.recommend) == 1


def test_labels_from_a_log_come_back_as_given():
    log = hj.EpisodicLog.from_arrays(
        episodes=np.arange(200) // 2,
        states=["new", "known"] * 100,
        actions=[205, 101, 205, 205, 101, 101, 101, 205] * 25,
        rewards=[0, 5, 0, -5, -5, 5, -5, -5] * 25,
        next_states=["known", "gone"] * 100,
        terminated=[False, True] * 100,
    )
    learner = hj.Learner.from_log(log, seed=0)
    assert (learner.horizon, learner.n_rows) == (2, 200)
    assert learner.recommend("new") == 205
    assert learner.recommend(["new", "known"], step=[0, 1]).tolist() == [205, 101]
    assert learner.act("known", 1, available=[205]) == 205


def test_new_states_and_actions_leave_the_counts_in_place():
    rows = transitions(200, 3)
    grown, declared = (
        hj.TabularLearner(3, A, H, seed=0),
        hj.TabularLearner([0, 1, 2, "s"], [0, 1, "a"], H, seed=0),
    )
    grown.update(**rows)
    grown.add_states("s")
    grown.add_actions(["a"])
    for learner in (grown, declared):
        learner.update("s", "a", 0.5, 1)
    declared.update(**rows)
    np.testing.assert_allclose(grown.bounds().to_dataarray(), declared.bounds().to_dataarray())


def test_a_probability_is_how_often_that_choice_is_made():
    learner = hj.TabularLearner(1, 4, 1, hj.UCBVI(beta=1.0), seed=0)
    learner.update(0, 0, -1.0, 0)
    actions, probability = learner.act(
        [0] * 20_000, 0, [0, 1, 2], epsilon=0.3, return_probability=True
    )
    np.testing.assert_allclose(probability, np.array([0.1, 0.45, 0.45])[actions])
    np.testing.assert_allclose(np.bincount(actions) / 20_000, [0.1, 0.45, 0.45], atol=0.01)


def test_posterior_sampling_keeps_one_draw_for_an_episode():
    learner = hj.TabularLearner(1, 5, H, hj.PosteriorSampling(), seed=0)
    episodes = [[learner.act(0, step) for step in (0, 1, 1, 1)] for _ in range(40)]
    assert all(len(set(actions[1:])) == 1 for actions in episodes)
    assert len({actions[1] for actions in episodes}) == 5


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"states": [0, 9]}, "states holds 9.*add_states"),
        ({"actions": [0, 2]}, "actions holds 2.*add_actions"),
        ({"next_states": [0]}, r"next_states must have shape \[rows=2\]"),
        ({"rewards": [0, np.nan]}, r"rewards\[1\] is nan"),
        ({"rewards": [0, 2]}, r"rewards\[1\] is 2, outside reward_range"),
        ({"terminated": [0, 2]}, "terminated must be True or False"),
        ({"step": [0, H]}, "step must be a whole number from 0 to 2"),
        ({"step": None}, "step is needed"),
    ],
)
def test_a_refused_batch_changes_nothing(change, message):
    learner = hj.TabularLearner(3, A, H, stationary=False, reward_range=(0, 1), seed=0)
    learner.update(**transitions(50, 3))
    before = copy.deepcopy(learner)
    with pytest.raises((ValueError, TypeError), match=message):
        learner.update(**transitions(2, 3) | change)
    assert learner.n_rows == 50
    assert learner.bounds().equals(before.bounds())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((100_000, 10, 5), "states² × actions is .* the limit is 50,000,000"),
        ((10, 10_000, 10_000), "horizon × states × actions"),
        ((2, 2, 0), "horizon"),
        ((2, 2, 2, hj.LinUCB()), "does not fit a TabularLearner: try UCBVI"),
    ],
)
def test_bad_settings_and_limits(arguments, message):
    with pytest.raises((ValueError, TypeError), match=message):
        hj.TabularLearner(*arguments, seed=0)


def test_where_lower_bounds_tie_the_estimate_decides():
    learner = hj.TabularLearner(1, 3, horizon=1, oracle=hj.UCBVI(beta=5), seed=0)
    learner.update([0, 0, 0], [0, 1, 2], [0.1, 0.9, 0.5], [0, 0, 0])
    assert (learner.bounds()["lower"] == 0).all()
    assert set(learner.recommend([0] * 50)) == {1}
    assert set(learner.recommend([0] * 50, available=[0, 2])) == {2}


def test_rounding_does_not_break_ties_at_the_floor():
    random, n = np.random.default_rng(0), 600
    learner = hj.TabularLearner(40, 16, 3, reward_range=(-0.3, 1.3), seed=0)
    states, following = random.integers(40, size=(2, n))
    learner.update(states, random.integers(16, size=n), random.uniform(-0.3, 1.3, n), following)
    bounds = learner.bounds()
    tied = (bounds["lower"].max("action") < -0.9 + 1e-9).values
    assert tied.sum() > 30
    best = bounds["estimate"].argmax("action").values
    np.testing.assert_array_equal(learner.recommend(learner.states)[tied], best[tied])
