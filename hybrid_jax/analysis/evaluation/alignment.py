"""Matching a Series or a data frame to the rows of a log."""

from typing import TypeVar

import pandas as pd

from hybrid_jax.core.checks import listing

Indexed = TypeVar("Indexed", pd.Series, pd.DataFrame)
SETTLE = (
    "Give the policy the index of the frame that the log was read from, with no label twice, or "
    "pass an array in the order of the log's rows"
)


def in_row_order(policy: Indexed, rows: pd.Index | None, n_rows: int) -> tuple[Indexed, list[str]]:
    """The policy's entry for each of the log's rows, and a doubt if the labels cannot tell.

    >>> in_row_order(pd.Series({"y": "red", "x": "blue"}), pd.Index(["x", "y"]), 2)[0].tolist()
    ['blue', 'red']
    """
    own = policy.index
    if rows is None:
        if own.is_monotonic_increasing:
            return policy, []
        return policy, [_doubt("position", "its index is out of order, and the log has none")]
    if own.equals(rows):
        return policy, []
    if own.has_duplicates:
        return policy, [_doubt("position", "its index repeats labels, and is not the log's")]
    # pd.Series(array) has these labels too, and means nothing by them.
    is_default = own.equals(pd.RangeIndex(n_rows))
    places = own.get_indexer(rows) if own.nlevels == rows.nlevels else None
    unlabelled = "its index only counts from 0, and the log's is out of order"
    if places is not None and (places >= 0).all():
        return policy.iloc[places], [_doubt("index", unlabelled)] if is_default else []
    if is_default:
        return policy, [] if rows.is_monotonic_increasing else [_doubt("position", unlabelled)]
    absent = rows if places is None else rows[places < 0]
    raise ValueError(
        f"policy is matched to the log by its index, which lacks {len(absent):,} of the log's "
        f"labels: {listing(absent[:5].tolist())}. {SETTLE}"
    )


def _doubt(method: str, cause: str) -> str:
    return f"the policy was matched to the rows by {method}, which may be wrong: {cause}. {SETTLE}"
