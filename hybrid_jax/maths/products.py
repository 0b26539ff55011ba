"""Products of small matrices with columns of features, in NumPy and in JAX.

In JAX, sums of up to `UNROLL_LIMIT` terms are written out, so that each product is one kernel that
runs along the columns. Anything else is the plain matrix product, which tests compare them with.
"""

import functools
import itertools
from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import scipy
from jaxtyping import Float, Int

from hybrid_jax.maths.arrays import (
    UNROLL_LIMIT,
    Array,
    Scalar,
    chunks,
    column_sums,
    materialise,
    namespace,
    total,
    weighted_sum,
)

# From this many features and columns on, a quadratic form reads one triangle in bands of rows.
BANDED_SIZE, BANDS = 64, 4
SPARSE_SIZE = 128  # from so many features on, NumPy looks for those that all columns share
# OpenBLAS multiplies so few on the calling thread. Once woken, SciPy's threads and NumPy's would
# fight for the cores, which is also why a rank-one change does not use `dger`.
UNTHREADED_ENTRIES = 2**18

Matrices = Float[Array, "models d d"]
#: Features, a column for each arm if the model is shared, and for each context if it is disjoint.
Columns = Float[Array, "d n"]
Forms = Float[Array, "models n"]


def diagonal(matrices: Matrices) -> Float[Array, "models d"]:
    return matrices.reshape(len(matrices), -1)[:, :: matrices.shape[1] + 1]


def row_sums(tables: list[Float[Array, "*rows n"]]) -> Sequence[Float[Array, "*rows"]]:
    """Each table's sums along its last axis."""
    if type(tables[0]) is np.ndarray:
        ones = _ones(tables[0].shape[-1])
        return [table.dot(ones) for table in tables]
    if tables[0].shape[-1] > UNROLL_LIMIT:
        return materialise(tuple(table.sum(axis=-1) for table in tables))
    return materialise(tuple(total(list(jnp.unstack(table, axis=-1))) for table in tables))


def times(
    matrix: Float[Array, "*models m d"], features: Float[Array, "*#models d n"]
) -> Float[Array, "*models m n"]:
    """`matrix @ features`."""
    if _is_small(matrix, features):
        return _times(matrix, features)
    if features.ndim > 2:
        return matrix @ features
    if matrix.ndim == 2:
        if len(matrix) == 1 and features.shape[1] >= BANDED_SIZE and namespace(matrix) is jnp:
            return weighted_sum(matrix[0], features)[None]
        return matrix.dot(features)
    # One tall product is quicker than a batch of them.
    return matrix.reshape(-1, len(features)).dot(features).reshape(*matrix.shape[:-1], -1)


def times_vector(matrix: Float[Array, "m d"], vector: Float[Array, "d"]) -> Float[Array, "m"]:
    """`matrix @ vector`. Some versions of XLA vectorise this sum, but not that product."""
    if type(matrix) is type(vector) is np.ndarray:
        return matrix.dot(vector)
    return (matrix * materialise(vector)).sum(axis=1)


def symmetric_times(matrix: Float[Array, "d d"], vector: Float[Array, "d"]) -> Float[Array, "d"]:
    """`matrix @ vector` for a symmetric matrix, whose rows JAX can read in place of columns."""
    if type(matrix) is type(vector) is np.ndarray and len(vector) > SPARSE_SIZE:
        from scipy.linalg import blas  # it reads half of the matrix. Small models never wait for it

        return blas.dsymv(1.0, matrix.T, vector)
    if _is_small(matrix, vector):
        return weighted_sum(vector, matrix)
    return times_vector(matrix, vector)


def outer(vector: Float[Array, "d"]) -> Float[Array, "d d"]:
    column = vector[:, None]
    return column.dot(column.T) if type(vector) is np.ndarray else column * vector


class RankOne(NamedTuple):
    """weight·vvᵀ, not yet formed."""

    weight: Scalar
    vector: Float[Array, "d"]

    def formed(self) -> Float[Array, "d d"]:
        return self.weight * outer(self.vector)

    def add_to(self, matrix: Float[np.ndarray, "d d"]) -> None:
        """In place, without the temporary matrices of `+= formed()`."""
        row = self.vector[None]
        for rows in chunks(len(matrix), len(matrix), UNTHREADED_ENTRIES):
            # BLAS works on a copy of a matrix in another order. Assigning one to itself is free.
            matrix[rows] = scipy.linalg.blas.dgemm(
                self.weight, row.T, row[:, rows], 1.0, matrix[rows].T, overwrite_c=True
            ).T


