"""The linear bandit with a parameter for each arm."""

from typing import Self

from jaxtyping import Float, Int

from hybrid_jax.families.linear.environments.bandits import TableBandit, unit_vectors
from hybrid_jax.families.linear.spec import LinearSpec
from hybrid_jax.families.recipes import Seed, random_source
from hybrid_jax.maths.arrays import Array, lookup
from hybrid_jax.support import checks


class DisjointBandit(TableBandit):
    """Arm a in context x has the mean reward `contexts[x] @ arm_parameters[a]`, plus noise.

    Args:
        contexts: [contexts, d]. They are drawn evenly.
        arm_parameters: [arms, d].
        noise: The noise is uniform on ±`noise`.

    >>> DisjointBandit([[1.0], [2.0]], arm_parameters=[[0.5], [-1.0]]).means
    array([[ 0.5, -1. ],
           [ 1. , -2. ]])
    """

    contexts: Float[Array, "contexts d"]
    arm_parameters: Float[Array, "arms d"]
    noise: float = 1.0

    def __post_init__(self) -> None:
        contexts = checks.array("contexts", self.contexts, contexts=None, d=None)
        arms = checks.array("arm_parameters", self.arm_parameters, arms=None, d=contexts.shape[1])
        checks.shape(contexts=len(contexts), arms=len(arms))
        self._tabulate(contexts[:, :, None], contexts @ arms.T, self.noise)
        self._set(contexts=contexts, arm_parameters=arms, noise=self.noise_width)

    @classmethod
    def random(
        cls, n_contexts: int, n_arms: int, n_features: int, *, seed: Seed = 0, noise: float = 1.0
    ) -> Self:
        """Contexts and parameters that are random unit vectors. `seed` may be a JAX key."""
        random = random_source(seed)
        contexts = random.normal(size=checks.shape(n_contexts=n_contexts, n_features=n_features))
        arms = random.normal(size=checks.shape(n_arms=n_arms, n_features=n_features))
        return cls(unit_vectors(contexts), unit_vectors(arms), noise)

    @property
    def spec(self) -> LinearSpec:
        n_arms, n_features = self.arm_parameters.shape
        return LinearSpec(n_arms, n_features, disjoint=True)

    def pulled(self, context: Int[Array, ""], arm: Int[Array, ""]) -> Float[Array, "d"]:
        return lookup(self.contexts, context)
