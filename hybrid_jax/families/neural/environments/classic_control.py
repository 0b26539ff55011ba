"""Gymnasium's Mountain Car and CartPole, with their true states as observations."""

import math
from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Bool, Float, Int, PRNGKeyArray

from hybrid_jax.core.components import static
from hybrid_jax.families.neural.environments.step import Step, StepEnvironment
from hybrid_jax.families.neural.spec import VectorSpec
from hybrid_jax.families.tabular.environments.mountain_car import FLAG, START_RANGE, drive
from hybrid_jax.maths import threefry
from hybrid_jax.maths.arrays import Array
from hybrid_jax.support import checks

Physical = Float[Array, "d"]

GRAVITY, CART_MASS, POLE_MASS, HALF_LENGTH, PUSH, SECONDS = 9.8, 1.0, 0.1, 0.5, 10.0, 0.02
TRACK_END, FALLEN_ANGLE = 2.4, math.radians(12)


class ControlTask(NamedTuple):
    """`low` and `high` bound the first state, and every step earns `reward`."""

    n_actions: int
    horizon: int
    low: tuple[float, ...]
    high: tuple[float, ...]
    reward: float
    transition: Callable[[Physical, Int[Array, ""]], tuple[Physical, Bool[Array, ""]]]
    expert: Callable[[Physical], Int[Array, ""]]


def _step_car(state: Physical, action: Int[Array, ""]) -> tuple[Physical, Bool[Array, ""]]:
    position, velocity = drive(state[0], state[1], action)
    return jnp.stack([position, velocity]), (position >= FLAG) & (velocity >= 0)


def _push_with_the_car(state: Physical) -> Int[Array, ""]:
    return jnp.where(state[1] > 0, 2, 0)


def _step_cart(state: Physical, action: Int[Array, ""]) -> tuple[Physical, Bool[Array, ""]]:
    """One Euler step of the equations of Barto, Sutton and Anderson (1983), with no friction."""
    _, velocity, angle, spin = state
    mass, moment = CART_MASS + POLE_MASS, POLE_MASS * HALF_LENGTH
    sine, cosine = jnp.sin(angle), jnp.cos(angle)
    thrust = (PUSH * (2 * action - 1) + moment * spin**2 * sine) / mass
    inertia = HALF_LENGTH * (4 / 3 - POLE_MASS * cosine**2 / mass)
    turning = (GRAVITY * sine - cosine * thrust) / inertia
    rates = jnp.stack([velocity, thrust - moment * turning * cosine / mass, spin, turning])
    state = state + SECONDS * rates
    return state, (abs(state[0]) > TRACK_END) | (abs(state[2]) > FALLEN_ANGLE)


def _push_under_the_pole(state: Physical) -> Int[Array, ""]:
    position, velocity, angle, spin = state
    return jnp.where(0.05 * position + 0.1 * velocity + angle + 0.3 * spin > 0, 1, 0)


TASKS = {
    "MountainCar-v0": ControlTask(
        3, 200, (START_RANGE[0], 0), (START_RANGE[1], 0), -1, _step_car, _push_with_the_car
    ),
    "CartPole-v1": ControlTask(
        2, 500, (-0.05,) * 4, (0.05,) * 4, 1, _step_cart, _push_under_the_pole
    ),
}


class ClassicControl(StepEnvironment):
    """One of Gymnasium's tasks, step for step. The state is the observation.

    Mountain Car's expert pushes the way that the car moves, and CartPole's keeps the pole up.

    Args:
        task: "MountainCar-v0" or "CartPole-v1".

    >>> ClassicControl("CartPole-v1").spec
    VectorSpec(n_features=4, n_actions=2, horizon=500)
    """

    task: str = static()

    def __post_init__(self) -> None:
        self._set(task=checks.choice("task", self.task, TASKS))

    @property
    def spec(self) -> VectorSpec:
        task = TASKS[self.task]
        return VectorSpec(len(task.low), task.n_actions, task.horizon)

    def reset(self, key: PRNGKeyArray) -> tuple[Physical, Physical]:
        low, high = (jnp.array(end, float) for end in TASKS[self.task][2:4])
        state = threefry.uniform(key, low.shape, float, low, high)
        return state, state

    def step(self, state: Physical, action: Int[Array, ""], key: PRNGKeyArray) -> Step:
        state, terminated = TASKS[self.task].transition(jnp.asarray(state), action)
        return state, state, jnp.array(TASKS[self.task].reward, float), terminated

    def expert(self, observation: Physical) -> Int[Array, ""]:
        return TASKS[self.task].expert(observation)
