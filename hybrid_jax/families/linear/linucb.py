"""LinUCB, for shared and disjoint linear bandits."""

from collections.abc import Callable
from types import ModuleType
from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Float

from hybrid_jax.core import checks
from hybrid_jax.core.agent import Agent
from hybrid_jax.core.components import static
from hybrid_jax.core.oracle import Faults, Oracle
from hybrid_jax.core.policies import Bounds
from hybrid_jax.core.trajectory import Trajectory
from hybrid_jax.families.linear import bounds as linear_bounds
from hybrid_jax.families.linear import ridge
from hybrid_jax.families.linear.bounds import Scales
from hybrid_jax.families.linear.ridge import Ridge
from hybrid_jax.families.linear.spec import LinearSpec, as_columns, by_arm
from hybrid_jax.maths.arrays import Array, namespace


class LinUCBState(NamedTuple):
    """The fit to all data and, under `max_bias`, the fit to online data alone."""

    pooled: Ridge
    online: Ridge | None

    def map(self, change: Callable[[Ridge], Ridge]) -> "LinUCBState":
        return LinUCBState(
            change(self.pooled), None if self.online is None else change(self.online)
        )


class LinUCB(Oracle[LinearSpec, LinUCBState]):
    """Ridge estimates φᵀθ̂ with the bonus β‖φ‖ in the Λ⁻¹ norm, where Λ = λI + Σφφᵀ.

    Args:
        beta: β. Without it, widths come from the residuals and `confidence`.
        bonus_cap: The largest bonus.
        ridge: λ.
        clip: A (low, high) range to clip both bounds to.
        confidence: The level of each interval, when there is no `beta`.
        anytime: Use the wider self-normalised bound, which covers all arms and times at once.
        max_bias: A bound on ‖θ_log − θ‖ for a log from a world that has changed. The interval is
            then the intersection of one from online data alone and a widened one from all data.

    >>> LinUCB(beta=5, bonus_cap=1)
    LinUCB(beta=5, bonus_cap=1)
    """

    beta: float | None = None
    bonus_cap: float | None = None
    ridge: float = 1.0
    clip: tuple[float, float] | None = None
    confidence: float = 0.95
    anytime: bool = static(default=False)
    max_bias: float | None = None

    fits = (LinearSpec,)

    def __post_init__(self) -> None:
        self._set(
            beta=checks.optional_number("beta", self.beta, 0),
            bonus_cap=checks.optional_number("bonus_cap", self.bonus_cap, 0, infinite=True),
            ridge=checks.number("ridge", self.ridge, 0, exclusive=True),
            clip=None if self.clip is None else checks.interval("clip", self.clip),
            confidence=checks.number("confidence", self.confidence, 0, 1, exclusive=True),
            anytime=checks.flag("anytime", self.anytime),
            max_bias=checks.optional_number("max_bias", self.max_bias, 0),
        )
        if self.anytime and self.beta is not None:
            raise ValueError("anytime=True works out its own beta: give one or the other")

    def init(self, spec: LinearSpec, xp: ModuleType = jnp) -> LinUCBState:
        online = None if self.max_bias is None else ridge.empty(spec, self.ridge, xp)
        return LinUCBState(ridge.empty(spec, self.ridge, xp), online)

    def absorb(self, spec: LinearSpec, state: LinUCBState, steps: Trajectory) -> LinUCBState:
        return state._replace(pooled=ridge.absorb(state.pooled, steps))

    def update(self, spec: LinearSpec, state: LinUCBState, trajectory: Trajectory) -> LinUCBState:
        return state.map(lambda fit: ridge.update(fit, trajectory))

    def refresh(self, spec: LinearSpec, state: LinUCBState) -> LinUCBState:
        return state.map(lambda fit: ridge.refit(fit, self.ridge))

    def faults(self, spec: LinearSpec, state: LinUCBState) -> Faults:
        return ridge.faults(state.pooled, self.ridge)

    def bounds(
        self, spec: LinearSpec, state: LinUCBState, context: Float[Array, "*rows d #arms"]
    ) -> Bounds:
        return Bounds(*[by_arm(x, context) for x in self.interval(state, as_columns(context))])

    def numpy_agent(self, spec: LinearSpec) -> Agent:
        from hybrid_jax.families.linear.agent import RidgeAgent

        return RidgeAgent(self, spec)

    def interval(self, state: LinUCBState, features: Float[Array, "d n"]) -> Bounds:
        """Bounds over [models, n] for columns of features. The state may be NumPy's or JAX's."""
        size = self._scales(state.pooled)
        estimate, bonus = self._estimate(state.pooled, features, size)
        if state.online is None:
            bounds = Bounds.around(estimate, bonus)
        else:
            reach = linear_bounds.bias_reach(state.pooled, state.online, features)
            size = self._scales(state.online, fallback=size)
            bounds = linear_bounds.intersect(
                Bounds.around(estimate, bonus + self.max_bias * reach),
                Bounds.around(*self._estimate(state.online, features, size)),
            )
        if self.clip is None:
            return bounds
        estimate, lower, upper = (part.clip(*self.clip) for part in bounds[:3])
        return Bounds(estimate, lower, upper, bounds.bonus)

    def _scales(self, fit: Ridge, fallback: Scales | None = None) -> Scales | None:
        return linear_bounds.scales(fit, self.ridge, fallback) if self.beta is None else None

    def _estimate(
        self, fit: Ridge, features: Float[Array, "d n"], size: Scales | None
    ) -> tuple[Float[Array, "models n"], Float[Array, "models n"]]:
        """One fit's estimates and bonuses."""
        if size is None:
            bonus = linear_bounds.fixed_bonus(fit, features, self.beta)
        elif self.anytime:
            beta = linear_bounds.anytime_beta(fit, self.ridge, self.confidence, size)
            bonus = linear_bounds.fixed_bonus(fit, features, beta)
        else:
            bonus = linear_bounds.tuned_bonus(fit, features, self.ridge, self.confidence, size)
        if self.bonus_cap is not None:
            bonus = namespace(bonus).minimum(bonus, self.bonus_cap)
        return ridge.predict(fit.theta, features), bonus
