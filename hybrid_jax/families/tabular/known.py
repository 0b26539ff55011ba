"""A tabular MDP, known in full."""

import numpy as np
from jaxtyping import Bool, Float

from hybrid_jax.core.truth import PerAction, Truth
from hybrid_jax.families.tabular.sizes import MDPSizes
from hybrid_jax.maths.arrays import Array
from hybrid_jax.maths.planning import occupancy, stage_of


class KnownMDP(Truth):
    """A stationary MDP has one stage, and known rewards have no noise."""

    spec: MDPSizes
    transitions: Float[np.ndarray, "stages states actions states"]
    rewards: Float[np.ndarray, "stages states actions"]
    start: Float[np.ndarray, "states"]
    noise_variance: Float[np.ndarray, "states"]

    axes = ("H", "S", "A")

    @property
    def optimal_value(self) -> float:
        return float(self.start @ self.action_values[0].max(axis=-1))

    @property
    def design_work(self) -> int:
        return self.action_values.size * len(self.start)

    @property
    def live_states(self) -> Bool[np.ndarray, "states"]:
        """All but the terminal ones, which are stored as absorbing states with no reward."""
        stays = np.einsum("hsas->hsa", self.transitions) == 1
        ended = (stays & (self.rewards == 0)).all(axis=(0, 2)) & (self.noise_variance == 0)
        return ~(ended & self.spec.has_endings)

    def occupancy(self, policy: PerAction) -> PerAction:
        return occupancy(self.transitions, self.start, policy)

    def pooled(self, visits: PerAction) -> Float[Array, "*batch stages states actions"]:
        """Visits by stage: the steps of a stationary model add up, as their counts do."""
        return visits.sum(axis=-3, keepdims=True) if len(self.rewards) == 1 else visits

    def next_values(self, policy: PerAction) -> Float[np.ndarray, "*batch horizon states"]:
        """The policy's value from step h + 1 on, for each step h. The last row is 0."""
        values = np.zeros(policy.shape[:-1])
        for h in range(policy.shape[-3] - 1, 0, -1):
            future = np.inner(values[..., h, :], stage_of(self.transitions, h))
            backed_up = stage_of(self.rewards, h) + future
            values[..., h - 1, :] = (policy[..., h, :, :] * backed_up).sum(axis=-1)
        return values


def variance(
    transitions: Float[Array, "... states"], outcomes: Float[Array, "... states"]
) -> Array:
    """The variance of an outcome that depends on the next state."""
    mean = (transitions * outcomes).sum(axis=-1, keepdims=True)
    return (transitions * (outcomes - mean) ** 2).sum(axis=-1)
