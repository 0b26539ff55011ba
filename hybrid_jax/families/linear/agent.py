"""LinUCB in NumPy, for live use. A single row changes one arm's arrays, in place."""

import functools
import itertools
from collections.abc import Iterable
from typing import TYPE_CHECKING, Self

import numpy as np
from jaxtyping import Float, Int

from hybrid_jax.core.agent import Agent, Propensity
from hybrid_jax.core.policies import Bounds
from hybrid_jax.core.trajectory import Trajectory
from hybrid_jax.families.linear import ridge, standard
from hybrid_jax.families.linear.eager import OVERFLOW, check_rewards
from hybrid_jax.families.linear.regression import LinUCBState, Regression
from hybrid_jax.families.linear.ridge import Ridge, add_in_place
from hybrid_jax.families.linear.spec import LinearSpec, as_columns, by_arm
from hybrid_jax.families.linear.standard import StandardFit
from hybrid_jax.maths.arrays import Array, overlay
from hybrid_jax.maths.choice import TIE, Preference, finite
from hybrid_jax.maths.sums import Sum

if TYPE_CHECKING:
    from hybrid_jax.families.linear.linucb import LinUCB
    from hybrid_jax.families.linear.penalised import Penalised

# Rank-one updates drift, so each model is solved afresh after this many.
REFIT_EVERY = 200
# A rank-one update cancels about log10(φᵀΛ⁻¹φ) digits. Past this, solving afresh is safer.
MAX_LEVERAGE = 1_000.0
# Up to so many models × features³, solving all afresh takes about a millisecond.
QUICK_REFIT = 250_000
# After m of n rows, the units are out by about √m/n. Bounds move by less than so many times that.
LAG_ERROR = 2.0
COLLINEAR = "the contexts are too large and too nearly collinear: rescale them, or raise ridge"


class LinearAgent(Agent[LinearSpec, LinUCBState]):
    oracle: "LinUCB"
    explores_freely = True

    def __init__(self, regression: Regression, spec: LinearSpec) -> None:
        super().__init__(regression.oracle, spec, regression.init(spec, np))
        self.regression = regression

    def explore(self, contexts: Array, rng: np.random.Generator) -> tuple[Preference, Propensity]:
        return self.oracle.live_explore(self.spec, self.state, contexts, rng)

    def recommend(self, contexts: Array) -> Preference:
        state, columns = self._exact_state(), as_columns(contexts)
        lower = self.regression.scores(state, columns, self.spec.n_arms, "pessimism")
        fallback = self.regression.unclipped_lower(state, columns)
        fallback = None if fallback is None else by_arm(fallback, contexts)
        return Preference(by_arm(lower, contexts), fallback=fallback)

    def bounds(self, contexts: Array) -> Bounds:
        found = self.oracle.bounds(self.spec, self._exact_state(), contexts)
        return Bounds(*map(finite, found[:3]))

    def estimates(self, contexts: Array) -> Float[np.ndarray, "rows arms"]:
        return by_arm(
            self.regression.estimates(self._exact_state(), as_columns(contexts)), contexts
        )

    def enlarged(self, spec: LinearSpec) -> Self:
        larger = type(self)(self.regression, spec)
        larger.state = self.regression.enlarged(self.state, spec)
        return larger

    def _exact_state(self) -> LinUCBState:
        return self.state

    def _checked(self, steps: Trajectory) -> Trajectory:
        check_rewards(self.oracle.reward_range, steps.reward.min(), steps.reward.max())
        return steps


class StandardAgent(LinearAgent):
    """Between solves its units lag behind the rows. A small model hides that from its answers."""

    _exact: LinUCBState | None = None

    def learn(self, batches: Iterable[Trajectory], offline: bool) -> None:
        batches, fit = map(self._checked, batches), self.state.pooled
        first, second = next(batches, None), next(batches, None)
        if first is not None and second is None and self._is_short(first):
            for step in range(len(first.action)):
                self.learn_pull(*first.take(step)[:3])
        else:
            self._solve(fit, itertools.chain(filter(None, [first, second]), batches))

    def learn_pull(self, features: Float[np.ndarray, " d"], arm: int, reward: float) -> None:
        check_rewards(self.oracle.reward_range, reward)
        fit, values = self.state.pooled, np.empty(len(features) + 1)
        values[:-1], values[-1] = features, reward
        row, is_new = standard.as_row(fit, values)
        if is_new:
            return self._solve(
                fit, [Trajectory(features[None], *map(np.array, [[arm], [reward], [True]]))]
            )
        extremes, model = fit.extremes, int(arm) * self.spec.disjoint
        if not extremes[0] <= reward <= -extremes[1]:
            extremes = np.minimum(extremes, (reward, -reward))
        self.state = LinUCBState(standard.add_row(fit, model, row, extremes, add_in_place))
        self._exact = None

    def explore(self, contexts: Array, rng: np.random.Generator) -> tuple[Preference, Propensity]:
        found = super().explore(contexts, rng)
        if self.oracle.explores_by_sampling or not self._is_close(found[0].scores):
            return found
        self.state, self._exact = self._exact_state(), None
        return super().explore(contexts, rng)

    def _is_close(self, scores: Float[np.ndarray, "rows arms"]) -> bool:
        """Whether exact units might put another arm first."""
        if scores.shape[1] < 2 or not (lag := self._lag()):
            return False
        first, second = np.sort(scores).T[:-3:-1]
        lead = first[0] - second[0] if len(scores) == 1 else (first - second).min()
        return lead * TIE < LAG_ERROR * lag**0.5 / int(self.state.pooled.rows)

    def _lag(self) -> int:
        """The rows since the last solve, if another is cheap."""
        fit, spec = self.state.pooled, self.spec
        is_quick = spec.n_models * spec.n_features**3 <= QUICK_REFIT
        return int(fit.rows - fit.solved_rows) if is_quick else 0

    def _exact_state(self) -> LinUCBState:
        if self._exact is None and self._lag():
            self._exact = self.regression.refresh(self.state)
        return self._exact or self.state

    def _is_short(self, steps: Trajectory) -> bool:
        """Whether rank-one updates are far cheaper than a solve, and sure not to be refused."""
        fit, spec = self.state.pooled, self.spec
        work = spec.n_models * spec.n_features**3
        if work <= QUICK_REFIT or len(steps.action) * max(spec.n_features**2, 2500) * 10 > work:
            return False
        return bool(abs(fit.frame.scores(ridge.as_rows(steps))).max() < 1e100)

    def _solve(self, fit: StandardFit, batches: Iterable[Trajectory]) -> None:
        try:
            with np.errstate(all="ignore"):
                state = LinUCBState(standard.refit(functools.reduce(standard.absorb, batches, fit)))
                is_sound = not any(self.regression.faults(state).values())
        except np.linalg.LinAlgError:
            is_sound = False
        if not is_sound or not np.isfinite(state.pooled.squares).all():
            raise ValueError(OVERFLOW)
        self.state, self._exact = state, None


