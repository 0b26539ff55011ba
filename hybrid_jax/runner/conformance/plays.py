"""The half of the conformance check that plays: a short log, some episodes, and their values."""

import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float, PRNGKeyArray

from hybrid_jax.core import algorithm
from hybrid_jax.core.behaviors import Behavior
from hybrid_jax.core.calls import defines, first_state
from hybrid_jax.core.components import overrides
from hybrid_jax.core.environment import Environment, MeasureNames
from hybrid_jax.core.oracle import Faults, Oracle
from hybrid_jax.core.policies import Policy
from hybrid_jax.core.records import to_numpy
from hybrid_jax.core.spec import Spec, StateT
from hybrid_jax.core.trajectory import Trajectory
from hybrid_jax.core.trial import environment_at
from hybrid_jax.maths.arrays import Array
from hybrid_jax.maths.compiler import quick_jit
from hybrid_jax.maths.sampling import is_distribution
from hybrid_jax.runner.conformance.method import Method
from hybrid_jax.runner.conformance.nan_scores import both_ways

EPISODES = 200
# An environment that changes is looked at in these episodes.
TIMES = (0, 1_000_000)
# Values may be off by this fraction of the rewards' size.
ROUNDING = 1e-4
# Mean regret may miss the gap by so many standard errors, plus a fraction of the rewards' size
# for losses too rare to have been drawn.
STANDARD_ERRORS, RARE_LOSSES = 6, 0.02


class AvoidFirst(Behavior):
    """Uniform over all actions but the first, so that a log shows whether it was obeyed."""

    def probabilities(self, action_values: Float[Array, "*places actions"]) -> Array:
        n_actions = action_values.shape[-1]
        weights = jnp.arange(n_actions) >= min(n_actions - 1, 1)
        return jnp.broadcast_to(weights / weights.sum(), action_values.shape)


@functools.cache
def _compiled(function: Callable[..., Array]) -> Callable[..., Array]:
    """A new function for each check, so that JAX traces the user's code as it now stands."""
    return quick_jit(lambda *arguments: function(*arguments))


def check_values(env: Environment, oracle: Oracle) -> None:
    key = jax.random.key(0)
    _compiled.cache_clear()
    for episode in TIMES if overrides(env, Environment, "at") else TIMES[:1]:
        environment, log = _compiled(_collect)(env, key, episode)
        log, method = jax.device_get(log), Method(environment, "follow")
        _check_steps(method, environment.spec, log)
        method.require(
            environment.spec.count_actions() in (None, 1) or log.action[log.valid].all(),
            "takes actions of probability 0: draw them from behavior.probabilities(action_values)",
        )
        _check_learning(environment, oracle, log, key)


def _learned(spec: Spec, oracle: Oracle, state: object, log: Trajectory) -> object:
    return oracle.refresh(spec, algorithm.learn_from_log(spec, oracle, state, log))


def _check_learning(env: Environment, oracle: Oracle, log: Trajectory, key: PRNGKeyArray) -> None:
    spec, (fresh, blank) = env.spec, _compiled(_start)(env, oracle)
    learned = _compiled(_learned)(spec, oracle, fresh, log)
    method = Method(oracle, "absorb")
    _check_state(method, learned, _compiled(_faults)(env, oracle, learned))
    padding = log._replace(valid=np.zeros_like(log.valid), reward=log.reward + 1)
    _check_same(method, blank, _compiled(_learned)(spec, oracle, fresh, padding))

    fresh, learned = (_compiled(_started)(spec, oracle, state, key) for state in (fresh, learned))
    _check_state(Method(oracle, "start"), learned, _compiled(_faults)(env, oracle, learned))

    for state, when in [(fresh, "with no data"), (learned, "after a log")]:
        _check_choices(env, oracle, state, log, key, when)
        played, regrets, gap, final_gap = jax.device_get(_compiled(_play)(env, oracle, state, key))
        _check_steps(Method(env, "play"), spec, played)
        size = max(abs(each.reward[each.valid]).max() for each in (log, played))
        if env.result_names == MeasureNames():
            _check_losses(env, regrets, gap, final_gap, size)
        elif gap is not None:
            _check_optimal_value(env, regrets, size)

    shortest = jax.tree.map(lambda part: part[log.valid.sum(axis=1).argmin()], log)
    updated, method = _compiled(_update)(env, oracle, learned, shortest), Method(oracle, "update")
    _check_state(method, updated, _compiled(_faults)(env, oracle, updated))
    for episode in (shortest, jax.tree.map(lambda part: part[0], padding)):
        both = (
            _compiled(_update)(env, oracle, learned, x) for x in (episode, _repad(spec, episode))
        )
        _check_same(method, *both)


def _check_choices(
    env: Environment, oracle: Oracle, state: object, log: Trajectory, key: PRNGKeyArray, when: str
) -> None:
    high, low = jax.device_get(_compiled(_choices)(env, oracle, state, log, key))
    for name in sorted(high):
        method, actions = Method(oracle, name), high[name]
        method.require(
            np.array_equal(actions, low[name]),
            f"{'gives' if name == 'bounds' else 'chooses by'} scores that are NaN, {when}: look "
            "for 0/0, or for the root or the logarithm of a negative number",
        )
        if name == "bounds":
            method.require((actions[1] <= actions[2]).any(), f"has lower above upper, {when}")
        elif actions.dtype.kind == "f":
            problem = f"gives probabilities below 0, or that do not sum to 1, {when}"
            method.require(is_distribution(actions), problem)
        else:
            is_sound = _within(actions, env.spec.count_actions())
            method.require(is_sound, f"picks an action that does not exist, {when}")


