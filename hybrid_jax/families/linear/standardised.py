"""The default linear fit: predictions from a regression in standard scores."""

from collections.abc import Iterator
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float, Int

from hybrid_jax.core.components import static
from hybrid_jax.core.policies import Bounds, Rule
from hybrid_jax.core.trajectory import Trajectory
from hybrid_jax.families.linear import moments, ridge, standard_ridge
from hybrid_jax.families.linear.bandit_totals import BanditTotals
from hybrid_jax.families.linear.diagnostics import unknown_scale
from hybrid_jax.families.linear.moments import Moments
from hybrid_jax.families.linear.parts import DesignMatrix, Fit, Prediction
from hybrid_jax.families.linear.ridge import Ridge
from hybrid_jax.families.linear.sizes import BanditSizes, Values
from hybrid_jax.families.linear.standard_ridge import LEAST_NOISE, FitOptions, Standard
from hybrid_jax.maths.arrays import Array, Scalar, materialise, namespace, scalar_namespace
from hybrid_jax.maths.choice import TIE, tied
from hybrid_jax.maths.products import Columns, row_sums
from hybrid_jax.maths.standardiser import Standardiser

# Rewards that have taken two values alone, so many times, are taken to have no third.
BINARY_ROWS = 20
# Up to so many models × features³, a refit takes about a millisecond.
QUICK_REFIT = 250_000
# After m of n rows, the units are out by about √m/n. Bounds move by less than so many times that.
LAG_ERROR = 2.0

RewardLimits = tuple[Scalar, Scalar]


class StandardisedFit(Fit[Standard]):
    """Its state is a `Standard`.

    Attributes:
        reward_range: What rewards are known to lie within, however few have come.
        limits: What the bounds will be clipped to, which gives the unit until rewards differ.
    """

    reward_range: RewardLimits | None = None
    limits: RewardLimits | None = None
    options: FitOptions = static(default=FitOptions())

    def init(self, spec: BanditSizes, xp: ModuleType) -> Standard:
        return standard_ridge.empty(spec, xp)

    def absorb(self, stats: Standard, steps: Trajectory, weights: Array = None) -> Standard:
        return standard_ridge.absorb(stats, steps, weights)

    def refit(self, stats: Standard) -> Standard:
        return standard_ridge.refit(stats, self.options)

    def update(self, stats: Standard, pull: Trajectory) -> Standard:
        return standard_ridge.update(stats, pull, self.options)

    def enlarged(self, stats: Standard, larger: BanditSizes) -> Standard:
        return standard_ridge.enlarged(stats, larger)

    def predict(self, stats: Standard, design: DesignMatrix) -> Prediction:
        mean, leverage = ridge.estimate(stats.ridge, design.columns), design.leverage(stats.ridge)
        noise = noise_of(stats)
        neglect = leverage * (stats.rows / stats.ridge.theta.size)
        slopes = self._slopes(stats, noise)
        return Prediction(mean, leverage * noise.at(mean), neglect, noise.freedom, leverage, slopes)

    def regression(self, stats: Standard) -> tuple[Ridge, Float[Array, "d+1"]]:
        return stats.ridge, stats.penalty

    def with_regression(self, stats: Standard, regression: Ridge) -> Standard:
        return stats._replace(ridge=regression)

    def noise(self, stats: Standard) -> Array:
        return noise_of(stats).own

    def design(self, stats: Standard, features: Columns) -> Float[Array, "d+1 n"]:
        return stats.scores(features)

    def solved_at(self, stats: Standard) -> Int[Array, ""]:
        return stats.solved_rows

    def bounds(
        self, stats: Standard, mean: Values, below: Values, above: Values, cap: Scalar
    ) -> Bounds:
        xp, (origin, unit) = namespace(mean), self._units(stats)
        estimate, below, above = origin + unit * mean, unit * below, unit * above
        if cap is not None:
            below, above = xp.minimum(below, cap), xp.minimum(above, cap)
        found = Bounds(estimate, estimate - below, estimate + above, above)
        low, high = (-np.inf, np.inf) if self.limits else _binary_limits(stats)
        return found if xp is np and high == np.inf else found.clipped(low, high)

    def ranking(self, stats: Standard, found: Bounds, rule: Rule) -> Array:
        """In standard scores. Where clipping has made bounds equal, the unclipped ones decide."""
        xp, (origin, unit), scores = namespace(found.upper), self._units(stats), found.score(rule)
        if rule == "uncertainty":
            return tied(scores / unit)
        (low, high), bonus = self.known_range(stats), found.score("uncertainty")
        if rule == "optimism":
            scores = xp.where(scores == high, xp.maximum(high, found.estimate + bonus), scores)
        else:
            scores = xp.where(scores == low, xp.minimum(low, found.estimate - bonus), scores)
        return tied((scores - origin) / unit)

    def known_range(self, stats: Standard) -> RewardLimits:
        return self.limits or _binary_limits(stats)

    def coordinates(self, stats: Standard) -> Standardiser:
        return stats.standardiser

    def rebased(self, sums: Moments, coordinates: Standardiser, stats: Standard) -> Moments:
        return moments.moved([sums], *coordinates.towards(stats.standardiser))[0]

    def totals(self, stats: Standard) -> BanditTotals:
        return (
            super().totals(stats)._replace(standardiser=stats.standardiser, extremes=stats.extremes)
        )

    def aligned_with(self, stats: Standard, totals: Any) -> Standard:
        standardiser = stats.standardiser.aligned_with(totals.standardiser, stats.rows == 0)
        extremes = np.minimum(stats.extremes, totals.extremes)
        return stats._replace(standardiser=standardiser, extremes=extremes)

    def rebased_totals(self, stats: Standard, totals: Any) -> Float[Array, "parts models p p"]:
        return np.stack([self.rebased(part, totals.standardiser, stats) for part in totals.sums])

    def lag(self, stats: Standard) -> float:
        """Between refits, its units lag behind the rows."""
        models, d = stats.ridge.theta.shape
        rows = int(stats.rows - stats.solved_rows) if models * (d - 1) ** 3 <= QUICK_REFIT else 0
        return rows and LAG_ERROR * rows**0.5 / int(stats.rows) / TIE

    def warnings(self, stats: Standard) -> Iterator[str]:
        if stats.rows and not stats.standardiser.inverse_std[-1] and self.limits is None:
            yield unknown_scale(float(stats.extremes[0]))

    def _slopes(self, stats: Standard, noise: "Noise") -> tuple[Scalar, Scalar]:
        # Until rewards differ, any of them could be the rare event.
        xp, least = scalar_namespace(noise.skew), 1.0 * (stats.standardiser.inverse_std[-1] == 0)
        down, up = xp.maximum(-noise.skew, least), xp.maximum(noise.skew, least)
        if self.reward_range is not None:
            # An outcome that n rows never showed can still have a probability of L/n.
            (origin, unit), (low, high) = self._units(stats), self.reward_range
            down = xp.maximum(down, (origin - low) / (2 * unit))
            up = xp.maximum(up, (high - origin) / (2 * unit))
        return materialise((down, up))

    def _units(self, stats: Standard) -> tuple[Scalar, Scalar]:
        """The rewards' origin and unit. Stated limits stand in for what rows have yet to show."""
        origin, inverse = stats.standardiser.origin[-1], stats.standardiser.inverse_std[-1]
        xp, unit = scalar_namespace(origin), 1 / (inverse + (inverse == 0))
        if self.limits is None:
            return origin, unit
        low, high = self.limits
        origin = xp.where(stats.rows > 0, origin, (low + high) / 2)
        return origin, xp.where(inverse > 0, unit, xp.where(high > low, high - low, 1))


