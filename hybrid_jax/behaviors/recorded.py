"""A real log, replayed in place of a simulated one."""

import hashlib
import json
from typing import Any

import numpy as np
from jaxtyping import Float, Int

from hybrid_jax.behaviors.stored import Replay, StoredEpisodes, narrow
from hybrid_jax.components import describe, static
from hybrid_jax.logs.labels import Label
from hybrid_jax.logs.log import BanditLog, EpisodicLog
from hybrid_jax.maths.arrays import Array
from hybrid_jax.protocols import Behavior, Environment, Trajectory
from hybrid_jax.specs import LinearSpec, TabularSpec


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
                f"n_offline must be at most the log's {self.n_episodes:,} episodes, not {episodes:,}"
            )
        if isinstance(self.log, BanditLog) and isinstance(env.spec, LinearSpec):
            return Replay(_pulls(self.log, env.spec))
        if isinstance(self.log, EpisodicLog) and isinstance(env.spec, TabularSpec):
            return Replay(_transitions(self.log, env.spec))
        needed = "a linear bandit" if isinstance(self.log, BanditLog) else "a tabular MDP"
        raise TypeError(f"behavior {self.log} needs {needed} as its env, not {type(env).__name__}")


def _pulls(log: BanditLog, spec: LinearSpec) -> StoredEpisodes:
    if log.encoding.n_features != spec.n_features:
        note = ", counting its intercept" if log.encoding.intercept else ""
        raise ValueError(
            f"the log has {log.encoding.n_features} features{note}, and the env has "
            f"{spec.n_features}. BanditLog.from_arrays takes features as they are"
        )
    if len(log.arms) == spec.n_arms:
        arms = log.actions
    else:
        advice = f"It has {len(log.arms)} arms: or else declare all {spec.n_arms} with arms="
        arms = _numbers("arm", log.arms, spec.n_arms, advice)[log.actions]
    steps = Trajectory(log.features(), narrow(arms), log.rewards, valid=None)
    return StoredEpisodes(steps, np.arange(1, len(log) + 1, dtype="int32"), longest=1)


def _transitions(log: EpisodicLog, spec: TabularSpec) -> StoredEpisodes:
    advice = "Map the labels to those numbers"
    states = _numbers("state", log.state_labels, spec.n_states, advice)
    actions = _numbers("action", log.action_labels, spec.n_actions, advice)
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
    return StoredEpisodes(steps, np.bincount(log.episodes).cumsum(dtype="int32"), longest)


def _numbers(
    kind: str, labels: tuple[Label, ...], count: int, advice: str
) -> Int[np.ndarray, "labels"]:
    """The labels as the env's numbers. Their places in the log will not do: it may miss some."""
    for label in labels:
        if not isinstance(label, int) or not 0 <= label < count:
            raise ValueError(
                f"the log has the {kind} {label!r}, but the env's {kind}s are the numbers 0 to "
                f"{count - 1}. {advice}"
            )
    return np.array(labels, "int32")
