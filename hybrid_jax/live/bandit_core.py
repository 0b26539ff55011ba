"""The workings of a live bandit, in numbers: exploring, learning, growing and being stored."""

from collections.abc import Iterable, Iterator
from typing import Any, Self

import numpy as np
import pandas as pd
from jaxtyping import Float, Int

from hybrid_jax.core.oracle import Oracle
from hybrid_jax.core.records import Json
from hybrid_jax.core.trajectory import Trajectory
from hybrid_jax.data import row_order
from hybrid_jax.data.bandit_log import BanditLog, Rows
from hybrid_jax.data.encoding import MAX_FEATURES
from hybrid_jax.data.log import Label
from hybrid_jax.families.linear.spec import LinearSpec
from hybrid_jax.live import ids
from hybrid_jax.live.base import Adopted, BaseLearner
from hybrid_jax.live.bound_checks import BoundChecks
from hybrid_jax.live.catalogue import Catalogue
from hybrid_jax.live.features import Features
from hybrid_jax.live.history import History, no_rows
from hybrid_jax.live.inputs import Encoder, live_rewards, plain_features
from hybrid_jax.live.journal import widened
from hybrid_jax.live.requests import Requests
from hybrid_jax.live.vocabulary import Vocabulary
from hybrid_jax.maths.arrays import CHUNK_ENTRIES, Array, chunks, scattered
from hybrid_jax.maths.choice import Mask, with_epsilon
from hybrid_jax.support import checks

VALID = np.ones(1, bool)
REPEAT = (
    "the learner has already learned from many of this log's rows, which would count twice. Read "
    "each log with id=, so that those can be skipped, or pass only the new rows. To count them "
    "again, call update(log, arms, rewards)"
)


