"""A large model's first transitions, as a list beside their counts.

While a stage has seen far fewer transitions than its counts have entries, a backup that reads the
list costs those few. Once the list is full, or if it lacks any visit, the backup reads the counts.
"""

from typing import NamedTuple, Self

import jax.numpy as jnp
from jax import lax
from jaxtyping import Bool, Float, Int

from hybrid_jax.maths.arrays import Array, add_at, lookup, weighted_sum

# Smaller counts stay in the cache, and run in batches, where a branch saves nothing.
LARGE_ENTRIES = 2**20
# Reading a listed transition costs about as much as reading so many counts.
COUNTS_PER_ENTRY = 16
STRIDE = 128


class TransitionList(NamedTuple):
    """Visits, in the order in which they came. A termination leads past the last state.

    Attributes:
        length: How many there have been, whether or not they all fit.
        stage: The stage that a backup is to read, once one has been chosen.
    """

    pairs: Int[Array, "stages capacity"]
    following: Int[Array, "stages capacity"]
    length: Int[Array, "stages"]
    stage: Int[Array, ""] = None

    @classmethod
    def empty(cls, stages: int, states: int, pairs: int) -> Self | None:
        """None, unless the model is large enough to gain."""
        capacity = states * pairs // (COUNTS_PER_ENTRY * STRIDE) * STRIDE
        if stages * states * pairs <= LARGE_ENTRIES or capacity < 8 * STRIDE:
            return None
        unused = jnp.full((stages, capacity), states, "int32")
        return cls(jnp.zeros_like(unused), unused, jnp.zeros(stages, "int32"))

    def add(
        self,
        stage: Int[Array, "steps"],
        pair: Int[Array, "steps"],
        following: Int[Array, "steps"],
        valid: Bool[Array, "steps"],
    ) -> Self:
        def append(length: Array, step: tuple[Array, Array]) -> tuple[Array, Array]:
            return add_at(length, step[0], step[1].astype("int32")), lookup(length, step[0])

        length, places = lax.scan(append, self.length, (stage, valid))
        where = stage, jnp.where(valid, places, self.pairs.shape[1])
        return type(self)(
            self.pairs.at[where].set(pair.astype("int32"), mode="drop"),
            self.following.at[where].set(following.astype("int32"), mode="drop"),
            length,
        )

    def sum_over(
        self,
        values: Float[Array, "states"],
        visits: Int[Array, "pairs"],
        counts: Int[Array, "stages states pairs"],
    ) -> Float[Array, "pairs"]:
        """Σ N(s, a, s′)·values[s′] at the chosen stage, which has these `visits`."""
        length, ended = self.length[self.stage], jnp.append(values, 0)

        def add_stride(number: Array, sums: Array) -> Array:
            corner = jnp.int32(self.stage), number * STRIDE
            pairs, following = (lax.dynamic_slice(x, corner, (1, STRIDE))[0] for x in self[:2])
            return add_at(sums, pairs, lookup(ended, following))

        def from_list() -> Array:
            nothing = jnp.zeros(len(visits), values.dtype)
            return lax.fori_loop(jnp.int32(0), -(-length // STRIDE), add_stride, nothing)

        is_whole = (length == visits.sum()) & (length <= self.pairs.shape[1])
        return lax.cond(is_whole, from_list, lambda: weighted_sum(values, counts[self.stage]))
