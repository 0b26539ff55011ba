"""What the live learners share: an agent, random numbers, a file, and copies to merge with."""

import functools
import os
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any, Generic, Self, TypeVar, cast

import jax
import numpy as np

from hybrid_jax.agents.compiled_agent import make_agent
from hybrid_jax.core.agent import Agent
from hybrid_jax.core.calls import as_oracle
from hybrid_jax.core.edition import has_own_code
from hybrid_jax.core.oracle import Oracle
from hybrid_jax.core.records import Json
from hybrid_jax.core.serving import SpecT
from hybrid_jax.core.trajectory import Trajectory
from hybrid_jax.live import merging, snapshots, storage
from hybrid_jax.live.ids import LearnedIds
from hybrid_jax.live.journal import Journal
from hybrid_jax.live.snapshots import Snapshot
from hybrid_jax.maths.compiler import precision
from hybrid_jax.support import checks
from hybrid_jax.support.atomic import StrPath

Method = TypeVar("Method", bound=Callable[..., Any])

# Joined to a seed, so that the caller's own default_rng(seed) gives other numbers.
STREAM = 2505_13768


def locked(method: Method) -> Method:
    """Let one thread at a time into a learner."""

    @functools.wraps(method)
    def call(self: "BaseLearner", *arguments: object, **named: object) -> object:
        with self._held():
            return method(self, *arguments, **named)

    return cast(Method, call)


