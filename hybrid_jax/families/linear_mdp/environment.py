"""The linear MDP with finitely many states."""

import dataclasses
from typing import Any, Self

from jaxtyping import Float, PRNGKeyArray

from hybrid_jax.core.behaviors import Behavior
from hybrid_jax.core.components import derived
from hybrid_jax.core.environment import Environment
from hybrid_jax.core.policies import Policy
from hybrid_jax.core.trajectory import Trajectory
from hybrid_jax.core.truth import PerAction
from hybrid_jax.families.linear_mdp.coverage import LinearMDPTruth
from hybrid_jax.families.linear_mdp.spec import LinearMDPSpec
from hybrid_jax.families.recipes import Seed, flat_dirichlet, random_source
from hybrid_jax.families.tabular.environments.mdp import TabularDraw, TabularMDP
from hybrid_jax.maths.arrays import Array, namespace
from hybrid_jax.support import checks


class LinearMDP(Environment[LinearMDPSpec, TabularDraw]):
    """An MDP with P(s′ | h, s, a) = φ(s, a)ᵀμₕ(s′) and the mean reward φ(s, a)ᵀθₕ.

    The agent knows φ, and learns the rest. Tabular oracles fit it too, and ignore φ.

    Args:
        features: φ, as [S, A, d].
        measures: μ, as [H, d, S]. Entries may be negative, so long as each φᵀμ is a distribution.
        theta: θ, as [H, d].
        start: The distribution of the first state. Uniform by default.
        noise: Observed rewards are their means plus noise uniform on ±`noise`.

    Attributes:
        tabular: The same environment, written out as a `TabularMDP`.

    >>> LinearMDP([[[1, 0], [0, 1]]], measures=[[[1], [1]]], theta=[[0.2, 0.7]]).optimal_value
    0.7
    """

    features: Float[Array, "states actions d"]
    measures: Float[Array, "horizon d states"]
    theta: Float[Array, "horizon d"]
    start: Float[Array, "states"] = None
    _: dataclasses.KW_ONLY
    noise: float = 0.0

    tabular: TabularMDP = derived()

    def __post_init__(self) -> None:
        features = checks.array("features", self.features, S=None, A=None, d=None)
        n_states, n_actions, d = features.shape
        measures = checks.array("measures", self.measures, H=None, d=d, S=n_states)
        theta = checks.array("theta", self.theta, H=len(measures), d=d)
        checks.shape(H=len(measures), S=n_states, A=n_actions, next_S=n_states)
        xp = namespace(features, measures, theta)
        product = xp.einsum("sad,hdt->hsat", features, measures)
        # Terms of both signs can round a probability of 0 to just below it.
        product = xp.where(product > -checks.SUM_TOLERANCE, product.clip(0), product)
        tabular = TabularMDP(
            checks.probabilities("(features @ measures)", product),
            xp.einsum("sad,hd->hsa", features, theta),
            self.start,
            known_rewards=False,
            noise=self.noise,
        )
        start = None if self.start is None else tabular.start
        self._set(features=features, measures=measures, theta=theta, tabular=tabular)
        self._set(start=start, noise=tabular.noise)

    @classmethod
    def random(
        cls,
        horizon: int,
        n_states: int,
        n_actions: int,
        n_features: int,
        *,
        seed: Seed = 0,
        **options: Any,
    ) -> Self:
        """Flat Dirichlet features and measures, and θ uniform on [0, 1]. Each pair then mixes d
        hidden ones.

        `seed` is a number, or a JAX key, which may be traced. `options` are the constructor's.
        """
        pairs = checks.shape(n_states=n_states, n_actions=n_actions, n_features=n_features)
        steps = checks.shape(horizon=horizon, n_features=n_features, n_states=n_states)
        random = random_source(seed)
        features, measures = flat_dirichlet(random, pairs), flat_dirichlet(random, steps)
        return cls(features, measures, random.random_sample(steps[:2]), **options)

    @property
    def optimal_value(self) -> float:
        """V*, averaged over the first state."""
        return self.tabular.optimal_value

    @property
    def spec(self) -> LinearMDPSpec:
        return LinearMDPSpec(**self.tabular.spec._arguments(), features=self.features)

    def draw(self, key: PRNGKeyArray, episodes: int) -> TabularDraw:
        return self.tabular.draw(key, episodes)

    def play(self, policy: Policy, draw: TabularDraw) -> tuple[Trajectory, Float[Array, ""]]:
        return self.tabular.play(policy, draw)

    def play_stochastic(
        self, policy: PerAction, draw: TabularDraw, key: PRNGKeyArray
    ) -> tuple[Trajectory, Float[Array, ""]]:
        return self.tabular.play_stochastic(policy, draw, key)

    def follow(self, behavior: Behavior, draw: TabularDraw, key: PRNGKeyArray) -> Trajectory:
        return self.tabular.follow(behavior, draw, key)

    def gap(self, policy: Policy) -> Float[Array, ""]:
        return self.tabular.gap(policy)

    def stochastic_gap(self, policy: PerAction) -> Float[Array, ""]:
        return self.tabular.stochastic_gap(policy)

    def truth(self) -> LinearMDPTruth:
        return LinearMDPTruth(**self.tabular.truth()._arguments(), features=self.features)
