"""What analysis can ask of a tabular MDP that is known in full."""

from hybrid_jax.core.oracle import Oracle
from hybrid_jax.core.truth import Coverage, PerAction
from hybrid_jax.families.tabular.coverage.bracket import BracketedTabular
from hybrid_jax.families.tabular.design import TabularSurrogate
from hybrid_jax.families.tabular.known import KnownMDP


class TabularTruth(KnownMDP):
    def coverage(self, behavior: PerAction) -> Coverage:
        return BracketedTabular(self, behavior)

    def choices(self, oracle: Oracle) -> TabularSurrogate:
        return TabularSurrogate.of(self, oracle)
