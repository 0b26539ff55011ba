"""The audit's view of an episodic log."""

import dataclasses
from collections.abc import Iterator

import numpy as np
import pandas as pd
from jaxtyping import Float

from hybrid_jax.analysis.fitted import some_rows
from hybrid_jax.audit import limits
from hybrid_jax.audit.findings import CONFIDENCE, HeldOut, Range
from hybrid_jax.audit.measure.coverage import Choices, count, safest, tally, weigh_choices
from hybrid_jax.core.protocols import Trajectory
from hybrid_jax.data.log import EpisodicLog
from hybrid_jax.families.tabular.environments.mdp import TabularMDP
from hybrid_jax.families.tabular.fitted import MDPPosterior, terminal_states
from hybrid_jax.families.tabular.truth import occupancy
from hybrid_jax.live.tabular import TabularLearner
from hybrid_jax.maths.bootstrap import average
from hybrid_jax.maths.choice import best_shares

# With a larger share of episodes cut short, the logged returns understate the logger's value.
MOST_CUT_SHORT = 0.05


class Episodes:
    """An episodic log, the default learner after it, and the models that it leaves possible."""

    episodic, default_online = True, 1_000

    def __init__(
        self, log: EpisodicLog, horizon: int, stationary: bool, random: np.random.Generator
    ) -> None:
        self.log, self.size, self._random = log, log.n_episodes, random
        self.posterior = MDPPosterior(log, horizon, stationary, terminal_states(log))
        # Like a live learner, the forecast's allows for rewards from 0 to 1 until it sees others.
        low, high = self.posterior.spec.reward_range
        self.spec = dataclasses.replace(
            self.posterior.spec, reward_range=(min(low, 0.0), max(high, 1.0))
        )
        visits, self.n_actions = self.posterior.visits, len(log.action_labels)
        self.n_unknowns = int(visits.any(axis=-1).sum()) * self.n_actions
        self.returns = np.bincount(log.episodes, log.rewards)
        self.model_entries = 2 * (visits.size * self.spec.n_states + horizon * visits[0].size)
        self.design_work = self.spec.work
        self.description = (
            f"{count(self.size, 'episode')}, {count(len(log), 'row')}, "
            f"{count(len(log.state_labels), 'state')}, {count(self.n_actions, 'action')}, "
            f"horizon {horizon:,}"
        )

        self._open = np.flatnonzero(~self.posterior.terminal)
        self._labels = np.array(log.state_labels, object)[self._open]
        self._choices = self._ask(self._learn(log))
        self._visits = np.zeros((horizon, self.spec.n_states, self.n_actions))
        np.add.at(self._visits, (log.steps, log.states, log.actions), 1)
        self._arrivals = self._visits[:, self._open].sum(axis=-1)

    def steps(self) -> Iterator[Trajectory]:
        yield self.posterior.steps(self.log)

    def coverage(self) -> tuple[pd.DataFrame, float]:
        choices, undecided = weigh_choices(self._choices, self._arrivals)
        pairs = np.searchsorted(self._open, self.log.states) * self.n_actions + self.log.actions
        index = pd.MultiIndex.from_product(
            [self._labels, np.array(self.log.action_labels, object)], names=["state", "action"]
        )
        return tally(pairs, self.log.rewards, len(index)).join(choices).set_axis(index), undecided

    def policy(self) -> pd.DataFrame:
        """The recommended action in each state, busiest first, at the step where it is busiest."""
        states = np.argsort(-self._arrivals.sum(axis=0), kind="stable")
        steps = self._arrivals.argmax(axis=0)[states]
        table = safest(self._choices.at((steps, states)), self.log.action_labels)
        index = pd.MultiIndex.from_arrays([self._labels[states], steps], names=["state", "step"])
        return table.set_axis(index)

    def hold_out(self, cautions: list[str]) -> HeldOut:
        held = np.isin(self.log.episodes, some_rows(self.size, self.size // 2, self._random))
        learner, log, spec = self._learn(self.log.take(~held)), self.log.take(held), self.spec
        lower, policy = np.zeros((2, spec.horizon, spec.n_states, spec.n_actions))
        lower[:, self._open], _, policy[:, self._open] = self._ask(learner)
        posterior = MDPPosterior(log, spec.horizon, spec.stationary, self.posterior.terminal)
        truth, draws = posterior.central().truth(), []
        for _ in range(limits.n_draws(spec.work)):
            transitions, rewards = posterior.draw_tables(self._random)
            # The held-out first states are themselves a sample.
            start = self._random.dirichlet(posterior.start * log.n_episodes)
            visits = occupancy(truth._replace(transitions=transitions, start=start), policy)
            draws.append((visits * rewards).sum())

        ended = np.bincount(log.episodes, log.terminated) > 0
        last_steps = log.steps[np.bincount(log.episodes).cumsum() - 1]
        if (cut := (~ended & (last_steps < spec.horizon - 1)).mean()) > MOST_CUT_SHORT:
            cautions.append(
                f"{cut:.0%} of the episodes stop before step {spec.horizon:,} without terminating. "
                "The policy is valued over the whole horizon, so it cannot be compared with "
                "their returns. If they did end, name the column that says so."
            )
        extremes = (self.returns.min(), self.returns.max())
        return HeldOut(
            Range.of_draws(draws, CONFIDENCE),
            Range(*average(np.bincount(log.episodes, log.rewards), extremes, CONFIDENCE)[:3]),
            promised=float(posterior.start @ lower[0].max(axis=-1)),
            size=log.n_episodes,
            method="model",
            learner=learner,
            comparable=bool(cut <= MOST_CUT_SHORT),
        )

    def logged_world(self) -> tuple[TabularMDP, Float[np.ndarray, "*stages states actions"]]:
        """The fitted model, and the behavior that takes each action as often as the log did."""
        visits = self.posterior.visits
        visits = np.where(visits.any(axis=-1, keepdims=True), visits, 1)
        table = visits / visits.sum(axis=-1, keepdims=True)
        return self.posterior.central(), table[0] if self.spec.stationary else table

    def pilot(self) -> tuple[TabularMDP, Float[np.ndarray, "horizon states actions"]]:
        """The fitted model, and the log's visits."""
        return self.posterior.central(), self._visits

    def by_cell(
        self, table: Float[np.ndarray, "horizon states actions"]
    ) -> Float[np.ndarray, " pairs"]:
        """Totals in the order of `coverage`."""
        return table[:, self._open].sum(axis=0).ravel()

    def _learn(self, log: EpisodicLog) -> TabularLearner:
        spec = self.spec
        return TabularLearner.from_log(log, horizon=spec.horizon, stationary=spec.stationary)

    def _ask(self, learner: TabularLearner) -> Choices:
        """Its choices at each step, in the states where an episode goes on."""
        steps = np.arange(self.spec.horizon)
        bounds = learner.bounds(np.tile(self._labels, len(steps)), steps.repeat(len(self._labels)))
        lower, upper, estimate = (
            bounds[name].to_numpy().reshape(len(steps), -1, self.n_actions)
            for name in ("lower", "upper", "estimate")
        )
        return Choices(lower, upper, best_shares(estimate, best_shares(lower, None) > 0))
