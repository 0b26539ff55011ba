"""Turning uniform and normal numbers into other distributions."""

import math

import jax
import jax.numpy as jnp
import numpy as np
import scipy
from jax import lax
from jaxtyping import Bool, Float, Int, PRNGKeyArray, UInt32

from hybrid_jax.maths import threefry
from hybrid_jax.maths.arrays import Array, materialise, namespace

#: Where random numbers come from: a key in the simulator, and a generator in a live learner.
Random = PRNGKeyArray | np.random.Generator


def is_key(value: object) -> bool:
    return isinstance(value, jax.Array) and jnp.issubdtype(value.dtype, jax.dtypes.prng_key)


def as_key(key: Array) -> PRNGKeyArray:
    """One key, from `jax.random.key` or the older `jax.random.PRNGKey`."""
    if getattr(key, "shape", None) == (2,) and key.dtype == np.uint32:
        key = jax.random.wrap_key_data(key)
    if not is_key(key) or key.shape:
        raise TypeError(f"key must be one key, such as jax.random.key(0), not {key!r}")
    return key


def normal(random: Random, shape: tuple[int, ...]) -> Float[Array, "*shape"]:
    if isinstance(random, np.random.Generator):
        return random.standard_normal(shape)
    return threefry.normal(random, shape)


def uniform(random: Random, shape: tuple[int, ...]) -> Float[Array, "*shape"]:
    if isinstance(random, np.random.Generator):
        return random.random(shape)
    return materialise(to_uniform(random_words(random, shape)))


def to_normal(uniform: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
    # A uniform number can be 0, which would give −∞.
    centred = (2 * uniform - 1).clip(min=2.0**-24 - 1)
    inverse = scipy.special.erfinv if namespace(uniform) is np else lax.erf_inv
    return 2**0.5 * inverse(centred)


def random_words(key: PRNGKeyArray, shape: tuple[int, ...]) -> UInt32[Array, "*shape"]:
    """Random 32-bit numbers, at half the cost of `jax.random.bits`, which drops half a hash."""
    size = math.prod(shape)
    return jax.random.key_data(threefry.split(key, -(-size // 2))).ravel()[:size].reshape(shape)


def to_uniform(words: UInt32[Array, "*shape"]) -> Float[Array, "*shape"]:
    """Numbers in [0, 1) that are the same in float32 and in float64."""
    return (words >> 8).astype("int32").astype(float) * 2.0**-24


def thresholds(probabilities: Float[Array, "*batch n"]) -> Float[Array, "*batch n"]:
    """Cumulative probabilities for `pick`, such that rounding never picks an impossible outcome."""
    xp = namespace(probabilities)
    cumulative = xp.where(probabilities > 0, probabilities.cumsum(axis=-1), 0)
    whole = cumulative.max(axis=-1, keepdims=True)
    return xp.where(cumulative == whole, 1, cumulative / whole)


def pick(
    thresholds: Float[Array, "*batch n"], uniform: Float[Array, "*batch"]
) -> Int[Array, "*batch"]:
    """The outcome that a uniform number in [0, 1) stands for."""
    n, passed = thresholds.shape[-1], thresholds > jnp.expand_dims(uniform, -1)
    return jnp.where(passed, jnp.arange(n, dtype="int32"), n - 1).min(axis=-1)


def choose(probabilities: Float[Array, "*batch n"], key: PRNGKeyArray) -> Int[Array, "*batch"]:
    """Draw one outcome from each distribution. Anything else gives one that does not exist."""
    picks = pick(thresholds(probabilities), threefry.uniform(key, probabilities.shape[:-1]))
    return jnp.where(is_distribution(probabilities), picks, probabilities.shape[-1])


def is_distribution(probabilities: Float[Array, "*batch n"]) -> Bool[Array, "*batch"]:
    return (probabilities >= 0).all(axis=-1) & (abs(probabilities.sum(axis=-1) - 1) < 1e-3)


def gamma(shape: Array, normal: Array, uniform: Array) -> Array:
    """Nearly Gamma(shape) numbers, with no rejection loop.

    The Wilson–Hilferty cube of a normal gives Gamma(shape + 1), and a uniform number to the power
    1/shape lowers that to Gamma(shape). The distribution function is right to within 0.01.
    """
    xp = namespace(shape, normal)
    spread = 1 / (9 * (shape + 1))
    root = xp.maximum(1 - spread + normal * xp.sqrt(spread), 0.01)
    return (shape + 1) * root**3 * xp.exp(xp.log(1 - uniform) / shape)
