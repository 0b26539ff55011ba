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
from hybrid_jax.families.linear.parts import Design, Fit, Prediction, solved
from hybrid_jax.families.linear.ridge import Ridge
from hybrid_jax.families.linear.sizes import BanditSizes, Values
from hybrid_jax.maths.arrays import Array, Scalar, materialise, namespace
from hybrid_jax.maths.products import both_forms, diagonal, row_sums, times
from hybrid_jax.maths.sums import Sum

# A live learner has no blocks to refit after, so so many rows apart it refits the pulled arm.
REFIT_EVERY = 199
# A rank-one update cancels about log10(φᵀΛ⁻¹φ) digits. Past this, a refit is safer.
MAX_LEVERAGE = 1_000.0


class PlainFit(Fit[Ridge]):
    penalty: Scalar

    def init(self, spec: BanditSizes, xp: ModuleType) -> Ridge:
        return ridge.empty(spec.n_models, spec.n_features, self.penalty, xp)

    def absorb(self, fit: Ridge, steps: Trajectory, weights: Array = None) -> Ridge:
        return ridge.absorb(fit, steps, weights)

    def refit(self, fit: Ridge) -> Ridge:
        return solved(fit, self.penalty)

    def update(self, fit: Ridge, pull: Trajectory) -> Ridge:
        if type(fit.theta) is not np.ndarray:
            return ridge.update(fit, pull)
        model, phi = moments.model_of(pull, len(fit.theta)), pull.observation[0]
        is_safe = 0 <= fit.inverse[model].dot(phi).dot(phi) < MAX_LEVERAGE
        if is_safe and (fit.rows + 1) % REFIT_EVERY:
            return ridge.update(fit, pull)
        own = slice(model, model + 1)
        part = Ridge(
            Sum(*(x[own] for x in fit.moments)), fit.rows, fit.inverse[own], fit.theta[own]
        )
        part = self.refit(ridge.absorb(part, pull))
        fit.moments.settled[own], fit.moments.recent[own] = part.moments
        fit.inverse[own], fit.theta[own] = part.inverse, part.theta
        return fit._replace(rows=part.rows)

    def enlarged(self, fit: Ridge, larger: BanditSizes) -> Ridge:
        sums = moments.enlarged(fit.moments.value, larger.n_models, larger.n_features)
        return self.with_sums(self.init(larger, namespace(sums)), sums, fit.rows)

    def predict(self, fit: Ridge, design: Design) -> Prediction:
        """The variance is σ̂²·φᵀΛ⁻¹φ + λ(λτ² − σ̂²)₊·φᵀΛ⁻²φ. The second term is the ridge's pull
        towards 0, and keeps unseen directions uncertain however small the noise."""
        size, features = scales(fit, self.penalty), design.columns
        leverage, squared = both_forms(fit.inverse, features)
        variance = size.noise * leverage + self._pull(size) * squared
        neglect = leverage * (fit.rows / fit.theta.size)
        return Prediction(ridge.estimate(fit, features), abs(variance), neglect, size.freedom)

    def regression(self, fit: Ridge) -> tuple[Ridge, Float[Array, "d"]]:
        return fit, self.penalty * namespace(fit.theta).ones(fit.theta.shape[1])

    def with_regression(self, fit: Ridge, regression: Ridge) -> Ridge:
        return regression

    def solved_at(self, fit: Ridge) -> int:
        return 0

    def noise(self, fit: Ridge) -> Array:
        return scales(fit, self.penalty).noise

    def covariance(self, fit: Ridge, some: Array = None) -> Float[Array, "models d d"]:
        pull = namespace(fit.theta).reshape(self._pull(scales(fit, self.penalty)), (-1, 1, 1))
        rows = fit.inverse if some is None else fit.inverse[:, some]
        return super().covariance(fit, some) + pull * times(rows, rows.mT)

    def bounds(self, fit: Ridge, mean: Values, below: Values, above: Values, cap: Scalar) -> Bounds:
        if cap is not None:
            below, above = (namespace(mean).minimum(width, cap) for width in (below, above))
        return Bounds(mean, mean - below, mean + above, above)

    def warnings(self, fit: Ridge) -> Iterator[str]:
        if fit.rows and not fit.moments.value[:, -1, -1].any():
            yield unknown_scale(0.0) + ", and leave out ridge and max_bias"

    def _pull(self, size: "Scales") -> Scalar:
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


def scales(fit: Ridge, ridge: Scalar) -> Scales:
    xp, moments = namespace(fit.theta), fit.moments.value
    squares = diagonal(moments)
    # For each model: Σr², Σ‖φ‖², θ̂ᵀΣrφ (the part of Σr² explained), ‖θ̂‖², and the trace of Λ⁻¹.
    rewards, theta = squares[:, -1], fit.theta
    terms = [squares[:, :-1], theta * moments[:, :-1, -1], theta**2, diagonal(fit.inverse)]
    features, explained, norm, trace = row_sums(terms)
    residuals = xp.maximum(rewards - explained - ridge * norm, xp.finfo(theta.dtype).eps * rewards)
    fitted = theta.shape[1] - ridge * trace
    all_rewards, all_features, all_explained, all_residuals, all_fitted = row_sums(
        [rewards, features, explained, residuals, fitted]
    )
    blank, all_features = all_rewards == 0, all_features + (all_features == 0)

    # One pseudo-residual, as large as a typical reward, keeps σ̂ from starting at 0. While every
    # reward is 0, any size ranks the arms alike, and that of a click keeps the bounds honest.
    freedom = xp.maximum(fit.rows - all_fitted, 0) + 1
    noise = (all_residuals + all_rewards / xp.maximum(fit.rows, 1) + blank) / freedom
    if len(moments) > 1:
        # An arm that is noisier than the rest, as one with more clicks is, keeps its own noise.
        own_freedom = xp.maximum(features * (fit.rows / all_features) - fitted, 0) + 1
        noise = xp.maximum(noise, (residuals + noise) / own_freedom)[:, None]
    # The last factor undoes the ridge's pull on what the fit explains.
    prior = all_explained / all_features * (1 + ridge * theta.size / all_features)
    return materialise(Scales(noise, prior, freedom))
