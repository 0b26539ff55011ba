"""Least-squares value iteration with upper confidence bounds."""

from typing import Any, NamedTuple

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
from hybrid_jax.families.neural import lsvi as vector_lsvi
from hybrid_jax.families.tabular.bounds import Plan, hoeffding_width, plan, return_range
from hybrid_jax.families.tabular.counts import by_pair
from hybrid_jax.families.tabular.sizes import MDPSizes
from hybrid_jax.maths.arrays import Array, Scalar, column_sums, lookup, materialise, weighted_sum
from hybrid_jax.maths.planning import stage_of
from hybrid_jax.maths.products import RankOne, outer, quadratic_form, symmetric_times
from hybrid_jax.maths.sums import Sum
from hybrid_jax.support import checks

SIDES = {"optimism": 1, "pessimism": -1, "uncertainty": 1, "estimate": 0}


class LSVIState(NamedTuple):
    """All that any regression on r + V(s′) needs, so that none goes over the episodes again.

    Attributes:
        fit: The ridge regression of the rewards, with a model for each stage.
        arrivals: Σφ by the state that followed, and last by a termination. [stages, states + 1, d]
    """

    fit: Ridge
    arrivals: Sum


class OrForVectors:
    """Given a function as `features`, the constructor makes the oracle for vector observations.

    It is a base, so that the class's signature stays that of its fields.
    """

    def __new__(cls, *positional: Any, **settings: Any) -> Any:
        if callable(settings.get("features")):
            return vector_lsvi.LSVIUCB(*positional, **settings)
        return super().__new__(cls)


