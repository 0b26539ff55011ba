"""Timing a call."""

import time
from collections.abc import Callable

# A call that has taken this long in all is not repeated.
ENOUGH_SECONDS = 10.0


def best_seconds(
    call: Callable[[], object], repeats: int = 1, clock: Callable[[], float] = time.perf_counter
) -> float:
    timings: list[float] = []
    while len(timings) < repeats and sum(timings) < ENOUGH_SECONDS:
        start = clock()
        call()
        timings.append(clock() - start)
    return min(timings)
