"""One-step bounds that take their width from the data, and the reach of a biased log."""

from typing import Any

from jaxtyping import Float

from hybrid_jax.maths.arrays import Array, Scalar, namespace
from hybrid_jax.models.counts import Counts, sum_over_moves
from hybrid_jax.models.tabular_bounds import mean_future, mean_reward, visits_or_one
from hybrid_jax.specs import TabularSpec


def bernstein_bound(
    spec: TabularSpec,
    counts: Counts,
    step: Any,
    future: Any,
    confidence: Scalar,
    cap: Any,
    side: int,
) -> Float[Array, "pairs"]:
    """Empirical Bernstein bounds on the reward, if unknown, and on the next state's value."""
    xp, here = namespace(counts.visits), counts.at_step(step)
    n, evidence = visits_or_one(here), xp.log(2 / (1 - confidence))

    def bonus(mean: Array, variance: Array, extreme: Scalar) -> Array:
        # The second term is for outcomes not seen yet: together they may have probability
        # log(2/δ)/n, and be as good or as bad as can be.
        room = xp.maximum(side * (extreme - mean), 0)
        width = xp.sqrt(2 * xp.maximum(variance, 0) * evidence / n) + room * evidence / n
        return xp.where(here.visits > 0, xp.minimum(width, room), side * (extreme - mean))

    estimate, width = mean_reward(spec, counts, step), 0.0
    if spec.rewards is None:
        variance = here.rewards.value[1] / n - estimate**2
        width = bonus(estimate, variance, spec.reward_range[side > 0])
    if future is not None:
        mean, variance = future_moments(here, future)
        # An ending is worth 0, so that is always among the outcomes of a model that has them.
        extreme = side * (side * future).max()
        extreme = side * xp.maximum(side * extreme, 0) if spec.has_endings else extreme
        estimate, width = estimate + mean, width + bonus(mean, variance, extreme)
    return estimate + side * (width if cap is None else xp.minimum(width, cap))


def future_moments(here: Counts, future: Float[Array, "states"]) -> tuple[Array, Array]:
    """The mean and the variance of the next state's value."""
    mean = mean_future(here, future)
    # Squares are taken about the middle, lest long horizons cancel the variance away in float32.
    centre, n = future.mean(), visits_or_one(here)
    ended = here.visits - here.moves.sum(axis=0)
    squares = sum_over_moves(here, (future - centre) ** 2) + ended * centre**2
    return mean, squares / n - (mean - centre) ** 2


def bias_reach(
    spec: TabularSpec, pooled: Counts, online: Counts, step: Any, future: Any
) -> Float[Array, "pairs"]:
    """The most that a unit of bias can move a pooled backup: the log's share × what is at stake."""
    xp, here = namespace(pooled.visits), pooled.at_step(step)
    share = (here.visits - online.at_step(step).visits) / visits_or_one(here)
    stake = 1.0 if spec.rewards is None else 0.0
    if future is not None:
        outcomes = xp.append(future, 0) if spec.has_endings else future
        stake = stake + outcomes.max() - outcomes.min()
    return share * stake
