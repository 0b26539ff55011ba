"""Thompson sampling from any fit, and the probability of the arm that a draw picks."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float, Int
from scipy.special import ndtr

from hybrid_jax.core.agent import DRAWS, Propensity, sampled_propensity
from hybrid_jax.families.linear.parts import DesignMatrix, Fit
from hybrid_jax.families.linear.sizes import BanditSizes, Contexts, as_columns, by_arm
from hybrid_jax.maths.arrays import Array, Scalar, chunks, materialise, namespace
from hybrid_jax.maths.choice import Mask, Preference, among, aside, at
from hybrid_jax.maths.compiler import across_trials
from hybrid_jax.maths.linalg import cholesky
from hybrid_jax.maths.products import times
from hybrid_jax.maths.sampling import Random, normal

# A normal number is never further than this many standard deviations from its mean.
REACH = 8.0
# A sampled propensity rests on about so many numbers, and on so many draws at least.
DRAWN, FEWEST = 2**13, 128
LOG_STEP = 1 / 32
NODES = np.exp(np.arange(-16, 0, LOG_STEP))

Means = Float[Array, "*rows arms"]


class Thompson(NamedTuple):
    """A fit's posterior over the mean rewards, in the fit's units, and scaled by `spread`."""

    fit: Fit
    stats: Any
    spec: BanditSizes
    spread: Scalar

    def draw(self, random: Random, contexts: Contexts) -> Means:
        """The mean rewards under one θ."""
        if self.spec.disjoint:
            # Arms are independent, so drawing φᵀθ directly saves a factorisation for each.
            mean, error = self.marginals(contexts)
            return mean + error * normal(random, mean.shape)
        theta = self.fit.regression(self.stats)[0].theta
        design = self.fit.design(self.stats, contexts)
        noise = self.spread * normal(random, (*theta.shape, 1))
        drawn = materialise(drawn_theta(theta, self.fit.covariance(self.stats), noise))
        return times(drawn[..., 0], design)[0]

    def sampler(self, contexts: Contexts) -> Callable[[np.random.Generator, int, slice], Array]:
        """For many rows of arms that share θ: so many draws for each of a slice of the rows.

        Only differences between arms decide. Those need just the features that differ, which are
        few where contexts are categories, and a factor no larger than the arms' own covariance.
        """
        (n_rows, _, n_arms), theta = contexts.shape, self.fit.regression(self.stats)[0].theta[0]
        design = self.fit.design(self.stats, as_columns(contexts)).reshape(-1, n_rows, n_arms)
        differs = np.flatnonzero((design != design[..., :1]).any(axis=(1, 2)))
        apart = (design[differs] - design[differs, :, :1]).transpose(1, 0, 2)
        mean, covariance = theta[differs] @ apart, self.fit.covariance(self.stats, differs)
        if by_arms := n_arms <= len(differs):
            covariance = apart.mT @ covariance @ apart
        root = self.spread * root_of(covariance).mT

        def draws(random: np.random.Generator, count: int, rows: slice) -> Array:
            noise = random.standard_normal((len(mean[rows]), count, root.shape[-1]))
            drawn = noise @ root[rows] if by_arms else noise @ root @ apart[rows]
            return np.add(drawn, mean[rows, None], out=drawn)

        return draws

    def marginals(self, contexts: Contexts) -> tuple[Means, Means]:
        """The mean and the standard deviation of each arm's."""
        design = DesignMatrix(self.fit.design(self.stats, as_columns(contexts)))
        found = self.fit.predict(self.stats, design)
        return by_arm(found.mean, contexts), by_arm(self.spread * found.variance**0.5, contexts)

    def live_draw(
        self, rng: np.random.Generator, contexts: Contexts
    ) -> tuple[Preference, Propensity]:
        n_arms = self.spec.n_arms
        if not self.spec.disjoint:
            # Such arms are correlated, and no integral of one variable gives the propensity.
            draws, count = self.sampler(contexts), int(np.clip(DRAWN // n_arms, FEWEST, DRAWS))
            drawn = Preference(draws(rng, 1, np.s_[:])[:, 0])

            def sampled(available: Mask, picks: Array) -> Array:
                others = functools.partial(draws, aside(rng), count - 1)
                return sampled_propensity(drawn, others, count)(available, picks)

            return drawn, sampled
        mean, error = self.marginals(contexts)

        def integrated(available: Mask, picks: Array) -> Array:
            own, parts = among(mean, available), chunks(len(picks), len(NODES) * n_arms)
            return np.concatenate([probability_highest(own[x], error[x], picks[x]) for x in parts])

        return Preference(mean + error * normal(rng, mean.shape)), integrated


def root_of(covariance: Float[np.ndarray, "*rows n n"]) -> Float[np.ndarray, "*rows n n"]:
    """A factor, for a matrix that may be singular, as that of arms which are alike is."""
    size = np.einsum("...ii", covariance)[..., None, None]
    try:
        return np.linalg.cholesky(
            covariance + (1e-12 * size + 1e-300) * np.eye(covariance.shape[-1])
        )
    except np.linalg.LinAlgError:
        values, vectors = np.linalg.eigh(covariance)
        return vectors * values.clip(0)[..., None, :] ** 0.5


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
