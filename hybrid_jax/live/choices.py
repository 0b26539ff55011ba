"""From scores to choices: ties at random, among the arms that are available."""

import numpy as np
from jaxtyping import Bool, Float, Int

Mask = Bool[np.ndarray, "rows arms"] | None


def chances(
    scores: Float[np.ndarray, "*draws rows arms"], available: Mask, epsilon: float = 0.0
) -> Float[np.ndarray, "*draws rows arms"]:
    """Equal shares for the best available arms, after `epsilon` is spread over all of them.

    >>> chances(np.array([[9.0, 5.0, 5.0, 1.0]]), np.array([[False, True, True, True]]), 0.3)
    array([[0.  , 0.45, 0.45, 0.1 ]])
    """
    finite(scores)
    if available is not None:
        scores = np.where(available, scores, -np.inf)
    best = _even(scores == scores.max(axis=-1, keepdims=True))
    return (1 - epsilon) * best + epsilon * _even(scores > -np.inf) if epsilon else best


def draw(
    chances: Float[np.ndarray, "rows arms"], rng: np.random.Generator
) -> Int[np.ndarray, "rows"]:
    cumulative = chances.cumsum(axis=1)
    return (cumulative > rng.random((len(chances), 1)) * cumulative[:, -1:]).argmax(axis=1)


def aside(rng: np.random.Generator) -> np.random.Generator:
    """Random numbers that follow from `rng` and leave it as it is.

    Asking for a recommendation or a probability then has no effect on later actions.
    """
    return np.random.default_rng(rng.bit_generator.state["state"]["state"])


def finite(bounds: Float[np.ndarray, "..."]) -> Float[np.ndarray, "..."]:
    if not np.isfinite(bounds).all():
        raise ValueError("the bounds overflow: rescale the contexts and rewards, or lower beta")
    return bounds


def _even(among: Bool[np.ndarray, "*rows arms"]) -> Float[np.ndarray, "*rows arms"]:
    return among / among.sum(axis=-1, keepdims=True)
