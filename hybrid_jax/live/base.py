"""What the live learners share: an agent, a seed, and a file."""

import functools
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, Generic, Self, TypeVar, cast

import numpy as np

from hybrid_jax.core import checks
from hybrid_jax.core.agent import Agent
from hybrid_jax.core.calls import as_oracle
from hybrid_jax.core.compiled_agent import make_agent
from hybrid_jax.core.files import StrPath
from hybrid_jax.core.oracle import Oracle
from hybrid_jax.core.records import Json, describe, differences
from hybrid_jax.core.serving import SpecT
from hybrid_jax.core.trajectory import Trajectory
from hybrid_jax.live import storage
from hybrid_jax.live.journal import Journal, widened
from hybrid_jax.maths.compiler import precision

Method = TypeVar("Method", bound=Callable[..., Any])


def locked(method: Method) -> Method:
    """Let one thread at a time into a learner."""

    @functools.wraps(method)
    def call(self: "BaseLearner", *arguments: object, **named: object) -> object:
        with self._lock:
            return method(self, *arguments, **named)

    return cast(Method, call)


class BaseLearner(ABC, Generic[SpecT]):
    #: The kind of log that it learns from.
    kind: str

    def __init__(self, oracle: Oracle | None, spec: SpecT, seed: int) -> None:
        self._oracle = as_oracle(spec, oracle, f"a {type(self).__name__}")
        self._reseed(checks.integer("seed", seed))
        self._agent: Agent[SpecT, object] = make_agent(self._oracle, spec)
        self._n_rows, self._lock, self._journal = 0, threading.RLock(), Journal()

    @locked
    def __getstate__(self) -> dict[str, object]:
        self._journal.is_shared = True
        return vars(self) | {"_lock": None}

    def __setstate__(self, state: dict[str, object]) -> None:
        vars(self).update(state, _lock=threading.RLock())
        self._journal.part()

    @property
    def oracle(self) -> Oracle:
        """The oracle that it was given."""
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
        with self._lock, precision("float64"):
            share = self._oracle.log_trust(self.spec, self.state)
        return None if share is None else float(share)

    @locked
    def save(self, path: StrPath, *, mergeable: bool | None = None) -> None:
        """Write one file, atomically, from which `load` continues exactly.

        Args:
            path: The file.
            mergeable: Whether it also holds the rows that `merge` needs. By default it does if
                this learner was itself loaded.
        """
        self._journal.is_shared = True
        mergeable = self._journal.was_loaded if mergeable is None else mergeable
        storage.save(path, self, checks.flag("mergeable", mergeable))

    def merge(self, other: Self) -> None:
        """Learn what another copy has learned since the two parted, and nothing twice.

        The other's new arms, states and levels are added. It is left as it was.
        """
        if not isinstance(other, BaseLearner) or other.kind != self.kind:
            raise TypeError(f"other must be a {type(self).__name__}, not {checks.kind_of(other)}")
        first, second = sorted([self, other], key=id)  # lest two merges wait for each other
        with first._lock, second._lock:
            news = other._journal.news_for(self._journal)
            for change in differences(describe(self._oracle), describe(other._oracle), "oracle"):
                raise ValueError(f"the learners' oracles differ: {change}")
            translate, like = self._adopt(other), other._no_steps()
            for entry in news:
                steps = translate(widened(entry.steps, like))
                self._learn_steps(steps, entry.offline)
                self._journal.add(entry._replace(steps=steps))

    @abstractmethod
    def _adopt(self, other: Self) -> Callable[[Trajectory], Trajectory]:
        """Add the labels that only another copy has. Return what puts its steps in these terms."""

    @abstractmethod
    def _learn_steps(self, steps: Trajectory, offline: bool) -> None:
        """Learn them, and leave the journal as it is."""

    @abstractmethod
    def _no_steps(self) -> Trajectory:
        """The shapes and types of steps."""

    @abstractmethod
    def _settings(self) -> dict[str, Json]:
        """What builds an empty learner of the same shape, besides the oracle."""

    def _start(self, learn_log: Callable[[], None] | None = None) -> None:
        """End the log. Given one to learn, go back to before any `start` first."""
        if learn_log is not None:
            self._agent = make_agent(self._oracle, self.spec)
            learn_log()
        self._agent.start(self._rng)

    def _reseed(self, seed: int) -> None:
        self._rng = np.random.Generator(np.random.PCG64(seed))

    def _learned(self) -> dict[str, object]:
        """What has been learned, as a pytree."""
        return {"agent": {"state": self.state}, "rows": np.int64(self._n_rows)}

    def _restore(self, learned: dict[str, Json]) -> None:
        self._agent.state = learned["agent"]["state"]
        self._n_rows = int(learned["rows"])
