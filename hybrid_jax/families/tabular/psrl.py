"""One draw of an MDP from its posterior. It works in NumPy and in JAX."""

from jaxtyping import Float

from hybrid_jax.families.tabular.bernstein import reward_variance
from hybrid_jax.families.tabular.bounds import PairValues, zero_if_ended
from hybrid_jax.families.tabular.counts import Counts, by_pair, sum_over_transitions
from hybrid_jax.families.tabular.sizes import MDPSizes
from hybrid_jax.maths import sampling
from hybrid_jax.maths.arrays import Array, Scalar, lookup, materialise, namespace
from hybrid_jax.maths.planning import stage_of
from hybrid_jax.maths.sampling import Random, gamma, to_normal


def sample_model(spec: MDPSizes, counts: Counts, random: Random) -> PairValues:
    """Draw transitions from a Dirichlet and unknown rewards from a normal. Return their backup.

    The prior on each pair's transitions is worth one visit, which goes to an outcome drawn
    uniformly. It has the mean of the Dirichlet with weight 1/S on each state, and it keeps sparse
    counts sparse.
    """
    xp, (stages, slots, pairs) = namespace(counts.visits), counts.transitions.shape
    # Nothing follows the last step, so a stage that serves it alone needs no transitions.
    moving = max(stages - 1, 1)
    seen = counts.transitions[:moving]
    if spec.has_endings:
        seen = xp.concatenate([seen, (counts.visits[:moving] - seen.sum(axis=1))[:, None]], axis=1)
    for_rewards = 0 if spec.rewards is not None else stages
    for_transitions = 2 * moving * (seen.shape[1] + 1)
    uniform = sampling.uniform(random, (for_transitions + for_rewards, pairs))
    first, second = uniform[:for_transitions].reshape(2, moving, -1, pairs)

    # Along one long axis, few entries are left over from whole vectors.
    n, cubed, powered = (x.reshape(moving, -1) for x in (seen, first[:, 1:], second[:, 1:]))
    weights = gamma(xp.maximum(n, 1).astype(float), materialise(to_normal(cubed)), powered)
    weights = materialise(xp.where(n > 0, weights, 0)).reshape(seen.shape)
    # With terminations, one more outcome stands for "the episode is over".
    n_outcomes = spec.n_states + spec.has_endings
    prior_outcome = xp.minimum((first[:, 0] * n_outcomes).astype("int32"), n_outcomes - 1)
    prior_weight = xp.finfo(uniform.dtype).eps - xp.log(1 - second[:, 0])
    whole = weights.sum(axis=1) + prior_weight
    model = counts._replace(transitions=weights[:, :slots], memo=None)
    rewards = _rewards(spec, counts, uniform[for_transitions:])
    prior_outcome, prior_weight, whole, rewards = materialise(
        (prior_outcome, prior_weight, whole, rewards)
    )

    def pair_values(step: Scalar, future: Array) -> Array:
        if future is None:
            return zero_if_ended(spec, stage_of(rewards, step))
        unseen = lookup(xp.append(future, 0), stage_of(prior_outcome, step))
        total = (
            sum_over_transitions(model.at_step(step), future)
            + stage_of(prior_weight, step) * unseen
        )
        return zero_if_ended(spec, stage_of(rewards, step) + total / stage_of(whole, step))

    return pair_values


def _rewards(spec: MDPSizes, counts: Counts, uniform: Array) -> Float[Array, "stages pairs"]:
    """Known rewards, or a draw whose prior is one visit, half at each end of the reward range."""
    if spec.rewards is not None:
        return by_pair(spec.rewards)
    xp, (low, high), n = namespace(uniform), spec.reward_range, counts.visits
    middle, prior_fraction = (low + high) / 2, 1 / (n + 1)
    offset = counts.rewards.value[:, 0] / xp.maximum(n, 1) - middle
    seen = reward_variance(spec, counts) + prior_fraction * offset**2
    variance = (1 - prior_fraction) * seen + prior_fraction * (high - middle) ** 2
    return (
        middle
        + (1 - prior_fraction) * offset
        + xp.sqrt(variance * prior_fraction) * to_normal(uniform)
    )
