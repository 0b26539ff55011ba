"""What the live learners share: an agent, a seed, and a file."""

import functools
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, Generic, TypeVar, cast

import numpy as np

from hybrid_jax.core import checks
from hybrid_jax.core.agent import Agent
from hybrid_jax.core.compiled_agent import make_agent
from hybrid_jax.core.files import StrPath
from hybrid_jax.core.oracle import Oracle, SpecT, as_oracle
from hybrid_jax.core.records import Json
from hybrid_jax.live import storage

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
        self._rng = np.random.Generator(np.random.PCG64(checks.integer("seed", seed)))
        self._agent: Agent[SpecT, object] = make_agent(self._oracle, spec)
        self._n_rows, self._lock = 0, threading.RLock()

    @locked
    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"_lock": None}

    def __setstate__(self, state: dict[str, object]) -> None:
        vars(self).update(state, _lock=threading.RLock())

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
        """What the oracle is told of the world."""
        return self._agent.spec

    @property
    def state(self) -> object:
        """The oracle's state, in float64. It is the learner's own, and not a copy."""
        return self._agent.state

    @property
    def n_rows(self) -> int:
        """How many rows have been learned from, the log's included."""
        return self._n_rows

    @locked
    def save(self, path: StrPath) -> None:
        """Write one file, atomically, from which `load` continues exactly."""
        storage.save(path, self)

    @abstractmethod
    def _settings(self) -> dict[str, Json]:
        """What builds an empty learner of the same shape, besides the oracle."""

    def _learned(self) -> dict[str, object]:
        """What has been learned, as a pytree."""
        return {"agent": self._agent.stored(), "rows": np.int64(self._n_rows)}

    def _restore(self, learned: dict[str, Json]) -> None:
        vars(self._agent).update(learned["agent"])
        self._n_rows = int(learned["rows"])
