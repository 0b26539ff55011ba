"""Ridge regression on standard scores, which no unit or origin can change.

The features and the reward are standardised over all rows, and each model gains an intercept. The
frame and the penalty follow the data, so the fit is solved afresh whenever the rows have grown by
half, or one is unlike all before it. Other rows are rank-one updates. All of it works in NumPy
and in JAX.
"""

from collections.abc import Sequence
from types import ModuleType
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Bool, Float, Int

from hybrid_jax.core.trajectory import Trajectory
from hybrid_jax.families.linear import effects, ridge
from hybrid_jax.families.linear.ridge import Add, Moments, Ridge
from hybrid_jax.families.linear.spec import LinearSpec
from hybrid_jax.maths.arrays import Array, Scalar, materialise, namespace, overlay
from hybrid_jax.maths.compiler import repeat, seldom
from hybrid_jax.maths.frame import Frame
from hybrid_jax.maths.products import diagonal
from hybrid_jax.maths.sums import Sum

GROWTH = 2  # a fit to n rows serves for n/2 more
# The least share of the rewards' variance that is taken to be noise.
LEAST_NOISE = 1e-4
# A penalty below so many roundings of Σzzᵀ would leave collinear features without a solution.
ROUNDINGS = 64
#: Takes the features from a frame, ready to meet columns of them.
FEATURES = np.s_[:-1, None]


class StandardFit(NamedTuple):
    """A fit in standard scores.

    Attributes:
        frame: Of the features, and then the reward.
        ridge: Over (1, scores).
        penalty: The diagonal that it adds to Σzzᵀ.
        squares: For each model, the penalised sum of squared residuals.
        freedom: For each model, its rows less the parameters that they fit.
        extremes: The least reward and, with its sign changed, the greatest.
        usual: How far each value of a row can be from the origin, and still suit the frame.
        solved_rows: The rows that there were at the last solve.
        is_effect: Marks the spec's `effects`, if it has any. They are centred, but not scaled.
        looseness: If it is above 0, the effects get so many times the variance that is found.
    """

    frame: Frame
    ridge: Ridge
    penalty: Float[Array, "d+1"]
    squares: Float[Array, "models"]
    freedom: Float[Array, "models"]
    extremes: Float[Array, "2"]
    usual: Float[Array, "d+1"]
    solved_rows: Int[Array, ""]
    is_effect: Bool[Array, "d+1"] = None
    looseness: Scalar = None

    @property
    def rows(self) -> Int[Array, ""]:
        return self.ridge.rows

    @property
    def theta(self) -> Float[Array, "models d"]:
        """θ̂ in the data's own units. A constant feature, if there is one, carries the intercept."""
        xp, (origin, gain, _) = namespace(self.penalty), self.frame.take(np.s_[:-1])
        constant = (gain == 0) * origin
        size = constant @ constant
        return self.slopes + self.intercept[:, None] * constant / xp.where(size > 0, size, 1)

    @property
    def slopes(self) -> Float[Array, "models d"]:
        return self.ridge.theta[:, 1:] * self.frame.gain[:-1] * self.frame.unit[-1]

    @property
    def intercept(self) -> Float[Array, "models"]:
        """The estimate at φ is `intercept + slopes @ φ`."""
        origin = self.frame.origin
        return origin[-1] + self.frame.unit[-1] * self.ridge.theta[:, 0] - self.slopes @ origin[:-1]

    def scores(self, features: Float[Array, "d n"]) -> Float[Array, "d+1 n"]:
        """Columns of features as the ridge reads them."""
        return _with_ones(self.frame.take(FEATURES).scores(features))


def empty(spec: LinearSpec, xp: ModuleType = jnp) -> StandardFit:
    d = spec.n_features
    is_effect = xp.asarray(np.isin(np.arange(d + 1), spec.effects))
    return StandardFit(
        frame=Frame.blank(d + 1, xp)._replace(gain=is_effect * xp.ones(())),
        ridge=ridge.empty(spec.replace(n_features=d + 1), 1.0, xp),
        penalty=xp.ones(d + 1),
        squares=xp.zeros(spec.n_models),
        freedom=xp.zeros(spec.n_models),
        extremes=xp.full(2, xp.inf),
        usual=xp.zeros(d + 1),
        solved_rows=xp.zeros((), int),
        is_effect=is_effect if spec.effects else None,
        looseness=xp.zeros(()) if spec.effects else None,
    )


