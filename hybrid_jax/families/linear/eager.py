"""The agent for a bandit's oracle whose methods also work on NumPy arrays, many rows at a time."""

import copy
import functools
import itertools
from collections.abc import Callable, Iterable
from typing import Any, Self

import numpy as np
from jaxtyping import Float

from hybrid_jax.core.agent import Agent, Propensity, exact_propensity
from hybrid_jax.core.policies import Bounds, Rule
from hybrid_jax.core.trajectory import Trajectory
from hybrid_jax.families.linear.spec import LinearSpec
from hybrid_jax.maths.arrays import Array
from hybrid_jax.maths.choice import Preference, finite

FEW_ROWS = 16  # so many rank-one updates cost less than a solve
OVERFLOW = "a context or a reward is so far from the earlier ones that its square overflows"


def check_rewards(limits: tuple[float, float] | None, *rewards: float) -> None:
    if limits is not None:
        low, high = limits
        for reward in (x for x in rewards if not low <= x <= high):
            raise ValueError(f"a reward is {reward:g}, outside reward_range ({low:g}, {high:g})")


class EagerAgent(Agent[LinearSpec, Any]):
    """The oracle needs `init(spec, np)`, a `reward_range`, and `extend` for many online rows."""

    oracle: Any
    explores_freely = True

    @classmethod
    def start(cls, oracle: Any, spec: LinearSpec) -> Self:
        return cls(oracle, spec, oracle.init(spec, np))

    def learn(self, batches: Iterable[Trajectory], offline: bool) -> None:
        oracle, spec, batches = self.oracle, self.spec, map(self._checked, batches)
        first = list(itertools.islice(batches, 2))
        if not offline and len(first) == 1 and len(first[0].reward) <= FEW_ROWS:
            pulls = (first[0].take(np.s_[i : i + 1]) for i in range(len(first[0].reward)))
            update, state = functools.partial(oracle.update, spec), copy.deepcopy(self.state)
            return self._change(lambda: functools.reduce(update, pulls, state))
        add = functools.partial(oracle.absorb if offline else oracle.extend, spec)
        rows = itertools.chain(first, batches)
        self._change(lambda: oracle.refresh(spec, functools.reduce(add, rows, self.state)))

    def learn_pull(self, features: Float[np.ndarray, " d"], arm: int, reward: float) -> None:
        check_rewards(self.oracle.reward_range, reward)
        pull = Trajectory.pulls(features[None], np.array([arm]), np.array([reward]))
        self._change(lambda: self.oracle.update(self.spec, self.state, pull), is_checked=False)

    def explore(self, contexts: Array, rng: np.random.Generator) -> tuple[Preference, Propensity]:
        preference = self._preference("optimism", contexts)
        return preference, exact_propensity(preference)

    def recommend(self, contexts: Array) -> Preference:
        return self._preference("pessimism", contexts)

    def bounds(self, contexts: Array) -> Bounds:
        return Bounds(*map(finite, self.oracle.bounds(self.spec, self.state, contexts)[:3]))

    def enlarged(self, spec: LinearSpec) -> Self:
        return type(self)(self.oracle, spec, self.oracle.enlarge_state(self.spec, self.state, spec))

    def _preference(self, rule: Rule, contexts: Array) -> Preference:
        policy = self.oracle.policy(self.spec, self.state, rule)
        fallback = policy.fallback and policy.fallback(contexts)
        return Preference(policy.scores(contexts), fallback=fallback)

    def _checked(self, steps: Trajectory) -> Trajectory:
        check_rewards(self.oracle.reward_range, steps.reward.min(), steps.reward.max())
        return steps

    def _change(self, work: Callable[[], Any], is_checked: bool = True) -> None:
        try:
            with np.errstate(over="raise", invalid="raise", under="ignore", divide="ignore"):
                state = work()
        except (np.linalg.LinAlgError, FloatingPointError):
            raise ValueError(OVERFLOW) from None
        for problem, failed in self.oracle.faults(self.spec, state).items() if is_checked else ():
            if failed:
                raise ValueError(f"{self.oracle} cannot learn from these rows: {problem}")
        self.state = state
