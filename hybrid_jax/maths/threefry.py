"""JAX's default random numbers, bit for bit, in a form that suits a CPU.

There JAX writes Threefry-2x32 (Salmon, Moraes, Dror and Shaw, 2011) as a loop of ten kernels.
Written out it is one, which compiles and runs about three times as fast, and works in NumPy too.
"""

import functools
import math
from collections.abc import Callable
from typing import NoReturn

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import PRNGKeyArray, UInt32

from hybrid_jax.maths.arrays import Array, materialise, namespace
from hybrid_jax.maths.compiler import across_trials, keeps_barriers

NAME = "threefry2x32"
ROTATIONS, PARITY = ((17, 29, 16, 24), (13, 15, 26, 6)), np.uint32(0x1BD11BDA)
# So few numbers fill no vector, unless those of all keys are put in one row.
FEW = 16

Words = UInt32[Array, "*shape"]


def encrypt(first: Words, second: Words, counter: Words) -> tuple[Words, Words]:
    """The two words of output for a key of two words, and a counter below 2³²."""
    xp, keys = namespace(first, counter), (first, second, first ^ second ^ PARITY)
    a, b = xp.broadcast_arrays(first, second + counter)
    rounds = _rounds if xp is np else _traced_rounds
    for group in range(1, 6):
        a, b = rounds(a, b, ROTATIONS[group % 2])
        a, b = a + keys[group % 3], b + (keys[(group + 1) % 3] + np.uint32(group))
    return a, b


def _rounds(a: Words, b: Words, turns: tuple[int, ...]) -> tuple[Words, Words]:
    for turn in turns:
        a = a + b
        b = a ^ (b << turn | b >> (32 - turn))
    return a, b


_traced_rounds = jax.jit(_rounds, static_argnames="turns")


def offspring(keys: UInt32[np.ndarray, "*shape 2"], numbers: Array) -> UInt32[np.ndarray, "... 2"]:
    """In NumPy, the data of `fold_in(key, number)`, which is also `split(key, n)[number]`."""
    return np.stack(encrypt(keys[..., :1], keys[..., 1:], np.asarray(numbers, "uint32")), axis=-1)


def is_in_force() -> bool:
    """Whether JAX counts as `encrypt` does. An older way is still an option."""
    return getattr(jax.config, "jax_threefry_partitionable", True)


@jax.jit
def _fold_in(key: UInt32[Array, "2"], counter: Words) -> UInt32[Array, "*shape 2"]:
    parts = key[0], key[1], counter.astype("uint32")
    if 1 < counter.size < FEW:
        both = across_trials(_in_one_row, *jnp.broadcast_arrays(*parts))
    else:
        both = _as_complex(*parts)
    return jnp.stack([both.real, both.imag], axis=-1).view("uint32")


def _as_complex(*parts: Words) -> Array:
    """A kernel has one output, and two would each do all of the work. This holds both words."""
    return materialise(lax.complex(*(word.view("float32") for word in encrypt(*parts))))


def _in_one_row(*parts: Words) -> Array:
    return _as_complex(*materialise(tuple(part.ravel() for part in parts))).reshape(parts[0].shape)


def _split(key: UInt32[Array, "2"], shape: tuple[int, ...]) -> UInt32[Array, "*shape 2"]:
    return _fold_in(key, jnp.arange(math.prod(shape))).reshape(*shape, 2)


def _bits(key: UInt32[Array, "2"], width: int, shape: tuple[int, ...]) -> Array:
    a, b = jnp.unstack(_split(key, shape).astype(f"uint{width}"), axis=-1)
    return a << 32 | b if width == 64 else a ^ b


def _no_seed(seed: Array) -> NoReturn:
    raise TypeError("these keys are made from ordinary ones")


@functools.cache
def _generator() -> object | None:
    """None if this version of JAX has no room for it."""
    try:
        from jax.extend.random import define_prng_impl

        own = define_prng_impl(
            key_shape=(2,), seed=_no_seed, split=_split, random_bits=_bits, fold_in=_fold_in
        )
        jax.eval_shape(lambda: jax.random.split(_as(jax.random.key(0, impl=NAME), own), 1))
    except Exception:  # what a later version raises cannot be known
        return None
    return own


def _written_out(function: Callable[..., Array]) -> Callable[..., Array]:
    """A function of `jax.random`. It takes and gives ordinary keys, as users' code expects."""

    def call(key: PRNGKeyArray, *arguments: object) -> Array:
        # Without barriers, XLA would repeat the cipher inside each of its readers.
        suits = keeps_barriers.value and is_in_force() and jax.random.key_impl(key) == NAME
        if not suits or _generator() is None:
            return function(key, *arguments)
        drawn = function(_as(key, _generator()), *arguments)
        return _as(drawn, NAME) if jnp.issubdtype(drawn.dtype, jax.dtypes.prng_key) else drawn

    return call


def _as(key: PRNGKeyArray, generator: Array) -> PRNGKeyArray:
    return jax.random.wrap_key_data(jax.random.key_data(key), impl=generator)


fold_in, split = _written_out(jax.random.fold_in), _written_out(jax.random.split)
uniform, normal = _written_out(jax.random.uniform), _written_out(jax.random.normal)