def absorb(fit: StandardFit, steps: Trajectory, weights: Float[Array, "n"] = None) -> StandardFit:
    """Add rows to the statistics. The fit is out of date until `refit`."""
    xp, valid = namespace(fit.penalty, steps.reward), steps.valid[:, None]
    if xp is np and valid.all():
        # One buffer, filled in place: a large batch is bound by memory.
        rows = np.empty((len(valid), len(fit.penalty) + 1))
        rows[:, 0], rows[:, 1:-1], rows[:, -1] = 1, steps.observation, steps.reward
        frame = fit.frame.reaching(rows[:, 1:], fit.rows == 0)
        rows -= np.append(0, frame.origin)
        rows *= np.append(1, frame.gain)
    else:
        values = ridge.as_rows(steps)
        stand_in = xp.where(fit.rows == 0, values[valid.argmax()], fit.frame.origin)
        values = xp.where(valid, values, stand_in)
        frame = fit.frame.reaching(values, fit.rows == 0)
        frame = frame._replace(slack=xp.where(valid.any(), frame.slack, fit.frame.slack))
        rows = xp.concatenate([valid, valid * (values - frame.origin) * frame.gain], axis=1)
    signed = (sign * steps.reward for sign in (1, -1))
    extremes = xp.stack([xp.min(x, where=steps.valid, initial=xp.inf) for x in signed])
    return fit._replace(
        frame=frame,
        ridge=ridge.absorb_rows(
            fit.ridge, ridge.weighted(rows, weights), steps.action, valid.sum()
        ),
        extremes=xp.minimum(fit.extremes, extremes),
    )


def refit(fit: StandardFit) -> StandardFit:
    """Standardise, and solve afresh. The result depends on the rows alone, not on their order."""
    return _refit(fit) if namespace(fit.penalty) is np else _traced_refit(fit)


def _refit(fit: StandardFit) -> StandardFit:
    """A first solve finds the share λ of the rewards' variance that is noise.

    Under the penalty λ·(1, d, …, d), a model's intercept and its slopes together are then each as
    uncertain beforehand as the rewards are spread. With effects, further solves also find how
    large they and the slopes are.
    """
    xp, fit = namespace(fit.penalty), _standardised(fit)
    varies = fit.frame.gain[:-1] > 0
    groups = None if fit.is_effect is None else effects.groups(varies, fit.is_effect[:-1])
    weights = xp.concatenate([xp.ones(1), xp.where(varies, varies.sum(), 1.0)])
    weights = weights if groups is None else effects.first_weights(groups)
    least = ROUNDINGS * xp.finfo(weights.dtype).eps * fit.rows

    def solve(_: object, carry: tuple) -> tuple:
        fit, share, weights = carry
        fit = _solved(fit, xp.maximum(xp.maximum(share, least) * weights, least))
        residuals = fit.squares.sum() - (fit.ridge.theta**2 * fit.penalty).sum()
        share = xp.clip((residuals + 1) / (fit.freedom.sum() + 1), LEAST_NOISE, 1)
        return fit, share, weights if groups is None else effects.weights(fit, groups, share)

    # A score of √n would double its column's variance.
    usual = xp.minimum(fit.frame.slack, fit.rows**0.5 * fit.frame.unit)
    start = fit._replace(usual=usual, solved_rows=fit.rows), xp.ones(()), weights
    return repeat(xp, 2 if groups is None else effects.SOLVES, solve, start)[0]


_traced_refit = jax.jit(_refit)


def _standardised(fit: StandardFit) -> StandardFit:
    xp, moments = namespace(fit.penalty), fit.ridge.moments
    pooled = moments.value.sum(axis=0)
    pooled = materialise(pooled / xp.where(pooled[0, 0] > 0, pooled[0, 0], 1))
    variance = pooled.diagonal()[1:] - pooled[0, 1:] ** 2
    variance = variance if fit.is_effect is None else xp.where(fit.is_effect, 1, variance)
    frame, shift, factor = fit.frame.moved(pooled[0, 1:], variance)
    moments = Sum(*moved(moments, shift, factor))
    return fit._replace(frame=frame, ridge=fit.ridge._replace(moments=moments))


