"""What the measures ask of a fitted log, whatever its kind."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import ClassVar, NamedTuple

import jax
import numpy as np
import pandas as pd
from jaxtyping import Float, Int

from hybrid_jax.auditing.findings import HeldOut, Model
from hybrid_jax.auditing.fit.environments import OneOf
from hybrid_jax.core.calls import as_oracle, defines
from hybrid_jax.core.environment import Environment
from hybrid_jax.core.logs import Label, Log
from hybrid_jax.core.oracle import Oracle
from hybrid_jax.core.spec import Spec
from hybrid_jax.core.trajectory import Trajectory
from hybrid_jax.core.truth import PerAction, Posterior


class Request(NamedTuple):
    """The settings of an audit, and the notes that its stages leave for the reader."""

    oracle: Oracle | None
    horizon: int
    stationary: bool
    random: np.random.Generator
    notes: list[str]


class Ratings(NamedTuple):
    """A learner's bounds, and the probability with which its `recommend` picks each action."""

    lower: Float[np.ndarray, "*places actions"]
    upper: Float[np.ndarray, "*places actions"]
    recommended: Float[np.ndarray, "*places actions"]

    def at(self, places: object) -> "Ratings":
        return Ratings(*(part[places] for part in self))  # type: ignore[call-overload]


class Cells(NamedTuple):
    """A log by arm, or by state and action.

    Attributes:
        of_rows: The cell of each row of the log.
        ratings: Over [places, groups, actions]. A group is a state, or all of a bandit.
        weights: How many logged decisions each place stands for.
    """

    labels: pd.Index
    of_rows: Int[np.ndarray, " rows"]
    ratings: Ratings
    weights: Float[np.ndarray, "places groups"]


class Doubts(NamedTuple):
    """Sentences on how the model does not fit the log, on other figures, and on the forecast."""

    misfit: tuple[str, ...]
    cautions: tuple[str, ...]
    of_forecast: tuple[str, ...]


class Case(ABC):
    """A log, a learner that has read it, and the models that it leaves possible.

    Attributes:
        returns: The reward of each decision, or episode.
        possible: What the mean of those must lie within. It is known for clicks alone.
        model_entries, design_work: The size of a drawn model, and the work in a step of design.
    """

    episodic: ClassVar[bool]
    default_online: ClassVar[int]

    actions: Sequence[Label]
    n_unknowns: int
    returns: Float[np.ndarray, " episodes"]
    posterior: Posterior
    model_entries: int
    design_work: float
    description: str
    model: Model

    def __init__(self, log: Log, spec: Spec, request: Request) -> None:
        self.log, self.size, self.spec = log, log.n_episodes, spec
        is_clicks = ((log.rewards == 0) | (log.rewards == 1)).all()
        self.possible = (0.0, np.inf if self.episodic else 1.0) if is_clicks else (-np.inf, np.inf)
        self._random, self._notes = request.random, request.notes
        self.oracle = as_oracle(spec, request.oracle, f"{log.environment}, as this log needs")
        self.has_bounds = request.oracle is None or defines(self.oracle, spec, "bounds")
        if not self.has_bounds:
            self._notes.append(
                f"{self.oracle} gives no bounds, so those shown are the default oracle's. The "
                "recommendations, their held-out value and the forecast are its own."
            )

    def environments(self, count: int, random: np.random.Generator) -> Environment:
        """So many that could have made the log."""
        models = [self.posterior.draw(random) for _ in range(count)]
        return OneOf(jax.tree.map(lambda *parts: np.stack(parts), *models), self.spec)

    @abstractmethod
    def steps(self) -> Iterator[Trajectory]:
        """The log, in the terms of `spec`."""

    @abstractmethod
    def cells(self) -> Cells:
        """What the learner makes of each cell."""

    @abstractmethod
    def examples(self) -> tuple[pd.Index, Ratings]:
        """Some contexts or states to show, and what the learner makes of them."""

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
    def doubts(self) -> Doubts:
        """Signs that the model does not suit the log."""
