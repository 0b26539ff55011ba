"""KernelUCB: the default linear regression, on the features and on a kernel's."""

import math
from collections.abc import Iterator
from types import ModuleType
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Int

from hybrid_jax.core import checks
from hybrid_jax.core.agent import Agent
from hybrid_jax.core.components import static
from hybrid_jax.core.oracle import Faults, Oracle
from hybrid_jax.core.policies import Bounds, Greedy, Policy, Rule
from hybrid_jax.core.trajectory import Trajectory
from hybrid_jax.families.kernel.basis import Basis
from hybrid_jax.families.kernel.rivals import Rivals, rivalry
from hybrid_jax.families.kernel.search import search
from hybrid_jax.families.linear import bounds, diagnostics, memory
from hybrid_jax.families.linear.eager import EagerAgent
from hybrid_jax.families.linear.linucb import Features
from hybrid_jax.families.linear.regression import Columns, Learning
from hybrid_jax.families.linear.sample import Sample
from hybrid_jax.families.linear.spec import LinearSpec, as_columns, by_arm, of_pulls
from hybrid_jax.families.linear.standard import StandardFit
from hybrid_jax.families.linear.standardised import Standardised, noise_of, tied
from hybrid_jax.maths.arrays import Array, Scalar, namespace
from hybrid_jax.maths.compiler import when

# The basis is built from the first rows, and again whenever they have doubled, up to so many.
FIRST_ROWS, SAMPLE_ROWS = 16, 2048
MAX_ENTRIES = 4_000_000  # models × landmarks²

MISFIT = (
    "the kernel misses a pattern in the rewards, so the bounds are too narrow: give it more "
    "landmarks, or start from a log whose first rows are like the rest"
)
RIVALS = (
    "the arms look like rivals, so each win was also counted as a small loss for the others, and "
    "an arm that is seldom played may be better than its bounds"
)


class KernelState(NamedTuple):
    """A regression's state, and what gives it its features.

    Attributes:
        built_from: The rows that there were in the sample when the basis was built.
        rows: All that there have been, or one more than the sample can hold.
    """

    regression: Any
    basis: Basis
    rivalry: Scalar
    sample: Sample
    built_from: Int[Array, ""]
    rows: Int[Array, ""]


