"""The logistic fit. Recent rows are kept, so that Newton's method can go over them again."""

from types import ModuleType
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from hybrid_jax.core.components import static
from hybrid_jax.core.oracle import Faults
from hybrid_jax.core.policies import Bounds, Rule
from hybrid_jax.core.trajectory import Trajectory
from hybrid_jax.families.linear import effects, moments, ridge, standard_ridge
from hybrid_jax.families.linear.bandit_totals import BanditTotals
from hybrid_jax.families.linear.moments import Moments
from hybrid_jax.families.linear.parts import DesignMatrix, Fit, Prediction, own_predictions
from hybrid_jax.families.linear.ridge import Ridge
from hybrid_jax.families.linear.sample import Sample
from hybrid_jax.families.linear.sizes import BanditSizes, Values
from hybrid_jax.families.logistic import laplace
from hybrid_jax.families.logistic.laplace import Anchor, sigmoid
from hybrid_jax.maths.arrays import Array, Scalar, namespace, overlay
from hybrid_jax.maths.choice import tied
from hybrid_jax.maths.compiler import until_settled, when
from hybrid_jax.maths.products import Columns
from hybrid_jax.maths.standardiser import Standardiser
from hybrid_jax.maths.sums import Sum

SAMPLE_ROWS, SAMPLE_ENTRIES = 8192, 2**19
GROWTH = 4  # a fit to n rows serves for n/4 more
# Prior variances in log-odds: of the base, of a model's intercept about it, and of all its slopes.
BASE_VARIANCE, INTERCEPT_VARIANCE, SLOPES_VARIANCE = 9.0, 1.0, 2.0
# Newton's method changes a typical row's log-odds by at most the first, and ends below the second.
LONGEST_STEP, SHORTEST_STEP, MOST_STEPS = 2.0, 1e-3, 30

RAREST = 0.01  # the least variance of a column, over the square of its range

NOT_A_CLICK = "a reward is not between 0 and 1, as LogisticUCB needs: use LinUCB or KernelUCB"


class Logistic(NamedTuple):
    """A normal posterior over (1, standard scores).

    Attributes:
        ridge: Its `settled` sums are of rows that are gone, and its `recent` ones of the sample.
        anchor: The fit at the last refit, where the settled sums stand.
        solved_rows: The rows that there were then.
    """

    ridge: Ridge
    penalty: Float[Array, "d+1"]
    anchor: Anchor
    sample: Sample
    solved_rows: Int[Array, ""]
    has_stray_reward: Bool[Array, ""]

    @property
    def current(self) -> Anchor:
        return self.anchor._replace(theta=self.ridge.theta)


