"""A log of single decisions, each with a context."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Self, TypeVar

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Int
from scipy.sparse import csr_array

from hybrid_jax.data.arm_features import ArmFeatures
from hybrid_jax.data.encoding import Encoding, Number
from hybrid_jax.data.from_arrays import bandit_parts, first_of_each
from hybrid_jax.data.log import Label, Log
from hybrid_jax.data.menus import Menus, entries
from hybrid_jax.support import checks
from hybrid_jax.support.checks import listing

MAX_ARMS = 100_000

BATCH_ENTRIES = 2**20  # 8 MB of features

Batch = tuple[Float[np.ndarray, "rows d"], Int[np.ndarray, "rows"], Float[np.ndarray, "rows"]]
Rows = slice | np.ndarray | list[int]
LogT = TypeVar("LogT", bound="BanditLog")
BY_ROW = (
    *("actions", "rewards", "propensities", "numbers", "codes"),
    *("index", "ids", "times", "positions"),
)


@dataclass(frozen=True, eq=False, repr=False)
class BanditLog(Log):
    """Past decisions, one a row. Make one with `read_log` or `BanditLog.from_arrays`.

    Attributes:
        arms: The arms' labels, sorted.
        actions: The arm of each row, as an index into `arms`.
        rewards: The reward of each row.
        propensities: The probability with which each row's arm was chosen, if it was logged.
        encoding: How contexts become features.
        numbers: The raw values of `encoding.numbers`.
        codes: For each of `encoding.categories`, indices into its levels.
        dropped: How many rows were left out, for a missing value or as a repeat of an id.
        index: Each row's label in the data frame or Series that it came from, if any.
        menus: The arms on offer in each row, stored sparsely. `offered` reads them.
        arm_table: Each row's features of the arms, stored sparsely. `arm_values` reads them.
        arm_features: How a context and an arm make the features of one model, if arms have any.
        ids: Each row's id, if it was logged. No two rows have the same id and position.
        times: Seconds since 1970 in UTC, or plain numbers as they were given, if logged.
        positions: Each row's place in its slate, if it was logged.
        arm_value_names: The features that `arm_values` gives.
        unmatched: How many rows of a table of rewards had no decision here.

    >>> log = BanditLog.from_arrays([[0.5], [2.0], [1.0]], ["b", "a", "b"], rewards=[1, 0, 0])
    >>> log.arms, log.actions.tolist(), len(log.take(log.rewards > 0))
    (('a', 'b'), [1, 0, 1], 1)
    """

    arms: tuple[Label, ...]
    actions: Int[np.ndarray, " n"]
    rewards: Float[np.ndarray, " n"]
    propensities: Float[np.ndarray, " n"] | None
    encoding: Encoding
    numbers: Float[np.ndarray, "n numbers"]
    codes: Int[np.ndarray, "n categories"]
    dropped: int = 0
    index: pd.Index | None = None
    arm_features: ArmFeatures | None = None
    ids: np.ndarray | None = None
    times: Float[np.ndarray, " n"] | None = None
    positions: Int[np.ndarray, " n"] | None = None
    arm_value_names: tuple[str, ...] = ()
    unmatched: int = 0
    menus: Menus | None = None
    arm_table: csr_array | None = None  # [n, arms × q]

    kind, environment = "bandit", "a linear bandit"

    def __post_init__(self) -> None:
        if len(self.arms) > MAX_ARMS:
            raise ValueError(f"the log has {len(self.arms):,} arms, and the limit is {MAX_ARMS:,}")

    @classmethod
    def from_arrays(
        cls,
        contexts: object,
        actions: object,
        rewards: object,
        propensities: object = None,
        *,
        arms: Iterable[Label] | None = None,
        standardize: bool = False,
        available: object = None,
        ids: object = None,
        times: object = None,
    ) -> Self:
        """A log from arrays with one entry a row.

        Args:
            contexts: [rows, d] numbers, or None for an intercept alone.
            actions: Arm labels.
            rewards: Real numbers.
            propensities: Probabilities in (0, 1].
            arms: Every arm, if some may be absent from `actions`.
            standardize: Scale the contexts and add an intercept, as `read_log` does.
                Otherwise the contexts are the features.
            available: The labels on offer in each row, or a [rows, arms] mask. Its columns follow
                `arms` as given, or else the sorted labels.
            ids: Labels. Rows that repeat one exactly count once.
            times: Timestamps, or numbers.

        >>> BanditLog.from_arrays([[0.5], [2.0]], ["red", "blue"], [1, 0])
        BanditLog(2 rows; 2 arms: 'blue', 'red'; 1 features; no propensities)
        """
        given = {"contexts": contexts, "actions": actions, "rewards": rewards}
        given |= {"propensities": propensities, "available": available, "ids": ids, "times": times}
        log = cls(**bandit_parts(given, arms))
        if (keep := first_of_each(log.ids, None, log.same_rows, "row {}".format)) is not None:
            log = replace(log.take(keep), dropped=int((~keep).sum()))
        return with_intercept(log) if standardize else log

    @property
    def n_features(self) -> int:
        """The length of an encoded context."""
        return self.encoding.n_features

    @property
    def has_intercept(self) -> bool:
        """Whether the first feature is a constant 1."""
        return self.encoding.intercept

    def features_for(self, n_features: int) -> Float[np.ndarray, "rows d"]:
        """The encoded contexts or else the raw numbers, whichever an env has as many of."""
        encoding = self.encoding
        if encoding.n_features == n_features:
            return self.features()
        if self.numbers.shape[1] == n_features and not encoding.categories:
            return self.numbers
        raise ValueError(
            f"the env has {n_features} features, but the log's {len(encoding.columns)} context "
            f"columns make {encoding.n_features}: {listing(encoding.names)}"
        )

    def features(self, rows: Rows = slice(None)) -> Float[np.ndarray, "rows d"]:
        """The encoded contexts of a slice, an index array or a mask; by default, of every row."""
        return self.encoding.expand(self.numbers[rows], self.codes[rows])

    def contexts(self, rows: Rows = slice(None)) -> pd.DataFrame:
        """The context columns as they were read, for a learner that encodes them its own way."""
        numbers, codes = self.numbers[rows], self.codes[rows]
        columns = {column.name: numbers[:, i] for i, column in enumerate(self.encoding.numbers)}
        for column, code in zip(self.encoding.categories, codes.T, strict=True):
            columns[column.name] = pd.Categorical.from_codes(code, list(column.levels))
        flags = self.encoding.columns[len(self.encoding.given) :]
        for name, flag in zip(self.encoding.flagged or (), flags, strict=True):
            columns[name] = np.where(columns[flag.name], np.nan, columns[name])
        names = [column.name for column in self.encoding.given]
        return pd.DataFrame(columns, index=range(len(numbers)), columns=names)

    def offered(self, rows: Rows = slice(None)) -> Bool[np.ndarray, "rows arms"] | None:
        """Which arms were on offer in some rows, or None if every arm always was.

        >>> log = BanditLog.from_arrays(None, ["a", "b"], [1, 0], available=[["a"], ["b", "c"]])
        >>> log.offered().tolist()
        [[True, False, False], [False, True, True]]
        """
        return None if self.menus is None else self.menus.rows(rows).toarray()

    def arm_values(
        self, rows: Rows = slice(None), arms: Int[np.ndarray, " rows"] | None = None
    ) -> Float[np.ndarray, "rows *arms q"] | None:
        """The raw features that the arms had in some rows, or None if the log has none.

        They are 0 where an arm was not on offer.

        Args:
            arms: To get one arm's for each row, its index into the log's `arms`.
        """
        if self.arm_table is None:
            return None
        table, q = self.arm_table[rows], len(self.arm_value_names)
        if arms is None:
            return table.toarray().reshape(table.shape[0], len(self.arms), q)
        places, starts = np.arange(table.shape[0]), np.asarray(arms, np.int64) * q
        return np.column_stack([entries(table, places, starts + i) for i in range(q)])

    def offers(self, rows: Rows) -> Float[np.ndarray, "rows d #arms"]:
        """Some rows' contexts, as an oracle's policies read them."""
        if self.arm_features is None:
            return self.features(rows)[..., None]
        return self.arm_features.offers(self.features(rows), self.arm_values(rows))

    def pulled(self, rows: Rows) -> Float[np.ndarray, "rows d"]:
        """What an oracle observes of their logged arms."""
        features, arms = self.features(rows), self.actions[rows]
        if self.arm_features is None:
            return features
        return self.arm_features.pulled(features, arms, self.arm_values(rows, arms))

    def same_rows(self, some: np.ndarray, others: np.ndarray) -> Bool[np.ndarray, " pairs"]:
        """Whether each pair of rows holds the same decision."""
        parts = (getattr(self, name) for name in BY_ROW if name not in ("index", "ids"))
        unequal = [(x[some] != x[others]).reshape(len(some), -1) for x in parts if x is not None]
        if self.menus is not None:
            unequal.append((self.menus.rows(some) != self.menus.rows(others)).sum(axis=1)[:, None])
        if self.arm_table is not None:
            unequal.append((self.arm_table[some] != self.arm_table[others]).sum(axis=1)[:, None])
        return np.hstack(unequal).sum(axis=1) == 0

    def batches(self, size: int | None = None) -> Iterator[Batch]:
        """(features, actions, rewards) in row order: `size` rows, or about 8 MB, at a time."""
        if size is None:
            size = BATCH_ENTRIES // self.encoding.n_features
        size = checks.integer("size", size, minimum=1)
        for start in range(0, len(self), size):
            rows = slice(start, start + size)
            yield self.features(rows), self.actions[rows], self.rewards[rows]

    def take(self, rows: Rows) -> Self:
        """The log of these rows, with the same arms and encoding."""
        parts = {name: getattr(self, name) for name in (*BY_ROW, "arm_table")}
        kept = {name: part[rows] for name, part in parts.items() if part is not None}
        menus = self.menus and self.menus.take(rows)
        return replace(self, dropped=0, unmatched=0, menus=menus, **kept)

    def contents(self) -> dict[str, object]:
        """All that can change what a simulation learns from it."""
        # Resume folders store a digest of this, so a part that a log lacks must add nothing.
        usual = ("arms", "actions", "rewards", "propensities", "encoding", "numbers", "codes")
        more = {"times": self.times, "positions": self.positions}
        if self.ids is not None:
            more["ids"] = pd.util.hash_array(self.ids.astype(str).astype(object))
        if self.menus is not None:
            more["offered"] = self.menus.marks
        found = {name: getattr(self, name) for name in (*usual, "dropped")}
        if (table := self.arm_table) is not None:
            places = (part.astype(np.int64) for part in (table.indptr, table.indices))
            found["arm_values"] = [self.arm_value_names, *places, table.data]
        return found | {name: part for name, part in more.items() if part is not None}

    def __repr__(self) -> str:
        parts = {"arm features": self.arm_features, "arm values": self.arm_table}
        parts |= {"arms on offer": self.menus, "ids": self.ids, "times": self.times}
        held = "".join(
            f"{x}; "
            for x, part in (parts | {"positions": self.positions}).items()
            if part is not None
        )
        return (
            f"BanditLog({len(self):,} rows; {len(self.arms):,} arms: {listing(self.arms, 5)}; "
            f"{self.encoding.n_features:,} features; {held}"
            f"{'no' if self.propensities is None else 'with'} propensities{self._dropped_note}"
            f"{f'; {self.unmatched:,} rewards unmatched' * bool(self.unmatched)})"
        )


def with_intercept(log: LogT) -> LogT:
    """With bare arrays encoded as a table's columns would be."""
    if log.has_intercept:
        return log
    numbers = map(Number.fit, (column.name for column in log.encoding.numbers), log.numbers.T)
    return replace(log, encoding=Encoding((*numbers, *log.encoding.categories)))
