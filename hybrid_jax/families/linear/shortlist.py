"""Exploring among many arms, in contexts that come again, without working out every width.

Rank-one updates only lower a leverage, and a score grows with its leverage. So the one that an arm
had at an earlier visit bounds its score from above, and most arms cannot win. The choice is that of
the oracle's own policy, which `simulate` plays and tests compare this with.
"""

import math
from typing import NamedTuple, Self

import jax.numpy as jnp
from jax import lax
from jaxtyping import Bool, Float, Int

from hybrid_jax.core.components import Component, is_built_in, overrides, static
from hybrid_jax.core.oracle import Oracle
from hybrid_jax.core.policies import Policy, Rule
from hybrid_jax.families.linear import ridge
from hybrid_jax.families.linear.composed import Composed
from hybrid_jax.families.linear.memory import Memory
from hybrid_jax.families.linear.parts import DesignMatrix, Fit, State
from hybrid_jax.families.linear.ridge import Ridge
from hybrid_jax.families.linear.sizes import BanditSizes, Values
from hybrid_jax.maths.arrays import Array, lookup
from hybrid_jax.maths.choice import best
from hybrid_jax.maths.compiler import when

# Notes last for one block, in which a context must come several times to repay them.
MOST_CONTEXTS, MOST_ENTRIES = 200, 2**25
VECTOR = 16


class Notes(NamedTuple):
    """Each context's design and last leverages, which hold while the fit's `solved_at` does."""

    solved_at: Int[Array, "contexts"]
    columns: Float[Array, "contexts p arms"]
    leverage: Float[Array, "contexts 1 arms"]


class Shortlist(Component):
    """A `Shortcut` for a table of contexts whose arms share one model."""

    oracle: Composed
    spec: BanditSizes
    table: Float[Array, "contexts d arms"]
    losses: Float[Array, "contexts arms"]
    rule: Rule = static()

    @classmethod
    def of(
        cls, oracle: Oracle, spec: BanditSizes, table: Array, losses: Array, rule: Rule
    ) -> Self | None:
        """None unless the scores depend on the data through the means and leverages alone."""
        if spec.disjoint or not (isinstance(oracle, Composed) and is_built_in(oracle)):
            return None
        entries = len(table) * math.isqrt(spec.n_arms * oracle.step_work(spec))
        is_small = len(table) <= MOST_CONTEXTS and entries <= MOST_ENTRIES
        by_leverage = oracle.is_scale_free or oracle.traits.beta is not None
        only_shrinks = type(oracle.memory) is Memory and overrides(oracle.fit, Fit, "solved_at")
        suits = is_small and by_leverage and only_shrinks
        return cls(oracle, spec, table, losses, rule) if suits else None

    def blank_notes(self, state: State) -> Notes:
        (contexts, _, arms), p = self.table.shape, self._regression(state).theta.shape[1]
        never = jnp.full(contexts, -1)
        return Notes(never, jnp.zeros((contexts, p, arms)), jnp.zeros((contexts, 1, arms)))

    def policy(self, state: State, notes: Notes, draw: tuple) -> tuple[Policy, Notes]:
        context, stats = draw[0], self._regression(state)
        notes = when(
            self._is_outdated(state, notes, context), _renewed, notes, self, state, context
        )
        columns, stale = lookup(notes.columns, context), notes.leverage[context]

        def scores(leverage: Values) -> Float[Array, "arms"]:
            design = DesignMatrix(columns, leverage)
            return self.oracle.scores(self.spec, state, design, self.rule)[0]

        listed = lax.top_k(scores(stale), self._length)[1]
        leverage = stale.at[:, listed].set(ridge.leverage(stats, columns[:, listed]))
        is_beaten = ~(best(scores(leverage))[1] == listed).any()
        leverage = when(is_beaten, _all_leverages, leverage, stats, notes.columns, context)
        arm = best(scores(leverage))[1]
        return lambda _: arm, notes._replace(leverage=notes.leverage.at[context].set(leverage))

    def measure(self, state: State, notes: Notes) -> dict[str, Float[Array, ""]]:
        """Pessimism has no use for an upper bound on a leverage, but needs the same designs."""

        def loss(context: Int[Array, ""]) -> Float[Array, ""]:
            columns = lax.cond(
                self._is_outdated(state, notes, context),
                lambda: self.design(state, context),
                lambda: notes.columns[context],
            )
            scores = self.oracle.scores(self.spec, state, DesignMatrix(columns), "pessimism")
            return self.losses.at[context, best(scores[0])[1]].get(mode="fill")

        return {"gap": lax.map(loss, jnp.arange(len(self.table))).mean()}

    def design(self, state: State, context: Int[Array, ""]) -> Float[Array, "p arms"]:
        return self.oracle.fit.design(state.pooled, self.table[context])

    @property
    def _length(self) -> int:
        """About the square root of the arms, in whole vectors."""
        return min(VECTOR * math.ceil(self.spec.n_arms**0.5 / VECTOR), self.spec.n_arms)

    def _is_outdated(self, state: State, notes: Notes, context: Int[Array, ""]) -> Bool[Array, ""]:
        return notes.solved_at[context] != self.oracle.fit.solved_at(state.pooled)

    def _regression(self, state: State) -> Ridge:
        return self.oracle.fit.regression(state.pooled)[0]


def _renewed(notes: Notes, own: Shortlist, state: State, context: Int[Array, ""]) -> Notes:
    """With no bound on the leverages, so that all are worked out."""
    new = own.oracle.fit.solved_at(state.pooled), own.design(state, context), jnp.inf
    return Notes(*(part.at[context].set(x) for part, x in zip(notes, new, strict=True)))


def _all_leverages(_: Values, stats: Ridge, columns: Array, context: Int[Array, ""]) -> Values:
    return ridge.leverage(stats, lookup(columns, context))
