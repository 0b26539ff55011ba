"""A χ² test of whether a fit's residuals have a pattern."""

import numpy as np
from jaxtyping import Float, Int
from scipy import special

FALSE_ALARMS = 1e-3  # how often a model that is right may fail, over all of its tests
EXACT = 1e-6  # residuals with a smaller fraction of the outcomes' variance count as none

PerCell = Float[np.ndarray, "*tests cells"]


def p_value(
    sums: PerCell, own: PerCell, usual: PerCell, fitted: int = 0
) -> Float[np.ndarray, "*tests"]:
    """The p-value of sums of residuals that should each be 0.

    Args:
        own, usual: Each sum's variance, from its own residuals and from all that are like them.
            The larger counts, lest one rare click in a small cell pass for a pattern.
        fitted: How many combinations of the sums the fit has made 0.

    >>> round(float(p_value(np.array([1.96]), np.array([0.5]), np.array([1.0]))), 3)
    0.05
    """
    squares = np.maximum(own, usual)
    used = squares > 1e-20
    statistic = (sums**2 / np.where(used, squares, np.inf)).sum(axis=-1)
    freedom = used.sum(axis=-1) - fitted
    return np.where(freedom > 0, special.chdtrc(np.maximum(freedom, 1), statistic), 1.0)


def p_value_by_cell(
    cells: Int[np.ndarray, " n"],
    residuals: Float[np.ndarray, " n"],
    variance: Float[np.ndarray, " n"],
    fitted: int,
) -> float:
    """The p-value of the claim that residuals, of the given variances, average 0 in each cell."""
    sums, own, usual = (np.bincount(cells, x) for x in (residuals, residuals**2, variance))
    return float(p_value(sums, own, usual, fitted))
