"""Which rows each copy of a learner has learned, so that copies can merge and count none twice.

Every copy is a writer with a name of its own. A learner knows how many of each writer's rows it has
learned, and keeps the latest of those rows in memory. Learning them serves any oracle. Where they
are gone, or were left out of a file, `snapshots` gives their sums.
"""

import itertools
import uuid
from collections import deque
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple, Self

import jax
import numpy as np

from hybrid_jax.core.records import Json
from hybrid_jax.core.trajectory import Trajectory

MAX_NUMBERS = 2**22
LOOSE_ENTRIES = 256  # so many small entries are joined, to save memory


class Entry(NamedTuple):
    """A writer's rows, from its row number `first` on."""

    writer: str
    first: int
    offline: bool
    steps: Trajectory

    @property
    def end(self) -> int:
        return self.first + len(self.steps.reward)

    @property
    def size(self) -> int:
        return sum(part.size for part in self.steps if part is not None)


class Journal:
    """It keeps no rows until there may be another copy."""

    def __init__(self) -> None:
        self.is_shared = False
        self._entries: deque[Entry] = deque()
        self._loose: list[Entry] = []
        self.part()
        self.counts = {self._writer: 0}

    @property
    def learned(self) -> dict[str, int]:
        return {writer: n for writer, n in self.counts.items() if n}

    def part(self) -> None:
        """Become a writer of its own."""
        self._writer = uuid.uuid4().hex

    def note(self, n_rows: int, batches: Iterable[Trajectory], offline: bool) -> None:
        """Its own new rows. The batches are looked at only if they are to be kept."""
        first = self.counts.get(self._writer, 0)
        for steps in batches if self.is_shared else ():
            own = Trajectory(*(None if part is None else part.copy() for part in steps))
            self.add(Entry(self._writer, self.counts.get(self._writer, 0), offline, own))
        self.counts[self._writer] = first + n_rows

    def add(self, entry: Entry) -> None:
        self.counts[entry.writer] = entry.end
        self._loose.append(entry)
        if len(self._loose) >= LOOSE_ENTRIES or len(entry.steps.reward) >= LOOSE_ENTRIES:
            self._settle()

    def news_for(self, other: Self) -> list[Entry] | None:
        """The rows that it has learned and another has not, if it still holds them all."""
        if not self.counts.keys() & other.counts.keys():
            raise ValueError(
                "the learners are not copies of one learner: save one, and load it for each worker"
            )
        self._settle()
        known, news = dict(other.counts), []
        for entry in self._entries:
            if entry.first <= (done := known.get(entry.writer, 0)) < entry.end:
                rest = entry.steps.take(np.s_[done - entry.first :])
                news.append(entry._replace(first=done, steps=rest))
                known[entry.writer] = entry.end
        return news if all(known.get(x, 0) >= n for x, n in self.counts.items()) else None

    def stored(self, with_rows: bool, like: Trajectory) -> tuple[Json, Trajectory]:
        """Its settings, and its rows end to end. `like` has none, and the present shapes."""
        self._settle()
        entries = list(self._entries) if with_rows else []
        listed = [(*entry[:3], len(entry.steps.reward)) for entry in entries]
        rows = _joined([like, *(widened(entry.steps, like) for entry in entries)])
        return {"counts": self.counts, "entries": listed}, rows

    @staticmethod
    def blank_rows(saved: Json, like: Trajectory) -> Trajectory:
        n_rows = sum(entry[3] for entry in saved["entries"])
        if not 0 <= n_rows <= MAX_NUMBERS:
            raise ValueError(f"its journal has {n_rows:,} rows")
        return jax.tree.map(
            lambda x: np.broadcast_to(x.dtype.type(0), (n_rows, *x.shape[1:])), like
        )

    @classmethod
    def restored(cls, saved: Json, rows: Any) -> Self:
        journal, start = cls(), 0
        journal.counts = {str(writer): int(count) for writer, count in saved["counts"].items()}
        for writer, first, offline, n_rows in saved["entries"]:
            steps, start = rows.take(np.s_[start : start + n_rows]), start + n_rows
            journal._entries.append(Entry(str(writer), int(first), bool(offline), steps))
        return journal

    def _settle(self) -> None:
        self._entries.extend(_runs(self._loose))
        self._loose, size = [], sum(entry.size for entry in self._entries)
        while size > MAX_NUMBERS:
            size -= self._entries.popleft().size


def widened(steps: Trajectory, like: Trajectory) -> Trajectory:
    """With zeros for the features that were added after these rows."""
    shapes = zip(like.observation.shape[1:], steps.observation.shape[1:], strict=True)
    more = [(0, 0), *((0, wide - own) for wide, own in shapes)]
    return steps._replace(observation=np.pad(steps.observation, more))


def _runs(entries: list[Entry]) -> Iterator[Entry]:
    def kind(entry: Entry) -> tuple[object, ...]:
        return entry.writer, entry.offline, entry.steps.observation.shape[1:]

    for _, run in itertools.groupby(entries, kind):
        first, *rest = run
        yield first._replace(steps=_joined([entry.steps for entry in (first, *rest)]))


def _joined(parts: list[Trajectory]) -> Trajectory:
    return jax.tree.map(lambda *arrays: np.concatenate(arrays, dtype=arrays[0].dtype), *parts)
