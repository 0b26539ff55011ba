"""An oracle, its spec and its state, held together for use outside the simulator.

The live learners, `evaluate` and `audit` all go through an agent, and so through the protocol.
Arguments and results are NumPy's, in float64. Contexts have their rows along a first axis, or are
None where one policy covers every place, as in an MDP.
"""

import functools
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from typing import Generic

import numpy as np
from jaxtyping import Float, Int

from hybrid_jax.core.oracle import Oracle
from hybrid_jax.core.policies import Bounds, Context
from hybrid_jax.core.spec import SpecT, StateT
from hybrid_jax.core.trajectory import Trajectory
from hybrid_jax.maths.arrays import chunks
from hybrid_jax.maths.choice import Mask, Preference, at

#: Given what was available and what was picked, the probability of each pick.
Propensity = Callable[[Mask, Int[np.ndarray, " rows"]], Float[np.ndarray, " rows"]]

# A random policy's propensity rests on so many draws, the one that chose included.
DRAWS = 2_000


class Agent(ABC, Generic[SpecT, StateT]):
    """`CompiledAgent` serves any oracle, and `NumPyAgent` the built-in models, with no wait."""

    #: Whether `explore` gives the same preference until the next time that the agent learns.
    is_steady = False
    #: Whether `explore` is sure to leave no trace in what the agent does later.
    explores_freely = False
    #: Whether the rows of a log may come in any order.
    ignores_order = False

    def __init__(self, oracle: Oracle[SpecT, StateT], spec: SpecT, state: StateT) -> None:
        self.oracle, self.spec, self.state = oracle, spec, state

    @abstractmethod
    def learn(self, batches: Iterable[Trajectory], offline: bool) -> None:
        """Add all of the steps, as a log or as online experience. Or raise, and add none.

        With no batches at all, it only rebuilds what derives from the statistics.
        """

    def learn_pull(self, pull: Trajectory) -> None:
        """`learn`, for one online step of a bandit."""
        self.learn([pull], offline=False)

    def hold(self, state: StateT) -> None:
        """Go on from another state."""
        self.state = state

    def start(self, rng: np.random.Generator) -> None:
        """Tell the oracle that its log has ended."""

    @abstractmethod
    def explore(self, contexts: Context, rng: np.random.Generator) -> tuple[Preference, Propensity]:
        """What to try in each row."""

    @abstractmethod
    def recommend(self, contexts: Context) -> Preference:
        """What is safe in each row."""

    @abstractmethod
    def bounds(self, contexts: Context) -> Bounds:
        """The oracle's, in each row."""

    @abstractmethod
    def enlarged(self, spec: SpecT) -> "Agent[SpecT, StateT]":
        """An agent that knows the same, with more arms, states or actions."""

    @functools.cached_property
    def row_entries(self) -> int:
        """Roughly the numbers in the work on one context of a bandit."""
        return math.isqrt((self.spec.count_actions() or 1) * self.oracle.step_work(self.spec))

    def estimates(self, contexts: Context) -> Float[np.ndarray, "*rows actions"]:
        return self.bounds(contexts).estimate


def exact_propensity(preference: Preference) -> Propensity:
    return lambda available, picks: at(preference.probabilities(available), picks)


def sampled_propensity(
    chosen: Preference, others: Callable[[slice], Float[np.ndarray, "rows draws n"]], count: int
) -> Propensity:
    """The propensity of a random policy, from `count` − 1 more draws for each slice of rows.

    The draw that chose is as likely to be any one of the set. So given the set, the fraction of it
    that an action wins is exactly the probability of that choice. It is never 0 for the one that
    won.
    """

    def propensity(available: Mask, picks: np.ndarray) -> np.ndarray:
        total = chosen.probabilities(available)
        for rows in chunks(len(picks), count * total.shape[-1]):
            allowed = None if available is None else available[rows, None]
            total[rows] += chosen._replace(scores=others(rows)).probabilities(allowed).sum(axis=1)
        return at(total, picks) / count

    return propensity
