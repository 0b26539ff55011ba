"""Ridge regression on a stream: Λ = λI + Σφφᵀ and θ̂ = Λ⁻¹Σrφ.

Arrays lead with a `models` axis: one model if the arms share θ, and one per arm if not. All of it
works on NumPy and on JAX arrays.
"""

from collections.abc import Callable
from types import ModuleType
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import lax, vmap
from jaxtyping import Bool, Float, Int

from hybrid_jax.core.trajectory import Trajectory
from hybrid_jax.families.linear.spec import LinearSpec
from hybrid_jax.maths.arrays import (
    Array,
    Scalar,
    add_at,
    column_sums,
    lookup,
    materialise,
    namespace,
    overlay,
)
from hybrid_jax.maths.linalg import solve
from hybrid_jax.maths.products import RankOne, diagonal, outer, symmetric_times, times
from hybrid_jax.maths.sums import Sum

ILL_CONDITIONED = (
    "the features are too nearly collinear for this precision: "
    'pass dtype="float64", rescale the features, or raise ridge'
)

# Past so many features, it pays never to form a row's outer product.
WIDE = 64

Moments = Float[Array, "models d+1 d+1"]
#: Like `add_at`: (array, model, values) to the array with the values added to that model's part.
Add = Callable[[Array, Array, Array], Array]


class Ridge(NamedTuple):
    """Sufficient statistics, and the fit that follows from them.

    Attributes:
        moments: Σzzᵀ for z = (φ, r), which holds Σφφᵀ, Σrφ and Σr². [models, d + 1, d + 1]
    """

    moments: Sum
    rows: Int[Array, ""]
    inverse: Float[Array, "models d d"]
    theta: Float[Array, "models d"]

    @property
    def gram(self) -> Float[Array, "models d d"]:
        return self.moments.value[:, :-1, :-1]


def empty(spec: LinearSpec, ridge: Scalar, xp: ModuleType = jnp) -> Ridge:
    models, d = spec.n_models, spec.n_features
    return Ridge(
        moments=Sum.zeros((models, d + 1, d + 1), xp),
        rows=xp.zeros((), int),
        inverse=xp.tile(xp.eye(d) / ridge, (models, 1, 1)),
        theta=xp.zeros((models, d)),
    )


def absorb(fit: Ridge, steps: Trajectory, weights: Float[Array, "rows"] = None) -> Ridge:
    """Add rows to the statistics. The fit is out of date until `refit`."""
    return absorb_rows(fit, weighted(as_rows(steps), weights), steps.action, steps.valid.sum())


def weighted(rows: Float[Array, "rows n"], weights: Float[Array, "rows"]) -> Float[Array, "rows n"]:
    return rows if weights is None else rows * weights[:, None] ** 0.5


def absorb_rows(
    fit: Ridge, rows: Float[Array, "rows d+1"], arms: Int[Array, "rows"], count: Int[Array, ""]
) -> Ridge:
    xp, models = namespace(fit.theta, rows), len(fit.theta)
    if models == 1:
        moments = fit.moments.add(rows.T @ rows)
    elif xp is jnp and rows.shape[1] > max(models, WIDE):
        each = lax.map(lambda arm: (rows.T * (arms == arm)) @ rows, jnp.arange(models))
        moments = fit.moments.add(each)
    elif xp is jnp:
        moments = fit.moments.add_at(arms, rows[:, :, None] * rows[:, None, :])
    else:
        # One matrix product for each arm, where an outer product for each row would not fit.
        # NumPy sorts 16-bit integers by radix, several times faster than wider ones.
        order = np.argsort(arms.astype(np.min_scalar_type(models)), kind="stable")
        counts = np.bincount(arms)
        ends, rows = counts.cumsum(), rows.take(order, axis=0)
        moments = Sum(fit.moments.settled, fit.moments.recent.copy())
        for arm in np.flatnonzero(counts):
            own = rows[ends[arm] - counts[arm] : ends[arm]]
            moments.recent[arm] += own.T @ own
    return fit._replace(moments=moments, rows=fit.rows + count)


def refit(fit: Ridge, ridge: Scalar) -> Ridge:
    """Solve afresh from the statistics, which also clears the drift of rank-one updates.

    `ridge` is one number, or one for each feature.
    """
    xp, moments = namespace(fit.theta), fit.moments.settle()
    identity = xp.eye(fit.theta.shape[1])
    targets = xp.concatenate(
        [xp.broadcast_to(identity, fit.inverse.shape), moments.value[:, :-1, -1:]], axis=-1
    )
    solved = solve(moments.value[:, :-1, :-1] + ridge * identity, targets)
    inverse = solved[..., :-1]
    return Ridge(moments, fit.rows, (inverse + inverse.mT) / 2, solved[..., -1].copy())


class Surprise(NamedTuple):
    """How a row met the fit before it: 1/(1 + φᵀΛ⁻¹φ), and r − φᵀθ̂."""

    gain: Scalar
    error: Scalar


