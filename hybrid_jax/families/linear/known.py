"""A linear bandit, known in full."""

from collections.abc import Iterator
from typing import Self

import numpy as np
from jaxtyping import Float

from hybrid_jax.core.components import static
from hybrid_jax.core.truth import PerAction, Truth
from hybrid_jax.maths.arrays import Array
from hybrid_jax.maths.standardiser import standard_scores


class KnownBandit(Truth):
    """A table of equally likely contexts. A disjoint bandit has one column of features.

    If `sampled`, the contexts are only a sample of those that episodes draw. Without a
    `reward_range`, the noise is uniform.
    """

    features: Float[np.ndarray, "contexts #arms d"]
    noise_variance: float
    sampled: bool = static(default=False)
    reward_range: tuple[float, float] | None = static(default=None)

    axes = ("contexts", "arms")

    @property
    def means(self) -> PerAction:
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

    def by_model(self, table: PerAction) -> Float[Array, "models rows"]:
        """A table's entries, grouped by the parameter vector that they tell about."""
        return table.T if self.features.shape[1] == 1 else table.reshape(1, -1)

    def occupancy(self, policy: PerAction) -> PerAction:
        return policy / len(self.means)

    @property
    def possible_rewards(self) -> tuple[float, float]:
        noise = np.sqrt(3 * self.noise_variance) * (1 - 1e-9)
        return self.reward_range or (self.means.min() - noise, self.means.max() + noise)

    def measurements(self) -> Iterator[Float[np.ndarray, "..."]]:
        yield from self.feature_rows.T
        yield self.means

    def standardised(self) -> Self:
        """The same model, with a constant feature and then the standard scores of the others."""
        scores = standard_scores(self.feature_rows)[1]
        rows = np.c_[np.ones(len(scores)), scores]
        return self.replace(features=rows.reshape(*self.features.shape[:2], -1))

    def ranked(self) -> Self | None:
        if not self.sampled:
            return None
        order = np.argsort(-self.means, kind="stable")
        return self.replace(
            features=np.take_along_axis(self.features, order[..., None], axis=1),
            action_values=np.take_along_axis(self.means, order, axis=1),
        )
