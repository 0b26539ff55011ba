"""What a bandit learner remembers of its rows, in a fixed amount of memory.

A sample lets the oracle check its own bounds. A sketch of hashes tells whether a log holds rows
that were learned from, and is all that is saved. Its hashes are so short that many rows share each.
"""

import copy
import functools
from collections.abc import Callable, Iterable
from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Float, Int, UInt64

from hybrid_jax.core.records import by_path
from hybrid_jax.core.trajectory import Trajectory
from hybrid_jax.live.journal import widened

SAMPLE_ROWS, SAMPLE_ENTRIES = 4_096, 2**18
SKETCH_SIZE = 2_048
PENDING_ROWS, FEW_ROWS = 1_024, 256
LAST_HASH = np.uint64(2**64 - 1)
HASH_BITS = 16  # significant ones
LATEST_ROWS = 64
GOLDEN = np.uint64(0x9E3779B97F4A7C15)


class Sketch(NamedTuple):
    """The least hashes of some rows, and how often each occurred. Unused places count 0."""

    hashes: UInt64[np.ndarray, " size"]
    counts: Int[np.ndarray, " size"]

    @classmethod
    def empty(cls) -> Self:
        return cls(np.full(SKETCH_SIZE, LAST_HASH), np.zeros(SKETCH_SIZE, np.int64))

    def including(self, hashes: UInt64[np.ndarray, " n"]) -> Self:
        hashes = hashes[hashes <= self.hashes[-1]]
        if not len(hashes):
            return self
        return self.merged(type(self)(*np.unique(hashes, return_counts=True)))

    def merged(self, other: Self) -> Self:
        hashes, places = np.unique(np.r_[self.hashes, other.hashes], return_inverse=True)
        counts, merged = np.bincount(places, np.r_[self.counts, other.counts]), self.empty()
        size = min(len(hashes), SKETCH_SIZE)
        merged.hashes[:size], merged.counts[:size] = hashes[:size], counts[:size]
        return merged

    def paired(self, other: Self) -> Int[np.ndarray, "2 hashes"]:
        """The counts of each hash that is low enough for both sketches to have kept it."""
        both = self.merged(other).hashes
        both = np.unique(both[both < min(self.hashes[-1], other.hashes[-1])])
        places = [(x, x.hashes.searchsorted(both)) for x in (self, other)]
        return np.array([x.counts[at] * (x.hashes[at] == both) for x, at in places])


