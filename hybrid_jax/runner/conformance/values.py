"""The half of the conformance check that plays: a short log, some episodes, and their values."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float, PRNGKeyArray

from hybrid_jax.core import algorithm as loop
from hybrid_jax.core.protocols import Behavior, Environment, Oracle, State, Trajectory
from hybrid_jax.core.spec import LinearSpec, Spec, TabularSpec
from hybrid_jax.maths.arrays import Array
from hybrid_jax.runner.conformance.traces import Method, as_numbers

EPISODES = 200
# Values may be off by this share of the rewards' size.
ROUNDING = 1e-4
# Mean regret may miss the gap by so many standard errors, plus a share of the rewards' size
# for losses too rare to have been drawn.
STANDARD_ERRORS, RARE_LOSSES = 6, 0.02

# These programs run for milliseconds, so optimising them would be most of the wait.
_quick_jit = functools.partial(jax.jit, compiler_options={"xla_backend_optimization_level": 0})


class AvoidFirst(Behavior):
    """Uniform over all actions but the first, so that a log shows whether it was obeyed."""

    def probabilities(self, action_values: Float[Array, "*places actions"]) -> Array:
        n_actions = action_values.shape[-1]
        weights = jnp.arange(n_actions) >= min(n_actions - 1, 1)
        return jnp.broadcast_to(weights / weights.sum(), action_values.shape)


def check_values(env: Environment, oracle: Oracle) -> None:
    key = jax.random.key(0)
    env, log = _collect(env, key)
    log, spec, method = jax.device_get(log), env.spec, Method(env, "follow")
    _check_steps(method, spec, log)
    method.require(
        _n_actions(spec) in (None, 1) or log.action[log.valid].all(),
        "takes actions of probability 0: draw them from behavior.probabilities(action_values)",
    )

    fresh, blank = _start(env, oracle)
    learned = _learn(env, oracle, fresh, log)
    _check_state(Method(oracle, "absorb"), learned, _faults(env, oracle, learned))
    padding = log._replace(valid=np.zeros_like(log.valid), reward=log.reward + 1)
    _check_same(Method(oracle, "absorb"), blank, _learn(env, oracle, fresh, padding))

    for state, when in [(fresh, "with no data"), (learned, "after a log")]:
        played, regrets, gap, final_gap, choices = jax.device_get(_play(env, oracle, state, key))
        for name, actions in choices.items():
            Method(oracle, name).require(
                _within(actions, _n_actions(spec)), f"picks an action that does not exist, {when}"
            )
        _check_steps(Method(env, "play"), spec, played)
        size = max(abs(each.reward[each.valid]).max() for each in (log, played))
        _check_losses(env, regrets, gap, final_gap, size)

    shortest = jax.tree.map(lambda part: part[log.valid.sum(axis=1).argmin()], log)
    updated = _update(env, oracle, learned, shortest)
    _check_state(Method(oracle, "update"), updated, _faults(env, oracle, updated))
    repadded = _repad(spec, shortest)
    _check_same(Method(oracle, "update"), updated, _update(env, oracle, learned, repadded))


@_quick_jit
def _collect(env: Environment, key: PRNGKeyArray) -> tuple[Environment, Trajectory]:
    world = env.instance(key)
    return world, AvoidFirst().collect(world, key, jnp.int32(0), EPISODES)


@_quick_jit
def _start(env: Environment, oracle: Oracle) -> tuple[State, State]:
    """The first state, as it is and refreshed."""
    state = jax.tree.map(lambda part: jnp.array(part, jnp.result_type(part)), oracle.init(env.spec))
    return state, oracle.refresh(env.spec, state)


_learn = _quick_jit(loop.learn_from_log)


@_quick_jit
def _update(env: Environment, oracle: Oracle, state: State, episode: Trajectory) -> State:
    return oracle.update(env.spec, state, episode)


@_quick_jit
def _faults(env: Environment, oracle: Oracle, state: State) -> dict[str, Array]:
    return oracle.faults(env.spec, state)


@_quick_jit
def _play(env: Environment, oracle: Oracle, state: State, key: PRNGKeyArray) -> tuple[Any, ...]:
    """An exploring policy's episodes, regrets and gap, the final policy's gap, and all actions."""
    policy, _ = oracle.explore(env.spec, state, "optimism", key)
    final, draws = oracle.policy(env.spec, state, "pessimism"), env.draw(key, EPISODES)
    played, regrets = jax.vmap(lambda draw: env.play(policy, draw))(draws)
    choices = {}
    if isinstance(env.spec, TabularSpec):
        choices = {"explore": policy, "policy": final}
    elif isinstance(env.spec, LinearSpec):
        final_played, _ = jax.vmap(lambda draw: env.play(final, draw))(draws)
        choices = {"explore": played.action, "policy": final_played.action}
    return played, regrets, env.gap(policy), env.gap(final), choices


def _check_steps(method: Method, spec: Spec, episodes: Trajectory) -> None:
    valid = episodes.valid
    steps = jax.tree.map(lambda part: part[valid], episodes)
    method.require(
        valid[:, 0].all() and (valid[:, 1:] <= valid[:, :-1]).all(),
        "must mark an episode's steps as valid from the first on, and only padding after them not",
    )
    method.require(np.isfinite(steps.reward), "gives a reward that is not finite")
    method.require(
        all(np.isfinite(part).all() for part in jax.tree.leaves(steps.observation)),
        "gives an observation that is not finite",
    )
    method.require(_within(steps.action, _n_actions(spec)), "gives an action outside the spec's")
    if isinstance(spec, TabularSpec):
        _check_moves(method, spec, episodes)
        _check_rewards(method, spec, steps)


def _check_moves(method: Method, spec: TabularSpec, episodes: Trajectory) -> None:
    valid, goes_on = episodes.valid, episodes.valid[:, 1:]
    method.require(
        _within(np.stack([episodes.observation, episodes.next_observation]), spec.n_states)
        and _within(episodes.action, spec.n_actions),
        f"must keep states below {spec.n_states} and actions below {spec.n_actions}, and neither "
        "negative, in padding too",
    )
    method.require(episodes.stage == np.arange(spec.horizon), "must number its stages 0, 1, 2, …")
    method.require(
        (episodes.next_observation[:, :-1] == episodes.observation[:, 1:])[goes_on],
        "gives a next_observation that is not the next step's observation",
    )
    method.require(
        ~episodes.terminated[:, :-1][goes_on],
        "goes on after a step that terminated: mark the later steps as not valid",
    )
    method.require(
        spec.has_endings or ~episodes.terminated[valid],
        "marks a step as terminated, which needs has_endings=True in the spec. "
        "A time limit is not an ending",
    )


def _check_rewards(method: Method, spec: TabularSpec, steps: Trajectory) -> None:
    low, high = map(float, spec.reward_range)
    slack = ROUNDING * max(abs(low), abs(high))
    method.require(
        (low - slack <= steps.reward) & (steps.reward <= high + slack),
        f"pays from {steps.reward.min():g} to {steps.reward.max():g}, outside the spec's "
        f"reward_range of ({low:g}, {high:g})",
    )


def _check_losses(env: Environment, regrets: Array, gap: Array, final: Array, size: float) -> None:
    for name, what, values in [("play", "regret", regrets), ("gap", "gap", np.append(gap, final))]:
        method = Method(env, name)
        method.require(np.isfinite(values), f"gives a {what} that is not finite")
        method.require(
            values >= -ROUNDING * size,
            f"gives a {what} of {values.min():.3g}: it must be V* − V(policy), which is never "
            "negative, worked out from mean rewards and not from noisy ones",
        )
    slack = STANDARD_ERRORS * regrets.std() / np.sqrt(EPISODES) + RARE_LOSSES * size
    Method(env, "gap").require(
        abs(regrets.mean() - gap) <= slack + ROUNDING * abs(gap),
        f"gives {gap:.3g} for a policy whose regret in play averages {regrets.mean():.3g}: "
        "both must be V* − V(policy)",
    )


def _check_state(method: Method, state: State, faults: dict[str, Array]) -> None:
    for path, part in jax.tree.leaves_with_path(state):
        problem = f"leaves a NaN in state{jax.tree_util.keystr(path)}"
        method.require(~np.isnan(as_numbers(part)), problem)
    for problem, failed in faults.items():
        method.require(not failed, f"leads to a fault: {problem}")


def _check_same(method: Method, expected: State, found: State) -> None:
    pairs = zip(jax.tree.leaves_with_path(expected), jax.tree.leaves(found), strict=True)
    for (path, first), second in pairs:
        method.require(
            np.allclose(as_numbers(first), as_numbers(second), rtol=ROUNDING),
            f"lets padding change state{jax.tree_util.keystr(path)}: "
            "leave out the steps whose `valid` is False",
        )


def _repad(spec: Spec, episode: Trajectory) -> Trajectory:
    """The same episode with other actions and rewards in its padding."""
    other = (episode.action + 1) % (_n_actions(spec) or 1)
    return episode._replace(
        action=np.where(episode.valid, episode.action, other),
        reward=np.where(episode.valid, episode.reward, episode.reward + 1),
    )


def _n_actions(spec: Spec) -> int | None:
    if isinstance(spec, LinearSpec):
        return spec.n_arms
    return spec.n_actions if isinstance(spec, TabularSpec) else None


def _within(numbers: Array, count: int | None) -> bool:
    return count is None or bool(((numbers >= 0) & (numbers < count)).all())
