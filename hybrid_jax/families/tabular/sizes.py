"""All of a `TabularSpec` that its oracles read."""

from collections.abc import Callable

from jaxtyping import Bool, Float, Int

from hybrid_jax.core.components import static
from hybrid_jax.core.policies import Context
from hybrid_jax.core.spec import NumberedActions
from hybrid_jax.maths.arrays import Array, Scalar
from hybrid_jax.maths.choice import best


class MDPSizes(NumberedActions):
    n_states: int = static()
    n_actions: int = static()
    horizon: int = static()
    reward_range: tuple[Scalar, Scalar] = (0.0, 1.0)
    rewards: Float[Array, "stages states actions"] | None = None
    stationary: bool = static(default=False)
    has_endings: bool = static(default=False)
    discount: float | None = static(default=None)
    max_successors: int | None = static(default=None)
    terminal: Bool[Array, "states"] | None = None

    has_context = False

    @property
    def n_stages(self) -> int:
        """How many steps have a model of their own."""
        return 1 if self.stationary else self.horizon

    @property
    def has_origin(self) -> bool:
        """Whether a reward of 0 is special, as it is where an episode can stop paying."""
        return self.has_endings or self.terminal is not None

    @property
    def pair_features(self) -> Float[Array, "states actions d"] | None:
        """φ(s, a), if the model is linear in some."""
        return None

    def greedy_policy(self, scores: Callable[[Context], Array]) -> Int[Array, "steps states"]:
        return best(scores(None).mT, axis=-2)[1]  # with the states along vectors, as in planning

    def count_actions(self) -> int:
        return self.n_actions

    @property
    def _places(self) -> tuple[int, ...]:
        return self.horizon if self.discount is None else 1, self.n_states
