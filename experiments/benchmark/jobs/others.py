"""Other libraries playing episodes. Each job runs in that library's own environment."""

from collections.abc import Callable
from importlib.metadata import version
from typing import Any

import numpy as np

from jobs import instances
from jobs.clock import best_seconds


def mabwiser(episodes: int, repeats: int) -> dict[str, Any]:
    from mabwiser.mab import MAB, LearningPolicy

    (contexts, parameters), rng = instances.disjoint(), np.random.default_rng(0)
    agent = MAB(list(range(len(parameters))), LearningPolicy.LinUCB(instances.DISJOINT_BETA))
    agent.fit([0], [0.0], 0 * contexts[:1])  # it cannot act before a fit, and this one adds nothing

    def play() -> None:
        for context in rng.choice(contexts, (episodes, 1)):
            arm = agent.predict(context)
            agent.partial_fit([arm], context @ parameters[arm] + rng.uniform(-1, 1), context)

    return _timed("mabwiser", play, episodes, repeats)


def coba(episodes: int, repeats: int) -> dict[str, Any]:
    from coba.learners import LinUCBLearner

    (features, theta), rng = instances.linear(), np.random.default_rng(0)
    offers = [list(map(tuple, arms)) for arms in features.tolist()]
    agent = LinUCBLearner(alpha=instances.LINEAR_BETA, features=["a"])

    def play() -> None:
        for context in rng.integers(len(offers), size=episodes):
            arm, probability = agent.predict(None, offers[context])
            agent.learn(None, arm, theta @ arm + rng.uniform(-1, 1), probability)

    return _timed("coba", play, episodes, repeats)


def rlberry(episodes: int, repeats: int) -> dict[str, Any]:
    from rlberry.envs import FiniteMDP
    from rlberry_scool.agents import UCBVIAgent

    transitions, rewards = instances.tabular()
    horizon, n_states, _ = rewards.shape
    env = FiniteMDP(rewards[0], transitions[0], np.full(n_states, 1 / n_states))
    agent = UCBVIAgent(env, horizon=horizon, stage_dependent=True, seeder=0)
    agent.set_writer(None)
    return _timed("rlberry-scool", lambda: agent.fit(episodes), episodes, repeats)


def _timed(package: str, play: Callable[[], None], episodes: int, repeats: int) -> dict[str, Any]:
    return {"version": version(package), "episode": best_seconds(play, repeats) / episodes}
