"""Least-squares value iteration over numbered states, from the last step back to the first."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Float, Int

from hybrid_jax.core.oracle import Faults, Oracle
from hybrid_jax.core.policies import Bounds, Context, Rule
from hybrid_jax.core.trajectory import Trajectory
from hybrid_jax.families.linear import ridge
from hybrid_jax.families.linear.moments import as_rows
from hybrid_jax.families.linear.parts import ILL_CONDITIONED, is_ill_conditioned
from hybrid_jax.families.linear.ridge import Ridge
from hybrid_jax.families.tabular.bounds import Plan, hoeffding_width, plan, return_range
from hybrid_jax.families.tabular.counts import by_pair
from hybrid_jax.families.tabular.sizes import MDPSizes
from hybrid_jax.maths.arrays import Array, Scalar, column_sums, lookup, materialise, weighted_sum
from hybrid_jax.maths.planning import stage_of
from hybrid_jax.maths.products import RankOne, outer, quadratic_form, symmetric_times
from hybrid_jax.maths.sums import Sum

SIDES = {"optimism": 1, "pessimism": -1, "uncertainty": 1, "estimate": 0}


class StagedState(NamedTuple):
    """All that any regression on r + V(s′) needs, so that none goes over the episodes again.

    Attributes:
        fit: The ridge regression of the rewards, with a model for each stage.
        arrivals: Σφ by the state that followed, and last by a termination. [stages, states + 1, d]
    """

    fit: Ridge
    arrivals: Sum


class StagedLSVI(Oracle[MDPSizes, StagedState]):
    """Each step has a regression of its own. The settings are those of `LSVIUCB`."""

    beta: float | None
    bonus_cap: float | None
    ridge: float | None
    confidence: float
    features: Float[Array, "states actions d"] | None

    fits = (MDPSizes,)

    def check_spec(self, spec: MDPSizes) -> bool:
        return super().check_spec(spec) and spec.discount is None

    def init(self, spec: MDPSizes) -> StagedState:
        d = self._features(spec).shape[-1]
        arrivals = Sum.zeros((spec.n_stages, spec.n_states + 1, d), jnp)
        return StagedState(ridge.empty(spec.n_stages, d, self._ridge(spec)), arrivals)

    def absorb(self, spec: MDPSizes, state: StagedState, steps: Trajectory) -> StagedState:
        pulls, arrivals = self._take_in(spec, state, steps)
        return StagedState(ridge.absorb(state.fit, pulls), arrivals)

    def update(self, spec: MDPSizes, state: StagedState, trajectory: Trajectory) -> StagedState:
        pulls, arrivals = self._take_in(spec, state, trajectory)

        def add_step(fit: Ridge, pull: Trajectory) -> tuple[Ridge, None]:
            return ridge.update(fit, pull.take(None)), None

        if spec.stationary:
            return StagedState(jax.lax.scan(add_step, state.fit, pulls)[0], arrivals)
        return StagedState(_update_stages(state.fit, pulls), arrivals)

    def refresh(self, spec: MDPSizes, state: StagedState) -> StagedState:
        return StagedState(ridge.refit(state.fit, self._ridge(spec)), state.arrivals.settle())

    def faults(self, spec: MDPSizes, state: StagedState) -> Faults:
        return {ILL_CONDITIONED: is_ill_conditioned(state.fit, self._ridge(spec))}

    def policy(self, spec: MDPSizes, state: StagedState, rule: Rule) -> Int[Array, "h states"]:
        return self._plan(spec, state, rule).policy

    def bounds(self, spec: MDPSizes, state: StagedState, context: Context) -> Bounds:
        plans = (self._plan(spec, state, rule) for rule in ("estimate", "pessimism", "optimism"))
        limits = return_range(spec, jnp.arange(spec.horizon)[:, None, None])
        return Bounds(*(each.action_values for each in plans)).clipped(*limits)

    def _plan(self, spec: MDPSizes, state: StagedState, rule: str) -> Plan:
        """Its action values are not clipped, so that bounds at the limit do not all tie."""
        columns = materialise(by_pair(jnp.moveaxis(self._features(spec), -1, 0)))
        widths = materialise(jnp.sqrt(quadratic_form(state.fit.inverse, columns).clip(0)))
        has_rewards = rule != "uncertainty"

        def pair_values(step: Scalar, future: Array) -> Array:
            future = jnp.zeros(spec.n_states) if future is None else future
            middle, beta = 0.0, 1.0 if self.beta is None else self.beta
            if has_rewards:
                future = future.clip(*return_range(spec, step + 1))
            if has_rewards and self.beta is None:
                middle, beta = self._middle_and_beta(spec, future)
            outcomes = materialise(jnp.append(future, 0) - middle)
            sums = materialise(weighted_sum(outcomes, stage_of(state.arrivals.value, step)))
            weights = symmetric_times(stage_of(state.fit.inverse, step), sums)
            weights = materialise(weights + has_rewards * stage_of(state.fit.theta, step))
            bonus = (beta * stage_of(widths, step)).clip(max=self.bonus_cap)
            return middle + weighted_sum(weights, columns) + SIDES[rule] * bonus

        return plan(spec, pair_values)

    def _middle_and_beta(self, spec: MDPSizes, future: Array) -> tuple[Scalar, Scalar]:
        outcomes = jnp.append(future, 0) if spec.has_endings else future
        low, high = spec.reward_range[0] + outcomes.min(), spec.reward_range[1] + outcomes.max()
        return materialise(((low + high) / 2, hoeffding_width(high - low, self.confidence)))

    def _take_in(
        self, spec: MDPSizes, state: StagedState, steps: Trajectory
    ) -> tuple[Trajectory, Sum]:
        """The steps as pulls of a bandit whose arms are the stages, and the arrivals with them."""
        stage = steps.stage % spec.n_stages
        phi = lookup(self._features(spec), (steps.observation, steps.action))
        phi = materialise(jnp.where(steps.valid[:, None], phi, 0))
        following = jnp.where(steps.terminated, spec.n_states, steps.next_observation)
        pulls = Trajectory(phi, stage, steps.reward, steps.valid)
        return pulls, state.arrivals.add_at((stage, following), phi)

    def _features(self, spec: MDPSizes) -> Float[Array, "states actions d"]:
        features = spec.pair_features if self.features is None else self.features
        if features is None:
            raise TypeError("LSVIUCB needs a LinearMDP, or else features=[S, A, d] of its own")
        if features.shape[:2] != (spec.n_states, spec.n_actions):
            raise ValueError(
                f"features must have shape [S={spec.n_states}, A={spec.n_actions}, d], "
                f"not {list(features.shape)}"
            )
        return jnp.asarray(features)

    def _ridge(self, spec: MDPSizes) -> Array:
        if self.ridge is not None or self.beta is not None:
            return 1.0 if self.ridge is None else self.ridge
        largest = (self._features(spec) ** 2).max(axis=(0, 1))
        return jnp.where(largest > 0, largest, 1)


def _update_stages(fit: Ridge, pulls: Trajectory) -> Ridge:
    """Add the valid steps of an episode, each of which has a model of its own."""
    is_own = pulls.action == jnp.arange(len(fit.theta))[:, None]
    rows = materialise(column_sums(jnp.where(is_own[..., None], as_rows(pulls), 0)))
    inverse, theta, _ = jax.vmap(ridge.sherman_morrison)(
        fit.inverse, fit.theta, rows[:, :-1], rows[:, -1]
    )
    moments, count = fit.moments.add(jax.vmap(outer)(rows)), pulls.valid.sum()
    inverse = fit.inverse + jax.vmap(RankOne.formed)(inverse)
    return Ridge(moments, fit.rows + count, inverse, fit.theta + theta)
