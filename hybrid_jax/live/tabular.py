"""Algorithm 1 for a live MDP with few enough states and actions to count."""

from collections.abc import Iterable
from functools import partial
from typing import Any, Self

import numpy as np
import xarray as xr

from hybrid_jax.choosing.markov import is_stationary
from hybrid_jax.core.layouts import MAX_COUNT
from hybrid_jax.core.oracle import Oracle
from hybrid_jax.core.records import Json
from hybrid_jax.core.trajectory import Trajectory
from hybrid_jax.data.episodic_log import EpisodicLog
from hybrid_jax.data.log import Label
from hybrid_jax.families.tabular.spec import TabularSpec
from hybrid_jax.live import ids
from hybrid_jax.live.base import Adopted, bounds_table, locked
from hybrid_jax.live.bound_checks import with_warnings
from hybrid_jax.live.episodic import EpisodicLearner
from hybrid_jax.live.inputs import real_numbers
from hybrid_jax.live.reward_range import UNKNOWN_SCALE, RewardsSeen, TerminationWatch
from hybrid_jax.live.transitions import (
    NO_STEPS,
    checked_steps,
    given_steps,
    is_loose,
    logged_steps,
    relabelled,
    step_numbers,
    within_limit,
)
from hybrid_jax.live.vocabulary import Labels, Vocabulary
from hybrid_jax.maths.arrays import chunks
from hybrid_jax.maths.choice import Preference
from hybrid_jax.support import checks

MAX_HORIZON = 10_000
BATCH_ROWS = 2**20


