"""What a tabular learner tells its oracle of the rewards, and of terminations."""

from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Bool, Float

from hybrid_jax.core.trajectory import Trajectory
from hybrid_jax.data.terminations import logged_time_limit
from hybrid_jax.families.tabular import episodes
from hybrid_jax.families.tabular.spec import TabularSpec
from hybrid_jax.maths.arrays import overlay, scattered
from hybrid_jax.maths.standardiser import rounding

FIRST_LOOK, LAST_LOOK = 256, 2**15  # transitions
UNKNOWN_SCALE = (
    "every reward so far is the same, so their scale is unknown, and the bounds assume that "
    "another would be higher by 1: pass reward_range=(low, high) to the learner"
)


class RewardsSeen(NamedTuple):
    """What the transitions so far have shown.

    Attributes:
        follows: Whether the spec follows that alone, so that no unit or origin changes a decision.
            Otherwise rewards are taken to span (0, 1) at least, and episodes to be able to end.
        extremes: The least and the greatest reward.
    """

    follows: Bool[np.ndarray, ""]
    extremes: Float[np.ndarray, "2"]
    has_ended: Bool[np.ndarray, ""]
    tried: Bool[np.ndarray, "stages states actions"]

    @classmethod
    def blank(cls, spec: TabularSpec, follows: bool) -> Self:
        extremes = np.array([np.inf, -np.inf] if follows else [0.0, 1.0])
        tried = np.zeros((spec.n_stages, spec.n_states, spec.n_actions), bool)
        return cls(np.array(follows), extremes, np.array(not follows), tried)

    def including(self, steps: Trajectory) -> Self:
        (low, high), tried = self.extremes, self.tried
        pairs = steps.stage % len(tried), steps.observation, steps.action
        if self.follows and not tried[pairs].all():
            tried = tried.copy()
            tried[pairs] = True
        extremes = np.array([min(low, steps.reward.min()), max(high, steps.reward.max())])
        return type(self)(self.follows, extremes, self.has_ended | steps.terminated.any(), tried)

    def joined(self, other: Self, states: np.ndarray, actions: np.ndarray) -> Self:
        """With what a copy has seen, given the places here of its states and actions."""
        both = np.array([self.extremes, other.extremes])
        tried = self.tried | scattered(other.tried, self.tried.shape[1:], states, actions)
        extremes = np.array([both[:, 0].min(), both[:, 1].max()])
        return type(self)(self.follows, extremes, self.has_ended | other.has_ended, tried)

    def enlarged(self, spec: TabularSpec) -> Self:
        return self._replace(tried=overlay(self.blank(spec, True).tried, self.tried))

    @property
    def has_scale(self) -> bool:
        low, high = self._known
        return bool(high - low > rounding(low))

    def shown(self, spec: TabularSpec, stated: tuple[float, float] | None) -> TabularSpec:
        """The spec for the oracle. An untried action is hoped to beat the best reward by a span."""
        low, high = self._known
        if stated is not None:
            low, high = np.array(stated)
        elif not self.has_scale:
            high = low + max(1, 2**20 * rounding(low))
        elif not self.has_ended and not self.tried.all():
            high += high - low
        if (low, high, self.has_ended) == (*spec.reward_range, spec.has_endings):
            return spec
        return spec.replace(reward_range=(low, high), has_endings=bool(self.has_ended))

    @property
    def _known(self) -> tuple[np.float64, np.float64]:
        """A termination earns 0 from then on, which ties the rewards to their origin."""
        low, high = self.extremes
        if self.has_ended or low > high:
            return np.minimum(low, 0), np.maximum(high, 0)
        return low, high


class TerminationWatch(NamedTuple):
    """Looks at the first transitions, whenever they have doubled, for `done` as `terminated`."""

    batches: tuple[Trajectory, ...] = ()
    rows: int = 0
    due: int = FIRST_LOOK

    def including(self, spec: TabularSpec, steps: Trajectory) -> Self:
        if self.due > LAST_LOOK or not spec.stationary:
            return self
        batches = (*self.batches, steps.take(np.s_[:LAST_LOOK]))
        rows = self.rows + len(steps.reward)
        if rows < self.due:
            return type(self)(batches, rows, self.due)
        seen = Trajectory(*map(np.concatenate, zip(*batches, strict=True)))
        places = episodes.places(seen._replace(stage=None), LAST_LOOK)
        pairs = seen.observation * spec.n_actions + seen.action
        if problem := logged_time_limit(places, pairs, seen.terminated):
            raise ValueError(f"{problem}. Then start the learner again")
        return type(self)((seen,) if 2 * rows <= LAST_LOOK else (), rows, 2 * rows)
