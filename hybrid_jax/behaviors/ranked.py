"""A behavior for bandits whose arms are new in every episode."""

from jaxtyping import Float

from hybrid_jax.behaviors.table import ProbabilityTable
from hybrid_jax.maths.arrays import Array, namespace


class RankTable(ProbabilityTable):
    """ρ by the rank of an arm's mean: `table[0]` is the chance of the best arm of the episode.

    >>> import numpy as np
    >>> RankTable([0.7, 0.2, 0.1]).probabilities(np.array([0.0, 5.0, 1.0]))
    array([0.1, 0.7, 0.2])
    """

    def probabilities(
        self, action_values: Float[Array, "*places actions"]
    ) -> Float[Array, "*places actions"]:
        xp = namespace(action_values, self.table)
        ranks = xp.argsort(xp.argsort(-action_values, stable=True))
        return xp.take_along_axis(super().probabilities(action_values), ranks, axis=-1)
