"""The settings that several oracles have, and the one check of each."""

from collections.abc import Callable
from functools import partial
from typing import Any

from hybrid_jax.core.oracle import Oracle
from hybrid_jax.support import checks

#: Each may be None.
CHECKS: dict[str, Callable[[str, Any], object]] = {
    "beta": partial(checks.number, minimum=0),
    "bonus_cap": partial(checks.number, minimum=0, infinite=True),
    "ridge": partial(checks.number, minimum=0, exclusive=True),
    "half_life": partial(checks.number, minimum=1),
    "clip": checks.interval,
    "reward_range": checks.interval,
}


def checked(oracle: Oracle, *names: str) -> dict[str, object]:
    """The oracle's `confidence` and these settings, for its `_set`."""
    given = vars(oracle)
    clean = {x: None if given[x] is None else CHECKS[x](x, given[x]) for x in names}
    return clean | {"confidence": checks.confidence(given["confidence"])}