class Noise(NamedTuple):
    """The variance of a reward whose mean has the score μ: max(own, pooled + μ·(skew − μ·bend)).

    Attributes:
        freedom: The degrees of freedom behind `pooled`.
    """

    pooled: Scalar
    own: Float[Array, "models 1"] | Scalar
    skew: Scalar
    bend: Scalar
    freedom: Scalar

    def at(self, mean: Values) -> Values:
        grown = self.pooled + mean * (self.skew - mean * self.bend)
        return namespace(mean).maximum(self.own, grown)


def noise_of(stats: Standard) -> Noise:
    """The variance grows towards the middle of the rewards' range, as that of a click does.

    That holds as far as the rewards are noise: their range says nothing of what the fit explains.
    """
    squares, freedom = row_sums([stats.squares, stats.freedom])
    # One pseudo-residual, as large as the rewards' spread, keeps the variance from starting at 0.
    xp, freedom, (below, above) = scalar_namespace(squares), freedom + 1, _reach(stats)
    own = pooled = xp.maximum((squares + 1) / freedom, LEAST_NOISE)
    if len(stats.squares) > 1:
        each = (stats.squares + pooled) / (stats.freedom + 1)
        own = namespace(squares).maximum(pooled, each[:, None])
    bend = xp.minimum(pooled, 1) ** 2 / xp.maximum(below * above, 1)
    return materialise(Noise(pooled, own, bend * (above - below), bend, freedom))


def _binary_limits(stats: Standard) -> RewardLimits:
    """(0, 1) for clicks, the two values of any other binary reward, and otherwise no limits."""
    low, high, sums = stats.extremes[0], -stats.extremes[1], stats.ridge.moments
    xp, (below, above) = scalar_namespace(low), _reach(stats)
    is_click = ((low == 0) | (low == 1)) & ((high == 0) | (high == 1))
    corners = np.s_[:, :: sums.recent.shape[1] - 1, :: sums.recent.shape[1] - 1]
    (rows, first), (_, second) = (sums.settled[corners] + sums.recent[corners]).sum(axis=0)
    # Σ(r − low)(high − r) is 0 only if every reward is one or the other.
    between = rows * below * above + (above - below) * first - second
    is_binary = (
        abs(between) <= standard_ridge.ROUNDINGS * np.finfo(rows.dtype).eps * stats.rows * 16
    )
    is_known = is_binary & (stats.rows >= BINARY_ROWS) & (stats.standardiser.inverse_std[-1] > 0)
    low, high = xp.where(is_known, low, -np.inf), xp.where(is_known, high, np.inf)
    return materialise((xp.where(is_click, 0.0, low), xp.where(is_click, 1.0, high)))


def _reach(stats: Standard) -> tuple[Scalar, Scalar]:
    """How far the rewards have gone below and above their origin, in standard scores."""
    origin, inverse_std = stats.standardiser.origin[-1], stats.standardiser.inverse_std[-1]
    xp, low, high = scalar_namespace(inverse_std), stats.extremes[0], -stats.extremes[1]
    return xp.maximum(origin - low, 0) * inverse_std, xp.maximum(high - origin, 0) * inverse_std
