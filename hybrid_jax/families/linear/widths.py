"""Width rules: how far a mean may lie from its estimate."""

import math
from typing import Any

from jaxtyping import Float

from hybrid_jax.core.components import static
from hybrid_jax.families.linear import ridge
from hybrid_jax.families.linear.parts import DesignMatrix, Fit, Prediction, Width
from hybrid_jax.families.linear.ridge import Ridge
from hybrid_jax.families.linear.sizes import Values
from hybrid_jax.maths.arrays import Array, Scalar, materialise, namespace, scalar_namespace
from hybrid_jax.maths.linalg import log_determinant
from hybrid_jax.maths.products import column_dots, diagonal, times

# A normal error passes √(2·log(1/δ)) standard errors on one side in under δ/6 of cases. So the
# lower bounds of three arms all hold, at half of δ, before any has to widen.
FREE_ARMS = 3

Around = tuple[Values, Values, Values]


class Fixed(Width):
    """The paper's: β‖φ‖ in the Λ⁻¹ norm."""

    beta: Scalar

    def around(self, fit: Fit, stats: Ridge, design: DesignMatrix) -> Around:
        bonus = ridge.bonus(design.leverage(stats), self.beta)
        return ridge.estimate(stats, design.columns), bonus, bonus


class Calibrated(Width):
    """The root of w² = 2·L·(variance + slope·w), which for clicks is Wilson's interval.

    L is log(1/δ), or the logarithm of an arm's neglect once that is larger, so that early noise
    never rules an arm out for good.

    Attributes:
        anytime: L grows with the data instead, as in the self-normalised bound.
        rivals: How many lower bounds must hold at once, since an arm is recommended for its own.
    """

    confidence: Scalar
    anytime: bool = static(default=False)
    rivals: int = static(default=1)

    def around(self, fit: Fit, stats: Any, design: DesignMatrix) -> Around:
        found, odds = fit.predict(stats, design), odds_of(self.confidence)
        grown = information(*fit.regression(stats)) / 2 if self.anytime else None
        below = _width(found, odds * max(self.rivals / FREE_ARMS, 1), 0, grown)
        return found.mean, below, _width(found, odds, 1, grown)

    def optimism(self, fit: Fit, stats: Any, design: DesignMatrix) -> Values:
        found = fit.predict(stats, design)
        grown = information(*fit.regression(stats)) / 2 if self.anytime else None
        return found.mean + _width(found, odds_of(self.confidence), 1, grown)


class OneSigma(Calibrated):
    """It explores by one standard error while an arm is played, and by more as it is neglected.

    The upper bounds of a flexible model would have it explore for too long.
    """

    def optimism(self, fit: Fit, stats: Any, design: DesignMatrix) -> Values:
        found = fit.predict(stats, design)
        xp = namespace(found.mean)
        return found.mean + xp.sqrt(xp.log(xp.maximum(found.neglect, math.e)) * found.variance)


class Guaranteed(Width):
    """The self-normalised bound (Abbasi-Yadkori et al., 2011), plus the ridge's bias.

    Rewards within `limits` are sub-Gaussian with R = (high − low)/2, by Hoeffding's lemma. The bias
    is λθᵀΛ⁻¹φ, and no term θⱼφⱼ is taken to be larger than the largest reward.
    """

    confidence: Scalar
    limits: tuple[Scalar, Scalar]

    def around(self, fit: Fit, stats: Ridge, design: DesignMatrix) -> Around:
        xp, (low, high), penalty = namespace(stats.theta), self.limits, fit.regression(stats)[1]
        features = design.columns
        moved = materialise(times(stats.inverse, features))
        odds = len(stats.theta) * odds_of(self.confidence)
        evidence = 2 * xp.log(odds) + information(stats, penalty)
        typical = xp.sqrt(diagonal(stats.gram).sum(axis=0) / xp.maximum(stats.rows, 1))
        reach = xp.maximum(typical[:, None], abs(features))
        most = xp.maximum(abs(low), abs(high)) / xp.where(reach > 0, reach, xp.inf)
        noise = (high - low) / 2 * xp.sqrt(evidence * abs(column_dots(moved, features)))
        bonus = noise + column_dots(abs(moved), penalty[:, None] * most)
        return ridge.estimate(stats, features), bonus, bonus


def odds_of(confidence: Scalar) -> Scalar:
    """1/δ. A normal error passes √(2·log(1/δ)) standard errors, either way, less often than δ."""
    return 1 / (1 - confidence)


def information(stats: Ridge, penalty: Float[Array, "p"]) -> Float[Array, "models 1"]:
    """log det(Λ/λ)."""
    xp = namespace(stats.theta)
    root = xp.sqrt(penalty)
    return xp.maximum(-log_determinant(root[:, None] * root * stats.inverse), 0)[:, None]


def student(odds: Scalar, freedom: Scalar) -> Scalar:
    """The factor on a squared width that allows for estimating σ. It falls to 1 as ν grows."""
    xp = scalar_namespace(freedom, odds)
    exponent = 2 * xp.log(odds) / freedom
    return materialise(xp.expm1(exponent) / exponent)


def _width(found: Prediction, odds: Scalar, side: int, grown: Array) -> Values:
    xp, variance = namespace(found.mean), found.variance
    if grown is None:
        evidence = xp.log(xp.maximum(odds, found.neglect))
    else:
        evidence = xp.log(odds * len(found.mean)) + grown
    variance = variance if found.unexplained is None else variance + found.unexplained
    square = (
        evidence * variance * (2 if found.freedom is None else 2 * student(odds, found.freedom))
    )
    if found.slopes is None:
        return xp.sqrt(square)
    lean = evidence * found.leverage * found.slopes[side]
    return lean + xp.sqrt(lean * lean + square)
