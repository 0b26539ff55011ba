"""Signs, in a sample of a bandit's rows, that linear bounds will not cover. All of it is NumPy."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int
from scipy import special

from hybrid_jax.core.trajectory import Trajectory
from hybrid_jax.families.linear.spec import LinearSpec
from hybrid_jax.maths.frame import standard_scores
from hybrid_jax.maths.tails import has_heavy_tail

N_BINS = 6
FALSE_ALARMS = 1e-3  # how often a linear world may fail, over all of the tests
MOST_PAIRED = 24  # the features whose products are tested
SPARE_ROWS = 20  # an arm is tested if it has so many more rows than parameters
EXACT = 1e-6  # residuals with a smaller share of the rewards' variance count as none

NO_GUARANTEE = (
    "anytime=True has no guarantee while the noise is estimated: pass reward_range=(low, high) to "
    "the oracle"
)
HEAVY_TAILS = (
    "the rewards have a heavy tail, so rows that are yet to come could move a mean past a bound: "
    "cap the rewards, or pass reward_range=(low, high) to the oracle"
)
NOT_LINEAR = (
    "the rewards are not linear in the features, so the bounds are too narrow: cut a curved column "
    "into ranges, or add the products of columns that act together"
)


def unknown_scale(reward: float) -> str:
    return (
        f"every reward so far is {reward:g}, so their scale is unknown, and the bounds assume that "
        "another would differ by 1: pass reward_range=(low, high) to the oracle, as in "
        "LinUCB(reward_range=(0, 1))"
    )


def of_rows(spec: LinearSpec, sample: Trajectory, has_range: bool) -> Iterator[str]:
    fit = LeastSquares.of(sample.observation, sample.action * spec.disjoint, sample.reward)
    if fit.curved_features():
        yield NOT_LINEAR
    elif not has_range and has_heavy_tail(sample.reward) and fit.has_heavy_residuals():
        yield HEAVY_TAILS


class LeastSquares(NamedTuple):
    """A plain fit for each model that has the rows for one, to the features that vary.

    Attributes:
        columns: The place of each of those among all features.
        variance: For each row, that of its model's residuals.
    """

    columns: Int[np.ndarray, " d"]
    scores: Float[np.ndarray, "n d"]
    models: Int[np.ndarray, " n"]
    residuals: Float[np.ndarray, " n"]
    variance: Float[np.ndarray, " n"]

    @classmethod
    def of(
        cls,
        features: Float[np.ndarray, "n all"],
        models: Int[np.ndarray, " n"],
        rewards: Float[np.ndarray, " n"],
    ) -> "LeastSquares":
        columns, scores = standard_scores(features)
        _, rewards = standard_scores(rewards[:, None])
        kept = (np.bincount(models)[models] >= len(columns) + SPARE_ROWS) & bool(rewards.size)
        scores, rewards = scores[kept], rewards[kept].ravel()
        models, residuals = np.unique(models[kept], return_inverse=True)[1], np.empty(len(scores))
        for model in range(models.max(initial=-1) + 1):
            own = np.c_[np.ones(np.count_nonzero(rows := models == model)), scores[rows]]
            residuals[rows] = rewards[rows] - own @ np.linalg.lstsq(own, rewards[rows], 1e-9)[0]
        variance = np.bincount(models, residuals**2) / np.maximum(np.bincount(models), 1)
        return cls(columns, scores, models, residuals, np.maximum(variance, EXACT)[models])

    def has_heavy_residuals(self) -> bool:
        """Too few rows to fit leave the rewards' own tail to speak for them."""
        return not len(self.residuals) or has_heavy_tail(self.residuals)

    def curved_features(self) -> list[int]:
        """The features along which, alone or in pairs, residuals differ by more than chance."""
        if not self.scores.size:
            return []
        d = len(self.columns)
        paired = range(min(d, MOST_PAIRED))
        chances: dict[tuple[int, ...], float] = {(i,): self._by_range(i) for i in range(d)}
        chances |= {(i, j): self._by_product(i, j) for i in paired for j in range(i + 1)}
        failed = [key for key, chance in chances.items() if chance < FALSE_ALARMS / len(chances)]
        return sorted({int(self.columns[i]) for key in failed for i in key})

    def _by_range(self, column: int) -> float:
        values = self.scores[:, column]
        edges = np.quantile(values, np.linspace(0, 1, N_BINS + 1)[1:-1])
        cells = self.models * N_BINS + edges.searchsorted(values)
        return self._chance(cells, np.ones(len(cells)), self.models.max() + 1)

    def _by_product(self, first: int, second: int) -> float:
        product = self.scores[:, first] * self.scores[:, second]
        means = np.bincount(self.models, product) / np.bincount(self.models)
        return self._chance(self.models, product - means[self.models], 0)

    def _chance(self, cells: Int[np.ndarray, " n"], term: np.ndarray, fitted: int) -> float:
        """The p-value of a χ² test that, in each cell, the residuals do not go with a term."""
        # A cell's own squares keep one rare click in a small cell from passing for a pattern.
        own, usual = (np.bincount(cells, x * term**2) for x in (self.residuals**2, self.variance))
        squares = np.maximum(own, usual)
        sums = np.bincount(cells, self.residuals * term)[used := squares > 1e-20]
        freedom = np.count_nonzero(used) - fitted
        return float(special.chdtrc(freedom, sums @ (sums / squares[used]))) if freedom > 0 else 1.0
