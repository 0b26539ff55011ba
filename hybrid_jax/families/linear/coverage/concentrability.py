"""How well a log covers the policies of a linear bandit, shared or disjoint."""

import numpy as np
from jaxtyping import Float
from scipy.special import erf

from hybrid_jax.core.truth import PerAction, ratio
from hybrid_jax.families.linear.coverage.geometry import ROUNDING, Geometry
from hybrid_jax.families.linear.known import KnownBandit

MONTE_CARLO_TRIALS = 200


class LinearCoverage(Geometry):
    def __init__(self, truth: KnownBandit, behavior: PerAction) -> None:
        self.truth, self.behavior = truth, behavior
        super().__init__(truth.feature_rows, self._weights(behavior))
        self.own = self._squared_error(behavior)

    def mean_feature(self, policy: PerAction) -> Float[np.ndarray, "models d"]:
        return self.mean(self._weights(policy))

    def covers(self, policy: PerAction) -> bool:
        return bool(self.spans(self._weights(policy)))

    def closed_form(self, policy: PerAction) -> float:
        if not self.covers(policy):
            return np.inf
        error = self._squared_error(policy)
        return 1.0 if error == self.own else float(ratio(error, self.own))

    def classical(self, policy: PerAction) -> float:
        return self.largest_ratio(self._weights(policy))

    def monte_carlo(
        self, policy: PerAction, n_offline: int, trials: int | None, random: np.random.Generator
    ) -> float:
        """Fit least squares to simulated logs.

        Given a log's rows, the error is a long sum of noise terms, and so normal. Its mean
        absolute value is then known, which leaves only the rows to be drawn.
        """
        if not self.covers(policy):
            return np.inf
        means, policies = self.truth.by_model(self.truth.means), (policy, self.behavior)
        targets = np.stack([self.mean_feature(each) for each in policies])
        values = np.array([(self._weights(each) * means).sum() for each in policies])
        noise = max(self.truth.noise_variance, (ROUNDING * (abs(means).max() or 1)) ** 2)
        errors = np.zeros(2)
        for _ in range(trials or MONTE_CARLO_TRIALS):
            counts = random.multinomial(n_offline, self.logged.ravel()).reshape(means.shape)
            weighted = counts[..., None] * self.whitened
            inverse = np.linalg.pinv(weighted.mT @ self.whitened, rtol=1e-12, hermitian=True)
            solved = np.einsum("pmd,mde->pme", targets, inverse)
            bias = np.einsum("pmd,md->p", solved, np.einsum("mr,mrd->md", means, weighted)) - values
            errors += _mean_absolute(bias, noise * (solved * targets).sum(axis=(1, 2)))
        return 1.0 if errors[0] == errors[1] else float(ratio(*errors) ** 2)

    def _weights(self, policy: PerAction) -> Float[np.ndarray, "models rows"]:
        return self.truth.by_model(self.truth.occupancy(policy))

    def _squared_error(self, policy: PerAction) -> float:
        """‖φ̄‖² in the Σ_ρ⁻¹ norm, and exactly 0 where the features cancel."""
        mean = self.mean_feature(policy)
        terms = np.einsum("mr,mrd->md", self._weights(policy), abs(self.whitened))
        with np.errstate(over="ignore"):
            return float((mean**2).sum()) if abs(mean).max() > 1e-13 * terms.max() else 0.0


def _mean_absolute(mean: np.ndarray, variance: np.ndarray) -> np.ndarray:
    """E|X| for a normal X."""
    width = np.sqrt(2 * np.maximum(variance, 0))
    z = ratio(abs(mean), width)
    return width * np.exp(-(z**2)) / np.sqrt(np.pi) + abs(mean) * erf(z)