def _collect(env: Environment, key: PRNGKeyArray, episode: int) -> tuple[Environment, Trajectory]:
    environment = environment_at(env, episode)
    return environment, AvoidFirst().collect(environment, key, jnp.int32(0), EPISODES)


def _start(env: Environment, oracle: Oracle[Spec, StateT]) -> tuple[StateT, StateT]:
    """The first state, as it is and refreshed."""
    state = first_state(oracle, env.spec.with_log_room(env.spec.log_room(EPISODES)))
    return state, oracle.refresh(env.spec, state)


def _started(spec: Spec, oracle: Oracle, state: StateT, key: PRNGKeyArray) -> StateT:
    return oracle.start(spec, state, key)


def _update(env: Environment, oracle: Oracle, state: StateT, episode: Trajectory) -> StateT:
    return oracle.update(env.spec, state, episode)


def _faults(env: Environment, oracle: Oracle, state: StateT) -> Faults:
    return oracle.faults(env.spec, state)


def _choices(
    env: Environment, oracle: Oracle, state: object, log: Trajectory, key: PRNGKeyArray
) -> tuple[dict[str, Array], dict[str, Array]]:
    """What the oracle's policies do, by method, if a NaN counts as high and if it counts as low."""
    spec = env.spec

    def actions(policy: Policy) -> Array:
        is_table = spec.blank_context() is None and spec.action_layout() is not None
        if is_table or spec.is_stochastic(policy):
            return spec.apply_policy(policy, spec.context_like(log.take(0)))
        return jax.vmap(lambda draw: env.play(policy, draw)[0].action)(env.draw(key, EPISODES))

    def choices(state: object) -> dict[str, Array]:
        found = {
            "explore": actions(oracle.explore(spec, state, "optimism", key)[0]),
            "policy": actions(oracle.policy(spec, state, "pessimism")),
        }
        if defines(oracle, spec, "bounds"):
            found["bounds"] = jnp.stack(
                oracle.bounds(spec, state, spec.context_like(log.take(0)))[:3]
            )
        return found

    return both_ways(choices, state)


def _play(
    env: Environment, oracle: Oracle, state: object, key: PRNGKeyArray
) -> tuple[Trajectory, Array, Array, Array]:
    """An exploring policy's episodes, their regrets and its gap, and the final policy's gap."""
    policy, _ = oracle.explore(env.spec, state, "optimism", key)
    play = jax.vmap(functools.partial(algorithm.play, env, policy))
    played, regrets = play(env.draw(key, EPISODES), jax.random.split(key, EPISODES))
    final = algorithm.measure_final_policy(env, oracle, state, key)
    return played, regrets, env.measure_policy(policy, key).get("gap"), final.get("gap")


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
    method.require(
        _within(steps.action, spec.count_actions()), "gives an action outside the spec's"
    )
    for problem in spec.trajectory_faults(episodes):
        raise method.fault(problem)


def _check_optimal_value(env: Environment, regrets: Array, size: float) -> None:
    """Where regret comes from the rewards that were drawn, only its mean must not be negative."""
    Method(env, "optimal_value").require(
        regrets.mean() >= -_tolerance(regrets, size),
        f"must be V*, but a policy earns {-regrets.mean():.3g} more than it on average",
    )


def _tolerance(regrets: Array, size: float) -> float:
    return STANDARD_ERRORS * regrets.std() / np.sqrt(EPISODES) + RARE_LOSSES * size


def _check_losses(env: Environment, regrets: Array, gap: Array, final: Array, size: float) -> None:
    for name, what, values in [("play", "regret", regrets), ("gap", "gap", np.append(gap, final))]:
        method = Method(env, name)
        method.require(np.isfinite(values), f"gives a {what} that is not finite")
        method.require(
            values >= -ROUNDING * size,
            f"gives a {what} of {values.min():.3g}: it must be V* − V(policy), which is never "
            "negative, worked out from mean rewards and not from noisy ones",
        )
    Method(env, "gap").require(
        abs(regrets.mean() - gap) <= _tolerance(regrets, size) + ROUNDING * abs(gap),
        f"gives {gap:.3g} for a policy whose regret in play averages {regrets.mean():.3g}: "
        "both must be V* − V(policy)",
    )


def _check_state(method: Method, state: StateT, faults: Faults) -> None:
    for path, part in jax.tree.leaves_with_path(state):
        problem = f"leaves a NaN in state{jax.tree_util.keystr(path)}"
        method.require(~np.isnan(to_numpy(part)), problem)
    for problem, failed in faults.items():
        method.require(not failed, f"leads to a fault: {problem}")


def _check_same(method: Method, expected: StateT, found: StateT) -> None:
    pairs = zip(jax.tree.leaves_with_path(expected), jax.tree.leaves(found), strict=True)
    for (path, first), second in pairs:
        method.require(
            np.allclose(to_numpy(first), to_numpy(second), rtol=ROUNDING),
            f"lets padding change state{jax.tree_util.keystr(path)}: "
            "leave out the steps whose `valid` is False",
        )


def _repad(spec: Spec, episode: Trajectory) -> Trajectory:
    """The same episode with other actions and rewards in its padding."""
    other = (episode.action + 1) % (spec.count_actions() or 1)
    return episode._replace(
        action=np.where(episode.valid, episode.action, other),
        reward=np.where(episode.valid, episode.reward, episode.reward + 1),
    )


def _within(numbers: Array, count: int | None) -> bool:
    return count is None or bool(((numbers >= 0) & (numbers < count)).all())
