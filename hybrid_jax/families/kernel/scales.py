"""A kernel's widths, by the leave-one-out error on a sample."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Float

from hybrid_jax.core.trajectory import Trajectory
from hybrid_jax.families.kernel.basis import Basis
from hybrid_jax.families.linear.parts import own_predictions
from hybrid_jax.families.linear.standard_ridge import Standard
from hybrid_jax.maths.arrays import Array, Scalar, namespace
from hybrid_jax.maths.compiler import repeat

REACH = 1.7
# Each step changes the best so far: the power of the columns' slopes, and a factor on the reach.
STEPS = np.array([[0, 1], [1, 1], [0, 2], [0, 0.5]])
# No column is dropped for good: its relevance is at least about this fraction of the average.
LEAST_RELEVANCE = 0.2


class Candidate(NamedTuple):
    """A setting, its squared errors, and the size of its fit's slope along each column."""

    basis: Basis
    relevance: Float[Array, "d"]
    reach: Scalar
    errors: Float[Array, "rows"]
    slopes: Float[Array, "d"]


def search(basis: Basis, sample: Trajectory, fit: Callable[[Trajectory], Standard]) -> Basis:
    """The scales that suit a sample. A change is kept if it gains more than a standard error."""
    xp, valid, count = namespace(sample.reward), sample.valid, sample.valid.sum()

    def tried(relevance: Array, reach: Scalar) -> Candidate:
        own = basis.scaled(relevance, reach)
        steps = sample._replace(observation=own.features(sample.observation))
        solved = fit(steps)
        theta = solved.ridge.theta[sample.action % len(solved.squares), 1 : 1 + len(own.landmarks)]
        slopes = xp.sqrt(valid @ own.slopes(sample.observation, theta) ** 2)
        return Candidate(own, relevance, reach, left_out_errors(solved, steps) ** 2, slopes)

    def step(i: Array, best: Candidate) -> Candidate:
        (power, factor), mean = xp.asarray(STEPS, float)[i], best.slopes.mean()
        slopes = best.slopes / xp.where(mean > 1e-9, mean, xp.inf) + LEAST_RELEVANCE
        new = tried(best.relevance * slopes**power, best.reach * factor)
        gains = best.errors - new.errors
        error = xp.sqrt(valid @ (gains - gains.sum() / count) ** 2)
        is_better = (i == 0) | (gains.sum() > error + 1e-6 * count)
        return jax.tree.map(lambda a, b: xp.where(is_better, a, b), new, best)

    ones = xp.ones(len(basis.scale))
    first = Candidate(basis, ones, xp.asarray(REACH, float), xp.zeros(len(valid)), ones)
    return repeat(xp, len(STEPS), step, first).basis


def left_out_errors(stats: Standard, steps: Trajectory) -> Float[Array, "rows"]:
    """Each row's error under the fit to all others, in standard scores. Padding has none."""
    xp, scores = namespace(stats.penalty), stats.scores(steps.observation.T)
    means, leverage = own_predictions(stats.ridge, scores, steps.action)
    errors = stats.standardiser.take(-1).scores(steps.reward) - means
    return xp.where(steps.valid, errors / xp.maximum(1 - leverage, 1e-3), 0)
