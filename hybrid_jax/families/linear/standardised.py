"""The default LinUCB: bounds and draws from a fit in standard scores."""

from collections.abc import Callable, Iterator
from types import ModuleType
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from hybrid_jax.core.agent import Agent
from hybrid_jax.core.oracle import Faults
from hybrid_jax.core.policies import Bounds, Rule
from hybrid_jax.core.trajectory import Trajectory
from hybrid_jax.families.linear import bounds, diagnostics, ridge, standard
from hybrid_jax.families.linear.agent import StandardAgent
from hybrid_jax.families.linear.regression import Columns, LinUCBState, Regression, Values
from hybrid_jax.families.linear.ridge import Ridge
from hybrid_jax.families.linear.spec import LinearSpec
from hybrid_jax.families.linear.standard import LEAST_NOISE, StandardFit
from hybrid_jax.maths.arrays import Array, Scalar, materialise, namespace, scalar_namespace
from hybrid_jax.maths.choice import TIE
from hybrid_jax.maths.frame import Frame
from hybrid_jax.maths.products import quadratic_form, row_sums

# Rewards that have taken two values alone, so many times, are taken to have no third.
BINARY_ROWS = 20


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


def noise_of(fit: StandardFit) -> Noise:
    """The variance grows towards the middle of the rewards' range, as that of a click does.

    That holds as far as the rewards are noise: their range says nothing of what the fit explains.
    """
    squares, freedom = row_sums([fit.squares, fit.freedom])
    # One made-up residual, as large as the rewards' spread, keeps the variance from starting at 0.
    xp, freedom, (below, above) = scalar_namespace(squares), freedom + 1, _reach(fit)
    own = pooled = xp.maximum((squares + 1) / freedom, LEAST_NOISE)
    if len(fit.squares) > 1:
        each = (fit.squares + pooled) / (fit.freedom + 1)
        own = namespace(squares).maximum(pooled, each[:, None])
    bend = xp.minimum(pooled, 1) ** 2 / xp.maximum(below * above, 1)
    return materialise(Noise(pooled, own, bend * (above - below), bend, freedom))


