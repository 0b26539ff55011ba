"""What a tabular learner tells its oracle of the rewards, and of terminations."""

import warnings
from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Bool, Float

from hybrid_jax.core.trajectory import Trajectory
from hybrid_jax.data.terminations import time_limit_mistake
from hybrid_jax.families.tabular import episodes
from hybrid_jax.families.tabular.spec import TabularSpec
from hybrid_jax.maths.arrays import overlay
from hybrid_jax.maths.standardiser import rounding

FIRST_LOOK, LAST_LOOK = 256, 2**15  # transitions
UNKNOWN_SCALE = (
    "every reward so far is the same, so their scale is unknown, and the bounds assume that "
    "another would be higher by 1: pass reward_range=(low, high) to the learner"
)


class Outlook(NamedTuple):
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
        """A termination pays 0 from then on, which ties the rewards to their origin."""
        low, high = self.extremes
        if self.has_ended or low > high:
            return np.minimum(low, 0), np.maximum(high, 0)
        return low, high


class TerminationWatch:
    """Looks at the first transitions, whenever they have doubled, for `done` as `terminated`."""

    def __init__(self) -> None:
        self._batches: list[Trajectory] = []
        self._rows, self._due = 0, FIRST_LOOK

    def add(self, spec: TabularSpec, steps: Trajectory) -> None:
        if self._due > LAST_LOOK or not spec.stationary:
            return
        self._batches.append(steps.take(np.s_[:LAST_LOOK]))
        self._rows += len(steps.reward)
        if self._rows < self._due:
            return
        seen = Trajectory(*map(np.concatenate, zip(*self._batches, strict=True)))
        places = episodes.places(seen._replace(stage=None), LAST_LOOK)
        pairs = seen.observation * spec.n_actions + seen.action
        mistake = time_limit_mistake(places, pairs, seen.terminated)
        self._due = 2 * (LAST_LOOK if mistake else self._rows)
        self._batches = [seen] if self._due <= LAST_LOOK else []
        if mistake:
            warnings.warn(mistake, stacklevel=4)
