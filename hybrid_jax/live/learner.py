"""Algorithm 1 for a live contextual bandit."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, Self

import numpy as np
import xarray as xr
from jaxtyping import Shaped

from hybrid_jax.core import checks
from hybrid_jax.core.compiled_agent import make_agent
from hybrid_jax.core.files import StrPath
from hybrid_jax.core.logs import Label, Log, as_log
from hybrid_jax.core.oracle import Oracle
from hybrid_jax.core.records import Json
from hybrid_jax.core.trajectory import Trajectory
from hybrid_jax.data.encoding import MAX_FEATURES
from hybrid_jax.data.log import BanditLog
from hybrid_jax.data.series_order import refuse_other_orders
from hybrid_jax.families.linear.spec import LinearSpec
from hybrid_jax.live import storage
from hybrid_jax.live.base import BaseLearner, locked
from hybrid_jax.live.doubts import Doubts, with_doubts
from hybrid_jax.live.features import Features
from hybrid_jax.live.history import History, no_rows
from hybrid_jax.live.inputs import (
    Encoder,
    Sliced,
    one_each,
    plain_features,
    read_rewards,
)
from hybrid_jax.live.tabular import TabularLearner
from hybrid_jax.live.vocabulary import Labels, Vocabulary
from hybrid_jax.maths.arrays import CHUNK_ENTRIES, Array, chunks
from hybrid_jax.maths.choice import aside, with_epsilon

VALID = np.ones(1, bool)


class Learner(BaseLearner[LinearSpec]):
    """A contextual bandit that starts from a log, or from nothing, and keeps learning.

    Args:
        arms: The arms' labels, strings or integers. A number n stands for 0 to n − 1.
        n_features: The length of a context.
        oracle: Any oracle for a `LinearSpec`, your own included. By default `LinUCB()`.
        seed: For ties and posterior draws.
        shared: Whether all arms share one parameter. Contexts are then [rows, arms, n_features].
            Otherwise each arm has its own, and contexts are [rows, n_features].

    >>> import hybrid_jax as hj
    >>> learner = Learner(arms=["a", "b"], n_features=1, oracle=hj.LinUCB(beta=1.0))
    >>> learner.update([[1.0], [1.0]], ["a", "b"], [0.0, 1.0])
    >>> learner.act([[1.0], [-1.0]]).tolist()
    ['b', 'a']
    """

    kind = "bandit"

    def __init__(
        self,
        arms: int | Iterable[Label],
        n_features: int,
        oracle: Oracle | None = None,
        *,
        seed: int = 0,
        shared: bool = False,
    ) -> None:
        self._arms = Vocabulary("arms", arms)
        self._encoder, self._history, self._doubts = Encoder(), History(), Doubts()
        n_features = checks.integer("n_features", n_features, 1, MAX_FEATURES)
        self._inputs = Features(n_features, checks.flag("shared", shared))
        super().__init__(oracle, self._inputs.spec(len(self._arms)), seed)
        self._start()

    @classmethod
    def from_log(
        cls, log: Log, oracle: Oracle | None = None, *, seed: int = 0, **options: Any
    ) -> Any:
        """A learner with the log as offline data. It keeps the log's encoding, so it takes
        contexts as the table held them: a data frame, a dict or a list of dicts. Each arm has its
        own parameter, unless the log has arm features.

        An episodic log gives a `TabularLearner`, and `options` go to its `from_log`.
        """
        builders = {cls.kind: cls._from_decisions, TabularLearner.kind: TabularLearner.from_log}
        return builders[as_log(log).kind](log, oracle, seed=seed, **options)  # type: ignore[operator]

    @classmethod
    def _from_decisions(cls, log: BanditLog, oracle: Oracle, seed: int, **options: object) -> Self:
        if options:
            raise TypeError(f"from_log takes no {min(options)}= for a bandit log")
        inputs = Features(log.n_features, False, log.encoding, log.arm_features)
        learner = cls._with_inputs(log.arms, inputs, oracle, seed)
        learner._start(lambda: learner.update(log, offline=True))
        return learner

    @property
    def arms(self) -> tuple[Label, ...]:
        """The arms' labels, in the order of `bounds`."""
        return self._arms.labels

    @locked
    def act(
        self,
        contexts: object,
        available: Labels = None,
        *,
        epsilon: float = 0.0,
        return_probability: bool = False,
    ) -> Any:
        """An arm for each row: what the oracle explores with, such as the highest upper bound.

        Args:
            contexts: Rows of features, or raw rows if the learner came from a log.
            available: The eligible arms, for all rows or for each: labels, or a boolean mask.
            epsilon: The probability of choosing evenly among the available arms instead.
            return_probability: Also return each choice's probability, to log as its propensity.
        """
        epsilon = checks.number("epsilon", epsilon, 0, 1)
        features = self._features(contexts)
        mask = self._arms.mask(available, len(features))
        picks, probability = np.empty(len(features), np.intp), np.empty(len(features))
        agent, rng = self._agent, self._rng
        before = rng.bit_generator.state, agent.state
        try:
            for rows in self._chunks(features):
                allowed = None if mask is None else mask[rows]
                preference, propensity = agent.explore(self._inputs.offers(features[rows]), rng)
                picks[rows] = preference.choose(allowed, rng, epsilon)
                if return_probability:
                    evenly = 1 / (len(self._arms) if allowed is None else allowed.sum(axis=1))
                    own = propensity(allowed, picks[rows])
                    probability[rows] = with_epsilon(own, evenly, epsilon)
        except BaseException:  # a call that is refused halfway gives back what it took
            rng.bit_generator.state, agent.state = before
            raise
        arms = self._arms.array[picks]
        return (arms, probability) if return_probability else arms

    @locked
    def recommend(self, contexts: object, available: Labels = None) -> Shaped[np.ndarray, " rows"]:
        """The pessimistic arm for each row. Asking changes nothing in the learner."""
        features, rng = self._features(contexts), aside(self._rng)
        mask, picks = self._arms.mask(available, len(features)), np.empty(len(features), np.intp)
        for rows in self._chunks(features):
            preference = self._agent.recommend(self._inputs.offers(features[rows]))
            picks[rows] = preference.choose(None if mask is None else mask[rows], rng)
        return self._arms.array[picks]

    @locked
    def bounds(self, contexts: object) -> xr.Dataset:
        """The `estimate` of each mean reward, with its `lower` and `upper`, over (row, arm).

        It warns of any sign that the bounds will not cover, and lists those in `attrs["doubts"]`.
        """
        features, names = self._features(contexts), ("estimate", "lower", "upper")
        table = np.empty((len(names), len(features), len(self._arms)))
        for rows in self._chunks(features):
            table[:, rows] = self._agent.bounds(self._inputs.offers(features[rows]))[:3]
        variables = {name: (("row", "arm"), part) for name, part in zip(names, table, strict=True)}
        coords = {"row": range(len(features)), "arm": self._arms.array.copy()}
        return with_doubts(
            xr.Dataset(variables, coords), self._doubts.all(self, self._history, self._inputs)
        )

    @locked
    def has_learned_from(self, log: BanditLog) -> bool:
        """Whether a fair fraction of a log's rows are among those that it has learned from.

        Its own choices look better on such rows than they are.
        """
        known = np.array([self._arms.find(arm) for arm in log.arms])
        if self._inputs.shared or not self._n_rows:
            return False
        batches = self._batches(self._features(log), known[log.actions], log.rewards)
        return self._history.holds_some_of(batches)

    @locked
    def update(
        self,
        contexts: object,
        arms: Labels = None,
        rewards: object = None,
        *,
        offline: bool = False,
    ) -> None:
        """Learn from rows, in any number and at any delay. A refused batch changes nothing.

        Args:
            contexts: As for `act`. With shared features, the pulled arm's [rows, n_features] will
                do. A `BanditLog` brings its own arms and rewards.
            arms: The label of the arm that was pulled in each row.
            rewards: The reward of each pull.
            offline: Whether the rows belong to the log, which `max_bias` does not fully trust.
        """
        if arms is None and rewards is None and isinstance(contexts, BanditLog):
            pulled = self._arms.positions("the log", contexts.arms)[contexts.actions]
            rewards = contexts.rewards
        elif arms is None or rewards is None:
            raise TypeError("update needs contexts, arms and rewards, or else a BanditLog alone")
        else:
            pulled = self._arms.positions("arms", arms)
            if len(pulled) > 1:
                refuse_other_orders(contexts=contexts, arms=arms, rewards=rewards)
        features = self._features(contexts, pulled)
        one_each("arms", pulled, len(features))
        inputs, agent = self._inputs, self._agent
        rewards = one_each("rewards", read_rewards(rewards, inputs.encoding), len(features))
        if inputs.encoding is None or self._encoder.knows_all(inputs.encoding, contexts, features):
            return self._learn(features, pulled, rewards, offline)
        try:
            rows = contexts.contexts() if isinstance(contexts, BanditLog) else contexts
            self._enlarge(self._arms, inputs.with_levels_of(rows, self.spec))
            self._learn(self._features(contexts), pulled, rewards, offline)
        except BaseException:
            self._agent, self._inputs = agent, inputs
            raise

    @locked
    def add_arms(self, arms: Label | Iterable[Label]) -> None:
        """Add one label, or several, after the others. A new disjoint arm starts with no data.

        If the arms have features, give a data frame indexed by the labels, or a dict of dicts.
        Such an arm starts from what similar ones have taught.
        """
        labels, values = self._inputs.described_arms(arms)
        self._enlarge(self._arms.extended(labels), self._inputs.with_arms(values))

    @classmethod
    def load(cls, path: StrPath, oracle: Oracle | None = None, *, seed: int | None = None) -> Any:
        """Read a saved `Learner` or `TabularLearner`.

        Args:
            path: A file from `save`.
            oracle: The oracle, if it is one of your own. Loading never imports code.
            seed: A new one, so that several workers do not all explore alike.
        """
        builders = {cls.kind: cls._from_settings, TabularLearner.kind: TabularLearner}
        return storage.load(path, builders, oracle, seed)  # type: ignore[arg-type]

    def __repr__(self) -> str:
        spec = self.spec
        return (
            f"Learner({spec.n_arms:,} arms; {spec.n_features:,} features, "
            f"{'disjoint' if spec.disjoint else 'shared'}; {self.n_rows:,} rows; {self._oracle!r})"
        )

    def _learn(self, features: Array, pulled: Array, rewards: Array, offline: bool) -> None:
        if len(rewards) == 1 and offline is False and self._inputs.arms is None:
            self._agent.learn_pull(pull := Trajectory(features[:1], pulled, rewards, VALID))
            self._history.add_pull(pull.observation[0], pulled.item(), rewards.item())
            self._n_rows += 1
        elif len(rewards):
            self._learn_batches(self._batches(features, pulled, rewards), len(rewards), offline)
        self._journal.note(len(rewards), self._batches(features, pulled, rewards), offline)

    def _learn_steps(self, steps: Trajectory, offline: bool) -> None:
        self._learn_batches(self._batches(*steps[:3]), len(steps.reward), offline)

    def _learn_batches(self, batches: Iterable[Trajectory], n_rows: int, offline: bool) -> None:
        history = self._history.copy()

        def noted() -> Iterator[Trajectory]:
            for steps in batches:
                history.add(steps)
                yield self._inputs.observed(steps)

        self._agent.learn(noted(), checks.flag("offline", offline))
        self._history, self._n_rows = history, self._n_rows + n_rows

    def _enlarge(self, arms: Vocabulary, inputs: Features) -> None:
        if (len(arms), inputs.width) != (len(self._arms), self._inputs.width):
            self._agent = self._agent.enlarged(inputs.spec(len(arms)))
            self._arms, self._inputs = arms, inputs

    def _adopt(self, other: Self) -> Callable[[Trajectory], Trajectory]:
        arms = self._arms.including(other.arms)
        numbers = arms.places(other.arms)
        inputs, columns = self._inputs.including(other._inputs, numbers >= len(self._arms))
        self._enlarge(arms, inputs)

        def translate(steps: Trajectory) -> Trajectory:
            features = np.zeros((len(steps.reward), inputs.width))
            features[:, columns] = steps.observation
            return steps._replace(observation=features, action=numbers[steps.action])

        return translate

    def _no_steps(self) -> Trajectory:
        return no_rows(self._inputs.width)

    def _features(self, contexts: Any, pulled: Array = None) -> np.ndarray | Sliced:
        """Rows of features that can be sliced. Given `pulled`, of those arms alone."""
        if self._inputs.encoding is not None:
            return self._encoder(self._inputs.encoding, contexts)
        return plain_features(self._agent.spec, contexts, pulled)

    def _batches(self, features: Array, pulled: Array, rewards: Array) -> Iterable[Trajectory]:
        # Learning copies the statistics, so a batch should be no smaller than they are.
        d = self.spec.n_features
        for rows in chunks(len(rewards), d, max(CHUNK_ENTRIES, self.spec.n_models * d**2)):
            yield Trajectory.pulls(features[rows], pulled[rows], rewards[rows])

    def _chunks(self, features: np.ndarray | Sliced) -> Iterable[slice]:
        return chunks(len(features), self._agent.row_entries)

    def _settings(self) -> dict[str, Json]:
        doubts = self._doubts.of_rows(self, self._history, self._inputs)
        return {"arms": self.arms, "doubts": doubts} | self._inputs.to_dict()

    def _learned(self) -> dict[str, object]:
        return super()._learned() | {"history": self._history.sketch}

    def _restore(self, learned: dict[str, Json]) -> None:
        super()._restore(learned)
        self._history.sketch = learned["history"]
        self._doubts.keep_for(self._n_rows)

    @classmethod
    def _from_settings(cls, arms: Json, oracle: Oracle, doubts: Json = (), **inputs: Json) -> Self:
        learner = cls._with_inputs(arms, Features.from_dict(**inputs), oracle, 0)
        learner._doubts = Doubts(doubts)
        return learner

    @classmethod
    def _with_inputs(cls, arms: Labels, inputs: Features, oracle: Oracle, seed: int) -> Self:
        shared = inputs.shared or inputs.arms is not None
        learner = cls(arms, inputs.width, oracle, seed=seed, shared=shared)
        if inputs.arms is not None:
            learner._agent = make_agent(learner.oracle, inputs.spec(len(arms)))
        learner._inputs = inputs
        return learner
