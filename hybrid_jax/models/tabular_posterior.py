"""One draw of an MDP from its posterior, for posterior sampling."""

from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import PRNGKeyArray

from hybrid_jax.maths.arrays import Array
from hybrid_jax.maths.planning import stage_of
from hybrid_jax.maths.sampling import gamma
from hybrid_jax.models.counts import Counts, by_pair, sum_over_moves
from hybrid_jax.models.tabular_bounds import PairValues
from hybrid_jax.specs import TabularSpec


def sample_model(spec: TabularSpec, counts: Counts, key: PRNGKeyArray) -> PairValues:
    """Draw transitions from a Dirichlet and unknown rewards from a normal. Return their backup.

    The prior on each pair's transitions is worth one visit, which goes to a state drawn
    uniformly. That is the Dirichlet with weight 1/S on each state in the limit of many states,
    and it keeps sparse counts sparse.
    """
    moves_key, prior_key, reward_key = jax.random.split(key, 3)
    ended = counts.visits - counts.moves.sum(axis=1)
    seen = jnp.concatenate([counts.moves, ended[:, None]][: 1 + spec.has_endings], axis=1)
    weights = _gammas(moves_key, seen)

    target, weight = jax.random.uniform(prior_key, (2, *counts.visits.shape))
    prior_weight = -jnp.log1p(-weight) + jnp.finfo(weight.dtype).eps
    # With endings, one more outcome stands for "the episode is over".
    n_outcomes = spec.n_states + spec.has_endings
    prior_state = jnp.minimum((target * n_outcomes).astype("int32"), n_outcomes - 1)

    whole = weights.sum(axis=1) + prior_weight
    model = counts._replace(moves=weights[:, : counts.moves.shape[1]])
    rewards = _rewards(spec, counts, reward_key)

    def pair_values(step: Any, future: Any) -> Array:
        if future is None:
            return stage_of(rewards, step)
        unseen = stage_of(prior_weight, step) * jnp.append(future, 0)[stage_of(prior_state, step)]
        expected = (sum_over_moves(model.at_step(step), future) + unseen) / stage_of(whole, step)
        return stage_of(rewards, step) + expected

    return pair_values


def _gammas(key: PRNGKeyArray, counts: Array) -> Array:
    normal_key, uniform_key = jax.random.split(key)
    normal = jax.random.normal(normal_key, counts.shape)
    uniform = jax.random.uniform(uniform_key, counts.shape)
    return jnp.where(counts > 0, gamma(jnp.maximum(counts, 1).astype(float), normal, uniform), 0)


def _rewards(spec: TabularSpec, counts: Counts, key: PRNGKeyArray) -> Array:
    """Known rewards, or a draw whose prior is one visit spread over the whole reward range."""
    if spec.rewards is not None:
        return by_pair(spec.rewards)
    low, high = spec.reward_range
    n, (sums, squares) = counts.visits + 1, counts.rewards.value.swapaxes(0, 1)
    mean = (sums + (low + high) / 2) / n
    variance = jnp.maximum((squares + (low**2 + high**2) / 2) / n - mean**2, 0)
    return mean + jnp.sqrt(variance / n) * jax.random.normal(key, mean.shape)
