"""The models that every library is timed on, as arrays. The default sizes give the paper's."""

import numpy as np

LINEAR_BETA, TABULAR_BETA, DISJOINT_BETA, LSVI_BETA = 5.0, 15**0.5, 1.0, 1.0


def linear(contexts: int = 20, arms: int = 100, d: int = 10) -> tuple[np.ndarray, np.ndarray]:
    """Features and θ."""
    features = _unit(np.random.RandomState(0).normal(size=(contexts, arms, d)))
    return features * np.sign(features[..., :1]), np.eye(d)[0]


def tabular(horizon: int = 3, states: int = 5, actions: int = 10) -> tuple[np.ndarray, np.ndarray]:
    """Transitions and rewards."""
    random = np.random.RandomState(1)
    weights = random.exponential(size=(horizon, states, actions, states))
    weights /= weights.sum(axis=-1, keepdims=True)
    return weights, random.random_sample((horizon, states, actions))


def disjoint(contexts: int = 943, arms: int = 20, d: int = 3) -> tuple[np.ndarray, np.ndarray]:
    """Contexts and the arms' parameters, in the sizes of the MovieLens experiment."""
    random = np.random.RandomState(0)
    return _unit(random.random_sample((contexts, d))), _unit(random.random_sample((arms, d)))


def linear_mdp(
    horizon: int = 5, states: int = 20, actions: int = 5, d: int = 8
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Features, measures and θ."""
    random = np.random.RandomState(0)
    features = random.dirichlet(np.ones(d), (states, actions))
    return features, random.dirichlet(np.ones(states), (horizon, d)), random.rand(horizon, d)


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)
