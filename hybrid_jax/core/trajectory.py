"""Steps of experience."""

from typing import NamedTuple, Self

import jax.numpy as jnp
import numpy as np
from jaxtyping import Bool, Float, Int, Shaped

from hybrid_jax.maths.arrays import Array


class Trajectory(NamedTuple):
    """Steps of experience: one episode, or a stretch of a log with its episodes end to end.

    Attributes:
        observation: The state, or the features of the arm that was pulled.
        action: The number of the action, or arm.
        reward: The reward of the step.
        valid: False for padding, such as the steps after a termination.
        stage: The step's place in its episode. Bandits leave out this and the next two.
        next_observation: The state that followed.
        terminated: Whether the step ended the episode for good. A time limit does not.

    >>> Trajectory.pull(jnp.ones(3), arm=2, reward=0.5).observation.shape
    (1, 3)
    """

    observation: Shaped[Array, "steps ..."]
    action: Int[Array, "steps"]
    reward: Float[Array, "steps"]
    valid: Bool[Array, "steps"]
    stage: Int[Array, "steps"] = None
    next_observation: Shaped[Array, "steps ..."] = None
    terminated: Bool[Array, "steps"] = None

    @classmethod
    def pull(cls, features: Float[Array, "d"], arm: Int[Array, ""], reward: Array) -> Self:
        """The one step of a bandit episode."""
        return cls(*(jnp.asarray(part)[None] for part in (features, arm, reward, True)))

    @classmethod
    def pulls(cls, features: Float[Array, "n d"], arms: Int[Array, "n"], rewards: Array) -> Self:
        """Rows of a bandit's log, in NumPy."""
        return cls(features, arms, rewards, np.ones(len(arms), bool))

    def take(self, index: object) -> Self:
        """The same index into every field."""
        return type(self)(*(None if part is None else part[index] for part in self))
