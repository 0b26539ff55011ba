"""UCBVI, for tabular MDPs."""

from collections.abc import Callable, Sequence
from types import ModuleType
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Float, PRNGKeyArray

from hybrid_jax.agents.numpy_agent import NumPyOracle
from hybrid_jax.core.agent import Propensity, exact_propensity
from hybrid_jax.core.components import overrides
from hybrid_jax.core.oracle import Faults
from hybrid_jax.core.policies import Bounds, Context, Policy, Rule
from hybrid_jax.core.serving import Term, Totals
from hybrid_jax.core.trajectory import Trajectory
from hybrid_jax.families.tabular import bernstein, counts
from hybrid_jax.families.tabular import bounds as planning
from hybrid_jax.families.tabular.bounds import Plan
from hybrid_jax.families.tabular.counts import Counts
from hybrid_jax.families.tabular.psrl import sample_model
from hybrid_jax.families.tabular.sizes import MDPSizes
from hybrid_jax.maths.arrays import Array, Scalar, namespace
from hybrid_jax.maths.choice import Preference
from hybrid_jax.oracles import usual_settings
from hybrid_jax.support import checks


class UCBVIState(NamedTuple):
    """The counts of all data and, under `max_bias`, of online data alone.

    `values` is where a discounted plan starts: the values of the episode before.
    """

    pooled: Counts
    online: Counts | None
    values: Float[Array, "states"] | None

    def map(self, change: Callable[[Counts], Counts]) -> "UCBVIState":
        online = None if self.online is None else change(self.online)
        return UCBVIState(change(self.pooled), online, self.values)


