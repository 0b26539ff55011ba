"""A linear oracle's state in NumPy. Only the arms that a batch touches are worked on."""

from typing import Any

import numpy as np
from jaxtyping import Float, Int

from hybrid_jax.core.protocols import Trajectory
from hybrid_jax.core.spec import LinearSpec
from hybrid_jax.families.linear import ridge
from hybrid_jax.families.linear.bounds import Interval
from hybrid_jax.families.linear.linucb import LinUCB, LinUCBState
from hybrid_jax.families.linear.ridge import Ridge
from hybrid_jax.live.inputs import CHUNK_ENTRIES, chunks
from hybrid_jax.maths.sums import Sum

MAX_ENTRIES = 25_000_000
# Rank-one updates drift, so each model is solved afresh after this many.
REFIT_EVERY = 200
# A rank-one update cancels about log10(φᵀΛ⁻¹φ) digits. Past this, solving afresh is safer.
MAX_LEVERAGE = 1_000.0
COLLINEAR = "the contexts are too large and too nearly collinear: rescale them, or raise ridge"


class Fits:
    """The fit to all data and, under `max_bias`, the fit to online data alone."""

    def __init__(self, spec: LinearSpec, oracle: LinUCB) -> None:
        models, d = spec.n_arms if spec.disjoint else 1, spec.n_features
        if models * d**2 > MAX_ENTRIES:
            raise ValueError(
                f"arms × n_features² is {models:,} × {d:,}² = {models * d**2:,}, "
                f"and the limit is {MAX_ENTRIES:,}"
            )
        self.spec, self.oracle = spec, oracle
        names = ["pooled"] if oracle.max_bias is None else ["pooled", "online"]
        self.fits = {name: ridge.empty(spec, oracle.ridge, np) for name in names}
        self.since_refit = np.zeros(models, np.int64)

    @property
    def pooled(self) -> Ridge:
        return self.fits["pooled"]

    def arrays(self) -> dict[str, np.ndarray]:
        """The whole state by name. These are the arrays themselves, so writing to them sets it."""
        return {"since_refit": self.since_refit} | {
            f"{name}.{part}": array
            for name, fit in self.fits.items()
            for part, array in zip(
                ("settled", "recent", "rows", "inverse", "theta"),
                (*fit.moments, fit.rows, fit.inverse, fit.theta),
                strict=True,
            )
        }

    def resized(self, n_arms: int) -> "Fits":
        larger = Fits(LinearSpec(n_arms, self.spec.n_features, self.spec.disjoint), self.oracle)
        for old, new in zip(self.arrays().values(), larger.arrays().values(), strict=True):
            new[tuple(map(slice, old.shape))] = old
        return larger

    def learn(
        self, features: Any, arms: Int[np.ndarray, " n"], rewards: np.ndarray, offline: bool
    ) -> None:
        """Add all of the rows, or raise and add none. Slices of `features` are [rows, d]."""
        fits = {"pooled": self.pooled} if offline else self.fits
        models = arms if self.spec.disjoint else np.zeros(len(arms), np.intp)
        if len(rewards) == 1 and self._rank_one(fits, features[:1][0], int(models[0]), rewards):
            return
        pulled = np.bincount(models) > 0
        touched = np.flatnonzero(pulled)
        # NumPy sorts 16-bit integers by radix, several times faster than wider ones.
        place = (pulled.cumsum() - 1).astype(np.min_scalar_type(len(touched)))
        parts = [_take(fit, touched) for fit in fits.values()]
        # `absorb` copies the statistics, so a chunk should be no smaller than they are.
        entries = max(CHUNK_ENTRIES, parts[0].inverse.size)
        for rows in chunks(len(rewards), self.spec.n_features, entries):
            valid = np.ones(len(rewards[rows]), bool)
            steps = Trajectory(features[rows], place[models[rows]], rewards[rows], valid)
            parts = [ridge.absorb(part, steps) for part in parts]
        for fit, part in zip(fits.values(), list(map(self._solved, parts)), strict=True):
            _put(fit, touched, part)
        if len(fits) == len(self.fits):
            self.since_refit[touched] = 0

    def interval(self, features: Float[np.ndarray, "rows *arms d"]) -> Interval:
        """Bounds over [rows, arms]."""
        state = LinUCBState(self.pooled, self.fits.get("online"))
        bounds = self.oracle.interval(state, features.reshape(-1, self.spec.n_features).T)
        if self.spec.disjoint:
            return Interval(*[part.T for part in bounds])
        return Interval(*[part.reshape(features.shape[:2]) for part in bounds])

    def _rank_one(
        self, fits: dict[str, Ridge], phi: Float[np.ndarray, " d"], model: int, reward: np.ndarray
    ) -> bool:
        """Add one row in O(d²), if that is accurate enough."""
        if self.since_refit[model] >= REFIT_EVERY:
            return False
        for fit in fits.values():
            if not 0 <= fit.inverse[model].dot(phi).dot(phi) < MAX_LEVERAGE:
                return False
        row = np.concatenate([phi, reward])
        for fit in fits.values():
            # In place, where `ridge.update` would build a new state.
            inverse, theta = fit.inverse[model], fit.theta[model]
            changes = ridge.sherman_morrison(inverse, theta, phi, row[-1])
            inverse += changes[0]
            theta += changes[1]
            fit.moments.recent[model] += row[:, None] * row
            fit.rows[()] = fit.rows[()] + 1
        self.since_refit[model] += 1
        return True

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


def _take(fit: Ridge, models: Int[np.ndarray, " touched"]) -> Ridge:
    moments = Sum(fit.moments.settled[models], fit.moments.recent[models])
    return Ridge(moments, fit.rows, fit.inverse[models], fit.theta[models])


def _put(fit: Ridge, models: Int[np.ndarray, " touched"], part: Ridge) -> None:
    fit.moments.settled[models], fit.moments.recent[models] = part.moments
    fit.rows[()], fit.inverse[models], fit.theta[models] = part.rows, part.inverse, part.theta