class TabularLearner(EpisodicLearner[TabularSpec]):
    """An episodic learner that starts from a log, or from nothing, and keeps learning.

    Methods take one state, and then return one action, or a list of states.

    Args:
        states, actions: Labels, strings or integers. A number n stands for 0 to n − 1.
        horizon: The most steps in an episode. Steps count from 0.
        oracle: Any oracle for a `TabularSpec`, your own included. By default `UCBVI()`.
        seed: For ties and draws. With None, each learner and each copy of one has its own.
        stationary: Whether the environment is the same at every step, so that steps pool their
            counts.
        reward_range: The least and the most that a step can earn. Other rewards are then refused.
            By default it follows the rewards seen.

    >>> learner = TabularLearner(["low", "high"], ["wait", "sell"], horizon=2)
    >>> learner.update(["low"] * 50, ["sell", "wait"] * 25, [1.0, 0.0] * 25, ["low"] * 50)
    >>> learner.recommend("low")
    'sell'
    """

    kind = "episodic"

    def __init__(
        self,
        states: int | Iterable[Label],
        actions: int | Iterable[Label],
        horizon: int,
        oracle: Oracle | None = None,
        *,
        seed: int | None = None,
        stationary: bool = True,
        reward_range: tuple[float, float] | None = None,
    ) -> None:
        self._states, self._actions = Vocabulary("states", states), Vocabulary("actions", actions)
        if reward_range is not None:
            reward_range = checks.interval(
                "reward_range", real_numbers("reward_range", reward_range)
            )
        self._reward_range = reward_range
        spec = TabularSpec(
            len(self._states),
            len(self._actions),
            checks.integer("horizon", horizon, 1, MAX_HORIZON),
            tuple(np.array(reward_range or (0.0, 1.0))),
            stationary=checks.flag("stationary", stationary),
            has_endings=True,
        )
        super().__init__(oracle, within_limit(spec), seed)
        self._plan: Preference | None = None
        self._watch = TerminationWatch()
        self._show(RewardsSeen.blank(spec, self._oracle.is_scale_free))
        self._start()

    @classmethod
    def from_log(
        cls,
        log: EpisodicLog,
        oracle: Oracle | None = None,
        *,
        states: int | Iterable[Label] | None = None,
        actions: int | Iterable[Label] | None = None,
        horizon: int | None = None,
        stationary: bool | None = None,
        **options: Any,
    ) -> Self:
        """A learner with the log as offline data. `options` are the constructor's.

        The states, actions and horizon are by default the log's, and its longest episode. It is
        stationary unless the log's outcomes clearly depend on the step.
        """
        if not isinstance(log, EpisodicLog):
            raise TypeError(f"log must be an EpisodicLog, not a {type(log).__name__}")
        if horizon is None and len(log) > 1 and is_loose(log):
            raise ValueError(
                "the log's rows do not follow on from each other, so it does not show how many "
                "steps to plan for: pass horizon="
            )
        horizon = int(log.steps.max(initial=0)) + 1 if horizon is None else horizon
        horizon = checks.integer("horizon", horizon, 1, MAX_HORIZON)
        if stationary is None:
            stationary = int(log.steps.max(initial=0)) >= horizon or is_stationary(log, horizon)
        learner = cls(
            log.state_labels if states is None else states,
            log.action_labels if actions is None else actions,
            horizon,
            oracle,
            stationary=stationary,
            **options,
        )
        learner._start(lambda: learner.update(log, offline=True))
        return learner

    @property
    def states(self) -> tuple[Label, ...]:
        """The states' labels."""
        return self._states.labels

    @locked
    def act(
        self,
        states: Labels,
        step: object = None,
        available: Labels = None,
        *,
        epsilon: float = 0.0,
        return_probability: bool = False,
    ) -> Labels:
        """The action to try. The oracle plans at step 0, and the episode keeps to that plan.

        Args:
            states: One label, or one for each row.
            step: The steps already taken in this episode: one number, or one for each row.
            available: The eligible actions, for all rows or for each: labels, or a boolean mask.
                Plans still assume that every action will be available later.
            epsilon: The probability of choosing evenly among the available actions instead.
            return_probability: Also return each choice's probability under the current plan.
        """
        epsilon = checks.number("epsilon", epsilon, 0, 1)
        steps, places = self._places(states, step)
        mask = self._actions.mask(available, len(places))
        if self._plan is None or ((steps == 0).any() and not self._agent.is_steady):
            self._plan = self._tied(self._agent.explore(None, self._rng)[0])
        preference, is_one = self._plan.take((steps, places)), self._states.is_one(states)
        return self._tried(preference, mask, epsilon, is_one, return_probability)

    @locked
    def recommend(self, states: Labels, step: object = None, available: Labels = None) -> Labels:
        """The pessimistic action. Where lower bounds tie, as at their floor, estimates decide."""
        steps, places = self._places(states, step)
        mask = self._actions.mask(available, len(places))
        preference = self._tied(self._agent.recommend(None).take((steps, places)))
        return self._safest(preference, mask, self._states.is_one(states))

    @locked
    def bounds(self, states: Labels = None, step: object = 0) -> xr.Dataset:
        """The `estimate`, `lower` and `upper` of the return still to come, over (row, action).

        By default there is a row for every state.
        """
        steps, places = self._places(list(self.states) if states is None else states, step)
        estimate, lower, upper = (x[steps, places] for x in self._agent.bounds(None)[:3])
        estimate = estimate.clip(np.minimum(lower, upper), np.maximum(lower, upper))
        bounds = bounds_table((estimate, lower, upper), "action", self._actions.array)
        bounds.coords["state"] = "row", self._states.array[places]
        is_unscaled = self._n_rows and not (self._reward_range or self._seen.has_scale)
        return with_warnings(bounds, [UNKNOWN_SCALE] if is_unscaled else [])

    @locked
    def update(
        self,
        states: Labels,
        actions: Labels = None,
        rewards: object = None,
        next_states: Labels = None,
        terminated: object = False,
        step: object = None,
        *,
        offline: bool = False,
    ) -> None:
        """Learn from transitions, or from an `EpisodicLog`. A refused batch changes nothing.

        Args:
            terminated: Whether nothing can follow. A time limit is not a termination.
            step: Each transition's step, which only a learner that is not stationary needs.
            offline: Whether the rows belong to the log, which `max_bias` does not fully trust.
        """
        labels, watch, marks = (self._states, self._actions), self._watch, np.zeros(0, np.uint64)
        is_log = isinstance(states, EpisodicLog)
        if is_log:
            given = logged_steps(states, *labels)
        else:
            given = given_steps(*labels, states, actions, rewards, next_states, terminated, step)
        steps = checked_steps(self.spec, self._reward_range, given)
        if not len(steps.reward):
            return
        if is_log:
            marks = ids.of_whole(*steps[:3], steps.next_observation)
        else:  # a log was looked at when it was made
            watch = watch.including(self.spec, steps)
        if self._lineage.ids.holds(marks).any():
            raise ValueError("the learner has already learned from this very log")
        self._lineage.before_learning(self._totals)
        self._learn_steps(steps, checks.flag("offline", offline))
        self._lineage.journal.note(len(steps.reward), [steps], offline)
        self._watch, self._lineage.ids = watch, self._lineage.ids.including(marks)

    @locked
    def add_states(self, states: Label | Iterable[Label]) -> None:
        """Add one label, or several, with no data."""
        self._enlarge(self._states.extended(states), self._actions)

    @locked
    def add_actions(self, actions: Label | Iterable[Label]) -> None:
        """Add one label, or several, with no data."""
        self._enlarge(self._states, self._actions.extended(actions))

    def __repr__(self) -> str:
        return (
            f"TabularLearner({len(self._states):,} states; {len(self._actions):,} actions; "
            f"horizon {self.horizon:,}; {self.n_rows:,} transitions; {self.oracle!r})"
        )

    def _learn_steps(self, steps: Trajectory, offline: bool) -> None:
        if self._n_rows + len(steps.reward) > MAX_COUNT:
            raise ValueError(f"a learner can count at most {MAX_COUNT:,} transitions")
        agent, before = self._agent, self._seen
        self._show(before.including(steps))
        try:
            agent.learn(map(steps.take, chunks(len(steps.reward), 1, BATCH_ROWS)), offline)
        except BaseException:
            self._show(before)
            raise
        self._n_rows += len(steps.reward)
        self._plan = None if agent.is_steady else self._plan

    def _show(self, seen: RewardsSeen) -> None:
        self._seen, self._agent.spec = seen, seen.shown(self.spec, self._reward_range)

    def _tied(self, preference: Preference) -> Preference:
        low, high = self.spec.reward_range
        return preference.rounded((high - low) * self.horizon) if self._seen.follows else preference

    def _enlarge(self, states: Vocabulary, actions: Vocabulary) -> None:
        spec = within_limit(self.spec.replace(n_states=len(states), n_actions=len(actions)))
        self._grow(spec, len(self._states))
        self._states, self._actions, self._plan = states, actions, None
        self._show(self._seen.enlarged(spec))

    def _adopt(self, other: Self) -> Adopted:
        grown = self._states.including(other.states), self._actions.including(other.actions)
        if grown != (self._states, self._actions):
            self._enlarge(*grown)
        states, actions = grown[0].places(other.states), grown[1].places(other.actions)
        self._show(self._seen.joined(other._seen, states, actions))
        self._plan = None
        return Adopted(actions, states, partial(relabelled, states, actions))

    def _no_steps(self) -> Trajectory:
        return NO_STEPS

    def _reseed(self, seed: int | None) -> None:
        super()._reseed(seed)
        self._plan = None

    def _places(self, states: Labels, step: object) -> tuple[np.ndarray, np.ndarray]:
        places = self._states.positions("states", states)
        if step is None and self.spec.stationary:
            step = 0
        return step_numbers(self.spec, step, len(places)), places

    def _settings(self) -> dict[str, Json]:
        return {
            "states": self.states,
            "actions": self.actions,
            "horizon": self.horizon,
            "stationary": self.spec.stationary,
            "reward_range": self._reward_range,
        }

    def _learned(self) -> dict[str, object]:
        shape = (self.horizon, len(self._states), len(self._actions))
        # A steady agent would make the same plan again.
        held = None if self._agent.is_steady else self._plan
        scores, is_stochastic, _ = held or Preference(
            np.zeros(0 if self._agent.is_steady else shape)
        )
        plan = {"is_held": held is not None, "scores": scores, "is_stochastic": is_stochastic}
        seen = {"reward_range": np.array(self.spec.reward_range), "history": self._seen}
        return super()._learned() | seen | {"plan": plan}

    def _restore(self, learned: dict[str, Json]) -> None:
        super()._restore(learned)
        if (plan := learned["plan"])["is_held"]:
            self._plan = Preference(plan["scores"], bool(plan["is_stochastic"]))
        self._show(learned["history"])
