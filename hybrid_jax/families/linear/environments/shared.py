"""The linear bandit with a fixed table of features."""

from typing import Self

import numpy as np
from jaxtyping import Float, Int

from hybrid_jax.families.linear.environments.bandits import TableBandit, unit_vectors
from hybrid_jax.families.linear.spec import LinearSpec
from hybrid_jax.families.recipes import Seed, random_source
from hybrid_jax.maths.arrays import Array, lookup, namespace
from hybrid_jax.support import checks


class LinearBandit(TableBandit):
    """Arm a in context x has the mean reward `features[x, a] @ theta`, plus noise. Contexts are
    drawn evenly.

    Args:
        features: [contexts, arms, d].
        theta: θ, as [d].
        noise: The noise is uniform on ±`noise`.

    >>> LinearBandit([[[1.0, 0.0], [0.0, 1.0]]], theta=[0.2, 0.7]).means
    array([[0.2, 0.7]])
    """

    features: Float[Array, "contexts arms d"]
    theta: Float[Array, "d"]
    noise: float = 1.0

    def __post_init__(self) -> None:
        features = checks.array("features", self.features, contexts=None, arms=None, d=None)
        theta = checks.array("theta", self.theta, d=features.shape[2])
        self._tabulate(features.swapaxes(1, 2), features @ theta, self.noise)
        self._set(features=features, theta=theta, noise=self.noise_width)

    @classmethod
    def random(
        cls, n_contexts: int, n_arms: int, n_features: int, *, seed: Seed = 0, noise: float = 1.0
    ) -> Self:
        """The paper's recipe: random unit features, turned so that θ = e₁ gives means ≥ 0.

        `seed` is a number, or a JAX key, which may be traced.
        """
        shape = checks.shape(n_contexts=n_contexts, n_arms=n_arms, n_features=n_features)
        features = unit_vectors(random_source(seed).normal(size=shape))
        return cls(
            features * namespace(features).sign(features[..., :1]), np.eye(1, shape[2])[0], noise
        )

    @classmethod
    def paper(cls) -> Self:
        """The instance of the paper's Figure 1."""
        return cls.random(20, 100, 10, seed=0)

    @property
    def spec(self) -> LinearSpec:
        return LinearSpec(*self.features.shape[1:])

    def pulled(self, context: Int[Array, ""], arm: Int[Array, ""]) -> Float[Array, "d"]:
        return lookup(self.features, (context, arm))
