"""The half of the conformance check that only traces: purity, shapes and types."""

import dataclasses
from collections.abc import Callable
from typing import get_args

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import PRNGKeyArray

from hybrid_jax.core import algorithm
from hybrid_jax.core.behaviors import Boltzmann
from hybrid_jax.core.calls import defines
from hybrid_jax.core.components import overrides
from hybrid_jax.core.environment import Environment
from hybrid_jax.core.oracle import Oracle, checked_bounds
from hybrid_jax.core.policies import Bounds, Policy, Rule
from hybrid_jax.core.spec import Spec, StateT
from hybrid_jax.core.trajectory import Trajectory
from hybrid_jax.maths.arrays import Array
from hybrid_jax.runner.conformance.method import Method, layout_of

EPISODES = 3


def check_environment(env: Environment) -> Trajectory:
    """Check all that needs no policy, and return the shapes of one logged episode."""
    method = Method(env, "spec")
    method.require(isinstance(env.spec, Spec), "must be a property that gives a Spec")
    method.trace(_spec, env)

    key, method = _key(), Method(env, "instance")
    environment = method.trace(lambda env, key: env.instance(key), env, key)
    method.require(isinstance(environment, Environment), "must give an Environment")

    if overrides(env := env.instance(jax.random.key(0)), Environment, "at"):
        method = Method(env, "at")
        environment = method.trace(lambda env, episode: env.at(episode), environment, np.int32(0))
        method.require(isinstance(environment, Environment), "must give an Environment")
        method.require(
            method.trace(_spec, environment).outline == env.spec.outline,
            f"must give an environment of the same kind and sizes, {env.spec}",
        )

    method = Method(env, "draw")
    draws = jax.tree.leaves(
        method.trace(lambda env, key: env.draw(key, EPISODES), environment, key)
    )
    method.require(
        draws and all(part.shape[:1] == (EPISODES,) for part in draws),
        f"must give arrays with the episodes along the first axis, but for {EPISODES} episodes "
        f"it gave {', '.join(map(layout_of, draws)) or 'none'}",
    )

    method = Method(env, "follow")
    episode = method.trace(
        lambda env, behavior, key: env.follow(behavior, _one_draw(env, key), key),
        *(environment, Boltzmann(0.0), key),
    )
    _check_trajectory(method, env.spec, episode)
    return episode


def check_oracle(env: Environment, oracle: Oracle, episode: Trajectory) -> None:
    """Check the oracle, and then one environment's methods that take one of its policies."""
    state = Method(oracle, "init").trace(lambda env, oracle: oracle.init(env.spec), env, oracle)

    def trace(method: Method, function: Callable[..., Array], *more: object) -> Array:
        return method.trace(function, env, oracle, state, *more)

    # A stretch of log is longer than an episode, and `absorb` must not assume otherwise.
    stretch = jax.eval_shape(lambda part: jax.tree.map(_end_to_end, part), episode)
    for name, more in [
        ("absorb", [stretch]),
        ("start", [_key()]),
        ("refresh", []),
        ("update", [episode]),
    ]:
        method = Method(oracle, name)
        _check_state(method, state, trace(method, _calling(name), *more))

    method = Method(oracle, "faults")
    faults = trace(method, _calling("faults"))
    method.require(isinstance(faults, dict), "must give a dict from messages to flags")
    for flag in faults.values():
        method.require_array("each flag", flag, (), "booleans")

    if defines(oracle, env.spec, "bounds"):
        method = Method(oracle, "bounds")
        _check_bounds(method, env.spec, trace(method, _bounds))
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
    for name, value in trace(method, algorithm.measure_final_policy, _key()).items():
        method.require_array(f"the {name}", value, (), "floats")


def _spec(env: Environment) -> Spec:
    spec = env.spec
    for field in dataclasses.fields(spec):
        if field.metadata.get("static") and isinstance(getattr(spec, field.name), jax.Array):
            raise TypeError(f"the spec's {field.name} comes from a traced field")
    return spec


def _calling(name: str) -> Callable[..., Array]:
    return lambda env, oracle, *arguments: getattr(oracle, name)(env.spec, *arguments)


def _planning(rule: Rule) -> Callable[..., Array]:
    return lambda env, oracle, state: _actions(env.spec, oracle.policy(env.spec, state, rule))


def _explore(env: Environment, oracle: Oracle, state: StateT, key: PRNGKeyArray) -> Array:
    policy, state = oracle.explore(env.spec, state, "optimism", key)
    return _actions(env.spec, policy), state


def _play(env: Environment, oracle: Oracle, state: StateT, key: PRNGKeyArray) -> Array:
    policy, _ = oracle.explore(env.spec, state, "optimism", key)
    return algorithm.play(env, policy, _one_draw(env, key), key)


def _bounds(env: Environment, oracle: Oracle, state: StateT) -> Bounds:
    return checked_bounds(oracle, env.spec, state, env.spec.blank_context())


def _actions(spec: Spec, policy: Policy) -> Array:
    """What a policy does, as an array, or None if it is not of the kind that the spec asks for."""
    actions = spec.apply_policy(policy, spec.blank_context()) if spec.action_layout() else None
    return None if callable(actions) else actions


def _check_actions(method: Method, spec: Spec, actions: Array) -> None:
    if (wanted := spec.action_layout()) is None:
        return
    what, (shape, kind) = wanted
    method.require(actions is not None, f"must give {what}")
    has_extra_axis = getattr(actions, "ndim", 0) == len(shape) + 1
    if has_extra_axis and jnp.issubdtype(actions.dtype, jnp.floating):
        what = f"{what}, or else probabilities"
        shape = (*shape, spec.count_actions() or 0)
        kind = "floats"
    method.require_array(what, actions, shape, kind)


def _check_bounds(method: Method, spec: Spec, bounds: Bounds) -> None:
    if (wanted := spec.action_layout()) is not None:
        shape = (*wanted[1].shape, spec.count_actions() or 0)
        for name in ("estimate", "lower", "upper"):
            method.require_array(name, getattr(bounds, name), shape, "floats")


def _check_trajectory(method: Method, spec: Spec, episode: Trajectory) -> None:
    method.require(isinstance(episode, Trajectory), "must give its episode as an hj.Trajectory")
    steps = getattr(episode.valid, "shape", ())[:1] or (1,)
    kinds = {"action": "integers", "reward": "floats", "valid": "booleans"}
    layout = {name: (steps, kind) for name, kind in kinds.items()} | spec.trajectory_layout()
    for name, (shape, kind) in layout.items():
        method.require_array(name, getattr(episode, name), shape, kind)


def _check_state(method: Method, before: StateT, after: StateT) -> None:
    wanted: object = jax.tree.structure(before)
    found: object = jax.tree.structure(after)
    method.require(
        found == wanted, f"must give a state with the structure of init's, {wanted}, not {found}"
    )
    pairs = zip(jax.tree.leaves_with_path(before), jax.tree.leaves(after), strict=True)
    for (path, old), new in pairs:
        method.require(
            layout_of(new) == layout_of(old),
            f"turns state{jax.tree_util.keystr(path)} from {layout_of(old)} into "
            f"{layout_of(new)}: a state must keep the shapes and types that init gave it",
        )


def _one_draw(env: Environment, key: PRNGKeyArray) -> Array:
    return jax.tree.map(lambda part: part[0], env.draw(key, 1))


def _key() -> jax.ShapeDtypeStruct:
    return jax.eval_shape(jax.random.key, 0)


def _end_to_end(part: jax.Array) -> jax.Array:
    return jnp.concatenate([part] * EPISODES)