class KernelUCB(Oracle[LinearSpec, KernelState]):
    """A Gaussian process for each arm, or one for all: a line, plus a Matérn kernel on ranks.

    The kernel is Nyström's, so the state has a fixed size and a row is a rank-one update. Its
    landmarks, its widths, its size beside the line and the noise all come from the data, and no
    unit or origin changes a decision. It explores with less optimism than its bounds have.

    Args:
        landmarks: How many rows the kernel is built on. With many arms there are fewer.
        confidence: The level of each interval.
        reward_range: As for `LinUCB`.
        max_bias: "learn", to find out from online rows how far the log can be trusted.
        half_life: Forget: a row counts half after so many more.

    >>> import hybrid_jax as hj
    >>> x = np.linspace(-1, 1, 200)
    >>> learner = hj.Learner(["wave"], n_features=1, oracle=KernelUCB(landmarks=32))
    >>> learner.update(x, ["wave"] * 200, np.cos(6 * x))
    >>> learner.bounds([0.0, 0.5])["estimate"].values.round(1).tolist()
    [[1.0], [-1.0]]
    """

    landmarks: int = static(default=256)
    confidence: float = 0.95
    reward_range: tuple[float, float] | None = None
    max_bias: str | None = None
    half_life: float | None = None

    fits, is_scale_free, model = (LinearSpec,), True, "kernel"
    anytime, bonus_cap = False, None  # settings of `LinUCB` that its regression reads

    def __post_init__(self) -> None:
        if not isinstance(self.max_bias, str | None):
            raise ValueError('max_bias must be "learn" or None: a kernel has no θ to bound it in')
        self._set(
            landmarks=checks.integer("landmarks", self.landmarks, 1, SAMPLE_ROWS),
            confidence=checks.number("confidence", self.confidence, 0, 1, exclusive=True),
            reward_range=checks.optional_interval("reward_range", self.reward_range),
            max_bias=memory.as_max_bias(self.max_bias),
            half_life=memory.as_half_life(self.half_life),
        )

    @property
    def limits(self) -> tuple[float, float] | None:
        """What the bounds are clipped to."""
        return self.reward_range

    def init(self, spec: LinearSpec, xp: ModuleType = jnp) -> KernelState:
        basis = Basis.blank(spec.n_features, self._n_landmarks(spec), xp)
        sample, zero = Sample.empty(SAMPLE_ROWS, spec.n_features, xp), xp.zeros((), "int32")
        state = KernelState(None, basis, xp.zeros(()), sample, zero, zero)
        return state._replace(regression=self._learning(state).init(_widened(spec, basis), xp))

    def absorb(self, spec: LinearSpec, state: KernelState, steps: Trajectory) -> KernelState:
        state, steps = self._admit(spec, state, steps, is_logged=True)
        return state._replace(regression=self._learning(state).absorb(state.regression, steps))

    def extend(self, spec: LinearSpec, state: KernelState, steps: Trajectory) -> KernelState:
        """`absorb`, for rows that came online."""
        state, steps = self._admit(spec, state, steps, is_logged=False)
        return state._replace(regression=self._learning(state).extend(state.regression, steps))

    def update(self, spec: LinearSpec, state: KernelState, trajectory: Trajectory) -> KernelState:
        state, pull = self._admit(spec, state, trajectory, is_logged=False)
        return state._replace(regression=self._learning(state).update(state.regression, pull))

    def refresh(self, spec: LinearSpec, state: KernelState) -> KernelState:
        return state._replace(regression=self._learning(state).refresh(state.regression))

    def enlarge_state(
        self, spec: LinearSpec, state: KernelState, larger: LinearSpec
    ) -> KernelState:
        basis = state.basis.enlarged(larger.n_features)
        regression = self._learning(state).enlarged(state.regression, _widened(larger, basis))
        sample = state.sample.enlarged(larger.n_features)
        return state._replace(regression=regression, basis=basis, sample=sample)

    def bounds(self, spec: LinearSpec, state: KernelState, context: Features) -> Bounds:
        found = self._rivals(state).interval(
            state.regression, _columns(state, context), spec.n_arms
        )
        return Bounds(*(by_arm(part, context) for part in found))

    def policy(self, spec: LinearSpec, state: KernelState, rule: Rule) -> Policy:
        def scores(context: Features) -> Array:
            regression, columns = self._rivals(state), _columns(state, context)
            if rule != "optimism":
                return by_arm(
                    regression.scores(state.regression, columns, spec.n_arms, rule), context
                )
            # No row can lower what the landmarks miss, so that is no reason to explore.
            fit = state.regression.pooled
            mean, leverage = Standardised.mean_and_leverage(regression, fit, columns)
            errors = bounds.exploring_errors(leverage * fit.rows / _parameters(fit))
            return by_arm(tied(mean + errors * (leverage * noise_of(fit).pooled) ** 0.5), context)

        return Greedy(scores)

    def faults(self, spec: LinearSpec, state: KernelState) -> Faults:
        return self._rivals(state).faults(state.regression)

    def doubts(self, spec: LinearSpec, state: KernelState, sample: Trajectory) -> Iterator[str]:
        yield from self._rivals(state).doubts(state.regression)
        if state.rivalry > 0:
            yield RIVALS
        yield from memory.doubts(state.regression)
        # The fit is not meant to follow the rows of a log that it distrusts.
        if len(sample.reward) and (self.max_bias is None or state.regression.trust > 0.5):
            columns = state.basis.features(sample.observation).T
            fitted = of_pulls(
                self._rivals(state).estimates(state.regression, columns), sample.action
            )
            yield from diagnostics.of_rows(
                spec, sample, self.reward_range is not None, fitted, MISFIT
            )

    def log_trust(self, spec: LinearSpec, state: KernelState) -> Array:
        return None if self.max_bias is None else state.regression.trust

    def step_work(self, spec: LinearSpec) -> int:
        return spec.n_arms * (spec.n_features + self._n_landmarks(spec)) ** 2

    def numpy_agent(self, spec: LinearSpec) -> Agent:
        return EagerAgent.start(self, spec)

    def possible_means(
        self, spec: LinearSpec, state: KernelState, context: Features, random: np.random.Generator
    ) -> Array:
        """Every row's mean rewards in one world that the data leave possible."""
        columns = _columns(state, context)
        return by_arm(
            self._rivals(state).possible_means(state.regression, columns, random), context
        )

    def _admit(
        self, spec: LinearSpec, state: KernelState, steps: Trajectory, is_logged: bool
    ) -> tuple[KernelState, Trajectory]:
        """The state, with a new basis if these steps call for one, and the steps in that basis."""
        xp = namespace(state.rivalry, steps.reward)
        earlier, sample = state.sample, state.sample.including(steps, is_logged)
        wide = _widened(spec, state.basis)
        # The regression starts again from the sample, which must hold all of the earlier rows.
        is_due = (state.rows == earlier.filled) & (
            sample.filled >= xp.maximum(2 * state.built_from, FIRST_ROWS)
        )

        def rebuilt(state: KernelState) -> KernelState:
            known = sample.steps
            basis = state.basis.placed(known.observation, sample.filled)
            weight = rivalry(basis.ranks(known.observation), known, spec.n_models)
            state = state._replace(rivalry=weight, built_from=sample.filled)
            plain = self._rivals(state)

            def fit(rows: Trajectory) -> StandardFit:
                return plain.refresh(plain.absorb(plain.init(wide, xp), rows)).pooled

            state = state._replace(basis=(basis := search(basis, known, fit)))
            learning, rows = self._learning(state), _in_basis(basis, earlier.steps)
            regression, was_logged = learning.init(wide, xp), earlier.is_logged[: len(rows.valid)]
            for add, kept in [(learning.absorb, was_logged), (learning.extend, ~was_logged)]:
                if xp is jnp or kept.any():
                    regression = add(regression, rows._replace(valid=rows.valid & kept))
            return state._replace(regression=learning.refresh(regression))

        state = when(is_due, rebuilt, state)
        rows = xp.minimum(state.rows + steps.valid.sum(), SAMPLE_ROWS + 1).astype("int32")
        return state._replace(sample=sample, rows=rows), _in_basis(state.basis, steps)

    def _n_landmarks(self, spec: LinearSpec) -> int:
        return min(self.landmarks, max(math.isqrt(MAX_ENTRIES // spec.n_models), 1))

    def _rivals(self, state: KernelState) -> Rivals:
        return Rivals(self, len(state.basis.landmarks), state.rivalry)

    def _learning(self, state: KernelState) -> Learning:
        return memory.learning(self._rivals(state), self.max_bias, self.half_life)


def _widened(spec: LinearSpec, basis: Basis) -> LinearSpec:
    """The regression's spec: the kernel's features come first, and are random effects."""
    m = len(basis.landmarks)
    effects = (*range(m), *(m + place for place in spec.effects))
    return spec.replace(n_features=m + spec.n_features, effects=effects)


def _in_basis(basis: Basis, steps: Trajectory) -> Trajectory:
    return steps._replace(observation=basis.features(steps.observation))


def _columns(state: KernelState, context: Features) -> Columns:
    return state.basis.features(as_columns(context).T).T


def _parameters(fit: StandardFit) -> Scalar:
    """How many the rows determine. Over the rows, that is the average row's leverage."""
    return (1 - fit.penalty * fit.ridge.inverse.diagonal(0, 1, 2)).sum().clip(1)
