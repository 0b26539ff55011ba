"""Thompson sampling from any fit, and the probability of the arm that a draw picks."""

from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float, Int
from scipy.special import ndtr

from hybrid_jax.core.agent import DRAWS, Propensity, sampled_propensity
from hybrid_jax.families.linear.parts import Fit
from hybrid_jax.families.linear.sizes import BanditSizes, Contexts, as_columns, by_arm
from hybrid_jax.maths.arrays import Array, Scalar, chunks, materialise, namespace
from hybrid_jax.maths.choice import Mask, Preference, among, aside, at
from hybrid_jax.maths.compiler import across_trials
from hybrid_jax.maths.linalg import cholesky
from hybrid_jax.maths.products import times
from hybrid_jax.maths.sampling import Random, normal

# A normal number is never further than this many standard deviations from its mean.
REACH = 8.0
LOG_STEP = 1 / 32
NODES = np.exp(np.arange(-16, 0, LOG_STEP))

Means = Float[Array, "*rows arms"]


class Posterior(NamedTuple):
    """A fit's posterior over the mean rewards, in the fit's units, and scaled by `spread`."""

    model: Fit
    fit: Any
    spec: BanditSizes
    spread: Scalar

    def draw(self, random: Random, contexts: Contexts) -> Means:
        """Each row under its own θ."""
        if self.spec.disjoint:
            # Arms are independent, so drawing φᵀθ directly saves a factorisation for each.
            mean, error = self.marginals(contexts)
            return mean + error * normal(random, mean.shape)
        return self.shared_draws(random, contexts, 1)[..., 0, :]

    def shared_draws(
        self, random: Random, contexts: Contexts, count: int
    ) -> Float[Array, "*rows count arms"]:
        rows, theta = contexts.shape[:-2], self.model.regression(self.fit)[0].theta
        p, design = theta.shape[1], self.model.design(self.fit, as_columns(contexts))
        noise = self.spread * normal(random, (*rows, count, p)).reshape(1, -1, p).mT
        drawn = materialise(drawn_theta(theta, self.model.covariance(self.fit), noise)).mT
        design = design.T.reshape(*rows, -1, p).mT if rows else design
        return times(drawn.reshape(*rows, count, p), design)

    def marginals(self, contexts: Contexts) -> tuple[Means, Means]:
        """The mean and the standard deviation of each arm's."""
        found = self.model.predict(self.fit, as_columns(contexts))
        return by_arm(found.mean, contexts), by_arm(self.spread * found.variance**0.5, contexts)

    def live_draw(
        self, rng: np.random.Generator, contexts: Contexts
    ) -> tuple[Preference, Propensity]:
        drawn, width = (
            Preference(self.draw(rng, contexts)),
            max(self.spec.n_arms, self.spec.n_features),
        )

        def integrated(available: Mask, picks: Array) -> Array:
            mean, error = self.marginals(contexts)
            mean, parts = among(mean, available), chunks(len(picks), len(NODES) * width)
            return np.concatenate([probability_highest(mean[x], error[x], picks[x]) for x in parts])

        def sampled(available: Mask, picks: Array) -> Array:
            """Arms that share θ are correlated, and no integral of one variable serves."""
            random = aside(rng)

            def others(rows: slice) -> Means:
                return self.shared_draws(random, contexts[rows], DRAWS - 1)

            return sampled_propensity(drawn, others, width)(available, picks)

        return drawn, integrated if self.spec.disjoint else sampled


def drawn_theta(
    theta: Float[Array, "models d"],
    covariance: Float[Array, "models d d"],
    normal: Float[Array, "models d draws"],
) -> Float[Array, "models d draws"]:
    xp, d = namespace(theta), theta.shape[1]
    # Rounding can leave the matrix a hair short of positive definite.
    covariance = covariance * (1 + 4 * d * xp.finfo(covariance.dtype).eps * xp.eye(d))
    return theta[..., None] + times(across_trials(cholesky, materialise(covariance)), normal)


def probability_highest(
    mean: Float[np.ndarray, "rows arms"],
    error: Float[np.ndarray, "rows arms"],
    picks: Int[np.ndarray, " rows"],
) -> Float[np.ndarray, " rows"]:
    """For independent normals, ∫ the pick's density × the others' distribution functions.

    The integrand is 0 below the highest of the arms' lower ends. An arm can then change it quickly
    only within its own width of that point, so nodes spaced geometrically from there resolve every
    arm, however much their widths differ.

    >>> probability_highest(np.array([[0.0, 1.0]]), np.array([[1.0, 0.0]]), np.array([0])).round(5)
    array([0.15866])
    """
    # Exact ties, as at a context of zeros, become equal shares.
    error = np.maximum(error, 1e-150)
    lead, own = mean - at(mean, picks)[:, None], at(error, picks)[:, None]
    low = (lead - REACH * error).max(axis=1, keepdims=True)
    offsets = np.maximum(REACH * own - low, 0) * NODES
    lead[np.arange(len(picks)), picks] = -np.inf
    with np.errstate(over="ignore"):
        beaten = ndtr(((low - lead)[..., None] + offsets[:, None]) / error[..., None]).prod(axis=1)
        density = np.exp(-(((low + offsets) / own) ** 2) / 2) / (own * np.sqrt(2 * np.pi))
    return np.minimum((density * beaten * offsets).sum(axis=1) * LOG_STEP, 1)
