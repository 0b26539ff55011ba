"""What analysis can ask of a linear bandit that is known in full."""

from hybrid_jax.core.oracle import Oracle
from hybrid_jax.core.truth import Coverage, PerAction
from hybrid_jax.families.linear.coverage.bracket import BracketedLinear
from hybrid_jax.families.linear.design import LinearSurrogate
from hybrid_jax.families.linear.known import KnownBandit


class LinearTruth(KnownBandit):
    def coverage(self, behavior: PerAction) -> Coverage:
        return BracketedLinear(self, behavior)

    def choices(self, oracle: Oracle) -> LinearSurrogate:
        return LinearSurrogate.of(self, oracle)
