"""Policies in a model that is known in full: their tables, their visits and their values."""

from typing import Any

import numpy as np
from jaxtyping import Bool, Float

from hybrid_jax.core import checks
from hybrid_jax.core.protocols import Behavior
from hybrid_jax.core.spec import LinearTruth, TabularSpec, TabularTruth
from hybrid_jax.maths.arrays import Array, namespace
from hybrid_jax.maths.planning import over_steps, stage_of
from hybrid_jax.runner.settings import as_behavior

Truth = LinearTruth | TabularTruth


def action_values(truth: Truth) -> Float[np.ndarray, "*places actions"]:
    """Q*, over [contexts, arms] or [H, S, A]. A policy's table has the same shape."""
    return truth.means if isinstance(truth, LinearTruth) else truth.action_values


def losses(truth: Truth) -> Float[Array, "*places actions"]:
    """V* − Q*. Weighted by a policy's occupancy, it sums to that policy's gap."""
    values = action_values(truth)
    return values.max(axis=-1, keepdims=True) - values


def policy_table(name: str, policy: Any, truth: Truth) -> Float[np.ndarray, "*places actions"]:
    """The probabilities of a behavior or a bare table. `name` is the argument, for errors."""
    if policy is not None and not isinstance(policy, Behavior):
        policy = checks.probabilities(name, policy)
    try:
        table = np.asarray(as_behavior(policy).probabilities(action_values(truth)), np.float64)
        checks.probabilities(name, table)
    except ValueError as error:
        raise ValueError(str(error).replace("behavior", name, 1)) from None
    return table / table.sum(axis=-1, keepdims=True)


def occupancy(truth: Truth, policy: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
    """d: the chance that an episode has each place and action. Batch axes may lead."""
    if isinstance(truth, LinearTruth):
        return policy / len(truth.means)
    xp, steps_first = namespace(policy), namespace(policy).moveaxis(policy, -3, 0)

    def step(states: Array, h: Any) -> tuple[Array, Array]:
        pairs = states[..., None] * steps_first[h]
        return xp.tensordot(pairs, stage_of(truth.transitions, h), axes=2), pairs

    start = xp.broadcast_to(truth.start, steps_first.shape[1:-1])
    return xp.moveaxis(over_steps(step, start, range(len(steps_first)), xp)[1], 0, -3)


def next_values(
    truth: TabularTruth, policy: Float[np.ndarray, "*batch horizon states actions"]
) -> Float[np.ndarray, "*batch horizon states"]:
    """The policy's value from step h + 1 on, for each step h. The last row is 0."""
    values = np.zeros(policy.shape[:-1])
    for h in range(policy.shape[-3] - 1, 0, -1):
        future = np.inner(values[..., h, :], stage_of(truth.transitions, h))
        backed_up = stage_of(truth.rewards, h) + future
        values[..., h - 1, :] = (policy[..., h, :, :] * backed_up).sum(axis=-1)
    return values


def live_states(truth: TabularTruth, spec: TabularSpec) -> Bool[np.ndarray, "states"]:
    """All but the endings, which are stored as states that never pay and are never left."""
    stays = np.einsum("hsas->hsa", truth.transitions) == 1
    ended = (stays & (truth.rewards == 0)).all(axis=(0, 2)) & (truth.noise_variance == 0)
    return ~(ended & spec.has_endings)


def pooled(truth: TabularTruth, visits: Float[Array, "*batch horizon states actions"]) -> Array:
    """Visits by stage: the steps of a stationary model add up, as their counts do."""
    return visits.sum(axis=-3, keepdims=True) if len(truth.rewards) == 1 else visits


def variance(
    transitions: Float[Array, "... states"], outcomes: Float[Array, "... states"]
) -> Array:
    """The variance of an outcome that depends on the next state."""
    mean = (transitions * outcomes).sum(axis=-1, keepdims=True)
    return (transitions * (outcomes - mean) ** 2).sum(axis=-1)


def ratio(above: Array, below: Array) -> Array:
    """`above / below` for amounts that are at least 0, with 0/x = 0 even for x = 0."""
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        return np.where(above > 0, np.divide(above, below), 0.0)