class LogisticFit(Fit[Logistic]):
    options: standard_ridge.FitOptions = static()

    roughness = 3.0

    def init(self, spec: BanditSizes, xp: ModuleType) -> Logistic:
        d, own = spec.n_features, ridge.empty(spec.n_models, spec.n_features + 1, 1.0, xp)
        standardiser = Standardiser.blank(d + 1, xp)._replace(inverse_std=xp.eye(d + 1)[-1])
        sample = Sample.empty(min(SAMPLE_ROWS, SAMPLE_ENTRIES // d), d, xp)
        anchor = Anchor(standardiser, xp.zeros_like(own.theta), xp.zeros(spec.n_models))
        return Logistic(own, xp.ones(d + 1), anchor, sample, own.rows, xp.zeros((), bool))

    def absorb(self, stats: Logistic, steps: Trajectory, weights: Array = None) -> Logistic:
        """Keep the rows if there is room. If not, solve for them and those kept, and keep none."""
        xp, count = namespace(stats.penalty, steps.reward), steps.valid.sum()
        weights = xp.ones(len(steps.valid)) if weights is None else weights
        is_stray = (steps.valid & ((steps.reward < 0) | (steps.reward > 1))).any()
        is_full = stats.sample.filled + count > stats.sample.size
        own = stats.ridge._replace(rows=stats.ridge.rows + count)
        stats = stats._replace(ridge=own, has_stray_reward=stats.has_stray_reward | is_stray)
        stats = when(is_full, _overflowed, stats, steps, weights, self)
        kept = steps._replace(valid=steps.valid & ~is_full)
        return stats._replace(sample=stats.sample.including(kept, weights))

    def refit(self, stats: Logistic) -> Logistic:
        return self.solved(stats, *stats.sample.rows)

    def update(self, stats: Logistic, pull: Trajectory) -> Logistic:
        """One rank-one step of Newton's method, and a refit if the row is due or unusual."""
        stats, at = self.absorb(stats, pull), stats.anchor.standardiser.take(np.s_[:-1])
        row = laplace.working_rows(stats.current, pull, stats.sample.filled > 0)[0]
        own = ridge.add_row(stats.ridge, moments.model_of(pull, len(stats.ridge.theta)), row, 0)[0]
        is_new = (abs(pull.observation[0] - at.origin) > at.tolerance).any()
        is_due = own.rows - stats.solved_rows > stats.solved_rows // GROWTH
        return when(pull.valid[0] & (is_new | is_due), _refitted, stats._replace(ridge=own), self)

    def enlarged(self, stats: Logistic, larger: BanditSizes) -> Logistic:
        blank, d = self.init(larger, namespace(stats.penalty)), larger.n_features
        sums = Sum(*(moments.enlarged(x, larger.n_models, d + 1) for x in stats.ridge.moments))
        theta, anchored = (overlay(blank.ridge.theta, x.theta) for x in (stats.ridge, stats.anchor))
        standardiser = standard_ridge.enlarged_standardiser(
            stats.anchor.standardiser, larger.replace(effects=())
        )
        return stats._replace(
            ridge=Ridge(sums, stats.ridge.rows, blank.ridge.inverse, theta),
            penalty=overlay(blank.penalty, stats.penalty),
            anchor=Anchor(
                standardiser, anchored, overlay(blank.anchor.growth, stats.anchor.growth)
            ),
            sample=stats.sample.enlarged(d),
        )

    def predict(self, stats: Logistic, design: DesignMatrix) -> Prediction:
        own, variance = stats.ridge, design.leverage(stats.ridge)
        information = (own.moments.settled[:, 0, 0] + own.moments.recent[:, 0, 0]).sum()
        neglect = variance * information / own.theta.size
        return Prediction(ridge.estimate(own, design.columns), variance, neglect)

    def regression(self, stats: Logistic) -> tuple[Ridge, Float[Array, "d+1"]]:
        return stats.ridge, stats.penalty

    def with_regression(self, stats: Logistic, regression: Ridge) -> Logistic:
        return stats._replace(ridge=regression)

    def with_sums(self, stats: Logistic, sums: Moments, rows: Array = None) -> Logistic:
        recent = stats.ridge.moments.recent
        own = (
            super().with_sums(stats, sums, rows).ridge._replace(moments=Sum(sums - recent, recent))
        )
        return stats._replace(ridge=own)

    def noise(self, stats: Logistic) -> Array:
        return namespace(stats.penalty).ones(())

    def design(self, stats: Logistic, features: Columns) -> Float[Array, "d+1 n"]:
        return stats.anchor.scores(features)

    def bounds(
        self, stats: Logistic, mean: Values, below: Values, above: Values, cap: Scalar
    ) -> Bounds:
        estimate, lower, upper = (sigmoid(stats.anchor.base + mean + x) for x in (0, -below, above))
        return Bounds(estimate, lower, upper, (upper - lower) / 2)

    def ranking(self, stats: Logistic, found: Bounds, rule: Rule) -> Array:
        return tied(namespace(found.upper).log(found.score(rule) + 1e-30))

    def left_out_errors(self, stats: Logistic, steps: Trajectory) -> Float[Array, "rows"]:
        """By one step of Newton's method away from each row."""
        mean, variance = own_predictions(
            stats.ridge, stats.anchor.scores(steps.observation.T), steps.action
        )
        p = sigmoid(odds := stats.anchor.base + mean)
        kept = namespace(p).maximum(1 - p * (1 - p) * variance, 1e-3)
        return steps.reward - sigmoid(odds - variance * (steps.reward - p) / kept)

    def known_range(self, stats: Logistic) -> tuple[Scalar, Scalar]:
        return 0.0, 1.0

    def coordinates(self, stats: Logistic) -> Anchor:
        return stats.anchor

    def rebased(self, sums: Moments, coordinates: Anchor, stats: Logistic) -> Moments:
        return laplace.rebased(sums, coordinates, stats.anchor)

    def decayed(self, stats: Logistic, kept: Scalar) -> Logistic:
        own = stats.ridge._replace(moments=Sum(*(kept * part for part in stats.ridge.moments)))
        return stats._replace(
            ridge=own, sample=stats.sample._replace(weights=kept * stats.sample.weights)
        )

    def without_rows(self, stats: Logistic) -> Logistic:
        return _folded(when(stats.sample.filled > 0, _refitted, stats, self))

    def totals(self, stats: Logistic) -> BanditTotals:
        at = stats.anchor
        return super().totals(stats)._replace(standardiser=at.standardiser, theta=at.theta)

    def aligned_with(self, stats: Logistic, totals: Any) -> Logistic:
        own = stats.anchor.standardiser.aligned_with(totals.standardiser, stats.ridge.rows == 0)
        solved_rows = np.maximum(stats.solved_rows, 1)  # or the next rows would set the units again
        return stats._replace(
            anchor=stats.anchor._replace(standardiser=own), solved_rows=solved_rows
        )

    def rebased_totals(self, stats: Logistic, totals: Any) -> Float[Array, "parts models p p"]:
        at = Anchor(totals.standardiser, totals.theta, np.zeros(len(totals.theta)))
        here = laplace.following(totals.sums.sum(axis=0), at, stats.anchor)
        return np.stack([laplace.rebased(part, at, here) for part in totals.sums])

    def faults(self, stats: Logistic) -> Faults:
        return {NOT_A_CLICK: stats.has_stray_reward}

    def solved(self, stats: Logistic, steps: Trajectory, weights: Array) -> Logistic:
        """The fit to the settled sums and these rows."""
        xp, settled = namespace(stats.penalty), stats.ridge.moments.settled

        def sums(at: Anchor) -> Sum:
            moved = laplace.rebased(
                settled, stats.anchor, laplace.following(settled, stats.anchor, at)
            )
            gone = Sum(moved, xp.zeros_like(settled))
            rows = laplace.working_rows(at, steps, weights)
            return moments.add_rows(gone, rows, steps.action) if len(rows) else gone

        at = _reaching(stats, steps, weights)
        is_base = xp.arange(len(stats.penalty)) == len(stats.penalty) - 1
        # No unit shrinks once it is set, and none is so small that a rare level could run wild.
        is_set = is_base | (stats.anchor.standardiser.inverse_std > 0)
        limits = xp.where(is_set, 1.0, RAREST), xp.where(is_base, 1.0, xp.inf)
        own = standard_ridge.restandardised(
            at.standardiser, sums(at).value, *limits, self.options.forgets
        )[0]
        at = at.restated(own._replace(origin=xp.where(is_base, at.base, own.origin)))
        varies = own.inverse_std[:-1] > 0
        slopes = xp.where(varies, varies.sum(), 1) / SLOPES_VARIANCE
        first = xp.append(1 / INTERCEPT_VARIANCE, slopes)

        def newton(carry: tuple) -> tuple[tuple, Array]:
            at, _, _, penalty = carry
            found = ridge.refit(stats.ridge._replace(moments=sums(at)), penalty)
            lift = _common_intercept(found, penalty[0], at.base)
            step = found.theta + found.inverse[:, 0] * penalty[0] * lift - at.theta
            length, was, will = (
                xp.sqrt((x**2).sum(axis=1, keepdims=True))
                for x in (step, at.theta, at.theta + step)
            )
            # A unit that has grown a thousandfold leaves θ far out, and the way back is safe.
            longest = LONGEST_STEP + xp.maximum(was - will - LONGEST_STEP, 0)
            at = at._replace(theta=at.theta + step / xp.maximum(length / longest, 1))
            origin = at.standardiser.origin + is_base * lift.clip(-LONGEST_STEP, LONGEST_STEP)
            at = at.restated(at.standardiser._replace(origin=origin))
            later = penalty
            if self.options.selects:
                found = found._replace(theta=at.theta)
                later = effects.relevant_weights(found, penalty, first, xp.append(False, varies))
                later = xp.where(length.max() < LONGEST_STEP / 4, later, penalty)
            is_settled = (length.max() < SHORTEST_STEP) & (abs(later / penalty - 1).max() < 0.05)
            return (at, found.inverse, penalty, later), is_settled

        # The weights of features take many steps to settle, so they start where they were.
        is_warm = self.options.selects & (stats.solved_rows > 0) & xp.append(False, is_set[:-1])
        start = at, stats.ridge.inverse, first, xp.where(is_warm, stats.penalty, first)
        at, inverse, penalty, _ = until_settled(xp, newton, start, MOST_STEPS)
        at = laplace.following(settled, stats.anchor, at)
        found = Ridge(sums(at), stats.ridge.rows, inverse, at.theta.copy())
        return stats._replace(ridge=found, penalty=penalty, anchor=at, solved_rows=found.rows)


def _reaching(stats: Logistic, steps: Trajectory, weights: Array) -> Anchor:
    """The current fit, with units for these rows. The first rows give the base too."""
    xp, old, is_first = namespace(stats.penalty), stats.anchor.standardiser, stats.solved_rows == 0
    if not len(weights):
        return stats.current
    rows = xp.pad(steps.observation, ((0, 0), (0, 1)))
    stand_in = xp.where(is_first, rows[steps.valid.argmax()], old.origin)
    own = old.reaching(xp.where(steps.valid[:, None], rows, stand_in), is_first)
    clicks, total = (
        xp.where(steps.valid, weights * x, 0).sum() for x in (steps.reward.clip(0, 1), 1)
    )
    base = xp.where(is_first, xp.log((clicks + 0.5) / (total - clicks + 0.5)), old.origin[-1])
    return stats.current._replace(
        standardiser=own._replace(origin=xp.append(own.origin[:-1], base))
    )


def _common_intercept(found: Ridge, penalty: Scalar, base: Scalar) -> Scalar:
    """How far the base should move, so that an arm with few rows starts from the others."""
    known, pull = 1 - penalty * found.inverse[:, 0, 0], 1 / (BASE_VARIANCE * penalty)
    return (found.theta[:, 0].sum() - pull * base) / (known.sum() + pull)


def _refitted(stats: Logistic, fit: LogisticFit) -> Logistic:
    return fit.refit(stats)


def _overflowed(stats: Logistic, steps: Trajectory, weights: Array, fit: LogisticFit) -> Logistic:
    xp, (kept, own) = namespace(weights), stats.sample.rows
    both = Trajectory(*(xp.concatenate(pair) for pair in zip(kept[:4], steps[:4], strict=True)))
    return _folded(fit.solved(stats, both, xp.concatenate([own, weights])))


def _folded(stats: Logistic) -> Logistic:
    sums = stats.ridge.moments.value
    own = stats.ridge._replace(moments=Sum(sums, namespace(sums).zeros_like(sums)))
    return stats._replace(ridge=own, sample=stats.sample.emptied())
