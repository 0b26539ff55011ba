"""Factorisations of positive definite matrices, which never need pivoting.

On a CPU, `jnp.linalg` hands a batch to XLA's thread pool and waits for it on a thread of that same
pool. With a worker on every core that can hang for good, so JAX arrays take these plain loops.
Large matrices go to LAPACK one at a time, which is safe.
"""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.scipy.linalg import cho_solve, solve_triangular
from jaxtyping import Float

from hybrid_jax.maths.arrays import Array, lookup, materialise, namespace

LAPACK_CALLS = {"cholesky", "eig", "eigh", "geqrf", "lu", "qr", "svd", "triangular_solve"}
LARGE = 127


def calls_lapack(traced: jax.stages.Traced) -> bool:
    """Whether code, such as a user's oracle, may be unsafe to batch on a CPU."""

    def calls(program: Array) -> bool:
        return any(
            step.primitive.name in LAPACK_CALLS or any(map(calls, jaxprs_in_params(step.params)))
            for step in program.eqns
        )

    try:
        from jax.extend.core import jaxprs_in_params

        return calls(traced.jaxpr)
    except (ImportError, AttributeError):  # JAX has changed: one trial at a time is always safe
        return True


def solve(
    matrix: Float[Array, "*batch d d"], targets: Float[Array, "*batch d n"]
) -> Float[Array, "*batch d n"]:
    """M⁻¹·targets, by Gauss–Jordan elimination."""
    if namespace(matrix, targets) is np:
        return np.linalg.solve(matrix, targets)
    if (d := matrix.shape[-1]) > LARGE:
        return _one_at_a_time(lambda own, x: cho_solve((cholesky(own), True), x), matrix, targets)

    def eliminate(i: Array, rows: Array) -> Array:
        column = rows[..., i, None]
        row, column = materialise((rows[..., i, None, :] / column[..., i, None, :], column))
        return jnp.where(jnp.arange(d)[:, None] == i, row, rows - column * row)

    return lax.fori_loop(0, d, eliminate, jnp.concatenate([matrix, targets], axis=-1))[..., d:]


def cholesky(matrix: Float[Array, "*batch d d"]) -> Float[Array, "*batch d d"]:
    """The lower triangular L with LLᵀ = M."""
    if namespace(matrix) is np:
        return np.linalg.cholesky(matrix)
    if (d := matrix.shape[-1]) > LARGE:
        return _one_at_a_time(jnp.linalg.cholesky, matrix)
    # The batch runs along the last axis, where it fills whole vectors however small d is.
    places, last = jnp.arange(d)[:, None], jnp.moveaxis(matrix.reshape(-1, d, d), 0, -1)

    def peel(rest: Array, i: Array) -> tuple[Array, Array]:
        row = lookup(rest, i)
        column = materialise(jnp.where(places >= i, row / jnp.sqrt(lookup(row, i)), 0))
        return rest - column[:, None] * column, column

    return lax.scan(peel, last, places[:, 0])[1].T.reshape(matrix.shape)


def inverse_cholesky(matrix: Float[Array, "d d"]) -> Float[Array, "d d"]:
    """L⁻¹."""
    root, identity = cholesky(matrix), namespace(matrix).eye(len(matrix))
    if namespace(matrix) is jnp and len(matrix) > LARGE:
        return solve_triangular(root, identity, lower=True)
    return solve(root, identity)


def log_determinant(matrix: Float[Array, "*batch d d"]) -> Float[Array, "*batch"]:
    return 2 * namespace(matrix).log(cholesky(matrix).diagonal(axis1=-2, axis2=-1)).sum(axis=-1)


def _one_at_a_time(function: Callable[..., Array], *matrices: Array) -> Array:
    if matrices[0].ndim == 2:
        return function(*matrices)
    stacks = [each.reshape(-1, *each.shape[-2:]) for each in matrices]
    return lax.map(lambda own: function(*own), stacks).reshape(matrices[-1].shape)
