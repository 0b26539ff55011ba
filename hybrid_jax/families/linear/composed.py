"""An oracle that is made of a fit, a width rule and a memory."""

import functools
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from types import ModuleType

import jax.numpy as jnp
import numpy as np
from jaxtyping import Bool, Float, PRNGKeyArray

from hybrid_jax.agents.numpy_agent import NumPyOracle
from hybrid_jax.core.agent import Propensity, exact_propensity
from hybrid_jax.core.components import overrides
from hybrid_jax.core.oracle import Faults
from hybrid_jax.core.policies import Bounds, Greedy, Policy, Rule
from hybrid_jax.core.serving import Term, Totals, Traits
from hybrid_jax.core.trajectory import Trajectory
from hybrid_jax.families.linear import diagnostics, thompson
from hybrid_jax.families.linear.memory import Memory, each_fit
from hybrid_jax.families.linear.parts import DesignMatrix, Fit, State, Width
from hybrid_jax.families.linear.sizes import (
    BanditSizes,
    Contexts,
    Values,
    as_columns,
    by_arm,
)
from hybrid_jax.maths.arrays import Array, Scalar
from hybrid_jax.maths.choice import Mask, Preference, tied
from hybrid_jax.maths.products import times
from hybrid_jax.maths.tails import has_heavy_tail

# Where an estimate is within this fraction of the highest possible reward, no probe is made.
NEARLY_BEST = 0.25

Picking = tuple[Preference, Propensity]


