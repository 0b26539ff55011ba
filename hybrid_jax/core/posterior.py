"""Posterior sampling: linear Thompson sampling for bandits, and PSRL for MDPs."""

from typing import Any

import jax
from jaxtyping import Bool, Float, Int, PRNGKeyArray

from hybrid_jax.core import checks
from hybrid_jax.core.protocols import Oracle, Policy, Rule, State, Trajectory
from hybrid_jax.core.spec import LinearSpec, Spec, TabularSpec
from hybrid_jax.families.linear import bounds as linear_bounds
from hybrid_jax.families.linear import ridge
from hybrid_jax.families.linear.linucb import LinUCB, LinUCBState
from hybrid_jax.families.tabular import bounds as tabular_bounds
from hybrid_jax.families.tabular.psrl import sample_model
from hybrid_jax.families.tabular.ucbvi import UCBVI, UCBVIState
from hybrid_jax.maths.arrays import Array, best, materialise


class PosteriorSampling(Oracle):
    """Explore by playing what is best in one model drawn from the posterior.

    The draw takes the place of optimism. Pessimism and `explore="uncertainty"` use the bounds of
    `LinUCB()` and `UCBVI()`.

    Args:
        ridge: λ, for bandits.
        confidence: The level of the bounds behind the pessimistic policy.
    """

    ridge: float = 1.0
    confidence: float = 0.95

    fits = (LinearSpec, TabularSpec)

    def __post_init__(self) -> None:
        self._set(
            ridge=checks.number("ridge", self.ridge, 0, exclusive=True),
            confidence=checks.number("confidence", self.confidence, 0, 1, exclusive=True),
        )

    def family(self, spec: Spec) -> "Thompson | PSRL":
        """The oracle that does the work for this kind of spec."""
        if isinstance(spec, LinearSpec):
            return Thompson(ridge=self.ridge, confidence=self.confidence)
        return PSRL(confidence=self.confidence)

    def init(self, spec: Any) -> State:
        return self.family(spec).init(spec)

    def absorb(self, spec: Any, state: State, steps: Trajectory) -> State:
        return self.family(spec).absorb(spec, state, steps)

    def update(self, spec: Any, state: State, trajectory: Trajectory) -> State:
        return self.family(spec).update(spec, state, trajectory)

    def refresh(self, spec: Any, state: State) -> State:
        return self.family(spec).refresh(spec, state)

    def faults(self, spec: Any, state: State) -> dict[str, Bool[Array, ""]]:
        return self.family(spec).faults(spec, state)

    def policy(self, spec: Any, state: State, rule: Rule) -> Policy:
        return self.family(spec).policy(spec, state, rule)

    def explore(
        self, spec: Any, state: State, rule: Rule, key: PRNGKeyArray
    ) -> tuple[Policy, State]:
        return self.family(spec).explore(spec, state, rule, key)


class Thompson(LinUCB):
    """Linear Thompson sampling: `LinUCB()`, with a draw of θ in place of its upper bounds."""

    def __post_init__(self) -> None:
        """`PosteriorSampling` has checked the settings, which may be tracers by now."""

    def explore(
        self, spec: LinearSpec, state: LinUCBState, rule: Rule, key: PRNGKeyArray
    ) -> tuple[Policy, LinUCBState]:
        if rule != "optimism":
            return super().explore(spec, state, rule, key)
        fit, size = state.pooled, linear_bounds.scales(state.pooled, self.ridge)

        def policy(features: Float[Array, "d n"]) -> Int[Array, ""]:
            if spec.disjoint:
                # Arms are independent, so drawing φᵀθ directly saves a factorisation for each.
                error = linear_bounds.standard_error(fit, features, self.ridge, size)
                normal = jax.random.normal(key, error.shape)
                return best((ridge.predict(fit.theta, features) + error * normal).ravel())[1]
            normal = jax.random.normal(key, (*fit.theta.shape, 1))
            theta = materialise(linear_bounds.posterior_theta(fit, self.ridge, size, normal))
            return best(ridge.predict(theta[..., 0], features).ravel())[1]

        return policy, state


class PSRL(UCBVI):
    """Posterior sampling for reinforcement learning (Osband, Russo and Van Roy, 2013)."""

    def __post_init__(self) -> None:
        """`PosteriorSampling` has checked the settings, which may be tracers by now."""

    def explore(
        self, spec: TabularSpec, state: UCBVIState, rule: Rule, key: PRNGKeyArray
    ) -> tuple[Policy, UCBVIState]:
        if rule != "optimism":
            return super().explore(spec, state, rule, key)
        plan = tabular_bounds.plan(spec, sample_model(spec, state.pooled, key), state.values)
        return plan.policy, state._replace(values=plan.values)
