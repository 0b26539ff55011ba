"""Non-negative factorisation of a matrix that is itself given as a product."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from hybrid_jax.paper.movielens.descent import minimise

STEPS = 3000
LEARNING_RATE = 0.03

Factors = tuple[Float[Array, "rows rank"], Float[Array, "columns rank"]]


def factorise(
    left: Float[np.ndarray, "rows width"],
    right: Float[np.ndarray, "columns width"],
    rank: int,
    rng: np.random.Generator,
) -> tuple[Float[np.ndarray, "rows rank"], Float[np.ndarray, "columns rank"]]:
    """W, H ≥ 0 that minimise ‖left rightᵀ − W Hᵀ‖², for a product with entries of order 1.

    Time and memory grow with rows + columns, not with their product.
    """
    start = tuple(
        rng.uniform(0.5, 1.0, (len(side), rank)).astype(np.float32) / rank**0.5
        for side in (left, right)
    )
    w, h = _fit(start, left.astype(np.float32), right.astype(np.float32))
    return np.asarray(w, np.float64), np.asarray(h, np.float64)


def squared_distance(
    factors: Factors, left: Float[Array, "rows width"], right: Float[Array, "columns width"]
) -> Float[Array, ""]:
    """‖left rightᵀ − W Hᵀ‖² from small Gram matrices, since ‖A Bᵀ‖² = ⟨AᵀA, BᵀB⟩."""
    w, h = factors
    # The terms nearly cancel, so a GPU's default of reduced precision would not do.
    gram = functools.partial(jnp.einsum, "ni,nj->ij", precision="highest")
    return (
        (gram(left, left) * gram(right, right)).sum()
        - 2 * (gram(left, w) * gram(right, h)).sum()
        + (gram(w, w) * gram(h, h)).sum()
    )


@jax.jit
def _fit(
    start: Factors, left: Float[Array, "rows width"], right: Float[Array, "columns width"]
) -> Factors:
    loss = functools.partial(squared_distance, left=left, right=right)
    return minimise(loss, start, steps=STEPS, learning_rate=LEARNING_RATE, non_negative=True)
