"""Ridge regression on standard scores, which no unit or origin can change.

The features and the reward are standardised over all rows, and each model gains an intercept. The
standardiser and the penalty follow the data, so it is refitted whenever the rows have grown by
half, or one is unlike all before it. Other rows are rank-one updates. All of it works in NumPy
and in JAX.
"""

from types import ModuleType
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Bool, Float, Int

from hybrid_jax.core.trajectory import Trajectory
from hybrid_jax.families.linear import effects, moments, ridge
from hybrid_jax.families.linear.moments import Moments
from hybrid_jax.families.linear.parts import solved
from hybrid_jax.families.linear.ridge import Ridge
from hybrid_jax.families.linear.sizes import BanditSizes
from hybrid_jax.maths.arrays import Array, materialise, namespace, overlay
from hybrid_jax.maths.compiler import repeat, when
from hybrid_jax.maths.products import diagonal
from hybrid_jax.maths.standardiser import Standardiser
from hybrid_jax.maths.sums import Sum

GROWTH = 2  # a fit to n rows serves for n/2 more
# The least fraction of the rewards' variance that is taken to be noise.
LEAST_NOISE = 1e-4
# A penalty below so many roundings of Σzzᵀ would leave collinear features without a solution.
ROUNDINGS = 64
# Under forgetting, units hold from so many rows on, and a smaller variance is none.
SETTLED_ROWS, LAST_TRACE = 8, 1e-5
#: Takes the features from a standardiser, ready to meet columns of them.
FEATURES = np.s_[:-1, None]
SIGNS = np.array([1, -1], "int32")


class FitOptions(NamedTuple):
    """Whether old rows are forgotten, and whether each column's weight is learned."""

    forgets: bool = False
    selects: bool = False


class Standard(NamedTuple):
    """A fit in standard scores.

    Attributes:
        standardiser: Of the features, and then the reward.
        ridge: Over (1, scores).
        penalty: The diagonal that it adds to Σzzᵀ.
        squares: For each model, the penalised sum of squared residuals.
        freedom: For each model, its rows less the parameters that they fit.
        extremes: The least reward and, with its sign changed, the greatest.
        usual: How far each value of a row can be from the origin, and still suit the standardiser.
        solved_rows: The rows that there were at the last solve.
        is_effect: Marks the spec's `effects`, if it has any. They are centred, but not scaled.
    """

    standardiser: Standardiser
    ridge: Ridge
    penalty: Float[Array, "d+1"]
    squares: Float[Array, "models"]
    freedom: Float[Array, "models"]
    extremes: Float[Array, "2"]
    usual: Float[Array, "d+1"]
    solved_rows: Int[Array, ""]
    is_effect: Bool[Array, "d+1"] = None

    @property
    def rows(self) -> Int[Array, ""]:
        return self.ridge.rows

    @property
    def theta(self) -> Float[Array, "models d"]:
        """θ̂ in the data's own units. Any constant feature carries the intercept."""
        xp, (origin, inverse_std, _) = namespace(self.penalty), self.standardiser.take(np.s_[:-1])
        constant = (inverse_std == 0) * origin
        size = constant @ constant
        return self.slopes + self.intercept[:, None] * constant / xp.where(size > 0, size, 1)

    @property
    def slopes(self) -> Float[Array, "models d"]:
        standardiser = self.standardiser
        return self.ridge.theta[:, 1:] * standardiser.inverse_std[:-1] * standardiser.unit[-1]

    @property
    def intercept(self) -> Float[Array, "models"]:
        """The estimate at φ is `intercept + slopes @ φ`."""
        origin, unit = self.standardiser.origin, self.standardiser.unit[-1]
        return origin[-1] + unit * self.ridge.theta[:, 0] - self.slopes @ origin[:-1]

    def scores(self, features: Float[Array, "d n"]) -> Float[Array, "d+1 n"]:
        """Columns of features as the ridge reads them."""
        return with_ones(self.standardiser.take(FEATURES).scores(features))


def empty(spec: BanditSizes, xp: ModuleType = jnp) -> Standard:
    is_effect = xp.asarray(np.isin(np.arange(spec.n_features + 1), spec.effects))
    return _blank(spec.n_models, spec.n_features + 1, is_effect if spec.effects else None, xp)


def blank_like(stats: Standard) -> Standard:
    return _blank(len(stats.squares), len(stats.penalty), stats.is_effect, namespace(stats.penalty))


def _blank(
    models: int, size: int, is_effect: Bool[Array, "size"] | None, xp: ModuleType
) -> Standard:
    standardiser = Standardiser.blank(size, xp)
    if is_effect is not None:
        standardiser = standardiser._replace(inverse_std=is_effect * xp.ones(()))
    return Standard(
        standardiser=standardiser,
        ridge=ridge.empty(models, size, 1.0, xp),
        penalty=xp.ones(size),
        squares=xp.zeros(models),
        freedom=xp.zeros(models),
        extremes=xp.full(2, xp.inf),
        usual=xp.zeros(size),
        solved_rows=xp.zeros((), int),
        is_effect=is_effect,
    )


