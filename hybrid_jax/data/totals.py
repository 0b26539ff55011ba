"""Rows of totals, which would pass for decisions with by far the best rewards."""

import re
from collections.abc import Iterator
from typing import Any

import numpy as np
from jaxtyping import Float, Int

from hybrid_jax.data.labels import Coded
from hybrid_jax.support.checks import listing

TOTAL = re.compile(r"\b(grand |sub-? ?)?totals?\b( of| for)?")
SUMMARY = re.compile(rf"{TOTAL.pattern}|^(sum|average|mean)\W*$")  # in a context, those are levels
FEWEST_SUMMED = 10  # of fewer rewards, one may be the sum of the rest by accident
WINDOW = 2**13  # rows at each end of a file in which an arm's total is looked for

Rewards = Float[np.ndarray, " n"]


def named_totals(labels: Coded, words: re.Pattern[str]) -> list[int]:
    """The levels such as "Total" or "red Total", but not "Total care"."""
    texts = [str(level).casefold() for level in labels.levels]
    known, found = {"", *texts}, (words.subn("", text) for text in texts)
    return [i for i, (rest, count) in enumerate(found) if count and rest.strip(" .:-()") in known]


def refuse_named(
    place: str, labels: Coded, marked: np.ndarray, rewards: Rewards, way_out: str
) -> None:
    """Rows with such a label are totals if they are few, or unlike the rest."""
    totals, others = abs(rewards[marked]), abs(rewards[~marked])
    if not 0 < 2 * len(totals) <= len(others):
        return
    used = [labels.levels[code] for code in np.unique(labels.codes[marked])]
    # "mean" is a fair name for an arm, so its place or its rewards must tell.
    is_plain = len(totals) == len(used) and "total" in str(used).casefold()
    if is_plain or np.median(totals) > others.max() or (marked[-1] and len(totals) == 1):
        raise ValueError(
            f"{place} holds {listing(used)}, on what looks like a row of totals. Remove such "
            f"rows. {way_out}"
        )


def refuse_sums(file: str, arms: Int[np.ndarray, " n"], rewards: Rewards) -> None:
    """Totals under any label, in any language, are known by their values."""
    if len(rewards) > FEWEST_SUMMED and (found := next(_sums(arms, rewards), None)):
        raise ValueError(
            f"in {file}, {found}, as in a row of totals. Remove such rows or, if they are "
            "decisions, give the log a column of ids and name it with id="
        )


def _sums(arms: Int[np.ndarray, " n"], rewards: Rewards) -> Iterator[str]:
    sums, counts = np.bincount(arms, rewards), np.bincount(arms)
    for end, order in (("last", slice(None, None, -1)), ("first", slice(None))):
        codes, values = arms[order], rewards[order]
        value, arm = values[0], codes[0]
        # Among subtotals, a grand total is half of the rest. The cheap test always comes first.
        if _near(value, (sums.sum() - value) / np.array([1, 2])).any() and _tops(values):
            yield f"the {end} reward is the sum of all the others"
        is_sum = _near(value, sums[arm] - value) and _tops(values[codes == arm])
        if is_sum and value not in values[1:]:  # or it is a usual reward, such as a top prize
            yield f"the {end} reward is the sum of its arm's others"
        seen, rows = np.unique(codes[:WINDOW], return_index=True)
        seen, rows = seen[counts[seen] > 2], rows[counts[seen] > 2]
        if len(rows) < 2:
            continue
        own, rest, n_others = values[rows], sums[seen] - values[rows], counts[seen] - 1
        if _near(own, rest).all() and any(_tops(values[codes == each], 3) for each in seen):
            yield f"the {end} reward of each arm is the sum of its others"
        means = ((rest / n_others).round(digits) for digits in range(2, 13))
        is_mean = (own % 1).any() and any(_near(own, x, 1e-9).all() for x in means)
        is_count = (own == n_others).all() and n_others.sum() > 2 * FEWEST_SUMMED
        if (is_mean or is_count) and not np.isin(own, np.delete(values, rows)).any():
            yield f"the {end} reward of each arm is the mean or the count of its others"
    # Subtotals, under one label or with one each, sum the rows since the last of them.
    largest = arms[max(rewards.argmax(), rewards.argmin(), key=lambda row: abs(rewards[row]))]
    is_marked = counts == 1 if counts[largest] == 1 else np.arange(len(counts)) == largest
    if 1 < counts[is_marked].sum() < min(len(arms) / 4, WINDOW):
        rows = np.flatnonzero(is_marked[arms])
        is_running = _near(2 * rewards[rows], np.diff(rewards.cumsum()[rows], prepend=0)).all()
        is_by_arm = len(rows) == (counts > 1).sum() and (
            _near(np.sort(rewards[rows]), np.sort(sums[counts > 1])).all()
        )
        is_large = abs(rewards[rows]).min() > abs(np.delete(rewards, rows)).max()
        if (is_running or is_by_arm) and is_large:
            yield f"the reward of row {rows[0] + 1:,} is the sum of a group of others"


def _tops(values: Rewards, fewest: int = FEWEST_SUMMED) -> bool:
    """Whether the first reward is larger than any of many others, of which several are not 0."""
    others = abs(values[1:])
    return bool(len(others) >= fewest and (others > 0).sum() > 2 and abs(values[0]) > others.max())


def _near(values: Any, others: Any, tolerance: float = 1e-3) -> Any:
    return abs(values - others) <= tolerance * abs(others)
