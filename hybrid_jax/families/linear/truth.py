"""What analysis can ask of a linear bandit that is known in full."""

import numpy as np

from hybrid_jax.core.oracle import Oracle
from hybrid_jax.core.truth import PerAction
from hybrid_jax.families.linear.coverage.bracket import bound, search
from hybrid_jax.families.linear.coverage.concentrability import LinearCoverage
from hybrid_jax.families.linear.design import LinearSurrogate
from hybrid_jax.families.linear.known import KnownBandit


class LinearTruth(KnownBandit):
    def coverage(self, behavior: PerAction) -> LinearCoverage:
        return LinearCoverage(self, behavior)

    def bracket(self, behavior: PerAction, epsilon: float) -> tuple[float | None, float]:
        log = self.coverage(behavior)
        return search(log, epsilon, np.random.default_rng(0)), bound(log)

    def choices(self, oracle: Oracle) -> LinearSurrogate:
        return LinearSurrogate.of(self, oracle)
