"""What an oracle may know of an environment with vector observations."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Self, cast

from jaxtyping import Float

from hybrid_jax.core.environment import Environment
from hybrid_jax.core.layouts import MAX_COUNT, Layout
from hybrid_jax.core.oracle import Oracle
from hybrid_jax.core.stored import StoredEpisodes, label_numbers, narrow
from hybrid_jax.core.trajectory import Trajectory
from hybrid_jax.data.log import Log
from hybrid_jax.families.neural.ensemble_q import EnsembleQ
from hybrid_jax.families.neural.sizes import LEAST_LOG_ROOM, VectorSizes
from hybrid_jax.families.tabular import episodes
from hybrid_jax.maths.arrays import Array

if TYPE_CHECKING:
    from hybrid_jax.data.vector_log import VectorLog

# Roughly the arithmetic that a small ensemble spends on one step, to act and to learn.
STEP_WORK = 50_000


class VectorSpec(VectorSizes):
    """Episodes in which an observation is a vector of real numbers, and actions are numbered.

    A policy is a function from an observation to an action, or to probabilities of the actions.

    Args:
        n_features: The length of an observation.
        n_actions: How many there are.
        horizon: The most steps in an episode. One that gets so far is truncated, not terminated.
        log_steps: The room that an oracle's `init` must make, if it stores the log. `run`,
            `simulate` and a learner set it themselves.

    >>> VectorSpec(n_features=3, n_actions=2, horizon=200).default_oracle()
    EnsembleQ()
    """

    @property
    def work(self) -> int:
        return self.horizon * STEP_WORK

    @property
    def episode_entries(self) -> int:
        return self.horizon * (2 * self.n_features + 5)

    @property
    def max_episodes(self) -> int:
        return MAX_COUNT // self.horizon

    @property
    def lockstep(self) -> bool:
        # Episodes differ in length, and a batch would wait for its longest.
        return False

    @property
    def outline(self) -> tuple[object, ...]:
        return VectorSpec, self.n_features, self.n_actions, self.horizon

    def default_oracle(self) -> Oracle:
        return EnsembleQ()

    def greedy_oracle(self) -> Oracle:
        """Fitted Q-iteration: one network, played greedily, with no penalty."""
        return EnsembleQ(beta=0.0, members=1, conservatism=0.0)

    def log_room(self, episodes: int, steps: int | None = None) -> int:
        """A power of two, so that logs of about one size share their compiled programs."""
        most = min(episodes * self.horizon, MAX_COUNT if steps is None else steps)
        return max(1 << (most - 1).bit_length(), LEAST_LOG_ROOM)

    def with_log_room(self, steps: int | None) -> Self:
        return self if steps is None else self.replace(log_steps=steps)

    def stored_episodes(self, log: Log, env: Environment) -> StoredEpisodes | None:
        if log.kind != "vector":
            return None
        log = cast("VectorLog", log)
        if log.n_features != self.n_features:
            raise ValueError(
                f"the log's states have {log.n_features:,} features, and the env's observations "
                f"have {self.n_features:,}"
            )
        actions = narrow(label_numbers("action", log.action_labels, self.n_actions))[log.actions]
        later = narrow(log.steps), log.next_states, log.terminated
        steps = Trajectory(log.states, actions, log.rewards, None, *later)
        return StoredEpisodes.of_log(log, steps, self.horizon)

    def split_episodes(self, steps: Trajectory) -> Iterator[Trajectory]:
        return episodes.padded(steps, steps.stage, self.horizon)

    def context_like(self, episode: Trajectory) -> Float[Array, "d"]:
        return episode.observation[0]

    def action_layout(self) -> tuple[str, Layout]:
        return "a function from an observation to an action", Layout((), "integers")

    def trajectory_layout(self) -> dict[str, Layout]:
        kinds = {"action": "integers", "stage": "integers", "reward": "floats"}
        layout = {x: Layout((self.horizon,), kinds.get(x, "booleans")) for x in Trajectory._fields}
        vectors = Layout((self.horizon, self.n_features), "floats")
        return layout | {"observation": vectors, "next_observation": vectors}
