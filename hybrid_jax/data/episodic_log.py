"""A log of episodes among discrete states."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Self

from hybrid_jax.data.from_arrays import episodic_parts
from hybrid_jax.data.log import Episodes, Label

MAX_STATES = 100_000


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class EpisodicLog(Episodes):
    """Transitions, sorted by episode and step. Make one with `read_log` or `from_arrays`.

    Attributes:
        state_labels: The states' labels, sorted.
        action_labels: The actions' labels, sorted.
        episodes: Each transition's episode, numbered from 0 in order of appearance.
        steps: Its position in that episode, from 0.
        states: Indices into `state_labels`.
        actions: Indices into `action_labels`.
        rewards: Real numbers.
        next_states: Indices into `state_labels`.
        terminated: Whether nothing can follow. A time limit is no termination: an episode that
            was cut short just stops, with False on its last row.
        dropped: How many rows with missing values were left out on request.

    >>> log = EpisodicLog.from_arrays(
    ...     episodes=[7, 7, 9],
    ...     states=["low", "high", "low"],
    ...     actions=["wait", "sell", "sell"],
    ...     rewards=[0, 5, 1],
    ...     next_states=["high", "sold", "sold"],
    ...     terminated=[False, True, True],
    ... )
    >>> log.n_episodes, log.steps.tolist()
    (2, [0, 1, 0])
    """

    state_labels: tuple[Label, ...]

    kind, environment = "episodic", "a tabular MDP"

    @classmethod
    def from_arrays(
        cls,
        *,
        episodes: Any = None,
        states: Any,
        actions: Any,
        rewards: Any,
        next_states: Any,
        terminated: Any = None,
        steps: Any = None,
        state_labels: Iterable[Label] | None = None,
        action_labels: Iterable[Label] | None = None,
    ) -> Self:
        """A log from arrays with one entry a transition. Episodes may be interleaved.

        Args:
            episodes: Labels. By default, an episode is a run of rows that follow on.
            states, actions, next_states: Labels. A state may be a tuple or a list.
            rewards: Real numbers.
            terminated: True or False; by default no episode ends.
            steps: Whole numbers, the smallest of which is an episode's first step. By default
                each episode's rows are in order.
            state_labels, action_labels: Every state or action, if some may be absent.

        >>> log = EpisodicLog.from_arrays(
        ...     episodes=["a", "b", "a"], states=[0, 0, 4], actions=[1, 2, 1], rewards=[0, 0, 1],
        ...     next_states=[4, 1, 8],
        ... )
        >>> log.state_labels, log.episodes.tolist(), log.steps.tolist()
        ((0, 1, 4, 8), [0, 0, 1], [0, 1, 0])
        """
        given = {"episodes": episodes, "states": states, "actions": actions, "rewards": rewards}
        given |= {"next_states": next_states, "terminated": terminated, "steps": steps}
        return cls(**episodic_parts(given, state_labels, action_labels))

    def contents(self) -> dict[str, object]:
        """All that can change what a simulation learns from it."""
        # Resume folders store a digest of this, in this order.
        return {"state_labels": self.state_labels} | vars(self)

    def __repr__(self) -> str:
        return (
            f"EpisodicLog({len(self):,} transitions in {self.n_episodes:,} episodes; "
            f"{len(self.state_labels):,} states; {len(self.action_labels):,} actions"
            f"{self._dropped_note})"
        )