class History:
    def __init__(self) -> None:
        self._sketch, self._rows = Sketch.empty(), 0
        self._sample: Trajectory | None = None
        self._ranks, self._latest = np.zeros(0, np.uint64), no_rows(0)
        self._pending: list[tuple[Float[np.ndarray, " d"], int, float]] = []

    @property
    def n_rows(self) -> int:
        """Those added since the learner was made or loaded."""
        return self._rows + len(self._pending)

    @property
    def sketch(self) -> Sketch:
        self._flush()
        return self._sketch

    @sketch.setter
    def sketch(self, sketch: Sketch) -> None:
        used = sketch.counts > 0
        self._sketch = Sketch.empty().merged(Sketch(_cut(sketch.hashes[used]), sketch.counts[used]))

    def join(self, other: Self) -> None:
        """With the rows of a copy that this one lacks."""
        ours, theirs = self.sketch, other.sketch
        at = ours.hashes.searchsorted(theirs.hashes).clip(max=SKETCH_SIZE - 1)
        more = theirs.counts - ours.counts[at] * (ours.hashes[at] == theirs.hashes)
        self._sketch = ours.merged(Sketch(theirs.hashes, more.clip(0)))

    def copy(self) -> Self:
        twin = copy.copy(self)
        twin._pending = self._pending.copy()
        return twin

    def sample(self, n_features: int) -> Trajectory:
        """Rows spread evenly over those."""
        self._flush()
        return widened(self._sample or no_rows(n_features), no_rows(n_features))

    def add_pull(self, features: Float[np.ndarray, " d"], arm: int, reward: float) -> None:
        self._pending.append((features.copy(), arm, reward))
        if len(self._pending) >= PENDING_ROWS:
            self._flush()

    def add(self, steps: Trajectory) -> None:
        if len(steps.reward) > FEW_ROWS:
            self._flush()
            return self._take_in(steps)
        for pull in zip(*steps[:3], strict=True):
            self.add_pull(*pull)

    def _take_in(self, steps: Trajectory) -> None:
        self._sketch = self._sketch.including(row_hashes(steps))
        n, d = steps.observation.shape
        self._latest = Trajectory(*(part[-LATEST_ROWS:].copy() for part in steps[:4]))
        # Multiples of the golden ratio fall in step with no period of the rows.
        ranks = np.arange(self._rows + 1, self._rows + n + 1, dtype=np.uint64) * GOLDEN
        size, self._rows = min(SAMPLE_ROWS, SAMPLE_ENTRIES // d), self._rows + n
        limit = min(2**64 * size // self._rows, 2**64 - 1)
        old, new = self._ranks <= limit, np.flatnonzero(ranks <= limit)
        both = zip(self.sample(d).take(old)[:4], steps.take(new)[:4], strict=True)
        self._sample = Trajectory(*map(np.concatenate, both))
        self._ranks = np.concatenate([self._ranks[old], ranks[new]])

    def holds_some_of(self, batches: Iterable[Trajectory], is_whole: bool) -> bool:
        """Whether more of these rows were added before than two independent samples would share.

        Take the rows that occur twice in all. Of independent samples, those with one occurrence on
        each side number at most 2·√(n₂₀·n₀₂), by Cauchy–Schwarz. The same contexts may also come
        again with new outcomes, so the count must beat that of outcomes moved to the next row.
        With `is_whole`, it is also enough that they are just the rows that it has.
        """
        theirs = control = Sketch.empty()
        for steps in batches:
            moved = steps._replace(action=np.roll(steps.action, 1), reward=np.roll(steps.reward, 1))
            theirs = theirs.including(row_hashes(steps))
            control = control.including(row_hashes(moved))
        counts = self.sketch.paired(theirs)
        if is_whole and counts.any() and (counts[0] == counts[1]).all():
            return True
        by_chance = _count(self.sketch.paired(control), 1, 1)
        independent = 2 * np.sqrt(_most(_count(counts, 2, 0)) * _most(_count(counts, 0, 2)))
        return bool(_count(counts, 1, 1) > max(_most(independent), 1.5 * _most(by_chance)))

    def is_shown_by(self, state: object, observed: Callable[[Trajectory], Trajectory]) -> bool:
        """Whether a state holds the contexts of several rows, and not as an arm's only ones."""
        self._flush()
        leaves = [x.ravel() for x in by_path(state).values() if x.dtype.kind in "fi"]
        values = np.concatenate([np.zeros(0), *leaves]).astype(np.float32)
        for steps in [self._sample, self._latest] if self._sample else []:
            contexts = observed(steps).observation.astype(np.float32)
            # Counts and round numbers turn up in any state.
            is_telling = (contexts * 64 % 1 != 0) | (abs(contexts) > 10 * self.n_rows)
            is_telling &= np.bincount(steps.action)[steps.action, None] > 2
            by_chance = 8 + contexts.shape[1] + is_telling.sum() * len(values) / 2**24
            if len(np.intersect1d(contexts[is_telling], values)) >= by_chance:
                return True
        return False

    def _flush(self) -> None:
        if pending := self._pending:
            self._pending = []
            features, arms, rewards = zip(*pending, strict=True)
            if len(features[0]) < (d := len(features[-1])):
                features = tuple(np.pad(row, (0, d - len(row))) for row in features)
            self._take_in(Trajectory.pulls(np.array(features), np.array(arms), np.array(rewards)))


def no_rows(n_features: int) -> Trajectory:
    return Trajectory(np.zeros((0, n_features)), *(np.zeros(0, x) for x in (int, float, bool)))


def row_hashes(steps: Trajectory) -> UInt64[np.ndarray, " n"]:
    """From one projection of each row, less the last bits, which depend on the order of a sum."""
    weights = _weights(steps.observation.shape[1] + 2)
    keys = steps.observation @ weights[2:] + (steps.action + 1) * weights[0]
    keys += steps.reward * weights[1]
    hashes = ((keys.view(np.uint64) + 2**11) >> 12) * GOLDEN
    return _cut((hashes ^ hashes >> 32) * GOLDEN)


def _cut(hashes: UInt64[np.ndarray, " n"]) -> UInt64[np.ndarray, " n"]:
    dropped = (np.frexp(hashes.astype(float))[1] - HASH_BITS).clip(0).astype(np.uint64)
    return hashes >> dropped << dropped


@functools.lru_cache(8)
def _weights(n: int) -> Float[np.ndarray, " n"]:
    return np.random.RandomState(0).uniform(1, 2, n)


def _count(counts: Int[np.ndarray, "2 hashes"], ours: int, theirs: int) -> int:
    return int(((counts[0] == ours) & (counts[1] == theirs)).sum())


def _most(count: float) -> float:
    """A Poisson count that is two standard deviations above this one."""
    return (np.sqrt(count) + 1) ** 2
