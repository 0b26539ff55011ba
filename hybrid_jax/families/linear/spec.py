"""What an oracle may know of a linear bandit."""

from typing import TYPE_CHECKING, Any, cast

import numpy as np
from jaxtyping import Float

from hybrid_jax.core.environment import Environment
from hybrid_jax.core.layouts import Layout
from hybrid_jax.core.oracle import Oracle
from hybrid_jax.core.stored import StoredEpisodes, label_numbers, narrow
from hybrid_jax.core.trajectory import Trajectory
from hybrid_jax.data.log import Log
from hybrid_jax.families.linear.linucb import LinUCB
from hybrid_jax.families.linear.sizes import BanditSizes
from hybrid_jax.maths.arrays import Array
from hybrid_jax.oracles.posterior_sampling import Sampling

if TYPE_CHECKING:
    from hybrid_jax.data.bandit_log import BanditLog

MAX_ENTRIES = 25_000_000


class LinearSpec(BanditSizes):
    """A bandit whose mean reward is linear in known features.

    A policy is a function from `features[d, arms]` to an arm, or to probabilities of the arms.

    Args:
        n_arms: The number of arms.
        n_features: d.
        disjoint: Whether each arm has its own parameter. All then see the same context, so a
            policy is given `features[d, 1]`.
        effects: The places of features whose coefficients are random effects of one unknown size,
            such as an indicator for each arm. An oracle may ignore this.

    >>> LinearSpec(n_arms=20, n_features=3, disjoint=True).blank_context().shape
    (3, 1)
    """

    @classmethod
    def of(cls, n_arms: int, n_features: int, arm_features: Any) -> "LinearSpec":
        """For a log's contexts: a model for each arm or, if they have features, one for all."""
        if arm_features is not None:
            return cls(n_arms, arm_features.n_features, effects=arm_features.effects)
        if (size := n_arms * n_features**2) > MAX_ENTRIES:
            raise ValueError(
                f"arms × n_features² is {n_arms:,} × {n_features:,}² = {size:,}, and the limit is "
                f"{MAX_ENTRIES:,}: use fewer context columns, max_levels=, or arm_features="
            )
        return cls(n_arms, n_features, disjoint=True)

    @classmethod
    def of_log(cls, log: "BanditLog") -> "LinearSpec":
        return cls.of(len(log.arms), log.n_features, log.arm_features)

    def default_oracle(self) -> Oracle:
        return LinUCB()

    def posterior_oracle(self, **settings: Any) -> Oracle:
        return Sampling(LinUCB(**settings))

    def stored_episodes(self, log: Log, env: Environment) -> StoredEpisodes | None:
        if log.kind != "bandit":
            return None
        pulls = cast("BanditLog", log)
        features = pulls.features_for(self.n_features)
        arms = narrow(label_numbers("arm", pulls.arms, self.n_arms))[pulls.actions]
        steps = Trajectory(features, arms, log.rewards, valid=None)
        return StoredEpisodes.of(steps, np.ones(len(log), "int32"), longest=1)

    def context_like(self, episode: Trajectory) -> Float[Array, "d #arms"]:
        return self.blank_context() + episode.observation.T

    def action_layout(self) -> tuple[str, Layout]:
        return "a function from features[d, arms] to an arm", Layout((), "integers")

    def trajectory_layout(self) -> dict[str, Layout]:
        return {
            "observation": Layout((1, self.n_features), "floats"),
            "action": Layout((1,), "integers"),
            "reward": Layout((1,), "floats"),
            "valid": Layout((1,), "booleans"),
        }