def moved(moments: Sequence[Moments], shift: Array, factor: Array) -> list[Moments]:
    """Sums over (1, scores), as they would be had each score been (z − shift)·factor."""
    xp = namespace(shift)
    shift, factor = materialise((xp.append(0, shift), xp.append(1, factor)))

    def move(sums: Moments) -> Moments:
        half = shift[:, None] * (sums[:, None, 0] - sums[:, :1, :1] / 2 * shift)
        return (sums - (half + half.mT)) * (factor[:, None] * factor)

    return list(map(move, moments))


def _solved(fit: StandardFit, penalty: Float[Array, "d+1"]) -> StandardFit:
    xp, solved = namespace(penalty), ridge.refit(fit.ridge, penalty)
    moments = solved.moments.value
    squares = moments[:, -1, -1] - (solved.theta * moments[:, :-1, -1]).sum(axis=1)
    freedom = moments[:, 0, 0] - (1 - penalty * diagonal(solved.inverse)).sum(axis=1)
    squares, freedom = xp.maximum(squares, 0), xp.maximum(freedom, 0)
    return fit._replace(ridge=solved, penalty=penalty, squares=squares, freedom=freedom)


def as_row(fit: StandardFit, values: Float[Array, "d+1"]) -> tuple[Array, Bool[Array, ""]]:
    """One row's scores, and whether it is too new for a rank-one update."""
    moved = values - fit.frame.origin
    is_due = fit.rows - fit.solved_rows >= fit.solved_rows // GROWTH
    unusual = namespace(moved).count_nonzero(abs(moved) > fit.usual)
    return _with_ones(moved * fit.frame.gain), is_due | (unusual > 0)


def add_row(
    fit: StandardFit,
    model: Int[Array, ""],
    row: Float[Array, "d+2"],
    extremes: Float[Array, "2"],
    add: Add,
    count: Int[Array, ""] = 1,
) -> StandardFit:
    solved, (gain, error) = ridge.add_row(fit.ridge, model, row, add, count)
    squares, freedom = (
        add(fit.squares, model, gain * error**2),
        add(fit.freedom, model, gain * count),
    )
    return StandardFit(fit.frame, solved, fit.penalty, squares, freedom, extremes, *fit[-4:])


def update(fit: StandardFit, pull: Trajectory) -> StandardFit:
    """Add a bandit's one step, if it is valid."""
    xp, (row, is_new) = namespace(fit.penalty, pull.reward), as_row(fit, ridge.as_rows(pull)[0])
    is_usual, is_due = materialise((pull.valid[0] & ~is_new, pull.valid[0] & is_new))
    signed = xp.where(pull.valid, pull.reward * np.array([1, -1], "int32"), xp.inf)
    model, add = ridge.place(fit.ridge, pull)
    row, extremes = materialise(xp.where(is_usual, row, 0)), xp.minimum(fit.extremes, signed)
    fit = add_row(fit, model, row, extremes, add, is_usual)
    if xp is np:
        return _with_step(fit, pull) if is_due else fit
    return seldom(_with_step, is_due, fit, pull)


def _with_step(fit: StandardFit, pull: Trajectory) -> StandardFit:
    return refit(absorb(fit, pull))


def enlarged(fit: StandardFit, spec: LinearSpec) -> StandardFit:
    """With more arms or features. A new feature has been 0 so far."""
    larger = empty(spec, namespace(fit.penalty))
    frame, sums = enlarged_frame(fit.frame, spec), ridge.enlarged(fit.ridge, larger.ridge)
    larger = larger if fit.looseness is None else larger._replace(looseness=fit.looseness)
    return refit(larger._replace(frame=frame, ridge=sums, extremes=fit.extremes))


def enlarged_frame(frame: Frame, spec: LinearSpec) -> Frame:
    xp, order = namespace(frame.gain), ridge.reward_last(len(frame.gain), spec.n_features + 1)
    origin, gain, slack = (overlay(xp.zeros(len(order)), part)[order] for part in frame)
    is_effect = np.isin(np.arange(len(order)), spec.effects)
    return Frame(origin, xp.where(is_effect, 1, gain), xp.where(is_effect, xp.inf, slack))


def _with_ones(scores: Float[Array, "d *n"]) -> Float[Array, "d+1 *n"]:
    if type(scores) is not np.ndarray:
        return jnp.concatenate([jnp.ones_like(scores[:1]), scores])
    whole = np.empty((len(scores) + 1, *scores.shape[1:]))
    whole[0], whole[1:] = 1, scores
    return whole
