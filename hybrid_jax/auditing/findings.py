"""What an audit finds. The parts are the same for bandit and episodic logs."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Final, Literal, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike

from hybrid_jax.core.oracle import Oracle
from hybrid_jax.core.records import Json

if TYPE_CHECKING:
    from hybrid_jax.live.learner import Learner
    from hybrid_jax.live.tabular import TabularLearner

CONFIDENCE = 0.95
FORECAST_RANGE = 0.8
WITHOUT_LOG, WITH_LOG = STARTS = ("without log", "with log")

Action = Literal["deploy", "keep exploring", "collect more"]
DEPLOY: Final = "deploy"
EXPLORE: Final = "keep exploring"
COLLECT: Final = "collect more"


class Range(NamedTuple):
    value: float
    lower: float
    upper: float

    @classmethod
    def of_draws(cls, draws: ArrayLike, level: float) -> "Range":
        """The mean of some draws, and the range that holds one more with probability `level`.

        >>> Range.of_draws(range(1, 10), 0.8)
        Range(value=5.0, lower=1.0, upper=9.0)
        """
        draws = np.asarray(draws)
        ends = np.quantile(draws, [(1 - level) / 2, (1 + level) / 2], method="weibull")
        return cls(float(np.mean(draws)), *ends.tolist())


class Decision(NamedTuple):
    """What to do with the log.

    Attributes:
        action: "deploy", "keep exploring" or "collect more".
        reason: The verdict on the log, in one sentence.
        details: Sentences that lead from the reason to the action.
        size: The rows, or episodes, to log before the next audit. 0 if nothing is left open.
        rows: How many of those rows each arm, or state and action, should get.
    """

    action: Action
    reason: str
    details: tuple[str, ...]
    size: int
    rows: pd.Series


class ChosenModel(NamedTuple):
    """The kind of model behind the bounds and the forecast.

    Attributes:
        name: "linear", "logistic", "kernel" or "tabular".
        oracle: The audit's oracle. Unless you gave one, `Learner.from_log` chooses it too.
        errors: The root mean squared leave-one-out error of each model that was tried.
    """

    name: str
    oracle: Oracle
    errors: dict[str, float]


class HeldOut(NamedTuple):
    """The pessimistic policy of one part of the log, judged on the rest.

    Attributes:
        policy: Its mean reward, or return, with a 95% interval.
        logged: The same for the log's own decisions.
        promised: The lower bound that its own fit gave for it.
        size: The rows, or episodes, that it was judged on.
        method: "snips" from propensities, or "model" from models of the held-out part.
        learner: The learner whose `recommend` was judged.
        comparable: False if the logged episodes were cut short of the horizon.
        warnings: The limits that the log puts on `policy`.
        refusal: Why `evaluate` would refuse the log. `policy` is then from a model.
    """

    policy: Range
    logged: Range
    promised: float
    size: int
    method: str
    learner: "Learner | TabularLearner"
    comparable: bool = True
    warnings: tuple[str, ...] = ()
    refusal: str | None = None

    @property
    def beats_log(self) -> bool:
        return self.comparable and self.policy.lower > self.logged.upper


class Worth(NamedTuple):
    """The paper's measure: the concentrability C in the fitted model, and the size N0/C.

    For the gap, C is that of the best policy. For regret it is the largest over policies that are
    worse than the best, and is known only as a (low, high) bracket.
    """

    gap: float
    gap_size: float
    regret: tuple[float, float]
    regret_size: tuple[float, float]


class Forecast(NamedTuple):
    """Simulated regret. Each trial is one model drawn from the fit, which both starts meet.

    Attributes:
        with_log, without_log: After `n_online` episodes: the mean, and a range for one real run.
        regret: Over (start, trial, episode), where `start` is "without log" or "with log".
    """

    n_online: int
    with_log: Range
    without_log: Range
    regret: xr.DataArray

    @property
    def saved(self) -> Range:
        """What the log is worth: the regret that it saves, from each trial's own difference."""
        without_log, with_log = self.regret.values[..., -1]
        return Range.of_draws(without_log - with_log, FORECAST_RANGE)


@dataclass(frozen=True, eq=False, repr=False)
class Findings:
    """The numbers of an audit. A part that could not be worked out is None, and a note says why.

    Attributes:
        decision: Deploy, keep exploring or collect more, with the rows to log next.
        model: Which was chosen, and why.
        size: N0, in rows or episodes.
        thin: The reasons why the data are too thin, if they are.
        misfit: The ways in which the model does not fit the log. They are also `cautions`.
        coverage: A row for each arm, or state and action: its `rows`; its `mean_reward`, if
            there are 5 or more; the fractions of decisions in which it is `recommended` and a
            `contender` for the best; and its fraction of the next log, `log_next`.
        designed: Whether `log_next` was designed in the fitted model. Otherwise it goes to the
            contenders with the fewest rows or, if the model does not fit, to all alike.
        undecided: The fraction of the logged decisions that have more than one contender.
        policy: For groups of contexts, or for states: the commonest pessimistic choice, the
            `fraction` of decisions that it gets, and its mean bounds in those. Where several are
            `tied`, the first is shown.
        forecast_doubts: Reasons why real regret may lie outside the forecast's ranges.
        cautions: Reasons to doubt a figure.
        notes: What was left out, and why.
        oracle: The name of the oracle, or None for the default.
    """

    decision: Decision
    model: ChosenModel
    title: str
    description: str
    episodic: bool
    size: int
    thin: tuple[str, ...]
    misfit: tuple[str, ...]
    coverage: pd.DataFrame
    designed: bool
    undecided: float
    policy: pd.DataFrame
    held_out: HeldOut | None
    worth: Worth | None
    forecast: Forecast | None
    forecast_doubts: tuple[str, ...]
    cautions: tuple[str, ...]
    notes: tuple[str, ...]
    oracle: str | None = None

    @property
    def too_thin(self) -> bool:
        return bool(self.thin)

    def to_dict(self) -> dict[str, Json]:
        """Plain values for `json`. An infinite number is "inf", and a missing one None."""
        return _plain(vars(self) | {"too_thin": self.too_thin})


def _plain(value: Json) -> Json:
    if isinstance(value, pd.Series):
        return _plain(value.to_frame("rows"))
    if isinstance(value, pd.DataFrame):
        keys = value.index.to_frame().to_dict("records")
        return [
            _plain({"where": key} | row)
            for key, row in zip(keys, value.to_dict("records"), strict=True)
        ]
    if isinstance(value, HeldOut):
        parts = value._asdict() | {"beats_log": value.beats_log}
        return _plain({name: part for name, part in parts.items() if name != "learner"})
    if isinstance(value, Forecast):
        parts = value._asdict() | {"saved": value.saved}
        return _plain({name: part for name, part in parts.items() if name != "regret"})
    if isinstance(value, Oracle):
        return repr(value)
    if hasattr(value, "_asdict"):
        return _plain(value._asdict())
    if isinstance(value, dict):
        return {name: _plain(part) for name, part in value.items()}
    if isinstance(value, tuple):
        return list(map(_plain, value))
    if isinstance(value, float) and not np.isfinite(value):
        return None if np.isnan(value) else str(value)
    return value
