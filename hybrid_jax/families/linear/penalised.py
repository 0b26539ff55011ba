"""LinUCB on the features as they are given, with a ridge in their units."""

from collections.abc import Callable, Iterator
from types import ModuleType

from jaxtyping import Float

from hybrid_jax.core.agent import Agent
from hybrid_jax.core.oracle import Faults
from hybrid_jax.core.policies import Bounds, Rule
from hybrid_jax.core.trajectory import Trajectory
from hybrid_jax.families.linear import bounds, diagnostics, ridge
from hybrid_jax.families.linear.agent import RidgeAgent
from hybrid_jax.families.linear.bounds import Scales
from hybrid_jax.families.linear.regression import Columns, LinUCBState, Regression, Values
from hybrid_jax.families.linear.ridge import Ridge
from hybrid_jax.families.linear.spec import LinearSpec
from hybrid_jax.maths.arrays import Array, Scalar, namespace


class Penalised(Regression):
    @property
    def penalty(self) -> Scalar:
        return 1.0 if self.oracle.ridge is None else self.oracle.ridge

    def init(self, spec: LinearSpec, xp: ModuleType) -> LinUCBState:
        online = None if self.oracle.bias_bound is None else ridge.empty(spec, self.penalty, xp)
        return LinUCBState(ridge.empty(spec, self.penalty, xp), online)

    def absorb(self, state: LinUCBState, steps: Trajectory, weights: Array = None) -> LinUCBState:
        return state._replace(pooled=ridge.absorb(state.pooled, steps, weights))

    def parts(self, fit: Ridge) -> tuple[Ridge, Float[Array, "d"], None]:
        return fit, self.penalty * namespace(fit.theta).ones(fit.theta.shape[1]), None

    def with_sums(self, fit: Ridge, sums: Ridge) -> Ridge:
        return sums

    def update(self, state: LinUCBState, pull: Trajectory) -> LinUCBState:
        return state.map(lambda fit: ridge.update(fit, pull))

    def refresh(self, state: LinUCBState) -> LinUCBState:
        return state.map(lambda fit: ridge.refit(fit, self.penalty))

    def faults(self, state: LinUCBState) -> Faults:
        return ridge.faults(state.pooled, self.penalty)

    def enlarged(self, state: LinUCBState, larger: LinearSpec) -> LinUCBState:
        xp = namespace(state.pooled.theta)
        return state.map(lambda fit: ridge.enlarged(fit, ridge.empty(larger, self.penalty, xp)))

    def agent(self, spec: LinearSpec) -> Agent:
        return RidgeAgent(self, spec)

    def interval(self, state: LinUCBState, features: Columns, n_arms: int) -> Bounds:
        found, limits = self._unclipped(state, features), self.oracle.limits
        return found if limits is None else found.clipped(*limits)

    def estimates(self, state: LinUCBState, features: Columns) -> Values:
        if self.oracle.limits is not None or state.online is not None:
            return super().estimates(state, features)
        return ridge.predict(state.pooled.theta, features)

    def scores(self, state: LinUCBState, features: Columns, n_arms: int, rule: Rule) -> Values:
        return self.interval(state, features, n_arms).score(rule)

    def unclipped_lower(self, state: LinUCBState, features: Columns) -> Values | None:
        return None if self.oracle.limits is None else self._unclipped(state, features).lower

    def marginals(self, state: LinUCBState, features: Columns) -> tuple[Values, Values]:
        fit = state.pooled
        error = bounds.standard_error(fit, features, self.penalty, self._scales(fit))
        return ridge.predict(fit.theta, features), error

    def draw(
        self, state: LinUCBState, features: Float[Array, "*rows d arms"], normal: Callable
    ) -> Float[Array, "*rows arms"]:
        fit = state.pooled
        covariance = bounds.covariance(fit, self.penalty, self._scales(fit))
        return bounds.drawn_means(fit.theta, covariance, features, normal)

    def doubts(self, state: LinUCBState) -> Iterator[str]:
        if self.oracle.guaranteed_range is None:
            if self.oracle.anytime:
                yield diagnostics.NO_GUARANTEE
            if state.pooled.rows and not state.pooled.moments.value[:, -1, -1].any():
                yield diagnostics.unknown_scale(0.0) + ", and leave out ridge and max_bias"

    def _unclipped(self, state: LinUCBState, features: Columns) -> Bounds:
        size = self._scales(state.pooled)
        estimate, bonus = self._estimate(state.pooled, features, size)
        if state.online is None:
            return Bounds.around(estimate, bonus)
        reach = bounds.bias_reach(state.pooled, state.online, features)
        size = self._scales(state.online, fallback=size)
        return bounds.intersect(
            Bounds.around(estimate, bonus + self.oracle.bias_bound * reach),
            Bounds.around(*self._estimate(state.online, features, size)),
        )

    def _scales(self, fit: Ridge, fallback: Scales | None = None) -> Array:
        return bounds.scales(fit, self.penalty, fallback) if self.oracle.beta is None else None

    def _estimate(self, fit: Ridge, features: Columns, size: Scales) -> tuple[Values, Values]:
        """One fit's estimates and bonuses."""
        oracle, penalty = self.oracle, self.penalty
        if oracle.beta is not None:
            bonus = bounds.fixed_bonus(fit, features, oracle.beta)
        elif (limits := oracle.guaranteed_range) is not None:
            bonus = bounds.guaranteed_bonus(fit, features, penalty, oracle.confidence, limits, size)
        elif oracle.anytime:
            beta = bounds.anytime_beta(fit, penalty, oracle.confidence, size)
            bonus = bounds.fixed_bonus(fit, features, beta)
        else:
            bonus = bounds.tuned_bonus(fit, features, penalty, oracle.confidence, size)
        if oracle.bonus_cap is not None:
            bonus = namespace(bonus).minimum(bonus, oracle.bonus_cap)
        return ridge.predict(fit.theta, features), bonus
