"""Features in the coordinates where a log's Σ_ρ = E[φφᵀ] is the identity on its range."""

import numpy as np
from jaxtyping import Bool, Float

# A direction whose spread in the log is below this fraction of the largest counts as never seen.
# Dividing by anything smaller would blow rounding errors up past one part in a million.
UNSEEN = 1e-10
# A part of a mean feature that is below this fraction of its terms is rounding error.
ROUNDING = 1e-8

#: How often a policy meets each row of features. A model is an arm's, a step's, or the only one.
Frequencies = Float[np.ndarray, "*batch models rows"]


class Geometry:
    """What a log with the weights `logged` shows of some rows of features.

    Attributes:
        whitened: Each row's features in those coordinates.
        unseen: What is left of each row outside the range of Σ_ρ.
    """

    def __init__(self, rows: Float[np.ndarray, "rows d"], logged: Frequencies) -> None:
        self.logged = logged
        # C does not depend on the features' units, and so neither may the rank.
        units = abs(rows).max(axis=0)
        rows = rows / np.where(units > 0, units, 1)
        # Factorising the rows, not Σ_ρ, keeps twice as many digits.
        _, spread, axes = np.linalg.svd(np.sqrt(logged)[..., None] * rows, full_matrices=False)
        seen = spread > UNSEEN * spread[:, :1]
        along = rows @ axes.mT * seen[:, None]
        self.whitened = along / np.where(seen, spread, 1)[:, None]
        self.unseen = rows - along @ axes
        self.lengths = np.linalg.norm(rows, axis=-1)

    def mean(self, weights: Frequencies) -> Float[np.ndarray, "*batch models d"]:
        """φ̄, whitened."""
        return np.einsum("...mr,mrd->...md", weights, self.whitened)

    def spans(self, weights: Frequencies) -> Bool[np.ndarray, "*batch"]:
        """Whether φ̄ is in the range of Σ_ρ, so that the log can tell the policy's value."""
        outside = np.linalg.norm(np.einsum("...mr,mrd->...md", weights, self.unseen), axis=-1)
        return (outside <= ROUNDING * weights @ self.lengths).all(axis=-1)

    def uncovered(self) -> Bool[np.ndarray, "models rows"]:
        """The rows that reach outside the range of Σ_ρ."""
        return np.linalg.norm(self.unseen, axis=-1) > ROUNDING * self.lengths

    def largest_ratio(self, weights: Frequencies) -> float:
        """The largest eigenvalue of Σ_π relative to Σ_ρ."""
        if (self.uncovered() & (weights > 0)).any():
            return np.inf
        with np.errstate(over="ignore"):
            rows = np.sqrt(weights)[..., None] * self.whitened
            return float(np.linalg.matrix_norm(rows, ord=2).max() ** 2)
