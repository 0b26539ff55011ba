"""Algorithm 1, for one trial.

1. Start from the log (`learn_from_log`).
2. Each episode, play the optimistic policy and add its trajectory to the data (`play_episode`).
3. When asked for a final policy, give the pessimistic one (`measure`).

The log and the online episodes come in fixed-size blocks, which the runner feeds in turn.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from hybrid_jax.core.protocols import Draw, Environment, Oracle, Rule, State, Trajectory

Metric = Callable[[Any, Any, State], Any]


def learn_from_log(env: Environment, oracle: Oracle, state: State, log: Trajectory) -> State:
    """Absorb a block of logged episodes, given over [episodes, steps]."""
    steps = jax.tree.map(lambda part: lax.collapse(part, 0, 2), log)
    return oracle.refresh(env.spec, oracle.absorb(env.spec, state, steps))


def play_episode(
    env: Environment, oracle: Oracle, rule: Rule, state: State, draw: Draw, key: PRNGKeyArray
) -> tuple[State, Float[Array, ""]]:
    """Explore for one episode, learn from it, and return its regret."""
    policy, state = oracle.explore(env.spec, state, rule, key)
    trajectory, regret = env.play(policy, draw)
    return oracle.update(env.spec, state, trajectory), regret


def measure(
    env: Environment, oracle: Oracle, metrics: tuple[Metric, ...], state: State
) -> Float[Array, "measures"]:
    """The gap of the pessimistic policy, followed by any further metrics."""
    gap = env.gap(oracle.policy(env.spec, state, "pessimism"))
    return jnp.array([gap, *(metric(env, oracle, state) for metric in metrics)], float)


def play_block(
    env: Environment,
    oracle: Oracle,
    rule: Rule,
    metrics: tuple[Metric, ...],
    state: State,
    draws: Draw,
    keys: PRNGKeyArray,
    is_checkpoint: Bool[Array, "episodes"],
) -> tuple[State, Float[Array, "episodes"], Float[Array, "episodes measures"]]:
    """Play a block of episodes. Return each one's regret, and the measures after checkpoints."""

    def episode(state: State, inputs: tuple[Draw, PRNGKeyArray, Array]) -> tuple[State, Any]:
        draw, key, is_checkpoint = inputs
        state, regret = play_episode(env, oracle, rule, state, draw, key)
        measures = lax.cond(
            is_checkpoint,
            lambda: measure(env, oracle, metrics, state),
            lambda: jnp.zeros(1 + len(metrics)),
        )
        return state, (regret, measures)

    state, (regrets, measures) = lax.scan(episode, state, (draws, keys, is_checkpoint))
    return oracle.refresh(env.spec, state), regrets, measures
