"""What an oracle may know of a linear bandit."""

from collections.abc import Callable
from typing import Any, cast

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float, Int, PRNGKeyArray

from hybrid_jax.core.components import static
from hybrid_jax.core.environment import Environment
from hybrid_jax.core.logs import Decisions, Log
from hybrid_jax.core.oracle import Oracle
from hybrid_jax.core.policies import Context, Greedy, Policy
from hybrid_jax.core.recorded import StoredEpisodes, label_numbers, narrow
from hybrid_jax.core.spec import Layout, Spec
from hybrid_jax.core.trajectory import Trajectory
from hybrid_jax.maths.arrays import Array
from hybrid_jax.maths.sampling import choose


class LinearSpec(Spec):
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

    n_arms: int = static()
    n_features: int = static()
    disjoint: bool = static(default=False)
    effects: tuple[int, ...] = static(default=())

    @classmethod
    def of(cls, n_arms: int, n_features: int, arm_features: Any) -> "LinearSpec":
        """For a log's contexts: a model for each arm or, if they have features, one for all."""
        if arm_features is None:
            return cls(n_arms, n_features, disjoint=True)
        return cls(n_arms, arm_features.n_features, effects=arm_features.effects)

    @property
    def n_models(self) -> int:
        """How many parameter vectors there are."""
        return self.n_arms if self.disjoint else 1

    @property
    def work(self) -> int:
        return self.n_arms * self.n_features**2

    def default_oracle(self) -> Oracle:
        from hybrid_jax.families.linear.linucb import LinUCB

        return LinUCB()

    def posterior_oracle(self, **settings: Any) -> Oracle:
        from hybrid_jax.families.linear.thompson import Thompson

        return Thompson(**settings)

    def greedy_policy(self, scores: Callable[[Context], Array]) -> Greedy:
        return Greedy(scores)

    def stochastic_policy(self, chances: Callable[[Context], Array]) -> Policy:
        return chances

    def apply_policy(self, policy: Policy, context: Context) -> Array:
        return policy(context) if callable(policy) else None

    def is_stochastic(self, policy: Policy) -> bool:
        if isinstance(policy, Greedy) or not callable(policy):
            return False
        return getattr(jax.eval_shape(lambda: policy(self.blank_context())), "ndim", 0) == 1

    def sample_policy(self, policy: Policy, key: PRNGKeyArray) -> Policy:
        return lambda features: choose(policy(features), key)

    def stored_episodes(self, log: Log, env: Environment) -> StoredEpisodes | None:
        if log.kind != "bandit":
            return None
        pulls = cast(Decisions, log)
        features = pulls.features_for(self.n_features)
        arms = narrow(label_numbers("arm", pulls.arms, self.n_arms))[pulls.actions]
        steps = Trajectory(features, arms, log.rewards, valid=None)
        return StoredEpisodes.of(steps, np.ones(len(log), "int32"), longest=1)

    def count_actions(self) -> int:
        return self.n_arms

    def blank_context(self) -> Float[Array, "d #arms"]:
        return jnp.zeros((self.n_features, 1 if self.disjoint else self.n_arms))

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


def as_columns(features: Float[Array, "*rows d #arms"]) -> Float[Array, "d n"]:
    """Contexts side by side, as the ridge fit reads them."""
    if features.ndim == 2 or features.shape[:-2] == (1,):
        return features if features.ndim == 2 else features[0]
    return features.mT.reshape(-1, features.shape[-2]).T


def of_pulls(values: Float[Array, "models n"], arms: Int[Array, "n"]) -> Float[Array, "n"]:
    """Each step's own value, of those for the columns `steps.observation.T`."""
    return values[arms % len(values), np.arange(len(arms))]


def by_arm(
    values: Float[Array, "models n"], features: Float[Array, "*rows d #arms"]
) -> Float[Array, "*rows arms"]:
    """Values for `as_columns(features)`, with a row for each context."""
    return values.T.reshape(*features.shape[:-2], -1)
