"""A standardised regression in which one arm's win may count as a small loss for the others.

That is so where one arm is right and the rest are wrong, and it lets every win teach every arm.
"""

from types import ModuleType
from typing import Any

from jaxtyping import Float

from hybrid_jax.core.trajectory import Trajectory
from hybrid_jax.families.linear import ridge, standard
from hybrid_jax.families.linear.regression import Columns, LinUCBState, Values
from hybrid_jax.families.linear.spec import LinearSpec
from hybrid_jax.families.linear.standard import StandardFit
from hybrid_jax.families.linear.standardised import Standardised
from hybrid_jax.maths.arrays import Array, Scalar, namespace
from hybrid_jax.maths.compiler import repeat, when

# Only wins are shared, so the losses that they stand for are a biased sample, and count for little.
WEIGHT = 0.1
STANDARD_ERRORS = 4
# Among rivals, most rows lie where the winner is plain. That makes the kernel's part look smaller
# than it is along the borders, where the choices are made.
LOOSENESS = 4.0


def rivalry(ranks: Float[Array, "rows d"], sample: Trajectory, n_models: int) -> Scalar:
    """`WEIGHT` if rewards are wins and losses, and where one arm wins, the others seldom do.

    That is judged by each win's nearest row of another arm, which must win under half as often as
    its arm usually does.
    """
    xp, valid, rewards = namespace(ranks), sample.valid, sample.reward
    low, high = (side * xp.max(side * rewards, where=valid, initial=-xp.inf) for side in (-1, 1))
    is_binary, wins = ((rewards == low) | (rewards == high) | ~valid).all(), valid & (rewards > low)
    members = (sample.action[:, None] % n_models == xp.arange(n_models)) * (1.0 * valid[:, None])
    usual = members @ (wins @ members / xp.maximum(members.sum(axis=0), 1))
    is_other = valid & (members @ members.T == 0)
    # Of rows with the same context, the nearest in time is taken, lest one row stand for them all.
    apart = (xp.vecdot(ranks, ranks) - 2 * ranks @ ranks.T).round(4)
    gap = abs(xp.arange(len(valid))[:, None] - xp.arange(len(valid))) / len(valid) * 5e-5
    nearest = xp.where(is_other, apart + gap, xp.inf).argmin(axis=1)
    counted = 1.0 * (wins & is_other.any(axis=1))
    seen, expected = counted @ wins[nearest], counted @ usual[nearest]
    is_clear = expected - seen > xp.maximum(expected / 2, STANDARD_ERRORS * expected**0.5)
    return WEIGHT * (is_binary & is_clear) * xp.ones(())


class Rivals(Standardised):
    """The first `n_landmarks` features are a kernel's. `rivalry` is a shared loss's weight."""

    def __init__(self, oracle: Any, n_landmarks: int, rivalry: Scalar) -> None:
        super().__init__(oracle)
        self.n_landmarks, self.rivalry = n_landmarks, rivalry

    def init(self, spec: LinearSpec, xp: ModuleType) -> LinUCBState:
        looseness = LOOSENESS * (self.rivalry > 0) * xp.ones(())
        return LinUCBState(standard.empty(spec, xp)._replace(looseness=looseness))

    def absorb(self, state: Any, steps: Trajectory, weights: Array = None) -> LinUCBState:
        fit = super().absorb(state, steps, weights).pooled
        xp, shape = namespace(fit.penalty), fit.ridge.moments.recent.shape

        def shared(fit: StandardFit) -> StandardFit:
            losses, own = self._losses(fit, steps)
            rows = ridge.weighted(losses, own if weights is None else own * weights)
            blank = fit.ridge._replace(moments=fit.ridge.moments.zeros(shape, xp))
            sums = ridge.absorb_rows(blank, rows, steps.action, 0).moments.value
            moments = fit.ridge.moments.add(sums.sum(axis=0) - sums)
            return fit._replace(ridge=fit.ridge._replace(moments=moments))

        return LinUCBState(when(self.rivalry > 0, shared, fit))

    def update(self, state: Any, pull: Trajectory) -> LinUCBState:
        fit = super().update(state, pull).pooled
        (arm, add), models = ridge.place(fit.ridge, pull), len(fit.squares)
        losses, weights = self._losses(fit, pull)
        row = ridge.weighted(losses, weights)[0]

        def lose(i: Array, fit: StandardFit) -> StandardFit:
            return standard.add_row(fit, (arm + 1 + i) % models, row, fit.extremes, add, 0)

        return LinUCBState(repeat(namespace(row), (weights[0] > 0) * (models - 1), lose, fit))

    def mean_and_leverage(self, fit: StandardFit, features: Columns) -> tuple[Values, Values]:
        """What the landmarks do not explain of the kernel stays as uncertain as it began."""
        mean, leverage = super().mean_and_leverage(fit, features)
        missed = 1 - (features[: self.n_landmarks] ** 2).sum(axis=0)
        return mean, leverage + missed.clip(0) / fit.penalty[1]

    def _losses(
        self, fit: StandardFit, steps: Trajectory
    ) -> tuple[Float[Array, "rows d+2"], Float[Array, "rows"]]:
        """The scores of each step had it paid the least, and their weights for the other arms."""
        xp, low, high = namespace(fit.penalty, steps.reward), fit.extremes[0], -fit.extremes[1]
        is_win = steps.valid & (steps.reward == high) & (high > low)
        values = ridge.as_rows(steps._replace(reward=xp.where(is_win, low, 0), valid=is_win))
        scores = xp.where(is_win[:, None], (values - fit.frame.origin) * fit.frame.gain, 0)
        return xp.concatenate([is_win[:, None], scores], axis=1), self.rivalry * is_win
