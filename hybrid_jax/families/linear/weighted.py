"""The memory that forgets old rows, learns how far to trust its log, or both.

Either only changes the sums behind a fit. So rows are rank-one updates as ever, and now and then a
review weighs the sums anew.
"""

from collections.abc import Sequence
from types import ModuleType
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Bool, Float, Int

from hybrid_jax.core.components import static
from hybrid_jax.core.serving import Term
from hybrid_jax.core.trajectory import Trajectory
from hybrid_jax.families.linear import ridge, trust
from hybrid_jax.families.linear.bandit_totals import BanditTotals, without_negative
from hybrid_jax.families.linear.memory import Memory
from hybrid_jax.families.linear.moments import Moments
from hybrid_jax.families.linear.parts import Fit, State
from hybrid_jax.families.linear.sizes import BanditSizes
from hybrid_jax.maths.arrays import Array, Scalar, namespace
from hybrid_jax.maths.compiler import when
from hybrid_jax.maths.products import diagonal
from hybrid_jax.support import checks

# A review comes after so many rows at most, an eighth more online rows, or 1/16 of a half-life.
LONGEST_WAIT, GROWTH, STEPS_TO_HALVE = 1000, 8, 16


@jax.tree_util.register_static
class Learn(str):
    """The word "learn", as a setting that JAX does not try to trace."""


class LogSums(NamedTuple):
    """The log's own sums, in some earlier `coordinates` of the fit, and how far each counts."""

    sums: Moments
    coordinates: Any
    trust: Float[Array, "models"]

    @property
    def counted(self) -> Moments:
        return self.trust[:, None, None] * self.sums


class Weights(NamedTuple):
    """What a review needs.

    Attributes:
        log_rows, online_rows: Their total weights.
        reviewed, due: The fit's rows at the last review, and at the next.
        decisions: How many it has explored in, by which probes are spaced.
    """

    log: LogSums | None
    log_rows: Scalar
    online_rows: Scalar
    reviewed: Int[Array, ""]
    due: Int[Array, ""]
    decisions: Int[Array, ""]


