"""The paper's two experiments as one would first write them in JAX: `vmap` of a `scan`.

They give each episode's regret, in float32, and work out no gap.
"""

from functools import partial

import jax
import jax.numpy as jnp
from jax import Array, lax

from jobs import instances
from jobs.clock import best_seconds


def timed(env: str, trials: int, n_online: int, repeats: int) -> dict[str, float]:
    model = map(jnp.asarray, getattr(instances, env)())
    run = jax.jit(jax.vmap(partial({"linear": linucb, "tabular": ucbvi}[env], *model)))
    keys = jax.random.split(jax.random.key(0), (trials, n_online))
    run(keys).block_until_ready()
    return {"episode": best_seconds(lambda: run(keys).block_until_ready(), repeats) / keys.size}


def linucb(features: Array, theta: Array, keys: Array) -> Array:
    def episode(state: tuple[Array, Array], key: Array) -> tuple[tuple[Array, Array], Array]:
        (inverse, moment), (context, noise) = state, jax.random.split(key)
        offered = features[jax.random.randint(context, (), 0, len(features))]
        directions, means = offered @ inverse, offered @ theta
        leverage = (directions * offered).sum(axis=1)
        bonus = jnp.minimum(instances.LINEAR_BETA * jnp.sqrt(leverage), 1)
        arm = (directions @ moment + bonus).argmax()
        reward = means[arm] + jax.random.uniform(noise, minval=-1)
        inverse -= jnp.outer(directions[arm], directions[arm]) / (1 + leverage[arm])
        return (inverse, moment + reward * offered[arm]), means.max() - means[arm]

    return lax.scan(episode, (jnp.eye(len(theta)), jnp.zeros(len(theta))), keys)[1]


def ucbvi(transitions: Array, rewards: Array, keys: Array) -> Array:
    horizon, n_states, _ = rewards.shape
    states, optimal = jnp.arange(n_states), jnp.zeros(n_states)
    for step in reversed(range(horizon)):
        optimal = (rewards[step] + transitions[step] @ optimal).max(axis=1)

    def episode(counts: Array, key: Array) -> tuple[Array, Array]:
        visits = counts.sum(axis=-1)
        model = jnp.where(visits[..., None] > 0, counts / visits[..., None], 1 / n_states)
        hoped = rewards + jnp.minimum(instances.TABULAR_BETA / jnp.sqrt(visits), 1)
        upper, value, policy = jnp.zeros(n_states), jnp.zeros(n_states), {}
        for step in reversed(range(horizon)):
            scores = hoped[step] + model[step] @ upper
            upper, policy[step] = scores.max(axis=1), scores.argmax(axis=1)
            chosen = step, states, policy[step]
            value = rewards[chosen] + transitions[chosen] @ value
        first, *later = jax.random.split(key, horizon + 1)
        state = jax.random.randint(first, (), 0, n_states)
        for step in range(horizon):
            pair = step, state, policy[step][state]
            state = jax.random.choice(later[step], n_states, p=transitions[pair])
            counts = counts.at[*pair, state].add(1)
        return counts, (optimal - value).mean()

    return lax.scan(episode, jnp.zeros(transitions.shape), keys)[1]
