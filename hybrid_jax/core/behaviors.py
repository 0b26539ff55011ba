"""The paper's family of behaviors."""

import numpy as np
from jaxtyping import Float

from hybrid_jax.core import checks
from hybrid_jax.core.protocols import Behavior, Environment
from hybrid_jax.maths.arrays import Array, best, namespace


class Boltzmann(Behavior):
    """ρ(a|s) ∝ exp(k·Q*(s, a)).

    k = ∞ is the optimal policy (the first optimal action, if several tie), 0 is uniform, and a
    negative k prefers bad actions.

    >>> Boltzmann(np.log(3)).probabilities(np.array([0.0, 1.0])).round(2)
    array([0.25, 0.75])
    """

    k: float

    def __post_init__(self) -> None:
        self._set(k=checks.number("k", self.k, infinite=True))

    def prepare(self, env: Environment, episodes: int) -> Behavior:
        if self.k != 0 and not env.has_action_values:
            raise TypeError(
                f"behavior {self} needs optimal action values, which {type(env).__name__} lacks: "
                "use k=0, a table of probabilities or a PoolMixture"
            )
        return self

    def probabilities(
        self, action_values: Float[Array, "*places actions"]
    ) -> Float[Array, "*places actions"]:
        xp = namespace(action_values, self.k)
        preference = xp.sign(self.k) * action_values
        top, first = best(preference)
        behind = top[..., None] - preference
        # A product that overflows is a weight of 0, and ∞ × 0 is never selected.
        with np.errstate(over="ignore", invalid="ignore"):
            weights = xp.where(behind > 0, xp.exp(-abs(self.k) * behind), 1)
        greedy = xp.arange(action_values.shape[-1]) == first[..., None]
        return xp.where(xp.isinf(self.k), greedy, weights / weights.sum(axis=-1, keepdims=True))
