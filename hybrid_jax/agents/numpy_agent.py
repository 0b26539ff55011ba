"""The agent for the built-in models, whose methods work on NumPy arrays too."""

import copy
import functools
import itertools
from abc import abstractmethod
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from types import ModuleType
from typing import Self, cast

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float, PRNGKeyArray

from hybrid_jax.core.agent import Agent, Propensity
from hybrid_jax.core.components import is_built_in
from hybrid_jax.core.oracle import Oracle
from hybrid_jax.core.policies import Bounds, Context, Greedy, Policy
from hybrid_jax.core.spec import SpecT, StateT
from hybrid_jax.core.trajectory import Trajectory
from hybrid_jax.maths.choice import Preference, finite

UNSOLVABLE = (
    "the contexts or rewards are so large, or so nearly collinear, that float64 cannot solve for "
    "them: rescale them, or raise ridge"
)


class NumPyOracle(Oracle[SpecT, StateT]):
    """An oracle with a posterior, whose methods also take NumPy arrays and many contexts at once.

    In NumPy, `update` may change the part of an array that belongs to the pulled arm in place.
    """

    @abstractmethod
    def init(self, spec: SpecT, xp: ModuleType = jnp) -> StateT: ...

    @abstractmethod
    def absorb_online(self, spec: SpecT, state: StateT, steps: Trajectory) -> StateT:
        """`absorb`, for steps that came online."""

    @abstractmethod
    def sample(
        self, spec: SpecT, state: StateT, key: PRNGKeyArray, spread: float
    ) -> tuple[Policy, StateT]:
        """`explore`, by what is best in one draw from the posterior."""

    @abstractmethod
    def live_explore(
        self,
        spec: SpecT,
        state: StateT,
        contexts: Context,
        rng: np.random.Generator,
        spread: float | None,
    ) -> tuple[Preference, Propensity, StateT]:
        """`explore` for many rows or, given a spread, `sample`."""

    def estimates(
        self, spec: SpecT, state: StateT, contexts: Context
    ) -> Float[np.ndarray, "*rows actions"]:
        return self.bounds(spec, state, contexts).estimate

    @property
    def forgets(self) -> bool:
        return False

    def few_rows(self, spec: SpecT) -> int:
        """How many rows `update` takes more quickly than `absorb_online` and `refresh` would."""
        return 0

    def lag(self, spec: SpecT, state: StateT) -> float:
        """How far `refresh` could move a score, if that is cheap to find out. Otherwise 0."""
        return 0.0

    def counts_decisions(self, state: StateT) -> bool:
        """Whether exploring leaves a trace in the state."""
        return False

    def numpy_agent(self, spec: SpecT) -> Agent | None:
        return NumPyAgent(self, spec) if is_built_in(self) else None


class NumPyAgent(Agent[SpecT, StateT]):
    """Its answers are those of a refreshed state, which it works out only when that matters."""

    oracle: NumPyOracle[SpecT, StateT]

    def __init__(
        self, oracle: NumPyOracle[SpecT, StateT], spec: SpecT, spread: float | None = None
    ) -> None:
        super().__init__(oracle, spec, oracle.init(spec, np))
        self.spread, self.is_steady = spread, spread is None
        self.ignores_order = not oracle.forgets
        self.explores_freely = not oracle.counts_decisions(self.state)

    def learn(self, batches: Iterable[Trajectory], offline: bool) -> None:
        oracle, spec, batches = self.oracle, self.spec, map(self._checked, batches)
        first = list(itertools.islice(batches, 2))
        if not offline and len(first) == 1 and len(first[0].reward) <= oracle.few_rows(spec):
            with self._undoing(first[0].action):
                for row in range(len(first[0].reward)):
                    self.learn_pull(first[0].take(np.s_[row : row + 1]))
            return
        add = functools.partial(oracle.absorb if offline else oracle.absorb_online, spec)
        with _solving():
            state = functools.reduce(add, itertools.chain(first, batches), self.state)
            self.hold(oracle.refresh(spec, state))

    def learn_pull(self, pull: Trajectory) -> None:
        try:
            self.hold(self.oracle.update(self.spec, self.state, self._checked(pull)))
        except (np.linalg.LinAlgError, FloatingPointError):
            raise ValueError(UNSOLVABLE) from None

    def explore(self, contexts: Context, rng: np.random.Generator) -> tuple[Preference, Propensity]:
        oracle = self.oracle
        preference, propensity, state = oracle.live_explore(
            self.spec, self.state, contexts, rng, self.spread
        )
        if (
            self.spread is None
            and (lag := oracle.lag(self.spec, state))
            and preference.lead() < lag
        ):
            self.hold(self._exact)
            return self.explore(contexts, rng)
        self.state = state
        return preference, propensity

    def recommend(self, contexts: Context) -> Preference:
        if contexts is None:
            return Preference(self._table.lower, fallback=self._table.estimate)
        policy = cast(Greedy, self.oracle.policy(self.spec, self._exact, "pessimism"))
        return policy.preference(contexts)

    def bounds(self, contexts: Context) -> Bounds:
        found = (
            self._table
            if contexts is None
            else self.oracle.bounds(self.spec, self._exact, contexts)
        )
        return Bounds(*map(finite, found[:3]))

    def estimates(self, contexts: Context) -> Float[np.ndarray, "*rows actions"]:
        return self.oracle.estimates(self.spec, self._exact, contexts)

    def enlarged(self, spec: SpecT) -> Self:
        larger = copy.copy(self)
        larger.spec = spec
        vars(larger).pop("row_entries", None)
        with _solving():
            larger.hold(self.oracle.enlarge_state(self.spec, self.state, spec))
        return larger

    def hold(self, state: StateT) -> None:
        self.state = state
        vars(self).pop("_exact", None)
        vars(self).pop("_table", None)

    @functools.cached_property
    def _exact(self) -> StateT:
        is_behind = self.oracle.lag(self.spec, self.state)
        return self.oracle.refresh(self.spec, self.state) if is_behind else self.state

    @functools.cached_property
    def _table(self) -> Bounds:
        """An MDP's bounds serve every state until the next update."""
        return self.oracle.bounds(self.spec, self.state, None)

    def _checked(self, steps: Trajectory) -> Trajectory:
        if limits := self.oracle.traits.reward_range:
            for reward in steps.reward[(steps.reward < limits[0]) | (steps.reward > limits[1])]:
                low, high = limits
                raise ValueError(
                    f"a reward is {reward:g}, outside reward_range ({low:g}, {high:g})"
                )
        return steps

    @contextmanager
    def _undoing(self, arms: np.ndarray) -> Iterator[None]:
        """If a later row is refused, put back what earlier ones changed in place."""
        before, arrays = self.state, (x for x in jax.tree.leaves(self.state) if np.ndim(x))
        kept = [(x, at, x[at]) for x in arrays for at in [np.unique(arms % len(x))]]
        try:
            yield
        except BaseException:
            for array, places, values in kept:
                array[places] = values
            self.hold(before)
            raise


@contextmanager
def _solving() -> Iterator[None]:
    try:
        with np.errstate(over="raise", invalid="raise", under="ignore", divide="ignore"):
            yield
    except (np.linalg.LinAlgError, FloatingPointError):
        raise ValueError(UNSOLVABLE) from None
