"""The bandit whose rewards are clicks."""

from typing import Self

import numpy as np
from jaxtyping import Float

from hybrid_jax.families.linear.environments.bandits import ClickBandit, unit_vectors
from hybrid_jax.families.logistic.laplace import sigmoid
from hybrid_jax.families.recipes import Seed, random_source
from hybrid_jax.maths.arrays import Array, namespace
from hybrid_jax.maths.compiler import repeat
from hybrid_jax.support import checks

ROUNDS = 100  # of the search for the intercept that gives a click rate


class LogisticBandit(ClickBandit):
    """An arm is clicked with the probability σ(features @ theta). Contexts are drawn evenly.

    Args:
        features: [contexts, arms, d] for one θ, or [contexts, d] for a θ for each arm.
        theta: [d], or [arms, d].

    >>> LogisticBandit([[1.0]], theta=[[0.0], [np.log(3)]]).means
    array([[0.5 , 0.75]])
    """

    features: Float[Array, "contexts *arms d"]
    theta: Float[Array, "*arms d"]

    def __post_init__(self) -> None:
        if np.ndim(self.theta) == 1:
            features = checks.array("features", self.features, contexts=None, arms=None, d=None)
            theta = checks.array("theta", self.theta, d=features.shape[2])
            self._tabulate(features.swapaxes(1, 2), sigmoid(features @ theta))
        else:
            features = checks.array("features", self.features, contexts=None, d=None)
            theta = checks.array("theta", self.theta, arms=None, d=features.shape[1])
            checks.shape(contexts=len(features), arms=len(theta))
            self._tabulate(features[:, :, None], sigmoid(features @ theta.T))
        self._set(features=features, theta=theta)

    @classmethod
    def random(
        cls,
        n_contexts: int,
        n_arms: int,
        n_features: int,
        *,
        seed: Seed = 0,
        rate: float = 0.01,
        spread: float = 1.0,
    ) -> Self:
        """A θ for each arm, and normal contexts after a constant 1. `seed` may be a JAX key.

        `rate` is the mean click rate, and `spread` the standard deviation of an arm's log-odds.
        """
        random, d = random_source(seed), checks.integer("n_features", n_features, 2) - 1
        rate = checks.number("rate", rate, 0, 1, exclusive=True)
        contexts = random.normal(size=checks.shape(n_contexts=n_contexts, n_features=d))
        slopes = unit_vectors(random.normal(size=checks.shape(n_arms=n_arms, n_features=d)))
        slopes = slopes * checks.number("spread", spread, 0)
        xp, odds = namespace(contexts, slopes, rate), contexts @ slopes.T

        def closer(_: Array, intercept: Array) -> Array:
            mean = sigmoid(intercept + odds).mean()
            return intercept + xp.log(rate / (1 - rate) * (1 - mean) / mean)

        intercept = xp.full((len(slopes), 1), repeat(xp, ROUNDS, closer, xp.zeros(())))
        features = xp.concatenate([xp.ones((len(contexts), 1)), contexts], axis=1)
        return cls(features, xp.concatenate([intercept, slopes], axis=1))