def column_dots(a: Float[Array, "*models d n"], b: Float[Array, "*#models d n"]) -> Array:
    """The dot product of each column of `a` with the same column of `b`."""
    if type(a) is type(b) is np.ndarray and a.shape[-1] == 1:
        return a[..., 0].dot(b) if b.ndim == 2 else np.vecdot(a.mT, b.mT)
    return column_sums(a * b)


def quadratic_form(matrices: Matrices, features: Columns) -> Forms:
    """φᵀMφ for each column φ and a symmetric M."""
    if _is_small(matrices, features):
        return _quadratic_form(matrices, features)
    is_wide = len(features) > SPARSE_SIZE and matrices.shape[:-2] == (1,) and features.shape[1] > 8
    if is_wide and namespace(matrices, features) is np:
        differs = np.flatnonzero((features != features[:, :1]).any(axis=1))
        if 2 * len(differs) < len(features):
            # φ = first + apart, and one-hot contexts leave most of `apart` zeros.
            first, apart = features[:, 0].copy(), features[differs] - features[differs, :1]
            moved, inner = symmetric_times(matrices[0], first), block(matrices, differs) @ apart
            return moved @ first + column_dots(2 * moved[differs, None] + inner, apart)
    if namespace(matrices, features) is np or min(features.shape) < BANDED_SIZE:
        return column_dots(times(matrices, features), features)

    def band(first: int, end: int) -> Forms:
        """Some rows as far as the diagonal. What lies left of their own square counts twice."""
        rows = matrices[:, first:end, :end] * np.where(np.arange(end) < first, 2, 1)
        return column_dots(times(rows, features[:end]), features[first:end])

    edges = [len(features) * number // BANDS for number in range(BANDS + 1)]
    return total([band(*ends) for ends in itertools.pairwise(edges)])


def block(matrices: Matrices, places: Int[np.ndarray, " k"]) -> Float[np.ndarray, "models k k"]:
    """Some rows and the same columns. One flat index is several times as quick as two."""
    flat = places[:, None] * matrices.shape[-1] + places
    return matrices.reshape(len(matrices), -1).take(flat, axis=1, mode="clip")


def both_forms(matrices: Matrices, features: Columns) -> tuple[Forms, Forms]:
    """φᵀMφ and ‖Mφ‖² for each column φ and a symmetric M."""
    if _is_small(matrices, features) and features.shape[1] > 1:
        return _both_forms(matrices, features)
    moved = materialise(times(matrices, features))
    return column_dots(moved, features), column_dots(moved, moved)


# A product with ones is several times as quick as NumPy's sum of a small table.
_ones = functools.lru_cache(np.ones)


def _is_small(matrix: Array, features: Array) -> bool:
    is_numpy = type(matrix) is type(features) is np.ndarray
    return not is_numpy and matrix.shape[-1] <= UNROLL_LIMIT


# Under `jit`, the many terms below are traced and batched once for all of their uses.
@jax.jit
def _times(matrix: Array, features: Array) -> Array:
    d = matrix.shape[-1]
    return _dot(jnp.split(matrix, d, axis=-1), jnp.split(features, d, axis=-2))


@jax.jit
def _quadratic_form(matrices: Matrices, features: Columns) -> Forms:
    rows, phi = _triangle(matrices), jnp.split(features, len(features))
    return 2 * _dot(phi, [_dot([*row[:-1], row[-1] / 2], phi) for row in rows])


@jax.jit
def _both_forms(matrices: Matrices, features: Columns) -> tuple[Forms, Forms]:
    rows, phi = _triangle(matrices), jnp.split(features, len(features))
    moved = [_dot(row + [own[i] for own in rows[i + 1 :]], phi) for i, row in enumerate(rows)]
    return _dot(moved, phi), _dot(moved, moved)


def _triangle(matrices: Matrices) -> list[list[Float[Array, "models 1"]]]:
    """Each row's entries, as far as the diagonal."""
    models, d, _ = matrices.shape
    entries = jnp.split(matrices.reshape(models, -1), d * d, axis=1)
    return [entries[i * d : i * d + i + 1] for i in range(d)]


def _dot(first: list[Array], second: list[Array]) -> Array:
    return total([a * b for a, b in zip(first, second, strict=False)])
