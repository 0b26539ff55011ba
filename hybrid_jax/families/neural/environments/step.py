"""An environment that is written as `reset` and `step`, and the adapter for gymnax."""

from abc import abstractmethod
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
from jaxtyping import Bool, Float, Int, PRNGKeyArray, UInt32

from hybrid_jax.core.behaviors import Behavior
from hybrid_jax.core.components import static
from hybrid_jax.core.environment import Environment, MeasureNames, Measures
from hybrid_jax.core.trajectory import Trajectory
from hybrid_jax.families.neural.environments.rollout import (
    Actor,
    Observation,
    episode_return,
    rollout,
)
from hybrid_jax.families.neural.spec import VectorSpec
from hybrid_jax.maths import threefry
from hybrid_jax.maths.arrays import Array
from hybrid_jax.support import checks

#: The data of an episode's key.
Draw = UInt32[Array, "*episodes words"]
Step = tuple[Observation, Any, Float[Array, ""], Bool[Array, ""]]


class StepEnvironment(Environment[VectorSpec, Draw]):
    """An environment with vector observations and numbered actions.

    A subclass is a frozen dataclass and a pytree. It needs `spec`, `reset` and `step`, as pure JAX
    functions for one episode. A run records the final policy's `value`, and the online `reward`
    and `steps`. If `optimal_value` gives V*, it records `regret` and `gap` too, as V* less those
    returns.

    >>> import hybrid_jax as hj
    >>> class Corridor(StepEnvironment):
    ...     @property
    ...     def spec(self):
    ...         return hj.VectorSpec(n_features=1, n_actions=2, horizon=5)
    ...
    ...     def reset(self, key):
    ...         return jnp.zeros(1), jnp.zeros(1)
    ...
    ...     def step(self, place, action, key):
    ...         place = place + action
    ...         return place, place, -1.0, place[0] >= 3
    >>> Corridor().value(lambda observation: 1, jax.random.key(0)).item()
    -3.0
    """

    has_action_values = False
    #: How many episodes a policy's `value` is the mean of.
    evaluation_episodes: ClassVar[int] = 32

    @abstractmethod
    def reset(self, key: PRNGKeyArray) -> tuple[Observation, Any]:
        """The first observation, and the state: any pytree, which no oracle sees."""

    @abstractmethod
    def step(self, state: Any, action: Int[Array, ""], key: PRNGKeyArray) -> Step:
        """The next observation and state, the reward, and whether the episode has terminated.

        Leave the time limit out of that: the spec's horizon truncates an episode.
        """

    @property
    def optimal_value(self) -> float | None:
        """V*, if it is known."""
        return None

    def expert(self, observation: Observation) -> Array:
        """A good action, or probabilities of the actions. Define it for `Demonstrator()`."""
        raise TypeError(
            f"{type(self).__name__} has no expert of its own: pass Demonstrator(policy), or define "
            "its `expert`"
        )

    @staticmethod
    def from_gymnax(env: Any, params: Any = None) -> "StepEnvironment":
        """A gymnax environment with discrete actions. Its observations are flattened.

        Args:
            env: From `gymnax.make`.
            params: By default its own. Their `max_steps_in_episode` is the horizon.
        """
        if not all(hasattr(env, name) for name in ("reset_env", "step_env", "action_space")):
            raise TypeError(f"env must be a gymnax environment, not {checks.kind_of(env)}")
        params = env.default_params if params is None else params
        if not hasattr(actions := env.action_space(params), "n"):
            raise TypeError(f"env must have Discrete actions, not {type(actions).__name__}")
        seen = jax.eval_shape(lambda: _flat(env.reset_env(jax.random.key(0), params)[0]))
        return Gymnax(env, params, VectorSpec(seen.size, actions.n, params.max_steps_in_episode))

    def value(self, policy: Actor, key: PRNGKeyArray) -> Float[Array, ""]:
        """A policy's mean return over `evaluation_episodes`."""
        keys = threefry.split(key, self.evaluation_episodes)
        return jax.vmap(lambda key: episode_return(self, policy, key))(keys).mean()

    def draw(self, key: PRNGKeyArray, episodes: int) -> Draw:
        return jax.random.key_data(threefry.split(key, episodes))

    def play(self, policy: Actor, draw: Draw) -> tuple[Trajectory, Float[Array, ""]]:
        """Where V* is unknown, the regret is counted from 0."""
        episode = rollout(self, policy, jax.random.wrap_key_data(draw, impl=threefry.NAME))
        return episode, self._shortfall(episode.reward.sum())

    def play_stochastic(
        self, policy: Actor, draw: Draw, key: PRNGKeyArray
    ) -> tuple[Trajectory, Float[Array, ""]]:
        return self.play(policy, draw)

    def follow(self, behavior: Behavior, draw: Draw, key: PRNGKeyArray) -> Trajectory:
        probabilities = behavior.probabilities(jnp.zeros(self.spec.n_actions))
        return self.play(lambda observation: probabilities, draw)[0]

    def gap(self, policy: Actor) -> Float[Array, ""]:
        return self._shortfall(self.value(policy, jax.random.key(0)))

    def stochastic_gap(self, policy: Actor) -> Float[Array, ""]:
        return self.gap(policy)

    @property
    def result_names(self) -> MeasureNames:
        if self.optimal_value is None:
            return MeasureNames(("reward", "steps"), ("value",))
        return MeasureNames(("regret", "reward", "steps"), ("gap", "value"))

    def measure_episode(self, episode: Trajectory, regret: Float[Array, ""]) -> Measures:
        steps = episode.valid.sum(dtype=float)
        return self._known({"regret": regret, "reward": episode.reward.sum(), "steps": steps})

    def measure_policy(self, policy: Actor, key: PRNGKeyArray) -> Measures:
        value = self.value(policy, key)
        return self._known({"gap": self._shortfall(value), "value": value})

    def _shortfall(self, earned: Float[Array, ""]) -> Float[Array, ""]:
        return -earned if self.optimal_value is None else self.optimal_value - earned

    def _known(self, numbers: Measures) -> Measures:
        return {name: x for name, x in numbers.items() if name in self.result_names.all}


class Gymnax(StepEnvironment):
    """It calls `reset_env` and `step_env`, which neither start the next episode nor hide the last
    observation of this one."""

    env: Any = static()
    params: Any
    sizes: VectorSpec

    def __repr__(self) -> str:
        return f"Gymnax({type(self.env).__name__})"

    @property
    def spec(self) -> VectorSpec:
        return self.sizes

    def reset(self, key: PRNGKeyArray) -> tuple[Observation, Any]:
        observation, state = self.env.reset_env(key, self.params)
        return _flat(observation), state

    def step(self, state: Any, action: Int[Array, ""], key: PRNGKeyArray) -> Step:
        observation, state, reward, done, _ = self.env.step_env(key, state, action, self.params)
        if not hasattr(self.env, "is_truncated"):  # an older gymnax, whose `done` is either
            done = done & (state.time < self.sizes.horizon)
        return _flat(observation), state, jnp.reshape(reward, ()), jnp.reshape(done, ())


def _flat(observation: Any) -> Observation:
    return jnp.concatenate([jnp.ravel(x).astype(float) for x in jax.tree.leaves(observation)])
