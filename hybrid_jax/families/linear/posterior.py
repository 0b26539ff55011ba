"""What a bandit log says about the environment: a posterior over disjoint linear bandits.

Each arm's parameter is a shared one plus its own deviation, θ_a ~ N(θ_0, σ²/λ·I). The log decides
λ, so arms that it cannot tell apart are drawn alike, and an arm that it never played is drawn
like the others. A fixed λ would invent large differences between arms that are rarely clicked.
"""

from collections.abc import Iterator
from functools import reduce
from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from scipy.special import softmax

from hybrid_jax.core.trajectory import Trajectory
from hybrid_jax.data.bandit_log import BanditLog
from hybrid_jax.data.log import some_rows
from hybrid_jax.families.linear import ridge
from hybrid_jax.families.linear.environments.disjoint import DisjointBandit
from hybrid_jax.families.linear.thompson import drawn_theta
from hybrid_jax.maths.sums import Sum
from hybrid_jax.support import checks

MAX_ENTRIES = 20_000_000  # arms × features²
# How far arms may differ, in units of the noise. The prior over these is half-Cauchy.
SPREADS = np.geomspace(1e-3, 1e4, 57)
# Arms are told apart once the log is so many times likelier than with arms that are alike.
CLEAR_ODDS = 20


def pulls(log: BanditLog) -> Iterator[Trajectory]:
    """The log in batches."""
    return (Trajectory.pulls(*batch) for batch in log.batches())


class Pooling(NamedTuple):
    """The posterior of θ_0 and σ² at one λ, and how well that λ explains the log."""

    penalty: float
    shared: Float[np.ndarray, " d"]
    precision: Float[np.ndarray, "d d"]
    squares: float
    evidence: float


class BanditPosterior:
    """Models of a bandit log, over the contexts of the given rows."""

    def __init__(self, log: BanditLog, contexts: Float[np.ndarray, "contexts d"]) -> None:
        n_arms, d = len(log.arms), log.n_features
        if n_arms * d**2 > MAX_ENTRIES:
            raise ValueError(
                f"log has {n_arms:,} arms and {d:,} features, and arms × features² is limited to "
                f"{MAX_ENTRIES:,}: read it with fewer context columns"
            )
        self.contexts, self._rows = contexts, len(log.rewards)
        self._offset = float(log.rewards.mean()) if log.has_intercept else 0.0
        self._scale = float(abs(log.rewards - self._offset).max())
        # One λ serves all features, so bare arrays are first put in like units.
        self._units = np.ones(d) if log.has_intercept else _sizes(log)
        empty = ridge.empty(n_arms, d, 1.0, np)
        self._fit = reduce(ridge.absorb, map(self._scaled, pulls(log)), empty)
        self._poolings = _poolings(self._fit)
        evidence = np.array([pooling.evidence for pooling in self._poolings])
        self._weights = softmax(evidence + np.log(SPREADS / (1 + SPREADS**2)))

    @classmethod
    def of(
        cls, log: BanditLog, random: np.random.Generator, max_contexts: int, **_: object
    ) -> "BanditPosterior":
        """Over the contexts of at most so many random rows."""
        checks.shape(max_contexts=min(max_contexts, len(log.rewards)), arms=len(log.arms))
        return cls(log, log.features(some_rows(len(log.rewards), max_contexts, random)))

    @property
    def tells_arms_apart(self) -> bool:
        """Whether the log speaks against arms that are all the same."""
        evidence = [pooling.evidence for pooling in self._poolings]
        return bool(max(evidence) - evidence[0] > np.log(CLEAR_ODDS))

    def central(self) -> DisjointBandit:
        """The posterior mean at the likeliest λ."""
        pooling = self._poolings[np.argmax(self._weights)]
        theta = self._arms_given(pooling.shared, pooling.penalty).theta
        return self._model(theta, pooling.squares / self._rows)

    def draw(self, random: np.random.Generator) -> DisjointBandit:
        pooling = self._poolings[random.choice(len(SPREADS), p=self._weights)]
        noise = pooling.squares / random.chisquare(self._rows + 2)
        normal = np.sqrt(noise) * random.standard_normal(len(pooling.shared))
        shared = pooling.shared + np.linalg.solve(np.linalg.cholesky(pooling.precision).T, normal)
        fit = self._arms_given(shared, pooling.penalty)
        normal = random.standard_normal((*fit.theta.shape, 1))
        theta = drawn_theta(fit.theta, noise * fit.inverse, normal)
        return self._model(theta[..., 0], noise)

    def _scaled(self, steps: Trajectory) -> Trajectory:
        rewards = (steps.reward - self._offset) / (self._scale or 1.0)
        return steps._replace(observation=steps.observation / self._units, reward=rewards)

    def _arms_given(self, shared: Float[np.ndarray, " d"], penalty: float) -> ridge.Ridge:
        """Ridge regression that pulls towards θ_0, where the plain one pulls towards 0."""
        pull = np.zeros_like(self._fit.moments.value)
        pull[:, :-1, -1] = penalty * shared
        return ridge.refit(self._fit._replace(moments=Sum(self._fit.moments.value, pull)), penalty)

    def _model(self, theta: Float[np.ndarray, "arms d"], noise: float) -> DisjointBandit:
        theta = self._scale * theta / self._units
        theta[:, 0] += self._offset
        return DisjointBandit(self.contexts, theta, self._scale * float(np.sqrt(3 * noise)))


def _sizes(log: BanditLog) -> Float[np.ndarray, " d"]:
    """Each feature's root mean square, or 1 if that is 0."""
    squares = sum((features**2).sum(axis=0) for features, _, _ in log.batches())
    return np.where(squares, np.sqrt(squares / len(log.rewards)), 1.0)


def _poolings(fit: ridge.Ridge) -> list[Pooling]:
    """Integrate out the parameters at each λ. In each arm's eigenbasis, that takes no solve."""
    moments, rows, d = fit.moments.value, int(fit.rows), fit.theta.shape[1]
    strengths, bases = np.linalg.eigh(fit.gram)
    strengths, directions = np.maximum(strengths, 0).ravel(), bases.mT.reshape(-1, d)
    targets = (bases.mT @ moments[:, :-1, -1:]).ravel()
    size, total = strengths.sum() / rows or 1.0, moments[:, -1, -1].sum()

    def pooling(penalty: float) -> Pooling:
        # θ_0 is held no more tightly than one row would hold it, or than the deviations are.
        shared_penalty, kept = min(penalty, size / d), penalty / (strengths + penalty)
        precision = (directions.T * (kept * strengths)) @ directions + shared_penalty * np.eye(d)
        target = (kept * targets) @ directions
        shared = np.linalg.solve(precision, target)
        squares = max(total - (kept * targets**2).sum() / penalty - shared @ target, 1e-12)
        volume = np.linalg.slogdet(precision / shared_penalty)[1] - np.log(kept).sum()
        return Pooling(penalty, shared, precision, squares, -(volume + rows * np.log(squares)) / 2)

    # Below this floor, rounding in the Gram matrices would outweigh the penalty.
    return [pooling(each) for each in np.maximum(size / SPREADS**2, 1e-11 * size * rows)]
