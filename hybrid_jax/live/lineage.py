"""What a learner shares with its copies, so that one can learn what only another has.

It does so from the other's rows if the journal still holds them, and otherwise from its sums.
"""

from collections.abc import Callable
from typing import Self

import numpy as np

from hybrid_jax.core.oracle import Oracle
from hybrid_jax.core.records import Json
from hybrid_jax.core.serving import Term, Totals
from hybrid_jax.core.trajectory import Trajectory
from hybrid_jax.live.ids import LearnedIds
from hybrid_jax.live.journal import MAX_NUMBERS, Journal
from hybrid_jax.live.snapshots import IN_FILE, Snapshot, for_file, shared_rows, thinned

NO_START = (
    "neither learner holds its sums from when the two parted, and a file leaves those out if few "
    "rows have come since. Merge into the learner that both were loaded from, or save the other "
    "with rows=True"
)


class Lineage:
    """Whose rows a learner has, the ids that it has learned, and its sums at earlier times."""

    def __init__(self) -> None:
        self.journal, self.ids = Journal(), LearnedIds()
        self.snapshots: list[Snapshot] = []
        self._needs_snapshot = False

    def share(self) -> None:
        """From now on there may be another copy."""
        self.journal.is_shared = self._needs_snapshot = True

    def before_learning(self, totals: Callable[[], Totals | None]) -> None:
        """A snapshot is taken only now, so that a learner which only serves needs none."""
        if self._needs_snapshot:
            self.snapshots = thinned([*self.snapshots, self.snapshot(totals())])
            self._needs_snapshot = False

    def snapshot(self, totals: Totals | None) -> Snapshot:
        return Snapshot(self.journal.learned, len(self.ids), totals)

    def check_merge(
        self, other: Self, ours: Snapshot, theirs: Snapshot, oracle: Oracle, by_sums: bool
    ) -> None:
        """Refuse a merge that could not be finished, or that would count a decision twice."""
        if by_sums and (ours.totals is None or ours.totals.mark != theirs.totals.mark):
            cause = "no sums" if ours.totals is None else "built other features in each copy"
            raise ValueError(
                f"{oracle} has {cause}, so a merge needs rows: save the other learner with "
                f"rows=True, and merge before it has learned {MAX_NUMBERS:,} numbers since they "
                "parted"
            )
        if (shared := self._shared(ours, [theirs, *other.snapshots], by_sums)) is not None:
            self.ids.refuse_repeats(other.ids, round(sum(x.n_ids * w for x, w in shared)))

    def new_sums(self, ours: Snapshot, received: list[Snapshot]) -> tuple[list[Term], int]:
        """The terms and the number of the rows that it lacks, of the first of those received."""
        theirs, counts = received[0], self.journal.counts
        shared = self._shared(ours, received, by_sums=True) or []
        terms = [Term(x.totals, -weight, theirs.n_rows - x.n_rows) for x, weight in shared]
        n_rows = sum(max(n - counts.get(writer, 0), 0) for writer, n in theirs.counts.items())
        return [Term(theirs.totals, 1.0, 0), *terms], n_rows

    def join(self, other: Self, received: list[Snapshot]) -> None:
        """Once the learner has all of the other's rows."""
        counts = self.journal.counts
        counts.update({x: max(n, counts.get(x, 0)) for x, n in received[0].counts.items()})
        self.ids = self.ids.joined(other.ids)
        self.snapshots = thinned([*received, *self.snapshots])
        other.share()

    def stored(self, like: Trajectory, rows: bool, mergeable: bool) -> tuple[Json, Json]:
        """Its settings and its arrays, for a file. `like` has the shapes of the learner's steps."""
        journal, steps = self.journal.stored(rows and mergeable, like)
        kept = for_file(self.snapshots if mergeable else [], self.journal.learned, rows)
        settings = {"n_ids": len(self.ids), "snapshots": [x[:2] for x in kept], "journal": journal}
        totals = [snapshot.totals for snapshot in kept]
        return settings, {"ids": self.ids.hashes, "journal": steps, "snapshots": totals}

    @staticmethod
    def blank_arrays(saved: Json, like: Trajectory, totals: Callable[[], Totals | None]) -> Json:
        """The shapes of the arrays that go with these settings."""
        if (count := len(saved["snapshots"])) > IN_FILE[0]:
            raise ValueError(f"it has {count:,} snapshots")
        return {
            "ids": np.broadcast_to(np.uint64(0), saved["n_ids"]),
            "journal": Journal.blank_rows(saved["journal"], like),
            "snapshots": [totals()] * count if count else [],
        }

    @classmethod
    def restored(cls, saved: Json, arrays: Json) -> Self:
        lineage = cls()
        lineage.journal = Journal.restored(saved["journal"], arrays["journal"])
        lineage.ids = LearnedIds(arrays["ids"])
        lineage.snapshots = [
            Snapshot({str(writer): int(n) for writer, n in counts.items()}, int(n_ids), totals)
            for (counts, n_ids), totals in zip(saved["snapshots"], arrays["snapshots"], strict=True)
        ]
        lineage.share()
        return lineage

    def _shared(
        self, ours: Snapshot, received: list[Snapshot], by_sums: bool
    ) -> list[tuple[Snapshot, float]] | None:
        """What makes up the rows that both it and the first of those received have."""
        known = [ours, *received, *self.snapshots]
        known = [x for x in known if not by_sums or x.totals.mark == ours.totals.mark]
        if (shared := shared_rows(known, ours.counts, received[0].counts)) is None and by_sums:
            raise ValueError(NO_START)
        return shared