class Composed(NumPyOracle[BanditSizes, State]):
    """A subclass holds the settings, and says which parts they stand for."""

    fits = (BanditSizes,)

    @property
    @abstractmethod
    def memory(self) -> Memory:
        """Which rows count, and how much. It feeds them to its `fit`."""

    @abstractmethod
    def width(self, spec: BanditSizes) -> Width: ...

    @property
    def fit(self) -> Fit:
        return self.memory.fit

    @functools.cached_property
    def traits(self) -> Traits:
        return super().traits

    @property
    def forgets(self) -> bool:
        return self.memory.forgets

    @property
    def limits(self) -> tuple[Scalar, Scalar] | None:
        """What the bounds are clipped to, besides anything that the fit knows."""
        return None

    def init(self, spec: BanditSizes, xp: ModuleType = jnp) -> State:
        return self.memory.init(spec, xp)

    def absorb(self, spec: BanditSizes, state: State, steps: Trajectory) -> State:
        return self.memory.absorb(state, steps)

    def absorb_online(self, spec: BanditSizes, state: State, steps: Trajectory) -> State:
        return self.memory.absorb_online(state, steps)

    def update(self, spec: BanditSizes, state: State, trajectory: Trajectory) -> State:
        return self.memory.update(state, trajectory)

    def refresh(self, spec: BanditSizes, state: State) -> State:
        return self.memory.refresh(state)

    def faults(self, spec: BanditSizes, state: State) -> Faults:
        return self.fit.faults(state.pooled)

    def bounds(self, spec: BanditSizes, state: State, context: Contexts) -> Bounds:
        features = as_columns(context)

        def interval(stats: object) -> Bounds:
            return self._interval(spec, stats, DesignMatrix(self.fit.design(stats, features)))

        found = self._clipped(self.memory.bounds(state, interval, features))
        return Bounds(*[by_arm(part, context) for part in found])

    def scores(self, spec: BanditSizes, state: State, design: DesignMatrix, rule: Rule) -> Values:
        """What a rule maximises, by the fit to all rows."""
        if rule == "optimism" and self._needs_no_bounds:
            found = self.width(spec).optimism(self.fit, state.pooled, design)
            return tied(found) if self.is_scale_free else found
        bounds = self._clipped(self._interval(spec, state.pooled, design))
        return self.fit.ranking(state.pooled, bounds, rule)

    def policy(self, spec: BanditSizes, state: State, rule: Rule) -> Greedy:
        def scores(context: Contexts) -> Array:
            if self._has_other_bounds:
                return self.fit.ranking(state.pooled, self.bounds(spec, state, context), rule)
            design = DesignMatrix(self.fit.design(state.pooled, as_columns(context)))
            return by_arm(self.scores(spec, state, design, rule), context)

        def unclipped(context: Contexts) -> Array:
            """Decides among arms whose lower bounds were all clipped to the same limit."""
            found = self.bounds(spec, state, context)
            return found.estimate - found.score("uncertainty")

        return Greedy(scores, unclipped if rule == "pessimism" and self.limits else None)

    def explore(
        self, spec: BanditSizes, state: State, rule: Rule, key: PRNGKeyArray
    ) -> tuple[Policy, State]:
        return self._probing(spec, state, self.policy(spec, state, rule), rule)

    def sample(
        self, spec: BanditSizes, state: State, key: PRNGKeyArray, spread: float
    ) -> tuple[Policy, State]:
        posterior = thompson.Thompson(self.fit, state.pooled, spec, spread)
        # An optimistic probe tests the log sooner than a drawn one.
        return self._probing(
            spec, state, Greedy(functools.partial(posterior.draw, key)), "optimism"
        )

    def live_explore(
        self,
        spec: BanditSizes,
        state: State,
        contexts: Contexts,
        rng: np.random.Generator,
        spread: float | None,
    ) -> tuple[Preference, Propensity, State]:
        if spread is None:
            usual = _optimistic(self, spec, state, contexts)
        else:
            usual = thompson.Thompson(self.fit, state.pooled, spec, spread).live_draw(rng, contexts)
        is_probe, state = self.memory.probes(state, len(contexts))
        if is_probe is not None and is_probe.any():
            is_probe[is_probe] = self._has_room(spec, state, contexts[is_probe])
            if is_probe.any():
                alone = self.memory.without_log(state, np.True_)
                usual = _with_rows(
                    usual, is_probe, _optimistic(self, spec, alone, contexts[is_probe])
                )
        return *usual, state

    def estimates(self, spec: BanditSizes, state: State, contexts: Contexts) -> Array:
        if state.online is not None:
            return super().estimates(spec, state, contexts)
        theta = self.fit.regression(state.pooled)[0].theta
        return self._rewards(state, contexts, theta)

    def possible_means(
        self, spec: BanditSizes, state: State, contexts: Contexts, random: np.random.Generator
    ) -> Float[Array, "*rows arms"]:
        """Every row's mean rewards in one environment that the data leave possible."""
        theta = self.fit.regression(state.pooled)[0].theta
        normal = random.standard_normal((*theta.shape, 1))
        drawn = thompson.drawn_theta(theta, self.fit.covariance(state.pooled), normal)
        return self._rewards(state, contexts, drawn[..., 0])

    def enlarge_state(self, spec: BanditSizes, state: State, larger: BanditSizes) -> State:
        return self.memory.refresh(self.memory.enlarged(state, larger))

    def log_trust(self, spec: BanditSizes, state: State) -> Array:
        return self.memory.trust(state)

    def doubts(self, spec: BanditSizes, state: State, sample: Trajectory) -> Iterator[str]:
        if self.traits.beta is None and self.traits.reward_range is None:  # β claims no level
            yield from self.fit.warnings(state.pooled)
            may_be_heavy = len(sample.reward) and has_heavy_tail(sample.reward)
            if may_be_heavy and self._residuals(spec, state, sample).has_heavy_residuals():
                yield diagnostics.HEAVY_TAILS

    def misfit(self, spec: BanditSizes, state: State, sample: Trajectory) -> Float[Array, "#arms"]:
        if self.traits.beta is not None or not len(sample.reward):
            return np.zeros(1)
        return self._residuals(spec, state, sample).margins(spec.n_models)

    def without_rows(self, spec: BanditSizes, state: State) -> State:
        is_whole = isinstance(state, State)  # a subclass may have another
        return each_fit(state, self.fit.without_rows) if is_whole else state

    def totals(self, spec: BanditSizes, state: State) -> Totals:
        return self.memory.totals(state)

    def with_totals(
        self, spec: BanditSizes, state: State, terms: Sequence[Term], n_rows: int
    ) -> State:
        return self.memory.with_totals(state, terms, n_rows)

    def few_rows(self, spec: BanditSizes) -> int:
        size = self.step_work(spec) // spec.n_arms  # the features, squared
        return int(spec.n_models * size**1.5 / max(10 * size, 25_000))

    def lag(self, spec: BanditSizes, state: State) -> float:
        return 0.0 if self.forgets else self.fit.lag(state.pooled)

    def counts_decisions(self, state: State) -> bool:
        return self.memory.trust(state) is not None

    @functools.cached_property
    def _has_other_bounds(self) -> bool:
        """Whether a subclass or the memory changes those of the fit."""
        return overrides(self, Composed, "bounds") or overrides(self.memory, Memory, "bounds")

    @functools.cached_property
    def _needs_no_bounds(self) -> bool:
        """Whether no cap or limit changes how the width rule's `optimism` ranks the arms."""
        return self.traits.bonus_cap is None and (self.limits is None or self.is_scale_free)

    def _interval(self, spec: BanditSizes, stats: object, design: DesignMatrix) -> Bounds:
        around = self.width(spec).around(self.fit, stats, design)
        return self.fit.bounds(stats, *around, self.traits.bonus_cap)

    def _clipped(self, bounds: Bounds) -> Bounds:
        return bounds if self.limits is None else bounds.clipped(*self.limits)

    def _residuals(
        self, spec: BanditSizes, state: State, sample: Trajectory
    ) -> diagnostics.LeastSquares:
        """What neither the model nor a line explains of some rows, so that drift is no pattern."""
        own, models = self.fit.regression(state.pooled)[0], sample.action * spec.disjoint
        mean = np.vecdot(own.theta[models], self.fit.design(state.pooled, sample.observation.T).T)
        fitted = self.fit.bounds(state.pooled, mean, 0.0, 0.0, None).estimate
        fitted = 0 if self.traits.model == "linear" else np.asarray(fitted)
        return diagnostics.LeastSquares.of(sample.observation, models, sample.reward, fitted)

    def _probing(
        self, spec: BanditSizes, state: State, usual: Greedy, rule: Rule
    ) -> tuple[Policy, State]:
        """The usual policy, unless this decision is a probe."""
        is_probe, state = self.memory.probes(state, 1)
        if is_probe is None:
            return usual, state
        probe = self.policy(spec, self.memory.without_log(state, is_probe[0]), rule)

        def scores(context: Contexts) -> Array:
            is_due = is_probe[0] & self._has_room(spec, state, context)
            return jnp.where(is_due, probe.scores(context), usual.scores(context))

        return Greedy(scores), state

    def _has_room(
        self, spec: BanditSizes, state: State, contexts: Contexts
    ) -> Bool[Array, "*rows"]:
        """Whether a probe could find much: not if an arm is thought to earn nearly the most."""
        low, high = self.limits or self.fit.known_range(state.pooled)
        best = self.estimates(spec, state, contexts).max(axis=-1)
        return ~(high - best < NEARLY_BEST * (high - low))

    def _rewards(self, state: State, contexts: Contexts, theta: Array) -> Array:
        mean = times(theta, self.fit.design(state.pooled, as_columns(contexts)))
        mean = self.fit.bounds(state.pooled, mean, 0.0, 0.0, None).estimate
        return by_arm(mean if self.limits is None else mean.clip(*self.limits), contexts)


def _optimistic(oracle: Composed, spec: BanditSizes, state: State, contexts: Contexts) -> Picking:
    preference = Preference(oracle.policy(spec, state, "optimism").scores(contexts))
    return preference, exact_propensity(preference)


def _with_rows(every: Picking, rows: np.ndarray, some: Picking) -> Picking:
    """A choice for every row, with another for some of them."""
    scores = every[0].scores.copy()
    scores[rows] = some[0].scores

    def propensity(available: Mask, picks: np.ndarray) -> np.ndarray:
        found = every[1](available, picks)
        found[rows] = some[1](None if available is None else available[rows], picks[rows])
        return found

    return Preference(scores), propensity
