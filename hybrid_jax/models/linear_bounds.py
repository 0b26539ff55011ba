"""Confidence intervals and posterior draws for a ridge fit. They work in NumPy and in JAX.

Features come as columns, `[d, n]`, and results as `[models, n]`. The columns are arms if the
model is shared, and contexts if it is disjoint.
"""

from typing import NamedTuple

from jaxtyping import Float

from hybrid_jax.maths.arrays import Array, Scalar, best, materialise, namespace
from hybrid_jax.models.ridge import Ridge, column_dots, diagonal, quadratic_form, times
from hybrid_jax.protocols import Rule


class Interval(NamedTuple):
    """Bounds on mean rewards. `bonus` is the half-width before any clipping."""

    estimate: Float[Array, "models n"]
    lower: Float[Array, "models n"]
    upper: Float[Array, "models n"]
    bonus: Float[Array, "models n"]

    @classmethod
    def around(cls, estimate: Array, bonus: Array) -> "Interval":
        return cls(estimate, estimate - bonus, estimate + bonus, bonus)

    def best_arm(self, rule: Rule) -> Array:
        """The arm that a rule picks, for the interval of a single decision."""
        scores = {"optimism": self.upper, "uncertainty": self.bonus, "pessimism": self.lower}
        return best(scores[rule].ravel())[1]


class Scales(NamedTuple):
    """What the data say about sizes, all models pooled.

    Attributes:
        noise: σ̂², the variance of the residuals.
        prior: τ², the variance of an entry of θ, were θ to account for all of the rewards.
        freedom: ν, the degrees of freedom behind σ̂².
    """

    noise: Scalar
    prior: Scalar
    freedom: Scalar


def scales(fit: Ridge, ridge: Scalar, reference: Ridge | None = None) -> Scales:
    """Estimate the scales. `reference` is a larger dataset to take the size of rewards from."""
    xp, moments = namespace(fit.theta), fit.moments.value
    reference = fit if reference is None else reference
    squares = diagonal(reference.moments.value)
    rewards, features = squares[:, -1].sum(), squares[:, :-1].sum()
    # While every reward is 0 so is every estimate, and any positive scale ranks the arms alike.
    rewards = xp.where(rewards > 0, rewards, 1)
    prior = rewards / xp.where(features > 0, features, 1)

    own = moments[:, -1, -1].sum()
    residuals = own - (fit.theta * (moments[:, :-1, -1] + ridge * fit.theta)).sum()
    residuals = xp.maximum(residuals, xp.finfo(own.dtype).eps * own)
    fitted = (1 - ridge * diagonal(fit.inverse)).sum()
    # One made-up residual, as large as a typical reward, keeps σ̂ from starting at 0.
    freedom = xp.maximum(fit.rows - fitted, 0) + 1
    noise = (residuals + rewards / xp.maximum(reference.rows, 1)) / freedom
    return materialise(Scales(noise, prior, freedom))


def fixed_bonus(fit: Ridge, features: Float[Array, "d n"], beta: Scalar) -> Array:
    """β‖φ‖ in the Λ⁻¹ norm."""
    return beta * _root(quadratic_form(fit.inverse, features))


def standard_error(fit: Ridge, features: Float[Array, "d n"], ridge: Scalar, size: Scales) -> Array:
    """The error of φᵀθ̂, from the noise and from the ridge's pull towards 0.

    Its square is σ̂²·φᵀΛ⁻¹φ + λ(λτ² − σ̂²)₊·φᵀΛ⁻²φ. The second term keeps directions that the data
    have not seen uncertain, however small the noise.
    """
    solved = times(fit.inverse, features)
    return _root(
        size.noise * column_dots(solved, features)
        + _shrinkage(ridge, size) * column_dots(solved, solved)
    )


def multiplier(confidence: Scalar, size: Scales) -> Scalar:
    """How many standard errors make an interval: √(2·log(2/δ)), and more while σ̂ is unsure."""
    xp = namespace(size.freedom)
    return xp.sqrt(size.freedom * xp.expm1(2 * xp.log(2 / (1 - confidence)) / size.freedom))


def tuned_bonus(
    fit: Ridge, features: Float[Array, "d n"], ridge: Scalar, confidence: Scalar, size: Scales
) -> Array:
    """The bonus that needs no β."""
    return multiplier(confidence, size) * standard_error(fit, features, ridge, size)


def anytime_beta(
    fit: Ridge, ridge: Scalar, confidence: Scalar, size: Scales
) -> Float[Array, "models 1"]:
    """The self-normalised radius σ√(2·log(models/δ) + log det(Λ/λ)) + √λ‖θ‖.

    From Abbasi-Yadkori, Pál and Szepesvári (2011), with estimates in place of σ and ‖θ‖.
    """
    xp, (models, d) = namespace(fit.theta), fit.theta.shape
    information = xp.maximum(-xp.linalg.slogdet(ridge * fit.inverse)[1], 0)
    radius = xp.sqrt(size.noise * (2 * xp.log(models / (1 - confidence)) + information))
    squared_norm = xp.maximum((fit.theta**2).sum(axis=1), d * size.prior)
    return (radius + xp.sqrt(ridge * squared_norm))[:, None]


def bias_reach(pooled: Ridge, online: Ridge, features: Float[Array, "d n"]) -> Array:
    """‖G_log Λ⁻¹φ‖₂: the most that a unit of ‖θ_log − θ‖ can move the pooled estimate."""
    moved = times(pooled.gram - online.gram, materialise(times(pooled.inverse, features)))
    return _root(column_dots(moved, moved))


def intersect(pooled: Interval, online: Interval) -> Interval:
    xp = namespace(pooled.estimate)
    lower, upper = xp.maximum(pooled.lower, online.lower), xp.minimum(pooled.upper, online.upper)
    # Bounds that cross show that max_bias is too small. They are put in order only to report them.
    estimate = xp.clip(pooled.estimate, xp.minimum(lower, upper), xp.maximum(lower, upper))
    return Interval(estimate, lower, upper, xp.minimum(pooled.bonus, online.bonus))


def posterior_theta(
    fit: Ridge, ridge: Scalar, size: Scales, normal: Float[Array, "models d draws"]
) -> Float[Array, "models d draws"]:
    """Draws of θ around θ̂, with the covariance that `standard_error` stands for."""
    xp = namespace(fit.theta)
    covariance = size.noise * fit.inverse + _shrinkage(ridge, size) * times(
        fit.inverse, fit.inverse
    )
    # Rounding can leave the matrix a hair short of positive definite.
    d = fit.theta.shape[1]
    covariance = covariance * (1 + 4 * d * xp.finfo(covariance.dtype).eps * xp.eye(d))
    return fit.theta[..., None] + times(xp.linalg.cholesky(covariance), normal)


def _shrinkage(ridge: Scalar, size: Scales) -> Scalar:
    return ridge * namespace(size.noise).maximum(ridge * size.prior - size.noise, 0)


def _root(square: Array) -> Array:
    xp = namespace(square)
    return xp.sqrt(xp.maximum(square, 0))