class UCBVI(NumPyOracle[MDPSizes, UCBVIState]):
    """Planning in the empirical model, with the bonus β/√N(s, a) added or taken away.

    Args:
        beta: β. Without it, the bonus is an empirical Bernstein bound at level `confidence`,
            which is zero where nothing is uncertain. `beta=0` is not greedy, since an unvisited
            pair still has a bonus of 1: for that, pass `bonus_cap=0` too.
        bonus_cap: The largest bonus.
        confidence: The level of each one-step bound, when there is no `beta`.
        max_bias: For a log from an environment that has changed, a bound on how far any pair's mean
            reward, and its next-state distribution in total variation, differ there. Each backup
            then takes the tighter of a bound from online data alone and a widened one from all.

    >>> UCBVI(beta=0.2, bonus_cap=1)
    UCBVI(beta=0.2, bonus_cap=1)
    """

    beta: float | None = None
    bonus_cap: float | None = None
    confidence: float = 0.95
    max_bias: float | None = None

    fits = (MDPSizes,)

    def __post_init__(self) -> None:
        max_bias = checks.optional_number("max_bias", self.max_bias, 0)
        self._set(**usual_settings.checked(self, "beta", "bonus_cap"), max_bias=max_bias)

    @property
    def is_scale_free(self) -> bool:
        """Whether no setting is in the rewards' units."""
        return self.beta is None and self.bonus_cap is None and self.max_bias is None

    def init(self, spec: MDPSizes, xp: ModuleType = jnp) -> UCBVIState:
        online = None if self.max_bias is None else counts.empty(spec, xp)
        return UCBVIState(counts.empty(spec, xp), online, planning.initial_values(spec))

    def absorb(self, spec: MDPSizes, state: UCBVIState, steps: Trajectory) -> UCBVIState:
        return state._replace(pooled=counts.absorb(spec, state.pooled, steps))

    def update(self, spec: MDPSizes, state: UCBVIState, trajectory: Trajectory) -> UCBVIState:
        return state.map(lambda seen: counts.absorb(spec, seen, trajectory))

    def absorb_online(self, spec: MDPSizes, state: UCBVIState, steps: Trajectory) -> UCBVIState:
        return self.update(spec, state, steps)

    def refresh(self, spec: MDPSizes, state: UCBVIState) -> UCBVIState:
        return state.map(counts.settle)

    def faults(self, spec: MDPSizes, state: UCBVIState) -> Faults:
        return counts.faults(state.pooled)

    def bounds(self, spec: MDPSizes, state: UCBVIState, context: Context) -> Bounds:
        """The estimate is the plan with no bonus. A lower bound's floor can lie above it."""
        state = _readable(state)
        plans = (self.plan(spec, state, rule) for rule in ("pessimism", "optimism", "uncertainty"))
        return Bounds(self.estimate(spec, state), *(plan.action_values for plan in plans))

    def policy(self, spec: MDPSizes, state: UCBVIState, rule: Rule) -> Policy:
        if overrides(self, UCBVI, "bounds"):
            return super().policy(spec, state, rule)
        # A plan has found the best actions of its bounds on the way.
        return self.plan(spec, _readable(state), rule).policy

    def explore(
        self, spec: MDPSizes, state: UCBVIState, rule: Rule, key: PRNGKeyArray
    ) -> tuple[Policy, UCBVIState]:
        if spec.discount is None:
            return super().explore(spec, state, rule, key)
        scores = self.bounds(spec, state, None).score(rule)
        values, actions = planning.greedy(scores[0])
        return actions[None], state._replace(values=values)

    def sample(
        self, spec: MDPSizes, state: UCBVIState, key: PRNGKeyArray, spread: float
    ) -> tuple[Policy, UCBVIState]:
        plan = planning.plan(spec, sample_model(spec, state.pooled, key), state.values)
        return plan.policy, state._replace(values=plan.values)

    def live_explore(
        self,
        spec: MDPSizes,
        state: UCBVIState,
        contexts: None,
        rng: np.random.Generator,
        spread: float | None,
    ) -> tuple[Preference, Propensity, UCBVIState]:
        if spread is None:
            plan = self.plan(spec, _readable(state), "optimism")
        else:
            plan = planning.plan(spec, sample_model(spec, _readable(state).pooled, rng))
        return (preference := Preference(plan.action_values)), exact_propensity(preference), state

    def enlarge_state(self, spec: MDPSizes, state: UCBVIState, larger: MDPSizes) -> UCBVIState:
        return state.map(lambda seen: counts.enlarged(spec, seen, larger))

    def totals(self, spec: MDPSizes, state: UCBVIState) -> Totals:
        return counts.CountTotals.of(spec, [seen for seen in state[:2] if seen is not None])

    def with_totals(
        self, spec: MDPSizes, state: UCBVIState, terms: Sequence[Term], n_rows: int
    ) -> UCBVIState:
        online = state.online and counts.with_totals(state.online, terms, 1)
        return UCBVIState(counts.with_totals(state.pooled, terms, 0), online, state.values)

    def estimate(self, spec: MDPSizes, state: UCBVIState) -> Float[Array, "h states actions"]:
        """The optimal action values of the empirical model."""

        def pair_values(step: Scalar, future: Array) -> Array:
            here, now = state.pooled.at_step(step), planning.mean_reward(spec, state.pooled, step)
            if self.beta is None and spec.rewards is None and not spec.has_origin:
                now = namespace(now).where(here.visits > 0, now, spec.reward_range[0])
            return planning.with_future(now, here, future)

        return planning.plan(spec, pair_values).action_values

    def plan(self, spec: MDPSizes, state: UCBVIState, rule: Rule) -> Plan:
        """A rule's policy with its values: upper bounds on Q* under optimism, and lower bounds
        under pessimism. For a staged spec, the state may be NumPy's or JAX's."""
        side = -1 if rule == "pessimism" else 1
        warm_start = state.values if side > 0 else None
        is_exploring = warm_start is not None
        odds = (
            bernstein.DISCOUNTED_ODDS if is_exploring else bernstein.two_sided_odds(self.confidence)
        )

        def bound(seen: Counts, step: Scalar, future: Array) -> Array:
            if rule == "uncertainty":
                beta = 1.0 if self.beta is None else self.beta
                return planning.uncertainty(seen, step, future, beta, self.bonus_cap)
            if self.beta is None:
                cap = self.bonus_cap
                return bernstein.bernstein_bound(spec, seen, step, future, odds, cap, side)
            return planning.count_bound(spec, seen, step, future, self.beta, self.bonus_cap, side)

        def pair_values(step: Scalar, future: Array) -> Array:
            values = bound(state.pooled, step, future)
            if state.online is not None:
                fraction = bernstein.log_fraction(state.pooled, state.online, step)
                widened = values + side * fraction * bernstein.bias_reach(
                    spec, future, self.max_bias
                )
                alone = bound(state.online, step, future)
                values = side * namespace(values).minimum(side * widened, side * alone)
            floored = bernstein.snapped_to_floor if self.beta is None else planning.floored
            return floored(spec, values, step) if side < 0 else values

        return planning.plan(spec, pair_values, warm_start)


def _readable(state: UCBVIState) -> UCBVIState:
    return state.map(counts.packed) if type(state.pooled.visits) is np.ndarray else state