class Weighted(Memory):
    half_life: Scalar | None
    learns_trust: bool = static()

    @property
    def forgets(self) -> bool:
        return self.half_life is not None

    def init(self, spec: BanditSizes, xp: ModuleType) -> State:
        stats, zero = self.fit.init(spec, xp), xp.zeros((), int)
        log = LogSums(self.fit.sums(stats), self.fit.coordinates(stats), xp.ones(spec.n_models))
        log_sums = log if self.learns_trust else None
        return State(stats, None, Weights(log_sums, xp.zeros(()), xp.zeros(()), zero, zero, zero))

    def absorb(self, state: State, steps: Trajectory) -> State:
        before, (stats, _, weights), added = self._add(state, steps)
        if log := weights.log:
            # Only sums can be discounted, so the fit may keep none of the log's rows.
            stats = self.fit.without_rows(stats)
            log, sums = self._rebased(log, stats), self.fit.sums(stats)
            more = sums - self.fit.rebased(
                self.fit.sums(before), self.fit.coordinates(before), stats
            )
            stats = self.fit.with_sums(stats, sums - (1 - log.trust[:, None, None]) * more)
            log = log._replace(sums=log.sums + more)
        return State(stats, None, weights._replace(log=log, log_rows=weights.log_rows + added))

    def absorb_online(self, state: State, steps: Trajectory) -> State:
        _, (stats, _, weights), added = self._add(state, steps)
        return State(stats, None, weights._replace(online_rows=weights.online_rows + added))

    def update(self, state: State, pull: Trajectory) -> State:
        state = super().update(state, pull)
        return when(self._rows(state.pooled) >= state.weights.due, _kept_up, state, self)

    def refresh(self, state: State) -> State:
        return self.review(super().refresh(self._aged(state)))

    def review(self, state: State) -> State:
        """Test the log, and set the next review."""
        if self.learns_trust:
            is_testable = (state.weights.log_rows > 0) & (state.weights.online_rows > 0)
            state = when(is_testable, _reviewed, state, self)
        weights, xp = state.weights, namespace(state.weights.log_rows)
        wait = xp.minimum(self._half_life / STEPS_TO_HALVE, LONGEST_WAIT)
        if self.learns_trust:
            wait = xp.where(
                weights.log_rows > 0, xp.minimum(wait, weights.online_rows / GROWTH), wait
            )
        due = weights.reviewed + xp.maximum(wait, 1).astype(weights.due.dtype)
        return state._replace(weights=weights._replace(due=due))

    def enlarged(self, state: State, larger: BanditSizes) -> State:
        grown = super().enlarged(state, larger)
        if (log := state.weights.log) is None:
            return grown
        holding = self.fit.with_sums(state.pooled, self._rebased(log, state.pooled).sums)
        sums, xp = self.fit.sums(self.fit.enlarged(holding, larger)), namespace(log.trust)
        trusted = xp.concatenate([log.trust, xp.ones(len(sums) - len(log.trust))])
        log = LogSums(sums, self.fit.coordinates(grown.pooled), trusted)
        return grown._replace(weights=state.weights._replace(log=log))

    def totals(self, state: State) -> BanditTotals:
        """Of the online rows, and then of the whole log if that is kept apart."""
        stats, _, weights = self._aged(state)
        own, rows = self.fit.totals(stats), np.array([weights.online_rows, weights.log_rows])
        if weights.log is None:
            return own._replace(rows=rows)
        log = self._rebased(weights.log, stats)
        return own._replace(sums=np.stack([own.sums[0] - log.counted, log.sums]), rows=rows)

    def with_totals(self, state: State, terms: Sequence[Term], n_rows: int) -> State:
        """The new rows come after its own."""
        stats, _, weights = self._aged(state, n_rows)
        stats = self.fit.aligned_with(stats, terms[0].totals)
        aged = [x._replace(weight=x.weight * 0.5 ** (x.age / self._half_life)) for x in terms]
        sums, rows = self._sum(stats, aged)
        if self.half_life is not None:  # copies that met rows in other orders weigh them unalike
            sums, rows = without_negative(sums), rows.clip(0)
        whole, log = self.fit.sums(stats) + sums[0], weights.log
        if log is not None and rows[1] > 1e-6 * weights.log_rows:
            log = self._rebased(log, stats)
            whole = whole + log.trust[:, None, None] * sums[1]
            log = log._replace(sums=log.sums + sums[1])
        weights = weights._replace(
            log=log, online_rows=weights.online_rows + rows[0], log_rows=weights.log_rows + rows[1]
        )
        return self._counted(State(self.fit.with_sums(stats, whole), None, weights))

    def probes(self, state: State, decisions: int) -> tuple[Bool[Array, "decisions"] | None, State]:
        weights, xp = state.weights, namespace(state.weights.due)
        if not self.learns_trust:
            return None, state
        is_probe = trust.is_probe(weights.decisions + xp.arange(decisions)) & (weights.log_rows > 0)
        weights = weights._replace(decisions=weights.decisions + decisions)
        return is_probe, state._replace(weights=weights)

    def without_log(self, state: State, is_probe: Bool[Array, ""]) -> State:
        own = self.fit.regression(state.pooled)[0]
        inverse, theta = when(is_probe, _online_solution, (own.inverse, own.theta), state, self)
        own = own._replace(inverse=inverse, theta=theta)
        return state._replace(pooled=self.fit.with_regression(state.pooled, own))

    def trust(self, state: State) -> Scalar | None:
        if (log := state.weights.log) is None:
            return None
        sizes = diagonal(log.sums)[:, :-1].sum(axis=1)
        return 1 - (1 - log.trust) @ sizes / (sizes.sum() + (sizes.sum() == 0))

    def _add(self, state: State, steps: Trajectory) -> tuple[Any, State, Scalar]:
        """The fit just before some rows, the state after them, and their total weight."""
        count = steps.valid.sum()
        before, _, weights = self._aged(state, count)
        own = steps.valid * 0.5 ** ((count - steps.valid.cumsum()) / self._half_life)
        stats = self.fit.absorb(before, steps, own)
        rows = (weights.reviewed + own.sum().round()).astype(weights.due.dtype)
        stats = self.fit.with_regression(stats, self.fit.regression(stats)[0]._replace(rows=rows))
        return before, State(stats, None, weights._replace(reviewed=rows)), own.sum()

    def _aged(self, state: State, coming: Scalar = 0) -> State:
        """Count the rows since the last review, and let all grow older."""
        weights, fresh = state.weights, self._rows(state.pooled) - state.weights.reviewed
        kept = 0.5 ** ((fresh + coming) / self._half_life)
        weights = weights._replace(
            log=weights.log and weights.log._replace(sums=kept * weights.log.sums),
            log_rows=kept * weights.log_rows,
            online_rows=kept * (weights.online_rows + fresh),
        )
        return self._counted(State(self.fit.decayed(state.pooled, kept), None, weights))

    def _counted(self, state: State) -> State:
        """With the fit's count of rows set to their weight."""
        weights, trusted = state.weights, self.trust(state)
        rows = weights.online_rows + weights.log_rows * (1 if trusted is None else trusted)
        rows = namespace(rows).ceil(rows).astype(weights.due.dtype)
        own = self.fit.regression(state.pooled)[0]._replace(rows=rows)
        return State(
            self.fit.with_regression(state.pooled, own), None, weights._replace(reviewed=rows)
        )

    def _rebased(self, log: LogSums, stats: Any) -> LogSums:
        sums = self.fit.rebased(log.sums, log.coordinates, stats)
        return LogSums(sums, self.fit.coordinates(stats), log.trust)

    @property
    def _half_life(self) -> Scalar:
        return np.inf if self.half_life is None else self.half_life

    def _rows(self, stats: Any) -> Int[Array, ""]:
        return self.fit.regression(stats)[0].rows


