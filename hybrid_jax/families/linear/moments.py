"""Σzzᵀ for each model, over rows z = (φ, r): adding to it quickly, in NumPy and in JAX."""

from collections.abc import Sequence

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Float, Int

from hybrid_jax.core.trajectory import Trajectory
from hybrid_jax.maths.arrays import Array, add_at, materialise, namespace, overlay
from hybrid_jax.maths.products import RankOne
from hybrid_jax.maths.sums import Sum

# Past so many features, it is quicker never to form a row's outer product.
WIDE = 64

Moments = Float[Array, "models d+1 d+1"]


def as_rows(steps: Trajectory) -> Float[Array, "steps d+1"]:
    """z = (φ, r) for each step. Padding is all zeros, which changes no sum and no fit."""
    xp = namespace(steps.observation, steps.reward, steps.valid)
    rows = xp.concatenate([steps.observation, steps.reward[:, None]], axis=1)
    return rows if xp is np and steps.valid.all() else xp.where(steps.valid[:, None], rows, 0)


def add_rows(
    moments: Sum, rows: Float[Array, "rows d+1"], arms: Int[Array, "rows"], weights: Array = None
) -> Sum:
    xp, models = namespace(moments.recent, rows), len(moments.recent)
    rows = rows if weights is None else rows * weights[:, None] ** 0.5
    if models == 1:
        return moments.add(rows.T @ rows)
    if xp is jnp and rows.shape[1] > max(models, WIDE):
        return moments.add(lax.map(lambda arm: (rows.T * (arms == arm)) @ rows, jnp.arange(models)))
    if xp is jnp:
        return moments.add_at(arms, rows[:, :, None] * rows[:, None, :])
    # One matrix product for each arm, where an outer product for each row would not fit.
    # NumPy sorts 16-bit integers by radix, several times faster than wider ones.
    order = np.argsort(arms.astype(np.min_scalar_type(models)), kind="stable")
    counts, recent = np.bincount(arms), moments.recent.copy()
    ends, rows = counts.cumsum(), rows.take(order, axis=0)
    for arm in np.flatnonzero(counts):
        own = rows[ends[arm] - counts[arm] : ends[arm]]
        recent[arm] += own.T @ own
    return Sum(moments.settled, recent)


def model_of(pull: Trajectory, models: int) -> Int[Array, ""]:
    if models == 1:
        return 0
    return pull.action.item() if type(pull.action) is np.ndarray else pull.action[0]


def add_to(array: Array, model: Int[Array, ""], change: Array) -> Array:
    """Add to one model's part of an array. NumPy does so in place."""
    if type(array) is np.ndarray:
        array[model] += change
        return array
    return array + change if len(array) == 1 else add_at(array, model, change)


def add_rank_one(matrices: Moments, model: Int[Array, ""], change: RankOne) -> Moments:
    if type(matrices) is np.ndarray and len(change.vector) > WIDE:
        change.add_to(matrices[model])
        return matrices
    return add_to(matrices, model, change.formed())


def moved(moments: Sequence[Moments], shift: Array, factor: Array) -> list[Moments]:
    """Sums over (1, scores), as they would be had each score been (z − shift)·factor."""
    xp = namespace(shift)
    shift, factor = materialise((xp.append(0, shift), xp.append(1, factor)))

    def move(sums: Moments) -> Moments:
        half = shift[:, None] * (sums[:, None, 0] - sums[:, :1, :1] / 2 * shift)
        return (sums - (half + half.mT)) * (factor[:, None] * factor)

    return list(map(move, moments))


def enlarged(moments: Moments, models: int, d: int) -> Moments:
    """With more models or features. A new feature has been 0 so far."""
    order, zeros = reward_last(moments.shape[1], d + 1), namespace(moments).zeros
    return overlay(zeros((models, d + 1, d + 1)), moments)[:, order[:, None], order].copy()


def reward_last(size: int, larger: int) -> Int[np.ndarray, " larger"]:
    """The order that moves the last of `size` entries past those that were added after it."""
    return np.r_[: size - 1, size:larger, size - 1]
