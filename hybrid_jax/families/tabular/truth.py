"""What analysis can ask of a tabular MDP that is known in full."""

import numpy as np

from hybrid_jax.core.oracle import Oracle
from hybrid_jax.core.truth import PerAction
from hybrid_jax.families.tabular.coverage.bracket import bound, search
from hybrid_jax.families.tabular.coverage.concentrability import TabularCoverage
from hybrid_jax.families.tabular.design import TabularSurrogate
from hybrid_jax.families.tabular.known import KnownMDP


class TabularTruth(KnownMDP):
    def coverage(self, behavior: PerAction) -> TabularCoverage:
        return TabularCoverage(self, behavior)

    def bracket(self, behavior: PerAction, epsilon: float) -> tuple[float | None, float]:
        log = self.coverage(behavior)
        return search(log, epsilon, np.random.default_rng(0)), bound(log)

    def choices(self, oracle: Oracle) -> TabularSurrogate:
        return TabularSurrogate.of(self, oracle)
