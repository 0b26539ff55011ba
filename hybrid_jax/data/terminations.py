"""Telling a time limit that was logged as a termination."""

import numpy as np
import pandas as pd
from jaxtyping import Bool, Int

UNLIKELY = 1e-4


def logged_time_limit(
    steps: Int[np.ndarray, " n"], pairs: Int[np.ndarray, " n"], terminated: Bool[np.ndarray, " n"]
) -> str | None:
    """A message if Gymnasium's `done` was probably given as `terminated`.

    Then every episode that reaches the last step ends there, from pairs that seldom end earlier.
    Were terminations blind to the clock, a pair's would fall on any of its visits alike, which
    gives the exact probability that all of its last visits have one.

    Args:
        steps, pairs, terminated: For each transition, its step in its episode, any number that
            names its state and action, and whether it is terminated.

    >>> steps, pairs = np.tile(np.arange(5), 20), np.zeros(100, int)
    >>> logged_time_limit(steps, pairs, steps == 4)[:42]
    'all 20 episodes that last 5 steps are term'
    >>> logged_time_limit(steps, steps, steps == 4)  # the state holds the clock
    """
    if not terminated.any():
        return None
    last = steps == steps.max()
    if not terminated[last].all():
        return None
    codes, kept = pd.factorize(pairs)
    visits = np.bincount(codes[~last], minlength=len(kept))
    ended = np.bincount(codes[~last & terminated], minlength=len(kept))
    final = np.sort(codes[last])
    rank = 1 + np.arange(len(final)) - np.searchsorted(final, final)
    evidence = np.log((ended[final] + rank) / (visits[final] + rank))
    # The longest episode has to end somewhere, so the least likely termination does not count.
    if evidence.sum() - evidence.min() >= np.log(UNLIKELY):
        return None
    return (
        f"all {len(final):,} episodes that last {int(steps.max()) + 1:,} steps are terminated "
        "there, from states and actions that seldom end an episode earlier. That looks like a time "
        "limit, which is no termination: pass Gymnasium's `terminated` alone, not `done` or "
        "`terminated or truncated`. If the task has a fixed length, give it as horizon= instead"
    )
