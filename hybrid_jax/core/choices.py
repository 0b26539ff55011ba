"""Smooth stand-ins for an oracle's choices, as functions of the visits that its data hold.

An action is chosen as often as its bound, blurred by the error of the estimate, beats the bound of
the optimal action.
"""

import math
from abc import ABC, abstractmethod
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float

from hybrid_jax.core.behaviors import Boltzmann
from hybrid_jax.core.components import Component
from hybrid_jax.core.posterior import PosteriorSampling
from hybrid_jax.core.protocols import Oracle
from hybrid_jax.core.spec import LinearTruth, TabularSpec, TabularTruth
from hybrid_jax.families.linear.coverage.concentrability import by_model, feature_rows
from hybrid_jax.families.tabular.truth import Truth, live_states, losses, pooled, variance
from hybrid_jax.maths.arrays import Array, Scalar
from hybrid_jax.maths.linalg import solve
from hybrid_jax.maths.planning import backwards, stage_of

Table = Float[Array, "*places actions"]

# A logistic curve of this slope is within 0.01 of the normal distribution function.
PROBIT_SLOPE = 1.7
# Choices are blurred by this share of the bonus too, or those without noise would have no gradient.
BLUR = 0.05
LEAST_VARIANCE = 1e-6
# A posterior draw is as far from the estimate as the estimate is from the truth.
DRAW_SCATTER = 2.0
# The forecast draws an estimate's error anew in each episode, but a real one lasts only until it
# is acted on. Under a fixed β, simulation shows this share of the variance to give better designs.
FIXED_BONUS_SCATTER = 0.4


class Choices(Component, ABC):
    """A model as an oracle meets it, in units of the largest loss.

    Attributes:
        optimal: The optimal policy's table.
        beta: The factor of 1/√N in the bonus. `cap` is the most that a bonus can be.
        noise: The variance of one observation.
        draws: Whether the oracle explores by a draw from its posterior, in place of a bonus.
        scatter: The variance of a score while exploring, over that of the estimate.
    """

    truth: Any
    loss: Table
    optimal: Table
    beta: Array
    cap: float
    noise: Array
    draws: bool
    scatter: float

    @abstractmethod
    def odds(self, visits: Table, side: Scalar) -> Table:
        """The log-odds of each action, under optimism (`side` is +1) or pessimism (−1)."""

    def _scores(self, bonus: Table, error: Table, side: Scalar) -> tuple[Table, Table]:
        """The mean of each action's score, less the optimal value, and its variance."""
        shift = jnp.where(side > 0, ~self.draws, -1) * jnp.minimum(bonus, self.cap)
        return shift - self.loss, jnp.where(side > 0, self.scatter, 1) * error


class LinearChoices(Choices):
    ridge: float

    def odds(self, visits: Table, side: Scalar) -> Table:
        rows, weights = feature_rows(self.truth), by_model(self.truth, visits)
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
            apart = rarity + _under(self.optimal, rarity)
        bonus = self.beta * jnp.sqrt(rarity + 1e-30)
        return _contest(*self._scores(bonus, self.noise * apart, side), bonus, self.optimal)


class TabularChoices(Choices):
    """`room` is the factor of 1/N in the bonus, upwards and downwards."""

    room: Float[Array, "2 horizon states actions"]

    def odds(self, visits: Table, side: Scalar) -> Table:
        n = jnp.broadcast_to(1 + pooled(self.truth, visits), visits.shape)
        bonus = self.beta / jnp.sqrt(n) + jnp.where(side > 0, self.room[0], self.room[1]) / n
        now, error = self._scores(bonus, self.noise / n, side)

        def step(future: Array | None, h: Any) -> tuple[Array, Array]:
            """One backup of the bounds, each less V*."""
            lead, optimal = now[h], self.optimal[h]
            if future is not None:
                lead += stage_of(self.truth.transitions, h) @ future
            odds = _contest(lead, error[h] + _under(optimal, error[h]), bonus[h], optimal)
            return _under(jax.nn.softmax(odds), lead)[:, 0], odds

        # Under optimism, bounds that are level keep the counts in proportion.
        return backwards(step, len(now))[1] + ((side > 0) & ~self.draws) * jnp.log(n)


def choices(truth: Truth, spec: Any, oracle: Oracle) -> Choices:
    """Read the widths off the oracle. One without a `beta` is taken to be like the defaults."""
    loss, beta = losses(truth), getattr(oracle, "beta", None)
    unit, optimal = loss.max(), Boltzmann(math.inf).probabilities(-loss)
    cap = getattr(oracle, "bonus_cap", None)
    cap = math.inf if cap is None else float(cap / unit)
    draws = isinstance(oracle, PosteriorSampling)
    scatter = DRAW_SCATTER if draws else 1.0 if beta is None else FIXED_BONUS_SCATTER
    evidence = math.log(2 / (1 - getattr(oracle, "confidence", 0.95)))

    def common(noise: Array, live: Array) -> tuple[Truth, Table, Table, Array, float, Array]:
        noise = noise / unit**2 + LEAST_VARIANCE
        width = np.sqrt(2 * evidence * noise) if beta is None else np.full_like(noise, beta / unit)
        return truth, loss / unit, optimal, live * width, cap, noise

    if isinstance(truth, LinearTruth):
        ridge = getattr(oracle, "ridge", 1.0)
        return LinearChoices(*common(truth.noise_variance, 1), draws, scatter, ridge)
    live, (noise, room) = live_states(truth, spec)[:, None], _outcomes(truth, spec)
    room = (beta is None) * live * evidence * room / unit
    return TabularChoices(*common(noise, live), draws, scatter, room)


def _outcomes(truth: TabularTruth, spec: TabularSpec) -> tuple[Table, Array]:
    """The variance of r + V*(s′), and how far above and below its mean it might be."""
    values = truth.action_values.max(axis=-1)
    futures = np.concatenate([values[1:], np.zeros_like(values[:1])])
    noise = [variance(stage_of(truth.transitions, h), row) for h, row in enumerate(futures)]
    least, most = spec.reward_range if spec.rewards is None else (truth.rewards, truth.rewards)
    futures = futures[..., None]
    above = most + futures.max(axis=1, keepdims=True) - truth.action_values
    below = truth.action_values - least - futures.min(axis=1, keepdims=True)
    return np.stack(noise) + truth.noise_variance[:, None], np.stack([above, below])


def _inverse(matrices: Float[Array, "models d d"]) -> Float[Array, "models d d"]:
    identity = jnp.broadcast_to(jnp.eye(matrices.shape[-1]), matrices.shape)
    inverse = solve(jax.lax.stop_gradient(matrices), identity)
    # A Newton step leaves the inverse as it is, and gives it its derivative without another solve.
    return 2 * inverse - inverse @ matrices @ inverse


def _contest(lead: Table, error: Table, bonus: Table, optimal: Table) -> Table:
    """Log-odds against the optimal action. `error` is the variance of the difference."""
    blur = BLUR**2 * (bonus**2 + _under(optimal, bonus) ** 2)
    return (lead - _under(optimal, lead)) * jax.lax.rsqrt(error / PROBIT_SLOPE**2 + blur + 1e-30)


def _under(policy: Table, table: Table) -> Float[Array, "*places 1"]:
    """A table's mean over the actions of a policy."""
    return (policy * table).sum(axis=-1, keepdims=True)
