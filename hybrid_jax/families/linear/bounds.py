"""Confidence intervals and posterior draws for a ridge fit. They work in NumPy and in JAX.

Features come as columns, `[d, n]`, and results as `[models, n]`. The columns are arms if the
model is shared, and contexts if it is disjoint.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

from jaxtyping import Float

from hybrid_jax.core.policies import Bounds
from hybrid_jax.families.linear.ridge import Ridge
from hybrid_jax.maths.arrays import Array, Scalar, materialise, namespace, scalar_namespace
from hybrid_jax.maths.compiler import across_trials
from hybrid_jax.maths.linalg import cholesky, log_determinant
from hybrid_jax.maths.products import (
    both_forms,
    column_dots,
    diagonal,
    quadratic_form,
    row_sums,
    times,
)

# A normal error passes √(2·log(1/δ)) standard errors on one side in under δ/6 of cases. So the
# lower bounds of three arms all hold, at half of δ, before any has to widen.
FREE_ARMS = 3


class Scales(NamedTuple):
    """What the data say about sizes.

    Attributes:
        noise: σ̂², the variance of the residuals, for each model or for all.
        prior: τ², the variance of an entry of θ, judged by the rewards that the fit explains.
        freedom: ν, the degrees of freedom behind σ̂².
    """

    noise: Float[Array, "models 1"] | Scalar
    prior: Scalar
    freedom: Scalar


def scales(fit: Ridge, ridge: Scalar, fallback: Scales | None = None) -> Scales:
    """Estimate the scales. Until a reward differs from 0, they are at least those of `fallback`."""
    xp, moments = namespace(fit.theta), fit.moments.value
    squares = diagonal(moments)
    # For each model: Σr², Σ‖φ‖², θ̂ᵀΣrφ (the part of Σr² explained), ‖θ̂‖², and the trace of Λ⁻¹.
    rewards, theta = squares[:, -1], fit.theta
    terms = [squares[:, :-1], theta * moments[:, :-1, -1], theta**2, diagonal(fit.inverse)]
    features, explained, norm, trace = row_sums(terms)
    residuals = xp.maximum(rewards - explained - ridge * norm, xp.finfo(theta.dtype).eps * rewards)
    fitted = theta.shape[1] - ridge * trace
    all_rewards, all_features, all_explained, all_residuals, all_fitted = row_sums(
        [rewards, features, explained, residuals, fitted]
    )
    blank, all_features = all_rewards == 0, all_features + (all_features == 0)

    # One made-up residual, as large as a typical reward, keeps σ̂ from starting at 0. While every
    # reward is 0, any size ranks the arms alike, and that of a click keeps the bounds honest.
    freedom = xp.maximum(fit.rows - all_fitted, 0) + 1
    noise = (all_residuals + all_rewards / (fit.rows + blank) + blank) / freedom
    if len(moments) > 1:
        # An arm that is noisier than the rest, as one with more clicks is, keeps its own noise.
        own_freedom = xp.maximum(features * (fit.rows / all_features) - fitted, 0) + 1
        noise = xp.maximum(noise, (residuals + noise) / own_freedom)[:, None]
    # The last factor undoes the ridge's pull on what the fit explains.
    prior = all_explained / all_features * (1 + ridge * theta.size / all_features)
    if fallback is not None:
        noise, prior = xp.maximum(noise, blank * fallback.noise), prior + blank * fallback.prior
    return materialise(Scales(noise, prior, freedom))


def odds_of(confidence: Scalar) -> Scalar:
    """1/δ. A normal error passes √(2·log(1/δ)) standard errors, either way, less often than δ."""
    return 1 / (1 - confidence)


def side_odds(confidence: Scalar, n_arms: int, side: int) -> Scalar:
    """The recommended arm is chosen for its lower bound, so all of those must hold at once."""
    return odds_of(confidence) * (max(n_arms / FREE_ARMS, 1) if side < 0 else 1)


def fixed_bonus(fit: Ridge, features: Float[Array, "d n"], beta: Scalar) -> Array:
    """β‖φ‖ in the Λ⁻¹ norm."""
    return beta * _root(quadratic_form(fit.inverse, features))


def standard_error(fit: Ridge, features: Float[Array, "d n"], ridge: Scalar, size: Scales) -> Array:
    """The error of φᵀθ̂, from the noise and from the ridge's pull towards 0.

    Its square is σ̂²·φᵀΛ⁻¹φ + λ(λτ² − σ̂²)₊·φᵀΛ⁻²φ. The second term keeps directions that the data
    have not seen uncertain, however small the noise.
    """
    return _root(_leverage_and_variance(fit, features, ridge, size)[1])


def tuned_bonus(
    fit: Ridge, features: Float[Array, "d n"], ridge: Scalar, confidence: Scalar, size: Scales
) -> Array:
    """The bonus that needs no β: √(2·log(1/δ)) standard errors, and more while σ̂ is unsure.

    An arm's neglect, its leverage over that of the average row, takes the place of 1/δ once it is
    larger. It grows while the arm goes unplayed, so early bad luck never rules it out for good.
    """
    xp, odds = namespace(fit.theta), odds_of(confidence)
    leverage, variance = _leverage_and_variance(fit, features, ridge, size)
    neglect = leverage * (fit.rows / fit.theta.size)
    return _root(variance * 2 * xp.log(xp.maximum(odds, neglect)) * student(odds, size.freedom))


def anytime_beta(
    fit: Ridge, ridge: Scalar, confidence: Scalar, size: Scales
) -> Float[Array, "models 1"]:
    """The self-normalised radius σ√(2·log(models/δ) + log det(Λ/λ)) + √λ‖θ‖.

    From Abbasi-Yadkori, Pál and Szepesvári (2011), with estimates in place of σ and ‖θ‖.
    """
    xp, (models, d) = namespace(fit.theta), fit.theta.shape
    evidence, odds = 2 * xp.log(models / (1 - confidence)), odds_of(confidence)
    # Under θ ~ N(0, τ²I), ‖θ‖ ≤ τ(√d + √evidence) for all models at once, at the same level.
    norm = _root(size.prior) * (d**0.5 + xp.sqrt(evidence))
    norm = xp.maximum(_root((fit.theta**2).sum(axis=1, keepdims=True)), norm)
    radius = xp.sqrt(size.noise * (evidence + information(fit, ridge))) + xp.sqrt(ridge) * norm
    return radius * xp.sqrt(student(odds, size.freedom))


def guaranteed_bonus(
    fit: Ridge,
    features: Float[Array, "d n"],
    ridge: Scalar,
    confidence: Scalar,
    limits: tuple[Scalar, Scalar],
    size: Scales,
) -> Array:
    """The same paper's bound on the noise, with nothing estimated, plus the ridge's largest pull.

    Rewards within `limits` are sub-Gaussian with R = (high − low)/2, by Hoeffding's lemma. The pull
    is λθᵀΛ⁻¹φ, and no term θⱼφⱼ is taken to be larger than the largest reward.
    """
    xp, (low, high) = namespace(fit.theta, features), limits
    moved = materialise(times(fit.inverse, features))
    # Residuals can be larger only if the limits are those of the means, as a `clip` may be.
    is_blank = diagonal(fit.moments.value)[:, -1].sum() == 0
    noise = xp.maximum((high - low) ** 2 / 4, ~is_blank * size.noise)
    evidence = 2 * xp.log(len(fit.theta) * odds_of(confidence)) + information(fit, ridge)
    typical = _root(diagonal(fit.gram).sum(axis=0) / xp.maximum(fit.rows, 1))
    reach = xp.maximum(typical[:, None], abs(features))
    most = xp.maximum(abs(low), abs(high)) / xp.where(reach > 0, reach, xp.inf)
    return _root(noise * evidence * column_dots(moved, features)) + ridge * column_dots(
        abs(moved), most
    )


def information(fit: Ridge, ridge: Scalar) -> Float[Array, "models 1"]:
    """log det(Λ/λ), for one λ or one for each feature."""
    xp = namespace(fit.theta)
    root = xp.sqrt(ridge) * xp.ones(fit.theta.shape[1])
    return xp.maximum(-log_determinant(root[:, None] * root * fit.inverse), 0)[:, None]


def bias_reach(pooled: Ridge, online: Ridge, features: Float[Array, "d n"]) -> Array:
    """‖G_log Λ⁻¹φ‖₂: the most that a unit of ‖θ_log − θ‖ can move the pooled estimate."""
    moved = times(pooled.gram - online.gram, materialise(times(pooled.inverse, features)))
    return _root(column_dots(moved, moved))


def intersect(pooled: Bounds, online: Bounds) -> Bounds:
    xp = namespace(pooled.estimate)
    lower, upper = xp.maximum(pooled.lower, online.lower), xp.minimum(pooled.upper, online.upper)
    # Bounds that cross show that max_bias is too small. They are put in order only to report them.
    estimate = xp.clip(pooled.estimate, xp.minimum(lower, upper), xp.maximum(lower, upper))
    return Bounds(estimate, lower, upper, xp.minimum(pooled.bonus, online.bonus))


def covariance(fit: Ridge, ridge: Scalar, size: Scales) -> Float[Array, "models d d"]:
    """Of θ about θ̂: the one that `standard_error` stands for."""
    xp = namespace(fit.theta)
    noise, shrinkage = (xp.reshape(x, (-1, 1, 1)) for x in (size.noise, _shrinkage(ridge, size)))
    return noise * fit.inverse + shrinkage * times(fit.inverse, fit.inverse)


def drawn_theta(
    theta: Float[Array, "models d"],
    covariance: Float[Array, "models d d"],
    normal: Float[Array, "models d draws"],
) -> Float[Array, "models d draws"]:
    xp, d = namespace(theta), theta.shape[1]
    # Rounding can leave the matrix a hair short of positive definite.
    covariance = covariance * (1 + 4 * d * xp.finfo(covariance.dtype).eps * xp.eye(d))
    return theta[..., None] + times(across_trials(cholesky, materialise(covariance)), normal)


def drawn_means(
    theta: Float[Array, "1 d"],
    covariance: Float[Array, "1 d d"],
    features: Float[Array, "*rows d arms"],
    normal: Callable[[tuple[int, ...]], Array],
) -> Float[Array, "*rows arms"]:
    """Mean rewards, each row under its own draw of θ."""
    *rows, d, _ = features.shape
    drawn = drawn_theta(theta, covariance, normal((*rows, d)).reshape(1, -1, d).mT)
    return times(materialise(drawn).mT.reshape(*rows, 1, d), features)[..., 0, :]


def _leverage_and_variance(
    fit: Ridge, features: Float[Array, "d n"], ridge: Scalar, size: Scales
) -> tuple[Array, Array]:
    leverage, squared = both_forms(fit.inverse, features)
    return leverage, size.noise * leverage + _shrinkage(ridge, size) * squared


def exploring_errors(neglect: Array) -> Array:
    """How many standard errors of optimism a kernel or a logistic model explores with.

    One is enough while an arm is played. The rest grows with its neglect, its leverage over that
    of the average row, so that early bad luck never rules it out for good.
    """
    xp = namespace(neglect)
    return xp.sqrt(xp.log(xp.maximum(neglect, math.e)))


def student(odds: Scalar, freedom: Scalar) -> Scalar:
    """The factor on a squared width that pays for estimating σ. It falls to 1 as ν grows."""
    xp = scalar_namespace(freedom, odds)
    exponent = 2 * xp.log(odds) / freedom
    return materialise(xp.expm1(exponent) / exponent)


def _shrinkage(ridge: Scalar, size: Scales) -> Scalar:
    return ridge * namespace(size.noise).maximum(ridge * size.prior - size.noise, 0)


def _root(square: Array) -> Array:
    xp = namespace(square)
    return xp.sqrt(xp.maximum(square, 0))