class Standardised(Regression):
    def init(self, spec: LinearSpec, xp: ModuleType) -> LinUCBState:
        return LinUCBState(standard.empty(spec, xp))

    def absorb(self, state: LinUCBState, steps: Trajectory, weights: Array = None) -> LinUCBState:
        return LinUCBState(standard.absorb(state.pooled, steps, weights))

    def parts(self, fit: StandardFit) -> tuple[Ridge, Float[Array, "d+1"], Frame]:
        return fit.ridge, fit.penalty, fit.frame

    def with_sums(self, fit: StandardFit, sums: Ridge) -> StandardFit:
        return fit._replace(ridge=sums)

    def update(self, state: LinUCBState, pull: Trajectory) -> LinUCBState:
        return LinUCBState(standard.update(state.pooled, pull))

    def refresh(self, state: LinUCBState) -> LinUCBState:
        return LinUCBState(standard.refit(state.pooled))

    def faults(self, state: LinUCBState) -> Faults:
        return ridge.faults(state.pooled.ridge, state.pooled.penalty)

    def enlarged(self, state: LinUCBState, larger: LinearSpec) -> LinUCBState:
        return LinUCBState(standard.enlarged(state.pooled, larger))

    def agent(self, spec: LinearSpec) -> Agent:
        return StandardAgent(self, spec)

    def interval(self, state: LinUCBState, features: Columns, n_arms: int) -> Bounds:
        fit = state.pooled
        mean, (below, above) = self.widths(fit, features, n_arms, (-1, 1))
        origin, unit = self._reward_frame(fit)
        estimate, lower, upper = (origin + unit * x for x in (mean, mean - below, mean + above))
        return Bounds(estimate, lower, upper, unit * above).clipped(*self._limits(fit))

    def estimates(self, state: LinUCBState, features: Columns) -> Values:
        fit = state.pooled
        origin, unit = self._reward_frame(fit)
        mean = origin + unit * ridge.predict(fit.ridge.theta, fit.scores(features))
        return mean.clip(*self._limits(fit))

    def scores(self, state: LinUCBState, features: Columns, n_arms: int, rule: Rule) -> Values:
        side = -1 if rule == "pessimism" else 1
        mean, (width,) = self.widths(state.pooled, features, n_arms, (side,))
        return tied(width if rule == "uncertainty" else mean + width if side > 0 else mean - width)

    def marginals(self, state: LinUCBState, features: Columns) -> tuple[Values, Values]:
        mean, leverage = self.mean_and_leverage(state.pooled, features)
        return mean, (leverage * noise_of(state.pooled).at(mean)) ** 0.5

    def draw(
        self, state: LinUCBState, features: Float[Array, "*rows d arms"], normal: Callable
    ) -> Float[Array, "*rows arms"]:
        fit, xp = state.pooled, namespace(features, state.pooled.penalty)
        scores = fit.frame.take(standard.FEATURES).scores(features)
        # The intercept moves all arms alike, so it is left out of the draw.
        covariance = noise_of(fit).pooled * fit.ridge.inverse[:, 1:, 1:]
        return bounds.drawn_means(fit.ridge.theta[:, 1:], covariance, xp.asarray(scores), normal)

    def possible_means(
        self, state: LinUCBState, features: Columns, random: np.random.Generator
    ) -> Values:
        """The mean rewards under one draw of every model's θ."""
        fit, (origin, unit) = state.pooled, self._reward_frame(state.pooled)
        normal = random.standard_normal((*fit.ridge.theta.shape, 1))
        covariance = noise_of(fit).pooled * fit.ridge.inverse
        theta = bounds.drawn_theta(fit.ridge.theta, covariance, normal)[..., 0]
        return (origin + unit * ridge.predict(theta, fit.scores(features))).clip(*self._limits(fit))

    def mean_and_leverage(self, fit: StandardFit, features: Columns) -> tuple[Values, Values]:
        scores = fit.scores(features)
        leverage = quadratic_form(fit.ridge.inverse, scores)
        return ridge.predict(fit.ridge.theta, scores), abs(leverage)

    def doubts(self, state: LinUCBState) -> Iterator[str]:
        fit = state.pooled
        if self.oracle.anytime:
            yield diagnostics.NO_GUARANTEE
        if fit.rows and not fit.frame.gain[-1] and self.oracle.limits is None:
            yield diagnostics.unknown_scale(float(fit.extremes[0]))

    def widths(
        self, fit: StandardFit, features: Columns, n_arms: int, sides: tuple[int, ...]
    ) -> tuple[Values, list[Values]]:
        """The estimates, and how far the mean may lie from them on each side, in standard scores.

        A width is the root of w² = 2·L·leverage·(variance + slope·w). The slope is how fast the
        variance grows on that side, which makes this Wilson's interval for clicks.
        """
        xp, oracle = namespace(fit.penalty, features), self.oracle
        (mean, leverage), noise = self.mean_and_leverage(fit, features), noise_of(fit)
        variance, found = noise.at(mean), []
        for side in sides:
            odds = bounds.side_odds(oracle.confidence, n_arms, side)
            if oracle.anytime:
                evidence = xp.log(odds * len(mean)) + bounds.information(fit.ridge, fit.penalty) / 2
            else:
                # Neglect grows while an arm goes unplayed, so bad luck never rules it out for good.
                evidence = xp.log(xp.maximum(odds, leverage * (fit.rows / fit.ridge.theta.size)))
            rate, slope = evidence * leverage, materialise(self._slope(fit, noise, side))
            lean, square = rate * slope, rate * variance * (2 * bounds.student(odds, noise.freedom))
            width = lean + xp.sqrt(lean * lean + square)
            if oracle.bonus_cap is not None:
                width = xp.minimum(width, oracle.bonus_cap / self._reward_frame(fit)[1])
            found.append(width)
        return mean, found

    def _slope(self, fit: StandardFit, noise: Noise, side: int) -> Scalar:
        # Until rewards differ, any of them could be the rare event.
        xp = scalar_namespace(noise.skew)
        slope = xp.maximum(side * noise.skew, 1.0 * (fit.frame.gain[-1] == 0))
        if self.oracle.reward_range is None:
            return slope
        # An outcome that n rows never showed can still have a chance of L/n.
        origin, unit = self._reward_frame(fit)
        return xp.maximum(slope, side * (self.oracle.reward_range[side > 0] - origin) / (2 * unit))

    def _reward_frame(self, fit: StandardFit) -> tuple[Scalar, Scalar]:
        """The rewards' origin and unit. Stated limits stand in for what rows have yet to show."""
        xp, (origin, gain, _) = namespace(fit.penalty), fit.frame.take(-1)
        if (limits := self.oracle.limits) is None:
            return origin, fit.frame.unit[-1]
        span = xp.where(limits[1] > limits[0], limits[1] - limits[0], 1)
        origin = xp.where(fit.rows > 0, origin, (limits[0] + limits[1]) / 2)
        return origin, xp.where(gain > 0, fit.frame.unit[-1], span)

    def _limits(self, fit: StandardFit) -> tuple[Scalar, Scalar]:
        """What a mean must lie within: the stated limits, or a binary reward's two values."""
        if self.oracle.limits is not None:
            return self.oracle.limits
        xp, (below, above) = namespace(fit.penalty), _reach(fit)
        low, high = fit.extremes[0], -fit.extremes[1]
        sums = fit.ridge.moments.value[:, [0, 0, -1], [0, -1, -1]].sum(axis=0)
        # Σ(r − low)(high − r) is 0 only if every reward is one or the other.
        between = sums[0] * below * above + (above - below) * sums[1] - sums[2]
        is_binary = abs(between) <= standard.ROUNDINGS * xp.finfo(sums.dtype).eps * fit.rows * 16
        is_click = ((low == 0) | (low == 1)) & ((high == 0) | (high == 1))
        is_known = is_binary & (fit.rows >= BINARY_ROWS) & (fit.frame.gain[-1] > 0)
        low, high = xp.where(is_known, low, -xp.inf), xp.where(is_known, high, xp.inf)
        return xp.where(is_click, 0, low), xp.where(is_click, 1, high)


def tied(scores: Values) -> Values:
    return scores if scores.dtype == "float32" else namespace(scores).rint(scores * (1 / TIE))


def _reach(fit: StandardFit) -> tuple[Scalar, Scalar]:
    """How far the rewards have gone below and above their origin, in standard scores."""
    origin, gain = fit.frame.origin[-1], fit.frame.gain[-1]
    xp, low, high = scalar_namespace(gain), fit.extremes[0], -fit.extremes[1]
    return xp.maximum(origin - low, 0) * gain, xp.maximum(high - origin, 0) * gain
