"""LinUCB in NumPy, for live use. Only the arms that a batch touches are worked on."""

import functools
import itertools
from collections.abc import Iterable
from typing import Self

import jax
import numpy as np
from jaxtyping import Float, Int

from hybrid_jax.core.agent import Agent, Propensity, exact_propensity
from hybrid_jax.core.policies import Bounds, Context
from hybrid_jax.core.trajectory import Trajectory
from hybrid_jax.families.linear import ridge
from hybrid_jax.families.linear.linucb import LinUCB, LinUCBState
from hybrid_jax.families.linear.ridge import Ridge
from hybrid_jax.families.linear.spec import LinearSpec, as_columns, by_arm
from hybrid_jax.maths.arrays import Array, overlay
from hybrid_jax.maths.choice import Preference, finite
from hybrid_jax.maths.sums import Sum

# Rank-one updates drift, so each model is solved afresh after this many.
REFIT_EVERY = 200
# A rank-one update cancels about log10(φᵀΛ⁻¹φ) digits. Past this, solving afresh is safer.
MAX_LEVERAGE = 1_000.0
COLLINEAR = "the contexts are too large and too nearly collinear: rescale them, or raise ridge"


class RidgeAgent(Agent[LinearSpec, LinUCBState]):
    """Its arrays change in place, since a copy would cost as much as there are arms."""

    oracle: LinUCB

    def __init__(self, oracle: LinUCB, spec: LinearSpec) -> None:
        super().__init__(oracle, spec, oracle.init(spec, np))
        self.since_refit = np.zeros(spec.n_models, np.int64)

    def learn(self, batches: Iterable[Trajectory], offline: bool) -> None:
        state = self.state._replace(online=None) if offline else self.state
        batches = iter(batches)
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
        if updated := self._rank_one(self.state, features, arm, reward):
            self.state = updated
        else:
            super().learn_pull(features, arm, reward)

    def explore(self, contexts: Array, rng: np.random.Generator) -> tuple[Preference, Propensity]:
        upper = self.oracle.interval(self.state, as_columns(contexts)).upper
        preference = Preference(by_arm(upper, contexts))
        return preference, exact_propensity(preference)

    def recommend(self, contexts: Context) -> Preference:
        return Preference(self.oracle.bounds(self.spec, self.state, contexts).lower)

    def bounds(self, contexts: Context) -> Bounds:
        return Bounds(*map(finite, self.oracle.bounds(self.spec, self.state, contexts)[:3]))

    def estimates(self, contexts: Array) -> Float[np.ndarray, "rows arms"]:
        if self.oracle.clip is not None or self.state.online is not None:
            return super().estimates(contexts)
        return by_arm(ridge.predict(self.state.pooled.theta, as_columns(contexts)), contexts)

    def enlarged(self, spec: LinearSpec) -> Self:
        larger = type(self)(self.oracle, spec)
        vars(larger).update(jax.tree.map(overlay, larger.stored(), self.stored()))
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
        return state.map(lambda fit: ridge.add_row(fit, model, row, _add_in_place))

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
                fit = ridge.refit(fit, self.oracle.ridge)
                faults = ridge.faults(fit, self.oracle.ridge)
        except np.linalg.LinAlgError:
            raise ValueError(COLLINEAR) from None
        if any(faults.values()) or not np.isfinite(fit.theta).all():
            raise ValueError(COLLINEAR)
        return fit


def _add_in_place(array: np.ndarray, index: int, values: np.ndarray) -> np.ndarray:
    own = array[index]
    own += values
    return array


def _take(fit: Ridge, models: Int[np.ndarray, " touched"]) -> Ridge:
    moments = Sum(fit.moments.settled[models], fit.moments.recent[models])
    return Ridge(moments, fit.rows, fit.inverse[models], fit.theta[models])


def _put(fit: Ridge, models: Int[np.ndarray, " touched"], part: Ridge) -> Ridge:
    fit.moments.settled[models], fit.moments.recent[models] = part.moments
    fit.inverse[models], fit.theta[models] = part.inverse, part.theta
    return fit._replace(rows=part.rows)