class RidgeAgent(LinearAgent):
    """Only the arms that a batch touches are worked on."""

    regression: "Penalised"

    def __init__(self, regression: Regression, spec: LinearSpec) -> None:
        super().__init__(regression, spec)
        self.since_refit = np.zeros(spec.n_models, np.int64)

    def learn(self, batches: Iterable[Trajectory], offline: bool) -> None:
        state = self.state._replace(online=None) if offline else self.state
        batches = map(self._checked, batches)
        first, second = next(batches, None), next(batches, None)
        if first is None or second is not None:
            state = self._refit(
                state, slice(None), itertools.chain(filter(None, [first, second]), batches)
            )
        elif len(first.action) == 1 and (updated := self._rank_one(state, *first.take(0)[:3])):
            state = updated
        else:
            touched, places = np.unique(first.action * self.spec.disjoint, return_inverse=True)
            state = self._refit(state, touched, [first._replace(action=places)])
        self.state = state._replace(online=self.state.online) if offline else state

    def learn_pull(self, features: Float[np.ndarray, " d"], arm: int, reward: float) -> None:
        check_rewards(self.oracle.reward_range, reward)
        if updated := self._rank_one(self.state, features, arm, reward):
            self.state = updated
        else:
            super().learn_pull(features, arm, reward)

    def enlarged(self, spec: LinearSpec) -> Self:
        larger = super().enlarged(spec)
        larger.since_refit = overlay(larger.since_refit, self.since_refit)
        return larger

    def stored(self) -> dict[str, object]:
        return super().stored() | {"since_refit": self.since_refit}

    def _rank_one(
        self, state: LinUCBState, phi: Float[np.ndarray, " d"], arm: int, reward: float
    ) -> LinUCBState | None:
        """Add one row in O(d²), if that is accurate enough."""
        model = int(arm) * self.spec.disjoint
        if self.since_refit[model] >= REFIT_EVERY:
            return None
        for fit in state:
            if fit is not None and not 0 <= fit.inverse[model].dot(phi).dot(phi) < MAX_LEVERAGE:
                return None
        self.since_refit[model] += 1
        row = np.empty(len(phi) + 1)
        row[:-1], row[-1] = phi, reward
        return state.map(lambda fit: ridge.add_row(fit, model, row, add_in_place)[0])

    def _refit(
        self, state: LinUCBState, models: Array, batches: Iterable[Trajectory]
    ) -> LinUCBState:
        """Add rows to copies of some models, solve those afresh, and only then put them back."""
        part = state.map(lambda fit: _take(fit, models))
        for steps in batches:
            part = part.map(functools.partial(ridge.absorb, steps=steps))
        part = part.map(self._solved)
        if state.online is self.state.online:
            self.since_refit[models] = 0
        online = state.online and part.online and _put(state.online, models, part.online)
        return LinUCBState(_put(state.pooled, models, part.pooled), online)

    def _solved(self, fit: Ridge) -> Ridge:
        try:
            with np.errstate(all="ignore"):
                fit = ridge.refit(fit, self.regression.penalty)
                faults = ridge.faults(fit, self.regression.penalty)
        except np.linalg.LinAlgError:
            raise ValueError(COLLINEAR) from None
        if any(faults.values()) or not np.isfinite(fit.theta).all():
            raise ValueError(COLLINEAR)
        return fit


def _take(fit: Ridge, models: Int[np.ndarray, " touched"]) -> Ridge:
    moments = Sum(fit.moments.settled[models], fit.moments.recent[models])
    return Ridge(moments, fit.rows, fit.inverse[models], fit.theta[models])


def _put(fit: Ridge, models: Int[np.ndarray, " touched"], part: Ridge) -> Ridge:
    fit.moments.settled[models], fit.moments.recent[models] = part.moments
    fit.inverse[models], fit.theta[models] = part.inverse, part.theta
    return fit._replace(rows=part.rows)
