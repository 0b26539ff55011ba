"""What the core and the families ask of a real log. `data` reads logs that have all of it.

The protocols are frozen dataclasses so that type checkers take their attributes as read-only.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar, Protocol

import numpy as np
from jaxtyping import Bool, Float, Int

Label = str | int

MAX_HORIZON = 100_000


class Log(ABC):
    """Past experience, a row for each step."""

    #: Names the family of models that suits the log, and the learner that serves it.
    kind: ClassVar[str]
    #: The worlds of that family, for messages.
    world: ClassVar[str]
    rewards: Float[np.ndarray, " rows"]
    dropped: int

    @property
    @abstractmethod
    def n_episodes(self) -> int:
        """N0. In a bandit log, each row is an episode."""

    @abstractmethod
    def checked_horizon(self, horizon: int | None) -> int:
        """The steps in an episode: those asked for, or else those of the longest."""

    def __len__(self) -> int:
        return len(self.rewards)


@dataclass(frozen=True, match_args=False)
class Decisions(Protocol):
    """A log of the kind "bandit"."""

    arms: tuple[Label, ...]
    actions: Int[np.ndarray, " rows"]
    rewards: Float[np.ndarray, " rows"]

    @property
    def n_features(self) -> int: ...

    @property
    def has_intercept(self) -> bool: ...

    def features(self, rows: np.ndarray) -> Float[np.ndarray, "rows d"]: ...

    def features_for(self, n_features: int) -> Float[np.ndarray, "rows d"]: ...

    def batches(self) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]: ...


@dataclass(frozen=True, match_args=False)
class Transitions(Protocol):
    """A log of the kind "episodic"."""

    state_labels: tuple[Label, ...]
    action_labels: tuple[Label, ...]
    episodes: Int[np.ndarray, " rows"]
    steps: Int[np.ndarray, " rows"]
    states: Int[np.ndarray, " rows"]
    actions: Int[np.ndarray, " rows"]
    rewards: Float[np.ndarray, " rows"]
    next_states: Int[np.ndarray, " rows"]
    terminated: Bool[np.ndarray, " rows"]


def as_log(log: object) -> Log:
    if not isinstance(log, Log):
        raise TypeError(f"log must come from hj.read_log(...), not be a {type(log).__name__}")
    return log


def some_rows(n_rows: int, most: float, random: np.random.Generator) -> Int[np.ndarray, " rows"]:
    """Every row number, or a random `most` of them, in order."""
    if n_rows <= most:
        return np.arange(n_rows)
    return np.sort(random.choice(n_rows, int(most), replace=False))
