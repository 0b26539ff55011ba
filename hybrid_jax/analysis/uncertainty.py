"""The paper's uncertainty level, U(π) = E|V̂(π) − V(π)|, measured for an oracle.

An oracle estimates optimal action values Q̂ alone. The performance difference lemma makes those
an estimate for any policy: V̂(π) = E[max Q̂(s₀, ·) + Σ γʰ·(Q̂(s, a) − max Q̂(s, ·))] over π's episodes.
The same episodes' returns give V(π), so that most of their noise cancels.
"""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Float

from hybrid_jax.core.behaviors import Behavior
from hybrid_jax.core.calls import answering
from hybrid_jax.core.environment import Environment
from hybrid_jax.core.oracle import Oracle, checked_bounds
from hybrid_jax.core.policies import Context
from hybrid_jax.core.recorded import prepare
from hybrid_jax.core.trajectory import Trajectory
from hybrid_jax.core.trial import block_sizes
from hybrid_jax.maths.arrays import Array
from hybrid_jax.runner.run import run

# V(π) is measured on so many times a log's episodes, but with at most this much arithmetic.
MORE_EPISODES, MOST_WORK = 32, 4e9


def uncertainties(
    env: Environment,
    oracle: Oracle | None,
    policy: Behavior,
    behaviors: list[Behavior],
    n_offline: int,
    trials: int,
    seed: int,
) -> Float[np.ndarray, " behaviors"]:
    """U(π) after each behavior's log. Every log is judged on the same episodes."""
    size = block_sizes(env, env)[1]
    episodes = policy.n_episodes or min(MORE_EPISODES * n_offline, MOST_WORK // env.spec.work)
    error = functools.partial(_error, size, max(int(-(-episodes // size)), 1))
    result = run(
        env,
        oracle,
        behavior=dict(enumerate(behaviors)),
        n_offline=n_offline,
        n_online=0,
        trials=trials,
        seed=seed,
        metrics={"error": functools.partial(error, prepare(policy, env, int(episodes)))},
        progress=False,
    )
    return abs(result["error"].astype("float64")).mean("trial").values.ravel()


def _error(
    size: int, blocks: int, policy: Behavior, env: Environment, oracle: Oracle, state: object
) -> Float[Array, ""]:
    spec, policy = env.spec, jax.tree.map(jnp.asarray, policy)
    discount = answering(oracle, spec, "bounds").traits.discount

    def values(context: Context) -> Float[Array, "... actions"]:
        return checked_bounds(oracle, spec, state, context).estimate

    def advantages(context: Context) -> Float[Array, "... actions"]:
        return (found := values(context)) - found.max(axis=-1, keepdims=True)

    def of_episode(episode: Trajectory) -> Float[Array, ""]:
        terms = spec.along(advantages, episode).at[0].set(spec.along(values, episode)[0])
        weights = discount ** jnp.arange(len(terms))
        return jnp.where(episode.valid, weights * (terms - episode.reward), 0).sum()

    def of_block(block: Array) -> tuple[Array, Array]:
        played = policy.collect(env, jax.random.key(0), block, size)
        return jax.vmap(of_episode)(played).sum(), played.valid[:, 0].sum()

    errors, counts = lax.map(of_block, jnp.arange(blocks))
    return errors.sum() / counts.sum()