def absorb(stats: Standard, steps: Trajectory, weights: Float[Array, "n"] = None) -> Standard:
    """Add rows to the statistics. The fit is out of date until `refit`."""
    xp, valid = namespace(stats.penalty, steps.reward), steps.valid[:, None]
    if xp is np and valid.all():
        # One buffer, filled in place: a large batch is bound by memory.
        rows = np.empty((len(valid), len(stats.penalty) + 1))
        rows[:, 0], rows[:, 1:-1], rows[:, -1] = 1, steps.observation, steps.reward
        standardiser = stats.standardiser.reaching(rows[:, 1:], stats.rows == 0)
        rows -= np.append(0, standardiser.origin)
        rows *= np.append(1, standardiser.inverse_std)
    else:
        values = moments.as_rows(steps)
        stand_in = xp.where(stats.rows == 0, values[valid.argmax()], stats.standardiser.origin)
        values = xp.where(valid, values, stand_in)
        standardiser = stats.standardiser.reaching(values, stats.rows == 0)
        standardiser = standardiser._replace(
            tolerance=xp.where(valid.any(), standardiser.tolerance, stats.standardiser.tolerance)
        )
        rows = xp.concatenate(
            [valid, valid * (values - standardiser.origin) * standardiser.inverse_std], axis=1
        )
    signed = (sign * steps.reward for sign in (1, -1))
    extremes = xp.stack([xp.min(x, where=steps.valid, initial=xp.inf) for x in signed])
    sums = moments.add_rows(stats.ridge.moments, rows, steps.action, weights)
    return stats._replace(
        standardiser=standardiser,
        ridge=stats.ridge._replace(moments=sums, rows=stats.rows + valid.sum()),
        extremes=xp.minimum(stats.extremes, extremes),
    )


def refit(stats: Standard, options: FitOptions) -> Standard:
    """Standardise, and solve. The result depends on the rows alone, not on their order."""
    return (_refit if namespace(stats.penalty) is np else _traced_refit)(stats, options)


def _refit(stats: Standard, options: FitOptions) -> Standard:
    """A first solve finds the fraction λ of the rewards' variance that is noise.

    Under the penalty λ·(1, d, …, d), a model's intercept and its slopes together are then each as
    uncertain beforehand as the rewards are spread. With effects, further solves also find how
    large they and the slopes are.
    """
    xp, stats = namespace(stats.penalty), _standardised(stats, options.forgets)
    varies = stats.standardiser.inverse_std[:-1] > 0
    groups = None if stats.is_effect is None else effects.groups(varies, stats.is_effect[:-1])
    first = xp.concatenate([xp.ones(1), xp.where(varies, varies.sum(), 1.0)])
    first = first if groups is None else effects.first_weights(groups)
    least = ROUNDINGS * xp.finfo(first.dtype).eps * stats.rows

    def solve(_: object, carry: tuple) -> tuple:
        stats, fraction, weights = carry
        stats = _solved(stats, xp.maximum(xp.maximum(fraction, least) * weights, least))
        residuals = stats.squares.sum() - (stats.ridge.theta**2 * stats.penalty).sum()
        fraction = xp.clip((residuals + 1) / (stats.freedom.sum() + 1), LEAST_NOISE, 1)
        if groups is not None:
            weights = effects.weights(stats.ridge, stats.penalty, groups, fraction)
        elif options.selects:
            weights = effects.relevant_weights(
                stats.ridge, stats.penalty, first, xp.append(False, varies)
            )
        return stats, fraction, weights

    # A score of √n would double its column's variance.
    usual = xp.minimum(stats.standardiser.tolerance, stats.rows**0.5 * stats.standardiser.unit)
    start = stats._replace(usual=usual, solved_rows=stats.rows), xp.ones(()), first
    solves = effects.SOLVES if options.selects or groups is not None else 2
    return repeat(xp, solves, solve, start)[0]


_traced_refit = jax.jit(_refit, static_argnums=1)


def restandardised(
    standardiser: Standardiser, sums: Moments, least: Array, most: Array, forgets: bool
) -> tuple[Standardiser, Float[Array, "d+1"], Float[Array, "d+1"]]:
    """`Standardiser.moved`, for sums over (1, scores), with each variance kept within limits.

    If rows are being forgotten, a level whose last trace is gone becomes one never seen.
    """
    xp, total = namespace(sums), sums.sum(axis=0)
    pooled = materialise(total / xp.where(total[0, 0] > 0, total[0, 0], 1))
    variance = pooled.diagonal()[1:] - pooled[0, 1:] ** 2
    is_feature = (standardiser.inverse_std > 0) & (xp.arange(len(variance)) < len(variance) - 1)
    is_lost = forgets and is_feature & (least < most) & (variance < least * LAST_TRACE)
    return standardiser.moved(
        pooled[0, 1:], xp.where(is_lost, variance, variance.clip(least, most)), is_lost
    )


