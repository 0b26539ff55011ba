"""What the live learners share: an agent, random numbers, a file, and copies to merge with."""

import functools
import os
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any, Generic, NamedTuple, Self, TypeVar, cast

import jax
import numpy as np
import xarray as xr
from jaxtyping import Int

from hybrid_jax.agents.compiled_agent import make_agent
from hybrid_jax.core.agent import Agent
from hybrid_jax.core.calls import as_oracle
from hybrid_jax.core.components import has_own_code
from hybrid_jax.core.oracle import Oracle
from hybrid_jax.core.records import Json, describe, differences
from hybrid_jax.core.serving import Totals
from hybrid_jax.core.spec import SpecT
from hybrid_jax.core.trajectory import Trajectory
from hybrid_jax.live import storage
from hybrid_jax.live.journal import widened
from hybrid_jax.live.lineage import Lineage
from hybrid_jax.maths.compiler import precision
from hybrid_jax.support import checks
from hybrid_jax.support.atomic import StrPath
from hybrid_jax.support.warn import warn

MethodT = TypeVar("MethodT", bound=Callable[..., Any])

# Joined to a seed, so that the caller's own default_rng(seed) gives other numbers.
STREAM = 2505_13768


def locked(method: MethodT) -> MethodT:
    """Let one thread at a time into a learner."""

    @functools.wraps(method)
    def call(self: "BaseLearner", *arguments: object, **named: object) -> object:
        with self._held():
            return method(self, *arguments, **named)

    return cast(MethodT, call)


class Adopted(NamedTuple):
    """The place here of another copy's actions, and of its features or states."""

    actions: Int[np.ndarray, " actions"]
    inputs: Int[np.ndarray, " inputs"]
    translate: Callable[[Trajectory], Trajectory]


def bounds_table(parts: Sequence[np.ndarray], dim: str, labels: np.ndarray) -> xr.Dataset:
    """The estimates and the lower and upper bounds, each over rows and these labels."""
    named = zip(("estimate", "lower", "upper"), parts, strict=True)
    coords = {"row": range(len(parts[0])), dim: labels.copy()}
    return xr.Dataset({name: (("row", dim), part) for name, part in named}, coords)


class BaseLearner(ABC, Generic[SpecT]):
    #: The kind of log that it learns from.
    kind: str
    _rng: np.random.Generator

    def __init__(self, oracle: Oracle | None, spec: SpecT, seed: int | None) -> None:
        self._oracle = as_oracle(spec, oracle, f"a {type(self).__name__}")
        self._reseed(seed)
        self._agent: Agent[SpecT, object] = make_agent(self._oracle, spec)
        self._lock, self._process = threading.RLock(), os.getpid()
        self._n_rows, self._lineage, self._holds_rows = 0, Lineage(), False

    @locked
    def __getstate__(self) -> dict[str, object]:
        self._lineage.share()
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
        settings, arrays = self._lineage.stored(self._no_steps(), rows, is_mergeable)
        settings |= {"kind": self.kind, "learner": self._settings(), "holds_rows": holds_rows}
        settings["random"] = self._rng.bit_generator.state if self._is_seeded else None
        arrays |= self._learned() | {"agent": {"state": state}}
        storage.save(path, self._oracle, settings, arrays)
        self._follow_file(state)
        self._lineage.share()

    @classmethod
    def load(cls, path: StrPath, oracle: Oracle | None = None, *, seed: int | None = None) -> Any:
        """Read a saved learner. `Learner.load` reads one of any kind.

        Args:
            path: A file from `save`.
            oracle: The oracle, if it is one of your own. Loading never imports code.
            seed: A new one. By default it goes on from the saved learner's, if that had one.
        """
        seed, kinds = None if seed is None else checks.integer("seed", seed), cls._kinds()
        with storage.opened(path, kinds, oracle) as file:
            # An empty learner checks the settings, and shows what arrays to expect.
            saved = file.settings
            learner = kinds[saved["kind"]]._from_settings(oracle=file.oracle, **saved["learner"])
            learner._fill(file)
        if file.changes:
            warn(f"{path} was saved with another oracle: {file.changes}")
            learner.agent.learn([], offline=False)
        if seed is not None:
            learner._reseed(seed)
        return learner

    def merge(self, other: Self) -> None:
        """Learn what another copy has learned since the two parted, and nothing twice.

        The other's new arms, states and levels are added. It is left as it was.
        """
        if not isinstance(other, BaseLearner) or other.kind != self.kind:
            raise TypeError(f"other must be a {type(self).__name__}, not {checks.kind_of(other)}")
        first, second = sorted([self, other], key=id)  # lest two merges wait for each other
        with first._held(), second._held():
            self._merge(other)

    @abstractmethod
    def _adopt(self, other: Self) -> Adopted:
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

    @classmethod
    def _kinds(cls) -> "Mapping[str, type[BaseLearner]]":
        """The classes that `load` may build."""
        return {cls.kind: cls}

    @classmethod
    def _from_settings(cls, *arguments: Any, **settings: Any) -> Self:
        return cls(*arguments, **settings)

    def _fill(self, file: storage.LearnerFile) -> None:
        saved = file.settings
        blank = Lineage.blank_arrays(saved, self._no_steps(), self._totals)
        learned = file.read(self._learned() | blank)
        self._reseed(None)
        if saved["random"] is not None:
            self._rng.bit_generator.state, self._is_seeded = saved["random"], True
        self._lineage = Lineage.restored(saved, learned)
        self._holds_rows = bool(saved["holds_rows"])
        with precision("float64"):
            self._restore(learned)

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
        self._lineage.journal.part()
        self._lineage.share()
        if not self._is_seeded:
            self._reseed(None)

    def _merge(self, other: Self) -> None:
        lineage, others = self._lineage, other._lineage
        news = others.journal.news_for(lineage.journal)
        for change in differences(describe(self._oracle), describe(other._oracle), "oracle"):
            raise ValueError(f"the learners' oracles differ: {change}")
        ours, theirs = lineage.snapshot(self._totals()), others.snapshot(other._totals())
        lineage.check_merge(others, ours, theirs, self._oracle, by_sums=news is None)

        lineage.before_learning(self._totals)
        actions, inputs, translate = self._adopt(other)
        received = [x.placed(self.spec, actions, inputs) for x in [theirs, *others.snapshots]]
        if news is None:
            terms, n_rows = lineage.new_sums(lineage.snapshot(self._totals()), received)
            self._agent.hold(self._changed_state(self._oracle.with_totals, terms, n_rows))
            self._agent.learn([], offline=False)
            self._n_rows += n_rows
        for entry in news or ():
            steps = translate(widened(entry.steps, other._no_steps()))
            self._learn_steps(steps, entry.offline)
            lineage.journal.add(entry._replace(steps=steps))
        lineage.join(others, received)

    def _totals(self) -> Totals | None:
        if has_own_code(self._oracle):  # it may not add its rows up as what it wraps does
            return None
        return jax.tree.map(np.array, self._oracle.totals(self.spec, jax.device_get(self.state)))

    def _grow(self, spec: SpecT, n_inputs: int) -> None:
        """To a spec with more actions, and more than its `n_inputs` features or states."""
        places = np.arange(self.spec.count_actions() or 0), np.arange(n_inputs)
        self._agent = self._agent.enlarged(spec)
        self._lineage.snapshots = [x.placed(spec, *places) for x in self._lineage.snapshots]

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
