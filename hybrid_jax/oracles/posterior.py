"""Posterior sampling: linear Thompson sampling for bandits, and PSRL for MDPs."""

from typing import Any, NamedTuple

import jax
from jaxtyping import Bool, Float, PRNGKeyArray

from hybrid_jax import checks
from hybrid_jax.maths.arrays import Array, best, materialise
from hybrid_jax.models import bernstein, counts, linear_bounds, ridge, tabular_bounds
from hybrid_jax.models.linear_bounds import Interval
from hybrid_jax.models.tabular_posterior import sample_model
from hybrid_jax.protocols import Oracle, Policy, Rule, State, Trajectory
from hybrid_jax.specs import LinearSpec, Spec, TabularSpec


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
            return Thompson(self.ridge, self.confidence)
        return PSRL(self.confidence)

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


class Thompson(Oracle):
    """Linear Thompson sampling, with the noise estimated from residuals."""

    ridge: float
    confidence: float

    def init(self, spec: LinearSpec) -> State:
        return ridge.empty(spec, self.ridge)

    def absorb(self, spec: LinearSpec, state: State, steps: Trajectory) -> State:
        return ridge.absorb(state, steps)

    def update(self, spec: LinearSpec, state: State, trajectory: Trajectory) -> State:
        return ridge.update(state, trajectory)

    def refresh(self, spec: LinearSpec, state: State) -> State:
        return ridge.refit(state, self.ridge)

    def faults(self, spec: LinearSpec, state: State) -> dict[str, Bool[Array, ""]]:
        return ridge.faults(state, self.ridge)

    def interval(self, state: State, features: Float[Array, "d n"]) -> Interval:
        size = linear_bounds.scales(state, self.ridge)
        bonus = linear_bounds.tuned_bonus(state, features, self.ridge, self.confidence, size)
        return Interval.around(ridge.predict(state.theta, features), bonus)

    def policy(self, spec: LinearSpec, state: State, rule: Rule) -> Policy:
        return lambda features: self.interval(state, features).best_arm(rule)

    def explore(
        self, spec: LinearSpec, state: State, rule: Rule, key: PRNGKeyArray
    ) -> tuple[Policy, State]:
        if rule != "optimism":
            return self.policy(spec, state, rule), state
        size = linear_bounds.scales(state, self.ridge)
        normal = jax.random.normal(key, (*state.theta.shape, 1))
        theta = materialise(linear_bounds.posterior_theta(state, self.ridge, size, normal)[..., 0])
        return lambda features: best(ridge.predict(theta, features).ravel())[1], state


class PSRLState(NamedTuple):
    """The counts, and where a discounted plan starts."""

    pooled: counts.Counts
    values: Float[Array, "states"] | None


class PSRL(Oracle):
    """Posterior sampling for reinforcement learning (Osband, Russo and Van Roy, 2013)."""

    confidence: float

    def init(self, spec: TabularSpec) -> PSRLState:
        return PSRLState(counts.empty(spec), tabular_bounds.initial_values(spec))

    def absorb(self, spec: TabularSpec, state: PSRLState, steps: Trajectory) -> PSRLState:
        return state._replace(pooled=counts.absorb(spec, state.pooled, steps))

    def update(self, spec: TabularSpec, state: PSRLState, trajectory: Trajectory) -> PSRLState:
        return self.absorb(spec, state, trajectory)

    def refresh(self, spec: TabularSpec, state: PSRLState) -> PSRLState:
        return state._replace(pooled=counts.settle(state.pooled))

    def faults(self, spec: TabularSpec, state: PSRLState) -> dict[str, Bool[Array, ""]]:
        return counts.faults(state.pooled)

    def plan(
        self, spec: TabularSpec, state: PSRLState, rule: Rule, warm_start: Array | None = None
    ) -> tabular_bounds.Plan:
        side = -1 if rule == "pessimism" else 1

        def pair_values(step: Any, future: Any) -> Array:
            if rule == "uncertainty":
                return tabular_bounds.uncertainty(state.pooled, step, future, 1.0, None)
            return bernstein.bernstein_bound(
                spec, state.pooled, step, future, self.confidence, None, side
            )

        return tabular_bounds.plan(spec, pair_values, warm_start)

    def policy(self, spec: TabularSpec, state: PSRLState, rule: Rule) -> Policy:
        return self.plan(spec, state, rule).policy

    def explore(
        self, spec: TabularSpec, state: PSRLState, rule: Rule, key: PRNGKeyArray
    ) -> tuple[Policy, PSRLState]:
        if rule == "optimism":
            plan = tabular_bounds.plan(spec, sample_model(spec, state.pooled, key), state.values)
        else:
            plan = self.plan(spec, state, rule, state.values)
        return plan.policy, state._replace(values=plan.values)
