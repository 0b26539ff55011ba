"""Mountain Car: continuous dynamics, seen through a grid."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Float, Int, PRNGKeyArray

from hybrid_jax.core.behaviors import Behavior
from hybrid_jax.core.components import static
from hybrid_jax.core.environment import GAP_DRAWS, Environment
from hybrid_jax.core.trajectory import Trajectory
from hybrid_jax.families.tabular.spec import TabularSpec
from hybrid_jax.maths import threefry
from hybrid_jax.maths.arrays import Array, lookup, materialise
from hybrid_jax.maths.sampling import is_distribution, pick, thresholds
from hybrid_jax.support import checks

LEFT_WALL, RIGHT_WALL, FLAG = -1.2, 0.6, 0.5
MAX_SPEED, FORCE, GRAVITY = 0.07, 0.001, 0.0025
FIXED_START, START_RANGE = -0.47260767, (-0.6, -0.4)

BINS = 30
GOAL = BINS * BINS
N_STATES, N_ACTIONS, HORIZON, DISCOUNT = GOAL + 1, 3, 200, 0.99

# With a random start, the gap is the fraction of so many evenly spaced starts that fail.
GAP_STARTS = 100
# XLA runs a loop body of up to eight kernels with the least overhead.
UNROLLED_STEPS = 4


class MountainCar(Environment[TabularSpec, Float[Array, "*episodes"]]):
    """Gymnasium's MountainCar-v0 as the paper plays it, with 901 states and 3 actions.

    State `30 * position_bin + velocity_bin` is a cell of the grid, and state 900 is the goal.
    Acting there earns 1 and ends the episode, which otherwise ends after 200 steps. That last step
    is recorded as a step back to the start, so a discounted plan sees a task that repeats.
    V* is 1, and a policy's value is whether it earns the reward.

    Args:
        random_start: Start anywhere in [−0.6, −0.4], as Gymnasium does, not at the paper's point.
        max_successors: The next states that oracles keep room for, for each state. None has
            more than 7. A run that meets more than fit raises an error.

    >>> MountainCar().spec.n_states
    901
    """

    random_start: bool = static(default=False)
    max_successors: int = static(default=8)

    has_action_values = False

    def __post_init__(self) -> None:
        self._set(
            random_start=checks.flag("random_start", self.random_start),
            max_successors=checks.integer("max_successors", self.max_successors, 1, N_STATES),
        )

    @property
    def spec(self) -> TabularSpec:
        rewards = np.zeros((1, N_STATES, N_ACTIONS))
        rewards[:, GOAL] = 1
        return TabularSpec(
            N_STATES,
            N_ACTIONS,
            HORIZON,
            rewards=rewards,
            stationary=True,
            discount=DISCOUNT,
            max_successors=self.max_successors,
        )

    def draw(self, key: PRNGKeyArray, episodes: int) -> Float[Array, "episodes"]:
        if self.random_start:
            return threefry.uniform(key, (episodes,), float, *START_RANGE)
        return jnp.full(episodes, FIXED_START, float)

    def play(
        self, policy: Int[Array, "1 states"], draw: Float[Array, ""]
    ) -> tuple[Trajectory, Float[Array, ""]]:
        actions = materialise(policy)[0]
        trajectory = _rollout(lambda _, state: lookup(actions, state), draw)
        in_range = ((actions >= 0) & (actions < N_ACTIONS)).all()
        return trajectory, jnp.where(in_range, 1 - trajectory.reward.sum(), jnp.nan)

    def play_stochastic(
        self, policy: Float[Array, "1 states actions"], draw: Float[Array, ""], key: PRNGKeyArray
    ) -> tuple[Trajectory, Float[Array, ""]]:
        trajectory = _sampled_rollout(policy[0], draw, key)
        is_sound = is_distribution(policy).all()
        return trajectory, jnp.where(is_sound, 1 - trajectory.reward.sum(), jnp.nan)

    def follow(self, behavior: Behavior, draw: Float[Array, ""], key: PRNGKeyArray) -> Trajectory:
        return _sampled_rollout(behavior.probabilities(jnp.zeros((N_STATES, N_ACTIONS))), draw, key)

    def stochastic_gap(self, policy: Float[Array, "1 states actions"]) -> Float[Array, ""]:
        starts = self.draw(key := jax.random.key(0), GAP_DRAWS)
        keys = threefry.split(key, GAP_DRAWS)
        return jax.vmap(lambda *own: self.play_stochastic(policy, *own)[1])(starts, keys).mean()

    def gap(self, policy: Int[Array, "1 states"]) -> Float[Array, ""]:
        if not self.random_start:
            return self.play(policy, jnp.array(FIXED_START, float))[1]
        midpoints = jnp.linspace(*START_RANGE, 2 * GAP_STARTS + 1)[1::2]
        return jax.vmap(lambda start: self.play(policy, start)[1])(midpoints).mean()


def drive(position: Array, velocity: Array, action: Array) -> tuple[Array, Array]:
    """One step of the dynamics. Actions 0, 1 and 2 push left, coast and push right."""
    acceleration = FORCE * (action - 1) - GRAVITY * jnp.cos(3 * position)
    velocity = jnp.clip(velocity + acceleration, -MAX_SPEED, MAX_SPEED)
    position = jnp.clip(position + velocity, LEFT_WALL, RIGHT_WALL)
    return position, jnp.where((position <= LEFT_WALL) & (velocity < 0), 0, velocity)


def observe(position: Array, velocity: Array) -> Int[Array, "..."]:
    """The state that the agent sees."""
    place = jnp.floor((position - LEFT_WALL) * (BINS / (FLAG - LEFT_WALL)))
    # Rest lies on the edge of two bins. Counting from there leaves nothing to rounding.
    speed = jnp.floor(velocity * (BINS / (2 * MAX_SPEED))) + BINS // 2
    cell = BINS * jnp.clip(place, 0, BINS - 1) + jnp.clip(speed, 0, BINS - 1)
    return jnp.where(position >= FLAG, GOAL, cell).astype("int32")


def _sampled_rollout(
    policy: Float[Array, "states actions"], start: Float[Array, ""], key: PRNGKeyArray
) -> Trajectory:
    table, uniform = thresholds(policy), threefry.uniform(key, (HORIZON,))
    return _rollout(lambda step, state: pick(lookup(table, state), uniform[step]), start)


def _rollout(act: Callable[[Array, Array], Array], start: Float[Array, ""]) -> Trajectory:
    # Each array that a step makes costs a kernel call, which takes longer than its arithmetic.
    # So steps make one number alone, position + i·velocity, and what the car saw and did is worked
    # out for all of them at once.
    def step(car: Array, number: Array) -> tuple[Array, Array]:
        action = act(number, observe(car.real, car.imag))
        car = materialise(lax.complex(*drive(car.real, car.imag, action)))
        return car, car

    stages, first = jnp.arange(HORIZON, dtype="int32"), lax.complex(start, 0 * start)
    cars = lax.scan(step, first, stages, unroll=UNROLLED_STEPS)[1]
    following = materialise(observe(cars.real, cars.imag))
    states = materialise(jnp.append(observe(first.real, first.imag), following[:-1]))
    actions = materialise(jax.vmap(act)(stages, states))
    arrival = jnp.where(states == GOAL, stages, HORIZON).min()
    return Trajectory(
        observation=states,
        action=actions,
        reward=(stages == arrival).astype(float),
        valid=stages <= arrival,
        stage=stages,
        next_observation=jnp.where(stages == arrival, states[0], following),
        terminated=jnp.zeros(HORIZON, bool),
    )
