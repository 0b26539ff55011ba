"""The half of the conformance check that only traces: purity, shapes and types."""

import dataclasses
import re
from collections.abc import Callable, Hashable
from typing import Any, get_args

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import PRNGKeyArray

from hybrid_jax.core.behaviors import Boltzmann
from hybrid_jax.core.components import Component
from hybrid_jax.core.protocols import Environment, Oracle, Policy, Rule, State, Trajectory
from hybrid_jax.core.spec import LinearSpec, Spec, TabularSpec

KINDS = {"integers": jnp.integer, "floats": jnp.floating, "booleans": jnp.bool_}
EPISODES = 3
TRACING_ADVICE = (
    "Use jax.numpy on arrays, jnp.where in place of `if`, and hj.static() for fields that are sizes"
)


@dataclasses.dataclass(frozen=True)
class Method:
    """A method under test, which every message names."""

    owner: Component
    name: str

    def fault(self, problem: str) -> ValueError:
        return ValueError(f"{type(self.owner).__name__}.{self.name} {problem}")

    def require(self, holds: Any, problem: str) -> None:
        if not np.all(holds):
            raise self.fault(problem)

    def require_array(self, what: str, value: Any, shape: tuple[int, ...], kind: str) -> None:
        is_array = hasattr(value, "dtype")
        if not (is_array and value.shape == shape and jnp.issubdtype(value.dtype, KINDS[kind])):
            found = _describe(value) if is_array else type(value).__name__
            raise self.fault(f"must give {what} as {kind} of shape {list(shape)}, not {found}")

    def trace(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """The shapes of `function(*arguments)`, once it is known to be pure and to batch."""
        (first, shapes), (second, _) = (self._trace(function, arguments, "jit") for _ in range(2))
        self.require(
            _text(first) == _text(second) and all(map(_same_bits, first.consts, second.consts)),
            "is not pure: two calls on the same arguments differ. Take random numbers from the "
            "key or the draw, not from NumPy, and keep whatever changes in the oracle's state",
        )
        self._trace(jax.vmap(function, axis_size=2), jax.tree.map(_pair_like, arguments), "vmap")
        return shapes

    def _trace(self, function: Callable[..., Any], arguments: Any, transform: str) -> Any:
        try:
            # JAX remembers the functions that it has traced, so each trace needs a new one.
            return jax.make_jaxpr(lambda *given: function(*given), return_shape=True)(*arguments)
        except Exception as error:
            cause = f"{type(error).__name__}: {str(error).partition(chr(10))[0]}"
            advice = f". {TRACING_ADVICE}" if "trace" in str(error).lower() else ""
            raise self.fault(f"fails under {transform}{advice}. ({cause})") from error


def check_environment(env: Environment) -> Trajectory:
    """Check all that needs no policy, and return the shapes of one logged episode."""
    _check_fields(env)
    method = Method(env, "spec")
    method.require(isinstance(env.spec, Spec), "must be a property that gives a Spec")
    method.trace(_spec, env)

    key, method = _key(), Method(env, "instance")
    world = method.trace(lambda env, key: env.instance(key), env, key)
    method.require(isinstance(world, Environment), "must give an Environment")

    method = Method(env, "draw")
    draws = jax.tree.leaves(method.trace(lambda env, key: env.draw(key, EPISODES), world, key))
    method.require(
        draws and all(part.shape[:1] == (EPISODES,) for part in draws),
        f"must give arrays with the episodes along the first axis, but for {EPISODES} episodes "
        f"it gave {', '.join(map(_describe, draws)) or 'none'}",
    )

    method = Method(env, "follow")
    episode = method.trace(
        lambda env, behavior, key: env.follow(behavior, _one_draw(env, key), key),
        *(world, Boltzmann(0.0), key),
    )
    _check_trajectory(method, env.spec, episode)
    return episode


def check_oracle(env: Environment, oracle: Oracle, episode: Trajectory) -> None:
    """Check the oracle, and then the environment's methods that take one of its policies."""
    _check_fields(oracle)
    state = Method(oracle, "init").trace(lambda env, oracle: oracle.init(env.spec), env, oracle)

    def trace(method: Method, function: Callable[..., Any], *more: Any) -> Any:
        return method.trace(function, env, oracle, state, *more)

    # A stretch of log is longer than an episode, and `absorb` must not assume otherwise.
    stretch = jax.eval_shape(lambda part: jax.tree.map(_end_to_end, part), episode)
    for name, more in [("absorb", [stretch]), ("refresh", []), ("update", [episode])]:
        method = Method(oracle, name)
        _check_state(method, state, trace(method, _calling(name), *more))

    method = Method(oracle, "faults")
    faults = trace(method, _calling("faults"))
    method.require(isinstance(faults, dict), "must give a dict from messages to flags")
    for flag in faults.values():
        method.require_array("each flag", flag, (), "booleans")

    for rule in get_args(Rule):
        method = Method(oracle, "policy")
        _check_actions(method, env.spec, trace(method, _planning(rule)))
    method = Method(oracle, "explore")
    actions, after = trace(method, _explore, _key())
    _check_actions(method, env.spec, actions)
    _check_state(method, state, after)

    method = Method(env, "play")
    played = trace(method, _play, _key())
    is_pair = isinstance(played, tuple | list) and len(played) == 2
    method.require(is_pair, "must give a pair: the trajectory and the regret")
    _check_trajectory(method, env.spec, played[0])
    method.require_array("the regret", played[1], (), "floats")
    method = Method(env, "gap")
    method.require_array("the gap", trace(method, _gap), (), "floats")


def _spec(env: Environment) -> Spec:
    spec = env.spec
    for field in dataclasses.fields(spec):
        if field.metadata.get("static") and isinstance(getattr(spec, field.name), jax.Array):
            raise TypeError(f"the spec's {field.name} comes from a traced field")
    return spec


def _calling(name: str) -> Callable[..., Any]:
    return lambda env, oracle, *arguments: getattr(oracle, name)(env.spec, *arguments)


def _planning(rule: Rule) -> Callable[..., Any]:
    return lambda env, oracle, state: _actions(env.spec, oracle.policy(env.spec, state, rule))


def _explore(env: Environment, oracle: Oracle, state: State, key: PRNGKeyArray) -> Any:
    policy, state = oracle.explore(env.spec, state, "optimism", key)
    return _actions(env.spec, policy), state


def _play(env: Environment, oracle: Oracle, state: State, key: PRNGKeyArray) -> Any:
    world = env.instance(key)
    return world.play(oracle.policy(world.spec, state, "optimism"), _one_draw(world, key))


def _gap(env: Environment, oracle: Oracle, state: State) -> Any:
    return env.gap(oracle.policy(env.spec, state, "pessimism"))


def _actions(spec: Spec, policy: Policy) -> Any:
    """What a policy does, as an array, or None if it is not of the kind that the spec asks for."""
    if isinstance(spec, LinearSpec) and callable(policy):
        return policy(jnp.zeros((spec.n_features, 1 if spec.disjoint else spec.n_arms)))
    return policy if isinstance(spec, TabularSpec) and not callable(policy) else None


def _check_actions(method: Method, spec: Spec, actions: Any) -> None:
    if isinstance(spec, LinearSpec):
        method.require(actions is not None, "must give a function from features[d, arms] to an arm")
        method.require_array("a function that gives its arm", actions, (), "integers")
    elif isinstance(spec, TabularSpec):
        method.require(actions is not None, "must give a table actions[step, state]")
        shape = (spec.horizon if spec.discount is None else 1, spec.n_states)
        method.require_array("a table actions[step, state]", actions, shape, "integers")


def _check_trajectory(method: Method, spec: Spec, episode: Any) -> None:
    method.require(isinstance(episode, Trajectory), "must give its episode as an hj.Trajectory")
    steps = getattr(episode.valid, "shape", ())[:1] or (1,)
    kinds = {"action": "integers", "reward": "floats", "valid": "booleans"}
    if isinstance(spec, LinearSpec):
        steps = (1,)
        method.require_array("observation", episode.observation, (1, spec.n_features), "floats")
    elif isinstance(spec, TabularSpec):
        steps = (spec.horizon,)
        kinds |= dict.fromkeys(["observation", "stage", "next_observation"], "integers")
        kinds |= {"terminated": "booleans"}
    for name, kind in kinds.items():
        method.require_array(name, getattr(episode, name), steps, kind)


def _check_state(method: Method, before: State, after: State) -> None:
    wanted: object = jax.tree.structure(before)
    found: object = jax.tree.structure(after)
    method.require(
        found == wanted, f"must give a state with the structure of init's, {wanted}, not {found}"
    )
    pairs = zip(jax.tree.leaves_with_path(before), jax.tree.leaves(after), strict=True)
    for (path, old), new in pairs:
        method.require(
            _describe(new) == _describe(old),
            f"turns state{jax.tree_util.keystr(path)} from {_describe(old)} into "
            f"{_describe(new)}: a state must keep the shapes and types that init gave it",
        )


def _check_fields(component: Component) -> None:
    for field in dataclasses.fields(component):
        method, value = Method(component, field.name), getattr(component, field.name)
        if field.metadata.get("static"):
            advice = "is static, so it must be hashable: use a tuple, or drop hj.static()"
            method.require(isinstance(value, Hashable), advice)
        else:
            kinds = [np.asarray(leaf).dtype.kind for leaf in jax.tree.leaves(value)]
            advice = "is neither numbers nor arrays of them: mark it with hj.static()"
            method.require(set(kinds) <= set("biuf"), advice)


def _one_draw(env: Environment, key: PRNGKeyArray) -> Any:
    return jax.tree.map(lambda part: part[0], env.draw(key, 1))


def _key() -> jax.ShapeDtypeStruct:
    return jax.eval_shape(jax.random.key, 0)


def _pair_like(part: Any) -> jax.ShapeDtypeStruct:
    return jax.ShapeDtypeStruct((2, *np.shape(part)), jax.typeof(part).dtype)


def _end_to_end(part: jax.Array) -> jax.Array:
    return jnp.concatenate([part] * EPISODES)


def _text(program: Any) -> str:
    """A traced program, without the addresses of the functions that it holds."""
    return re.sub("0x[0-9a-fA-F]+", "", str(program))


def _same_bits(first: Any, second: Any) -> bool:
    return first is second or as_numbers(first).tobytes() == as_numbers(second).tobytes()


def as_numbers(array: Any) -> np.ndarray:
    """An array in NumPy, be it of numbers or of random keys."""
    is_key = jnp.issubdtype(array.dtype, jax.dtypes.prng_key)
    return np.asarray(jax.random.key_data(array) if is_key else array)


def _describe(array: Any) -> str:
    return f"{array.dtype}{list(array.shape)}"