class LSVIUCB(OrForVectors, Oracle[MDPSizes, LSVIState]):
    """LSVI-UCB (Jin, Yang, Wang and Jordan, 2020). From the last step back to the first,

        Λ = λI + Σφφᵀ,   w = Λ⁻¹Σφ·(r + V(s′)),   Q = φᵀw ± β‖φ‖ in the Λ⁻¹ norm,

    and V is the highest Q, kept within the possible returns.

    Args:
        beta: β. Without it, Hoeffding's width for the range of r + V(s′). The fit then leans to
            the middle of that range, and no unit of the features or rewards changes a decision.
        bonus_cap: The largest bonus.
        ridge: λ. It is 1 beside `beta`, and otherwise each feature's largest square.
        confidence: The level of Hoeffding's width.
        features: φ as [S, A, d], in place of a `LinearMDP`'s own. With them it fits any MDP that
            is not discounted, and a `TabularLearner`. For vector observations, a JAX function:
            `features(observation, action)` gives [d] for one shared model, and
            `features(observation)` gives [d] for a model of each action, or else [A, d]. The fit
            is then discounted and the same at every step. It takes `discount` and `buffer_size`
            as `EnsembleQ` does, has no `confidence`, and its default β is the largest reward.

    >>> import hybrid_jax as hj
    >>> env = hj.LinearMDP([[[1, 0], [0, 1]]], measures=[[[1], [1]]], theta=[[0.2, 0.7]])
    >>> hj.run(env, LSVIUCB(beta=0.5), n_online=100, trials=1)["regret"].max().round(3).item()
    0.5
    """

    beta: float | None = None
    bonus_cap: float | None = None
    ridge: float | None = None
    confidence: float = 0.95
    features: Float[Array, "states actions d"] = None

    fits = (MDPSizes,)

    def __post_init__(self) -> None:
        penalty, features = self.ridge, self.features
        self._set(
            beta=checks.optional_number("beta", self.beta, 0),
            bonus_cap=checks.optional_number("bonus_cap", self.bonus_cap, 0, infinite=True),
            ridge=None if penalty is None else checks.number("ridge", penalty, 0, exclusive=True),
            confidence=checks.number("confidence", self.confidence, 0, 1, exclusive=True),
        )
        if features is not None:
            self._set(features=checks.array("features", features, S=None, A=None, d=None))

    @property
    def is_scale_free(self) -> bool:
        """Whether no setting is in the data's units."""
        return self.beta is None and self.bonus_cap is None and self.ridge is None

    def check_spec(self, spec: MDPSizes) -> bool:
        return super().check_spec(spec) and spec.discount is None

    def init(self, spec: MDPSizes) -> LSVIState:
        d = self._features(spec).shape[-1]
        arrivals = Sum.zeros((spec.n_stages, spec.n_states + 1, d), jnp)
        return LSVIState(ridge.empty(spec.n_stages, d, self._ridge(spec)), arrivals)

    def absorb(self, spec: MDPSizes, state: LSVIState, steps: Trajectory) -> LSVIState:
        pulls, arrivals = self._take_in(spec, state, steps)
        return LSVIState(ridge.absorb(state.fit, pulls), arrivals)

    def update(self, spec: MDPSizes, state: LSVIState, trajectory: Trajectory) -> LSVIState:
        pulls, arrivals = self._take_in(spec, state, trajectory)

        def add_step(fit: Ridge, pull: Trajectory) -> tuple[Ridge, None]:
            return ridge.update(fit, pull.take(None)), None

        if spec.stationary:
            return LSVIState(jax.lax.scan(add_step, state.fit, pulls)[0], arrivals)
        return LSVIState(_update_stages(state.fit, pulls), arrivals)

    def refresh(self, spec: MDPSizes, state: LSVIState) -> LSVIState:
        return LSVIState(ridge.refit(state.fit, self._ridge(spec)), state.arrivals.settle())

    def faults(self, spec: MDPSizes, state: LSVIState) -> Faults:
        return {ILL_CONDITIONED: is_ill_conditioned(state.fit, self._ridge(spec))}

    def policy(self, spec: MDPSizes, state: LSVIState, rule: Rule) -> Int[Array, "h states"]:
        return self._plan(spec, state, rule).policy

    def bounds(self, spec: MDPSizes, state: LSVIState, context: Context) -> Bounds:
        plans = (self._plan(spec, state, rule) for rule in ("estimate", "pessimism", "optimism"))
        limits = return_range(spec, jnp.arange(spec.horizon)[:, None, None])
        return Bounds(*(each.action_values for each in plans)).clipped(*limits)

    def _plan(self, spec: MDPSizes, state: LSVIState, rule: str) -> Plan:
        """Its action values are not clipped, so that bounds at the limit do not all tie."""
        columns = materialise(by_pair(jnp.moveaxis(self._features(spec), -1, 0)))
        widths = materialise(jnp.sqrt(quadratic_form(state.fit.inverse, columns).clip(0)))
        is_paid = rule != "uncertainty"

        def pair_values(step: Scalar, future: Array) -> Array:
            future = jnp.zeros(spec.n_states) if future is None else future
            middle, beta = 0.0, 1.0 if self.beta is None else self.beta
            if is_paid:
                future = future.clip(*return_range(spec, step + 1))
            if is_paid and self.beta is None:
                middle, beta = self._middle_and_beta(spec, future)
            outcomes = materialise(jnp.append(future, 0) - middle)
            sums = materialise(weighted_sum(outcomes, stage_of(state.arrivals.value, step)))
            weights = symmetric_times(stage_of(state.fit.inverse, step), sums)
            weights = materialise(weights + is_paid * stage_of(state.fit.theta, step))
            bonus = (beta * stage_of(widths, step)).clip(max=self.bonus_cap)
            return middle + weighted_sum(weights, columns) + SIDES[rule] * bonus

        return plan(spec, pair_values)

    def _middle_and_beta(self, spec: MDPSizes, future: Array) -> tuple[Scalar, Scalar]:
        outcomes = jnp.append(future, 0) if spec.has_endings else future
        low, high = spec.reward_range[0] + outcomes.min(), spec.reward_range[1] + outcomes.max()
        return materialise(((low + high) / 2, hoeffding_width(high - low, self.confidence)))

    def _take_in(
        self, spec: MDPSizes, state: LSVIState, steps: Trajectory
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
