from types import SimpleNamespace
from typing import NamedTuple

import gymnasium as gym
import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy

import hybrid_jax as hj
from tests.families.neural.toys import Corridor, Hasty, episodes


@pytest.mark.parametrize("task", ["MountainCar-v0", "CartPole-v1"])
def test_classic_control_is_gymnasium_step_for_step(task):
    theirs, random, endings = gym.make(task), np.random.default_rng(0), set()
    with jax.enable_x64():
        env, key = hj.ClassicControl(task), jax.random.key(0)
        step, expert = jax.jit(env.step), jax.jit(env.expert)
        for epsilon in (0, 0.3, 1):
            theirs.reset(seed=1)
            state, count, is_over = np.array(theirs.unwrapped.state, float), 0, False
            while not is_over:
                is_random = random.random() < epsilon
                action = int(random.integers(theirs.action_space.n) if is_random else expert(state))
                # The pole is unstable, so rounding would grow if each went on from its own state.
                seen, _, reward, terminated = step(state, action, key)
                wanted, earned, is_final, truncated, _ = theirs.step(action)
                np.testing.assert_allclose(seen, wanted, atol=1e-6)
                assert (reward, terminated) == (earned, is_final)
                state, count = np.array(theirs.unwrapped.state, float), count + 1
                is_over = is_final or truncated
            endings.add(bool(is_final))
            assert is_final or count == env.spec.horizon
        first = np.asarray(jax.vmap(env.reset)(jax.random.split(key, 2000))[0])
    assert endings == {True, False}
    wanted = np.array([theirs.reset()[0] for _ in range(2000)])
    for end in (np.min, np.max):
        np.testing.assert_allclose(end(first, axis=0), end(wanted, axis=0), atol=2e-3)


def test_the_lock_pays_as_its_rules_say():
    env = hj.CombinationLock(horizon=4, n_actions=2, seed=1)
    played = episodes(env, lambda _: jnp.full(2, 0.5), 4000)
    code = played.observation @ scipy.linalg.hadamard(8) / 8
    hidden = code[..., :3].argmax(axis=-1)
    assert (code[..., 3:].argmax(axis=-1) == np.arange(4)).all()
    assert (code - code.round()).std() == pytest.approx(0.1, rel=0.02)
    is_right = (hidden < 2) & (played.action == env.combination[np.arange(4), hidden % 2])
    assert ((hidden[:, 1:] < 2) == is_right[:, :-1]).all()
    assert hidden[:, 1:][is_right[:, :-1]].mean() == pytest.approx(0.5, abs=0.03)
    assert ((played.reward == 1) == is_right * (np.arange(4) == 3)).all()
    assert not played.reward[hidden == 2].any()
    assert played.reward[(hidden < 2) & ~is_right].mean() == pytest.approx(0.05, abs=0.003)
    assert (played.terminated == (np.arange(4) == 3)).all()


def test_a_time_limit_is_no_termination():
    stays, moves = (episodes(Corridor(), lambda _, a=a: a, 1).take(0) for a in (0, 1))
    assert (stays.valid.sum(), stays.terminated.sum(), stays.reward.sum()) == (5, 0, -5)
    assert moves.valid.tolist() == [True, True, True, False, False]
    assert moves.terminated.tolist() == [False, False, True, False, False]
    assert moves.next_observation[:3, 0].tolist() == [1, 2, 3]


def test_a_demonstrator_strays_as_often_as_epsilon_says():
    behavior = hj.Demonstrator(lambda seen: jnp.array([1.0, 0.0]), epsilon=0.3)
    log = jax.jit(lambda: behavior.collect(Corridor(), jax.random.key(0), 0, 2000))()
    assert log.action[log.valid].mean() == pytest.approx(0.15, abs=0.015)


class Clock(NamedTuple):
    time: int


class Params(NamedTuple):
    max_steps_in_episode: int = 4


class OlderGymnax:
    """Its `done` is true at the time limit too. Action 1 ends an episode."""

    default_params = Params()

    def action_space(self, params):
        return SimpleNamespace(n=2)

    def reset_env(self, key, params):
        return jnp.zeros((2, 2)), Clock(0)

    def step_env(self, key, state, action, params):
        done = (action == 1) | (state.time + 1 >= params.max_steps_in_episode)
        return jnp.ones((2, 2)), Clock(state.time + 1), 1.0, done, {}


def test_the_gymnax_adapter_takes_the_time_limit_out_of_done():
    env = hj.StepEnvironment.from_gymnax(OlderGymnax())
    assert (env.spec.n_features, env.spec.n_actions, env.spec.horizon) == (4, 2, 4)
    waits, stops = (episodes(env, lambda _, a=a: a, 1) for a in (0, 1))
    assert (waits.valid.sum(), waits.terminated.sum()) == (4, 0)
    assert (stops.valid.sum(), stops.terminated.sum()) == (1, 1)


def test_gymnax_itself():
    gymnax = pytest.importorskip("gymnax", reason="gymnax would hold JAX back, so install it apart")
    env = hj.StepEnvironment.from_gymnax(*gymnax.make("MountainCar-v0"))
    idle, driven = (episodes(env, x, 1) for x in (lambda _: 1, lambda seen: 2 * (seen[1] > 0)))
    assert (idle.valid.sum(), idle.terminated.sum(), driven.terminated.sum()) == (200, 0, 1)


class Wide(Corridor):
    def reset(self, key):
        return jnp.zeros(2), jnp.int32(0)


class FiveParts(Corridor):
    def step(self, place, action, key):
        return *super().step(place, action, key), False


class NoExpert(Corridor):
    expert = hj.StepEnvironment.expert


@pytest.mark.parametrize(
    ("env", "behavior", "message"),
    [
        (Wide(), None, r"Wide.reset must give an observation of shape \[1\], not \[2\]"),
        (FiveParts(), None, r"step must return \(observation, state, reward, terminated\)"),
        (NoExpert(), hj.Demonstrator(), "has no expert of its own"),
        (Corridor(), hj.Demonstrator(lambda seen: 0.5), "an action as an integer, or 2 prob"),
        (Corridor(), hj.Boltzmann(1), "needs optimal action values"),
    ],
)
def test_mistakes_are_named(env, behavior, message):
    with pytest.raises((TypeError, ValueError), match=message):
        hj.run(env, Hasty(), behavior=behavior, n_offline=1)
