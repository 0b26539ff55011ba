"""What an oracle may know of a linear MDP."""

from jaxtyping import Float

from hybrid_jax.core.oracle import Oracle
from hybrid_jax.families.linear_mdp.lsvi_ucb import LSVIUCB
from hybrid_jax.families.tabular.spec import TabularSpec
from hybrid_jax.maths.arrays import Array


class LinearMDPSpec(TabularSpec):
    """A tabular MDP's description, and the features of each state and action."""

    features: Float[Array, "states actions d"] = None

    @property
    def pair_features(self) -> Float[Array, "states actions d"]:
        return self.features

    def default_oracle(self) -> Oracle:
        return LSVIUCB()

    def greedy_oracle(self) -> Oracle:
        return LSVIUCB(beta=0.0, bonus_cap=0.0)
