"""Regret in bandits that could have made a log, of the very agent that a live learner has.

It compiles nothing. Rewards come in batches that grow by a fixed factor, so a run takes a few dozen
updates however long it is.
"""

import copy
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from hybrid_jax.core.agent import Agent
from hybrid_jax.core.trajectory import Trajectory
from hybrid_jax.data.bandit_log import BanditLog
from hybrid_jax.maths.arrays import chunks

# Without the log and with it: the fraction of a trial's batches, and their head start.
SCHEDULES = (0.6, 4), (0.4, 40)


class Bandits(NamedTuple):
    """Some rows of a log, with a table of their mean rewards for each trial.

    Attributes:
        noise: The rewards' standard deviation about those means, or None for clicks.
    """

    sample: BanditLog
    means: Float[np.ndarray, "trials contexts arms"]
    noise: float | None
    batches: int

    def regrets(
        self, starts: list[Agent], checkpoints: Int[np.ndarray, " k"], random: np.random.Generator
    ) -> Float[np.ndarray, "starts trials k"]:
        """In a trial, the agent without the log and the one with it meet the same noise."""
        found = np.empty((len(starts), len(self.means), len(checkpoints)))
        for trial, seed in enumerate(random.integers(2**63, size=len(self.means))):
            for own, start, (fraction, head_start) in zip(found, starts, SCHEDULES, strict=True):
                agent = copy.copy(start)
                agent.hold(copy.deepcopy(start.state))
                ends = _batch_ends(checkpoints[-1], round(fraction * self.batches), head_start)
                lost = self._play(agent, self.means[trial], ends, np.random.default_rng(seed))
                own[trial] = np.append(0, lost.cumsum())[checkpoints]
        return found

    def _play(
        self, agent: Agent, means: np.ndarray, ends: np.ndarray, random: np.random.Generator
    ) -> Float[np.ndarray, " decisions"]:
        sample, n, offered = self.sample, ends[-1], self.sample.offered()
        contexts, arms = random.integers(len(sample), size=n), np.empty(n, int)
        noise = random.random(n) if self.noise is None else random.normal(0, self.noise, n)
        agent.start(random)
        for batch in np.split(np.arange(n), ends[:-1]):
            learned = []
            for part in (batch[x] for x in chunks(len(batch), agent.row_entries)):
                rows = contexts[part]
                offers, allowed = sample.offers(rows), None if offered is None else offered[rows]
                arms[part] = picks = agent.explore(offers, random)[0].choose(allowed, random)
                mean = means[rows, picks]
                rewards = 1.0 * (noise[part] < mean) if self.noise is None else mean + noise[part]
                seen = offers[np.arange(len(rows)), :, picks % offers.shape[-1]]
                learned.append(Trajectory.pulls(seen, picks, rewards))
            if batch[-1] < n - 1:
                agent.learn(learned, offline=False)
        best = (means if offered is None else np.where(offered, means, -np.inf)).max(axis=1)
        return best[contexts] - means[contexts, arms]


def _batch_ends(n: int, count: int, head_start: int) -> Int[np.ndarray, " batches"]:
    """At most `count` batches, which grow as if `head_start` decisions had gone before.

    >>> _batch_ends(70, 3, 10)
    array([10, 30, 70])
    """
    ends = np.geomspace(head_start, n + head_start, count + 1)[1:] - head_start
    return np.unique(np.maximum(ends.round().astype(int), 1))
