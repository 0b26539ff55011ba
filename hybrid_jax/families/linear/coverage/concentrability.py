"""How well a log covers the policies of a linear bandit, shared or disjoint."""

import numpy as np
from jaxtyping import Bool, Float
from scipy.special import erf

from hybrid_jax.core.truth import Table, ratio
from hybrid_jax.families.linear.coverage import bracket
from hybrid_jax.families.linear.truth import LinearTruth

# A direction whose spread in the log is below this share of the largest counts as never seen.
# Dividing by anything smaller would blow rounding errors up past one part in a million.
UNSEEN = 1e-10
# A part of a mean feature that is below this share of its terms is rounding error.
ROUNDING = 1e-8
MONTE_CARLO_TRIALS = 200


class LinearCoverage:
    """The log's geometry, in coordinates where Σ_ρ is the identity on its range.

    Attributes:
        whitened: Each row's features in those coordinates.
        unseen: What is left of each row outside the range of Σ_ρ.
    """

    def __init__(self, truth: LinearTruth, behavior: Table) -> None:
        self.truth, self.behavior = truth, behavior
        self.logged = truth.by_model(truth.occupancy(behavior))
        rows = truth.feature_rows
        # C does not depend on the features' units, and so neither may the rank.
        units = abs(rows).max(axis=0)
        rows = rows / np.where(units > 0, units, 1)
        # Factorising the rows, not Σ_ρ, keeps twice as many digits.
        _, spread, axes = np.linalg.svd(np.sqrt(self.logged)[..., None] * rows, full_matrices=False)
        seen = spread > UNSEEN * spread[:, :1]
        along = rows @ axes.mT * seen[:, None]
        self.whitened = along / np.where(seen, spread, 1)[:, None]
        self.unseen = rows - along @ axes
        self.lengths = np.linalg.norm(rows, axis=-1)
        self.own = self._squared_error(behavior)

    def mean_feature(self, policy: Table) -> Float[np.ndarray, "models d"]:
        """φ̄, whitened."""
        return np.einsum("mr,mrd->md", self._weights(policy), self.whitened)

    def covers(self, policy: Table) -> bool:
        """Whether φ̄ is in the range of Σ_ρ, so that the log can tell the policy's value."""
        weights = self._weights(policy)
        outside = np.linalg.norm(np.einsum("mr,mrd->md", weights, self.unseen), axis=-1)
        return bool((outside <= ROUNDING * weights @ self.lengths).all())

    def uncovered(self) -> Bool[np.ndarray, "models rows"]:
        """The rows that reach outside the range of Σ_ρ."""
        return np.linalg.norm(self.unseen, axis=-1) > ROUNDING * self.lengths

    def closed_form(self, policy: Table) -> float:
        if not self.covers(policy):
            return np.inf
        error = self._squared_error(policy)
        return 1.0 if error == self.own else float(ratio(error, self.own))

    def classical(self, policy: Table) -> float:
        """The largest eigenvalue of Σ_π relative to Σ_ρ."""
        weights = self._weights(policy)
        if (self.uncovered() & (weights > 0)).any():
            return np.inf
        with np.errstate(over="ignore"):
            rows = np.sqrt(weights)[..., None] * self.whitened
            return float(np.linalg.matrix_norm(rows, ord=2).max() ** 2)

    def monte_carlo(
        self, policy: Table, n_offline: int, trials: int | None, random: np.random.Generator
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

    search, bound = bracket.search, bracket.bound

    def _weights(self, policy: Table) -> Float[np.ndarray, "models rows"]:
        return self.truth.by_model(self.truth.occupancy(policy))

    def _squared_error(self, policy: Table) -> float:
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
