"""Signs, in a sample of a bandit's rows, that linear bounds will not cover. All of it is NumPy."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int
from scipy.spatial import KDTree

from hybrid_jax.maths.arrays import Array
from hybrid_jax.maths.residuals import EXACT, FALSE_ALARMS, p_value, p_value_by_cell
from hybrid_jax.maths.standardiser import standard_scores
from hybrid_jax.maths.tails import has_heavy_tail

N_BINS = 6
MOST_PAIRED = 24  # the features whose products are tested
# Bounds widen by so many times the root mean square of what the model misses.
MARGIN = 2.5
SPARE_ROWS = 20  # an arm is tested if it has so many more rows than parameters

HEAVY_TAILS = (
    "the rewards have a heavy tail, so rows that are yet to come could move a mean past a bound: "
    "cap the rewards, or pass reward_range=(low, high) to the oracle"
)


def unknown_scale(reward: float) -> str:
    return (
        f"every reward so far is {reward:g}, so their scale is unknown, and the bounds assume that "
        "another would differ by 1: pass reward_range=(low, high) to the oracle, as in "
        "LinUCB(reward_range=(0, 1))"
    )


class LeastSquares(NamedTuple):
    """A plain fit for each model that has the rows for one, to the features that vary.

    Attributes:
        columns: The place of each of those among all features.
        variance: For each row, that of its model's residuals.
        tested, unit: The number that each model has among all, and the unit of the residuals.
    """

    columns: Int[np.ndarray, " d"]
    scores: Float[np.ndarray, "n d"]
    models: Int[np.ndarray, " n"]
    residuals: Float[np.ndarray, " n"]
    variance: Float[np.ndarray, " n"]
    tested: Int[np.ndarray, " models"]
    unit: float

    @classmethod
    def of(
        cls,
        features: Float[np.ndarray, "n all"],
        models: Int[np.ndarray, " n"],
        rewards: Float[np.ndarray, " n"],
        fitted: Array = 0,
    ) -> "LeastSquares":
        """`fitted` are the estimates of a model that is not linear. What it leaves is fitted."""
        columns, scores = standard_scores(features)
        # An arm with no click here shows no noise, and beside none any curve is a pattern.
        _, first, model = np.unique(models, return_index=True, return_inverse=True)
        varies = np.isin(model, model[rewards != rewards[first][model]])
        left = rewards - varies * fitted
        _, rewards = standard_scores(left[:, None])
        kept = (np.bincount(models)[models] >= len(columns) + SPARE_ROWS) & bool(rewards.size)
        scores, rewards = scores[kept], rewards[kept].ravel()
        tested, models = np.unique(models[kept], return_inverse=True)
        residuals = np.empty(len(scores))
        for rows in _rows_by_model(models):
            own = np.c_[np.ones(len(rows)), scores[rows]]
            residuals[rows] = rewards[rows] - own @ np.linalg.lstsq(own, rewards[rows], 1e-9)[0]
        variance = np.bincount(models, residuals**2) / np.maximum(np.bincount(models), 1)
        variance = np.maximum(variance, EXACT)[models]
        return cls(columns, scores, models, residuals, variance, tested, left.std())

    def has_heavy_residuals(self) -> bool:
        """Too few rows to fit leave the rewards' own tail to speak for them."""
        return not len(self.residuals) or has_heavy_tail(self.residuals)

    def curved_features(self) -> list[int]:
        """The features along which, alone or in pairs, residuals differ by more than chance."""
        if not self.scores.size:
            return []
        # A line fits a feature with two values exactly.
        ends = (self.scores == self.scores.min(axis=0)) | (self.scores == self.scores.max(axis=0))
        alone = np.flatnonzero(~ends.all(axis=0))
        paired = np.triu_indices(min(len(self.columns), MOST_PAIRED))
        level = FALSE_ALARMS / (len(alone) + len(paired[0]))
        failed = [i for i in alone if self._by_range(self.scores[:, i]) < level]
        together = np.transpose(paired)[self._by_products()[paired] < level]
        return sorted(set(self.columns[[*failed, *together.flat]].tolist()))

    def margins(self, n_models: int) -> Float[np.ndarray, " models"]:
        """How far a mean may lie from the model's, if the residuals have a pattern. Otherwise 0.

        Neighbouring rows share what the model misses, and not their noise. So the mean product of
        their residuals is its mean square, to which two standard errors are added.
        """
        if not (curved := self.curved_features()):
            return np.zeros(n_models)
        scores, squares = self.scores[:, np.isin(self.columns, curved)], []
        for rows in _rows_by_model(self.models):
            pair = KDTree(scores[rows]).query(scores[rows], 2)[1]
            nearest = np.where(pair[:, 0] == np.arange(len(rows)), pair[:, 1], pair[:, 0])
            products = self.residuals[rows] * self.residuals[rows][nearest]
            squares.append(max(products.mean(), 0) + 2 * products.std() / len(rows) ** 0.5)
        margins = np.full(n_models, max(squares))
        margins[self.tested] = squares
        return MARGIN * self.unit * margins**0.5

    def _by_range(self, values: Float[np.ndarray, " n"]) -> float:
        edges = np.quantile(values, np.linspace(0, 1, N_BINS + 1)[1:-1])
        cells = self.models * N_BINS + edges.searchsorted(values)
        return p_value_by_cell(cells, self.residuals, self.variance, self.models.max() + 1)

    def _by_products(self) -> Float[np.ndarray, "paired paired"]:
        """For each two features, the p-value that in no model residuals go with their product."""
        moments = []
        for rows in _rows_by_model(self.models):
            scores, residuals = self.scores[rows, :MOST_PAIRED], self.residuals[rows]
            mean = scores.T @ scores / len(rows)
            squares = (_spread(scores, mean, x) for x in (residuals**2, self.variance[rows]))
            # Residuals add up to 0, so their sums need no centring.
            moments.append([(scores.T * residuals) @ scores, *squares])
        return p_value(*np.moveaxis(np.array(moments), 0, -1))


def _rows_by_model(models: Int[np.ndarray, " n"]) -> list[Int[np.ndarray, " rows"]]:
    return np.split(np.argsort(models, kind="stable"), np.bincount(models).cumsum())[:-1]


def _spread(
    scores: Float[np.ndarray, "n d"], mean: Float[np.ndarray, "d d"], weights: np.ndarray
) -> Float[np.ndarray, "d d"]:
    """Σ weight·(zᵢzⱼ − meanᵢⱼ)² over the rows, and 0 where a product is constant."""
    second, first = ((x.T * weights) @ x for x in (scores**2, scores))
    spread = second - 2 * mean * first + mean**2 * weights.sum()
    return np.where(spread > 1e-9 * second, spread, 0)
