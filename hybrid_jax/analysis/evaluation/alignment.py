"""Matching a Series or a data frame to the rows of a log."""

from typing import TypeVar

import pandas as pd

from hybrid_jax.support.checks import listing

Indexed = TypeVar("Indexed", pd.Series, pd.DataFrame)


def in_row_order(policy: Indexed, rows: pd.Index | None, n_rows: int) -> Indexed:
    """The policy's entry for each of the log's rows. It is refused if the labels leave that open.

    >>> in_row_order(pd.Series({"y": "red", "x": "blue"}), pd.Index(["x", "y"]), 2).tolist()
    ['blue', 'red']
    """
    own = policy.index
    if own.is_monotonic_increasing if rows is None else own.equals(rows):
        return policy
    if rows is None:
        raise _unmatched("its index is out of order, and the log has none")
    if own.has_duplicates:
        raise _unmatched("its index repeats labels, and is not the log's")
    if own.equals(pd.RangeIndex(n_rows)):  # pd.Series(array) means nothing by these labels
        if rows.is_monotonic_increasing:
            return policy
        raise _unmatched("its index only counts from 0, and the log's is out of order")
    places = own.get_indexer(rows) if own.nlevels == rows.nlevels else None
    if places is not None and (places >= 0).all():
        return policy.iloc[places]
    absent = rows if places is None else rows[places < 0]
    raise _unmatched(
        f"its index lacks {len(absent):,} of the log's labels: {listing(absent[:5].tolist())}"
    )


def _unmatched(cause: str) -> ValueError:
    return ValueError(
        f"policy cannot be matched to the log's rows: {cause}. Put it in the order of the frame "
        "that the log was read from, with policy.loc[frame.index], or pass an array in that order"
    )
