"""Smooth stand-ins for an oracle's choices, as functions of the visits that its data hold.

An action is chosen as often as its bound, blurred by the error of the estimate, beats the bound of
the optimal action.
"""

import math
from abc import ABC, abstractmethod
from typing import Generic, Self, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float

from hybrid_jax.core.behaviors import Boltzmann
from hybrid_jax.core.components import Component
from hybrid_jax.core.oracle import Oracle
from hybrid_jax.core.truth import PerAction, Truth
from hybrid_jax.maths.arrays import Array, Scalar

TruthT = TypeVar("TruthT", bound=Truth)

# A logistic curve of this slope is within 0.01 of the normal distribution function.
PROBIT_SLOPE = 1.7
# Choices are blurred by this fraction of the bonus too, or those without noise would have no
# gradient.
BLUR = 0.05
LEAST_VARIANCE = 1e-6
# A posterior draw is as far from the estimate as the estimate is from the truth.
DRAW_SCATTER = 2.0
# The forecast draws an estimate's error anew in each episode, but a real one lasts only until it
# is acted on. Under a fixed β, simulation shows this fraction of the variance to give better
# designs.
FIXED_BONUS_SCATTER = 0.4


class Surrogate(Component, ABC, Generic[TruthT]):
    """A differentiable forecast of an oracle's choices in a known model, for designing a log.

    Values are divided by the largest loss of any action.

    Attributes:
        optimal: The optimal policy's table.
        beta: The factor of 1/√N in the bonus. `cap` is the most that a bonus can be.
        noise: The variance of one observation.
        draws: Whether the oracle explores by a draw from its posterior, in place of a bonus.
        scatter: The variance of a score while exploring, over that of the estimate.
    """

    truth: TruthT
    loss: PerAction
    optimal: PerAction
    beta: Array
    cap: float
    noise: Array
    draws: bool
    scatter: float

    @classmethod
    def fitted(
        cls,
        truth: TruthT,
        oracle: Oracle,
        noise: Array,
        evidence: float,
        live: Array = 1,
        **own: Array,
    ) -> Self:
        """Read the widths off the oracle. One without a `beta` is taken to be like the default,
        whose bonus is √(2·evidence·noise/N) in the places that are `live`."""
        loss, beta = truth.losses, oracle.traits.beta
        unit, optimal = loss.max(), Boltzmann(math.inf).probabilities(-loss)
        cap, draws = oracle.traits.bonus_cap, oracle.traits.samples
        cap = math.inf if cap is None else float(cap / unit)
        scatter = DRAW_SCATTER if draws else 1.0 if beta is None else FIXED_BONUS_SCATTER
        noise = noise / unit**2 + LEAST_VARIANCE
        width = np.sqrt(2 * evidence * noise) if beta is None else np.full_like(noise, beta / unit)
        return cls(truth, loss / unit, optimal, live * width, cap, noise, draws, scatter, **own)

    @abstractmethod
    def odds(self, visits: PerAction, side: Scalar) -> PerAction:
        """The log-odds of each action, under optimism (`side` is +1) or pessimism (−1)."""

    def _scores(
        self, bonus: PerAction, error: PerAction, side: Scalar
    ) -> tuple[PerAction, PerAction]:
        """The mean of each action's score, less the optimal value, and its variance."""
        shift = jnp.where(side > 0, ~self.draws, -1) * jnp.minimum(bonus, self.cap)
        return shift - self.loss, jnp.where(side > 0, self.scatter, 1) * error


def contest(lead: PerAction, error: PerAction, bonus: PerAction, optimal: PerAction) -> PerAction:
    """Log-odds against the optimal action. `error` is the variance of the difference."""
    blur = BLUR**2 * (bonus**2 + under(optimal, bonus) ** 2)
    return (lead - under(optimal, lead)) * jax.lax.rsqrt(error / PROBIT_SLOPE**2 + blur + 1e-30)


def under(policy: PerAction, table: PerAction) -> Float[Array, "*places 1"]:
    """A table's mean over the actions of a policy."""
    return (policy * table).sum(axis=-1, keepdims=True)
