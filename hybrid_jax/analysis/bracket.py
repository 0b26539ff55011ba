"""Bounds on the concentrability of the sub-optimal policy that a log covers worst."""

from typing import Any, NamedTuple

import numpy as np

from hybrid_jax.analysis.concentrability import coverage
from hybrid_jax.core import checks
from hybrid_jax.core.protocols import Environment
from hybrid_jax.families.linear.coverage import bracket as bracket_linear
from hybrid_jax.families.linear.coverage.concentrability import LinearCoverage
from hybrid_jax.families.tabular.coverage import bracket as bracket_tabular


class Bracket(NamedTuple):
    """`lower` is the C of a policy that was found. No policy has a C above `upper`."""

    lower: float
    upper: float


def concentrability_bracket(env: Environment, behavior: Any, epsilon: float) -> Bracket:
    """Bounds on C(π⁻ᵋ|ρ), the largest concentrability of a policy whose gap is at least ε.

    That is the coefficient in the paper's regret bound, with ε = 1/√(N0 + N1). Finding it exactly
    is hard. The lower end comes from a search over deterministic policies, and the upper end is a
    bound over all policies that ignores ε. If no policy has so large a gap, both ends are 0.

    Args:
        env: A linear, disjoint or tabular model.
        behavior: ρ, as a `Behavior` or a table of probabilities.
        epsilon: ε, the least gap that counts.

    >>> import hybrid_jax as hj
    >>> env = hj.DisjointBandit([[1.0]], [[1.0], [0.5], [0.0]])
    >>> [round(end, 6) for end in concentrability_bracket(env, [0.1, 0.5, 0.4], epsilon=0.1)]
    [2.5, 10.0]
    """
    epsilon = checks.number("epsilon", epsilon, 0)
    log = coverage(env, behavior)
    family: Any = bracket_linear if isinstance(log, LinearCoverage) else bracket_tabular
    lower = family.search(log, epsilon, np.random.default_rng(0))
    if lower is None:
        return Bracket(0.0, 0.0)
    # Where the bound is attained, rounding must not leave it below a policy's own C.
    return Bracket(lower, family.bound(log) * (1 + 1e-12))
