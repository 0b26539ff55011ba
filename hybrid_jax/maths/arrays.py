"""Array helpers that work alike in JAX, for the simulator, and in NumPy, for live use."""

import math
from collections.abc import Sequence
from types import ModuleType
from typing import Any, TypeAlias, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Float, Real

#: A NumPy or a JAX array. The two libraries' type stubs do not mix, so only shapes are annotated.
Array: TypeAlias = Any
Scalar: TypeAlias = Any
Tree = TypeVar("Tree")

# Written out term by term, a short sum fuses into one vectorised kernel. Past this many terms a
# matrix product is faster, and far quicker to compile.
UNROLL_LIMIT = 16
CHUNK_ENTRIES = 2**18
IN_RANGE: dict[str, Any] = {"mode": "promise_in_bounds", "wrap_negative_indices": False}

NUMPY_TYPES = frozenset([np.ndarray, np.float64, np.int64, float, int])


def namespace(*arrays: object) -> ModuleType:
    """`jax.numpy` if any of the arrays belongs to JAX, otherwise `numpy`."""
    # A live decision calls this dozens of times, and asking for `jax.Array` is the slow test.
    for array in arrays:
        if type(array) not in NUMPY_TYPES and isinstance(array, jax.Array):
            return jnp
    return np


def scalar_namespace(*numbers: object) -> Any:
    """Like `namespace`, for single numbers. Python's functions are far quicker on them."""
    return _Scalars if namespace(*numbers) is np else jnp


class _Scalars:
    maximum, minimum, log, expm1 = max, min, math.log, np.expm1

    @staticmethod
    def where(condition: bool, first: float, second: float) -> float:
        return first if condition else second


def materialise(arrays: Tree) -> Tree:
    """Have XLA compute these arrays once, rather than again inside each of their readers."""
    if type(arrays) in NUMPY_TYPES:
        return arrays
    leaves = arrays if isinstance(arrays, tuple) else (arrays,)
    return arrays if namespace(*leaves) is np else lax.optimization_barrier(arrays)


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


def add_at(array: Array, index: Array, values: Array) -> Array:
    """`array` with `values` added at `index`. Repeats add up, and the input is left as it was."""
    if namespace(array, values) is jnp:
        return jnp.asarray(array).at[index].add(values, **IN_RANGE)
    array = array.copy()
    np.add.at(array, index, values)
    return array


def set_at(array: Array, index: Array, values: Array) -> Array:
    """`array` with `values` at `index`, as a copy. Places past its end are left out."""
    if namespace(array, index, values) is jnp:
        return jnp.asarray(array).at[index].set(values, mode="drop")
    if (fits := index < len(array)).any():
        array = array.copy()
        array[index[fits]] = values[fits]
    return array


def lookup(array: Array, index: object) -> Array:
    """`array[index]` for an index known to be in range, which spares XLA the checks."""
    if type(index) is int or namespace(array, *index if type(index) is tuple else (index,)) is np:
        return array[index]
    return jnp.asarray(array).at[index].get(**IN_RANGE)


def overlay(large: Array, small: Array) -> Array:
    """A copy of `large`, with `small` in its leading corner."""
    corner = tuple(map(slice, np.shape(small)))
    if namespace(large, small) is jnp:
        return jnp.asarray(large).at[corner].set(small)
    large = np.array(large)
    large[corner] = small
    return large


def scattered(array: np.ndarray, sizes: Sequence[int], *places: np.ndarray) -> np.ndarray:
    """Among zeros, with its last axes at these places in axes of these sizes. −1 is nowhere.

    >>> scattered(np.array([5, 6, 7]), [3], np.array([2, -1, 0]))
    array([7, 0, 5])
    """
    larger: Array = np.zeros(
        (*array.shape[: -len(sizes)], *(size + 1 for size in sizes)), array.dtype
    )
    larger[..., *np.ix_(*places)] = array
    return larger[..., *map(slice, sizes)].copy()


def chunks(n_rows: int, entries_per_row: int, entries: int = CHUNK_ENTRIES) -> list[slice]:
    """Slices of rows that each hold about so many entries."""
    size = max(1, entries // entries_per_row)
    if 0 < n_rows <= size:
        return [slice(0, size)]
    return [slice(start, start + size) for start in range(0, n_rows, size)]
