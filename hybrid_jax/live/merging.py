"""Teaching a learner what a copy has learned: by its rows if they are at hand, or by its sums."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Int

from hybrid_jax.core.records import describe, differences
from hybrid_jax.core.serving import Term
from hybrid_jax.core.trajectory import Trajectory
from hybrid_jax.live import journal
from hybrid_jax.live.snapshots import Snapshot, shared_rows, thinned

#: A `BaseLearner`.
Copy = Any

NO_START = (
    "neither learner holds its sums from when the two parted, and a file leaves those out if few "
    "rows have come since. Merge into the learner that both were loaded from, or save the other "
    "with rows=True"
)


class Adopted(NamedTuple):
    """The place here of another copy's actions, and of its features or states."""

    actions: Int[np.ndarray, " actions"]
    inputs: Int[np.ndarray, " inputs"]
    translate: Callable[[Trajectory], Trajectory]


def merge(learner: Copy, other: Copy) -> None:
    news = other._journal.news_for(learner._journal)
    for change in differences(describe(learner.oracle), describe(other.oracle), "oracle"):
        raise ValueError(f"the learners' oracles differ: {change}")
    ours, theirs = learner._snapshot(), other._snapshot()
    known = [ours, theirs, *learner._snapshots, *other._snapshots]
    if news is None:
        _check_sums(learner, ours, theirs)
    shared = _shared(known, ours, theirs, needs_sums=news is None)
    if shared is not None:
        learner._ids.refuse_repeats(other._ids, round(sum(x.n_ids * w for x, w in shared)))

    learner._before_learning()
    actions, inputs, translate = learner._adopt(other)
    received = [
        snapshot.map(lambda totals: totals.placed(learner.spec, actions, inputs))
        for snapshot in [theirs, *other._snapshots]
    ]
    if news is None:
        _add_sums(learner, received)
    for entry in news or ():
        steps = translate(journal.widened(entry.steps, other._no_steps()))
        learner._learn_steps(steps, entry.offline)
        learner._journal.add(entry._replace(steps=steps))
    learner._ids = learner._ids.joined(other._ids)
    learner._snapshots = thinned([*received, *learner._snapshots])
    other._share()


def _check_sums(learner: Copy, ours: Snapshot, theirs: Snapshot) -> None:
    if ours.totals is None or ours.totals.mark != theirs.totals.mark:
        cause = "has no sums" if ours.totals is None else "has built other features in each copy"
        raise ValueError(
            f"{learner.oracle} {cause}, so a merge needs the rows that the other learner has "
            f"learned since they parted. That keeps its latest {journal.MAX_NUMBERS:,} numbers, "
            "and its file holds them only if it is saved with rows=True"
        )


def _shared(
    known: list[Snapshot], ours: Snapshot, theirs: Snapshot, needs_sums: bool
) -> list[tuple[Snapshot, float]] | None:
    known = [x for x in known if not needs_sums or x.totals.mark == ours.totals.mark]
    if (shared := shared_rows(known, ours.counts, theirs.counts)) is None and needs_sums:
        raise ValueError(NO_START)
    return shared


def _add_sums(learner: Copy, received: list[Snapshot]) -> None:
    """Those of the first, less the rows that the learner has already."""
    ours, theirs, counts = learner._snapshot(), received[0], learner._journal.counts
    shared = _shared([ours, *received, *learner._snapshots], ours, theirs, needs_sums=True) or []
    terms = [Term(x.totals, -weight, theirs.n_rows - x.n_rows) for x, weight in shared]
    more = {writer: n for writer, n in theirs.counts.items() if n > counts.get(writer, 0)}
    n_rows = sum(n - counts.get(writer, 0) for writer, n in more.items())
    terms.insert(0, Term(theirs.totals, 1.0, 0))
    learner.agent.hold(learner._changed_state(learner.oracle.with_totals, terms, n_rows))
    learner.agent.learn([], offline=False)
    learner._n_rows += n_rows
    counts.update(more)
