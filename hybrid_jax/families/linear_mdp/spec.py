"""What an oracle may know of a linear MDP."""

from jaxtyping import Float

from hybrid_jax.core.oracle import Oracle
from hybrid_jax.families.tabular.spec import TabularSpec
from hybrid_jax.maths.arrays import Array


class LinearMDPSpec(TabularSpec):
    """A tabular MDP's description, and the features of each state and action."""

    features: Float[Array, "states actions d"] = None

    def default_oracle(self) -> Oracle:
        from hybrid_jax.families.linear_mdp.lsvi import LSVIUCB

        return LSVIUCB()

    def greedy_oracle(self) -> Oracle:
        return self.default_oracle().replace(beta=0.0, bonus_cap=0.0)
