"""Reasons why a learner's bounds may not cover."""

import warnings
from collections.abc import Iterable

import xarray as xr

from hybrid_jax.core.trajectory import Trajectory
from hybrid_jax.live.base import BaseLearner
from hybrid_jax.live.features import Features
from hybrid_jax.live.history import SAMPLE_ROWS, History, no_rows


class Doubts:
    """Asks a bandit's oracle. It is shown the sample whenever the rows have grown by a quarter."""

    def __init__(self, saved: Iterable[object] = ()) -> None:
        self._of_rows, self._due = list(map(str, saved)), 1

    def keep_for(self, n_rows: int) -> None:
        """Saved doubts stand until a new sample is as telling as the one behind them."""
        self._due = max(min(n_rows, SAMPLE_ROWS), 1)

    def all(self, learner: BaseLearner, history: History, inputs: Features) -> list[str]:
        return _ask(learner, no_rows(learner.spec.n_features)) + self.of_rows(
            learner, history, inputs
        )

    def of_rows(self, learner: BaseLearner, history: History, inputs: Features) -> list[str]:
        """Those that the state alone does not show."""
        if history.n_rows >= self._due:
            sample = inputs.observed(history.sample(inputs.width))
            others = _ask(learner, sample.take(slice(0)))
            self._of_rows = [doubt for doubt in _ask(learner, sample) if doubt not in others]
            self._due = history.n_rows * 5 // 4 + 1
        return self._of_rows


def _ask(learner: BaseLearner, sample: Trajectory) -> list[str]:
    return list(learner.oracle.doubts(learner.spec, learner.state, sample))


def with_doubts(bounds: xr.Dataset, doubts: Iterable[str]) -> xr.Dataset:
    """Warn of each reason why the bounds may not cover, and keep them in `attrs["doubts"]`."""
    found = list(dict.fromkeys(doubts))
    for doubt in found:
        warnings.warn(doubt, stacklevel=4)
    return bounds.assign_attrs(doubts=found) if found else bounds
