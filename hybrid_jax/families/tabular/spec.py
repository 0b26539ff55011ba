"""What an oracle may know of a tabular MDP."""

from collections.abc import Callable, Iterator
from typing import Any, cast

from jaxtyping import Bool, Float, Int, PRNGKeyArray

from hybrid_jax.core.components import static
from hybrid_jax.core.environment import Environment
from hybrid_jax.core.logs import Log, Transitions
from hybrid_jax.core.oracle import Oracle
from hybrid_jax.core.policies import Context, Policy
from hybrid_jax.core.recorded import StoredEpisodes
from hybrid_jax.core.spec import MAX_COUNT, Layout, Spec
from hybrid_jax.core.trajectory import Trajectory
from hybrid_jax.families.tabular import episodes, stored_log
from hybrid_jax.maths.arrays import Array, Scalar, namespace
from hybrid_jax.maths.choice import best
from hybrid_jax.maths.sampling import choose


class TabularSpec(Spec):
    """An MDP with numbered states and actions.

    A policy is a table `actions[step, state]`, or one of `probabilities[step, state, action]`.

    Args:
        n_states, n_actions: How many there are.
        horizon: The most steps in an episode.
        reward_range: The least and the most that one step can pay.
        rewards: The mean rewards, if the agent knows them.
        stationary: Whether every step has the same model, so that steps pool their counts.
        has_endings: Whether an episode can end for good before its horizon.
        discount: If given, plans are discounted rather than staged, and a policy has one row.
        max_successors: If given, counts are sparse, with this many next states for each state.
        terminal: The states in which nothing more can happen, if the agent knows them.

    >>> TabularSpec(n_states=5, n_actions=2, horizon=3, stationary=True).n_stages
    1
    """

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

    @property
    def n_stages(self) -> int:
        """How many steps have a model of their own."""
        return 1 if self.stationary else self.horizon

    @property
    def has_origin(self) -> bool:
        """Whether a reward of 0 is special, as it is where an episode can stop paying."""
        return self.has_endings or self.terminal is not None

    @property
    def work(self) -> int:
        sweeps = self.horizon if self.discount is None else 10
        return sweeps * self.n_states * self.n_actions * (self.max_successors or self.n_states)

    @property
    def max_episodes(self) -> int:
        return MAX_COUNT // (self.horizon if self.stationary else 1)

    @property
    def lockstep(self) -> bool:
        # A batched value iteration would sweep until its slowest trial had settled.
        return self.discount is None

    @property
    def outline(self) -> tuple[object, ...]:
        return TabularSpec, self.n_states, self.n_actions, self.horizon

    def default_oracle(self) -> Oracle:
        from hybrid_jax.families.tabular.ucbvi import UCBVI

        return UCBVI()

    def greedy_oracle(self) -> Oracle:
        from hybrid_jax.families.tabular.fitted_q import FittedQ

        return FittedQ()

    def posterior_oracle(self, **settings: Any) -> Oracle:
        from hybrid_jax.families.tabular.psrl import PSRL

        return PSRL(confidence=settings["confidence"])

    def greedy_policy(self, scores: Callable[[Context], Array]) -> Int[Array, "steps states"]:
        return best(scores(None))[1]

    def stochastic_policy(self, chances: Callable[[Context], Array]) -> Array:
        shape = (*self.action_layout()[1].shape, self.n_actions)
        return namespace(table := chances(None)).broadcast_to(table, shape)

    def is_stochastic(self, policy: Policy) -> bool:
        return getattr(policy, "ndim", 0) == 3

    def sample_policy(self, policy: Policy, key: PRNGKeyArray) -> Int[Array, "steps states"]:
        return choose(policy, key)

    def stored_episodes(self, log: Log, env: Environment) -> StoredEpisodes | None:
        return stored_log.store(cast(Transitions, log), env) if log.kind == "episodic" else None

    def split_episodes(self, steps: Trajectory) -> Iterator[Trajectory]:
        return episodes.split(steps, self.horizon)

    def count_actions(self) -> int:
        return self.n_actions

    def action_layout(self) -> tuple[str, Layout]:
        shape = (self.horizon if self.discount is None else 1, self.n_states)
        return "a table actions[step, state]", Layout(shape, "integers")

    def trajectory_layout(self) -> dict[str, Layout]:
        kinds = {"reward": "floats", "valid": "booleans", "terminated": "booleans"}
        return {x: Layout((self.horizon,), kinds.get(x, "integers")) for x in Trajectory._fields}

    def trajectory_faults(self, played: Trajectory) -> Iterator[str]:
        return episodes.faults(self, played)
