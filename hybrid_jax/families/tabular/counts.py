"""Count tensors: the empirical model of an MDP. Dense counts work in NumPy and in JAX."""

from collections.abc import Sequence
from types import ModuleType
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Bool, Float, Int, Shaped

from hybrid_jax.core.serving import Term
from hybrid_jax.core.trajectory import Trajectory
from hybrid_jax.families.tabular.sizes import MDPSizes
from hybrid_jax.families.tabular.transition_list import TransitionList
from hybrid_jax.maths.arrays import (
    Array,
    Scalar,
    add_at,
    lookup,
    materialise,
    namespace,
    overlay,
    scattered,
    total,
    weighted_sum,
)
from hybrid_jax.maths.planning import stage_of
from hybrid_jax.maths.sums import Sum

FREE = -1
OVERFLOW = "a state led to more next states than fit: raise the env's max_successors"


class Counts(NamedTuple):
    """Integer counts by pair, which is `action * n_states + state`.

    Pairs run along the last axis, so that a backup is a few long vector operations.

    Attributes:
        visits: N(s, a).
        transitions: N(s, a, s′). A step that ends the episode has a visit and no transition.
        successors: For sparse counts, the next state that each slot of `transitions` stands for. A
            state's actions share their slots, which spares a backup most of its lookups. In
            dense counts slot i is state i.
        unplaced: For sparse counts, the transitions that found no slot.
        rewards: Σr and Σr², unless the rewards are known. [stages, 2, pairs]
        memo: For large dense counts in JAX, a quicker way to read `transitions`.
    """

    visits: Int[Array, "stages pairs"]
    transitions: Int[Array, "stages slots pairs"]
    successors: Int[Array, "stages slots states"]
    unplaced: Int[Array, ""]
    rewards: Sum | Array
    memo: TransitionList | None = None

    def at_step(self, step: Scalar) -> "Counts":
        """One step's counts. Only `sum_over_transitions` may read their transitions."""
        staged = self._replace(unplaced=None, memo=None)
        here = jax.tree.map(lambda part: stage_of(part, step), staged)
        if self.memo is None:
            return here
        # Taking the slice would copy it, even for a backup that reads the list.
        memo = self.memo._replace(stage=step % len(self.transitions))
        return here._replace(transitions=self.transitions, memo=memo)


def by_pair(table: Shaped[Array, "*batch states actions"]) -> Shaped[Array, "*batch pairs"]:
    return table.mT.reshape(*table.shape[:-2], -1)


def by_state(
    spec: MDPSizes, pairs: Shaped[Array, "*batch pairs"]
) -> Shaped[Array, "*batch states actions"]:
    return pairs.reshape(*pairs.shape[:-1], spec.n_actions, spec.n_states).mT


def empty(spec: MDPSizes, xp: ModuleType = jnp) -> Counts:
    stages, pairs = spec.n_stages, spec.n_states * spec.n_actions
    slots, sparse = spec.max_successors or spec.n_states, spec.max_successors is not None
    return Counts(
        visits=xp.zeros((stages, pairs), "int32"),
        transitions=xp.zeros((stages, slots, pairs), "int32"),
        successors=xp.full((stages, slots, spec.n_states), FREE, "int32") if sparse else None,
        unplaced=xp.zeros((), "int32") if sparse else None,
        rewards=Sum.zeros((stages, 2, pairs), xp) if spec.rewards is None else None,
        memo=TransitionList.empty(stages, slots, pairs) if xp is jnp and not sparse else None,
    )


def absorb(spec: MDPSizes, counts: Counts, steps: Trajectory) -> Counts:
    """Count the valid steps."""
    xp = namespace(counts.visits, steps.action)
    stage = xp.zeros_like(steps.action) if spec.stationary else steps.stage
    pair = steps.action * spec.n_states + steps.observation
    slot, moved = steps.next_observation, steps.valid & ~steps.terminated
    if counts.successors is not None:
        origin = (stage, steps.observation)
        successors, slot, placed = _find_slots(counts.successors, *origin, slot, moved)
        unplaced = counts.unplaced + (moved & ~placed).sum(dtype="int32")
        counts, moved = counts._replace(successors=successors, unplaced=unplaced), moved & placed
    if counts.memo is not None:
        following = xp.where(moved, slot, spec.n_states)
        counts = counts._replace(memo=counts.memo.add(stage, pair, following, steps.valid))
    if counts.rewards is not None:
        reward = xp.where(steps.valid, steps.reward, 0)
        terms = xp.stack([reward, reward**2], axis=1)
        counts = counts._replace(rewards=counts.rewards.add_at((stage, slice(None), pair), terms))
    return counts._replace(
        visits=add_at(counts.visits, (stage, pair), steps.valid.astype("int32")),
        transitions=add_at(counts.transitions, (stage, slot, pair), moved.astype("int32")),
    )


def settle(counts: Counts) -> Counts:
    return counts if counts.rewards is None else counts._replace(rewards=counts.rewards.settle())


