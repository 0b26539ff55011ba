"""Array helpers that work alike in JAX, for the simulator, and in NumPy, for live use."""

from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Float, Int, Real

#: A NumPy or a JAX array. The two libraries' type stubs do not mix, so only shapes are annotated.
Array: TypeAlias = Any
Scalar: TypeAlias = Any

# Written out term by term, a short sum fuses into one vectorised kernel. Past this many terms a
# matrix product is faster, and far quicker to compile.
UNROLL_LIMIT = 16

NUMPY_TYPES = (np.ndarray, np.generic, float)


def namespace(*arrays: Any) -> Any:
    """`jax.numpy` if any of the arrays belongs to JAX, otherwise `numpy`."""
    # A live decision calls this dozens of times, and asking for `jax.Array` is the slow test.
    for array in arrays:
        if not isinstance(array, NUMPY_TYPES) and isinstance(array, jax.Array):
            return jnp
    return np


def materialise(arrays: Any) -> Any:
    """Have XLA compute these arrays once, rather than again inside each of their readers."""
    return arrays if namespace(*jax.tree.leaves(arrays)) is np else lax.optimization_barrier(arrays)


def best(
    scores: Float[Array, "..."], axis: int = -1
) -> tuple[Float[Array, "..."], Int[Array, "..."]]:
    """The maximum along an axis, and its first index. A NaN gives NaN and an index past the end.

    >>> best(np.array([1.0, 3.0, 3.0]))
    (np.float64(3.0), np.int32(1))
    """
    # Two plain reductions beat `argmax` several times over on a CPU. Both must read the very
    # same values, or rounding could leave no score equal to the maximum.
    xp, scores, n = namespace(scores), materialise(scores), scores.shape[axis]
    top = scores.max(axis=axis, keepdims=True)
    indices = np.arange(n, dtype="int32").reshape(-1, *[1] * (~axis % scores.ndim))
    return top.squeeze(axis)[()], xp.where(scores == top, indices, n).min(axis=axis)


def weighted_sum(weights: Float[Array, "n"], rows: Real[Array, "n m"]) -> Float[Array, "m"]:
    """`weights @ rows`. In JAX it reads `rows` once, where a product would first copy them."""
    if namespace(weights, rows) is np:
        return weights @ rows
    if len(rows) <= UNROLL_LIMIT:
        return total([weights[i] * rows[i] for i in range(len(rows))])
    return column_sums(weights[:, None] * rows)


def column_sums(rows: Float[Array, "*batch n m"]) -> Float[Array, "*batch m"]:
    """`rows.sum(axis=-2)`, as sums of slices, which vectorise along the columns."""
    n = rows.shape[-2]
    if namespace(rows) is np:
        return rows.sum(axis=-2)
    if n <= UNROLL_LIMIT:
        return total([rows[..., i, :] for i in range(n)])
    size = -(-n // UNROLL_LIMIT)
    whole = n - n % size
    slabs = total([rows[..., first : first + size, :] for first in range(0, whole, size)])
    sums = column_sums(materialise(slabs))
    return sums if whole == n else sums + column_sums(rows[..., whole:, :])


def total(terms: list[Array]) -> Array:
    """Like `sum`, without the leading zero, which XLA may not remove from a sum of floats."""
    return sum(terms[1:], terms[0])


def add_at(array: Array, index: Any, values: Array) -> Array:
    """`array` with `values` added at `index`. Repeats add up, and the input is left as it was."""
    if namespace(array, values) is jnp:
        return jnp.asarray(array).at[index].add(values, mode="promise_in_bounds")
    array = array.copy()
    np.add.at(array, index, values)
    return array


def lookup(array: Array, index: Any) -> Array:
    """`array[index]` for an index known to be in range, which spares XLA the checks."""
    if namespace(array, *jax.tree.leaves(index)) is np:
        return array[index]
    return jnp.asarray(array).at[index].get(mode="promise_in_bounds", wrap_negative_indices=False)
