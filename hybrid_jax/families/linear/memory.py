"""A regression that forgets old rows, learns how far to trust its log, or both.

Either only changes the sums behind a fit. So rows are rank-one updates as ever, and now and then a
review weighs the sums anew.
"""

from collections.abc import Iterator
from types import ModuleType
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Int

from hybrid_jax.core import checks
from hybrid_jax.core.trajectory import Trajectory
from hybrid_jax.families.linear import ridge, standard, trust
from hybrid_jax.families.linear.regression import Learning, LinUCBState, Regression
from hybrid_jax.families.linear.ridge import Moments
from hybrid_jax.families.linear.spec import LinearSpec
from hybrid_jax.maths.arrays import Array, Scalar, namespace
from hybrid_jax.maths.compiler import when
from hybrid_jax.maths.frame import Frame
from hybrid_jax.maths.sums import Sum

# A review comes after so many rows at most, a quarter more online rows, or 1/16 of a half-life.
LONGEST_WAIT, GROWTH, STEPS_TO_HALVE = 1000, 4, 16

FEWEST_ONLINE_ROWS = 30
UNTESTED = (
    'under max_bias="learn" the log counts for little until online rows have tested it, and there '
    f"are fewer than {FEWEST_ONLINE_ROWS}: for what the log alone says, use an oracle without it"
)


@jax.tree_util.register_static
class Learn(str):
    """The word "learn", as a setting that JAX does not try to trace."""


def as_max_bias(value: object) -> float | str | None:
    if isinstance(value, str):
        return Learn(checks.choice("max_bias, if it is a word,", value, ["learn"]))
    return checks.optional_number("max_bias", value, 0)


def as_half_life(value: object) -> float | None:
    return checks.optional_number("half_life", value, 1)


class LogSums(NamedTuple):
    """The log's own sums, and those that stand for them in the fit, in the scores of `frame`."""

    whole: Moments
    counted: Moments
    frame: Frame | None


class Remembered(NamedTuple):
    """A fit, and what a review needs.

    Attributes:
        log_rows, online_rows: Their total weights.
        trust: The share of the log that counts.
        reviewed, due: The fit's rows at the last review, and at the next.
    """

    pooled: Any
    log: LogSums | None
    log_rows: Scalar
    online_rows: Scalar
    trust: Scalar
    reviewed: Int[Array, ""]
    due: Int[Array, ""]

    @property
    def online(self) -> None:
        """There is no fit to the online rows alone, as there is under a number for `max_bias`."""


def doubts(state: Any) -> Iterator[str]:
    is_learning = getattr(state, "log", None) is not None
    if is_learning and state.online_rows < FEWEST_ONLINE_ROWS < state.log_rows:
        yield UNTESTED


def learning(inner: Regression, max_bias: object, half_life: Scalar | None) -> Learning:
    learns_bias = isinstance(max_bias, Learn)
    is_plain = not learns_bias and half_life is None
    return inner if is_plain else Remembering(inner, learns_bias, half_life)


