"""What an episodic log says about the world: a posterior over tabular MDPs."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from hybrid_jax.environments.tabular import TabularMDP
from hybrid_jax.logs.log import EpisodicLog
from hybrid_jax.models import counts
from hybrid_jax.protocols import Trajectory
from hybrid_jax.specs import TabularSpec

MAX_ENTRIES = 20_000_000  # stages × states² × actions
MAX_WORK = 2_000_000_000  # horizon × states² × actions


class Tables(NamedTuple):
    transitions: Float[np.ndarray, "stages states actions states"]
    rewards: Float[np.ndarray, "stages states actions"]


class MDPPosterior:
    """Models of an episodic log. The prior on each state and action is worth one visit.

    That visit leads to every state alike and pays like a typical pair of the log. `terminal` is
    the result of `terminal_states`, for this log or for one that it is a part of.
    """

    def __init__(
        self, log: EpisodicLog, horizon: int, stationary: bool, terminal: Bool[np.ndarray, " S"]
    ) -> None:
        n_states, n_actions = len(terminal), len(log.action_labels)
        self.terminal = terminal
        self.spec = spec = TabularSpec(
            n_states,
            n_actions,
            horizon,
            reward_range=(float(log.rewards.min()), float(log.rewards.max())),
            stationary=stationary,
            has_endings=bool(terminal.any()),
        )
        pairs = n_states**2 * n_actions
        if spec.n_stages * pairs > MAX_ENTRIES or horizon * pairs > MAX_WORK:
            raise ValueError(
                f"log has {n_states:,} states, {n_actions:,} actions and a horizon of {horizon:,}. "
                f"A model holds at most {MAX_ENTRIES:,} transition probabilities, and horizon × "
                f"states² × actions is limited to {MAX_WORK:,}: group the states"
            )
        firsts = log.states[np.flatnonzero(np.diff(log.episodes, prepend=-1))]
        self.start = np.bincount(firsts, minlength=n_states) / len(firsts)

        self._offset = float(log.rewards.mean())  # lest the squares cancel
        steps = self.steps(log)
        steps = steps._replace(
            reward=log.rewards - self._offset, terminated=np.zeros(len(log), bool)
        )
        seen = counts.absorb(spec, counts.empty(spec, np), steps)
        self.visits: Int[np.ndarray, "stages states actions"] = counts.by_state(spec, seen.visits)
        self._moves = np.moveaxis(counts.by_state(spec, seen.moves), 1, -1)
        sums, squares = counts.by_state(spec, seen.rewards.value.swapaxes(0, 1))
        tried = self.visits > 0
        self._means = sums / np.maximum(self.visits, 1)
        self._squares = np.maximum(squares - sums * self._means, 0)
        self._noise = self._squares.sum() / max(self.visits.sum() - tried.sum(), 1)
        self._typical, self._spread = self._means[tried].mean(), self._means[tried].var()

    def steps(self, log: EpisodicLog) -> Trajectory:
        """A log in the model's states, without the steps past the horizon."""
        following = log.next_states
        if len(self.terminal) > len(log.state_labels):
            following = np.where(log.terminated, len(log.state_labels), following)
        within = log.steps < self.spec.horizon
        stage = np.where(within, log.steps, 0)
        return Trajectory(
            log.states, log.actions, log.rewards, within, stage, following, log.terminated
        )

    def central(self) -> TabularMDP:
        """The empirical model, with the prior's mean wherever the log is silent."""
        tried = self.visits > 0
        rewards = np.where(tried, self._means, self._typical)
        return self._model(self._tables(np.where(tried[..., None], self._moves, 1.0), rewards))

    def draw(self, random: np.random.Generator) -> TabularMDP:
        return self._model(self.draw_tables(random))

    def draw_tables(self, random: np.random.Generator) -> Tables:
        """Dirichlet transitions and normal mean rewards."""
        weights = random.standard_gamma(self._moves + 1 / self.spec.n_states)
        # A pair's mean is pulled towards the typical one only as far as its rewards are noisy.
        n = np.maximum(self.visits, 1)
        error = (self._squares + self._noise + self._spread / n) / n**2
        trust = (self.visits > 0) * self._spread / np.maximum(self._spread + error, 1e-300)
        mean = self._typical + trust * (self._means - self._typical)
        deviation = np.sqrt((1 - trust) * self._spread)
        return self._tables(weights + 1e-300, random.normal(mean, deviation))

    def _tables(self, weights: np.ndarray, rewards: np.ndarray) -> Tables:
        transitions = weights / weights.sum(axis=-1, keepdims=True)
        rewards = np.clip(rewards + self._offset, *self.spec.reward_range)
        ended = np.flatnonzero(self.terminal)
        transitions[:, ended], rewards[:, ended] = 0, 0
        transitions[:, ended, :, ended] = 1
        return Tables(transitions, rewards)

    def _model(self, tables: Tables) -> TabularMDP:
        stages = 0 if self.spec.stationary else slice(None)
        return TabularMDP(
            tables.transitions[stages],
            tables.rewards[stages],
            self.start,
            horizon=self.spec.horizon,
            known_rewards=False,
            noise=float(np.sqrt(3 * self._noise)),
            terminal=self.terminal if self.spec.has_endings else None,
        )


def terminal_states(log: EpisodicLog) -> Bool[np.ndarray, " S"]:
    """Which states end an episode on arrival.

    If some state ends an episode at one time and not at another, endings go to one more state.
    """
    terminal = np.zeros(len(log.state_labels), bool)
    terminal[log.next_states[log.terminated]] = True
    if terminal[log.states].any() or terminal[log.next_states[~log.terminated]].any():
        return np.arange(len(terminal) + 1) == len(terminal)
    return terminal
