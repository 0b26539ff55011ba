"""Whether a sample's tails are too heavy for an interval from its variance."""

import numpy as np
from jaxtyping import Float

FEWEST_EXCESSES = 15
# The shape of a generalised Pareto tail is 0 for the exponential and below 0 for the normal. From
# 1/3 on there is no third moment, and from 1/2 no variance.
HEAVY_SHAPE = 0.3


def tail_shape(values: Float[np.ndarray, " n"]) -> tuple[float, int]:
    """The shape of the upper tail, and how many values it was judged by.

    It is the estimate of Hosking and Wallis (1987), by probability-weighted moments, from the
    excesses of the largest 4√n values over the next.

    >>> quantiles = np.linspace(0, 1, 100_000)[1:]
    >>> round(tail_shape(quantiles**-0.4)[0], 1)
    0.4
    """
    count = int(min(4 * np.sqrt(len(values)), len(values) / 4))
    top = np.sort(np.partition(values, -count - 1)[-count - 1 :])
    excess = top[top > top[0]]
    if len(np.unique(excess)) < FEWEST_EXCESSES:
        return -np.inf, 0
    # Rare purchases among zeros start from their own least, and not from 0.
    excess = excess[1:] - excess[0]
    weighted = np.mean(excess * np.linspace(1, 0, len(excess)))
    return float(2 - excess.mean() / (excess.mean() - 2 * weighted)), len(excess)


def has_heavy_tail(values: Float[np.ndarray, " n"]) -> bool:
    """On either side, and by more than an exponential tail would show by chance."""
    shapes = (tail_shape(side * values) for side in (1, -1)) if len(values) else ()
    return any(shape > max(HEAVY_SHAPE, 2.5 / np.sqrt(count or 1)) for shape, count in shapes)
