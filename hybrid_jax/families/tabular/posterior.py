"""What an episodic log says about the environment: a posterior over tabular MDPs."""

import math
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from hybrid_jax.core.trajectory import Trajectory
from hybrid_jax.data.episodic_log import EpisodicLog
from hybrid_jax.families.tabular import counts
from hybrid_jax.families.tabular.environments.mdp import TabularMDP
from hybrid_jax.families.tabular.spec import TabularSpec

MAX_ENTRIES = 20_000_000  # stages × states² × actions
MAX_WORK = 2_000_000_000  # horizon × states² × actions


class Tables(NamedTuple):
    transitions: Float[np.ndarray, "stages states actions states"]
    rewards: Float[np.ndarray, "stages states actions"]


class MDPPosterior:
    """Models of an episodic log, drawn as the Bayesian bootstrap draws them.

    A draw reweights the visits of each state and action, so a reward stays with the transition that
    earned it. The prior is one more visit, lent by another pair. A prior that led to every state
    alike would open shortcuts to a distant goal, which the best policy of a draw would then take.

    `terminal` is the result of `terminal_states`, for this log or for one that it is a part of.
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
        entries = n_states**2 * n_actions
        if spec.n_stages * entries > MAX_ENTRIES or horizon * entries > MAX_WORK:
            raise ValueError(
                f"log has {n_states:,} states, {n_actions:,} actions and a horizon of {horizon:,}. "
                f"A model holds at most {MAX_ENTRIES:,} transition probabilities, and horizon × "
                f"states² × actions is limited to {MAX_WORK:,}: group the states"
            )
        firsts = log.states[np.flatnonzero(np.diff(log.episodes, prepend=-1))]
        self.start = np.bincount(firsts, minlength=n_states) / len(firsts)

        steps, shape = self.steps(log), (spec.n_stages, n_states, n_actions, n_states)
        place = (steps.stage % spec.n_stages, log.states, log.actions, steps.next_observation)
        cells, rewards = np.ravel_multi_index(place, shape)[steps.valid], log.rewards[steps.valid]
        pairs = cells // n_states

        def total(cells: np.ndarray, values: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
            return np.bincount(cells, values, math.prod(shape)).reshape(shape)

        # Here a termination is a transition like any other, to a terminal state.
        seen = counts.absorb(spec, counts.empty(spec, np), steps._replace(terminated=~steps.valid))
        self._transitions = np.ascontiguousarray(
            np.moveaxis(counts.by_state(spec, seen.transitions), 1, -1)
        )
        self._sums = total(cells, rewards, shape)
        self.visits: Int[np.ndarray, "stages states actions"] = self._transitions.sum(axis=-1)
        self._tried = tried = self.visits > 0
        means = self._sums.sum(axis=-1) / np.maximum(self.visits, 1)
        self._means = np.where(tried, means, means[tried].mean())
        self._noise = ((rewards - means.flat[pairs]) ** 2).sum() / max(len(pairs) - tried.sum(), 1)

        # Noise that the next state does not explain adds a normal error to a pair's mean reward.
        squares = (rewards - self._sums.flat[cells] / self._transitions.flat[cells]) ** 2
        typical = squares.sum() / max(len(cells) - np.count_nonzero(self._transitions), 1)
        squares = total(pairs, squares, shape[:-1]) + tried * typical
        self._error = np.sqrt(squares) / (self.visits + 1)

    @classmethod
    def of(cls, log: EpisodicLog, horizon: int, stationary: bool, **_: object) -> "MDPPosterior":
        return cls(log, horizon, stationary, terminal_states(log))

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
        """The empirical model. An untried pair earns the average, and leads anywhere."""
        seen = np.where(self._tried[..., None], self._transitions, 1.0)
        return self._model(self._tables(seen / seen.sum(axis=-1, keepdims=True), self._means))

    def draw(self, random: np.random.Generator) -> TabularMDP:
        return self._model(self.draw_tables(random))

    def draw_tables(self, random: np.random.Generator) -> Tables:
        lenders = self._lenders(random)
        fraction = 1 / self.visits[lenders][..., None]
        seen, sums = (part + fraction * part[lenders] for part in (self._transitions, self._sums))
        weights = random.standard_gamma(seen)
        transitions = weights / weights.sum(axis=-1, keepdims=True)
        rewards = np.vecdot(transitions, sums / np.where(seen > 0, seen, 1))
        return self._tables(transitions, random.normal(rewards, self._error))

    def _lenders(self, random: np.random.Generator) -> tuple[np.ndarray, ...]:
        """For each pair, one of the k other tried actions of its state or, with probability
        1/(k + 1), any tried pair."""
        tried, logged = self._tried, np.flatnonzero(self._tried)
        in_state = tried.sum(axis=-1, keepdims=True)
        slots = random.integers(in_state + ~tried)
        before = in_state.cumsum().reshape(in_state.shape) - in_state
        near = logged.take(before + slots, mode="clip")
        itself = (slots == in_state) | (near == np.arange(tried.size).reshape(tried.shape))
        lenders = np.where(itself, random.choice(logged, tried.shape), near)
        return np.unravel_index(lenders, tried.shape)

    def _tables(self, transitions: np.ndarray, rewards: np.ndarray) -> Tables:
        rewards = np.clip(rewards, *self.spec.reward_range)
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

    If some state ends an episode at one time and not at another, terminations go to one more state.
    """
    terminal = np.zeros(len(log.state_labels), bool)
    terminal[log.next_states[log.terminated]] = True
    if terminal[log.states].any() or terminal[log.next_states[~log.terminated]].any():
        return np.arange(len(terminal) + 1) == len(terminal)
    return terminal
