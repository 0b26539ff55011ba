"""Rows of totals, which would pass for decisions with by far the best rewards."""

import re
from collections.abc import Iterator

import numpy as np
from jaxtyping import Float, Int

from hybrid_jax.core.checks import listing
from hybrid_jax.core.warn import warn
from hybrid_jax.data.tables.labels import Coded

TOTAL = re.compile(
    r"\b(grand |sub-? ?)?(totals?|totale|sum|summe|gesamt|ergebnis|average|avg|mean)\b( of| for)?"
)
TOTALS = ("total", "totals", "grand total")
REFUSED = {"first": TOTALS, "last": (*TOTALS, "sum", "average", "mean")}
FEWEST_SUMMED = 10  # of fewer rewards, one may be the sum of the rest by chance
WINDOW = 2**13  # rows at each end of the table in which an arm's total is looked for
BLOCK = 2**16
ADVICE = "Such rows count as decisions: remove them"

Rewards = Float[np.ndarray, " n"]


def refuse_totals(source: str, arms: Coded, rewards: Rewards) -> None:
    """A first or last row of totals would be one more arm."""
    for end, row in (("last", -1), ("first", 0)):
        arm, others = arms.levels[arms.codes[row]], rewards[:-1] if row else rewards[1:]
        if np.count_nonzero(arms.codes == arms.codes[row]) == 1 and (
            str(arm).casefold().strip(" .:") in REFUSED[end] or _is_plain_sum(rewards[row], others)
        ):
            raise ValueError(
                f"the {end} row of {source} looks like a row of totals, since only it has the arm "
                f"{arm!r}. Remove it or, if that is an arm, list every arm in arms="
            )


def warn_of_named_totals(column: object, labels: Coded, rewards: Rewards) -> bool:
    """Whether it warned of labels such as "red Total" on rows unlike the rest."""
    rests = {i: x for i, x in enumerate(map(_without_total, labels.levels)) if x is not None}
    if not rests or len(rests) == len(labels.levels):
        return False
    marked = np.isin(labels.codes, list(rests))
    totals, others = abs(rewards[marked]), abs(rewards[~marked])
    known = {"", *(str(level).casefold() for level in labels.levels)}
    once_each = len(totals) == len(rests) <= len(others) / 2 and known.issuperset(rests.values())
    larger = totals.max() > others.max() and np.median(totals) > 1.5 * others.mean()
    if found := bool(once_each or (larger and 2 * len(totals) <= len(others))):
        named = listing(labels.levels[i] for i in rests)
        warn(f"{column!r} holds {named}, on what look like rows of totals. {ADVICE}")
    return found


def warn_of_summaries(source: str, arms: Coded, rewards: Rewards, set_apart: int) -> None:
    """Totals that bear their arms' own labels are known by their values, or by their place.

    Args:
        set_apart: How many of the last rows stand below an empty row.
    """
    if found := next(_summaries(arms, rewards, set_apart), None):
        warn(f"in {source}, {found}, as in a table of totals. {ADVICE}")


def _summaries(arms: Coded, rewards: Rewards, set_apart: int) -> Iterator[str]:
    codes, n_arms = arms.codes, len(arms.levels)
    sums, counts = np.zeros(n_arms), np.zeros(n_arms)
    for start in range(0, len(codes), BLOCK):
        block = codes[start : start + BLOCK].astype(np.intp)
        sums += np.bincount(block, rewards[start : start + BLOCK], n_arms)
        counts += np.bincount(block, minlength=n_arms)

    repeated = np.flatnonzero(counts > 1)
    below = codes[len(codes) - set_apart :]
    once_each = len(set(below)) == len(below) > 1 and np.isin(repeated, below).all()
    if once_each and len(repeated):
        yield f"the {len(below):,} rows below the last empty row give each arm once"

    for end, order in (("last", slice(None, None, -1)), ("first", slice(None))):
        ordered, values = codes[order], rewards[order]
        seen, rows = np.unique(ordered[:WINDOW], return_index=True)
        seen, rows = seen[counts[seen] > 1], rows[counts[seen] > 1]
        own = values[rows]
        rest = sums[seen] - own
        several, value, arm = len(rows) > 1, values[0], ordered[0]
        # The cheap test comes first in each, since the other passes over every row.
        if several and _near(own, rest).all() and any(_tops(i, ordered, values) for i in rows):
            yield f"the {end} reward of each arm is the sum of its others"
        means = rest / (counts[seen] - 1)
        if several and _is_rounded(own, means) and all(_is_new(i, ordered, values) for i in rows):
            yield f"the {end} reward of each arm is the mean of its others"
        if (
            _near(value, sums[arm] - value)
            and _is_plain_sum(value, values[ordered == arm][1:])
            and value not in values[1:]  # or it is a usual reward, such as a rare top prize
        ):
            yield f"the {end} reward is the sum of its arm's others"
        if (
            counts[arm] > 1
            and _near(value, sums.sum() - value)
            and _is_plain_sum(value, values[1:])
        ):
            yield f"the {end} reward is the sum of all the others"


def _without_total(label: object) -> str | None:
    """What is left of a label without its word for a total, or None if it has none."""
    rest, found = TOTAL.subn("", str(label).casefold())
    return rest.strip(" .:-()") if found else None


def _is_plain_sum(value: float, others: Rewards) -> bool:
    """Whether a reward is the sum of many others, and larger than any one of them."""
    return bool(
        len(others) >= FEWEST_SUMMED
        and _near(value, others.sum())
        and abs(value) > abs(others).max()
    )


def _tops(row: int, codes: Int[np.ndarray, " n"], rewards: Rewards) -> bool:
    """Whether a reward is larger than every other of its arm."""
    return bool(np.count_nonzero(abs(rewards[codes == codes[row]]) >= abs(rewards[row])) == 1)


def _is_new(row: int, codes: Int[np.ndarray, " n"], rewards: Rewards) -> bool:
    """Whether a reward differs from every other of its arm."""
    return bool(np.count_nonzero(rewards[codes == codes[row]] == rewards[row]) == 1)


def _is_rounded(values: Rewards, exact: Rewards) -> bool:
    """Whether values that are not all whole are others, to two decimal places or more."""
    rounded = any(np.allclose(values, exact.round(n), rtol=1e-9, atol=0) for n in range(2, 13))
    return rounded and bool((values % 1).any())


def _near(values: Rewards | float, others: Rewards | float) -> np.ndarray:
    return np.isclose(values, others, rtol=1e-3, atol=0)
