"""A smooth stand-in for a tabular oracle's choices, for designing a log."""

import math
from typing import Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float

from hybrid_jax.core.oracle import Oracle
from hybrid_jax.core.truth import PerAction
from hybrid_jax.families.surrogate import Surrogate, contest, under
from hybrid_jax.families.tabular.bernstein import two_sided_odds
from hybrid_jax.families.tabular.known import KnownMDP, variance
from hybrid_jax.maths.arrays import Array, Scalar
from hybrid_jax.maths.planning import backwards, stage_of


class TabularSurrogate(Surrogate[KnownMDP]):
    """`room` is the factor of 1/N in the bonus, upwards and downwards."""

    room: Float[Array, "2 horizon states actions"]

    @classmethod
    def of(cls, truth: KnownMDP, oracle: Oracle) -> Self:
        evidence = math.log(two_sided_odds(oracle.traits.confidence))
        live, (noise, room) = truth.live_states[:, None], _outcomes(truth)
        room = (oracle.traits.beta is None) * live * evidence * room / truth.losses.max()
        return cls.fitted(truth, oracle, noise, evidence, live, room=room)

    def odds(self, visits: PerAction, side: Scalar) -> PerAction:
        n = jnp.broadcast_to(1 + self.truth.pooled(visits), visits.shape)
        bonus = self.beta / jnp.sqrt(n) + jnp.where(side > 0, self.room[0], self.room[1]) / n
        now, error = self._scores(bonus, self.noise / n, side)

        def step(future: Array | None, h: Scalar) -> tuple[Array, Array]:
            """One backup of the bounds, each less V*."""
            lead, optimal = now[h], self.optimal[h]
            if future is not None:
                lead += stage_of(self.truth.transitions, h) @ future
            odds = contest(lead, error[h] + under(optimal, error[h]), bonus[h], optimal)
            return under(jax.nn.softmax(odds), lead)[:, 0], odds

        # Under optimism, bounds that are level keep the counts in proportion.
        return backwards(step, len(now))[1] + ((side > 0) & ~self.draws) * jnp.log(n)


def _outcomes(truth: KnownMDP) -> tuple[PerAction, Array]:
    """The variance of r + V*(s′), and how far above and below its mean it might be."""
    spec, values = truth.spec, truth.action_values.max(axis=-1)
    futures = np.concatenate([values[1:], np.zeros_like(values[:1])])
    noise = [variance(stage_of(truth.transitions, h), row) for h, row in enumerate(futures)]
    least, most = spec.reward_range if spec.rewards is None else (truth.rewards, truth.rewards)
    futures = futures[..., None]
    above = most + futures.max(axis=1, keepdims=True) - truth.action_values
    below = truth.action_values - least - futures.min(axis=1, keepdims=True)
    return np.stack(noise) + truth.noise_variance[:, None], np.stack([above, below])
