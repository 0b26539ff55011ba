"""An episodic log as trajectories of a tabular environment."""

from typing import TYPE_CHECKING

import numpy as np
from jaxtyping import Float

from hybrid_jax.core.calls import known_truth
from hybrid_jax.core.environment import Environment
from hybrid_jax.core.stored import StoredEpisodes, label_numbers, narrow
from hybrid_jax.core.trajectory import Trajectory
from hybrid_jax.families.tabular.known import KnownMDP

if TYPE_CHECKING:
    from hybrid_jax.data.episodic_log import EpisodicLog

TransitionTable = Float[np.ndarray, "stages states actions states"]


def store(log: "EpisodicLog", env: Environment) -> StoredEpisodes:
    spec = env.spec
    # A model may have one state more than its log, for all terminations to lead to.
    states = label_numbers("state", log.state_labels, spec.n_states, spare=spec.has_endings)
    actions = label_numbers("action", log.action_labels, spec.n_actions)
    if log.terminated.any() and not spec.has_endings:
        raise ValueError(
            "the log has terminated episodes, and the env has no terminations: give the env its "
            "terminal states, or leave terminated False where an episode only ran out of time"
        )
    steps = Trajectory(
        observation=narrow(states)[log.states],
        action=narrow(actions)[log.actions],
        reward=narrow(log.rewards),
        valid=None,
        stage=narrow(log.steps),
        next_observation=narrow(states)[log.next_states],
        terminated=log.terminated,
    )
    stored = StoredEpisodes.of_log(log, steps, spec.horizon)
    if isinstance(truth := known_truth(env), KnownMDP):
        if (tuple(states), tuple(actions)) != (log.state_labels, log.action_labels):
            _check_order(log, steps, truth.transitions)
        if spec.has_endings:
            _check_terminations(log, steps, truth.transitions, spec.horizon)
    return stored


def _check_terminations(
    log: "EpisodicLog", steps: Trajectory, model: TransitionTable, horizon: int
) -> None:
    """Refuse the two usual errors alone, since the environment may have changed since the log."""
    final = (np.einsum("hsas->hsa", model) == 1).all(axis=(0, 2))
    stops_early = np.append(np.diff(log.episodes) > 0, True) & (log.steps < horizon - 1)
    if not log.terminated.any() and (ended := stops_early & final[steps.next_observation]).any():
        state = log.state_labels[log.next_states[ended.argmax()]]
        raise ValueError(
            f"an episode of the log stops in state {state!r}, where the env ends, but none is "
            "marked as terminated: give the log its terminated column"
        )
    can_end = (model[-1] @ final > 0)[steps.observation, steps.action]
    if (timed_out := log.terminated & (log.steps == horizon - 1) & ~can_end).any():
        state = log.state_labels[log.states[timed_out.argmax()]]
        raise ValueError(
            f"the log marks an episode as terminated after {horizon:,} steps, by a transition "
            f"from state {state!r} that cannot end it. A time limit is not a termination: leave "
            "terminated False"
        )


def _check_order(log: "EpisodicLog", steps: Trajectory, model: TransitionTable) -> None:
    """Numbering labels by their places is a guess, which an impossible transition proves wrong."""
    stage = steps.stage if len(model) > 1 else 0
    probability = model[stage, steps.observation, steps.action, steps.next_observation]
    for row in np.flatnonzero((probability == 0) & ~log.terminated)[:1]:
        state, following = (log.state_labels[each[row]] for each in (log.states, log.next_states))
        raise ValueError(
            f"the log moves from state {state!r} to {following!r} by the action "
            f"{log.action_labels[log.actions[row]]!r}, which the env cannot do if its states and "
            "actions are the log's labels in sorted order: map the labels to the env's numbers"
        )
