"""The fit to features as they are given, with a ridge in their units."""

from collections.abc import Iterator
from types import ModuleType
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from hybrid_jax.core.policies import Bounds
from hybrid_jax.core.trajectory import Trajectory
from hybrid_jax.families.linear import moments, ridge
from hybrid_jax.families.linear.diagnostics import unknown_scale
from hybrid_jax.families.linear.parts import DesignMatrix, Fit, Prediction, solved
from hybrid_jax.families.linear.ridge import Ridge
from hybrid_jax.families.linear.sizes import BanditSizes, Values
from hybrid_jax.maths.arrays import Array, Scalar, materialise, namespace
from hybrid_jax.maths.products import both_forms, diagonal, row_sums, times
from hybrid_jax.maths.sums import Sum

# A live learner has no blocks to refit after, so it refits the pulled arm at this interval.
REFIT_EVERY = 199
# A rank-one update cancels about log10(φᵀΛ⁻¹φ) digits. Past this, a refit is safer.
MAX_LEVERAGE = 1_000.0


class PlainFit(Fit[Ridge]):
    penalty: Scalar

    def init(self, spec: BanditSizes, xp: ModuleType) -> Ridge:
        return ridge.empty(spec.n_models, spec.n_features, self.penalty, xp)

    def absorb(self, stats: Ridge, steps: Trajectory, weights: Array = None) -> Ridge:
        return ridge.absorb(stats, steps, weights)

    def refit(self, stats: Ridge) -> Ridge:
        return solved(stats, self.penalty)

    def update(self, stats: Ridge, pull: Trajectory) -> Ridge:
        if type(stats.theta) is not np.ndarray:
            return ridge.update(stats, pull)
        model, phi = moments.model_of(pull, len(stats.theta)), pull.observation[0]
        is_safe = 0 <= stats.inverse[model].dot(phi).dot(phi) < MAX_LEVERAGE
        if is_safe and (stats.rows + 1) % REFIT_EVERY:
            return ridge.update(stats, pull)
        own = slice(model, model + 1)
        part = Ridge(
            Sum(*(x[own] for x in stats.moments)), stats.rows, stats.inverse[own], stats.theta[own]
        )
        part = self.refit(ridge.absorb(part, pull))
        stats.moments.settled[own], stats.moments.recent[own] = part.moments
        stats.inverse[own], stats.theta[own] = part.inverse, part.theta
        return stats._replace(rows=part.rows)

    def enlarged(self, stats: Ridge, larger: BanditSizes) -> Ridge:
        sums = moments.enlarged(stats.moments.value, larger.n_models, larger.n_features)
        return self.with_sums(self.init(larger, namespace(sums)), sums, stats.rows)

    def predict(self, stats: Ridge, design: DesignMatrix) -> Prediction:
        """The variance is σ̂²·φᵀΛ⁻¹φ + λ(λτ² − σ̂²)₊·φᵀΛ⁻²φ. The second term is the shrinkage
        towards 0, and keeps unseen directions uncertain however small the noise."""
        size, features = scales(stats, self.penalty), design.columns
        leverage, squared = both_forms(stats.inverse, features)
        variance = size.noise * leverage + self._shrinkage(size) * squared
        neglect = leverage * (stats.rows / stats.theta.size)
        return Prediction(ridge.estimate(stats, features), abs(variance), neglect, size.freedom)

    def regression(self, stats: Ridge) -> tuple[Ridge, Float[Array, "d"]]:
        return stats, self.penalty * namespace(stats.theta).ones(stats.theta.shape[1])

    def with_regression(self, stats: Ridge, regression: Ridge) -> Ridge:
        return regression

    def solved_at(self, stats: Ridge) -> int:
        return 0

    def noise(self, stats: Ridge) -> Array:
        return scales(stats, self.penalty).noise

    def covariance(self, stats: Ridge, some: Array = None) -> Float[Array, "models d d"]:
        shrinkage = namespace(stats.theta).reshape(
            self._shrinkage(scales(stats, self.penalty)), (-1, 1, 1)
        )
        rows = stats.inverse if some is None else stats.inverse[:, some]
        return super().covariance(stats, some) + shrinkage * times(rows, rows.mT)

    def bounds(
        self, stats: Ridge, mean: Values, below: Values, above: Values, cap: Scalar
    ) -> Bounds:
        if cap is not None:
            below, above = (namespace(mean).minimum(width, cap) for width in (below, above))
        return Bounds(mean, mean - below, mean + above, above)

    def warnings(self, stats: Ridge) -> Iterator[str]:
        if stats.rows and not stats.moments.value[:, -1, -1].any():
            yield unknown_scale(0.0) + ", and leave out ridge and max_bias"

    def _shrinkage(self, size: "Scales") -> Scalar:
        return self.penalty * namespace(size.noise).maximum(
            self.penalty * size.prior - size.noise, 0
        )


class Scales(NamedTuple):
    """What the data say about sizes.

    Attributes:
        noise: σ̂², the variance of the residuals, for each model or for all.
        prior: τ², the variance of an entry of θ, judged by the rewards that the fit explains.
        freedom: ν, the degrees of freedom behind σ̂².
    """

    noise: Float[Array, "models 1"] | Scalar
    prior: Scalar
    freedom: Scalar


def scales(stats: Ridge, ridge: Scalar) -> Scales:
    xp, moments = namespace(stats.theta), stats.moments.value
    squares = diagonal(moments)
    # For each model: Σr², Σ‖φ‖², θ̂ᵀΣrφ (the part of Σr² explained), ‖θ̂‖², and the trace of Λ⁻¹.
    rewards, theta = squares[:, -1], stats.theta
    terms = [squares[:, :-1], theta * moments[:, :-1, -1], theta**2, diagonal(stats.inverse)]
    features, explained, norm, trace = row_sums(terms)
    residuals = xp.maximum(rewards - explained - ridge * norm, xp.finfo(theta.dtype).eps * rewards)
    fitted = theta.shape[1] - ridge * trace
    all_rewards, all_features, all_explained, all_residuals, all_fitted = row_sums(
        [rewards, features, explained, residuals, fitted]
    )
    blank, all_features = all_rewards == 0, all_features + (all_features == 0)

    # One pseudo-residual, as large as a typical reward, keeps σ̂ from starting at 0. While every
    # reward is 0, any size ranks the arms alike, and that of a click keeps the bounds honest.
    freedom = xp.maximum(stats.rows - all_fitted, 0) + 1
    noise = (all_residuals + all_rewards / xp.maximum(stats.rows, 1) + blank) / freedom
    if len(moments) > 1:
        # An arm that is noisier than the rest, as one with more clicks is, keeps its own noise.
        own_freedom = xp.maximum(features * (stats.rows / all_features) - fitted, 0) + 1
        noise = xp.maximum(noise, (residuals + noise) / own_freedom)[:, None]
    # The last factor undoes the shrinkage of what the fit explains.
    prior = all_explained / all_features * (1 + ridge * theta.size / all_features)
    return materialise(Scales(noise, prior, freedom))
