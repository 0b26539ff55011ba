"""A linear bandit, known in full."""

from collections.abc import Iterator
from typing import Self

import numpy as np
from jaxtyping import Float

from hybrid_jax.core.choices import Choices
from hybrid_jax.core.components import static
from hybrid_jax.core.oracle import Oracle
from hybrid_jax.core.truth import Coverage, Table, Truth
from hybrid_jax.maths.arrays import Array

HEAVY_RIDGE_ROWS = 10  # a ridge that weighs as much as this many rows slows learning severalfold


class LinearTruth(Truth):
    """A table of equally likely contexts. A disjoint bandit has one column of features.

    If `sampled`, the contexts are only a sample of those that episodes draw.
    """

    features: Float[np.ndarray, "contexts #arms d"]
    noise_variance: float
    sampled: bool = static(default=False)

    axes = ("contexts", "arms")

    @property
    def means(self) -> Table:
        return self.action_values

    @property
    def optimal_value(self) -> float:
        return float(self.means.max(axis=-1).mean())

    @property
    def design_work(self) -> int:
        _, columns, d = self.features.shape
        return (self.means.size + self.means.shape[1] // columns * d) * d**2

    @property
    def feature_rows(self) -> Float[np.ndarray, "rows d"]:
        """The features in the order of `by_model`. Disjoint arms all have the same rows."""
        return self.features.reshape(-1, self.features.shape[-1])

    def by_model(self, table: Table) -> Float[Array, "models rows"]:
        """A table's entries, grouped by the parameter vector that they tell about."""
        return table.T if self.features.shape[1] == 1 else table.reshape(1, -1)

    def occupancy(self, policy: Table) -> Table:
        return policy / len(self.means)

    def coverage(self, behavior: Table) -> Coverage:
        from hybrid_jax.families.linear.coverage.concentrability import LinearCoverage

        return LinearCoverage(self, behavior)

    def choices(self, oracle: Oracle) -> Choices:
        from hybrid_jax.families.linear.coverage.choices import LinearChoices

        return LinearChoices.of(self, oracle)

    def cautions(self, oracle: Oracle) -> Iterator[str]:
        """The defaults adapt to the rewards' units, but the ridge is in the features'."""
        if getattr(oracle, "beta", None) is None and hasattr(oracle, "confidence"):
            square = np.vecdot(self.features, self.features).mean()
            if 0 < HEAVY_RIDGE_ROWS * square < getattr(oracle, "ridge", 0):
                yield (
                    f"the features' mean squared length is only {square:.2g}, so {oracle} will "
                    f"learn slowly: scale them to length 1, or pass ridge={square:.2g}"
                )

    def ranked(self) -> Self | None:
        if not self.sampled:
            return None
        order = np.argsort(-self.means, kind="stable")
        return self.replace(
            features=np.take_along_axis(self.features, order[..., None], axis=1),
            action_values=np.take_along_axis(self.means, order, axis=1),
        )
