"""A test of the assumption behind a bandit audit: that rewards are linear in each number."""

import numpy as np
from jaxtyping import Float, Int
from scipy import special

from hybrid_jax.data.log import BanditLog

N_BINS = 6
FALSE_ALARMS = 1e-3  # how often a linear world may fail, over all of its columns
ROUNDING = 1e-6  # residuals with a smaller share of the rewards' variance count as none


def curved_columns(log: BanditLog, parameters: Float[np.ndarray, "arms d"]) -> list[str]:
    """The numeric columns along which a linear fit's residuals differ by more than chance."""
    residuals = log.rewards - np.vecdot(log.features(), parameters[log.actions])
    rows = np.maximum(np.bincount(log.actions), 1)
    residuals -= (np.bincount(log.actions, residuals) / rows)[log.actions]
    variance = max(residuals.var(), ROUNDING * log.rewards.var(), 1e-300)
    columns = log.encoding.numbers
    return [
        column.name
        for column, values in zip(columns, log.numbers.T, strict=True)
        if _chance(values, log.actions, residuals, variance) < FALSE_ALARMS / len(columns)
    ]


def _chance(
    values: Float[np.ndarray, " n"],
    arms: Int[np.ndarray, " n"],
    residuals: Float[np.ndarray, " n"],
    variance: float,
) -> float:
    """The p-value of a χ² test that residuals average 0 for each arm and range of the values."""
    edges = np.quantile(values, np.linspace(0, 1, N_BINS + 1)[1:-1])
    cells = np.unique(arms * N_BINS + edges.searchsorted(values), return_inverse=True)[1]
    # A cell's own squares keep one rare click in a small cell from passing for a pattern.
    squares = np.maximum(np.bincount(cells, residuals**2), variance * np.bincount(cells))
    statistic = (np.bincount(cells, residuals) ** 2 / squares).sum()
    freedom = len(squares) - len(np.unique(arms))
    return float(special.chdtrc(freedom, statistic)) if freedom else 1.0
