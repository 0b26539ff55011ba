"""Turning uniform and normal numbers into other distributions."""

import math

import jax
import jax.numpy as jnp
from jaxtyping import Float, Int, PRNGKeyArray, UInt32

from hybrid_jax.maths.arrays import Array, namespace


def random_words(key: PRNGKeyArray, shape: tuple[int, ...]) -> UInt32[Array, "*shape"]:
    """Random 32-bit numbers, at half the cost of `jax.random.bits`, which drops half a hash."""
    size = math.prod(shape)
    return jax.random.key_data(jax.random.split(key, -(-size // 2))).ravel()[:size].reshape(shape)


def to_uniform(words: UInt32[Array, "*shape"]) -> Float[Array, "*shape"]:
    """Numbers in [0, 1) that are the same in float32 and in float64."""
    return (words >> 8).astype("int32").astype(float) * 2.0**-24


def thresholds(probabilities: Float[Array, "*batch n"]) -> Float[Array, "*batch n"]:
    """Cumulative probabilities for `pick`, such that rounding never picks an impossible outcome."""
    xp = namespace(probabilities)
    cumulative = xp.where(probabilities > 0, probabilities.cumsum(axis=-1), 0)
    whole = cumulative.max(axis=-1, keepdims=True)
    return xp.where(cumulative == whole, 1, cumulative / whole)


def pick(thresholds: Float[Array, "n"], uniform: Float[Array, ""]) -> Int[Array, ""]:
    """The outcome that a uniform number in [0, 1) stands for."""
    n = len(thresholds)
    return jnp.where(thresholds > uniform, jnp.arange(n, dtype="int32"), n - 1).min()


def choose(probabilities: Float[Array, "n"], key: PRNGKeyArray) -> Int[Array, ""]:
    """Draw one outcome."""
    return pick(thresholds(probabilities), jax.random.uniform(key))


def gamma(shape: Array, normal: Array, uniform: Array) -> Array:
    """Nearly Gamma(shape) numbers, with no rejection loop.

    The Wilson–Hilferty cube of a normal gives Gamma(shape + 1), and a uniform number to the power
    1/shape lowers that to Gamma(shape). The distribution function is right to within 0.01.
    """
    xp = namespace(shape, normal)
    spread = 1 / (9 * (shape + 1))
    root = xp.maximum(1 - spread + normal * xp.sqrt(spread), 0.01)
    return (shape + 1) * root**3 * xp.exp(xp.log1p(-uniform) / shape)
