"""The random numbers behind a random instance."""

import jax
import numpy as np
from jaxtyping import Float, PRNGKeyArray

from hybrid_jax.maths.arrays import Array
from hybrid_jax.maths.sampling import as_key, is_key
from hybrid_jax.support import checks

Seed = int | PRNGKeyArray


class KeyedState:
    """The methods of NumPy's `RandomState` that recipes use, from a key that may be traced."""

    def __init__(self, key: PRNGKeyArray) -> None:
        self._key = key

    def normal(self, size: tuple[int, ...]) -> Float[Array, "*size"]:
        return jax.random.normal(self._next(), size)

    def exponential(self, size: tuple[int, ...]) -> Float[Array, "*size"]:
        return jax.random.exponential(self._next(), size)

    def random_sample(self, size: tuple[int, ...]) -> Float[Array, "*size"]:
        return jax.random.uniform(self._next(), size)

    def _next(self) -> PRNGKeyArray:
        self._key, own = jax.random.split(self._key)
        return own


def random_source(seed: Seed) -> np.random.RandomState | KeyedState:
    is_keyed = is_key(seed) or getattr(seed, "shape", None) == (2,)
    return KeyedState(as_key(seed)) if is_keyed else checks.random_state(seed)


def flat_dirichlet(
    random: np.random.RandomState | KeyedState, shape: tuple[int, ...]
) -> Float[Array, "*shape"]:
    """Distributions along the last axis, with all of them equally likely."""
    weights = random.exponential(size=shape)
    weights /= weights.sum(axis=-1, keepdims=True)
    return weights
