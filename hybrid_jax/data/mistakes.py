"""Signs that a table which reads cleanly is not the log that its owner thinks it is."""

import re
import unicodedata
import warnings
from collections.abc import Iterator, Sequence
from itertools import filterfalse

import numpy as np
from jaxtyping import Float

from hybrid_jax.core.logs import Label
from hybrid_jax.data.log import EpisodicLog
from hybrid_jax.data.tables.labels import Coded
from hybrid_jax.data.tables.table import Table

TOTALS = ("total", "totals", "grand total", "sum", "average", "mean")
FEWEST_SUMMED = 10  # of fewer rewards, one may be the sum of the rest by chance
HOLE_WORDS = ("na", "n/a", "#n/a", "<na>", "null")
WHOLE_NUMBER = re.compile(r"-?[0-9]+")
WORDS = re.compile(r"[^\d#]+")
CALLER = 4  # frames up to the call of read_log


def refuse_totals(source: str, arms: Coded, rewards: Float[np.ndarray, " n"]) -> None:
    """A spreadsheet's row of totals would be one more arm, and by far the best."""
    last = arms.levels[arms.codes[-1]]
    if (arms.codes == arms.codes[-1]).sum() == 1 and (_plain(last) in TOTALS or _sums_up(rewards)):
        raise ValueError(
            f"the last row of {source} looks like a row of totals, since only it has the arm "
            f"{last!r}. Remove it or, if that is an arm, list every arm in arms="
        )


def warn_of_odd_labels(table: Table, index: int, labels: Coded) -> None:
    """Labels are kept as given, though "Red" beside "red" may be a mistake, and "NA" a hole."""
    if found := next(_oddities(labels.levels, untyped=table.kinds[index] == "cell"), None):
        warnings.warn(f"{table.names[index]!r} holds {found}", stacklevel=CALLER)


def warn_of_jumps(log: EpisodicLog, names: Sequence[Label]) -> None:
    """Without a column of steps, only the order of the rows says when each step was taken."""
    jumps = (log.episodes[1:] == log.episodes[:-1]) & (log.states[1:] != log.next_states[:-1])
    if jumps.any():
        warnings.warn(
            f"in episode {names[log.episodes[jumps.argmax()]]!r}, a row does not start in the "
            "state where the row before it ended. If rows are missing or out of order, name a "
            "column of steps with step=",
            stacklevel=CALLER,
        )


def _sums_up(rewards: Float[np.ndarray, " n"]) -> bool:
    """Whether the last reward is the others' sum, and larger than any one of them."""
    others, last = rewards[:-1], rewards[-1]
    return bool(
        len(rewards) > FEWEST_SUMMED
        and np.isclose(last, others.sum(), rtol=1e-3, atol=0)
        and abs(last) > np.abs(others).max()
    )


def _oddities(labels: Sequence[Label], *, untyped: bool) -> Iterator[str]:
    seen: dict[str, Label] = {}
    for label in labels:
        plain = _plain(label)
        if (other := seen.setdefault(plain, label)) != label:
            yield f"both {other!r} and {label!r}, which count as different"
        if plain in HOLE_WORDS:
            yield f"{label!r}, which counts as a label. If it means missing, leave the cell empty"
    # One "1,200" or "#REF!" would quietly turn the label 7 into "7". A plain word is meant.
    strays = [x for x in labels if isinstance(x, str) and not WHOLE_NUMBER.fullmatch(x)]
    if untyped and 2 * len(strays) <= len(labels):
        for stray in filterfalse(WORDS.fullmatch, strays):
            yield f"{stray!r} among whole numbers, so all of its labels are text"


def _plain(label: Label) -> str:
    return unicodedata.normalize("NFKC", str(label)).casefold().strip().rstrip(".:")
