"""LogisticUCB, for clicks."""

from collections.abc import Iterator
from types import ModuleType
from typing import ClassVar, NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Bool

from hybrid_jax.core import checks
from hybrid_jax.core.agent import Agent
from hybrid_jax.core.oracle import Faults, Oracle
from hybrid_jax.core.policies import Bounds, Greedy, Policy, Rule
from hybrid_jax.core.trajectory import Trajectory
from hybrid_jax.families.linear import bounds, diagnostics
from hybrid_jax.families.linear.eager import EagerAgent
from hybrid_jax.families.linear.linucb import Features
from hybrid_jax.families.linear.spec import LinearSpec, as_columns, by_arm, of_pulls
from hybrid_jax.families.linear.standardised import tied
from hybrid_jax.families.logistic import laplace
from hybrid_jax.families.logistic.laplace import LogisticFit, chance
from hybrid_jax.maths.arrays import Array, namespace
from hybrid_jax.maths.products import quadratic_form

NOT_A_CLICK = "a reward is not between 0 and 1, as LogisticUCB needs: use LinUCB or KernelUCB"
MISFIT = (
    "the log-odds of a click are not linear in the features, so the bounds are too narrow: use "
    "KernelUCB(), or cut a curved column into ranges"
)


class LogisticState(NamedTuple):
    pooled: LogisticFit
    has_stray_reward: Bool[Array, ""]


class LogisticUCB(Oracle[LinearSpec, LogisticState]):
    """Logistic regression: the bounds are σ(φᵀθ̂ ± z·‖φ‖), in the norm of θ's posterior covariance.

    Rewards must lie in [0, 1], and so do its estimates and bounds. It standardises the features
    and adds an intercept. It explores with less optimism than its bounds have.

    Args:
        confidence: The level of each interval.

    >>> import hybrid_jax as hj
    >>> learner = hj.Learner(["a"], n_features=1, oracle=LogisticUCB())
    >>> learner.update([1.0] * 1000, ["a"] * 1000, [1] * 10 + [0] * 990)
    >>> learner.bounds([1.0]).to_array().values.ravel().round(3).tolist()
    [0.01, 0.005, 0.021]
    """

    confidence: float = 0.95

    fits, is_scale_free, model = (LinearSpec,), True, "logistic"
    reward_range: ClassVar = (0.0, 1.0)

    def __post_init__(self) -> None:
        self._set(confidence=checks.number("confidence", self.confidence, 0, 1, exclusive=True))

    def init(self, spec: LinearSpec, xp: ModuleType = jnp) -> LogisticState:
        return LogisticState(laplace.empty(spec, xp), xp.zeros((), bool))

    def absorb(self, spec: LinearSpec, state: LogisticState, steps: Trajectory) -> LogisticState:
        return LogisticState(laplace.absorb(state.pooled, steps), _has_stray(state, steps))

    extend = absorb

    def update(
        self, spec: LinearSpec, state: LogisticState, trajectory: Trajectory
    ) -> LogisticState:
        return LogisticState(
            laplace.update(state.pooled, trajectory), _has_stray(state, trajectory)
        )

    def refresh(self, spec: LinearSpec, state: LogisticState) -> LogisticState:
        return state._replace(pooled=laplace.refit(state.pooled))

    def enlarge_state(
        self, spec: LinearSpec, state: LogisticState, larger: LinearSpec
    ) -> LogisticState:
        return state._replace(pooled=laplace.enlarged(state.pooled, larger))

    def bounds(self, spec: LinearSpec, state: LogisticState, context: Features) -> Bounds:
        odds, variance = _log_odds(state.pooled, context)
        lower, upper = (odds + side * self._width(spec, variance, side) for side in (-1, 1))
        return Bounds(chance(odds), chance(lower), chance(upper))

    def policy(self, spec: LinearSpec, state: LogisticState, rule: Rule) -> Policy:
        def scores(context: Features) -> Array:
            fit = state.pooled
            odds, variance = _log_odds(fit, context)
            if rule == "pessimism":
                return tied(odds - self._width(spec, variance, -1))
            if rule == "uncertainty":
                return tied(self.bounds(spec, state, context).score(rule))
            clicks, rows = fit.totals
            neglect = variance * clicks * (rows - clicks) / (rows + 1) / fit.ridge.theta.size
            return tied(odds + bounds.exploring_errors(neglect) * variance**0.5)

        return Greedy(scores)

    def faults(self, spec: LinearSpec, state: LogisticState) -> Faults:
        return {NOT_A_CLICK: state.has_stray_reward}

    def doubts(self, spec: LinearSpec, state: LogisticState, sample: Trajectory) -> Iterator[str]:
        if len(sample.reward):
            fit = state.pooled
            odds = of_pulls(fit.ridge.theta @ fit.scores(sample.observation).T, sample.action)
            yield from diagnostics.of_rows(spec, sample, True, chance(odds), MISFIT)

    def numpy_agent(self, spec: LinearSpec) -> Agent:
        return EagerAgent.start(self, spec)

    def possible_means(
        self, spec: LinearSpec, state: LogisticState, context: Features, random: np.random.Generator
    ) -> Array:
        """Every row's mean rewards in one world that the data leave possible."""
        fit, normal = state.pooled, random.standard_normal((*state.pooled.ridge.theta.shape, 1))
        theta = bounds.drawn_theta(fit.ridge.theta, fit.ridge.inverse, normal)[..., 0]
        return chance(by_arm(theta @ fit.scores(as_columns(context).T).T, context))

    def _width(self, spec: LinearSpec, variance: Array, side: int) -> Array:
        odds = bounds.side_odds(self.confidence, spec.n_arms, side)
        return (2 * namespace(variance).log(odds) * variance) ** 0.5


def _log_odds(fit: LogisticFit, context: Features) -> tuple[Array, Array]:
    """Their posterior mean and variance, for each arm."""
    scores = fit.scores(as_columns(context).T).T
    variance = abs(quadratic_form(fit.ridge.inverse, scores))
    return by_arm(fit.ridge.theta @ scores, context), by_arm(variance, context)


def _has_stray(state: LogisticState, steps: Trajectory) -> Bool[Array, ""]:
    return state.has_stray_reward | (steps.valid & ((steps.reward < 0) | (steps.reward > 1))).any()
