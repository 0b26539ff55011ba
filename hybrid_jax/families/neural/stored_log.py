"""A log of vector observations as trajectories of an environment."""

import numpy as np

from hybrid_jax.core.logs import Observations
from hybrid_jax.core.stored import StoredEpisodes, label_numbers, narrow
from hybrid_jax.core.trajectory import Trajectory
from hybrid_jax.families.neural.sizes import VectorSizes


def store(log: Observations, spec: VectorSizes) -> StoredEpisodes:
    if log.n_features != spec.n_features:
        raise ValueError(
            f"the log's states have {log.n_features:,} features, and the env's observations have "
            f"{spec.n_features:,}"
        )
    actions = narrow(label_numbers("action", log.action_labels, spec.n_actions))[log.actions]
    lengths = np.bincount(log.episodes)
    if (longest := int(log.steps.max()) + 1) > spec.horizon:
        raise ValueError(
            f"the log has an episode of {longest:,} steps, and the env's horizon is "
            f"{spec.horizon:,}: raise the horizon, or cut the log with "
            f"log.take(log.steps < {spec.horizon})"
        )
    steps = Trajectory(
        log.states, actions, log.rewards, None, narrow(log.steps), log.next_states, log.terminated
    )
    return StoredEpisodes.of(steps, lengths, longest)