class BanditCore(BaseLearner[LinearSpec]):
    kind = "bandit"

    def _build(
        self, arms: int | Iterable[Label], inputs: Features, oracle: Oracle, seed: int | None
    ) -> None:
        self._arms, self._inputs = Catalogue(Vocabulary("arms", arms)), inputs
        self._encoder, self._history, self._bound_checks = Encoder(), History(), BoundChecks()
        BaseLearner.__init__(self, oracle, inputs.spec(len(self._arms.known)), seed)

    def _requests(self, contexts: Any, pulled: Array = None) -> Requests:
        """Given `pulled`, shared features are of those arms alone."""
        if (inputs := self._inputs).encoding is None:
            features = plain_features(inputs, self._arms, contexts, pulled)
            return Requests(inputs, self._arms, contexts, features)
        return Requests(inputs, self._arms, contexts, self._encoder(inputs.encoding, contexts))

    def _explore(
        self, requests: Requests, mask: Mask, epsilon: float, k: int, is_logged: bool = True
    ) -> tuple[Int[np.ndarray, "rows k"], Float[np.ndarray, "rows k"]]:
        """Each row's slate, which ends in −1 if it runs out of arms, and the propensities."""
        epsilon, agent, rng = checks.number("epsilon", epsilon, 0, 1), self._agent, self._rng
        picks, probability = np.empty((len(requests), k), np.intp), np.empty((len(requests), k))
        picks.fill(-1)
        n_arms, before = len(self._arms.known), (rng.bit_generator.state, agent.state)
        try:
            rows: Any
            for rows, offers, allowed in requests.offers(mask, agent.row_entries):
                for position in range(k):
                    if position:
                        rows, offers, allowed = _left(rows, offers, allowed, picks, n_arms)
                    if not len(offers):
                        break
                    preference, propensity = agent.explore(offers, rng)
                    picks[rows, position] = own = preference.choose(allowed, rng, epsilon)
                    if is_logged:
                        evenly = 1 / (n_arms if allowed is None else allowed.sum(axis=1))
                        found = with_epsilon(propensity(allowed, own), evenly, epsilon)
                        probability[rows, position] = found
        except BaseException:  # a call that is refused halfway gives back what it took
            rng.bit_generator.state, agent.state = before
            raise
        return picks, probability

    def _learn_log(self, log: BanditLog, offline: bool, rows: Array = None) -> None:
        """The rows that are new to it: in the order given, or else in that of time."""
        pulled, marks = self._arms.known.positions("the log", log.arms)[log.actions], _marks(log)
        is_known = self._lineage.ids.holds(marks)
        if not log.encoding.is_cost:  # it may be a column of costs that was read as rewards
            live_rewards(self._inputs, pd.Series(log.rewards, name=log.encoding.reward), None)
        if rows is None and (log.times is not None or (log.ids is not None and is_known.any())):
            rows = row_order.in_time(log)
            rows = rows if log.ids is None else rows[~is_known[rows]]
        # Unless both have ids, only the rows themselves can tell.
        is_open = len(log) >= ids.TELLING_ROWS > (0 if log.ids is None else len(self._lineage.ids))
        if (log.ids is None and is_known.any()) or (is_open and self._has_rows_of(log)):
            raise ValueError(REPEAT)
        self._learn(self._requests(log, pulled), pulled, log.rewards, offline, rows)
        self._lineage.ids = self._lineage.ids.including(marks)

    def _has_learned_from(self, log: BanditLog) -> bool:
        is_known = self._lineage.ids.holds(_marks(log))
        return bool(is_known.sum() > len(is_known) / 20) or self._has_rows_of(log, is_whole=True)

    def _has_rows_of(self, log: BanditLog, is_whole: bool = False) -> bool:
        if self._inputs.shared or not self._n_rows:
            return False
        pulled = self._arms.known.places(log.arms)[log.actions]
        batches = self._requests(log).pulls(pulled, log.rewards, self._batches(len(log)))
        return self._history.holds_some_of(batches, is_whole)

    def _learn(
        self, requests: Requests, pulled: Array, rewards: Array, offline: bool, rows: Array = None
    ) -> None:
        """Some of the rows, or all. A level that is new gets a feature first."""
        self._lineage.before_learning(self._totals)
        before, given = (self._agent, self._inputs, self._lineage.snapshots), requests.given
        encoding, n_rows = self._inputs.encoding, len(rewards if rows is None else rows)
        try:
            if encoding is None:
                self._inputs = self._inputs.named_after(given)
            elif not self._encoder.knows_all(encoding, given, requests.features):
                table = given if requests.log is None else given.contexts()
                self._enlarge(self._arms, self._inputs.with_levels_of(table, self.spec))
                requests = self._requests(given)
            if len(rewards) == 1 and rows is None and offline is False and not self._inputs.arms:
                pull = Trajectory(requests.features[:1], pulled, rewards, VALID)
                self._agent.learn_pull(pull)
                self._history.add_pull(pull.observation[0], pulled.item(), rewards.item())
                self._n_rows += 1
                return self._lineage.journal.note(1, [pull], False)
            batches = self._batches(n_rows, is_spread=offline and self._agent.ignores_order)
            batches = batches if rows is None else [rows[part] for part in batches]
            if n_rows:
                self._learn_batches(requests.pulls(pulled, rewards, batches), n_rows, offline)
            return self._lineage.journal.note(
                n_rows, requests.pulls(pulled, rewards, batches), offline
            )
        except BaseException:
            self._agent, self._inputs, self._lineage.snapshots = before
            raise

    def _learn_steps(self, steps: Trajectory, offline: bool) -> None:
        n_rows = len(steps.reward)
        self._learn_batches(map(steps.take, self._batches(n_rows)), n_rows, offline, False)

    def _learn_batches(
        self, batches: Iterable[Trajectory], n_rows: int, offline: bool, is_own: bool = True
    ) -> None:
        history = self._history.copy()

        def noted() -> Iterator[Trajectory]:
            for steps in batches:
                if is_own:
                    history.add(steps)
                yield self._inputs.observed(steps)

        self._agent.learn(noted(), checks.flag("offline", offline))
        self._history, self._n_rows = history, self._n_rows + n_rows

    def _batches(self, n_rows: int, is_spread: bool = False) -> list[Rows]:
        """A model that starts from its first rows does best if each batch is spread over all."""
        # Learning copies the statistics, and may solve them, so a batch should be larger.
        d = self.spec.n_features
        parts = chunks(n_rows, d, max(CHUNK_ENTRIES, max(self.spec.n_models, 16) * d**2))
        return [slice(i, None, len(parts)) for i in range(len(parts))] if is_spread else [*parts]

    def _enlarge(self, arms: Catalogue, inputs: Features) -> None:
        spec = inputs.spec(len(arms.known))
        if (spec.n_arms, spec.n_features) != (self.spec.n_arms, self.spec.n_features):
            self._grow(spec, self.spec.n_features)
        self._arms, self._inputs = arms, inputs

    def _adopt(self, other: Self) -> Adopted:
        known = self._arms.known.including(other._arms.known.labels)
        places, n_known = known.places(other._arms.known.labels), len(self._arms.known)
        inputs, columns, observed = self._inputs.including(other._inputs, places, n_known)
        gone = [label for label in other._arms.retired if known.find(label) >= n_known]
        self._enlarge(Catalogue(known, [*self._arms.retired, *gone]), inputs)
        self._history.join(other._history)
        other._bound_checks.review(other._agent, other._history, other._inputs)
        self._bound_checks.join(other._bound_checks)

        def translate(steps: Trajectory) -> Trajectory:
            features = scattered(steps.observation, [inputs.row_width], columns)
            return steps._replace(observation=features, action=places[steps.action])

        return Adopted(places, observed, translate)

    def _no_steps(self) -> Trajectory:
        return no_rows(self._inputs.row_width)

    def _finds_rows(self, state: object) -> bool:
        like = self._no_steps()
        return self._history.is_shown_by(state, lambda x: self._inputs.observed(widened(x, like)))

    def _settings(self) -> dict[str, Json]:
        self._bound_checks.review(self._agent, self._history, self._inputs)
        arms = {"arms": self._arms.known.labels, "retired": self._arms.retired}
        return arms | self._bound_checks.to_dict() | self._inputs.to_dict()

    def _learned(self) -> dict[str, object]:
        return super()._learned() | {"history": self._history.sketch}

    def _restore(self, learned: dict[str, Json]) -> None:
        super()._restore(learned)
        self._history.sketch = learned["history"]
        self._bound_checks.keep_for(self._n_rows)

    @classmethod
    def _from_settings(
        cls,
        arms: Json,
        oracle: Oracle,
        retired: Json = (),
        doubts: Json = (),
        margins: Json = (0,),
        is_click: Json = False,
        **inputs: Json,
    ) -> Self:
        learner, features = cls.__new__(cls), Features.from_dict(**inputs)
        checks.integer("n_features", features.width, 1, MAX_FEATURES)
        learner._build(arms, features, oracle, None)
        learner._arms = Catalogue(learner._arms.known, retired)
        learner._bound_checks = BoundChecks(doubts, margins, is_click)
        return learner


def _marks(log: BanditLog) -> ids.Hashes:
    if log.ids is not None:
        return ids.of_decisions(log)
    return ids.of_whole(log.rewards, log.actions, *log.numbers.T[:4], *log.codes.T[:4])


def _left(
    rows: Any, offers: np.ndarray, allowed: Mask, picks: Int[np.ndarray, "n k"], n_arms: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Without the arms that each slate has, and without the rows that have none left."""
    rows = np.arange(len(picks))[rows]
    left = np.ones((len(rows), n_arms), bool) if allowed is None else allowed.copy()
    own, position = np.nonzero(picks[rows] >= 0)
    left[own, picks[rows][own, position]] = False
    has_more = left.any(axis=1)
    return rows[has_more], offers[has_more], left[has_more]
