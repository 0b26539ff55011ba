"""Intervals for a mean that hold up when rewards are rare and weights uneven.

A normal interval has no width until the first click, and stays too short above for long after.
Here each bound is a quantile of the Bayesian bootstrap, with one imagined row at the extreme on its
side. For plain 0/1 rewards, that distribution is the beta of the Clopper–Pearson interval.
"""

from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Float
from scipy import special

Limits = tuple[float, float]


class Estimate(NamedTuple):
    value: float
    lower: float
    upper: float
    effective_sample_size: float

    def widen(self, shifts: Float[np.ndarray, "2"]) -> Self:
        return self._replace(lower=self.lower + shifts[0], upper=self.upper + shifts[1])

    def within(self, limits: Limits) -> Self:
        """The value and its interval, cut to what is possible."""
        value, lower, upper = np.clip(self.around_value()[:3], *limits).tolist()
        return self._replace(value=value, lower=lower, upper=upper)

    def around_value(self) -> Self:
        """With an interval that reaches as far as the value."""
        return self._replace(lower=min(self.lower, self.value), upper=max(self.upper, self.value))


def effective_size(weights: Float[np.ndarray, " n"]) -> float:
    """How many equally weighted rows would be as precise: (Σw)² / Σw².

    >>> effective_size(np.array([2.0, 2.0, 0.0]))
    2.0
    """
    scaled = weights / weights.max()
    return float(scaled.sum() ** 2 / (scaled @ scaled))


def average(
    terms: Float[np.ndarray, " n"],
    extremes: Limits | np.ndarray,
    confidence: float,
    weights: Float[np.ndarray, " n"] | None = None,
) -> Estimate:
    """The weighted mean of `terms`, where a row not yet seen could be either of `extremes`.

    >>> round(average(np.zeros(1000), (0, 1), 0.95).upper, 4)
    0.0037
    """
    weights = np.ones(len(terms)) if weights is None else weights
    size, tail = effective_size(weights), (1 - confidence) / 2
    padded = np.append(weights, weights.sum() / size)
    padded /= padded.sum()
    low, high = min(extremes[0], terms.min()), max(extremes[1], terms.max())
    return Estimate(
        float(np.average(terms, weights=weights)),
        _quantile(np.append(terms, low), padded, tail),
        _quantile(np.append(terms, high), padded, 1 - tail),
        size,
    )


def _quantile(terms: Float[np.ndarray, " n"], shares: Float[np.ndarray, " n"], p: float) -> float:
    """Of the mean under Dirichlet reweighting, from a gamma with the same first three moments."""
    mean = float(shares @ terms)
    influence = shares * (terms - mean)
    if (spread := float(np.linalg.norm(influence))) == 0:
        return mean
    influence /= spread
    skew = 2 * float(influence**2 @ influence)
    if abs(skew) < 1e-4:
        return mean + spread * float(special.ndtri(p))
    shape = 4 / skew**2
    gamma = float(special.gammaincinv(shape, p if skew > 0 else 1 - p))
    return mean + spread * (gamma - shape) * skew / 2
