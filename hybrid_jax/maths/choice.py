"""From scores to choices. The simulator gives a tie to the first action, and a live learner to
any of those that are available, at random."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Bool, Float, Int

from hybrid_jax.maths.arrays import Array, materialise, namespace
from hybrid_jax.maths.compiler import keeps_barriers
from hybrid_jax.maths.sampling import is_distribution

Mask = Bool[np.ndarray, "rows actions"] | None

# Scores that differ by a smaller fraction of their spread are equal. Otherwise rounding, which
# units change, would break ties.
TIE = 2.0**-30


def ties(scores: Float[Array, "..."], axis: int = -1) -> tuple[Array, Bool[Array, "..."]]:
    """The highest score along an axis, and which scores equal it."""
    top = scores.max(axis=axis, keepdims=True)
    return top, scores == top


def tied(scores: Array) -> Array:
    """Standard scores, with those that differ by rounding alone made equal."""
    return scores if scores.dtype == "float32" else namespace(scores).rint(scores * (1 / TIE))


def best(
    scores: Float[Array, "..."], axis: int = -1
) -> tuple[Float[Array, "..."], Int[Array, "..."]]:
    """The maximum along an axis, and its first index. A NaN gives NaN and an index past the end.

    >>> best(np.array([1.0, 3.0, 3.0]))
    (np.float64(3.0), np.int32(1))
    """
    xp, n = namespace(scores), scores.shape[axis]
    if xp is jnp and not keeps_barriers.value:
        top = scores.max(axis=axis)
        return top, jnp.where(jnp.isnan(top), n, scores.argmax(axis=axis)).astype("int32")
    # Two plain reductions beat `argmax` several times over on a CPU. Both must read the very
    # same values, or rounding could leave no score equal to the maximum.
    top, is_top = ties(materialise(scores), axis)
    indices = np.arange(n, dtype="int32").reshape(-1, *[1] * (~axis % scores.ndim))
    return top.squeeze(axis)[()], xp.where(is_top, indices, n).min(axis=axis)


class Preference(NamedTuple):
    """How a policy rates each action: by a score to maximise, or by its probability.

    Attributes:
        fallback: Scores that decide among the actions that tie.

    >>> preference = Preference(np.array([[9.0, 5.0, 5.0, 1.0]]))
    >>> preference.probabilities(np.array([[False, True, True, True]]))
    array([[0. , 0.5, 0.5, 0. ]])
    """

    scores: Float[Array, "*rows actions"]
    is_stochastic: bool = False
    fallback: Float[np.ndarray, "*rows actions"] | None = None

    def take(self, rows: Array) -> "Preference":
        fallback = None if self.fallback is None else self.fallback[rows]
        return Preference(self.scores[rows], self.is_stochastic, fallback)

    def lead(self) -> float:
        """The least, over the rows, by which the best score beats the next."""
        if self.scores.shape[-1] < 2:
            return np.inf
        first, second = np.sort(self.scores).T[:-3:-1]
        return first[0] - second[0] if len(first) == 1 else (first - second).min()

    def rounded(self, size: float) -> "Preference":
        """With scores that differ by rounding alone made equal, given how far apart they can be."""
        if self.is_stochastic or not size > 0:
            return self

        def rounded(scores: Array) -> Array:
            with np.errstate(over="ignore", invalid="ignore"):
                behind = np.rint((scores - scores.max(axis=-1, keepdims=True)) / (size * TIE))
            return behind if np.isfinite(behind).all() else scores

        fallback = None if self.fallback is None else rounded(self.fallback)
        return Preference(rounded(self.scores), False, fallback)

    def weights(self, available: Mask) -> Float[np.ndarray, "*rows actions"]:
        """In proportion to the probability of each action, of those that are available."""
        if not self.is_stochastic:
            leading = ties(among(finite(self.scores), available))[1]
            return leading if self.fallback is None else Preference(self.fallback).weights(leading)
        if not is_distribution(self.scores).all():
            raise ValueError("the oracle's probabilities are NaN, below 0, or do not sum to 1")
        if available is None:
            return self.scores
        weights = self.scores * available
        return np.where(weights.any(axis=-1, keepdims=True), weights, available)

    def probabilities(
        self, available: Mask = None, epsilon: float = 0
    ) -> Float[np.ndarray, "*rows n"]:
        """The probability of each action, once `epsilon` is spread over the available ones."""
        evenly = 1 / self.scores.shape[-1] if available is None else _normalise(available)
        return with_epsilon(_normalise(self.weights(available)), evenly, epsilon)

    def choose(
        self, available: Mask, rng: np.random.Generator, epsilon: float = 0.0
    ) -> Int[np.ndarray, " rows"]:
        """An action for each row, drawn with those probabilities."""
        is_plain = not (epsilon or self.is_stochastic) and self.fallback is None
        if is_plain and len(self.scores) == 1:
            # The same choice as below, in a quarter of the time.
            scores = among(finite(self.scores), available)[0]
            tied = (scores == scores[scores.argmax()]).nonzero()[0]
            return tied[int(rng.random() * len(tied)), None]
        weights = self.probabilities(available, epsilon) if epsilon else self.weights(available)
        cumulative = weights.cumsum(axis=1)
        return (cumulative > rng.random((len(weights), 1)) * cumulative[:, -1:]).argmax(axis=1)


def with_epsilon(probability: Array, uniform: Array, epsilon: float) -> Array:
    return (1 - epsilon) * probability + epsilon * uniform


def among(scores: Float[np.ndarray, "... n"], available: Mask) -> Float[np.ndarray, "... n"]:
    return scores if available is None else np.where(available, scores, -np.inf)


def at(
    table: Float[np.ndarray, "rows actions *more"], picks: Int[np.ndarray, " rows"]
) -> Float[np.ndarray, "rows *more"]:
    return table[np.arange(len(picks)), picks]


def aside(rng: np.random.Generator) -> np.random.Generator:
    """Random numbers that follow from `rng` and leave it as it is.

    Asking for a recommendation or a probability then has no effect on later actions.
    """
    return np.random.default_rng(rng.bit_generator.state["state"]["state"])


def finite(scores: Float[np.ndarray, "..."]) -> Float[np.ndarray, "..."]:
    if np.count_nonzero(np.isfinite(scores)) < scores.size:
        raise ValueError(
            "the oracle's scores overflow, or are NaN, or its action does not exist: rescale the "
            "contexts and rewards, or lower beta. hj.check_conformance tests an oracle of your own"
        )
    return scores


def _normalise(weights: Array) -> Float[np.ndarray, "... n"]:
    return weights / weights.sum(axis=-1, keepdims=True)
