"""A behavior written out as probabilities."""

from jaxtyping import Float

from hybrid_jax.core import checks
from hybrid_jax.core.components import static
from hybrid_jax.core.protocols import Behavior
from hybrid_jax.maths.arrays import Array, namespace


class ProbabilityTable(Behavior):
    """ρ as a table: [contexts, arms] for a bandit, [H, S, A] for an MDP.

    Leading axes may be left out, so [A] is the same everywhere and [S, A] at every step. `run`
    takes a bare array too; wrap it to give it a `name` in results and plots.
    """

    table: Float[Array, "*places actions"]
    name: str | None = static(default=None)

    def __post_init__(self) -> None:
        self._set(table=checks.probabilities("behavior", self.table))

    def __repr__(self) -> str:
        return super().__repr__() if self.name is None else str(self.name)

    def prepare(self, env: object, episodes: int) -> Behavior:
        # Names are for results. Left in, each would compile a program of its own.
        return self._with(name=None)

    def probabilities(
        self, action_values: Float[Array, "*places actions"]
    ) -> Float[Array, "*places actions"]:
        shape = action_values.shape
        if self.table.shape != shape[-self.table.ndim :]:
            raise ValueError(
                f"behavior must have shape {list(shape)} for this env, or its last axes, "
                f"not {list(self.table.shape)}"
            )
        return namespace(action_values, self.table).broadcast_to(self.table, shape)