class Remembering(Learning):
    def __init__(self, inner: Regression, learns_bias: bool, half_life: Scalar | None) -> None:
        self.inner, self.learns_bias = inner, learns_bias
        self.half_life = np.inf if half_life is None else half_life

    def init(self, spec: LinearSpec, xp: ModuleType) -> Remembered:
        fit = self.inner.init(spec, xp).pooled
        sums, _, frame = self.inner.parts(fit)
        log = LogSums(sums.moments.value, sums.moments.value, frame) if self.learns_bias else None
        return Remembered(fit, log, xp.zeros(()), xp.zeros(()), xp.ones(()), sums.rows, sums.rows)

    def absorb(self, state: Remembered, steps: Trajectory) -> Remembered:
        before, state, added = self._add(state, steps)
        if log := state.log:
            more = self._moments(state) - self._moments(before)
            log = LogSums(log.whole + more, log.counted + more, self.inner.parts(state.pooled)[2])
        return state._replace(log=log, log_rows=state.log_rows + added)

    def extend(self, state: Remembered, steps: Trajectory) -> Remembered:
        _, state, added = self._add(state, steps)
        return state._replace(online_rows=state.online_rows + added)

    def update(self, state: Remembered, pull: Trajectory) -> Remembered:
        state = state._replace(pooled=self.inner.update(LinUCBState(state.pooled), pull).pooled)
        return when(state.pooled.rows >= state.due, self.refresh, state)

    def refresh(self, state: Remembered) -> Remembered:
        state, xp = self._aged(state), namespace(state.trust)
        moments = self._moments(state)
        if state.log:
            state = self._aged(self._solved(state))  # so that the frame and penalty are current
            whole, counted, frame = state.log  # type: ignore[misc]
            online, penalty = self._moments(state) - counted, self.inner.parts(state.pooled)[1]
            spread = trust.likely_spread(whole, online, penalty, state.log_rows + state.online_rows)
            counted, share = trust.discounted(whole, penalty, spread)
            state = state._replace(log=LogSums(whole, counted, frame), trust=share)
            moments = online + counted
        rows = xp.ceil(state.trust * state.log_rows + state.online_rows).astype(state.due.dtype)
        wait = xp.minimum(self.half_life / STEPS_TO_HALVE, LONGEST_WAIT)
        wait = xp.minimum(wait, state.online_rows / GROWTH) if state.log else wait
        state = state._replace(reviewed=rows, due=rows + xp.maximum(wait, 1).astype(rows.dtype))
        return self._solved(self._with(state, moments, rows))

    def enlarged(self, state: Remembered, larger: LinearSpec) -> Remembered:
        state = self._aged(state)
        grown = state._replace(pooled=self.inner.enlarged(LinUCBState(state.pooled), larger).pooled)
        if log := state.log:
            sums = [ridge.enlarged_moments(part, 0 * self._moments(grown)) for part in log[:2]]
            frame = log.frame and standard.enlarged_frame(log.frame, larger)
            grown = grown._replace(log=LogSums(sums[0], sums[1], frame))
        return grown

    def _add(self, state: Remembered, steps: Trajectory) -> tuple[Remembered, Remembered, Scalar]:
        """The state just before some rows and after them, and their total weight."""
        count = steps.valid.sum()
        state = self._aged(state, count)
        weights = steps.valid * 0.5 ** ((count - steps.valid.cumsum()) / self.half_life)
        fit = self.inner.absorb(LinUCBState(state.pooled), steps, weights).pooled
        return state, state._replace(pooled=fit, reviewed=fit.rows), weights.sum()

    def _aged(self, state: Remembered, coming: Scalar = 0) -> Remembered:
        """Count the rows since the last review, let all grow older, and follow the fit's frame."""
        rows, frame, log = state.pooled.rows, self.inner.parts(state.pooled)[2], state.log
        fresh = rows - state.reviewed
        kept = 0.5 ** ((fresh + coming) / self.half_life)
        if log:
            sums = [kept * part for part in log[:2]]
            sums = standard.moved(sums, *log.frame.towards(frame)) if log.frame and frame else sums
            log = LogSums(sums[0], sums[1], frame)
        return self._with(state, kept * self._moments(state), rows)._replace(
            log=log,
            log_rows=kept * state.log_rows,
            online_rows=kept * (state.online_rows + fresh),
            reviewed=rows,
        )

    def _solved(self, state: Remembered) -> Remembered:
        return state._replace(pooled=self.inner.refresh(LinUCBState(state.pooled)).pooled)

    def _moments(self, state: Remembered) -> Moments:
        return self.inner.parts(state.pooled)[0].moments.value

    def _with(self, state: Remembered, moments: Moments, rows: Int[Array, ""]) -> Remembered:
        sums = self.inner.parts(state.pooled)[0]
        sums = sums._replace(
            moments=Sum(moments, namespace(moments).zeros_like(moments)), rows=rows
        )
        return state._replace(pooled=self.inner.with_sums(state.pooled, sums))
