"""LinUCB, for shared and disjoint linear bandits."""

from collections.abc import Iterator
from types import ModuleType
from typing import Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import Float

from hybrid_jax.core import checks
from hybrid_jax.core.agent import Agent, Propensity, exact_propensity
from hybrid_jax.core.components import static
from hybrid_jax.core.oracle import Faults, Oracle
from hybrid_jax.core.policies import Bounds, Greedy, Policy, Rule
from hybrid_jax.core.trajectory import Trajectory
from hybrid_jax.families.linear import diagnostics, memory
from hybrid_jax.families.linear.eager import EagerAgent
from hybrid_jax.families.linear.penalised import Penalised
from hybrid_jax.families.linear.regression import Columns, Learning, LinUCBState, Regression
from hybrid_jax.families.linear.spec import LinearSpec, as_columns, by_arm
from hybrid_jax.families.linear.standardised import Standardised
from hybrid_jax.maths.arrays import Array
from hybrid_jax.maths.choice import Preference

Features = Float[Array, "*rows d #arms"]


class LinUCB(Oracle[LinearSpec, LinUCBState]):
    """Ridge estimates φᵀθ̂ with the bonus β‖φ‖ in the Λ⁻¹ norm, where Λ = λI + Σφφᵀ.

    By default it standardises the features and rewards as they come, adds an intercept, and takes
    λ and the widths from the data. No unit or origin then changes a decision. With `beta`, `ridge`
    or a number for `max_bias`, which are in the data's units, it takes the data as they are.

    Args:
        beta: β. Without it, widths come from the residuals and `confidence`.
        bonus_cap: The largest bonus.
        ridge: λ. It is 1 beside `beta` or a number for `max_bias`.
        clip: A (low, high) range to clip both bounds to.
        confidence: The level of each interval, when there is no `beta`.
        anytime: Use the wider self-normalised bound, for all arms and times at once. It is
            guaranteed if there is a `reward_range`.
        max_bias: A bound on ‖θ_log − θ‖ for a log from a world that has changed. The interval is
            then the intersection of one from online data alone and a widened one from all data.
            Or "learn", to find out from online rows how far the log can be trusted.
        reward_range: The least and the most that a reward can be. Bounds stay within it, and allow
            for rare rewards that have not been seen yet.
        half_life: Forget: a row counts half after so many more.

    >>> LinUCB(beta=5, bonus_cap=1)
    LinUCB(beta=5, bonus_cap=1)
    """

    beta: float | None = None
    bonus_cap: float | None = None
    ridge: float | None = None
    clip: tuple[float, float] | None = None
    confidence: float = 0.95
    anytime: bool = static(default=False)
    max_bias: float | str | None = None
    reward_range: tuple[float, float] | None = None
    half_life: float | None = None

    fits, maximises_bounds = (LinearSpec,), True

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if "interval" in vars(cls) and cls.policy is LinUCB.policy:
            cls.policy = Oracle.policy  # type: ignore[method-assign]

    def __post_init__(self) -> None:
        ridge = 1.0 if self.ridge is None and self._implies_ridge else self.ridge
        self._set(
            beta=checks.optional_number("beta", self.beta, 0),
            bonus_cap=checks.optional_number("bonus_cap", self.bonus_cap, 0, infinite=True),
            ridge=None if ridge is None else checks.number("ridge", ridge, 0, exclusive=True),
            clip=checks.optional_interval("clip", self.clip),
            confidence=checks.number("confidence", self.confidence, 0, 1, exclusive=True),
            anytime=checks.flag("anytime", self.anytime),
            max_bias=memory.as_max_bias(self.max_bias),
            half_life=memory.as_half_life(self.half_life),
            reward_range=checks.optional_interval("reward_range", self.reward_range),
        )
        if self.anytime and self.beta is not None:
            raise ValueError("anytime=True works out its own beta: give one or the other")
        if self.half_life is not None and self.bias_bound is not None:
            raise ValueError('half_life goes with max_bias="learn", but not with a number for it')
        if self.anytime and not isinstance(self.learning, Regression):
            raise ValueError('anytime=True has no guarantee under half_life or max_bias="learn"')

    @property
    def bias_bound(self) -> Array | None:
        """`max_bias`, if it is a number."""
        return None if isinstance(self.max_bias, str) else self.max_bias

    @property
    def is_scale_free(self) -> bool:  # type: ignore[override]
        """Whether it standardises the data."""
        return self.ridge is None and self.guaranteed_range is None

    @property
    def limits(self) -> tuple[float, float] | None:
        """What the bounds are clipped to."""
        return self.reward_range if self.clip is None else self.clip

    @property
    def guaranteed_range(self) -> tuple[float, float] | None:
        """The range that `anytime` takes its guarantee from. Without a `ridge`, `clip` will do."""
        if not self.anytime or self.reward_range is not None:
            return self.reward_range if self.anytime else None
        return self.clip if self.ridge is None else None

    @property
    def regression(self) -> Regression:
        """What does the fitting."""
        return Standardised(self) if self.is_scale_free else Penalised(self)

    @property
    def learning(self) -> Learning:
        """What takes in the rows."""
        return memory.learning(self.regression, self.max_bias, self.half_life)

    def init(self, spec: LinearSpec, xp: ModuleType = jnp) -> LinUCBState:
        return self.learning.init(spec, xp)

    def absorb(self, spec: LinearSpec, state: LinUCBState, steps: Trajectory) -> LinUCBState:
        return self.learning.absorb(state, steps)

    def extend(self, spec: LinearSpec, state: LinUCBState, steps: Trajectory) -> LinUCBState:
        """`absorb`, for rows that came online."""
        return self.learning.extend(state, steps)

    def update(self, spec: LinearSpec, state: LinUCBState, trajectory: Trajectory) -> LinUCBState:
        return self.learning.update(state, trajectory)

    def refresh(self, spec: LinearSpec, state: LinUCBState) -> LinUCBState:
        return self.learning.refresh(state)

    def faults(self, spec: LinearSpec, state: LinUCBState) -> Faults:
        return self.regression.faults(state)

    def log_trust(self, spec: LinearSpec, state: Any) -> Array:
        return state.trust if isinstance(self.max_bias, str) else None

    def enlarge_state(
        self, spec: LinearSpec, state: LinUCBState, larger: LinearSpec
    ) -> LinUCBState:
        return self.learning.enlarged(state, larger)

    def bounds(self, spec: LinearSpec, state: LinUCBState, context: Features) -> Bounds:
        columns = as_columns(context)
        is_own = type(self).interval is not LinUCB.interval
        found = (
            self.interval(state, columns)
            if is_own
            else self.regression.interval(state, columns, spec.n_arms)
        )
        return Bounds(*[by_arm(x, context) for x in found])

    def policy(self, spec: LinearSpec, state: LinUCBState, rule: Rule) -> Policy:
        def scores(context: Features) -> Array:
            return self._scores(spec, state, context, rule)

        def fallback(context: Features) -> Array:
            lower = self.regression.unclipped_lower(state, as_columns(context))
            return None if lower is None else by_arm(lower, context)

        return Greedy(scores, fallback if rule == "pessimism" else None)

    def doubts(self, spec: LinearSpec, state: LinUCBState, sample: Trajectory) -> Iterator[str]:
        yield from memory.doubts(state)
        if self.beta is None:  # a number for β claims no level
            yield from self.regression.doubts(state)
            if len(sample.reward):
                yield from diagnostics.of_rows(
                    spec, sample, has_range=self.reward_range is not None
                )

    def numpy_agent(self, spec: LinearSpec) -> Agent:
        is_plain = isinstance(self.learning, Regression)
        return self.regression.agent(spec) if is_plain else EagerAgent.start(self, spec)

    def possible_means(
        self, spec: LinearSpec, state: LinUCBState, context: Features, random: np.random.Generator
    ) -> Array:
        """Every row's mean rewards in one world that the data leave possible."""
        return by_arm(
            Standardised(self).possible_means(state, as_columns(context), random), context
        )

    def live_explore(
        self, spec: LinearSpec, state: LinUCBState, contexts: Features, rng: np.random.Generator
    ) -> tuple[Preference, Propensity]:
        """`explore`, for many rows in NumPy."""
        preference = Preference(self._scores(spec, state, contexts, "optimism"))
        return preference, exact_propensity(preference)

    def interval(self, state: LinUCBState, features: Columns) -> Bounds:
        """Bounds over [models, n] for the columns of features of one decision."""
        models = len(state.pooled.theta)
        return self.regression.interval(
            state, features, models if models > 1 else features.shape[1]
        )

    def _scores(self, spec: LinearSpec, state: LinUCBState, context: Features, rule: Rule) -> Array:
        return by_arm(
            self.regression.scores(state, as_columns(context), spec.n_arms, rule), context
        )

    @property
    def _implies_ridge(self) -> bool:
        return self.beta is not None or self.bias_bound is not None

    def _defaults(self) -> dict[str, object]:
        return super()._defaults() | ({"ridge": 1.0} if self._implies_ridge else {})
