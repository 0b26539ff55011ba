"""The hard instance behind the paper's lower bound, Theorem 5.1."""

import copy
from typing import Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float, PRNGKeyArray

from hybrid_jax.core.components import derived
from hybrid_jax.families.linear.environments.bandits import DrawnBandit, FeatureDraw
from hybrid_jax.maths.arrays import Array, namespace
from hybrid_jax.support import checks

# The gap is an average over this many points, spread evenly on a golden-angle spiral.
TEST_POINTS = 2048


class HardInstance(DrawnBandit):
    """Two arms in two dimensions, with standard normal noise.

    The first arm's feature is a standard normal truncated to the unit disc, new in each episode,
    and the second's is 0. Each trial draws its own θ, uniformly on a circle.

    Args:
        radius: That of the circle. The hardest is 1/√(N0 + N1).

    >>> environment = HardInstance(0.5).instance(jax.random.key(0))
    >>> round(float(jnp.linalg.norm(environment.theta)), 3)
    0.5
    """

    radius: float
    theta: Float[Array, "2"] = derived()

    def __post_init__(self) -> None:
        radius = checks.number("radius", self.radius, 0, exclusive=True)
        index = np.arange(TEST_POINTS)
        self._set(
            radius=radius,
            noise_variance=1.0,
            theta=radius * np.array([1.0, 0.0]),
            test_columns=_columns((index + 0.5) / TEST_POINTS, index * (np.sqrt(5) - 1) / 2 % 1),
        )

    def instance(self, key: PRNGKeyArray) -> Self:
        angle = jax.random.uniform(key, maxval=2 * np.pi)
        environment = copy.copy(self)
        environment._set(theta=self.radius * jnp.stack([jnp.cos(angle), jnp.sin(angle)]))
        return environment

    def draw(self, key: PRNGKeyArray, episodes: int) -> FeatureDraw:
        features, noise = jax.random.split(key)
        return (
            _columns(*jax.random.uniform(features, (2, episodes))),
            jax.random.normal(noise, (episodes,)),
        )


def _columns(depth: Float[Array, "n"], turn: Float[Array, "n"]) -> Float[Array, "n 2 2"]:
    """Both arms' features from two uniform numbers: Box–Muller, with the length held below 1."""
    xp = namespace(depth)
    length, angle = xp.sqrt(-2 * xp.log1p(depth * float(np.expm1(-0.5)))), 2 * np.pi * turn
    first = length[:, None] * xp.stack([xp.cos(angle), xp.sin(angle)], axis=1)
    return xp.stack([first, xp.zeros_like(first)], axis=2)
