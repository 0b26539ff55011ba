"""Algorithm 1 for a live contextual bandit."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from jaxtyping import Shaped

from hybrid_jax.choosing.bandits import change_notice, choose_model, default_oracle
from hybrid_jax.core.oracle import Oracle
from hybrid_jax.data.bandit_log import BanditLog
from hybrid_jax.data.encoding import MAX_FEATURES
from hybrid_jax.data.log import Label, Log, as_log
from hybrid_jax.data.series_order import refuse_other_orders
from hybrid_jax.live import record
from hybrid_jax.live.bandit_core import BanditCore
from hybrid_jax.live.base import bounds_table, locked
from hybrid_jax.live.features import Features
from hybrid_jax.live.inputs import live_rewards, one_each
from hybrid_jax.live.tabular import TabularLearner
from hybrid_jax.live.vector import VectorLearner
from hybrid_jax.live.vocabulary import Labels
from hybrid_jax.maths.choice import aside
from hybrid_jax.support import checks
from hybrid_jax.support.warn import warn


class Learner(BanditCore):
    """A contextual bandit that starts from a log, or from nothing, and keeps learning.

    Args:
        arms: The arms' labels, strings or integers. A number n stands for 0 to n − 1.
        n_features: The length of a context.
        oracle: Any oracle for a `LinearSpec`, your own included. By default, posterior sampling
            from a linear model.
        seed: For ties and draws. With None, each learner and each copy of one has its own.
        shared: Whether all arms share one parameter. Contexts are then [rows, arms, n_features].
            Otherwise each arm has its own, and contexts are [rows, n_features].

    >>> import hybrid_jax as hj
    >>> learner = Learner(arms=["a", "b"], n_features=1, oracle=hj.LinUCB(beta=1.0))
    >>> learner.update([[1.0], [1.0]], ["a", "b"], [0.0, 1.0])
    >>> learner.act([[1.0], [-1.0]]).tolist()
    ['b', 'a']
    """

    def __init__(
        self,
        arms: int | Iterable[Label],
        n_features: int,
        oracle: Oracle | None = None,
        *,
        seed: int | None = None,
        shared: bool = False,
    ) -> None:
        n_features = checks.integer("n_features", n_features, 1, MAX_FEATURES)
        inputs = Features(n_features, checks.flag("shared", shared))
        self._build(arms, inputs, default_oracle() if oracle is None else oracle, seed)
        self._start()

    @classmethod
    def from_log(
        cls, log: Log, oracle: Oracle | None = None, *, seed: int | None = None, **options: Any
    ) -> Any:
        """A learner with the log as offline data. It keeps the log's encoding, so it takes
        contexts as the table held them: a data frame, a dict or a list of dicts.

        With no oracle, it has the model that `audit` and `evaluate` choose for this log, and learns
        from the rows since the rewards last changed. An episodic log gives a `TabularLearner`, a
        vector log a `VectorLearner`, and `options` go to their `from_log`.
        """
        if not isinstance(log := as_log(log), BanditLog):
            return cls._kinds()[log.kind].from_log(log, oracle, seed=seed, **options)
        if options:
            raise TypeError(f"from_log takes no {min(options)}= for a bandit log")
        learner, rows = cls.__new__(cls), None
        if oracle is None:
            choice = choose_model(log)
            oracle, rows = choice.oracle, choice.rows
            if len(rows) < len(log):
                warn(f"{change_notice(log, len(rows))}. The learner starts from those rows")
        learner._build(log.arms, Features.of(log), oracle, seed)
        learner._learn_log(log, True, rows)
        learner._start()
        return learner

    @property
    def arms(self) -> tuple[Label, ...]:
        """The labels of the arms that it offers, in the order of `bounds`."""
        return self._arms.active.labels

    @locked
    def act(
        self,
        contexts: object,
        available: Labels = None,
        *,
        epsilon: float = 0.0,
        return_probability: bool = False,
    ) -> Any:
        """An arm for each row: the best under a posterior draw, or the highest upper bound.

        Args:
            contexts: Rows of features, or raw rows if the learner came from a log.
            available: The eligible arms, for all rows or for each: labels, or a boolean mask.
            epsilon: The probability of choosing evenly among the available arms instead.
            return_probability: Also return each choice's probability, to log as its propensity.
        """
        requests = self._requests(contexts)
        picks, probability = self._explore(
            requests, requests.mask(available), epsilon, 1, return_probability
        )
        arms = self._arms.known.array[picks[:, 0]]
        return (arms, probability[:, 0]) if return_probability else arms

    @locked
    def decide(
        self, contexts: object, available: Labels = None, k: int = 1, *, epsilon: float = 0.1
    ) -> pd.DataFrame:
        """`act`, with a record of each decision that `read_log` reads back.

        The columns are id, time, the context's, available, position, action and propensity.

        Args:
            contexts, available: As for `act`.
            k: The size of each row's slate. It is k decisions, each among the arms that are left.
            epsilon: The probability of choosing evenly, so that the log can judge other policies.
        """
        requests, labels = self._requests(contexts), self._arms.known.array
        mask, k = requests.mask(available), min(checks.integer("k", k, 1), len(self.arms))
        table = record.context_table(requests, mask, k)
        offered = np.broadcast_to(True if mask is None else mask, (len(requests), len(labels)))
        return record.decisions(table, labels, offered, *self._explore(requests, mask, epsilon, k))

    @locked
    def recommend(self, contexts: object, available: Labels = None) -> Shaped[np.ndarray, " rows"]:
        """The pessimistic arm for each row. Asking changes nothing in the learner."""
        requests, agent, rng = self._requests(contexts), self._agent, aside(self._rng)
        picks = np.empty(len(requests), np.intp)
        for rows, offers, allowed in requests.offers(requests.mask(available), agent.row_entries):
            picks[rows] = agent.recommend(offers).choose(allowed, rng)
        return self._arms.known.array[picks]

    @locked
    def bounds(self, contexts: object) -> xr.Dataset:
        """The `estimate` of each mean reward, with its `lower` and `upper`, over (row, arm).

        They widen if the model misses a pattern. That is listed in `attrs["doubts"]`, as is any
        limit of the data that it warns of.
        """
        requests, agent, arms = self._requests(contexts), self._agent, self._arms
        table = np.empty((3, len(requests), len(arms.known)))
        for rows, offers, _ in requests.offers(arms.mask(None, len(requests)), agent.row_entries):
            table[:, rows] = agent.bounds(offers)[:3]
        self._bound_checks.review(agent, self._history, self._inputs)
        self._bound_checks.widen(agent, table)
        bounds = bounds_table(list(table[..., arms.places]), "arm", arms.active.array)
        return self._bound_checks.attached(agent, bounds)

    @locked
    def has_learned_from(self, log: BanditLog) -> bool:
        """Whether many of a log's rows are among those that it has learned from.

        Its own choices look better on such rows than they are.
        """
        return self._has_learned_from(log)

    @locked
    def update(
        self,
        contexts: object,
        arms: Labels = None,
        rewards: object = None,
        *,
        costs: object = None,
        offline: bool = False,
    ) -> None:
        """Learn from rows, in any number and at any delay. A refused batch changes nothing.

        Args:
            contexts: As for `act`. With shared features, the pulled arm's [rows, n_features] will
                do. A `BanditLog` brings its own arms and rewards. Its ids that were learned before
                are skipped, and with no ids a repeat is refused.
            arms: The label of the arm that was pulled in each row.
            rewards: The reward of each pull.
            costs: In place of rewards. A reward is minus its cost.
            offline: Whether the rows belong to the log, which `max_bias` does not fully trust.
        """
        if arms is rewards is costs is None and isinstance(contexts, BanditLog):
            return self._learn_log(contexts, offline)
        if arms is None or (rewards is None) == (costs is None):
            raise TypeError("update needs contexts, arms and rewards, or else a BanditLog alone")
        pulled = self._arms.known.positions("arms", arms)
        if len(pulled) > 1:
            refuse_other_orders(contexts=contexts, arms=arms, rewards=rewards, costs=costs)
        requests = self._requests(contexts, pulled)
        one_each("arms", pulled, len(requests))
        rewards = one_each("rewards", live_rewards(self._inputs, rewards, costs), len(requests))
        return self._learn(requests, pulled, rewards, offline)

    @locked
    def add_arms(self, arms: Label | Iterable[Label]) -> None:
        """Add one label, or several, after the others. A new disjoint arm starts with no data.

        If the arms have features, give a data frame indexed by the labels, or a dict of dicts.
        A new arm starts from what similar ones have taught, and a known one takes the new features.
        A removed arm comes back with all that was learned of it.
        """
        labels, values = self._inputs.described_arms(arms)
        larger = self._arms.offering(labels, may_repeat=values.shape[1] > 1)
        places = larger.known.positions("arms", labels if len(values) else [])
        self._enlarge(larger, self._inputs.with_arms(places, values))

    @locked
    def remove_arms(self, arms: Label | Iterable[Label]) -> None:
        """Stop offering one arm, or several. Their late rewards can still be learned."""
        self._arms = self._arms.without(arms)

    @classmethod
    def _kinds(cls) -> dict[str, Any]:
        return {each.kind: each for each in (cls, TabularLearner, VectorLearner)}

    def __repr__(self) -> str:
        spec = self.spec
        return (
            f"Learner({len(self.arms):,} arms; {spec.n_features:,} features, "
            f"{'disjoint' if spec.disjoint else 'shared'}; {self.n_rows:,} rows; {self._oracle!r})"
        )
