"""The paper's linear oracle: ridge regression on a stream, with a bonus of a fixed width.

    Λ = λI + Σφφᵀ,   θ̂ = Λ⁻¹Σrφ,   estimate φᵀθ̂,   bonus β‖φ‖ in the Λ⁻¹ norm

The log enters by `absorb` and one `refit`, and each online episode by one `update`. Arrays lead
with a `models` axis: one if the arms share θ, and one for each arm if not. They may be NumPy's or
JAX's.
"""

from types import ModuleType
from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Float, Int

from hybrid_jax.core.trajectory import Trajectory
from hybrid_jax.families.linear.moments import add_rank_one, add_rows, add_to, as_rows, model_of
from hybrid_jax.families.linear.sizes import Values
from hybrid_jax.maths.arrays import Array, Scalar, lookup, materialise, namespace
from hybrid_jax.maths.linalg import solve
from hybrid_jax.maths.products import Columns, RankOne, quadratic_form, symmetric_times, times
from hybrid_jax.maths.sums import Sum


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


def empty(models: int, d: int, ridge: Scalar, xp: ModuleType = jnp) -> Ridge:
    inverse = xp.tile(xp.eye(d) / ridge, (models, 1, 1))
    moments = Sum.zeros((models, d + 1, d + 1), xp)
    return Ridge(moments, xp.zeros((), int), inverse, xp.zeros((models, d)))


def absorb(stats: Ridge, steps: Trajectory, weights: Float[Array, "rows"] = None) -> Ridge:
    """Add rows to the statistics. The solution is out of date until `refit`."""
    moments = add_rows(stats.moments, as_rows(steps), steps.action, weights)
    return stats._replace(moments=moments, rows=stats.rows + steps.valid.sum())


def refit(stats: Ridge, ridge: Scalar) -> Ridge:
    """Solve from the statistics, which also clears the drift of rank-one updates.

    `ridge` is one number, or one for each feature.
    """
    xp, moments = namespace(stats.theta), stats.moments.settle()
    identity = xp.eye(stats.theta.shape[1])
    targets = xp.concatenate(
        [xp.broadcast_to(identity, stats.inverse.shape), moments.value[:, :-1, -1:]], axis=-1
    )
    solved = solve(moments.value[:, :-1, :-1] + ridge * identity, targets)
    inverse = solved[..., :-1]
    return Ridge(moments, stats.rows, (inverse + inverse.mT) / 2, solved[..., -1].copy())


def update(stats: Ridge, pull: Trajectory) -> Ridge:
    """Add a bandit's one step, if it is valid. In NumPy, the arrays change in place."""
    return add_row(stats, model_of(pull, len(stats.theta)), as_rows(pull)[0], pull.valid[0])[0]


def estimate(stats: Ridge, features: Columns) -> Values:
    return times(stats.theta, features)


def leverage(stats: Ridge, features: Columns) -> Values:
    """φᵀΛ⁻¹φ, which rounding must not make negative."""
    return abs(quadratic_form(stats.inverse, features))


def bonus(leverage: Values, beta: Scalar) -> Values:
    return beta * namespace(leverage).sqrt(leverage)


class Innovation(NamedTuple):
    """How a row met the fit before it: 1/(1 + φᵀΛ⁻¹φ), and r − φᵀθ̂."""

    gain: Scalar
    error: Scalar


def sherman_morrison(
    inverse: Float[Array, "d d"], theta: Float[Array, "d"], phi: Float[Array, "d"], reward: Scalar
) -> tuple[RankOne, Float[Array, "d"], Innovation]:
    """The changes to Λ⁻¹ and θ̂ from one more row.

    >>> import numpy as np
    >>> inverse, theta, _ = sherman_morrison(np.eye(1), np.zeros(1), np.ones(1), 2.0)
    >>> inverse.formed(), theta
    (array([[-0.5]]), array([1.]))
    """
    direction = materialise(symmetric_times(inverse, phi))
    gain, error = materialise((1 / (1 + direction.dot(phi)), reward - theta.dot(phi)))
    return RankOne(-gain, direction), gain * error * direction, Innovation(gain, error)


def add_row(
    stats: Ridge, model: Int[Array, ""], row: Float[Array, "d+1"], count: Int[Array, ""]
) -> tuple[Ridge, Innovation]:
    """Add z = (φ, r) to one model, keeping it current in O(d²). Padding is z = 0, and counts 0."""
    own = lookup(stats.inverse, model), lookup(stats.theta, model)
    inverse, theta, innovation = sherman_morrison(*own, row[:-1], row[-1])
    inverse, theta = add_rank_one(stats.inverse, model, inverse), add_to(stats.theta, model, theta)
    recent = add_rank_one(stats.moments.recent, model, RankOne(1.0, row))
    return Ridge(Sum(stats.moments.settled, recent), stats.rows + count, inverse, theta), innovation