class BaseLearner(ABC, Generic[SpecT]):
    #: The kind of log that it learns from.
    kind: str

    def __init__(self, oracle: Oracle | None, spec: SpecT, seed: int | None) -> None:
        self._oracle = as_oracle(spec, oracle, f"a {type(self).__name__}")
        self._reseed(seed)
        self._agent: Agent[SpecT, object] = make_agent(self._oracle, spec)
        self._lock, self._process = threading.RLock(), os.getpid()
        self._n_rows, self._journal, self._ids = 0, Journal(), LearnedIds()
        self._snapshots: list[Snapshot] = []
        self._needs_snapshot = self._holds_rows = False

    @locked
    def __getstate__(self) -> dict[str, object]:
        self._share()
        return vars(self) | {"_lock": None}

    def __setstate__(self, state: dict[str, object]) -> None:
        vars(self).update(state)
        self._part()

    @property
    def oracle(self) -> Oracle:
        """The oracle that it was given, or that was chosen for it."""
        return self._oracle

    @property
    def agent(self) -> Agent[SpecT, object]:
        """The oracle with its spec and state. It takes numbers where the learner takes labels."""
        return self._agent

    @property
    def spec(self) -> SpecT:
        """What the oracle is told of the environment."""
        return self._agent.spec

    @property
    def state(self) -> object:
        """The oracle's state, in float64. It is the learner's own, and not a copy."""
        return self._agent.state

    @property
    def n_rows(self) -> int:
        """How many rows have been learned from, the log's included."""
        return self._n_rows

    @property
    def trust(self) -> float | None:
        """The fraction of its log that now counts, under `max_bias="learn"`. Otherwise None."""
        with self._held(), precision("float64"):
            fraction = self._oracle.log_trust(self.spec, self.state)
        return None if fraction is None else float(fraction)

    @locked
    def save(self, path: StrPath, *, rows: bool = False, mergeable: bool | None = None) -> None:
        """Write one file, atomically. It holds sums over the rows, and none of the rows.

        Args:
            path: The file.
            rows: Let it hold rows: those in the oracle's state, and those that `merge` can use.
            mergeable: True is the same as `rows`. False leaves out all that only `merge` needs.
        """
        is_mergeable = mergeable is None or checks.flag("mergeable", mergeable)
        rows, has_own = checks.flag("rows", rows) or bool(mergeable), has_own_code(self._oracle)
        state = self._changed_state(self._oracle.without_rows)
        holds_rows = state is None or self._holds_rows or (has_own and self._finds_rows(state))
        if holds_rows and not rows:
            raise ValueError(
                f"the state of {self._oracle} holds rows that it has learned from, and so would "
                "the file. If that is safe, save it with rows=True"
            )
        state = self.state if rows else state
        earlier = snapshots.for_file(self._snapshots * is_mergeable, self._journal.learned, rows)
        storage.save(path, self, state, earlier, rows and is_mergeable, holds_rows)
        self._follow_file(state)
        self._share()

    def merge(self, other: Self) -> None:
        """Learn what another copy has learned since the two parted, and nothing twice.

        The other's new arms, states and levels are added. It is left as it was.
        """
        if not isinstance(other, BaseLearner) or other.kind != self.kind:
            raise TypeError(f"other must be a {type(self).__name__}, not {checks.kind_of(other)}")
        first, second = sorted([self, other], key=id)  # lest two merges wait for each other
        with first._held(), second._held():
            merging.merge(self, other)

    @abstractmethod
    def _adopt(self, other: Self) -> merging.Adopted:
        """Add the labels that only another copy has, and what it knows besides its oracle."""

    @abstractmethod
    def _learn_steps(self, steps: Trajectory, offline: bool) -> None:
        """Learn them, and leave the journal as it is."""

    @abstractmethod
    def _no_steps(self) -> Trajectory:
        """The shapes and types of steps."""

    @abstractmethod
    def _settings(self) -> dict[str, Json]:
        """What builds an empty learner of the same shape, besides the oracle."""

    def _follow_file(self, state: object) -> None:
        """With a seed, go on exactly as the loaded learner will."""
        if self._is_seeded:
            self._agent.hold(state)

    def _finds_rows(self, state: object) -> bool:
        """Whether the state of a user's own oracle shows values from its rows."""
        return False

    def _start(self, learn_log: Callable[[], None] | None = None) -> None:
        """End the log. Given one to learn, go back to before any `start` first."""
        if learn_log is not None:
            self._agent = make_agent(self._oracle, self.spec)
            learn_log()
        self._agent.start(self._rng)

    def _held(self) -> AbstractContextManager:
        if self._process != os.getpid():  # a fork copies a learner without a word
            self._part()
        return self._lock

    def _reseed(self, seed: int | None) -> None:
        self._is_seeded = seed is not None
        entropy = None if seed is None else checks.integer("seed", seed)
        self._rng = np.random.default_rng(np.random.SeedSequence(entropy, spawn_key=[STREAM]))

    def _part(self) -> None:
        """Become a copy: a writer of its own, which explores on its own unless it has a seed."""
        self._lock, self._process = threading.RLock(), os.getpid()
        self._journal.part()
        self._share()
        if not self._is_seeded:
            self._reseed(None)

    def _share(self) -> None:
        self._journal.is_shared = self._needs_snapshot = True

    def _before_learning(self) -> None:
        """A snapshot is taken only now, so that a learner which only serves needs none."""
        if self._needs_snapshot:
            self._snapshots = snapshots.thinned([*self._snapshots, self._snapshot()])
            self._needs_snapshot = False

    def _snapshot(self) -> Snapshot:
        counts = self._journal.learned
        if has_own_code(self._oracle):  # it may not add its rows up as what it wraps does
            return Snapshot(counts, len(self._ids), None)
        totals = self._oracle.totals(self.spec, jax.device_get(self.state))
        return Snapshot(counts, len(self._ids), jax.tree.map(np.array, totals))

    def _grow(self, spec: SpecT, n_inputs: int) -> None:
        """To a spec with more actions, and more than its `n_inputs` features or states."""
        places = np.arange(self.spec.count_actions() or 0), np.arange(n_inputs)
        self._agent = self._agent.enlarged(spec)
        self._snapshots = [x.map(lambda own: own.placed(spec, *places)) for x in self._snapshots]

    def _changed_state(self, change: Callable[..., Any], *arguments: object) -> Any:
        """`change(spec, state, *arguments)` in NumPy, with the types that the state has."""
        with precision("float64"):
            state = change(self.spec, before := jax.device_get(self.state), *arguments)
        return None if state is None else jax.tree.map(_typed_like, before, state)

    def _learned(self) -> dict[str, object]:
        """What has been learned, as a pytree."""
        return {"agent": {"state": self.state}, "rows": np.int64(self._n_rows)}

    def _restore(self, learned: dict[str, Json]) -> None:
        self._agent.hold(learned["agent"]["state"])
        self._n_rows = int(learned["rows"])


def _typed_like(old: Any, new: Any) -> Any:
    return new if new is old else np.asarray(new, np.asarray(old).dtype)
