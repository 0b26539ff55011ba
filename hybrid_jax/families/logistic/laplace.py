"""Logistic regression on a stream, by Laplace's approximation. It works in NumPy and in JAX.

Near a fit, a row's likelihood is that of a weighted row of least squares. Recent rows are kept, so
that Newton's method can put that right as the fit moves. Older ones stay as they last stood.
"""

from types import ModuleType
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from hybrid_jax.core.trajectory import Trajectory
from hybrid_jax.families.linear import ridge
from hybrid_jax.families.linear.ridge import Ridge
from hybrid_jax.families.linear.sample import Sample
from hybrid_jax.families.linear.spec import LinearSpec
from hybrid_jax.maths.arrays import Array, namespace, overlay
from hybrid_jax.maths.compiler import repeat, when
from hybrid_jax.maths.frame import Frame
from hybrid_jax.maths.sums import Sum

SAMPLE_ROWS, SAMPLE_ENTRIES = 8192, 2**19
NEWTON_STEPS = 6
GROWTH = 4  # a fit to n rows serves for n/4 more
# The prior variance, in log-odds, of a model's intercept, and of its slopes together.
PRIOR_VARIANCE, SLOPES_VARIANCE = 1.0, 2.0
# No step of Newton's method changes the log-odds of a typical row by more.
LONGEST_STEP = 2.0
LARGEST_ODDS = 15.0  # as a logarithm


class LogisticFit(NamedTuple):
    """A normal posterior over (1, standard scores).

    Attributes:
        ridge: Its mean and covariance, with the sums of the rows that are no longer kept.
        totals: The clicks and the rows so far.
        solved_rows: The rows that there were at the last solve.
    """

    frame: Frame
    ridge: Ridge
    recent: Sample
    totals: Float[Array, "2"]
    solved_rows: Int[Array, ""]

    def scores(self, rows: Float[Array, "rows d"]) -> Float[Array, "rows d+1"]:
        scores = self.frame.scores(rows)
        return namespace(scores).pad(scores, ((0, 0), (1, 0)), constant_values=1)