def faults(counts: Counts) -> dict[str, Bool[Array, ""]]:
    return {} if counts.unplaced is None else {OVERFLOW: counts.unplaced > 0}


def sum_over_transitions(step: Counts, values: Float[Array, "states"]) -> Float[Array, "pairs"]:
    """Σ N(s, a, s′)·values[s′], for one step's counts."""
    if step.memo is not None:
        return step.memo.sum_over(values, step.visits, step.transitions)
    if step.successors is None:
        return weighted_sum(values, step.transitions)
    # A free slot has a count of 0, so it may read any state, and XLA clamps its index.
    reached = lookup(values, step.successors)
    # Fused with a reshape, a kernel works out each index by division, and does not vectorise.
    seen, reached = materialise(
        (step.transitions.reshape(len(reached), -1, reached.shape[1]), reached)
    )
    return materialise(total(list(seen * reached[:, None]))).ravel()


def _find_slots(
    successors: Int[Array, "stages slots states"],
    stage: Int[Array, "steps"],
    state: Int[Array, "steps"],
    following: Int[Array, "steps"],
    moved: Bool[Array, "steps"],
) -> tuple[Array, Int[Array, "steps"], Bool[Array, "steps"]]:
    """Give each transition a slot, and say which have one.

    New successors all bid for their state's first free slot. One wins, and the rest bid again.
    """
    n_slots = successors.shape[1]

    def search(successors: Array) -> tuple[Array, Array, Array, Array]:
        held = lookup(successors, (stage, slice(None), state))
        usable = (held == following[:, None]) | (held == FREE)
        slot = jnp.where(usable, jnp.arange(n_slots, dtype="int32"), n_slots - 1).min(axis=1)
        found = lookup(successors, (stage, slot, state))
        return successors, slot, found == following, moved & (found == FREE)

    def bid(carry: tuple[Array, Array, Array, Array]) -> tuple[Array, Array, Array, Array]:
        successors, slot, _, bidding = carry
        return search(successors.at[stage, slot, state].max(jnp.where(bidding, following, FREE)))

    return lax.while_loop(lambda carry: carry[3].any(), bid, search(successors))[:3]


def enlarged(spec: MDPSizes, counts: Counts, larger: MDPSizes) -> Counts:
    """The same dense counts, with room for more states or actions."""

    def place(new: Array, old: Array) -> Array:
        return by_pair(overlay(by_state(larger, new), by_state(spec, old)))

    fresh = empty(larger, namespace(counts.visits))
    placed = jax.tree.map(place, fresh._replace(memo=None), counts._replace(memo=None))
    return placed._replace(memo=fresh.memo)


def packed(dense: Counts) -> Counts:
    """In NumPy, sparse counts if few next states were seen, so that a backup costs those few."""
    stages, n_states, pairs = dense.transitions.shape
    reached = dense.transitions.reshape(stages, n_states, -1, n_states).any(axis=2)
    slots = max(reached.sum(axis=1).max(), 1)
    if 8 * slots > n_states:
        return dense
    # The states that were reached come first. Any others that fill a slot have a count of 0.
    successors = np.argsort(~reached, axis=1, kind="stable")[:, :slots]
    seen = np.take_along_axis(dense.transitions, np.tile(successors, pairs // n_states), axis=1)
    return dense._replace(transitions=seen, successors=successors)


class CountTotals(NamedTuple):
    """Dense counts in NumPy, in the form by which live learners merge."""

    visits: Int[Array, "parts stages actions states"]
    transitions: Int[Array, "parts stages states actions states"]
    rewards: Float[Array, "parts stages 2 actions states"]
    mark: Float[np.ndarray, ""] = np.ones(())

    @classmethod
    def of(cls, spec: MDPSizes, parts: Sequence[Counts]) -> Self:
        each = zip(*((x.visits, x.transitions, x.rewards.value) for x in parts), strict=True)
        stacks = map(np.stack, each)
        return cls(*(x.reshape(*x.shape[:-1], spec.n_actions, spec.n_states) for x in stacks))

    def placed(self, spec: MDPSizes, actions: np.ndarray, states: np.ndarray) -> Self:
        pairs = spec.n_actions, spec.n_states
        return self._replace(
            visits=scattered(self.visits, pairs, actions, states),
            transitions=scattered(self.transitions, (pairs[1], *pairs), states, actions, states),
            rewards=scattered(self.rewards, pairs, actions, states),
        )


def with_totals(counts: Counts, terms: Sequence[Term], part: int) -> Counts:
    visits, transitions, rewards = (
        np.reshape(sum(weight * totals[field][part] for totals, weight, _ in terms), like.shape)
        for field, like in enumerate([counts.visits, counts.transitions, counts.rewards.recent])
    )
    return counts._replace(
        visits=counts.visits + np.rint(visits).astype("int32"),
        transitions=counts.transitions + np.rint(transitions).astype("int32"),
        rewards=counts.rewards.add(rewards * (visits[:, None] > 0.5)),
    )
