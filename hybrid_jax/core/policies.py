"""What an oracle gives: bounds on action values, and the policies that follow from them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, Protocol, Self, TypeAlias

from jaxtyping import Float, Int

from hybrid_jax.maths.arrays import Array
from hybrid_jax.maths.choice import Preference, best

Rule = Literal["optimism", "uncertainty", "pessimism"]
#: What is seen before an episode: a bandit's `features[d, arms]`, and None for an MDP.
Context: TypeAlias = Array | None
#: A function from a context to an action, or a table. The spec says which.
Policy: TypeAlias = Callable[[Array], Array] | Array


class Bounds(NamedTuple):
    """An estimate V̂ of each action's value, between V̂ − Û and V̂ + Û.

    Each part is over `[arms]` for a bandit, and over `[steps, states, actions]` for an MDP.

    Attributes:
        estimate: V̂.
        lower: What pessimism maximises.
        upper: What optimism maximises.
        bonus: Û, if it is not half of the width, as when the bounds are clipped.

    >>> Bounds.around(2.0, 0.5).score("pessimism")
    1.5
    """

    estimate: Float[Array, "*places actions"]
    lower: Float[Array, "*places actions"]
    upper: Float[Array, "*places actions"]
    bonus: Float[Array, "*places actions"] = None

    @classmethod
    def around(cls, estimate: Array, bonus: Array) -> Self:
        """The bounds `estimate` ± `bonus`."""
        return cls(estimate, estimate - bonus, estimate + bonus, bonus)

    def clipped(self, low: Array, high: Array) -> Self:
        """Kept within a range. The bonus stays as it was."""
        estimate, lower, upper = (part.clip(low, high) for part in self[:3])
        return type(self)(estimate, lower, upper, self.bonus)

    def score(self, rule: Rule) -> Float[Array, "*places actions"]:
        """What a rule maximises."""
        if rule == "uncertainty":
            return (self.upper - self.lower) / 2 if self.bonus is None else self.bonus
        return self.upper if rule == "optimism" else self.lower


@dataclass(frozen=True)
class Greedy:
    """The policy that pulls the arm with the highest score, or the first of several.

    Since it shows its scores, a live learner can break ties at random, and choose among the arms
    that are available.

    Args:
        scores: A function from `features[d, arms]` to a score for each arm.
        fallback: Another, by which a live learner decides among the arms that tie.

    >>> import numpy as np
    >>> int(Greedy(lambda features: features[0])(np.array([[1.0, 3.0, 3.0]])))
    1
    """

    scores: Callable[[Float[Array, "d arms"]], Float[Array, "arms"]]
    fallback: Callable[[Float[Array, "d arms"]], Float[Array, "arms"]] | None = None

    def __call__(self, features: Float[Array, "d arms"]) -> Int[Array, ""]:
        return best(self.scores(features))[1]

    def preference(self, features: Float[Array, "*rows d arms"]) -> Preference:
        return Preference(self.scores(features), fallback=self.fallback and self.fallback(features))


class Shortcut(Protocol):
    """Makes an oracle's choices with less work, from notes on the earlier episodes of a block."""

    def blank_notes(self, state: Any) -> Any:
        """Those with which a block begins."""

    def policy(self, state: Any, notes: Any, draw: Any) -> tuple[Policy, Any]:
        """One that does in this draw what `explore`'s would, and the new notes."""

    def measure(self, state: Any, notes: Any) -> dict[str, Float[Array, ""]]:
        """The measures of the pessimistic policy."""