def empty(spec: LinearSpec, xp: ModuleType) -> LogisticFit:
    d = spec.n_features
    sums = ridge.empty(spec.replace(n_features=d + 1), 1 / PRIOR_VARIANCE, xp)
    recent = Sample.empty(min(SAMPLE_ROWS, SAMPLE_ENTRIES // d), d, xp)
    return LogisticFit(Frame.blank(d, xp), sums, recent, xp.zeros(2), sums.rows)


def absorb(fit: LogisticFit, steps: Trajectory) -> LogisticFit:
    """Keep the rows if there is room. If not, solve for them and those kept, and keep none."""
    xp, count = namespace(fit.totals, steps.reward), steps.valid.sum()
    is_full = fit.recent.filled + count > fit.recent.size
    totals = fit.totals + xp.stack([xp.where(steps.valid, steps.reward, 0).sum(), count])
    fit = fit._replace(totals=totals, ridge=fit.ridge._replace(rows=fit.ridge.rows + count))

    def folded(fit: LogisticFit) -> LogisticFit:
        both = zip(fit.recent.steps[:4], steps[:4], strict=True)
        fit, sums = _solved(fit, Trajectory(*(xp.concatenate(pair) for pair in both)))
        recent = fit.recent._replace(filled=0 * fit.recent.filled)
        return fit._replace(ridge=fit.ridge._replace(moments=sums.settle()), recent=recent)

    fit = when(is_full, folded, fit)
    kept = steps._replace(valid=steps.valid & ~is_full)
    return fit._replace(recent=fit.recent.including(kept, False))


def refit(fit: LogisticFit) -> LogisticFit:
    return when(fit.recent.filled > 0, lambda fit: _solved(fit, fit.recent.steps)[0], fit)


def update(fit: LogisticFit, pull: Trajectory) -> LogisticFit:
    """Add a bandit's one step, if it is valid: one rank-one step of Newton's method."""
    fit = absorb(fit, pull)
    model, add = ridge.place(fit.ridge, pull)
    row = _working_rows(fit, pull)[0] * (fit.recent.filled > 0)
    inverse, theta, _ = ridge.solution_with(fit.ridge, model, row, add)
    fit = fit._replace(ridge=fit.ridge._replace(inverse=inverse, theta=theta))
    is_new = (abs(pull.observation[0] - fit.frame.origin) > fit.frame.slack).any()
    is_due = fit.ridge.rows - fit.solved_rows > fit.solved_rows // GROWTH
    return when(pull.valid[0] & (is_new | is_due), refit, fit)


def enlarged(fit: LogisticFit, spec: LinearSpec) -> LogisticFit:
    """With more arms or features. A new feature has been 0 so far."""
    xp, d = namespace(fit.totals), spec.n_features
    frame = Frame(*(overlay(xp.zeros(d), part) for part in fit.frame))
    sums = ridge.enlarged(fit.ridge, empty(spec, xp).ridge)
    fit = fit._replace(frame=frame, ridge=sums, recent=fit.recent.enlarged(d))
    return refit(fit._replace(ridge=_posterior(fit, sums)))


def chance(odds: Array) -> Array:
    """From log-odds to a probability."""
    return 1 / (1 + np.e ** -odds.clip(-LARGEST_ODDS, LARGEST_ODDS))


def _solved(fit: LogisticFit, steps: Trajectory) -> tuple[LogisticFit, Sum]:
    """The fit to the older sums and these rows, and the sums of both."""
    xp, fit = namespace(fit.totals), _framed(fit, steps)

    def sums(fit: LogisticFit) -> Ridge:
        return ridge.absorb_rows(fit.ridge, _working_rows(fit, steps), steps.action, 0)

    def newton(_: Array, fit: LogisticFit) -> LogisticFit:
        solved, theta = _posterior(fit, sums(fit)), fit.ridge.theta
        step = solved.theta - theta
        length = xp.sqrt((step**2).sum(axis=1, keepdims=True))
        theta = theta + step / xp.maximum(length / LONGEST_STEP, 1)
        return fit._replace(ridge=solved._replace(theta=theta))

    fit = repeat(xp, NEWTON_STEPS, newton, fit)
    return fit._replace(solved_rows=fit.ridge.rows), sums(fit).moments


def _framed(fit: LogisticFit, steps: Trajectory) -> LogisticFit:
    """Standardise by these rows if they are all that there have been, and start afresh.

    Later on, only a column that had never varied gains a unit.
    """
    xp, count = namespace(fit.totals), steps.valid.sum()
    is_first = count == fit.ridge.rows
    stand_in = xp.where(is_first, steps.observation[0], fit.frame.origin)
    rows = xp.where(steps.valid[:, None], steps.observation, stand_in)
    frame = fit.frame._replace(gain=~is_first * fit.frame.gain).reaching(rows, is_first)
    scores = (rows - frame.origin) * frame.gain
    mean, square = (is_first * (scores**power).sum(axis=0) / count for power in (1, 2))
    fresh = xp.zeros_like(fit.ridge.theta) + _prior_mean(fit, is_first=True)
    theta = xp.where(is_first, fresh, fit.ridge.theta)
    frame = frame.moved(mean, square - mean**2)[0]
    return fit._replace(frame=frame, ridge=fit.ridge._replace(theta=theta))


def _posterior(fit: LogisticFit, sums: Ridge) -> Ridge:
    """The mean and covariance under some sums and the prior. The older sums stay as they were."""
    xp, varies = namespace(fit.totals), fit.frame.gain > 0
    penalty = xp.append(1 / PRIOR_VARIANCE, xp.where(varies, varies.sum(), 1) / SLOPES_VARIANCE)
    solved = ridge.refit(sums, penalty)
    theta = solved.theta + solved.inverse @ (penalty * _prior_mean(fit))
    return fit.ridge._replace(inverse=solved.inverse, theta=theta)


def _prior_mean(fit: LogisticFit, is_first: bool = False) -> Float[Array, "d+1"]:
    """Every intercept starts from the mean of those that are known, and of the overall rate."""
    xp, (clicks, rows), fitted = namespace(fit.totals), fit.totals, fit.ridge
    odds = xp.log((xp.clip(clicks, 0, rows) + 0.5) / (xp.clip(rows - clicks, 0, rows) + 0.5))
    known = (1 - fitted.inverse[:, 0, 0] / PRIOR_VARIANCE).clip(0) * (not is_first)
    odds = (odds + known @ fitted.theta[:, 0]) / (1 + known.sum())
    return odds * (xp.arange(fitted.theta.shape[1]) == 0)


def _working_rows(fit: LogisticFit, steps: Trajectory) -> Float[Array, "rows d+2"]:
    """√w·(φ, φᵀθ + (r − p)/w), where w = p(1 − p). Padding is all zeros."""
    xp, theta = namespace(fit.totals, steps.reward), fit.ridge.theta
    scores = fit.scores(xp.where(steps.valid[:, None], steps.observation, fit.frame.origin))
    odds = xp.vecdot(scores, theta[steps.action % len(theta)])
    p, weights = chance(odds), chance(odds) * chance(-odds)
    target = odds + (xp.where(steps.valid, steps.reward, 0) - p) / weights
    return ridge.weighted(xp.concatenate([scores, target[:, None]], axis=1), steps.valid * weights)
