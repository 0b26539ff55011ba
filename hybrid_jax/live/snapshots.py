"""A learner's sums at the times when copies parted from it, or merged into it.

Sums add. So what another copy has learned since the two parted is its sums now, less its sums then.
After many merges no one snapshot may hold just the rows that both know, but a combination does.
"""

import itertools
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Bool, Int

from hybrid_jax.core.spec import Spec

RowCounts = dict[str, int]

#: How many snapshots there are at most, and how many numbers they hold unless there are only two.
IN_MEMORY, IN_FILE = (64, 2**24), (16, 2**21)
# The difference between two snapshots in one file must not give away a row.
FEWEST_ROWS = 10


class Snapshot(NamedTuple):
    """How many rows of each writer a learner had, how many ids, and its oracle's totals."""

    counts: RowCounts
    n_ids: int
    totals: Any

    @property
    def n_rows(self) -> int:
        return sum(self.counts.values())

    def placed(self, spec: Spec, actions: np.ndarray, inputs: np.ndarray) -> "Snapshot":
        """For a larger spec, as in `Totals.placed`."""
        return self._replace(totals=self.totals and self.totals.placed(spec, actions, inputs))


def thinned(snapshots: Iterable[Snapshot], limits: tuple[int, int] = IN_MEMORY) -> list[Snapshot]:
    """Oldest first, with no repeats. Those that a later one follows on from are first to go."""
    distinct = {frozenset(x.counts.items()): x for x in snapshots}
    kept = sorted(distinct.values(), key=lambda x: x.n_rows)
    size = sum(map(np.size, jax.tree.leaves(kept[0].totals))) if kept else 0
    while len(kept) > max(min(limits[0], limits[1] // (size + 1)), 2):
        del kept[next((at for at in range(1, len(kept) - 1) if _is_followed(kept[at:])), 1)]
    return kept


def for_file(snapshots: Sequence[Snapshot], now: RowCounts, may_hold_rows: bool) -> list[Snapshot]:
    """A copy that parted at a later save has that snapshot itself."""
    kept: list[Snapshot] = []
    for place, snapshot in enumerate(snapshots):
        if snapshot.counts == now or (place and _is_followed(snapshots[place:])):
            continue
        holds, sizes = _stretches([now, snapshot.counts, *(x.counts for x in kept)])
        together = np.unique(holds, axis=0, return_inverse=True)[1]
        if may_hold_rows or np.bincount(together, sizes).min(initial=FEWEST_ROWS) >= FEWEST_ROWS:
            kept.append(snapshot)
    return thinned(kept, IN_FILE)


def shared_rows(
    snapshots: Sequence[Snapshot], ours: RowCounts, theirs: RowCounts
) -> list[tuple[Snapshot, float]] | None:
    """Snapshots with weights that add up to the rows that both copies have, if there are any."""
    both = {writer: min(n, theirs.get(writer, 0)) for writer, n in ours.items()}
    holds = _stretches([both, *(x.counts for x in snapshots)])[0]
    wanted, known = holds[:, 0], holds[:, 1:]
    for place in np.flatnonzero((known == wanted[:, None]).all(axis=0)).tolist():
        return [(snapshots[place], 1.0)]
    weights = np.linalg.lstsq(1.0 * known, 1.0 * wanted)[0]
    terms = [
        (x, weight) for x, weight in zip(snapshots, weights, strict=True) if abs(weight) > 1e-9
    ]
    return terms if np.allclose(known @ weights, wanted, atol=1e-9) else None


def _is_followed(snapshots: Sequence[Snapshot]) -> bool:
    """Whether a later one has the same writers as the first."""
    return any(x.counts.keys() == snapshots[0].counts.keys() for x in snapshots[1:])


def _stretches(
    counts: Sequence[RowCounts],
) -> tuple[Bool[np.ndarray, "stretches counts"], Int[np.ndarray, " stretches"]]:
    """Each writer's rows, cut wherever one of these ends: which hold each stretch, and its size."""
    holds, sizes = [], []
    for writer in sorted(set().union(*counts)):
        ends = [own.get(writer, 0) for own in counts]
        for start, end in itertools.pairwise(sorted({0, *ends})):
            holds.append([own >= end for own in ends])
            sizes.append(end - start)
    return np.array(holds, bool).reshape(-1, len(counts)), np.array(sizes, int)
