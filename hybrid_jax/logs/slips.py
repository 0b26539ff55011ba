"""Signs that a table which reads cleanly is not the log that its owner thinks it is."""

import unicodedata
import warnings
from collections.abc import Sequence

from hybrid_jax.logs.labels import Label
from hybrid_jax.logs.log import EpisodicLog
from hybrid_jax.tables.labels import Coded

TOTALS = ("total", "totals", "grand total", "sum")
HOLE_WORDS = ("na", "n/a", "#n/a", "<na>", "null")
CALLER = 4  # frames up to the call of read_log


def refuse_totals(source: str, arms: Coded) -> None:
    """A spreadsheet's row of totals would be one more arm, and by far the best."""
    last = arms.levels[arms.codes[-1]]
    if _plain(last) in TOTALS and (arms.codes == arms.codes[-1]).sum() == 1:
        raise ValueError(
            f"the last row of {source} looks like a row of totals, since only it has the arm "
            f"{last!r}. Remove it or, if that is an arm, list every arm in arms="
        )


def warn_of_odd_labels(column: str, labels: Coded) -> None:
    """Labels are kept as given, though "Red" beside "red" may be a slip, and "NA" a hole."""
    seen: dict[str, Label] = {}
    for label in labels.levels:
        if (other := seen.setdefault(_plain(label), label)) != label:
            found = f"both {other!r} and {label!r}, which count as different"
        elif _plain(label) in HOLE_WORDS:
            found = f"{label!r}, which counts as a label. If it means missing, leave the cell empty"
        else:
            continue
        warnings.warn(f"{column!r} holds {found}", stacklevel=CALLER)
        return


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


def _plain(label: Label) -> str:
    return unicodedata.normalize("NFKC", str(label)).casefold().strip().rstrip(".:")
