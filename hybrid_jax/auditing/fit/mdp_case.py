"""An episodic log, fitted by a tabular model."""

from functools import partial

import numpy as np
import pandas as pd
from jaxtyping import Float, Int

from hybrid_jax.auditing import limits
from hybrid_jax.auditing.findings import CONFIDENCE, ChosenModel, HeldOut, Range
from hybrid_jax.auditing.fit import simulated_mdps
from hybrid_jax.auditing.fit.case import AuditSettings, Case, Diagnosis, RatedActions, Tally
from hybrid_jax.auditing.phrases import count
from hybrid_jax.auditing.read import OTHER_STATES, trim_episodes
from hybrid_jax.choosing import markov
from hybrid_jax.data.episodic_log import EpisodicLog
from hybrid_jax.data.log import some_rows
from hybrid_jax.families.tabular.environments.mdp import TabularMDP
from hybrid_jax.families.tabular.posterior import MDPPosterior, terminal_states
from hybrid_jax.families.tabular.spec import TabularSpec
from hybrid_jax.live.tabular import TabularLearner
from hybrid_jax.maths.planning import occupancy
from hybrid_jax.support.warn import collected

# With a larger fraction of episodes cut short, the logged returns understate the logger's value.
MOST_CUT_SHORT = 0.05
MOST_MERGED = 0.05  # of the rows, in states that the audit had no room for
MERGED = "states were merged to fit the audit, so it is not the policy that a learner would serve"
UNKNOWN_SCALE = (
    "The bounds have to assume how far another reward could be from these. For a learner that "
    "knows, pass reward_range=(low, high) to TabularLearner."
)
REMEDIES = {
    markov.STEP: (
        "Keep the steps apart with --no-stationary (stationary=False), and check that a time "
        "limit is not logged as a termination."
    ),
    markov.PREVIOUS_STATE: "The state leaves out something that matters: add that to it.",
}