def _standardised(stats: Standard, forgets: bool) -> Standard:
    """Under forgetting no unit shrinks, or that of a level which has stopped would fall to 0."""
    xp, is_effect = namespace(stats.penalty), False if stats.is_effect is None else stats.is_effect
    least = xp.where(is_effect | (forgets and stats.solved_rows >= SETTLED_ROWS), 1.0, 0.0)
    limits = least, xp.where(is_effect, 1.0, xp.inf)
    own, *change = restandardised(stats.standardiser, stats.ridge.moments.value, *limits, forgets)
    sums = Sum(*moments.moved(stats.ridge.moments, *change))
    return stats._replace(standardiser=own, ridge=stats.ridge._replace(moments=sums))


def _solved(stats: Standard, penalty: Float[Array, "d+1"]) -> Standard:
    xp, own = namespace(penalty), solved(stats.ridge, penalty)
    sums = own.moments.value
    squares = sums[:, -1, -1] - (own.theta * sums[:, :-1, -1]).sum(axis=1)
    freedom = sums[:, 0, 0] - (1 - penalty * diagonal(own.inverse)).sum(axis=1)
    squares, freedom = xp.maximum(squares, 0), xp.maximum(freedom, 0)
    return stats._replace(ridge=own, penalty=penalty, squares=squares, freedom=freedom)


def update(stats: Standard, pull: Trajectory, options: FitOptions) -> Standard:
    """Add a bandit's one step, if it is valid. One that is due or unusual brings a refit."""
    xp = namespace(stats.penalty, pull.reward)
    moved = moments.as_rows(pull)[0] - stats.standardiser.origin
    is_new = stats.rows - stats.solved_rows >= stats.solved_rows // GROWTH
    is_new |= xp.count_nonzero(abs(moved) > stats.usual) > 0
    row, valid = with_ones(moved * stats.standardiser.inverse_std), pull.valid[0]

    def refitted(stats: Standard, pull: Trajectory) -> Standard:
        return refit(absorb(stats, pull), options)

    if xp is np:
        return refitted(stats, pull) if is_new else _add_row(stats, pull, row, valid)
    is_usual, is_due = materialise((valid & ~is_new, valid & is_new))
    stats = _add_row(stats, pull, materialise(jnp.where(is_usual, row, 0)), is_usual)
    return when(is_due, refitted, stats, pull)


def _add_row(
    stats: Standard, pull: Trajectory, row: Float[Array, "d+2"], counts: Array
) -> Standard:
    xp, model = namespace(row), moments.model_of(pull, len(stats.squares))
    own, (gain, error) = ridge.add_row(stats.ridge, model, row, counts)
    squares = moments.add_to(stats.squares, model, gain * error**2)
    freedom = moments.add_to(stats.freedom, model, gain * counts)
    signed = (
        pull.reward * SIGNS if xp is np else jnp.where(pull.valid, pull.reward * SIGNS, jnp.inf)
    )
    extremes = xp.minimum(stats.extremes, signed)
    return Standard(stats.standardiser, own, stats.penalty, squares, freedom, extremes, *stats[-3:])


def enlarged(stats: Standard, spec: BanditSizes) -> Standard:
    """With more arms or features, ready for `refit`. A new feature has been 0 so far."""
    larger = empty(spec, namespace(stats.penalty))
    sums = (moments.enlarged(x, spec.n_models, spec.n_features + 1) for x in stats.ridge.moments)
    return larger._replace(
        standardiser=enlarged_standardiser(stats.standardiser, spec),
        ridge=larger.ridge._replace(moments=Sum(*sums), rows=stats.rows),
        extremes=stats.extremes,
    )


def enlarged_standardiser(standardiser: Standardiser, spec: BanditSizes) -> Standardiser:
    """For the features of a larger spec, and then the reward."""
    xp, size = namespace(standardiser.origin), spec.n_features + 1
    order = moments.reward_last(len(standardiser.origin), size)
    origin, inverse, tolerance = (overlay(xp.zeros(size), part)[order] for part in standardiser)
    is_effect = np.isin(np.arange(size), spec.effects)
    return Standardiser(
        origin, xp.where(is_effect, 1, inverse), xp.where(is_effect, xp.inf, tolerance)
    )


def with_ones(scores: Float[Array, "d *n"]) -> Float[Array, "d+1 *n"]:
    if type(scores) is not np.ndarray:
        return jnp.concatenate([jnp.ones_like(scores[:1]), scores])
    whole = np.empty((len(scores) + 1, *scores.shape[1:]))
    whole[0], whole[1:] = 1, scores
    return whole
