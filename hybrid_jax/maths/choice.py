"""From scores to choices: ties at random, among the arms that are available."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from jaxtyping import Bool, Float, Int

Mask = Bool[np.ndarray, "rows arms"] | None


def choose(
    scores: Float[np.ndarray, "rows arms"],
    available: Mask,
    rng: np.random.Generator,
    epsilon: float = 0.0,
) -> Int[np.ndarray, " rows"]:
    """One of the best available arms or, with probability `epsilon`, any available arm."""
    best = _is_best(scores, available)
    if len(scores) == 1 and not epsilon:
        # The same choice as below, in a third of the time.
        ties = best.nonzero()[1]
        return ties[int(rng.random() * len(ties)), None]
    weights = with_epsilon(_even(best), available, epsilon) if epsilon else best
    cumulative = weights.cumsum(axis=1)
    return (cumulative > rng.random((len(scores), 1)) * cumulative[:, -1:]).argmax(axis=1)


def best_shares(
    scores: Float[np.ndarray, "*draws rows arms"], available: Mask
) -> Float[np.ndarray, "*draws rows arms"]:
    """Equal shares for the best available arms.

    >>> best_shares(np.array([[9.0, 5.0, 5.0, 1.0]]), np.array([[False, True, True, True]]))
    array([[0. , 0.5, 0.5, 0. ]])
    """
    return _even(_is_best(scores, available))


def with_epsilon(
    shares: Float[np.ndarray, "rows arms"], available: Mask, epsilon: float
) -> Float[np.ndarray, "rows arms"]:
    """Each arm's probability, once `epsilon` is spread over the available ones."""
    spread = 1 / shares.shape[1] if available is None else _even(available)
    return (1 - epsilon) * shares + epsilon * spread


def among(scores: Float[np.ndarray, "... arms"], available: Mask) -> Float[np.ndarray, "... arms"]:
    return scores if available is None else np.where(available, scores, -np.inf)


def at(
    table: Float[np.ndarray, "rows arms *more"], picks: Int[np.ndarray, " rows"]
) -> Float[np.ndarray, "rows *more"]:
    return table[np.arange(len(picks)), picks]


def aside(rng: np.random.Generator) -> np.random.Generator:
    """Random numbers that follow from `rng` and leave it as it is.

    Asking for a recommendation or a probability then has no effect on later actions.
    """
    return np.random.default_rng(rng.bit_generator.state["state"]["state"])


@contextmanager
def rewound_on_error(rng: np.random.Generator) -> Iterator[None]:
    """A call that is refused halfway gives back the random numbers that it took."""
    before = rng.bit_generator.state
    try:
        yield
    except BaseException:
        rng.bit_generator.state = before
        raise


def finite(bounds: Float[np.ndarray, "..."]) -> Float[np.ndarray, "..."]:
    if not np.isfinite(bounds).all():
        raise ValueError("the bounds overflow: rescale the contexts and rewards, or lower beta")
    return bounds


def _is_best(
    scores: Float[np.ndarray, "... arms"], available: Mask
) -> Bool[np.ndarray, "... arms"]:
    scores = among(finite(scores), available)
    return scores == scores.max(axis=-1, keepdims=True)


def _even(mask: Bool[np.ndarray, "... arms"]) -> Float[np.ndarray, "... arms"]:
    return mask / mask.sum(axis=-1, keepdims=True)
