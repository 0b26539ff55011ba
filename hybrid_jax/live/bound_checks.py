"""What a bandit learner's rows say of its bounds: how far to widen them, and what to warn of."""

from collections.abc import Iterable
from typing import Self

import jax
import numpy as np
import xarray as xr
from jaxtyping import Float

from hybrid_jax.core.agent import Agent
from hybrid_jax.core.records import Json
from hybrid_jax.core.trajectory import Trajectory
from hybrid_jax.live.features import Features
from hybrid_jax.live.history import SAMPLE_ROWS, History, no_rows
from hybrid_jax.support.warn import warn

WIDENED = (
    "the model misses a pattern in the rewards, so the bounds were widened to hold it. A model "
    "that fits would have narrower ones"
)


class BoundChecks:
    """Asks the oracle. It is shown the sample whenever the rows have grown by a quarter."""

    def __init__(
        self,
        reasons: Iterable[object] = (),
        margins: Iterable[float] = (0,),
        is_click: bool = False,
    ) -> None:
        self._of_rows, self._margins = list(map(str, reasons)), np.fromiter(margins, float)
        self._is_click, self._due = bool(is_click), 1

    def keep_for(self, n_rows: int) -> None:
        """Saved ones stand until a new sample is as telling as the one behind them."""
        self._due = max(min(n_rows, SAMPLE_ROWS), 1)

    def review(self, agent: Agent, history: History, inputs: Features) -> None:
        if history.n_rows >= self._due:
            sample = inputs.observed(history.sample(inputs.row_width))
            others = _warnings(agent, sample.take(slice(0)))
            self._of_rows = [reason for reason in _warnings(agent, sample) if reason not in others]
            self._margins = agent.oracle.misfit(agent.spec, jax.device_get(agent.state), sample)
            self._is_click = bool(np.isin(sample.reward, [0, 1]).all())
            self._due = history.n_rows * 5 // 4 + 1

    def join(self, other: Self) -> None:
        """With what a copy's rows have shown."""
        self._of_rows = list(dict.fromkeys([*self._of_rows, *other._of_rows]))
        self._margins = np.maximum(self._margins, other._margins.max())

    def widen(self, agent: Agent, table: Float[np.ndarray, "3 rows arms"]) -> None:
        """An arm that came after the review has the widest margin."""
        if self._margins.any():
            margins = np.full(table.shape[-1], self._margins.max())
            margins[: len(self._margins)] = self._margins
            limits = (0, 1) if self._is_click else (-np.inf, np.inf)
            low, high = agent.oracle.traits.reward_range or limits
            table[1:] = np.clip([table[1] - margins, table[2] + margins], low, high)

    def attached(self, agent: Agent, bounds: xr.Dataset) -> xr.Dataset:
        reasons = _warnings(agent, no_rows(agent.spec.n_features)) + self._of_rows
        return with_warnings(bounds, reasons, [WIDENED] if self._margins.any() else [])

    def to_dict(self) -> dict[str, Json]:
        return {
            "doubts": self._of_rows,
            "margins": self._margins.tolist(),
            "is_click": self._is_click,
        }


def _warnings(agent: Agent, sample: Trajectory) -> list[str]:
    return list(agent.oracle.doubts(agent.spec, jax.device_get(agent.state), sample))


def with_warnings(
    bounds: xr.Dataset, reasons: Iterable[str], notes: Iterable[str] = ()
) -> xr.Dataset:
    """Warn of each reason why the bounds may not cover, and keep them in `attrs["doubts"]`."""
    found = list(dict.fromkeys(reasons))
    for reason in found:
        warn(reason)
    return bounds.assign_attrs(doubts=listed) if (listed := [*found, *notes]) else bounds
