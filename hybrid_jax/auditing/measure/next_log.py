"""How much to log next, and of what."""

import math

import numpy as np
from jaxtyping import Float, Int

from hybrid_jax.analysis.design.behavior import design_behavior
from hybrid_jax.auditing.fit.case import Case
from hybrid_jax.core.environment import Environment
from hybrid_jax.core.truth import PerAction

NEXT_FRACTION = 0.25  # the next log's size against this one's, unless this one is too thin

Fractions = Float[np.ndarray, " cells"]


def next_size(size: int, growth: float) -> int:
    """What makes a log `growth` times as large, and `NEXT_FRACTION` larger, in round figures.

    >>> next_size(4000, 1), next_size(10_000, 340 / 46), next_size(10, 3)
    (1000, 64000, 20)
    """
    wanted = round(size * max(growth - 1, NEXT_FRACTION), 6)
    unit = 10 ** max(math.floor(math.log10(wanted)) - 1, 0)
    return math.ceil(wanted / unit) * unit


def designed(
    case: Case, model: Environment, visits: PerAction, n_next: int, n_online: int
) -> Fractions:
    """The mix of a next log that, added to this one's visits, lowers regret most in the model."""
    behavior = design_behavior(
        model,
        case.oracle,
        n_offline=n_next,
        n_online=n_online,
        prior_visits=visits,
    )
    rows = case.by_cell(model.truth().occupancy(behavior.table))
    return rows / rows.sum()


def levelled(rows: Int[np.ndarray, " cells"], contender: Fractions, more: int) -> Fractions:
    """Fractions of `more` rows that top up the least logged, as far as each could still be best.

    >>> levelled(np.array([9, 2, 0, 0]), np.array([1.0, 1.0, 1.0, 0.0]), 4)
    array([0.  , 0.25, 0.75, 0.  ])
    """
    open_ = np.flatnonzero(contender)
    order = open_[np.argsort(rows[open_] / contender[open_])]
    level = ((more + rows[order].cumsum()) / contender[order].cumsum()).min()
    return np.maximum(level * contender - rows, 0) / more


def whole_rows(fractions: Fractions, total: int) -> Int[np.ndarray, " cells"]:
    """Fractions of a total, rounded by largest remainder so that they add up to it.

    >>> whole_rows(np.array([0.26, 0.37, 0.37]), 10)
    array([2, 4, 4])
    """
    exact = (fractions * total).round(6)
    rows = exact.astype(int)
    rows[np.argsort(rows - exact, kind="stable")[: total - rows.sum()]] += 1
    return rows
