"""Posterior draws for a live bandit, and the probability of the arm that a draw picks."""

import numpy as np
from jaxtyping import Float, Int
from scipy.special import ndtr

from hybrid_jax.families.linear import bounds as linear_bounds
from hybrid_jax.families.linear import ridge
from hybrid_jax.families.linear.agent import Fits
from hybrid_jax.live.inputs import chunks
from hybrid_jax.maths import choice as choices

# With shared features, a probability rests on so many draws, the one that chose included.
DRAWS = 2_000

# A normal number is never further than this many standard deviations from its mean.
REACH = 8.0
LOG_STEP = 1 / 32
NODES = np.exp(np.arange(-16, 0, LOG_STEP))


def sample(
    fits: Fits, features: Float[np.ndarray, "rows *arms d"], rng: np.random.Generator, draws: int
) -> Float[np.ndarray, "draws rows arms"]:
    """Mean rewards from the posterior, each row under its own draws of θ."""
    if fits.spec.disjoint:
        mean, error = _marginals(fits, features)
        return mean + error * rng.standard_normal((draws, *mean.shape))
    fit, penalty = fits.pooled, fits.oracle.ridge
    normal = rng.standard_normal((len(features) * draws, fits.spec.n_features)).T
    size = linear_bounds.scales(fit, penalty)
    theta = linear_bounds.posterior_theta(fit, penalty, size, normal[None])[0]
    return (theta.T.reshape(len(features), draws, -1) @ features.mT).swapaxes(0, 1)


def win_probability(
    fits: Fits,
    features: Float[np.ndarray, "rows *arms d"],
    available: choices.Mask,
    picks: Int[np.ndarray, " rows"],
    drawn: Float[np.ndarray, "rows arms"],
    rng: np.random.Generator,
) -> Float[np.ndarray, " rows"]:
    """The probability that a draw ranks each row's pick first. `drawn` is the draw that chose.

    Arms that share θ are correlated, and no integral of one variable serves. But the draw that
    chose is as likely to be any one of a set of draws, so given the set, the share of it that an
    arm wins is exactly the probability of that choice. It is never 0 for the arm that won.
    """
    width = len(NODES) if fits.spec.disjoint else DRAWS
    probability, rng = np.empty(len(picks)), choices.aside(rng)
    for rows in chunks(len(picks), width * max(fits.spec.n_arms, fits.spec.n_features)):
        allowed = None if available is None else available[rows]
        if fits.spec.disjoint:
            mean, error = _marginals(fits, features[rows])
            probability[rows] = chance_of_highest(choices.among(mean, allowed), error, picks[rows])
        else:
            scores = np.concatenate(
                [drawn[None, rows], sample(fits, features[rows], rng, DRAWS - 1)]
            )
            shares = choices.best_shares(scores, allowed).mean(axis=0)
            probability[rows] = choices.at(shares, picks[rows])
    return probability


def chance_of_highest(
    mean: Float[np.ndarray, "rows arms"],
    error: Float[np.ndarray, "rows arms"],
    picks: Int[np.ndarray, " rows"],
) -> Float[np.ndarray, " rows"]:
    """For independent normals, ∫ the pick's density × the others' distribution functions.

    The integrand is 0 below the highest of the arms' lower ends. An arm can then change it quickly
    only within its own width of that point, so nodes spaced geometrically from there resolve every
    arm, however much their widths differ.

    >>> chance_of_highest(np.array([[0.0, 1.0]]), np.array([[1.0, 0.0]]), np.array([0])).round(5)
    array([0.15866])
    """
    # Exact ties, as at a context of zeros, become equal shares.
    error = np.maximum(error, 1e-150)
    lead, own = mean - choices.at(mean, picks)[:, None], choices.at(error, picks)[:, None]
    low = (lead - REACH * error).max(axis=1, keepdims=True)
    offsets = np.maximum(REACH * own - low, 0) * NODES
    lead[np.arange(len(picks)), picks] = -np.inf
    with np.errstate(over="ignore"):
        beaten = ndtr(((low - lead)[..., None] + offsets[:, None]) / error[..., None]).prod(axis=1)
        density = np.exp(-(((low + offsets) / own) ** 2) / 2) / (own * np.sqrt(2 * np.pi))
    return np.minimum((density * beaten * offsets).sum(axis=1) * LOG_STEP, 1)


def _marginals(
    fits: Fits, contexts: Float[np.ndarray, "rows d"]
) -> tuple[Float[np.ndarray, "rows arms"], Float[np.ndarray, "rows arms"]]:
    """The posterior mean and standard deviation of each disjoint arm's mean reward."""
    fit, penalty = fits.pooled, fits.oracle.ridge
    size = linear_bounds.scales(fit, penalty)
    error = linear_bounds.standard_error(fit, contexts.T, penalty, size)
    return ridge.predict(fit.theta, contexts.T).T, error.T