class EpisodesCase(Case):
    episodic, default_online = True, 1_000

    log: EpisodicLog
    spec: TabularSpec
    posterior: MDPPosterior

    def __init__(self, log: EpisodicLog, request: AuditSettings) -> None:
        _, horizon, given, random, notes = request
        stationary = markov.is_stationary(log, horizon) if given is None else given
        if given is None and not stationary:
            notes.append("Outcomes depend on the step, so each step has a model of its own.")
        n_states = len(log.state_labels)
        log, horizon = trim_episodes(log, horizon, stationary, random, notes)
        last = len(log.state_labels) - 1
        self._is_merged = last + 1 < n_states and (log.states == last).mean() > MOST_MERGED
        self.posterior = MDPPosterior(log, horizon, stationary, terminal_states(log))
        super().__init__(log, self.posterior.spec, request)
        visits, self.actions = self.posterior.visits, log.action_labels
        self.n_unknowns = int(visits.any(axis=-1).sum()) * self.spec.n_actions
        self.returns = np.bincount(log.episodes, log.rewards)
        self.design_work, self.model = self.spec.work, ChosenModel("tabular", self.oracle, {})
        self.description = (
            f"{count(self.size, 'episode')}, {count(len(log), 'row')}, "
            f"{count(len(log.state_labels), 'state')}, {count(self.spec.n_actions, 'action')}, "
            f"horizon {horizon:,}"
        )

        self._open = np.flatnonzero(~self.posterior.terminal)
        learner, self._ratings = self._learn(log)
        # The forecast's learner allows for the rewards that a live one would.
        self.spec = self.spec.replace(reward_range=learner.spec.reward_range)
        self._visits = np.zeros((horizon, self.spec.n_states, self.spec.n_actions))
        np.add.at(self._visits, (log.steps, log.states, log.actions), 1)
        self._arrivals = self._visits[:, self._open].sum(axis=-1)

        # A state that few rows have may be somebody's own, so such states are shown as one.
        rows, reached = (np.bincount(x, minlength=last + 1) for x in (log.states, log.next_states))
        is_rare = (rows < limits.FEWEST_SHOWN) & (rows + reached > 0)
        labels = np.where(
            is_rare, OTHER_STATES, pd.Index(log.state_labels, object, tupleize_cols=False)
        )
        self._shown, self._labels = pd.factorize(labels[self._open])
        self._cells = (self._shown[:, None] * len(self.actions) + range(len(self.actions))).ravel()

    def cells(self) -> Tally:
        pairs = np.searchsorted(self._open, self.log.states) * len(self.actions) + self.log.actions
        labels = pd.MultiIndex.from_product(
            [self._labels, np.array(self.actions, object)], names=["state", "action"]
        )
        return Tally(labels, self._cells[pairs], self._cells, self._ratings, self._arrivals)

    def groups(self) -> tuple[pd.Index, RatedActions]:
        """Each state, busiest first, at the step where it is busiest."""
        members = np.arange(len(self._labels))[:, None] == self._shown
        arrivals = members @ self._arrivals.T
        order, steps = np.argsort(-arrivals.sum(axis=1), kind="stable"), arrivals.argmax(axis=1)
        index = pd.MultiIndex.from_arrays([self._labels, steps], names=["state", "step"])
        ratings = self._ratings.at((steps[self._shown], np.arange(len(self._shown))))
        return index[order], ratings.averaged(members).at(order)

    def seconds(self) -> tuple[float, float]:
        spec, pairs = self.spec, self.spec.n_states * self.spec.n_actions
        entries = pairs * (spec.n_stages * spec.n_states + spec.horizon)
        return limits.mdp_seconds(entries, self.oracle.step_work(spec))

    def regrets(
        self,
        trials: int,
        checkpoints: Int[np.ndarray, " k"],
        random: np.random.Generator,
        progress: bool | None,
    ) -> Float[np.ndarray, "starts trials k"]:
        # Trials pick their models independently, so spare ones make repeats rarer.
        models: list = [self.posterior.draw(random) for _ in range(2 * trials)]
        given = models, self.oracle, self.spec, self.posterior.steps(self.log), checkpoints
        seed = int(random.integers(2**32))
        return simulated_mdps.regrets(*given, trials=trials, seed=seed, progress=progress)

    def hold_out(self, cautions: list[str]) -> HeldOut:
        held = np.isin(self.log.episodes, some_rows(self.size, self.size // 2, self._random))
        with collected():  # the learner of the whole log has said it all
            learner, ratings = self._learn(self.log.take(~held))
        log, spec = self.log.take(held), self.spec
        lower, policy = np.zeros((2, spec.horizon, spec.n_states, spec.n_actions))
        lower[:, self._open], _, policy[:, self._open] = ratings
        posterior = MDPPosterior(log, spec.horizon, spec.stationary, self.posterior.terminal)
        draws = []
        for _ in range(limits.n_draws(spec.work)):
            transitions, rewards = posterior.draw_tables(self._random)
            # The held-out first states are themselves a sample.
            start = self._random.dirichlet(posterior.start * log.n_episodes)
            visits = occupancy(transitions, start, policy)
            draws.append((visits * rewards).sum())

        ended = np.bincount(log.episodes, log.terminated) > 0
        last_steps = log.steps[np.bincount(log.episodes).cumsum() - 1]
        if (cut := (~ended & (last_steps < spec.horizon - 1)).mean()) > MOST_CUT_SHORT:
            cautions.append(
                f"{cut:.0%} of the episodes stop before step {spec.horizon:,} without terminating. "
                "The policy is valued over the whole horizon, so it cannot be compared with "
                "their returns. If they did end, mark their last steps as terminated."
            )
        returns, lower = np.bincount(log.episodes, log.rewards), lower.clip(*self.possible)
        return HeldOut(
            Range.of_draws(draws, CONFIDENCE),
            self._mean_return(returns),
            promised=float(posterior.start @ np.vecdot(policy, np.where(policy > 0, lower, 0))[0]),
            size=log.n_episodes,
            method="model",
            learner=learner,
            comparable=bool(cut <= MOST_CUT_SHORT),
            warnings=(MERGED,) if self._is_merged else (),
        )

    def diagnosis(self) -> Diagnosis:
        log, most = self.log, max(self.size * limits.TESTED_ROWS / len(self.log), 1)
        if self.size > most:
            log = log.take(np.isin(log.episodes, some_rows(self.size, most, self._random)))
        found = markov.dependences(self.spec, self.posterior.steps(log), log.episodes)
        if markov.STEP in found:
            # The previous state gives the step away, and so fails with it.
            found = {markov.STEP: found[markov.STEP]}
        misfit = tuple(
            f"The {' and the '.join(outcomes)} depend{'s' * (len(outcomes) == 1)} on the {cause}, "
            f"which the model ignores, so its bounds and forecast may be far out. {REMEDIES[cause]}"
            for cause, outcomes in found.items()
        )
        is_constant = np.ptp(self.returns) == np.ptp(log.rewards) == 0
        return Diagnosis(misfit, (UNKNOWN_SCALE,) if is_constant else (), ())

    def logged_environment(self) -> tuple[TabularMDP, Float[np.ndarray, "*stages states actions"]]:
        """The behavior takes each action as often as the log did."""
        visits = self.posterior.visits
        visits = np.where(visits.any(axis=-1, keepdims=True), visits, 1)
        table = visits / visits.sum(axis=-1, keepdims=True)
        return self.posterior.central(), table[0] if self.spec.stationary else table

    def pilot(self) -> tuple[TabularMDP, Float[np.ndarray, "horizon states actions"]]:
        return self.posterior.central(), self._visits

    def by_cell(
        self, table: Float[np.ndarray, "horizon states actions"]
    ) -> Float[np.ndarray, " pairs"]:
        return np.bincount(self._cells, table[:, self._open].sum(axis=0).ravel())

    def _learn(self, log: EpisodicLog) -> tuple[TabularLearner, RatedActions]:
        """A learner, and its ratings at each step of the states in which an episode goes on."""
        spec = self.spec
        learn = partial(
            TabularLearner.from_log,
            log,
            horizon=spec.horizon,
            stationary=spec.stationary,
            seed=self._seed,
        )
        learner = learn(self.oracle)
        bounds = (learner if self.has_bounds else learn()).agent.bounds(None)
        preference, span = learner.agent.recommend(None), np.ptp(learner.spec.reward_range)
        if self.oracle.is_scale_free:  # as the learner does, lest rounding break ties
            preference = preference.rounded(span * spec.horizon)
        ratings = RatedActions(bounds.lower, bounds.upper, preference.probabilities())
        return learner, ratings.at(np.s_[:, self._open])
