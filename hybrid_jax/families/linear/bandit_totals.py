"""A bandit model's sums, in the form by which live learners merge. All of it is NumPy."""

from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Float, Int

from hybrid_jax.families.linear.sizes import BanditSizes
from hybrid_jax.maths.arrays import scattered
from hybrid_jax.maths.standardiser import Standardiser


class BanditTotals(NamedTuple):
    """Σzzᵀ and the rows, for each part of the data that a memory keeps apart.

    Attributes:
        standardiser, theta: The coordinates of the sums, for a fit that has any.
        extremes: The least reward and, with its sign changed, the greatest.
    """

    sums: Float[np.ndarray, "parts models p p"]
    rows: Float[np.ndarray, " parts"]
    mark: Float[np.ndarray, ""] = np.ones(())
    standardiser: Standardiser | None = None
    theta: Float[np.ndarray, "models p-1"] | None = None
    extremes: Float[np.ndarray, "2"] | None = None

    def placed(
        self, spec: BanditSizes, arms: Int[np.ndarray, " old"], features: Int[np.ndarray, " old"]
    ) -> Self:
        models = arms if spec.disjoint else np.zeros(1, int)

        def axis(length: int, last: int) -> tuple[int, np.ndarray]:
            """The fit's own columns come first, and the reward may come last."""
            own = length - len(features) - last
            size = own + spec.n_features + last
            return size, np.r_[:own, np.where(features < 0, -1, own + features), size - last : size]

        def by_model(array: np.ndarray, *axes: tuple[int, np.ndarray]) -> np.ndarray:
            sizes, places = zip((spec.n_models, models), *axes, strict=True)
            return scattered(array, sizes, *places)

        moved = self._replace(sums=by_model(self.sums, *[axis(self.sums.shape[-1], 1)] * 2))
        if self.theta is not None:
            moved = moved._replace(theta=by_model(self.theta, axis(self.theta.shape[-1], 0)))
        if self.standardiser is not None:
            size, places = axis(len(self.standardiser.origin), 1)
            parts = (scattered(part, [size], places) for part in self.standardiser)
            moved = moved._replace(standardiser=Standardiser(*parts))
        return moved


def without_negative(sums: Float[np.ndarray, "... p p"]) -> Float[np.ndarray, "... p p"]:
    """The nearest sums that some rows could have."""
    values, vectors = np.linalg.eigh(sums)
    return sums - (vectors * values.clip(max=0)[..., None, :]) @ vectors.mT
