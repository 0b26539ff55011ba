"""The sizes of a contextual bandit, and how its contexts are laid out for a model."""

import jax.numpy as jnp
from jaxtyping import Float

from hybrid_jax.core.components import static
from hybrid_jax.core.layouts import HEAVY_WORK
from hybrid_jax.core.spec import NumberedActions
from hybrid_jax.maths.arrays import Array
from hybrid_jax.maths.products import Columns

#: Contexts as policies read them. A disjoint bandit has one column for all arms.
Contexts = Float[Array, "*rows d #arms"]

Values = Float[Array, "models n"]


class BanditSizes(NumberedActions):
    """All of a `LinearSpec` that its oracles read."""

    n_arms: int = static()
    n_features: int = static()
    disjoint: bool = static(default=False)
    effects: tuple[int, ...] = static(default=())

    has_context = True

    @property
    def n_models(self) -> int:
        """How many parameter vectors there are."""
        return self.n_arms if self.disjoint else 1

    @property
    def work(self) -> int:
        return self.n_arms * self.n_features**2

    @property
    def block_episodes(self) -> float:
        """A refit costs as much as dozens of a wide model's episodes, which run in no batch."""
        return super().block_episodes * (100 if self.work >= HEAVY_WORK else 1)

    def count_actions(self) -> int:
        return self.n_arms

    def blank_context(self) -> Float[Array, "d #arms"]:
        return jnp.zeros((self.n_features, 1 if self.disjoint else self.n_arms))


def as_columns(features: Contexts) -> Columns:
    """Contexts side by side, as the ridge fit reads them."""
    if features.ndim == 2 or features.shape[:-2] == (1,):
        return features if features.ndim == 2 else features[0]
    return features.mT.reshape(-1, features.shape[-2]).T


def by_arm(values: Values, features: Contexts) -> Float[Array, "*rows arms"]:
    """Values for `as_columns(features)`, with a row for each context."""
    return values.T.reshape(*features.shape[:-2], -1)