def memory_of(fit: Fit, max_bias: object, half_life: Scalar | None) -> Memory:
    if not (learns_trust := isinstance(max_bias, Learn)) and half_life is None:
        return Memory(fit)
    return Weighted(fit, half_life, learns_trust)


def as_max_bias(value: object) -> float | str | None:
    if isinstance(value, str):
        return Learn(checks.choice("max_bias, if it is a word,", value, ["learn"]))
    return checks.optional_number("max_bias", value, 0)


def _kept_up(state: State, memory: Weighted) -> State:
    return memory.review(memory._aged(state)) if memory.half_life is None else memory.refresh(state)


def _reviewed(state: State, memory: Weighted) -> State:
    """With the log counted as far as the online rows bear it out."""
    fit, stats = memory.fit, state.pooled
    log = memory._rebased(state.weights.log, stats)
    online, penalty = fit.sums(stats) - log.counted, fit.regression(stats)[1]
    log = log._replace(
        trust=trust.likely(log.sums, online, penalty, fit.noise(stats), fit.roughness)
    )
    is_new = (log.trust != state.weights.log.trust).any()
    stats = fit.with_sums(stats, online + log.counted)
    state = memory._counted(State(stats, None, state.weights._replace(log=log)))
    return state._replace(pooled=when(is_new, _refitted, state.pooled, fit))


def _refitted(stats: Any, fit: Fit) -> Any:
    return fit.refit(stats)


def _online_solution(_: object, state: State, memory: Weighted) -> tuple[Array, Array]:
    fit, stats = memory.fit, state.pooled
    online = fit.sums(stats) - memory._rebased(state.weights.log, stats).counted
    solved = ridge.refit(*fit.regression(fit.with_sums(stats, online)))
    return solved.inverse, solved.theta
