"""The methods that a new one is measured against, for bandits and MDPs alike."""

from typing import Any, cast

import jax.numpy as jnp
from jaxtyping import Int, PRNGKeyArray

from hybrid_jax.core.agent import Agent
from hybrid_jax.core.components import is_built_in
from hybrid_jax.core.layouts import MAX_COUNT
from hybrid_jax.core.oracle import Oracle, checked_bounds
from hybrid_jax.core.policies import Context, Policy, Rule
from hybrid_jax.core.spec import Spec
from hybrid_jax.core.trajectory import Trajectory
from hybrid_jax.core.wrappers import Default, Wrapper, WrapperState
from hybrid_jax.maths.arrays import Array
from hybrid_jax.maths.choice import best, with_epsilon
from hybrid_jax.maths.compiler import when
from hybrid_jax.support import checks


class Uniform(Oracle[Spec, tuple[()]]):
    """Learns nothing, and takes every action with the same probability, in its final policy too.

    >>> import hybrid_jax as hj
    >>> env = hj.LinearBandit([[[0.0], [1.0]]], theta=[1.0])
    >>> hj.run(env, Uniform(), n_online=0, trials=1)["gap"].item()
    0.5
    """

    @property
    def is_scale_free(self) -> bool:
        return True

    def init(self, spec: Spec) -> tuple[()]:
        return ()

    def absorb(self, spec: Spec, state: tuple[()], steps: Trajectory) -> tuple[()]:
        return state

    def policy(self, spec: Spec, state: tuple[()], rule: Rule) -> Policy:
        n = spec.count_actions() or 1
        return spec.stochastic_policy(lambda _: jnp.full(n, 1 / n))


class EpsilonGreedy(Wrapper[Spec]):
    """Takes the action with the best estimate V̂, and at a fraction ε of steps any action.

    Args:
        inner: Gives the estimates, and the final policy. Its bonus plays no part in exploring.
        epsilon: ε.

    >>> import hybrid_jax as hj
    >>> learner = hj.Learner(["a", "b"], 1, EpsilonGreedy(hj.LinUCB(beta=1), 0.2), seed=0)
    >>> learner.update([[1.0]], ["b"], [1.0])
    >>> learner.act([[1.0]], return_probability=True)[1].round(3)
    array([0.9])
    """

    epsilon: float = 0.1

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set(epsilon=checks.number("epsilon", self.epsilon, 0, 1))

    def explore(self, spec: Spec, state: Any, rule: Rule, key: PRNGKeyArray) -> tuple[Policy, Any]:
        return _nearly_greedy(self.inner, spec, state, self.epsilon), state


class ExploreThenCommit(Wrapper[Spec]):
    """Acts uniformly at first. Then it stops learning, and keeps to the best estimates V̂.

    Args:
        inner: Gives the estimates, and the final policy.
        episodes: How many online episodes it explores for.

    >>> import hybrid_jax as hj
    >>> env = hj.LinearBandit([[[0.0], [1.0]]], theta=[1.0], noise=0)
    >>> regret = hj.run(env, ExploreThenCommit(hj.LinUCB(beta=1), 20), trials=2)["regret"]
    >>> bool((regret.sel(episode=1000) == regret.sel(episode=20)).all())
    True
    """

    episodes: int = 100

    def __post_init__(self) -> None:
        super().__post_init__()
        if not checks.is_traced(self.episodes):
            self._set(episodes=checks.integer("episodes", self.episodes, 0, MAX_COUNT))

    def init_own(self, spec: Spec) -> Int[Array, ""]:
        return jnp.int32(0)

    def explore(self, spec: Spec, state: Any, rule: Rule, key: PRNGKeyArray) -> tuple[Policy, Any]:
        return _nearly_greedy(self.inner, spec, state.inner, 1 * (state.own < self.episodes)), state

    def update(self, spec: Spec, state: Any, trajectory: Trajectory) -> Any:
        def learn(inner: object, own: Array, oracle: Any, spec: Spec, steps: Trajectory) -> object:
            inner = oracle.inner.update(spec, inner, steps)
            # Left to the end of a block, the refresh could change the policy after the commitment.
            return when(own + 1 == oracle.episodes, _refreshed, inner, oracle.inner, spec)

        is_exploring = state.own < self.episodes
        inner = when(is_exploring, learn, state.inner, state.own, self, spec, trajectory)
        return WrapperState(inner, state.own + is_exploring)


class OfflineOnly(Wrapper[Spec]):
    """Plays the log's pessimistic policy, and learns nothing online.

    Args:
        inner: Learns from the log.

    >>> import hybrid_jax as hj
    >>> env = hj.LinearBandit([[[0.5], [1.0]]], theta=[1.0])
    >>> result = hj.run(env, OfflineOnly(hj.LinUCB(beta=0)), n_online=100, trials=1)
    >>> result["regret"].sel(episode=100).item()
    50.0
    """

    def explore(self, spec: Spec, state: Any, rule: Rule, key: PRNGKeyArray) -> tuple[Policy, Any]:
        return self.inner.policy(spec, state, "pessimism"), state

    def update(self, spec: Spec, state: Any, trajectory: Trajectory) -> Any:
        return state


class HybridQ(Default[Spec]):
    """Hybrid Q-iteration (Song et al., 2023): greedy in a least-squares fit to all data.

    It has no bonus, since it counts on the log to cover a good policy. In a table, an untried
    action is taken to lead nowhere.

    >>> import hybrid_jax as hj
    >>> HybridQ().target(hj.LinearBandit.paper().spec)
    LinUCB(beta=0, bonus_cap=0)
    """

    @property
    def is_scale_free(self) -> bool:
        return False

    def target(self, spec: Spec) -> Oracle:
        return cast(Oracle, spec.greedy_oracle())

    def numpy_agent(self, spec: Spec) -> Agent | None:
        return self.target(spec).numpy_agent(spec) if is_built_in(self) else None


def _refreshed(state: object, oracle: Oracle, spec: Spec) -> object:
    return oracle.refresh(spec, state)


def _nearly_greedy(oracle: Oracle, spec: Spec, state: object, epsilon: Array) -> Policy:
    def probabilities(context: Context) -> Array:
        estimates = checked_bounds(oracle, spec, state, context).estimate
        n = estimates.shape[-1]
        return with_epsilon(best(estimates)[1][..., None] == jnp.arange(n), 1 / n, epsilon)

    return spec.stochastic_policy(probabilities)
