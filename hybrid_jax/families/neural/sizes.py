"""All of a `VectorSpec` that its oracles read."""

import jax.numpy as jnp
from jaxtyping import Float

from hybrid_jax.core.components import static
from hybrid_jax.core.spec import NumberedActions
from hybrid_jax.data.log import MAX_HORIZON
from hybrid_jax.maths.arrays import Array
from hybrid_jax.support import checks

LEAST_LOG_ROOM = 2**12


class VectorSizes(NumberedActions):
    n_features: int = static()
    n_actions: int = static()
    horizon: int = static()
    log_steps: int = static(default=LEAST_LOG_ROOM, kw_only=True)

    has_context = True

    def __post_init__(self) -> None:
        self._set(
            n_features=checks.integer("n_features", self.n_features, 1),
            n_actions=checks.integer("n_actions", self.n_actions, 1),
            horizon=checks.integer("horizon", self.horizon, 1, MAX_HORIZON),
            log_steps=checks.integer("log_steps", self.log_steps, 1),
        )

    def count_actions(self) -> int:
        return self.n_actions

    def blank_context(self) -> Float[Array, "d"]:
        return jnp.zeros(self.n_features)
