"""A log of episodes whose states are vectors of real numbers."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Int

from hybrid_jax.data.from_arrays import in_episodes
from hybrid_jax.data.log import Episodes, Label
from hybrid_jax.data.series_order import refuse_other_orders
from hybrid_jax.support import checks

# A time limit shows if, of so many last steps, this fraction are most like steps that went on.
FEWEST_ENDS, MOST_ENDS, LIKE_OTHERS = 10, 32, 0.75


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class VectorLog(Episodes):
    """Transitions between vector observations, sorted by episode and step. Make one with
    `read_log` or `from_arrays`.

    Attributes:
        states, next_states: Real numbers, over [transitions, features].
        state_names: The columns that `states` came from, if any.
        action_labels, episodes, steps, actions, rewards, terminated, dropped: As in an
            `EpisodicLog`.

    >>> import hybrid_jax as hj
    >>> table = {"x": [0.1, 0.4], "a": ["go", "stop"], "r": [0, 1], "x2": [0.4, 0.5]}
    >>> hj.read_log(table, state=["x"], action="a", reward="r", next_state=["x2"])
    VectorLog(2 transitions in 1 episodes, 0 terminated; 1 features; 2 actions)
    """

    state_names: tuple[Label, ...] | None = None

    kind, environment = "vector", "a StepEnvironment"

    @property
    def n_features(self) -> int:
        """The length of a state."""
        return self.states.shape[1]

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
        action_labels: Iterable[Label] | None = None,
    ) -> Self:
        """A log from arrays with one entry a transition. Episodes may be interleaved.

        Args:
            episodes: Labels. By default, an episode is a run of rows that follow on.
            states, next_states: Real numbers, with a row for each transition. Rows are flattened.
            actions: Labels.
            rewards: Real numbers.
            terminated: True or False; by default no episode ends. A time limit is no termination.
            steps: Whole numbers, the smallest of which is an episode's first step. By default
                each episode's rows are in order.
            action_labels: Every action, if some may be absent.

        >>> VectorLog.from_arrays(
        ...     states=[[0.0, 1.5], [0.5, 1.0]], actions=[0, 1], rewards=[0, 1],
        ...     next_states=[[0.5, 1.0], [0.7, 0.2]],
        ... ).steps.tolist()
        [0, 1]
        """
        given = {"episodes": episodes, "states": states, "actions": actions, "rewards": rewards}
        given |= {"next_states": next_states, "terminated": terminated, "steps": steps}
        refuse_other_orders(**given)
        here, there = _vectors("states", states), _vectors("next_states", next_states)
        if here.shape != there.shape:
            raise ValueError(
                f"states has shape {list(here.shape)}, but next_states has {list(there.shape)}"
            )
        _refuse_other_columns(here, there)
        order, parts = in_episodes(given, digests(here), digests(there), action_labels)
        names = tuple(states.columns) if isinstance(states, pd.DataFrame) else None
        log = cls(**parts, states=here[order], next_states=there[order], state_names=names)
        _refuse_time_limit(log)
        return log

    def __repr__(self) -> str:
        return (
            f"VectorLog({len(self):,} transitions in {self.n_episodes:,} episodes, "
            f"{self.terminated.sum():,} terminated; "
            f"{self.n_features:,} features; {len(self.action_labels):,} actions"
            f"{self._dropped_note})"
        )


def digests(states: Float[np.ndarray, "n d"]) -> Int[np.ndarray, " n"]:
    """A number for each state, which equal states share."""
    rows = pd.DataFrame(states + 0.0)  # −0 is 0
    return pd.util.hash_pandas_object(rows, index=False).to_numpy().view("int64")


def _vectors(name: str, values: Any) -> Float[np.ndarray, "n d"]:
    values = checks.array(name, list(values) if isinstance(values, pd.Series) else values)
    if not values.ndim or not values.size:
        raise ValueError(f"{name} must have a row of numbers for each transition")
    return values.reshape(len(values), -1)


def _refuse_other_columns(here: Float[np.ndarray, "n d"], there: Float[np.ndarray, "n d"]) -> None:
    """Rows mostly start where the last one ended, which shows the column that each belongs to."""
    following, ends = here[1:1000], there[:-1][:999]
    for column in np.flatnonzero((following == ends).sum(axis=0) < len(ends) / 10)[:100]:
        matches = (following == ends[:, column, None]).sum(axis=0)
        if matches.max() > max(len(ends) / 2, FEWEST_ENDS):
            raise ValueError(
                f"column {column} of the next states is column {matches.argmax()} of the states "
                "that follow, counting from 0: give both in the same order"
            )


def _refuse_time_limit(log: VectorLog) -> None:
    last = log.steps == log.steps.max()
    if last.sum() < FEWEST_ENDS or log.terminated.all() or not log.terminated[last].all():
        return
    if not _shows_the_end(log, last):
        raise ValueError(
            f"all {last.sum():,} episodes that last {log.steps.max() + 1:,} steps are terminated "
            "there, in states like those from which other episodes go on. That looks like a time "
            "limit, which is no termination: pass Gymnasium's `terminated` alone, not `done` or "
            "`terminated or truncated`. If the task has a fixed length, put the step in the state"
        )


def _shows_the_end(log: VectorLog, last: Bool[np.ndarray, " n"]) -> bool:
    """Whether the last steps stand apart from those that go on: in one feature, such as a clock,
    or as each other's nearest neighbours."""
    states = np.hstack([log.states, log.next_states]).astype("float32")
    ends, others = states[last], states[~log.terminated]
    if ((ends.min(axis=0) > others.max(axis=0)) | (ends.max(axis=0) < others.min(axis=0))).any():
        return True
    spread = states.std(axis=0)
    scores = (states - states.mean(axis=0)) / (spread + (spread == 0))
    sizes, goes_on = np.vecdot(scores, scores), []
    for row in np.flatnonzero(last)[:MOST_ENDS]:
        distances = sizes - 2 * scores @ scores[row]
        nearest = np.where(log.episodes == log.episodes[row], np.inf, distances).argmin()
        goes_on.append(not log.terminated[nearest])
    return bool(np.mean(goes_on) < LIKE_OTHERS)
