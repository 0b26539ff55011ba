"""Gradient descent on a forecast of regret and gap.

The online episodes are cut into a few phases, each summed up by its average policy. Those policies
are a fixed point: each is what optimism chooses, given the log and the visits up to its own end.
The gap is that of pessimism between the phases, averaged over the episodes.

A step of the search moves the fixed point, its adjoint and the behavior a little each, so that a
gradient costs one pass and not a solve.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Float
from scipy.special import softmax

from hybrid_jax.core.truth import PerAction
from hybrid_jax.families.surrogate import Surrogate
from hybrid_jax.maths.arrays import Array, Scalar, namespace
from hybrid_jax.maths.compiler import promotion
from hybrid_jax.maths.disk_cache import keeping_programs

PHASES = 3
# The first phase is at most this fraction of the log's length, and the others grow geometrically.
FIRST_PHASE = 0.2
DAMPING = 0.07
SETTLING_STEPS = 80
# Each call waits for the interpreter, which another thread may hold, and lets Ctrl-C in.
STEPS_AT_ONCE = 20
LEARNING_RATE = 0.03
LEAST_LOG_ODDS = -25.0
# At a stable fixed point the adjoint's entries add up to about 1/DAMPING. Far more is divergence.
MOST_ADJOINT = 10 / DAMPING

ADAM = optax.chain(optax.clip_by_global_norm(1.0), optax.scale_by_adam(b2=0.99, eps=1e-10))


class Problem(NamedTuple):
    """`allowance` is the most that a logged episode may lose, in the units of `choices.loss`."""

    choices: Surrogate
    optimal_visits: PerAction
    prior_visits: PerAction
    n_offline: float
    n_online: float
    allowance: float


class Search(NamedTuple):
    """`policies` holds the logits of each phase's policy."""

    behavior: PerAction
    optimiser: optax.OptState
    policies: Float[Array, "phases *places actions"]
    adjoint: Float[Array, "phases *places actions"]


def optimise(problem: Problem, shape: tuple[int, ...], weight: float, steps: int) -> PerAction:
    """The occupancy of the best log. Places that `shape` leaves out share their probabilities."""
    logits, zeros = np.zeros(shape), np.zeros((PHASES, *problem.choices.loss.shape))
    weights = np.array([1 - weight, weight])
    numbers = np.add.outer(range(0, steps, STEPS_AT_ONCE), range(STEPS_AT_ONCE))
    rates = LEARNING_RATE * (1 + np.cos(np.pi * numbers / steps)) / 2
    with jax.enable_x64(), promotion(), keeping_programs():
        fixed, search = jax.device_put((problem, Search(logits, ADAM.init(logits), zeros, zeros)))
        for _ in range(SETTLING_STEPS // STEPS_AT_ONCE):
            search, uniform_costs = _steps(fixed, search, weights, 0 * rates[0], STEPS_AT_ONCE)
        weights = weights / np.maximum(uniform_costs, 1e-12)
        for done, own in zip(range(0, steps, STEPS_AT_ONCE), rates, strict=True):
            search, _ = _steps(fixed, search, weights, own, min(steps - done, STEPS_AT_ONCE))
        return _logged(problem, softmax(np.asarray(search.behavior), axis=-1))


def _logged(problem: Problem, behavior: PerAction) -> PerAction:
    """A behavior's occupancy, mixed with as much of the optimal policy's as the floor needs."""
    xp, choices = namespace(behavior), problem.choices
    visits = choices.truth.occupancy(xp.broadcast_to(behavior, choices.loss.shape))
    lost = xp.maximum((visits * choices.loss).sum(), 1e-100)
    fraction = xp.minimum(problem.allowance / lost, 1)
    return fraction * visits + (1 - fraction) * problem.optimal_visits


def _forecast(problem: Problem, behavior: PerAction, policies: Array) -> tuple[Array, Array]:
    """The policies one step nearer their fixed point, and the mean regret and gap of an episode."""
    choices = problem.choices
    first = jnp.minimum(FIRST_PHASE * problem.n_offline / (problem.n_online + 1), 1 / PHASES)
    fractions = jnp.diff(first ** np.linspace(1, 0, PHASES), prepend=0)
    played = choices.truth.occupancy(jax.nn.softmax(policies))
    log = problem.prior_visits + problem.n_offline * _logged(problem, jax.nn.softmax(behavior))
    # The data as they stand after the log, and then after each phase.
    data = log + problem.n_online * jnp.tensordot(
        np.tri(PHASES + 1, PHASES, -1) * fractions, played, 1
    )
    both_sides = jax.vmap(choices.odds, in_axes=(None, 0))
    optimism, pessimism = jax.vmap(both_sides, (0, None), out_axes=1)(data, np.array([1, -1]))

    wanted = jnp.maximum(jax.nn.log_softmax(optimism[1:]), LEAST_LOG_ODDS)
    recommended = choices.truth.occupancy(jax.nn.softmax(pessimism))
    regrets, gaps = (jnp.tensordot(d, choices.loss, log.ndim) for d in (played, recommended))
    costs = jnp.stack([regrets, (gaps[:-1] + gaps[1:]) / 2]) @ fractions
    return policies + DAMPING * jnp.arcsinh(wanted - policies), costs


@jax.jit
def _steps(
    problem: Problem, search: Search, weights: Float[Array, "2"], rates: Array, count: int
) -> tuple[Search, Float[Array, "2"]]:
    def step(i: Array, carry: tuple[Search, Array]) -> tuple[Search, Array]:
        return _step(problem, carry[0], weights, rates[i])

    return jax.lax.fori_loop(0, count, step, (search, jnp.zeros(2)))


def _step(
    problem: Problem, search: Search, weights: Float[Array, "2"], rate: Scalar
) -> tuple[Search, Float[Array, "2"]]:
    (policies, costs), pull_back = jax.vjp(
        lambda *logits: _forecast(problem, *logits), search.behavior, search.policies
    )
    # This is the gradient of the cost's logarithm, whose size stays steady as the cost falls.
    gradient, adjoint = pull_back((search.adjoint, weights / (weights @ costs + 1e-30)))
    adjoint /= jnp.maximum(abs(adjoint).sum() / MOST_ADJOINT, 1)
    direction, optimiser = ADAM.update(gradient, search.optimiser)
    return Search(search.behavior - rate * direction, optimiser, policies, adjoint), costs
