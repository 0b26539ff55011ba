"""Memories: which rows a fit holds. `weighted` has the one that weighs them."""

from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Any

import numpy as np
from jaxtyping import Bool

from hybrid_jax.core.components import Component
from hybrid_jax.core.policies import Bounds
from hybrid_jax.core.serving import Term
from hybrid_jax.core.trajectory import Trajectory
from hybrid_jax.families.linear.bandit_totals import BanditTotals
from hybrid_jax.families.linear.parts import Fit, State
from hybrid_jax.families.linear.sizes import BanditSizes
from hybrid_jax.maths.arrays import Array, Scalar, materialise, namespace
from hybrid_jax.maths.products import Columns, column_dots, diagonal, times

#: One fit's bounds, at some features that the caller knows.
Interval = Callable[[Any], Bounds]


class Memory(Component):
    """Every row counts in full, for ever. A subclass changes that."""

    fit: Fit

    @property
    def forgets(self) -> bool:
        return False

    def init(self, spec: BanditSizes, xp: ModuleType) -> State:
        return State(self.fit.init(spec, xp))

    def absorb(self, state: State, steps: Trajectory) -> State:
        """Rows of the log."""
        return state._replace(pooled=self.fit.absorb(state.pooled, steps))

    def absorb_online(self, state: State, steps: Trajectory) -> State:
        """Rows that came online."""
        return each_fit(state, self.fit.absorb, steps)

    def update(self, state: State, pull: Trajectory) -> State:
        return each_fit(state, self.fit.update, pull)

    def refresh(self, state: State) -> State:
        return each_fit(state, self.fit.refit)

    def enlarged(self, state: State, larger: BanditSizes) -> State:
        return each_fit(state, self.fit.enlarged, larger)

    def totals(self, state: State) -> BanditTotals:
        each = [self.fit.totals(stats) for stats in state[:2] if stats is not None]
        sums, rows = (np.concatenate([x[part] for x in each]) for part in (0, 1))
        return each[0]._replace(sums=sums, rows=rows)

    def with_totals(self, state: State, terms: Sequence[Term], n_rows: int) -> State:
        parts = [self.fit.aligned_with(state.pooled, terms[0].totals), state.online]
        for part, (sums, rows) in enumerate(zip(*self._sum(parts[0], terms), strict=True)):
            stats = parts[part]
            rows = self.fit.regression(stats)[0].rows + round(rows)
            parts[part] = self.fit.with_sums(stats, self.fit.sums(stats) + sums, rows)
        return State(*parts)

    def bounds(self, state: State, interval: Interval, features: Columns) -> Bounds:
        return interval(state.pooled)

    def probes(self, state: State, decisions: int) -> tuple[Bool[Array, "decisions"] | None, State]:
        """Which of the next decisions are to test the log, by being made without it."""
        return None, state

    def without_log(self, state: State, is_probe: Bool[Array, ""]) -> State:
        """The state that a probe is chosen by."""
        return state

    def trust(self, state: State) -> Scalar | None:
        return None

    def _sum(self, stats: Any, terms: Sequence[Term]) -> tuple[Any, Any]:
        """The sums and the rows of each part."""
        sums = sum(weight * self.fit.rebased_totals(stats, totals) for totals, weight, _ in terms)
        return sums, sum(weight * totals.rows for totals, weight, _ in terms)


class BoundedBias(Memory):
    """For a log whose θ is within `max_bias` of today's. The interval is the intersection of one
    from online rows alone and a widened one from all rows (Cheung and Lyu, arXiv 2405.02594)."""

    max_bias: Scalar

    def init(self, spec: BanditSizes, xp: ModuleType) -> State:
        return State(self.fit.init(spec, xp), self.fit.init(spec, xp))

    def bounds(self, state: State, interval: Interval, features: Columns) -> Bounds:
        xp = namespace(state.pooled.theta)
        pooled = interval(state.pooled)
        online = interval(self._scaled(state))
        # ‖G_log Λ⁻¹φ‖₂ is the most that a unit of ‖θ_log − θ‖ can move the pooled estimate.
        solved = materialise(times(state.pooled.inverse, features))
        moved = times(state.pooled.gram - state.online.gram, solved)
        reach = self.max_bias * xp.sqrt(column_dots(moved, moved))
        lower = xp.maximum(pooled.lower - reach, online.lower)
        upper = xp.minimum(pooled.upper + reach, online.upper)
        # Bounds that cross show that max_bias is too small.
        estimate = xp.clip(pooled.estimate, xp.minimum(lower, upper), xp.maximum(lower, upper))
        return Bounds(estimate, lower, upper, xp.minimum(pooled.bonus + reach, online.bonus))

    def _scaled(self, state: State) -> Any:
        """The online fit. Until one of its rewards differs from 0, the log's give their size."""
        own, pooled = self.fit.sums(state.online), self.fit.sums(state.pooled)
        xp, size = namespace(own), own.shape[1]
        typical = diagonal(pooled)[:, -1].sum() / xp.maximum(state.pooled.rows, 1)
        corner = xp.diag(xp.arange(size) == size - 1) * (own[:, -1, -1].sum() == 0) / len(own)
        return self.fit.with_sums(state.online, own + typical * corner)


def each_fit(state: State, change: Callable[..., Any], *more: object) -> State:
    online = None if state.online is None else change(state.online, *more)
    return State(change(state.pooled, *more), online, state.weights)
