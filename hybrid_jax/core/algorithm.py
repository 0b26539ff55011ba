"""The steps of Algorithm 1, for one trial and any oracle.

    state = oracle.init(spec)
    for block in log:
        state = oracle.refresh(spec, learn_from_log(spec, oracle, state, block))
    state = oracle.start(spec, state, key)
    for draw, key in episodes:
        state, measures = play_episode(environment, oracle, "optimism", state, draw, key)
    gap = measure_final_policy(environment, oracle, state, key)["gap"]

A `draw` is the environment's randomness for one episode, and `Measures` are numbers by name.
`trial` makes these calls for a block of episodes, and `simulate` and `run` go over the blocks, with
a `refresh` after each. Where a shortcut finds the policy, `trial` calls `learn_by_playing` alone.
"""

import jax
from jaxtyping import Float, PRNGKeyArray

from hybrid_jax.core.environment import DrawT, Environment, Measures
from hybrid_jax.core.oracle import Oracle
from hybrid_jax.core.policies import Policy, Rule
from hybrid_jax.core.spec import SpecT, StateT
from hybrid_jax.core.trajectory import Trajectory
from hybrid_jax.maths import threefry
from hybrid_jax.maths.arrays import Array


def learn_from_log(
    spec: SpecT, oracle: Oracle[SpecT, StateT], state: StateT, log: Trajectory
) -> StateT:
    """Absorb logged episodes, given over [episodes, steps]. The oracle's `refresh` must follow."""
    return oracle.absorb(spec, state, jax.tree.map(lambda part: jax.lax.collapse(part, 0, 2), log))


def play_episode(
    environment: Environment[SpecT, DrawT],
    oracle: Oracle[SpecT, StateT],
    rule: Rule,
    state: StateT,
    draw: DrawT,
    key: PRNGKeyArray,
) -> tuple[StateT, Measures]:
    """Explore for one episode. The rule is "optimism", or "uncertainty" as in the authors' code."""
    policy, state = oracle.explore(environment.spec, state, rule, key)
    return learn_by_playing(environment, oracle, policy, state, draw, key)


def learn_by_playing(
    environment: Environment[SpecT, DrawT],
    oracle: Oracle[SpecT, StateT],
    policy: Policy,
    state: StateT,
    draw: DrawT,
    key: PRNGKeyArray,
) -> tuple[StateT, Measures]:
    """Play a policy for one episode, learn from it, and give its measures, such as its regret."""
    trajectory, regret = play(environment, policy, draw, key)
    state = oracle.update(environment.spec, state, trajectory)
    return state, environment.measure_episode(trajectory, regret)


def measure_final_policy(
    environment: Environment[SpecT, DrawT],
    oracle: Oracle[SpecT, StateT],
    state: StateT,
    key: PRNGKeyArray,
) -> Measures:
    """The pessimistic policy's measures, such as its gap: V* − V(policy)."""
    return environment.measure_policy(oracle.policy(environment.spec, state, "pessimism"), key)


def play(
    environment: Environment[SpecT, DrawT], policy: Policy, draw: DrawT, key: PRNGKeyArray
) -> tuple[Trajectory, Float[Array, ""]]:
    """One episode and its regret, under a policy of actions or of their probabilities."""
    if environment.spec.is_stochastic(policy):
        # The oracle may have used the key and its first few offspring.
        return environment.play_stochastic(policy, draw, threefry.fold_in(key, 2**31 - 1))
    return environment.play(policy, draw)
