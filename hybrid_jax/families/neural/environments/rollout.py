"""Episodes from an environment's `reset` and `step`."""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Bool, Float, Int, PRNGKeyArray

from hybrid_jax.core.trajectory import Trajectory
from hybrid_jax.families.neural.sizes import VectorSizes
from hybrid_jax.maths import threefry
from hybrid_jax.maths.arrays import Array
from hybrid_jax.maths.sampling import choose

Observation = Float[Array, "d"]
#: From an observation to an action, or to probabilities of the actions.
Actor = Callable[[Observation], Array]


class Dynamics(Protocol):
    @property
    def spec(self) -> VectorSizes: ...

    def reset(self, key: PRNGKeyArray) -> tuple[Observation, Any]: ...

    def step(self, state: Any, action: Int[Array, ""], key: PRNGKeyArray) -> tuple: ...


class Moment(NamedTuple):
    """An episode just after a step."""

    observation: Observation
    state: Any
    action: Int[Array, ""]
    reward: Float[Array, ""]
    terminated: Bool[Array, ""]


def rollout(env: Dynamics, actor: Actor, key: PRNGKeyArray) -> Trajectory:
    """One episode, padded to the horizon with steps that earn nothing."""
    first, keys = _begin(env, key)

    def step(now: Moment, keys: PRNGKeyArray) -> tuple[Moment, tuple]:
        after = _advance(env, actor, now, keys)
        return after, (after._replace(state=None), ~now.terminated)

    seen, valid = lax.scan(step, first, keys)[1]
    return Trajectory(
        observation=jnp.concatenate([first.observation[None], seen.observation[:-1]]),
        action=seen.action,
        reward=seen.reward,
        valid=valid,
        stage=jnp.arange(len(valid), dtype="int32"),
        next_observation=seen.observation,
        terminated=seen.terminated & valid,
    )


def episode_return(env: Dynamics, actor: Actor, key: PRNGKeyArray) -> Float[Array, ""]:
    """The sum of `rollout`'s rewards. A batch of these stops when its last episode does."""
    first, keys = _begin(env, key)

    def step(carry: tuple[Array, Moment, Array]) -> tuple[Array, Moment, Array]:
        number, now, total = carry
        after = _step(env, actor, now, keys[number])
        return number + 1, after, total + after.reward

    def goes_on(carry: tuple[Array, Moment, Array]) -> Bool[Array, ""]:
        return (carry[0] < len(keys)) & ~carry[1].terminated

    return lax.while_loop(goes_on, step, (jnp.int32(0), first, first.reward))[2]


def as_probabilities(answer: Array, n_actions: int) -> Float[Array, "actions"]:
    """What a policy gave, be it an action or probabilities."""
    answer = _answer(answer, n_actions)
    return answer if answer.shape else (answer == jnp.arange(n_actions)).astype(float)


def _begin(env: Dynamics, key: PRNGKeyArray) -> tuple[Moment, PRNGKeyArray]:
    """The first moment, and two keys for each step: the policy's and the environment's."""
    keys = threefry.split(key, (env.spec.horizon + 1, 2))
    observation, state = _unpacked(env, "reset", env.reset(keys[0, 0]), "observation, state")
    observation = _checked(env, "reset", "an observation", observation, (env.spec.n_features,))
    return Moment(observation, state, jnp.int32(0), jnp.zeros(()), jnp.array(False)), keys[1:]


def _advance(env: Dynamics, actor: Actor, now: Moment, keys: PRNGKeyArray) -> Moment:
    return lax.cond(
        now.terminated,
        lambda: now._replace(action=jnp.int32(0), reward=jnp.zeros(())),
        lambda: _step(env, actor, now, keys),
    )


def _step(env: Dynamics, actor: Actor, now: Moment, keys: PRNGKeyArray) -> Moment:
    action, n_actions = _action(env, actor(now.observation), keys[0]), env.spec.n_actions
    parts = env.step(now.state, action, keys[1])
    seen, state, reward, terminated = _unpacked(
        env, "step", parts, "observation, state, reward, terminated"
    )
    _check_state(env, now.state, state)
    seen = _checked(env, "step", "an observation", seen, (env.spec.n_features,))
    # An action that does not exist, as from NaN scores, must not pass for one that does.
    reward = _checked(env, "step", "a reward", reward, ())
    reward = jnp.where((action >= 0) & (action < n_actions), reward, jnp.nan)
    terminated = _checked(env, "step", "a terminated flag", terminated, ()) != 0
    state = jax.tree.map(_like, now.state, state)
    return Moment(seen, state, action, reward, terminated)


def _action(env: Dynamics, answer: Array, key: PRNGKeyArray) -> Int[Array, ""]:
    answer = _answer(answer, env.spec.n_actions)
    return choose(answer, key).astype("int32") if answer.shape else answer


def _answer(answer: Array, n_actions: int) -> Array:
    if (answer := jnp.asarray(answer)).shape == (n_actions,):
        return answer.astype(float)
    if answer.shape or jnp.issubdtype(answer.dtype, jnp.floating):
        raise TypeError(
            f"a policy must give an action as an integer, or {n_actions} probabilities, not "
            f"{answer.dtype}{list(answer.shape)}"
        )
    return answer.astype("int32")


def _unpacked(env: Dynamics, method: str, parts: Any, names: str) -> tuple:
    if not isinstance(parts, tuple | list) or len(parts) != names.count(",") + 1:
        raise TypeError(f"{type(env).__name__}.{method} must return ({names})")
    return tuple(parts)


def _checked(env: Dynamics, method: str, what: str, value: Array, shape: tuple[int, ...]) -> Array:
    if (value := jnp.asarray(value, float)).shape != shape:
        raise ValueError(
            f"{type(env).__name__}.{method} must give {what} of shape {list(shape)}, not "
            f"{list(value.shape)}"
        )
    return value


def _check_state(env: Dynamics, before: Any, after: Any) -> None:
    def layout(state: Any) -> Any:
        return jax.tree.map(lambda x: f"{_kind(x)}{list(jnp.shape(x))}", state)

    if layout(before) != layout(after):
        raise ValueError(
            f"{type(env).__name__}.step turns the state from {layout(before)} into "
            f"{layout(after)}: it must keep the shapes and types that reset gave it"
        )


def _kind(part: Array) -> str:
    return str(jax.typeof(part).dtype).rstrip("0123456789")


def _like(old: Array, new: Array) -> Array:
    """Under float64, code that was written for float32 often mixes the two."""
    wanted = jax.typeof(old).dtype
    return new if jax.typeof(new).dtype == wanted else jnp.asarray(new, wanted)
