"""What the measures ask of a fitted log, whatever its kind."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import ClassVar, NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Int

from hybrid_jax.auditing.findings import CONFIDENCE, ChosenModel, HeldOut, Range
from hybrid_jax.core.calls import as_oracle, defines
from hybrid_jax.core.environment import Environment
from hybrid_jax.core.oracle import Oracle
from hybrid_jax.core.spec import Spec
from hybrid_jax.core.truth import PerAction
from hybrid_jax.data.log import Label, Log
from hybrid_jax.maths.bootstrap import average


class AuditSettings(NamedTuple):
    """The settings of an audit, and the notes that its stages leave for the reader."""

    oracle: Oracle | None
    horizon: int
    stationary: bool | None
    random: np.random.Generator
    notes: list[str]


class RatedActions(NamedTuple):
    """A learner's bounds, and the probability with which its `recommend` picks each action."""

    lower: Float[np.ndarray, "*places actions"]
    upper: Float[np.ndarray, "*places actions"]
    recommended: Float[np.ndarray, "*places actions"]

    def at(self, places: object) -> "RatedActions":
        return RatedActions(*(part[places] for part in self))  # type: ignore[call-overload]

    def averaged(self, members: Bool[np.ndarray, "groups places"]) -> "RatedActions":
        """Over each group's places. An action's bounds count where it is recommended."""
        picks = members @ self.recommended
        lower, upper = (
            members @ (np.where(self.recommended > 0, bound, 0) * self.recommended)
            for bound in self[:2]
        )
        total = np.maximum(picks, 1e-300)
        return RatedActions(
            lower / total, upper / total, picks / members.sum(axis=1, keepdims=True)
        )


class Tally(NamedTuple):
    """A log by arm, or by state and action.

    Attributes:
        of_rows: The cell of each row of the log.
        of_choices: The cell of each group and action. Rare states share theirs.
        ratings: Over [places, groups, actions]. A group is a state, or all of a bandit.
        weights: How many logged decisions each place stands for.
    """

    labels: pd.Index
    of_rows: Int[np.ndarray, " rows"]
    of_choices: Int[np.ndarray, " choices"]
    ratings: RatedActions
    weights: Float[np.ndarray, "places groups"]


class Diagnosis(NamedTuple):
    """Sentences on how the model does not fit the log, on its bounds, and on the forecast."""

    misfit: tuple[str, ...]
    warnings: tuple[str, ...]
    of_forecast: tuple[str, ...]
    drifts: bool = False


class Case(ABC):
    """A log, a learner that has read it, and the models that it leaves possible.

    Attributes:
        returns: The reward of each decision, or episode.
        possible: What the mean of those must lie within. It is known for clicks alone.
        design_work: The work in a step of design.
        no_theory: What keeps concentrability and design from applying, if anything does.
    """

    episodic: ClassVar[bool]
    default_online: ClassVar[int]

    actions: Sequence[Label]
    n_unknowns: int
    returns: Float[np.ndarray, " episodes"]
    no_theory: str | None = None
    design_work: float
    description: str
    model: ChosenModel

    def __init__(
        self, log: Log, spec: Spec, request: AuditSettings, default: Oracle | None = None
    ) -> None:
        self.log, self.size, self.spec = log, log.n_episodes, spec
        is_clicks = ((log.rewards == 0) | (log.rewards == 1)).all()
        self.possible = (0.0, np.inf if self.episodic else 1.0) if is_clicks else (-np.inf, np.inf)
        self._random, self._notes = request.random, request.notes
        self._seed = int(request.random.integers(2**32))
        oracle = default if request.oracle is None else request.oracle
        self.oracle = as_oracle(spec, oracle, f"{log.environment}, as this log needs")
        self.has_bounds = request.oracle is None or defines(self.oracle, spec, "bounds")
        if not self.has_bounds:
            self._notes.append(
                f"{self.oracle} gives no bounds, so those shown are the default oracle's. The "
                "recommendations, their held-out value and the forecast are its own."
            )

    @abstractmethod
    def seconds(self) -> tuple[float, float]:
        """Roughly what one trial of a forecast costs: at any length, and for each episode."""

    @abstractmethod
    def regrets(
        self,
        trials: int,
        checkpoints: Int[np.ndarray, " k"],
        random: np.random.Generator,
        progress: bool | None,
    ) -> Float[np.ndarray, "starts trials k"]:
        """Without the log and with it, in environments that could have made it."""

    @abstractmethod
    def cells(self) -> Tally:
        """What the learner makes of each cell."""

    @abstractmethod
    def groups(self) -> tuple[pd.Index, RatedActions]:
        """Groups of contexts, or states, to show, and what the learner makes of them."""

    @abstractmethod
    def hold_out(self, cautions: list[str]) -> HeldOut:
        """Fit a learner to half of the log, and its policy's value to the other half."""

    @abstractmethod
    def logged_environment(self) -> tuple[Environment, PerAction]:
        """The fitted model, and the behavior that made the log."""

    @abstractmethod
    def pilot(self) -> tuple[Environment, PerAction]:
        """A fitted model that is small enough to design in, and the log's visits to it."""

    @abstractmethod
    def by_cell(self, table: PerAction) -> Float[np.ndarray, " cells"]:
        """The totals of a table over the pilot's places."""

    @abstractmethod
    def diagnosis(self) -> Diagnosis:
        """Signs that the model does not suit the log."""

    @property
    def _extremes(self) -> tuple[float, float]:
        return float(self.returns.min()), float(self.returns.max())

    def _mean_return(self, returns: Float[np.ndarray, " episodes"]) -> Range:
        return self._within_extremes(Range(*average(returns, self._extremes, CONFIDENCE)[:3]))

    def _within_extremes(self, found: Range) -> Range:
        """An extreme is one row's reward, so it is first rounded outwards."""
        low, high = self._extremes
        step = 10.0 ** math.floor(math.log10(high - low or 1) - 1)
        ends = np.clip([np.floor(low / step) * step, np.ceil(high / step) * step], *self.possible)
        return Range(*np.clip(found, *ends).tolist())
