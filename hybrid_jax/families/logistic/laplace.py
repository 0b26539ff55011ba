"""Logistic regression from sums, by Laplace's approximation. It works in NumPy and in JAX.

Near a fit, a row's likelihood is that of a weighted row of least squares. Such sums hold only near
the fit that they were made at, so they are moved along with it.
"""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from hybrid_jax.core.trajectory import Trajectory
from hybrid_jax.families.linear import moments
from hybrid_jax.families.linear.moments import Moments
from hybrid_jax.families.linear.standard_ridge import FEATURES, with_ones
from hybrid_jax.maths.arrays import Array, namespace
from hybrid_jax.maths.standardiser import Standardiser

LARGEST_ODDS = 15.0  # as a logarithm

Theta = Float[Array, "models d+1"]


class Anchor(NamedTuple):
    """Where sums were made. The log-odds are `base` + θ·(1, standard scores).

    Attributes:
        standardiser: Of the features, and then of the log-odds, whose origin is the base.
        growth: The logarithm of all the factors by which each model's sums have been multiplied.
    """

    standardiser: Standardiser
    theta: Theta
    growth: Float[Array, "models"]

    @property
    def base(self) -> Float[Array, ""]:
        return self.standardiser.origin[-1]

    def scores(self, features: Float[Array, "d n"]) -> Float[Array, "d+1 n"]:
        return with_ones(self.standardiser.take(FEATURES).scores(features))

    def restated(self, later: Standardiser) -> "Anchor":
        """The same log-odds, in other scores."""
        xp, (shift, factor) = namespace(self.theta), self.standardiser.towards(later)
        intercept = self.theta[:, 0] + self.theta[:, 1:] @ shift[:-1] - shift[-1]
        slopes = self.theta[:, 1:] / xp.where(factor[:-1] > 0, factor[:-1], xp.inf)
        return Anchor(later, xp.concatenate([intercept[:, None], slopes], axis=1), self.growth)


def sigmoid(odds: Array) -> Array:
    """From log-odds to a probability."""
    return 1 / (1 + np.e ** -odds.clip(-LARGEST_ODDS, LARGEST_ODDS))


def working_rows(at: Anchor, steps: Trajectory, weights: Array) -> Float[Array, "rows d+2"]:
    """√w·(φ, φᵀθ + (r − p)/w), where w = p(1 − p). Padding is all zeros."""
    xp, origin = namespace(at.theta, steps.reward), at.standardiser.origin[:-1]
    scores = at.scores(xp.where(steps.valid[:, None], steps.observation, origin).T).T
    own = xp.vecdot(scores, at.theta[steps.action % len(at.theta)])
    p, curvature = sigmoid(at.base + own), _curvature(at.base + own)
    target = own + (xp.where(steps.valid, steps.reward, 0) - p) / curvature
    root = xp.sqrt(steps.valid * weights * curvature)
    return xp.concatenate([scores, target[:, None]], axis=1) * root[:, None]


def following(sums: Moments, old: Anchor, new: Anchor) -> Anchor:
    """`new`, with the growth in curvature that the move there brings to these sums."""
    was, now = _mean_odds(_restated(sums, old, new), old, new)
    growth = namespace(sums).log(_curvature(now) / _curvature(was))
    return new._replace(growth=old.growth + growth[:, 0])


def rebased(sums: Moments, old: Anchor, new: Anchor) -> Moments:
    """Sums that were made at one fit, as they would be at another.

    A model's rows all follow the move in its mean log-odds along the sigmoid, and any further move
    along the tangent. So the rate of clicks is right whatever order they came in.
    """
    xp, sums = namespace(sums), _restated(sums, old, new)
    before, gram = old.restated(new.standardiser).theta, sums[:, :-1, :-1]
    (was, now), growth = _mean_odds(sums, old, new), xp.exp(new.growth - old.growth)[:, None]
    more = gram[:, 0] * ((sigmoid(now) - sigmoid(was)) / _curvature(was) - growth * (now - was))
    target = sums[:, :-1, -1] + (growth - 1) * xp.vecdot(gram, before[:, None]) - more
    gram = xp.concatenate([growth[..., None] * gram, target[..., None]], axis=2)
    # Nothing reads the sum of the squared targets, since the noise is known.
    return xp.concatenate([gram, xp.pad(target, ((0, 0), (0, 1)))[:, None]], axis=1)


def _restated(sums: Moments, old: Anchor, new: Anchor) -> Moments:
    return moments.moved([sums], *old.standardiser.towards(new.standardiser))[0]


def _mean_odds(sums: Moments, old: Anchor, new: Anchor) -> list[Float[Array, "models 1"]]:
    """Of each model's rows, before the move and after it."""
    xp, total = namespace(sums), sums[:, 0, :-1]
    mean = total / xp.where(total[:, :1] > 0, total[:, :1], xp.inf)
    thetas = old.restated(new.standardiser).theta, new.theta
    return [new.base + xp.vecdot(mean, theta)[:, None] for theta in thetas]


def _curvature(odds: Array) -> Array:
    return sigmoid(odds) * sigmoid(-odds)
