"""A real log, replayed in place of a simulated one."""

import hashlib
import json
from typing import Any

import numpy as np
from jaxtyping import Float, Int

from hybrid_jax.core.components import describe, static
from hybrid_jax.core.protocols import Behavior, Environment, Trajectory
from hybrid_jax.core.replay import Replay, StoredEpisodes, narrow
from hybrid_jax.core.spec import LinearSpec, TabularSpec
from hybrid_jax.data.labels import Label
from hybrid_jax.data.log import BanditLog, EpisodicLog
from hybrid_jax.data.tables.names import listing
from hybrid_jax.maths.arrays import Array

Transitions = Float[np.ndarray, "stages states actions states"]


class Recorded(Behavior):
    """Gives every trial the first `n_offline` episodes of a log. `run` wraps logs in it.

    Attributes:
        digest: Worked out from the log's data, so that a result's settings tell logs apart.

    >>> Recorded(BanditLog.from_arrays([[0.5], [2.0]], [0, 1], [1.0, 0.0]))
    Recorded(2 episodes)
    """

    log: BanditLog | EpisodicLog = static()
    digest: str = static(default="", kw_only=True)

    def __post_init__(self) -> None:
        if not isinstance(self.log, BanditLog | EpisodicLog):
            raise TypeError(
                f"log must be a BanditLog or EpisodicLog, not {type(self.log).__name__}"
            )
        if len(self.log) == 0:
            raise ValueError("the log is empty")
        contents = json.dumps(describe(vars(self.log)))
        self._set(digest=hashlib.sha256(contents.encode()).hexdigest())

    def __repr__(self) -> str:
        return f"Recorded({self.n_episodes:,} episodes)"

    @property
    def n_episodes(self) -> int:
        return len(self.log) if isinstance(self.log, BanditLog) else self.log.n_episodes

    def probabilities(self, action_values: Float[Array, "*places actions"]) -> Any:
        raise TypeError(f"behavior {self} is a log, and has no table of probabilities")

    def prepare(self, env: Environment, episodes: int) -> Behavior:
        if episodes > self.n_episodes:
            raise ValueError(
                f"n_offline is {episodes:,}, but the log has only {self.n_episodes:,} episodes"
            )
        if isinstance(self.log, BanditLog) and isinstance(env.spec, LinearSpec):
            return Replay(_pulls(self.log, env.spec))
        if isinstance(self.log, EpisodicLog) and isinstance(env.spec, TabularSpec):
            return Replay(_transitions(self.log, env))
        needed = "a linear bandit" if isinstance(self.log, BanditLog) else "a tabular MDP"
        raise TypeError(f"behavior {self.log} needs {needed} as its env, not {type(env).__name__}")


def _pulls(log: BanditLog, spec: LinearSpec) -> StoredEpisodes:
    if log.encoding.n_features == spec.n_features:
        features = log.features()
    elif log.numbers.shape[1] == spec.n_features and not log.encoding.categories:
        features = log.numbers
    else:
        raise ValueError(
            f"the env has {spec.n_features} features, but the log's {len(log.encoding.columns)} "
            f"context columns make {log.encoding.n_features}: {listing(log.encoding.names)}"
        )
    arms = _numbers("arm", log.arms, spec.n_arms)
    steps = Trajectory(features, narrow(arms)[log.actions], log.rewards, valid=None)
    return StoredEpisodes.of(steps, np.ones(len(log), "int32"), longest=1)


def _transitions(log: EpisodicLog, env: Environment) -> StoredEpisodes:
    spec = env.spec
    # A model may have one state more than its log, for all endings to lead to.
    states = _numbers("state", log.state_labels, spec.n_states, spare=spec.has_endings)
    actions = _numbers("action", log.action_labels, spec.n_actions)
    if (longest := int(log.steps.max()) + 1) > spec.horizon:
        raise ValueError(
            f"the log has an episode of {longest:,} steps, and the env's horizon is "
            f"{spec.horizon:,}: raise the horizon, or cut the log with "
            f"log.take(log.steps < {spec.horizon})"
        )
    if log.terminated.any() and not spec.has_endings:
        raise ValueError(
            "the log has terminated episodes, and the env has no endings: give the env its "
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
    if type(env).truth is not Environment.truth:
        transitions = env.truth().transitions  # type: ignore[union-attr]
        if (tuple(states), tuple(actions)) != (log.state_labels, log.action_labels):
            _check_order(log, steps, transitions)
        if spec.has_endings:
            _check_endings(log, steps, transitions, spec.horizon)
    return StoredEpisodes.of(steps, np.bincount(log.episodes), longest)


def _numbers(
    kind: str, labels: tuple[Label, ...], count: int, spare: bool = False
) -> Int[np.ndarray, "labels"]:
    """The env's number for each label: the label itself, or else its place in a full list."""
    strangers = [label for label in labels if isinstance(label, str) or not 0 <= label < count]
    if not strangers:
        return np.array(labels, "int32")
    if count - spare <= len(labels) <= count:
        return np.arange(len(labels), dtype="int32")
    raise ValueError(
        f"the log has the {kind} {strangers[0]!r} among its {len(labels):,}, but the env's {kind}s "
        f"are the numbers 0 to {count - 1}: map the labels to those numbers"
    )


def _check_endings(log: EpisodicLog, steps: Trajectory, moves: Transitions, horizon: int) -> None:
    """Refuse the two usual slips, and no more: a log may come from a world that has changed."""
    final = (np.einsum("hsas->hsa", moves) == 1).all(axis=(0, 2))
    stops_early = np.append(np.diff(log.episodes) > 0, True) & (log.steps < horizon - 1)
    if not log.terminated.any() and (ended := stops_early & final[steps.next_observation]).any():
        state = log.state_labels[log.next_states[ended.argmax()]]
        raise ValueError(
            f"an episode of the log stops in state {state!r}, where the env ends, but none is "
            "marked as terminated: give the log its terminated column"
        )
    can_end = (moves[-1] @ final > 0)[steps.observation, steps.action]
    if (timed_out := log.terminated & (log.steps == horizon - 1) & ~can_end).any():
        state = log.state_labels[log.states[timed_out.argmax()]]
        raise ValueError(
            f"the log marks an episode as terminated after {horizon:,} steps, by a move from state "
            f"{state!r} that cannot end it. A time limit is not an ending: leave terminated False"
        )


def _check_order(log: EpisodicLog, steps: Trajectory, moves: Transitions) -> None:
    """Numbering labels by their places is a guess, which an impossible move proves wrong."""
    stage = steps.stage if len(moves) > 1 else 0
    chance = moves[stage, steps.observation, steps.action, steps.next_observation]
    for row in np.flatnonzero((chance == 0) & ~log.terminated)[:1]:
        state, following = (log.state_labels[each[row]] for each in (log.states, log.next_states))
        raise ValueError(
            f"the log moves from state {state!r} to {following!r} by the action "
            f"{log.action_labels[log.actions[row]]!r}, which the env cannot do if its states and "
            "actions are the log's labels in sorted order: map the labels to the env's numbers"
        )
