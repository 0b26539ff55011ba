"""Algorithm 1 for a live environment whose observations are vectors."""

from collections.abc import Iterable, Sequence
from typing import Any, Self

import jax
import numpy as np
import pandas as pd
import xarray as xr

from hybrid_jax.core.calls import as_oracle, defines
from hybrid_jax.core.oracle import Oracle
from hybrid_jax.core.records import Json
from hybrid_jax.core.trajectory import Trajectory
from hybrid_jax.data.log import Label
from hybrid_jax.data.series_order import refuse_other_orders
from hybrid_jax.data.vector_log import VectorLog, digests
from hybrid_jax.families.neural.spec import VectorSpec
from hybrid_jax.live import ids
from hybrid_jax.live.base import Adopted, bounds_table, locked
from hybrid_jax.live.episodic import EpisodicLearner
from hybrid_jax.live.transitions import is_loose
from hybrid_jax.live.vector_inputs import VectorReader
from hybrid_jax.live.vocabulary import Labels, Vocabulary
from hybrid_jax.maths.compiler import precision
from hybrid_jax.runner.sizing import refuse_large_state
from hybrid_jax.support import checks
from hybrid_jax.support.atomic import StrPath
from hybrid_jax.support.warn import warn

NO_BUFFER = (
    "the learner's file held no rows, so it now trains on new transitions alone, and may forget "
    "the rest. After loading, give it the log again with update(log, offline=True), or save it "
    "with rows=True"
)


