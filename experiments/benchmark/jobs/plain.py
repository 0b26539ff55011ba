"""Plain NumPy: the yardstick, and loops over models of any size. A loop yields after an episode."""

import runpy
import time
from collections.abc import Iterator

import numpy as np

from jobs import instances
from jobs.clock import best_seconds


def yardstick(path: str, loop: str, episodes: int, repeats: int) -> dict[str, float]:
    play = runpy.run_path(path)[loop]
    return {"episode": best_seconds(lambda: play(episodes), repeats) / episodes}


def loop(
    env: str, shape: list[int] | None, offline: bool, seconds: float, repeats: int
) -> dict[str, float]:
    """The best of some stretches of episodes, each of about so many seconds."""
    model = getattr(instances, env)(*shape or [])
    episodes = LOOPS[env, offline](*model, np.random.default_rng(0))
    next(episodes)  # the setting up is not timed

    def stretch() -> float:
        start, count = time.perf_counter(), 0
        while (elapsed := time.perf_counter() - start) < seconds:
            next(episodes)
            count += 1
        return elapsed / count

    return {"episode": min(stretch() for _ in range(repeats))}


def linucb(features: np.ndarray, theta: np.ndarray, rng: np.random.Generator) -> Iterator[float]:
    means, inverse, fitted = features @ theta, np.eye(len(theta)), np.zeros(len(theta))
    while True:
        context = rng.integers(len(features))
        offered = features[context]
        directions = offered @ inverse
        leverage, estimates = np.einsum("ad,ad->a", directions, offered), offered @ fitted
        arm = (estimates + np.minimum(instances.LINEAR_BETA * np.sqrt(leverage), 1)).argmax()
        gain = directions[arm] / (1 + leverage[arm])
        fitted += gain * (means[context, arm] + rng.uniform(-1, 1) - estimates[arm])
        inverse -= gain[:, None] * directions[arm]
        yield means[context].max() - means[context, arm]


def linear_log(features: np.ndarray, theta: np.ndarray, rng: np.random.Generator) -> Iterator[None]:
    gram, moment = np.eye(len(theta)), np.zeros(len(theta))
    while True:
        phi = features[rng.integers(len(features)), rng.integers(features.shape[1])]
        gram += phi[:, None] * phi
        moment += phi * (phi @ theta + rng.uniform(-1, 1))
        yield None


def ucbvi(moves: np.ndarray, rewards: np.ndarray, rng: np.random.Generator) -> Iterator[float]:
    horizon, n_states, _ = rewards.shape
    states, thresholds, optimal = np.arange(n_states), moves.cumsum(axis=-1), np.zeros(n_states)
    for step in reversed(range(horizon)):
        optimal = (rewards[step] + moves[step] @ optimal).max(axis=1)
    visits, model = np.zeros(rewards.shape), np.full(moves.shape, 1 / n_states)
    hoped, policy = rewards + 1, np.zeros((horizon, n_states), int)
    while True:
        upper = value = np.zeros(n_states)
        for step in reversed(range(horizon)):
            scores = hoped[step] + model[step] @ upper
            policy[step] = scores.argmax(axis=1)
            chosen = step, states, policy[step]
            upper, value = scores[chosen[1:]], rewards[chosen] + moves[chosen] @ value
        state = rng.integers(n_states)
        for step in range(horizon):
            pair = step, state, policy[step, state]
            state = thresholds[pair][:-1].searchsorted(rng.random())
            visits[pair] = n = visits[pair] + 1
            model[pair] *= 1 - 1 / n
            model[pair][state] += 1 / n
            hoped[pair] = rewards[pair] + min(instances.TABULAR_BETA / n**0.5, 1)
        yield (optimal - value).mean()


def tabular_log(moves: np.ndarray, rewards: np.ndarray, rng: np.random.Generator) -> Iterator[None]:
    horizon, n_states, n_actions = rewards.shape
    thresholds, counts = moves.cumsum(axis=-1), np.zeros(moves.shape, int)
    while True:
        state = rng.integers(n_states)
        for step in range(horizon):
            pair = step, state, rng.integers(n_actions)
            state = thresholds[pair][:-1].searchsorted(rng.random())
            counts[pair][state] += 1
        yield None


def lsvi(
    features: np.ndarray, measures: np.ndarray, theta: np.ndarray, rng: np.random.Generator
) -> Iterator[float]:
    """With the same sufficient statistics and rank-one updates as the package has."""
    moves, rewards = np.einsum("sad,hdt->hsat", features, measures), (features @ theta.T).T.mT
    (horizon, d, n_states), rows = measures.shape, features.reshape(-1, features.shape[-1])
    states, thresholds, optimal = np.arange(n_states), moves.cumsum(axis=-1), np.zeros(n_states)
    for step in reversed(range(horizon)):
        optimal = (rewards[step] + moves[step] @ optimal).max(axis=1)
    inverse, paid = np.tile(np.eye(d), (horizon, 1, 1)), np.zeros((horizon, d))
    arrivals, policy = np.zeros(measures.shape), np.zeros((horizon, n_states), int)
    most = rewards.max()
    while True:
        upper = value = np.zeros(n_states)
        bonus = instances.LSVI_BETA * np.sqrt(np.einsum("hrd,rd->hr", rows @ inverse, rows))
        for step in reversed(range(horizon)):
            weights = inverse[step] @ (paid[step] + arrivals[step] @ upper)
            scores = (rows @ weights + bonus[step]).reshape(n_states, -1)
            policy[step] = scores.argmax(axis=1)
            chosen = step, states, policy[step]
            upper = np.minimum(scores[chosen[1:]], (horizon - step) * most)
            value = rewards[chosen] + moves[chosen] @ value
        state = rng.integers(n_states)
        for step in range(horizon):
            pair = step, state, policy[step, state]
            phi, state = features[pair[1:]], thresholds[pair][:-1].searchsorted(rng.random())
            direction = inverse[step] @ phi
            inverse[step] -= direction[:, None] * (direction / (1 + direction @ phi))
            paid[step] += rewards[pair] * phi
            arrivals[step, :, state] += phi
        yield (optimal - value).mean()


LOOPS = {
    ("linear_mdp", False): lsvi,
    ("linear", False): linucb,
    ("linear", True): linear_log,
    ("tabular", False): ucbvi,
    ("tabular", True): tabular_log,
}
