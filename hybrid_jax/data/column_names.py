"""Finding a column by the name that a user typed."""

import re
import unicodedata
from collections.abc import Sequence
from functools import lru_cache

from hybrid_jax.support import checks
from hybrid_jax.support.checks import listing

#: Stands for any arm's label in a pattern of names, such as "price_{arm}".
ARM = "{arm}"


def fold(name: object) -> str:
    """One spelling for "User Age", "user_age" and " USER-AGE "."""
    return " ".join(unicodedata.normalize("NFC", re.sub("[_-]", " ", str(name))).casefold().split())


def matches(name: object, names: Sequence[object]) -> list[int]:
    """The positions of `name`: as it is spelled or, failing that, in any letter case."""
    folded = fold(name)
    exact = [i for i, other in enumerate(names) if other == name]
    return exact or [i for i, other in enumerate(names) if fold(other) == folded]


def find(name: object, names: Sequence[object], owner: str) -> int:
    """The one position of `name`."""
    if len(found := matches(name, names)) > 1:
        raise ValueError(
            f"{owner} has {len(found)} columns that {name!r} could mean: "
            f"{listing(names[i] for i in found)}"
        )
    if not found:
        raise ValueError(
            f"{owner} has no column {name!r}.{checks.suggestion(name, list(map(str, names)))} "
            f"Its columns are {listing(names, 100)}"
        )
    return found[0]


@lru_cache(2**16)
def arm_in(name: object, pattern: str) -> str | None:
    """What stands for the arm in a name that fits the pattern.

    >>> arm_in("Price gift card", "price_{arm}"), arm_in("age", "price_{arm}")
    ('gift card', None)
    """
    parts = (map(re.escape, re.split(r"[\s_-]", part)) for part in pattern.split(ARM))
    found = re.fullmatch("(.+)".join(map(r"[\s_-]".join, parts)), str(name).strip(), re.I)
    return found[1] if found else None