class VectorLearner(EpisodicLearner[VectorSpec]):
    """An episodic learner for vector observations. It starts from a log, or from nothing.

    Methods take one observation, and then return one action, or rows of observations. The default
    oracle has a replay buffer, which only `save(path, rows=True)` keeps.

    Args:
        features: The length of an observation, or the names of its entries. With names, an
            observation may be a dict or a data frame.
        actions: Labels, strings or integers. A number n stands for 0 to n − 1.
        horizon: The most steps in an episode.
        oracle: Any oracle for a `VectorSpec`, your own included. By default `EnsembleQ()`.
        seed: For first weights, batches and ties. With None, each learner has its own.

    >>> import hybrid_jax as hj
    >>> VectorLearner(["x", "v"], ["left", "right"], horizon=200, oracle=hj.Uniform())
    VectorLearner(2 features; 2 actions; horizon 200; 0 transitions; Uniform())
    """

    kind = "vector"
    _reader: VectorReader
    _waiting: list[Trajectory]
    _file_lacks_rows = False

    def __init__(
        self,
        features: int | Sequence[str],
        actions: int | Iterable[Label],
        horizon: int,
        oracle: Oracle | None = None,
        *,
        seed: int | None = None,
    ) -> None:
        self._build(features, actions, horizon, oracle, seed)
        self._start()

    @classmethod
    def from_log(
        cls,
        log: VectorLog,
        oracle: Oracle | None = None,
        *,
        actions: int | Iterable[Label] | None = None,
        horizon: int | None = None,
        seed: int | None = None,
    ) -> Self:
        """A learner that has trained on the log. The actions and horizon are by default the log's,
        and its longest episode."""
        if not isinstance(log, VectorLog):
            raise TypeError(f"log must be a VectorLog, not a {type(log).__name__}")
        if horizon is None and (not len(log) or is_loose(log)):
            raise ValueError("the log does not show how long an episode can be: pass horizon=")
        learner = cls._from_settings(
            features=log.state_names or log.n_features,
            actions=log.action_labels if actions is None else actions,
            horizon=int(log.steps.max()) + 1 if horizon is None else horizon,
            oracle=oracle,
            seed=seed,
            n_logged=len(log),
        )
        learner.update(log, offline=True)
        learner._start()
        return learner

    @property
    def n_rows(self) -> int:
        """How many transitions it has been given, the log's included."""
        return self._n_rows + len(self._waiting)

    @locked
    def act(
        self,
        states: object,
        available: Labels = None,
        *,
        epsilon: float = 0.0,
        return_probability: bool = False,
    ) -> Labels:
        """The action to try.

        Args:
            states: One observation, or one in each row.
            available: The eligible actions, for all rows or for each: labels, or a boolean mask.
            epsilon: The probability of choosing evenly among the available actions instead.
            return_probability: Also return each choice's probability under the current policy.
        """
        epsilon = checks.number("epsilon", epsilon, 0, 1)
        rows, is_one = self._reader.rows("states", states)
        mask = self._actions.mask(available, len(rows))
        preference = self._agent.explore(rows, self._rng)[0]
        return self._tried(preference, mask, epsilon, is_one, return_probability)

    @locked
    def recommend(self, states: object, available: Labels = None) -> Labels:
        """The pessimistic action."""
        rows, is_one = self._reader.rows("states", states)
        mask = self._actions.mask(available, len(rows))
        return self._safest(self._agent.recommend(rows), mask, is_one)

    @locked
    def bounds(self, states: object) -> xr.Dataset:
        """The `estimate`, `lower` and `upper` of the discounted return to come, over (row, action).

        An ensemble's show where its members disagree, and are no confidence interval.
        """
        rows = self._reader.rows("states", states)[0]
        return bounds_table(self._agent.bounds(rows)[:3], "action", self._actions.array)

    @locked
    def update(
        self,
        states: object,
        actions: Labels = None,
        rewards: object = None,
        next_states: object = None,
        terminated: object = False,
        truncated: object = False,
        *,
        offline: bool = False,
    ) -> None:
        """Learn from transitions, or from a `VectorLog`. A refused batch changes nothing.

        The oracle learns an episode at a time, so single transitions wait until theirs ends, or
        until `horizon` of them have come. Several in one call are learned at once.

        Args:
            terminated: Whether nothing can follow. A time limit is not a termination.
            truncated: Whether the episode was cut short there.
            offline: Whether the rows join the log, which the replay buffer never forgets.
        """
        offline, marks = checks.flag("offline", offline), np.zeros(0, np.uint64)
        if isinstance(log := states, VectorLog):
            if not len(log):
                return
            names = log.state_names if self._reader.names else None
            states, next_states = (
                pd.DataFrame(part, columns=names) for part in (log.states, log.next_states)
            )
            actions = self._positions("the log", log.action_labels)[log.actions]
            rewards, terminated = log.rewards, log.terminated
            truncated = np.diff(log.episodes, append=-1).astype(bool) & (not is_loose(log))
            marks = ids.of_whole(rewards, digests(log.states), actions)
            if self._lineage.ids.holds(marks).any() and not self._lacks_rows:
                raise ValueError("the learner has already learned from this very log")
        elif actions is None or rewards is None or next_states is None:
            raise TypeError("update needs states, actions, rewards and next_states, or a log alone")
        else:
            refuse_other_orders(
                states=states, actions=actions, rewards=rewards, next_states=next_states
            )
            actions = self._positions("actions", actions)
        steps, ends = self._reader.steps(
            states, actions, rewards, next_states, terminated, truncated
        )
        if offline:
            self._learn(steps, offline)
        else:
            waiting = [*self._waiting, steps]
            is_due = len(ends) > 1 or ends[0] or len(waiting) == self.horizon
            if is_due:
                self._learn(self._reader.joined(waiting, ends), offline)
            self._waiting = [] if is_due else waiting
        self._lineage.ids = self._lineage.ids.including(marks)

    @locked
    def save(self, path: StrPath, *, rows: bool = False, mergeable: bool | None = None) -> None:
        """Write one file, atomically. Transitions that are waiting are learned first.

        Args:
            path: The file.
            rows: Let it hold rows. Without this, it has the networks and no replay buffer.
            mergeable: True is the same as `rows`. False leaves out all that only `merge` needs.
        """
        if self._waiting:
            self._learn(self._reader.joined(self._waiting, np.ones(1, bool)), offline=False)
            self._waiting = []
        learns_from_rows = (defines(self._oracle, self.spec, x) for x in ("without_rows", "bounds"))
        has_buffer = self._n_rows > 0 and all(learns_from_rows)
        self._file_lacks_rows = self._lacks_rows or (has_buffer and not (rows or mergeable))
        super().save(path, rows=rows, mergeable=mergeable)

    def __repr__(self) -> str:
        return (
            f"VectorLearner({self.spec.n_features:,} features; {len(self._actions):,} actions; "
            f"horizon {self.horizon:,}; {self.n_rows:,} transitions; {self.oracle!r})"
        )

    @classmethod
    def _from_settings(cls, *arguments: Any, **settings: Any) -> Self:
        learner = cls.__new__(cls)
        learner._build(*arguments, **settings)
        return learner

    def _build(
        self,
        features: Any,
        actions: Any,
        horizon: int,
        oracle: Oracle | None,
        seed: int | None = None,
        n_logged: int = 0,
        lacks_rows: bool = False,
    ) -> None:
        is_named = isinstance(features, Iterable) and not isinstance(features, str)
        names = list(features) if is_named else None
        width = checks.integer("features", features if names is None else len(names), 1)
        self._actions, self._n_logged = Vocabulary("actions", actions), 0
        self._waiting, self._lacks_rows = [], bool(lacks_rows)
        spec = VectorSpec(width, len(self._actions), horizon)
        self._reader = VectorReader(spec, names)
        oracle = as_oracle(spec, oracle, "a VectorLearner")
        super().__init__(
            oracle, _with_room(oracle, spec, checks.integer("n_logged", n_logged)), seed
        )

    def _positions(self, name: str, labels: Labels) -> np.ndarray:
        return self._actions.positions(name, labels, "List them all in actions=, when it is made")

    def _learn(self, steps: Trajectory, offline: bool) -> None:
        self._lineage.before_learning(self._totals)
        self._learn_steps(steps, offline)
        self._lineage.journal.note(len(steps.reward), [steps], offline)
        lacked_rows, self._lacks_rows = self._lacks_rows, False
        if lacked_rows and not offline:
            warn(NO_BUFFER)

    def _follow_file(self, state: object) -> None:
        """It keeps its buffer, though the file may have none."""

    def _learn_steps(self, steps: Trajectory, offline: bool) -> None:
        agent, n_logged = self._agent, self._n_logged + offline * len(steps.reward)
        if n_logged > self.spec.log_steps:
            agent = agent.enlarged(_with_room(self._oracle, self.spec, n_logged))
        agent.learn([steps], offline)
        self._agent, self._n_logged = agent, n_logged
        self._n_rows += len(steps.reward)

    def _adopt(self, other: Self) -> Adopted:
        if other.actions != self.actions or other.spec.outline != self.spec.outline:
            raise ValueError("the learners differ in their features, actions or horizon")
        return Adopted(np.arange(len(self.actions)), np.arange(self.spec.n_features), lambda x: x)

    def _no_steps(self) -> Trajectory:
        vectors, whole = np.zeros((0, self.spec.n_features)), np.zeros(0, int)
        return Trajectory(vectors, whole, np.zeros(0), whole > 0, whole, vectors, whole > 0)

    def _settings(self) -> dict[str, Json]:
        sizes = {"horizon": self.horizon, "n_logged": self._n_logged}
        sizes["lacks_rows"] = self._file_lacks_rows
        return {
            "features": self._reader.names or self.spec.n_features,
            "actions": self.actions,
        } | sizes

    def _learned(self) -> dict[str, object]:
        return super()._learned() | {"logged": np.int64(self._n_logged)}

    def _restore(self, learned: dict[str, Json]) -> None:
        super()._restore(learned)
        self._n_logged = int(learned["logged"])


def _with_room(oracle: Oracle, spec: VectorSpec, n_logged: int) -> VectorSpec:
    spec = spec.with_log_room(spec.log_room(n_logged, n_logged))
    with precision("float64"):
        refuse_large_state(jax.eval_shape(lambda: oracle.init(spec)))
    return spec
