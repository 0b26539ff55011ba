"""What the core and the families know of a real log. `data` adds reading and encoding."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from jaxtyping import Bool, Float, Int

from hybrid_jax.core import checks

Label = str | int | float
#: The features, actions and rewards of some rows.
Batch = tuple[Float[np.ndarray, "n d"], Int[np.ndarray, " n"], Float[np.ndarray, " n"]]

MAX_HORIZON = 100_000


class Log(ABC):
    """Past experience, a row for each step."""

    #: Names the family of models that suits the log, and the learner that serves it.
    kind: ClassVar[str]
    #: The environments of that family, for messages.
    environment: ClassVar[str]
    rewards: Float[np.ndarray, " rows"]
    dropped: int

    @property
    def n_episodes(self) -> int:
        """N0. In a bandit log, each row is an episode."""
        return len(self)

    def checked_horizon(self, horizon: int | None) -> int:
        """The steps in an episode: those asked for, or else those of the longest."""
        if horizon is not None:
            raise ValueError("horizon is for episodic logs, and this log holds single decisions")
        return 1

    def contents(self) -> dict[str, object]:
        """All that can change what is learned from it."""
        return vars(self)

    def __len__(self) -> int:
        return len(self.rewards)


@dataclass(frozen=True, eq=False, repr=False)
class Decisions(Log):
    """Single decisions, each with a context."""

    arms: tuple[Label, ...]
    actions: Int[np.ndarray, " n"]
    rewards: Float[np.ndarray, " n"]

    kind, environment = "bandit", "a linear bandit"

    if TYPE_CHECKING:

        @property
        def arm_features(self) -> Any:
            """None, or what turns a context and an arm into the features of one shared model."""

    @property
    @abstractmethod
    def n_features(self) -> int: ...

    @property
    @abstractmethod
    def has_intercept(self) -> bool: ...

    @abstractmethod
    def features(self, rows: np.ndarray) -> Float[np.ndarray, "rows d"]: ...

    @abstractmethod
    def features_for(self, n_features: int) -> Float[np.ndarray, "rows d"]: ...

    @abstractmethod
    def batches(self) -> Iterator[Batch]: ...


@dataclass(frozen=True, eq=False, repr=False)
class Transitions(Log):
    """Episodes in states and actions, a row for each step."""

    state_labels: tuple[Label, ...]
    action_labels: tuple[Label, ...]
    episodes: Int[np.ndarray, " n"]
    steps: Int[np.ndarray, " n"]
    states: Int[np.ndarray, " n"]
    actions: Int[np.ndarray, " n"]
    rewards: Float[np.ndarray, " n"]
    next_states: Int[np.ndarray, " n"]
    terminated: Bool[np.ndarray, " n"]
    dropped: int = 0

    kind, environment = "episodic", "a tabular MDP"

    @property
    def n_episodes(self) -> int:
        return int(self.episodes[-1]) + 1 if len(self) else 0

    def checked_horizon(self, horizon: int | None) -> int:
        horizon = int(self.steps.max()) + 1 if horizon is None else horizon
        return checks.integer("horizon", horizon, int(self.steps.min()) + 1, MAX_HORIZON)


def as_log(log: object) -> Log:
    if not isinstance(log, Log):
        raise TypeError(f"log must come from hj.read_log(...), not be a {type(log).__name__}")
    return log


def some_rows(n_rows: int, most: float, random: np.random.Generator) -> Int[np.ndarray, " rows"]:
    """Every row number, or a random `most` of them, in order."""
    if n_rows <= most:
        return np.arange(n_rows)
    return np.sort(random.choice(n_rows, int(most), replace=False))
