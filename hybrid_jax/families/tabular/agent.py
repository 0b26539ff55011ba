"""A tabular oracle's counts in NumPy, and the plans that follow from them."""

import dataclasses
import math
from typing import Literal

import numpy as np
from jaxtyping import Float

from hybrid_jax.core.posterior import PosteriorSampling
from hybrid_jax.core.protocols import Trajectory
from hybrid_jax.core.spec import MAX_COUNT, TabularSpec
from hybrid_jax.families.tabular import bounds as tabular_bounds
from hybrid_jax.families.tabular import counts
from hybrid_jax.families.tabular.counts import Counts
from hybrid_jax.families.tabular.psrl import sample_model
from hybrid_jax.families.tabular.ucbvi import UCBVI, UCBVIState
from hybrid_jax.live.inputs import chunks

MAX_ENTRIES = 50_000_000
BATCH_ROWS = 2**20

ActionValues = Float[np.ndarray, "horizon states actions"]


class Tallies:
    """The counts of all data and, under `max_bias`, of online data alone."""

    def __init__(self, spec: TabularSpec, oracle: UCBVI | PosteriorSampling) -> None:
        table = (spec.horizon, spec.n_states, spec.n_actions)
        for name, entries in [
            ("stages × states² × actions", spec.n_stages * spec.n_states**2 * spec.n_actions),
            ("horizon × states × actions", math.prod(table)),
        ]:
            if entries > MAX_ENTRIES:
                raise ValueError(f"{name} is {entries:,}, and the limit is {MAX_ENTRIES:,}")
        self.spec, self.oracle = spec, oracle
        self.sampling = isinstance(oracle, PosteriorSampling)
        self.bounding = oracle if isinstance(oracle, UCBVI) else UCBVI(confidence=oracle.confidence)
        names = ["pooled"] if self.bounding.max_bias is None else ["pooled", "online"]
        self.counts = {name: counts.empty(spec, np) for name in names}
        self.reward_range = np.array(spec.reward_range, float)
        self.drawn, self.has_drawn = np.zeros(table if self.sampling else 0), np.array(False)
        self._plans: dict[str, ActionValues] = {}

    @property
    def n_rows(self) -> int:
        return int(self.counts["pooled"].visits.sum(dtype=np.int64))

    def arrays(self) -> dict[str, np.ndarray]:
        """The whole state by name. These are views, so writing to them sets it."""
        own = {"reward_range": self.reward_range, "drawn": self.drawn, "has_drawn": self.has_drawn}
        return own | {
            f"{name}.{part}": counts.by_state(self.spec, array)
            for name, seen in self.counts.items()
            for part, array in zip(
                ("visits", "moves", "settled", "recent"),
                (seen.visits, seen.moves, *seen.rewards),
                strict=True,
            )
        }

    def resized(self, n_states: int, n_actions: int) -> "Tallies":
        spec = dataclasses.replace(self.spec, n_states=n_states, n_actions=n_actions)
        larger = Tallies(spec, self.oracle)
        for old, new in zip(self.arrays().values(), larger.arrays().values(), strict=True):
            new[tuple(map(slice, old.shape))] = old
        larger.has_drawn[()] = False
        return larger

    def learn(self, steps: Trajectory, offline: bool) -> None:
        """Add all of the steps, or raise and add none."""
        if self.n_rows + len(steps.reward) > MAX_COUNT:
            raise ValueError(f"a learner can count at most {MAX_COUNT:,} transitions")
        after = dict(self.counts)
        for rows in chunks(len(steps.reward), 1, BATCH_ROWS):
            part = Trajectory(*(None if field is None else field[rows] for field in steps))
            for name in ["pooled"] if offline else self.counts:
                after[name] = counts.settle(counts.absorb(self.spec, after[name], part))
        low, high = self.reward_range
        self.reward_range[:] = min(low, steps.reward.min()), max(high, steps.reward.max())
        self.counts, self._plans = after, {}

    def values(self, name: Literal["estimate", "lower", "upper"]) -> ActionValues:
        """Action values, which are planned when first asked for after an update."""
        if name not in self._plans:
            pooled, online = self.counts["pooled"], self.counts.get("online")
            if name == "estimate":
                oracle, online = UCBVI(beta=0, bonus_cap=0), None
            else:
                oracle, online = self.bounding, None if online is None else _packed(online)
            plan = oracle.plan(
                self._spec(),
                UCBVIState(_packed(pooled), online, None),
                "pessimism" if name == "lower" else "optimism",
            )
            self._plans[name] = plan.action_values
        return self._plans[name]

    def exploring_values(self, rng: np.random.Generator, new_episode: bool) -> ActionValues:
        if not self.sampling:
            return self.values("upper")
        if new_episode or not self.has_drawn:
            model = sample_model(self._spec(), _packed(self.counts["pooled"]), rng)
            self.drawn[...] = tabular_bounds.plan(self._spec(), model).action_values
            self.has_drawn[()] = True
        return self.drawn

    def _spec(self) -> TabularSpec:
        return dataclasses.replace(self.spec, reward_range=tuple(self.reward_range))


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
