"""What every kind of log has. It imports no pandas, so that a simulation need not wait for it."""

from abc import ABC
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np
from jaxtyping import Bool, Float, Int, Shaped

from hybrid_jax.support import checks

Label = str | int | float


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

    @property
    def _dropped_note(self) -> str:
        return f"; {self.dropped:,} rows dropped" if self.dropped else ""


@dataclass(frozen=True, eq=False, repr=False)
class Episodes(Log):
    """Transitions, sorted by episode and step."""

    action_labels: tuple[Label, ...]
    episodes: Int[np.ndarray, " n"]
    steps: Int[np.ndarray, " n"]
    states: Shaped[np.ndarray, "n ..."]
    actions: Int[np.ndarray, " n"]
    rewards: Float[np.ndarray, " n"]
    next_states: Shaped[np.ndarray, "n ..."]
    terminated: Bool[np.ndarray, " n"]
    dropped: int = 0

    @property
    def n_episodes(self) -> int:
        return int(self.episodes[-1]) + 1 if len(self) else 0

    def checked_horizon(self, horizon: int | None) -> int:
        horizon = int(self.steps.max()) + 1 if horizon is None else horizon
        return checks.integer("horizon", horizon, int(self.steps.min()) + 1, MAX_HORIZON)

    def take(self, rows: slice | np.ndarray | list[int]) -> Self:
        """The log of these transitions, with the same labels and steps, and episodes renumbered."""
        keep = np.zeros(len(self), dtype=bool)
        keep[rows] = True
        names = ("steps", "states", "actions", "rewards", "next_states", "terminated")
        episodes = np.unique(self.episodes[keep], return_inverse=True)[1].astype(np.int32)
        kept = {name: getattr(self, name)[keep] for name in names}
        return replace(self, episodes=episodes, dropped=0, **kept)


def as_log(log: object) -> Log:
    if not isinstance(log, Log):
        raise TypeError(f"log must come from hj.read_log(...), not be a {type(log).__name__}")
    return log


def some_rows(n_rows: int, most: float, random: np.random.Generator) -> Int[np.ndarray, " rows"]:
    """Every row number, or a random `most` of them, in order."""
    if n_rows <= most:
        return np.arange(n_rows)
    return np.sort(random.choice(n_rows, int(most), replace=False))
