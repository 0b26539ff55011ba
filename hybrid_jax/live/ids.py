"""The decisions that a learner has learned from logs, so that it learns none twice."""

import re
import secrets
from dataclasses import dataclass, field
from typing import Self

import numpy as np
import pandas as pd
from jaxtyping import Bool, UInt64
from pandas.util import hash_array

from hybrid_jax.data.bandit_log import BanditLog

Hashes = UInt64[np.ndarray, " n"]

# The last bits of a decision's hash stand for its arm, which shows an id that is used again.
ARM_BITS = np.uint64(4)
# Two logs are alike by chance if fewer of their rows than this differ from the commonest.
TELLING_ROWS = 20
WHOLE = re.compile(r"0|-?[1-9]\d{0,18}")
MADE = re.compile(r"d[0-9a-f]{20}-\d+")


def _none() -> Hashes:
    return np.zeros(0, np.uint64)


@dataclass(frozen=True)
class LearnedIds:
    """Sorted hashes: one for each decision with an id, and one for each whole log with none."""

    hashes: Hashes = field(default_factory=_none)

    def __len__(self) -> int:
        return len(self.hashes)

    def holds(self, hashes: Hashes) -> Bool[np.ndarray, " n"]:
        if not len(self):
            return np.zeros(len(hashes), bool)
        found = self.hashes.take(
            self.hashes.searchsorted(hashes >> ARM_BITS << ARM_BITS), mode="clip"
        )
        is_known = found >> ARM_BITS == hashes >> ARM_BITS
        for row in np.flatnonzero(is_known & (found != hashes))[:1]:
            raise ValueError(
                f"row {row:,} of the log has the id of a decision that was learned with another "
                "arm. Ids must not be used again: make them unique, or read the log without id="
            )
        return is_known

    def including(self, hashes: Hashes) -> Self:
        new = np.unique(hashes[~self.holds(hashes)])
        return type(self)(np.insert(self.hashes, self.hashes.searchsorted(new), new))

    def joined(self, other: Self) -> Self:
        return type(self)(np.union1d(self.hashes, other.hashes))

    def refuse_repeats(self, other: Self, n_shared: int) -> None:
        """Given how many two copies had when they parted."""
        if (twice := len(self) + len(other) - len(self.joined(other)) - n_shared) > 0:
            raise ValueError(
                f"both learners have learned {twice:,} of the same decisions or logs since they "
                "parted, which a merge would count twice. Give the other's logs to update() instead"
            )


def new_ids(n: int) -> list[str]:
    """Unlike any others, whatever the seed. No spreadsheet takes one for a number."""
    batch = secrets.token_hex(10)
    return [f"d{batch}-{row}" for row in range(n)]


def is_made(label: object) -> bool:
    return isinstance(label, str) and bool(MADE.fullmatch(label))


def of_decisions(log: BanditLog) -> Hashes:
    """From each row's id and position. Its arm fills the last bits."""
    assert log.ids is not None
    hashes = _of_labels(log.ids)
    if log.positions is not None:
        # An id that `decide` made is a row's own, whether or not its position is read too.
        is_own = np.fromiter((is_made(x) for x in log.ids), bool, len(log))
        hashes = hashes + hash_array(1 + log.positions.astype(np.int64)) * ~is_own
    arms = _of_labels(np.fromiter(log.arms, object))[log.actions]
    return hashes >> ARM_BITS << ARM_BITS | arms >> (np.uint64(64) - ARM_BITS)


def of_whole(*columns: np.ndarray) -> Hashes:
    """One hash for all of a log's rows in their order, unless another log could match by chance."""
    rows = np.zeros(len(columns[0]), np.uint64)
    for column in columns:
        rows = hash_array(rows + hash_array(np.ascontiguousarray(column)))
    if len(rows) - pd.Series(rows[:10_000]).value_counts().to_numpy().max(initial=0) < TELLING_ROWS:
        return _none()
    return hash_array(rows + np.arange(len(rows), dtype=np.uint64)).sum(keepdims=True)


def _of_labels(labels: np.ndarray) -> Hashes:
    """The same for 5000 as for "5000", since a file need not keep them apart."""
    if labels.dtype != object:
        return hash_array(labels.astype(np.int64))
    texts = np.fromiter((ascii(str(label))[1:-1] for label in labels), object, len(labels))
    is_whole = np.fromiter(map(WHOLE.fullmatch, texts), bool, len(texts))
    hashes = hash_array(texts, categorize=False)
    hashes[is_whole] = hash_array(np.array([int(x) % 2**64 for x in texts[is_whole]], np.uint64))
    return hashes
