"""What makes steps in an MDP into episodes. All of it is NumPy."""

from collections.abc import Iterator

import numpy as np
from jaxtyping import Int

from hybrid_jax.core.trajectory import Trajectory
from hybrid_jax.families.tabular.sizes import MDPSizes
from hybrid_jax.maths.arrays import chunks

ROUNDING = 1e-4  # of a reward, as a fraction of the largest


def places(steps: Trajectory, horizon: int) -> Int[np.ndarray, " steps"]:
    """Each step's place in its run of steps that follow on from each other, below the horizon.

    >>> yes, states = np.ones(3, bool), np.array([0, 1, 5])
    >>> places(Trajectory(states, 0 * states, np.ones(3), yes, None, states + 1, ~yes), horizon=3)
    array([0, 1, 0])
    """
    rows = np.arange(len(steps.action))
    follows = ~steps.terminated[:-1] & (steps.next_observation[:-1] == steps.observation[1:])
    if steps.stage is not None:
        follows &= steps.stage[1:] == steps.stage[:-1] + 1
    return (rows - np.maximum.accumulate(rows * np.append(True, ~follows))) % horizon


def split(steps: Trajectory, horizon: int) -> Iterator[Trajectory]:
    """Those runs, each padded to the horizon."""
    return padded(steps, places(steps, horizon), horizon)


def padded(
    steps: Trajectory, stages: Int[np.ndarray, " steps"], horizon: int
) -> Iterator[Trajectory]:
    """The episodes that begin at each stage 0, over [episodes, steps]."""
    edges = np.append(np.flatnonzero(stages == 0), len(steps.action))
    for part in chunks(len(edges) - 1, horizon):
        own, end = edges[:-1][part, None] + np.arange(horizon), edges[1:][part, None]
        yield steps.take(np.minimum(own, end - 1))._replace(valid=own < end)


def faults(spec: MDPSizes, episodes: Trajectory) -> Iterator[str]:
    """The ways in which episodes, over [episodes, steps], break the spec."""
    valid, goes_on = episodes.valid, episodes.valid[:, 1:]
    states, actions = np.stack([episodes.observation, episodes.next_observation]), episodes.action
    if min(states.min(), actions.min()) < 0 or (
        states.max() >= spec.n_states or actions.max() >= spec.n_actions
    ):
        yield (
            f"must keep states below {spec.n_states} and actions below {spec.n_actions}, and "
            "neither negative, in padding too"
        )
    if (episodes.stage != np.arange(spec.horizon)).any():
        yield "must number its stages 0, 1, 2, …"
    if (episodes.next_observation[:, :-1] != episodes.observation[:, 1:])[goes_on].any():
        yield "gives a next_observation that is not the next step's observation"
    if episodes.terminated[:, :-1][goes_on].any():
        yield "goes on after a step that terminated: mark the later steps as not valid"
    if not spec.has_endings and episodes.terminated[valid].any():
        yield (
            "marks a step as terminated, which needs has_endings=True in the spec. "
            "A time limit is not a termination"
        )
    (low, high), rewards = map(float, spec.reward_range), episodes.reward[valid]
    tolerance = ROUNDING * max(abs(low), abs(high))
    if rewards.min() < low - tolerance or rewards.max() > high + tolerance:
        yield (
            f"gives rewards from {rewards.min():g} to {rewards.max():g}, outside the spec's "
            f"reward_range of ({low:g}, {high:g})"
        )
