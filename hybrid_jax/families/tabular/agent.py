"""UCBVI and PSRL in NumPy, for live use."""

import functools
from collections.abc import Iterable
from typing import Self

import numpy as np

from hybrid_jax.core.agent import Agent, Propensity, exact_propensity
from hybrid_jax.core.policies import Bounds, Context
from hybrid_jax.core.trajectory import Trajectory
from hybrid_jax.families.tabular.counts import Counts
from hybrid_jax.families.tabular.spec import TabularSpec
from hybrid_jax.families.tabular.ucbvi import UCBVI, UCBVIState
from hybrid_jax.maths.choice import Preference, finite


class CountsAgent(Agent[TabularSpec, UCBVIState]):
    """Counting takes any number of steps at once. Plans wait until they are asked for."""

    oracle: UCBVI

    @property
    def is_steady(self) -> bool:  # type: ignore[override]
        return not self.oracle.explores_by_sampling

    def learn(self, batches: Iterable[Trajectory], offline: bool) -> None:
        state, add = self.state, self.oracle.absorb if offline else self.oracle.update
        for steps in batches:
            state = self.oracle.refresh(self.spec, add(self.spec, state, steps))
        self.state = state
        vars(self).pop("_bounds", None)

    def explore(self, contexts: Context, rng: np.random.Generator) -> tuple[Preference, Propensity]:
        plan = self.oracle.exploring_plan(self.spec, self.state.map(_packed), "optimism", rng)
        preference = Preference(plan.action_values)
        return preference, exact_propensity(preference)

    def recommend(self, contexts: Context) -> Preference:
        return Preference(self._bounds.lower, fallback=self._bounds.estimate)

    def bounds(self, contexts: Context) -> Bounds:
        return self._bounds

    def enlarged(self, spec: TabularSpec) -> Self:
        return type(self)(self.oracle, spec, self.oracle.enlarge_state(self.spec, self.state, spec))

    @functools.cached_property
    def _bounds(self) -> Bounds:
        return Bounds(
            *map(finite, self.oracle.bounds(self.spec, self.state.map(_packed), None)[:3])
        )


def _packed(dense: Counts) -> Counts:
    """Sparse counts, if few next states were seen: a backup then costs those few, not all."""
    stages, n_states, pairs = dense.moves.shape
    reached = dense.moves.reshape(stages, n_states, -1, n_states).any(axis=2)
    slots = max(reached.sum(axis=1).max(), 1)
    if 8 * slots > n_states:
        return dense
    # The states that were reached come first. Any others that fill a slot have a count of 0.
    successors = np.argsort(~reached, axis=1, kind="stable")[:, :slots]
    moves = np.take_along_axis(dense.moves, np.tile(successors, pairs // n_states), axis=1)
    return dense._replace(moves=moves, successors=successors)
