"""A smooth stand-in for a linear oracle's choices, for designing a log."""

import math
from typing import Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float

from hybrid_jax.core.oracle import Oracle
from hybrid_jax.core.truth import PerAction
from hybrid_jax.families.linear.known import KnownBandit
from hybrid_jax.families.linear.standard_ridge import LEAST_NOISE
from hybrid_jax.families.linear.widths import odds_of
from hybrid_jax.families.surrogate import Surrogate, contest, under
from hybrid_jax.maths.arrays import Array, Scalar
from hybrid_jax.maths.linalg import solve


class LinearSurrogate(Surrogate[KnownBandit]):
    """`ridge` is the penalty on each feature. A scale-free oracle sees standard scores."""

    ridge: Float[Array, "#d"]

    @classmethod
    def of(cls, truth: KnownBandit, oracle: Oracle) -> Self:
        evidence = math.log(odds_of(oracle.traits.confidence))
        ridge = oracle.traits.ridge or 1.0
        if oracle.is_scale_free:
            truth = truth.standardised()
            fraction = truth.noise_variance / (truth.noise_variance + truth.means.var())
            d = truth.features.shape[-1] - 1
            ridge = max(fraction, LEAST_NOISE) * np.append(1, np.full(d, d))
        return cls.fitted(truth, oracle, truth.noise_variance, evidence, ridge=ridge)

    def odds(self, visits: PerAction, side: Scalar) -> PerAction:
        rows, weights = self.truth.feature_rows, self.truth.by_model(visits)
        identity = jnp.eye(rows.shape[1])
        gram = (weights[:, None] * rows.T) @ rows
        # The small multiple of the diagonal keeps collinear features from rounding to singular.
        solved = rows @ _inverse(gram * (1 + 1e-12 * identity) + self.ridge * identity)
        # `rarity` is φᵀΛ⁻¹φ, which acts as 1/N. `apart` is the same for φ − φ*.
        if len(solved) == 1:
            pair = [each.reshape(*visits.shape, -1) for each in (solved, rows)]
            moved = [x - (self.optimal[..., None] * x).sum(axis=1, keepdims=True) for x in pair]
            rarity, apart = (abs((a * b).sum(axis=-1)) for a, b in (pair, moved))
        else:
            rarity = abs((solved * rows).sum(axis=-1)).T
            apart = rarity + under(self.optimal, rarity)
        bonus = self.beta * jnp.sqrt(rarity + 1e-30)
        return contest(*self._scores(bonus, self.noise * apart, side), bonus, self.optimal)


def _inverse(matrices: Float[Array, "models d d"]) -> Float[Array, "models d d"]:
    identity = jnp.broadcast_to(jnp.eye(matrices.shape[-1]), matrices.shape)
    inverse = solve(jax.lax.stop_gradient(matrices), identity)
    # A Newton step leaves the inverse as it is, and gives it its derivative without another solve.
    return 2 * inverse - inverse @ matrices @ inverse
