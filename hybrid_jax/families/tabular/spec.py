"""What an oracle may know of a tabular MDP."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, cast

from hybrid_jax.core.environment import Environment
from hybrid_jax.core.layouts import MAX_COUNT, Layout
from hybrid_jax.core.oracle import Oracle
from hybrid_jax.core.stored import StoredEpisodes
from hybrid_jax.core.trajectory import Trajectory
from hybrid_jax.data.log import Log
from hybrid_jax.families.tabular import episodes, stored_log
from hybrid_jax.families.tabular.fitted_q import FittedQ
from hybrid_jax.families.tabular.sizes import MDPSizes
from hybrid_jax.families.tabular.ucbvi import UCBVI
from hybrid_jax.oracles.posterior_sampling import Sampling

if TYPE_CHECKING:
    from hybrid_jax.data.episodic_log import EpisodicLog


class TabularSpec(MDPSizes):
    """An MDP with numbered states and actions.

    A policy is a table `actions[step, state]`, or one of `probabilities[step, state, action]`.

    Args:
        n_states, n_actions: How many there are.
        horizon: The most steps in an episode.
        reward_range: The least and the most that one step can earn.
        rewards: The mean rewards, if the agent knows them.
        stationary: Whether every step has the same model, so that steps pool their counts.
        has_endings: Whether an episode can end for good before its horizon.
        discount: If given, plans are discounted rather than staged, and a policy has one row.
        max_successors: If given, counts are sparse, with this many next states for each state.
        terminal: The states in which nothing more can happen, if the agent knows them.

    >>> TabularSpec(n_states=5, n_actions=2, horizon=3, stationary=True).n_stages
    1
    """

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
        return UCBVI()

    def greedy_oracle(self) -> Oracle:
        return FittedQ()

    def posterior_oracle(self, **settings: Any) -> Oracle:
        return Sampling(UCBVI(confidence=settings["confidence"]))

    def stored_episodes(self, log: Log, env: Environment) -> StoredEpisodes | None:
        return stored_log.store(cast("EpisodicLog", log), env) if log.kind == "episodic" else None

    def split_episodes(self, steps: Trajectory) -> Iterator[Trajectory]:
        return episodes.split(steps, self.horizon)

    def action_layout(self) -> tuple[str, Layout]:
        return "a table actions[step, state]", Layout(self._places, "integers")

    def trajectory_layout(self) -> dict[str, Layout]:
        kinds = {"reward": "floats", "valid": "booleans", "terminated": "booleans"}
        return {x: Layout((self.horizon,), kinds.get(x, "integers")) for x in Trajectory._fields}

    def trajectory_faults(self, played: Trajectory) -> Iterator[str]:
        return episodes.faults(self, played)
