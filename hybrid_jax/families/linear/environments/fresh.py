"""The linear bandit whose arms have new features in every episode."""

import jax
import numpy as np
from jaxtyping import PRNGKeyArray

from hybrid_jax.core.components import static
from hybrid_jax.families.linear.environments.bandits import DrawnBandit, FeatureDraw, unit_vectors
from hybrid_jax.support import checks


class FreshLinearBandit(DrawnBandit):
    """Each episode draws every arm's features uniformly from the unit sphere, as the paper's text
    has it. An arm has the mean reward `features @ theta`, plus noise uniform on ±`noise`.

    Args:
        theta: θ, as [d].
        n_arms: The arms in each episode.
        noise: The half-width of the noise.
        n_test_contexts: The size of the one fixed sample that the gap and the concentrability
            are averaged over.

    >>> FreshLinearBandit([1.0, 0.0, 0.0], n_arms=10).spec
    LinearSpec(n_arms=10, n_features=3)
    """

    n_arms: int = static()
    noise: float = 1.0
    n_test_contexts: int = static(default=256)

    def __post_init__(self) -> None:
        theta = checks.array("theta", self.theta, d=None)
        noise = checks.number("noise", self.noise, 0)
        shape = checks.shape(n_test_contexts=self.n_test_contexts, n_arms=self.n_arms, d=len(theta))
        features = unit_vectors(checks.random_state(0).normal(size=shape))
        self._set(
            theta=theta,
            n_arms=shape[1],
            noise=noise,
            n_test_contexts=shape[0],
            test_columns=np.ascontiguousarray(features.swapaxes(1, 2)),
            noise_variance=noise**2 / 3,
        )

    def draw(self, key: PRNGKeyArray, episodes: int) -> FeatureDraw:
        features, noise = jax.random.split(key)
        normal = jax.random.normal(features, (episodes, self.n_arms, len(self.theta)))
        return (
            unit_vectors(normal).swapaxes(1, 2),
            self.noise * jax.random.uniform(noise, (episodes,), minval=-1),
        )
