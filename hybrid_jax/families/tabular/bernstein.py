"""One-step bounds that take their width from the data, and the reach of a biased log.

They work in NumPy and in JAX.
"""

import math

from jaxtyping import Float

from hybrid_jax.families.tabular.bounds import (
    mean_future,
    mean_reward,
    steps_left,
    visits_or_one,
    zero_if_ended,
)
from hybrid_jax.families.tabular.counts import Counts, sum_over_transitions
from hybrid_jax.families.tabular.sizes import MDPSizes
from hybrid_jax.maths.arrays import Array, Scalar, materialise, namespace

# A variance that is the difference of two running sums is lost below so many roundings of them.
ROUNDINGS = 16
# A discounted plan adds up about 1/(1 − γ) bonuses, whose errors do not all fall on one side. To
# explore, it takes each at the rate 1/N, without the factor log(2/δ) that makes it hold alone.
DISCOUNTED_ODDS = math.e


def two_sided_odds(confidence: Scalar) -> Scalar:
    """2/δ, since Bernstein's inequality bounds one side at a time."""
    return 2 / (1 - confidence)


def bernstein_bound(
    spec: MDPSizes,
    counts: Counts,
    step: Scalar,
    future: Array,
    odds: Scalar,
    cap: Scalar,
    side: int,
) -> Float[Array, "pairs"]:
    """Empirical Bernstein bounds on the reward, if unknown, and on the next state's value."""
    xp, here = namespace(counts.visits), counts.at_step(step)
    n = visits_or_one(here)
    # A pair's evidence grows while it is neglected, so early noise never rules it out for good.
    rate = xp.log(xp.maximum(odds, n.mean() / n)) / n

    def bonus(mean: Array, variance: Array, extreme: Scalar) -> Array:
        room = side * (extreme - mean)
        return xp.where(here.visits > 0, half_width(variance, xp.maximum(room, 0), rate), room)

    estimate, width = mean_reward(spec, counts, step), 0.0
    if spec.rewards is None:
        width = bonus(estimate, reward_variance(spec, here), spec.reward_range[side > 0])
    if future is not None:
        mean, variance = future_moments(spec, here, future)
        extreme = materialise(side * (side * _outcomes(spec, future)).max())
        estimate, width = estimate + mean, width + bonus(mean, variance, extreme)
    return zero_if_ended(spec, estimate + side * (width if cap is None else xp.minimum(width, cap)))


def snapped_to_floor(
    spec: MDPSizes, lower: Float[Array, "pairs"], step: Scalar
) -> Float[Array, "pairs"]:
    """Put a lower bound on the worst return possible, if it is below that or all but on it.

    A bound with no evidence reaches that floor by another sum, and the two should tie.
    """
    xp, (low, high), steps = namespace(lower), spec.reward_range, steps_left(spec, step)
    floor = (xp.minimum(low, 0) if spec.has_origin else low) * steps
    tolerance = ROUNDINGS * xp.finfo(lower.dtype).eps * xp.maximum(abs(low), abs(high)) * steps
    return xp.where(lower <= floor + tolerance, floor, lower)


def half_width(variance: Array, room: Array, rate: Array) -> Array:
    """How far a mean may lie past the average: the root of w² = rate·(2·variance + room·w).

    Args:
        room: From the average to the most extreme outcome possible, seen or not.
        rate: log(2/δ)/n.

    >>> import numpy as np
    >>> half_width(np.array([0.0, 0.1, 0.0]), np.array([1.0, 1.0, 0.0]), np.array(0.1))
    array([0.1, 0.2, 0. ])
    """
    xp, unseen = namespace(variance, room), room * rate / 2
    return xp.minimum(unseen + xp.sqrt(unseen**2 + 2 * rate * xp.maximum(variance, 0)), room)


def reward_variance(spec: MDPSizes, counts: Counts) -> Float[Array, "*stages pairs"]:
    xp = namespace(counts.visits)
    mean, square = xp.moveaxis(counts.rewards.value, -2, 0) / visits_or_one(counts)
    variance = xp.maximum(square - mean**2, ROUNDINGS * xp.finfo(square.dtype).eps * square)
    if spec.has_origin:
        return variance
    # Far from 0 the squares round the variance away, but the range still limits it.
    low, high = spec.reward_range
    return xp.minimum(variance, xp.maximum((mean - low) * (high - mean), 0))


def future_moments(
    spec: MDPSizes, here: Counts, future: Float[Array, "states"]
) -> tuple[Float[Array, "pairs"], Float[Array, "pairs"]]:
    """The mean and the variance of the next state's value."""
    mean = mean_future(here, future)
    # Squares are taken about the middle, lest long horizons cancel the variance away in float32.
    centre = materialise(future.mean())
    squares = sum_over_transitions(here, (future - centre) ** 2)
    if spec.has_endings:
        moved = (
            here.transitions.sum(axis=0)
            if here.memo is None
            else sum_over_transitions(here, future**0)
        )
        squares = squares + (here.visits - moved) * centre**2
    return mean, squares / visits_or_one(here) - (mean - centre) ** 2


def log_fraction(pooled: Counts, online: Counts, step: Scalar) -> Float[Array, "pairs"]:
    """The fraction of each pair's visits that came from the log."""
    here = pooled.at_step(step)
    return (here.visits - online.at_step(step).visits) / visits_or_one(here)


def bias_reach(spec: MDPSizes, future: Array, max_bias: Scalar) -> Scalar:
    """The most that a backup in the log's environment can differ from today's."""
    reach = max_bias if spec.rewards is None else 0.0
    if future is None:
        return reach
    xp, outcomes = namespace(future), _outcomes(spec, future)
    return reach + xp.minimum(max_bias, 1) * (outcomes.max() - outcomes.min())


def _outcomes(spec: MDPSizes, future: Float[Array, "states"]) -> Float[Array, "outcomes"]:
    """The values that a step can lead to. A termination is worth 0."""
    return namespace(future).append(future, 0) if spec.has_endings else future
