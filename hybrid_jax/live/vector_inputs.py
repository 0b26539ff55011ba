"""Checking the observations and transitions that reach a vector learner."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Int

from hybrid_jax.core.trajectory import Trajectory
from hybrid_jax.data import live_rows
from hybrid_jax.families.neural.spec import VectorSpec
from hybrid_jax.live.inputs import one_each, real_numbers
from hybrid_jax.live.transitions import whole_numbers


class VectorReader(NamedTuple):
    """`names` are those of an observation's entries, if they have any."""

    spec: VectorSpec
    names: list[str] | None

    def rows(self, name: str, given: Any) -> tuple[Float[np.ndarray, "rows d"], bool]:
        """Observations as a copy in rows, and whether they were just one."""
        keys = given.keys() if isinstance(given, Mapping | pd.Series | pd.DataFrame) else ()
        named = {key for key in keys if isinstance(key, str)}
        # Next states often have columns of their own, which then go by their order.
        if self.names and named and (name == "states" or named >= {*self.names}):
            given = np.transpose(live_rows.columns(given, self.names, False)[0])
        values, d = np.array(real_numbers(name, given)), self.spec.n_features
        is_one = values.size == d and values.shape != (1, d)
        if not is_one and (not values.ndim or not values.size or values[0].size != d):
            shape = list(values.shape)
            raise ValueError(f"{name} must have shape [{d}] or [rows, {d}], not {shape}")
        return values.reshape(-1, d), is_one

    def steps(
        self,
        states: object,
        actions: Int[np.ndarray, " rows"],
        rewards: object,
        next_states: object,
        terminated: object,
        truncated: object,
    ) -> tuple[Trajectory, Bool[np.ndarray, " rows"]]:
        """The transitions, and which of them end an episode."""
        here, there = self.rows("states", states)[0], self.rows("next_states", next_states)[0]
        if len(there) != (n := len(here)):
            raise ValueError(f"next_states has {len(there):,} rows, but states has {n:,}")
        is_final = whole_numbers("terminated", terminated, n, 2, "True or False") == 1
        ends = is_final | (whole_numbers("truncated", truncated, n, 2, "True or False") == 1)
        actions = one_each("actions", actions, n)
        earned = one_each("rewards", np.array(real_numbers("rewards", rewards)), n)
        stages = self._stages(ends)
        return Trajectory(here, actions, earned, np.ones(n, bool), stages, there, is_final), ends

    def joined(self, parts: Sequence[Trajectory], ends: Bool[np.ndarray, " last"]) -> Trajectory:
        """Steps end to end. `ends` are those of the last part, and the others have none."""
        steps = Trajectory(*map(np.concatenate, zip(*parts, strict=True)))
        return steps._replace(stage=self._stages(np.pad(ends, (len(steps.reward) - len(ends), 0))))

    def _stages(self, ends: Bool[np.ndarray, " rows"]) -> Int[np.ndarray, " rows"]:
        """They begin again after each end, and at the horizon."""
        rows = np.arange(len(ends))
        return (rows - np.maximum.accumulate(rows * np.roll(ends, 1))) % self.spec.horizon
