"""Dynamic programming, for true and estimated models alike."""

from collections.abc import Callable
from types import ModuleType
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Float, Int

from hybrid_jax.maths.arrays import Array, Scalar, Tree, lookup, materialise, namespace
from hybrid_jax.maths.choice import best

#: From a step and the next step's state values (None after the last step) to action values.
Backup = Callable[[Scalar, Array], Float[Array, "states actions"]]

# A few steps are written out, so that each reads its slice of the model in place.
UNROLLED_STEPS = 6
# Far more than any discount up to 0.999 needs. It only bounds the time that a bad model can take.
MAX_SWEEPS = 20_000


class SparseTransitions(NamedTuple):
    """Transitions as each pair's possible next states, padded with ones of probability 0."""

    states: Int[Array, "stages states actions slots"]
    probabilities: Float[Array, "stages states actions slots"]

    @classmethod
    def of(cls, transitions: Float[np.ndarray, "stages states actions states"]) -> Self:
        slots = np.count_nonzero(transitions, axis=-1).max()
        states = np.argsort(transitions == 0, kind="stable")[..., :slots]
        return cls(states.astype("int32"), np.take_along_axis(transitions, states, axis=-1))


def over_steps(
    step: Callable[[Array, Scalar], tuple[Array, Tree]], carry: Array, steps: range, xp: ModuleType
) -> tuple[Array, Tree]:
    """`lax.scan` over step numbers, or a Python loop for NumPy and for few steps."""
    if xp is jnp and len(steps) > UNROLLED_STEPS:
        return lax.scan(step, carry, jnp.array(steps, "int32"))
    outputs = []
    for number in steps:
        carry, output = step(carry, number)
        outputs.append(output)
    return carry, jax.tree.map(lambda *parts: xp.stack(parts), *outputs)


def backwards(
    step: Callable[[Array, Scalar], tuple[Array, Tree]], horizon: int
) -> tuple[Array, Tree]:
    """Run `step(values, h)` from the last step, where `values` is None, to the first."""
    values, last = step(None, horizon - 1)
    xp, last = namespace(values), jax.tree.map(lambda part: part[None], last)
    if horizon == 1:
        return values, last
    values, earlier = over_steps(step, values, range(horizon - 2, -1, -1), xp)
    return values, jax.tree.map(lambda a, b: xp.concatenate([a[::-1], b]), earlier, last)


def stage_of(table: Array, step: Scalar) -> Array:
    """A step's slice of a table that has one stage for each step, or one for all."""
    return table[0] if len(table) == 1 else table[step]


def greedy(
    action_values: Float[Array, "states actions"],
) -> tuple[Float[Array, "states"], Int[Array, "states"]]:
    # With the states running along vectors, this is three times as fast as a maximum of each row.
    return best(action_values.T, axis=0)


def backward_induction(
    backup: Backup, horizon: int
) -> tuple[Int[Array, "horizon states"], Float[Array, "horizon states actions"]]:
    """The greedy policy, with ties going to the first action, and its action values."""

    def step(future: Array, number: Scalar) -> tuple[Array, tuple[Array, Array]]:
        action_values = backup(number, future)
        values, actions = materialise(greedy(action_values))
        return values, (actions, action_values)

    return backwards(step, horizon)[1]


def value_iteration(
    backup: Backup, values: Float[Array, "states"], tolerance: Scalar
) -> Float[Array, "states actions"]:
    """Sweep from `values` until none moves by `tolerance`. Return the last action values."""

    def unsettled(carry: tuple[Array, ...]) -> Array:
        _, _, change, sweeps = carry
        return (change >= tolerance) & (change > 0) & (sweeps < MAX_SWEEPS)

    def sweep(carry: tuple[Array, ...]) -> tuple[Array, ...]:
        _, values, _, sweeps = carry
        by_action = backup(0, values).T
        improved = by_action.max(axis=0)
        return by_action, improved, abs(improved - values).max(), sweeps + 1

    blank = jnp.zeros(jax.eval_shape(lambda: backup(0, values)).shape[::-1], values.dtype)
    start = (blank, values, jnp.array(jnp.inf, values.dtype), 0)
    return lax.while_loop(unsettled, sweep, start)[0].T


def optimal_plan(
    transitions: Float[Array, "stages states actions states"],
    rewards: Float[Array, "stages states actions"],
    horizon: int,
) -> tuple[Int[Array, "horizon states"], Float[Array, "horizon states actions"]]:
    """The optimal policy of a known model, and Q*."""

    def backup(step: Scalar, future: Array) -> Array:
        now = stage_of(rewards, step)
        return now if future is None else now + stage_of(transitions, step) @ future

    return backward_induction(backup, horizon)


def policy_values(
    transitions: Float[Array, "stages states actions states"] | SparseTransitions,
    rewards: Float[Array, "stages states actions"],
    policy: Int[Array, "horizon states"],
) -> Float[Array, "states"]:
    """The expected total of `rewards` under a deterministic policy, from each first state."""
    states = np.arange(policy.shape[1], dtype="int32")

    def step(future: Array, number: Scalar) -> tuple[Array, None]:
        def chosen(table: Array) -> Array:
            return lookup(table, (number if len(table) > 1 else 0, states, policy[number]))

        if future is None:
            return chosen(rewards), None
        if isinstance(transitions, SparseTransitions):
            terms = chosen(transitions.probabilities) * lookup(future, chosen(transitions.states))
        else:
            terms = chosen(transitions) * future
        return chosen(rewards) + terms.sum(axis=-1), None

    return backwards(step, len(policy))[0]


def occupancy(
    transitions: Float[Array, "stages states actions states"],
    start: Float[Array, "states"],
    policy: Float[Array, "*batch horizon states actions"],
) -> Float[Array, "*batch horizon states actions"]:
    """The probability that an episode under a stochastic policy has each step, state and action."""
    xp = namespace(policy, transitions)
    steps_first = xp.moveaxis(policy, -3, 0)

    def step(states: Array, h: Scalar) -> tuple[Array, Array]:
        pairs = states[..., None] * steps_first[h]
        return xp.tensordot(pairs, stage_of(transitions, h), axes=2), pairs

    start = xp.broadcast_to(start, steps_first.shape[1:-1])
    return xp.moveaxis(over_steps(step, start, range(len(steps_first)), xp)[1], 0, -3)