def sherman_morrison(
    inverse: Float[Array, "d d"], theta: Float[Array, "d"], phi: Float[Array, "d"], reward: Scalar
) -> tuple[RankOne, Float[Array, "d"], Surprise]:
    """The changes to Λ⁻¹ and θ̂ from one more row.

    >>> inverse, theta, _ = sherman_morrison(np.eye(1), np.zeros(1), np.ones(1), 2.0)
    >>> inverse.formed(), theta
    (array([[-0.5]]), array([1.]))
    """
    direction = materialise(symmetric_times(inverse, phi))
    gain, error = materialise((1 / (1 + direction.dot(phi)), reward - theta.dot(phi)))
    return RankOne(-gain, direction), gain * error * direction, Surprise(gain, error)


def add_row(
    fit: Ridge,
    model: Int[Array, ""],
    row: Float[Array, "d+1"],
    add: Add,
    count: Int[Array, ""] = 1,
) -> tuple[Ridge, Surprise]:
    """Add z = (φ, r) to one model, keeping it current in O(d²)."""
    inverse, theta, surprise = solution_with(fit, model, row, add)
    recent = _add_rank_one(fit.moments.recent, model, RankOne(1.0, row), add)
    return Ridge(Sum(fit.moments.settled, recent), fit.rows + count, inverse, theta), surprise


def solution_with(
    fit: Ridge, model: Int[Array, ""], row: Float[Array, "d+1"], add: Add
) -> tuple[Float[Array, "models d d"], Float[Array, "models d"], Surprise]:
    """Λ⁻¹ and θ̂ once one model has one more row."""
    inverse, theta = lookup(fit.inverse, model), lookup(fit.theta, model)
    inverse, theta, surprise = sherman_morrison(inverse, theta, row[:-1], row[-1])
    return _add_rank_one(fit.inverse, model, inverse, add), add(fit.theta, model, theta), surprise


def _add_rank_one(matrices: Moments, model: Int[Array, ""], change: RankOne, add: Add) -> Moments:
    if add is add_in_place and len(change.vector) > WIDE:
        change.add_to(matrices[model])
        return matrices
    return add(matrices, model, change.formed())


def update(fit: Ridge, pull: Trajectory) -> Ridge:
    """Add a bandit's one step, if it is valid."""
    model, add = place(fit, pull)
    return add_row(fit, model, as_rows(pull)[0], add, pull.valid.sum())[0]


def update_all(fit: Ridge, pulls: Trajectory) -> Ridge:
    """Add the valid steps, in JAX, where no two of them belong to one model."""
    is_own = pulls.action == jnp.arange(len(fit.theta))[:, None]
    rows = materialise(column_sums(jnp.where(is_own[..., None], as_rows(pulls), 0)))
    inverse, theta, _ = vmap(sherman_morrison)(fit.inverse, fit.theta, rows[:, :-1], rows[:, -1])
    moments, count = fit.moments.add(vmap(outer)(rows)), pulls.valid.sum()
    inverse = fit.inverse + vmap(RankOne.formed)(inverse)
    return Ridge(moments, fit.rows + count, inverse, fit.theta + theta)


def place(fit: Ridge, pull: Trajectory) -> tuple[Int[Array, ""], Add]:
    """The model that a step belongs to, and the quickest way to add to its part of an array."""
    if namespace(fit.theta, pull.action) is np:
        return int(pull.action[0]) % len(fit.theta), add_in_place
    if len(fit.theta) == 1:
        return 0, lambda whole, _, change: whole + change
    return pull.action[0], add_at


def add_in_place(array: np.ndarray, index: int, values: np.ndarray) -> np.ndarray:
    if array.ndim == 1:
        array[index] += values
    else:
        own = array[index]
        own += values
    return array


def enlarged(fit: Ridge, larger: Ridge) -> Ridge:
    """An empty fit with more models or features, filled with these rows. New features were 0."""
    inverse, theta = overlay(larger.inverse, fit.inverse), overlay(larger.theta, fit.theta)
    moments = Sum(*map(enlarged_moments, fit.moments, larger.moments))
    return Ridge(moments, fit.rows, inverse, theta)


def enlarged_moments(moments: Moments, zeros: Moments) -> Moments:
    order = reward_last(moments.shape[1], zeros.shape[1])
    return overlay(zeros, moments)[:, order[:, None], order].copy()


def reward_last(size: int, larger: int) -> Int[np.ndarray, " larger"]:
    """The order that moves the last of `size` entries past those that were added after it."""
    return np.r_[: size - 1, size:larger, size - 1]


def faults(fit: Ridge, ridge: Scalar) -> dict[str, Bool[Array, ""]]:
    # Λᵢᵢ·(Λ⁻¹)ᵢᵢ is at least 1, and is the factor by which rounding errors grow.
    xp = namespace(fit.theta)
    inflation = (diagonal(fit.gram) + ridge) * diagonal(fit.inverse)
    sound = (inflation > 0.5) & (inflation * xp.finfo(inflation.dtype).eps < 0.25)
    return {ILL_CONDITIONED: ~sound.all()}


def predict(
    theta: Float[Array, "models d"], features: Float[Array, "d n"]
) -> Float[Array, "models n"]:
    return times(theta, features)


def as_rows(steps: Trajectory) -> Float[Array, "steps d+1"]:
    """z = (φ, r) for each step. Padding is all zeros, which changes no sum and no fit."""
    xp = namespace(steps.observation, steps.reward, steps.valid)
    rows = xp.concatenate([steps.observation, steps.reward[:, None]], axis=1)
    return rows if xp is np and steps.valid.all() else xp.where(steps.valid[:, None], rows, 0)
