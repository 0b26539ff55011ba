"""Finding a column by the name that a user typed."""

import re
import unicodedata
from collections.abc import Sequence

from hybrid_jax.core import checks
from hybrid_jax.core.checks import listing


def fold(name: object) -> str:
    """One spelling for "User Age", "user_age" and " USER-AGE "."""
    return re.sub(r"[\s_-]+", " ", unicodedata.normalize("NFC", str(name)).casefold()).strip()


def find(name: object, names: Sequence[object], owner: str) -> int:
    """The position of `name`: as it is spelled or, failing that, in any letter case."""
    matches = [i for i, other in enumerate(names) if other == name]
    matches = matches or [i for i, other in enumerate(names) if fold(other) == fold(name)]
    if len(matches) > 1:
        raise ValueError(
            f"{owner} has {len(matches)} columns that {name!r} could mean: "
            f"{listing(names[i] for i in matches)}"
        )
    if not matches:
        raise ValueError(
            f"{owner} has no column {name!r}.{checks.suggestion(name, list(map(str, names)))} "
            f"Its columns are {listing(names, 100)}"
        )
    return matches[0]
