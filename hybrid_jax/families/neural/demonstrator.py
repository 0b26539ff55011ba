"""A behavior that acts on observations."""

from collections.abc import Callable
from typing import NoReturn

import jax
import jax.numpy as jnp
from jaxtyping import Float, Int, PRNGKeyArray

from hybrid_jax.core.behaviors import Behavior
from hybrid_jax.core.components import as_function
from hybrid_jax.core.environment import Environment
from hybrid_jax.core.trajectory import Trajectory
from hybrid_jax.core.truth import PerAction
from hybrid_jax.families.neural.environments.rollout import Observation, as_probabilities
from hybrid_jax.families.neural.environments.step import StepEnvironment
from hybrid_jax.maths import threefry
from hybrid_jax.maths.arrays import Array
from hybrid_jax.maths.choice import with_epsilon
from hybrid_jax.maths.sampling import is_distribution
from hybrid_jax.support import checks


class Demonstrator(Behavior):
    """Makes a `StepEnvironment`'s log by a policy, with any action at a fraction ε of the steps.

    Args:
        policy: A pure JAX function from an observation to an action, or to probabilities of the
            actions. By default the environment's own `expert`.
        epsilon: ε.

    >>> Demonstrator(epsilon=0.3)
    Demonstrator(epsilon=0.3)
    """

    policy: Callable[[Observation], Array] | None = None
    epsilon: float = 0.0

    def __post_init__(self) -> None:
        self._set(epsilon=checks.number("epsilon", self.epsilon, 0, 1))
        if self.policy is not None:
            self._set(policy=as_function("policy", self.policy, "an observation"))

    def probabilities(self, action_values: PerAction) -> NoReturn:
        raise TypeError(f"behavior {self} acts on observations, and has no table of probabilities")

    def collect(
        self, env: Environment, key: PRNGKeyArray, block: Int[Array, ""], episodes: int
    ) -> Trajectory:
        if not isinstance(env, StepEnvironment):
            raise TypeError(f"a Demonstrator needs a StepEnvironment, not {type(env).__name__}")
        policy, n = self.policy or env.expert, env.spec.n_actions

        def noisy(observation: Observation) -> Float[Array, "actions"]:
            own = as_probabilities(policy(observation), n)
            # Even at ε = 1, an action that does not exist is reported.
            return jnp.where(is_distribution(own), with_epsilon(own, 1 / n, self.epsilon), jnp.nan)

        draws = env.draw(threefry.fold_in(key, block), episodes)
        return jax.vmap(lambda draw: env.play(noisy, draw)[0])(draws)
