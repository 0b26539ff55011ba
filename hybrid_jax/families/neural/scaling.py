"""Units for observations and returns that follow the data, so that a network needs none."""

from typing import NamedTuple, Self

import jax.numpy as jnp
from jax import lax
from jaxtyping import Bool, Float

from hybrid_jax.core.trajectory import Trajectory
from hybrid_jax.maths.arrays import Array
from hybrid_jax.maths.standardiser import Standardiser

# A feature that has seldom varied would otherwise have scores that swamp the rest.
LARGEST_SCORE = 10.0


class Inputs(NamedTuple):
    """The standard scores of observations, over the `count` seen so far."""

    standardiser: Standardiser
    count: Float[Array, ""]

    @classmethod
    def blank(cls, n_features: int) -> Self:
        return cls(Standardiser.blank(n_features, jnp), jnp.zeros(()))

    def scores(self, observations: Float[Array, "*rows d"]) -> Float[Array, "*rows d"]:
        return self.standardiser.scores(observations).clip(-LARGEST_SCORE, LARGEST_SCORE)

    def including(self, steps: Trajectory) -> Self:
        old, valid = self.standardiser, steps.valid[:, None]
        rows = jnp.where(valid, steps.observation, steps.observation[steps.valid.argmax()])
        wider, count = old.reaching(rows, self.count == 0), self.count + steps.valid.sum()
        scores = jnp.where(valid, wider.scores(rows), 0)
        # The earlier scores have mean 0 and variance 1, or are all 0 if the feature never varied.
        mean = scores.sum(axis=0) / count.clip(1)
        square = ((scores**2).sum(axis=0) + self.count * (old.inverse_std > 0)) / count.clip(1)
        new = wider.moved(mean, square - mean**2)[0]
        parts = (jnp.where(steps.valid.any(), *pair) for pair in zip(new, old, strict=True))
        return type(self)(Standardiser(*parts), count)


class Returns(NamedTuple):
    """The size of returns: the `largest` discounted sum of rewards since a termination.

    The sum is discounted into the past, so that it can be kept up one step at a time. Like a
    target, it goes on past a truncation, and so it has the right size even for shuffled rows.
    """

    largest: Float[Array, ""]
    running: Float[Array, ""]

    @classmethod
    def blank(cls) -> Self:
        return cls(jnp.zeros(()), jnp.zeros(()))

    @property
    def unit(self) -> Float[Array, ""]:
        """1 stands in until there has been a reward."""
        return self.largest + (self.largest == 0)

    def including(self, steps: Trajectory, discount: float) -> Self:
        def step(own: Self, row: tuple[Array, Bool[Array, ""], Array]) -> tuple[Self, None]:
            reward, is_valid, is_final = row
            running = jnp.where(is_valid, reward + discount * own.running, own.running)
            largest = jnp.maximum(own.largest, abs(running))
            return type(own)(largest, jnp.where(is_valid & is_final, 0, running)), None

        return lax.scan(step, self, (steps.reward, steps.valid, steps.terminated))[0]
