"""One-step bounds on action values from counts, and the plans that follow from them.

A bound takes one step's counts and the next step's state values, which are None after the last
step. Its `side` is +1 for an upper bound and −1 for a lower one. Staged plans work in NumPy too.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Float, Int

from hybrid_jax.families.tabular.counts import Counts, by_pair, by_state, sum_over_transitions
from hybrid_jax.families.tabular.sizes import MDPSizes
from hybrid_jax.maths.arrays import Array, Scalar, materialise, namespace
from hybrid_jax.maths.planning import backward_induction, greedy, stage_of, value_iteration

#: From a step and the next step's (discounted) state values to a value for each pair.
PairValues = Callable[[Scalar, Array], Float[Array, "pairs"]]

# Value iteration stops when no value moves by this fraction of the largest reward.
TOLERANCE = 0.01


class Plan(NamedTuple):
    """A greedy policy. A discounted plan also has its state values, to start the next from."""

    policy: Int[Array, "steps states"]
    action_values: Float[Array, "steps states actions"]
    values: Float[Array, "states"] = None


def plan(spec: MDPSizes, pair_values: PairValues, warm_start: Array | None = None) -> Plan:
    """Backward induction, or value iteration if the spec is discounted."""

    def backup(step: Scalar, future: Array) -> Array:
        future = future if spec.discount is None else spec.discount * future
        return by_state(spec, materialise(pair_values(step, future)))

    if spec.discount is None:
        return Plan(*backward_induction(backup, spec.horizon))
    tolerance = TOLERANCE * jnp.maximum(*map(abs, spec.reward_range))
    if warm_start is None:
        # With no later episode to carry on the sweeps, this plan has to get nearer by itself.
        warm_start, tolerance = jnp.zeros(spec.n_states), tolerance / 10
    action_values = value_iteration(backup, warm_start, tolerance)
    values, actions = greedy(action_values)
    return Plan(actions[None], action_values[None], values)


def initial_values(spec: MDPSizes) -> Float[Array, "states"] | None:
    """The first warm start, for specs whose plans need one."""
    return None if spec.discount is None else jnp.zeros(spec.n_states)


def mean_reward(spec: MDPSizes, counts: Counts, step: Scalar) -> Float[Array, "pairs"]:
    """The known reward, or else the average seen, which is 0 for an unvisited pair."""
    if spec.rewards is not None:
        return materialise(by_pair(stage_of(spec.rewards, step)))
    here = counts.at_step(step)
    return here.rewards.value[0] / visits_or_one(here)


def mean_future(here: Counts, future: Float[Array, "states"]) -> Float[Array, "pairs"]:
    """The average value of the next state. An unvisited pair leads to every state alike."""
    seen = sum_over_transitions(here, future) / visits_or_one(here)
    return namespace(seen).where(here.visits > 0, seen, future.sum() / len(future))


def count_bonus(visits: Int[Array, "pairs"], beta: Scalar, cap: Scalar | None) -> Array:
    """β/√N. An unvisited pair gets 1, or β if that is more, so that no visit raises a bonus."""
    xp = namespace(visits)
    bonus = beta / xp.sqrt(xp.maximum(visits, 1).astype(float))
    bonus = xp.where(visits > 0, bonus, xp.maximum(beta, 1))
    return bonus if cap is None else xp.minimum(bonus, cap)


def with_future(now: Array, here: Counts, future: Array) -> Float[Array, "pairs"]:
    return now if future is None else now + mean_future(here, future)


def count_bound(
    spec: MDPSizes,
    counts: Counts,
    step: Scalar,
    future: Array,
    beta: Scalar,
    cap: Scalar,
    side: int,
) -> Float[Array, "pairs"]:
    """The paper's bound: r̂ ± β/√N + P̂·future."""
    here = counts.at_step(step)
    now = mean_reward(spec, counts, step) + side * count_bonus(here.visits, beta, cap)
    return with_future(now, here, future)


def uncertainty(counts: Counts, step: Scalar, future: Array, beta: Scalar, cap: Scalar) -> Array:
    """The bonus alone, as if it were the reward."""
    here = counts.at_step(step)
    return with_future(count_bonus(here.visits, beta, cap), here, future)


def floored(spec: MDPSizes, lower: Float[Array, "pairs"], step: Scalar) -> Float[Array, "pairs"]:
    """Raise a lower bound to 0 or, if rewards can be negative, to the worst return possible."""
    xp = namespace(lower)
    return xp.maximum(lower, xp.minimum(spec.reward_range[0], 0) * steps_left(spec, step))


def steps_left(spec: MDPSizes, step: Scalar) -> Scalar:
    return spec.horizon - step if spec.discount is None else 1 / (1 - spec.discount)


def zero_if_ended(spec: MDPSizes, values: Float[Array, "pairs"]) -> Float[Array, "pairs"]:
    """Give terminal states their known value. No data ever would, as nobody acts in them."""
    if spec.terminal is None:
        return values
    xp = namespace(values, spec.terminal)
    return xp.where(xp.tile(spec.terminal, spec.n_actions), 0, values)


def visits_or_one(here: Counts) -> Float[Array, "pairs"]:
    return namespace(here.visits).maximum(here.visits, 1).astype(float)


def return_range(spec: MDPSizes, step: Scalar) -> tuple[Scalar, Scalar]:
    """The least and the most that can be earned from a step on."""
    (low, high), left = spec.reward_range, steps_left(spec, step)
    if spec.has_origin:
        xp = namespace(low, high, left)
        low, high = xp.minimum(low, 0), xp.maximum(high, 0)
    return left * low, left * high


def hoeffding_width(span: Scalar, confidence: Scalar) -> Scalar:
    """How far one outcome in a range of this length can be from its mean, in Hoeffding's bound."""
    return span * jnp.sqrt(-jnp.log1p(-confidence) / 2)
