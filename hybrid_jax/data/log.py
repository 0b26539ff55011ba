"""The two kinds of log: single decisions with a context, and episodes of transitions."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Int

from hybrid_jax.core import checks
from hybrid_jax.core.checks import listing
from hybrid_jax.core.logs import Batch, Decisions, Label, Transitions
from hybrid_jax.core.warn import warn
from hybrid_jax.data.arm_features import ArmFeatures
from hybrid_jax.data.encoding import Encoding, Number
from hybrid_jax.data.endings import time_limit_mistake
from hybrid_jax.data.episodes import as_tuples, find_runs, order_steps
from hybrid_jax.data.labels import index_labels
from hybrid_jax.data.order import first_index, warn_of_other_orders

MAX_ARMS = 1_000
MAX_STATES = 100_000
BATCH_ENTRIES = 2**20  # 8 MB of features

Rows = slice | np.ndarray | list[int]


@dataclass(frozen=True, eq=False, repr=False)
class BanditLog(Decisions):
    """Past decisions, one a row. Make one with `read_log` or `BanditLog.from_arrays`.

    Attributes:
        arms: The arms' labels, sorted.
        actions: The arm of each row, as an index into `arms`.
        rewards: The reward of each row.
        propensities: The probability with which each row's arm was chosen, if it was logged.
        encoding: How contexts become features.
        numbers: The raw values of `encoding.numbers`.
        codes: For each of `encoding.categories`, indices into its levels.
        dropped: How many rows with missing values were left out on request.
        index: Each row's label in the data frame or Series that it came from, if any.
        arm_features: What is known of the arms, if anything.

    >>> log = BanditLog.from_arrays([[0.5], [2.0], [1.0]], ["b", "a", "b"], rewards=[1, 0, 0])
    >>> log.arms, log.actions.tolist(), len(log.take(log.rewards > 0))
    (('a', 'b'), [1, 0, 1], 1)
    """

    propensities: Float[np.ndarray, " n"] | None
    encoding: Encoding
    numbers: Float[np.ndarray, "n numbers"]
    codes: Int[np.ndarray, "n categories"]
    dropped: int = 0
    index: pd.Index | None = None
    arm_features: ArmFeatures | None = None

    def __post_init__(self) -> None:
        if len(self.arms) > MAX_ARMS:
            raise ValueError(f"the log has {len(self.arms):,} arms, and the limit is {MAX_ARMS:,}")

    @classmethod
    def from_arrays(
        cls,
        contexts: object,
        actions: object,
        rewards: object,
        propensities: object = None,
        *,
        arms: Iterable[Label] | None = None,
        standardize: bool = False,
    ) -> Self:
        """A log from arrays with one entry a row.

        Args:
            contexts: [rows, d] numbers, or None for an intercept alone.
            actions: Arm labels.
            rewards: Real numbers.
            propensities: Probabilities in (0, 1].
            arms: Every arm, if some may be absent from `actions`.
            standardize: Scale the contexts and add an intercept, as `read_log` does.
                Otherwise the contexts are the features.

        >>> BanditLog.from_arrays([[0.5], [2.0]], ["red", "blue"], [1, 0])
        BanditLog(2 rows; 2 arms: 'blue', 'red'; 1 features; no propensities)
        """
        warn_of_other_orders(
            contexts=contexts, actions=actions, rewards=rewards, propensities=propensities
        )
        index = first_index(contexts, actions, rewards, propensities)
        rewards = checks.array("rewards", rewards, rows=None)
        n_rows = len(rewards)
        labels, indices = index_labels("actions", actions, arms)
        _same_length(n_rows, actions=indices)
        if propensities is not None:
            propensities = checks.array("propensities", propensities, rows=n_rows)
            if (bad := (propensities <= 0) | (propensities > 1)).any():
                row = np.argmax(bad)
                raise ValueError(f"propensities[{row}] must be in (0, 1], not {propensities[row]}")
        if contexts is None:
            numbers = np.empty((n_rows, 0))
        else:
            numbers = checks.array("contexts", contexts, rows=n_rows, features=None)
        columns = tuple(
            Number.fit(f"x{i}", values) if standardize else Number(f"x{i}")
            for i, values in enumerate(numbers.T)
        )
        encoding = Encoding(columns, intercept=standardize or contexts is None)
        codes = np.empty((n_rows, 0), dtype=np.int16)
        return cls(labels, indices, rewards, propensities, encoding, numbers, codes, index=index)

    @property
    def n_features(self) -> int:
        """The length of an encoded context."""
        return self.encoding.n_features

    @property
    def has_intercept(self) -> bool:
        """Whether the first feature is a constant 1."""
        return self.encoding.intercept

    def features_for(self, n_features: int) -> Float[np.ndarray, "rows d"]:
        """The encoded contexts or else the raw numbers, whichever an env has as many of."""
        encoding = self.encoding
        if encoding.n_features == n_features:
            return self.features()
        if self.numbers.shape[1] == n_features and not encoding.categories:
            return self.numbers
        raise ValueError(
            f"the env has {n_features} features, but the log's {len(encoding.columns)} context "
            f"columns make {encoding.n_features}: {listing(encoding.names)}"
        )

    def features(self, rows: Rows = slice(None)) -> Float[np.ndarray, "rows d"]:
        """The encoded contexts of a slice, an index array or a mask; by default, of every row."""
        return self.encoding.expand(self.numbers[rows], self.codes[rows])

    def contexts(self, rows: Rows = slice(None)) -> pd.DataFrame:
        """The context columns as they were read, for a learner that encodes them its own way."""
        numbers, codes = self.numbers[rows], self.codes[rows]
        columns = {column.name: numbers[:, i] for i, column in enumerate(self.encoding.numbers)}
        for column, code in zip(self.encoding.categories, codes.T, strict=True):
            columns[column.name] = pd.Categorical.from_codes(code, list(column.levels))
        flags = self.encoding.columns[len(self.encoding.given) :]
        for name, flag in zip(self.encoding.flagged or (), flags, strict=True):
            columns[name] = np.where(columns[flag.name], np.nan, columns[name])
        names = [column.name for column in self.encoding.given]
        return pd.DataFrame(columns, index=range(len(numbers)), columns=names)

    def batches(self, size: int | None = None) -> Iterator[Batch]:
        """(features, actions, rewards) in row order: `size` rows, or about 8 MB, at a time."""
        if size is None:
            size = BATCH_ENTRIES // self.encoding.n_features
        size = checks.integer("size", size, minimum=1)
        for start in range(0, len(self), size):
            rows = slice(start, start + size)
            yield self.features(rows), self.actions[rows], self.rewards[rows]

    def take(self, rows: Rows) -> Self:
        """The log of these rows, with the same arms and encoding."""
        names = ("actions", "rewards", "propensities", "numbers", "codes", "index")
        kept = {name: part[rows] for name in names if (part := getattr(self, name)) is not None}
        return replace(self, dropped=0, **kept)

    def contents(self) -> dict[str, object]:
        """All that can change what a simulation learns from it."""
        return {x: part for x, part in vars(self).items() if x not in ("index", "arm_features")}

    def __repr__(self) -> str:
        return (
            f"BanditLog({len(self):,} rows; {len(self.arms):,} arms: {listing(self.arms, 5)}; "
            f"{self.encoding.n_features:,} features; {'arm features; ' * bool(self.arm_features)}"
            f"{'no' if self.propensities is None else 'with'} propensities{_note(self.dropped)})"
        )


class EpisodicLog(Transitions):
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
        terminated: Whether nothing can follow. A time limit is not an ending: an episode that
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
        warn_of_other_orders(
            episodes=episodes,
            states=states,
            actions=actions,
            rewards=rewards,
            next_states=next_states,
            terminated=terminated,
            steps=steps,
        )
        rewards = checks.array("rewards", rewards, rows=None)
        n_rows = len(rewards)
        states, next_states = as_tuples(states), as_tuples(next_states)
        if state_labels is None:
            state_labels = {
                *index_labels("states", states)[0],
                *index_labels("next_states", next_states)[0],
            }
        state_labels, states = index_labels("states", states, state_labels)
        _, next_states = index_labels("next_states", next_states, state_labels)
        action_labels, actions = index_labels("actions", actions, action_labels)
        _same_length(n_rows, states=states, actions=actions, next_states=next_states)
        terminated = _flags("terminated", terminated, n_rows)
        if episodes is None:
            episodes = find_runs(states, next_states, terminated, steps)
        names, episodes = index_labels("episodes", episodes)
        _same_length(n_rows, episodes=episodes)

        episodes, appearance = pd.factorize(episodes)
        order, steps = order_steps(episodes, steps)
        episodes, terminated = episodes[order].astype(np.int32), terminated[order]
        continues = episodes[1:] == episodes[:-1]
        for problem, found in [
            ("holds a step twice", steps[1:] == steps[:-1]),
            ("goes on after it terminated", terminated[:-1]),
        ]:
            if (found := found & continues).any():
                name = names[appearance[episodes[np.argmax(found)]]]
                raise ValueError(
                    f"episode {name!r} {problem}. Does each episode have its own id? "
                    "If rows are out of order, name the column of steps"
                )
        rows = [part[order] for part in (states, actions, rewards, next_states)] + [terminated]
        pairs = rows[0].astype(np.int64) * len(action_labels) + rows[1]
        if mistake := time_limit_mistake(steps, pairs, terminated):
            warn(mistake)
        return cls(state_labels, action_labels, episodes, steps, *rows)

    def take(self, rows: Rows) -> Self:
        """The log of these transitions, with the same labels and steps, and episodes renumbered."""
        keep = np.zeros(len(self), dtype=bool)
        keep[rows] = True
        names = ("steps", "states", "actions", "rewards", "next_states", "terminated")
        episodes = pd.factorize(self.episodes[keep])[0].astype(np.int32)
        kept = {name: getattr(self, name)[keep] for name in names}
        return replace(self, episodes=episodes, dropped=0, **kept)

    def __repr__(self) -> str:
        return (
            f"EpisodicLog({len(self):,} transitions in {self.n_episodes:,} episodes; "
            f"{len(self.state_labels):,} states; {len(self.action_labels):,} actions"
            f"{_note(self.dropped)})"
        )


def _flags(name: str, values: object, n_rows: int) -> Bool[np.ndarray, " n"]:
    if values is None:
        return np.zeros(n_rows, dtype=bool)
    values = checks.array(name, values, rows=n_rows)
    if (bad := (values != 0) & (values != 1)).any():
        raise ValueError(f"{name} must hold True or False, not {values[bad][0]:g}")
    return values == 1


def _same_length(n_rows: int, **arrays: np.ndarray) -> None:
    for name, values in arrays.items():
        if len(values) != n_rows:
            raise ValueError(f"{name} has {len(values):,} rows, but rewards has {n_rows:,}")


def _note(dropped: int) -> str:
    return f"; {dropped:,} rows dropped" if dropped else ""
