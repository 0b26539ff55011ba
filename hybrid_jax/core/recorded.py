"""Logs that already exist, and the behaviors that play them back a block at a time."""

import hashlib
import json
from collections.abc import Iterable
from typing import NoReturn, Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Int, PRNGKeyArray

from hybrid_jax.core import checks
from hybrid_jax.core.behaviors import Behavior, Boltzmann, ProbabilityTable
from hybrid_jax.core.components import Component, static
from hybrid_jax.core.environment import Environment, known_truth
from hybrid_jax.core.logs import Label, Log, as_log
from hybrid_jax.core.records import describe
from hybrid_jax.core.trajectory import Trajectory
from hybrid_jax.core.truth import PerAction
from hybrid_jax.maths.arrays import Array


class StoredEpisodes(Component):
    """Episodes end to end, with no padding, and whole numbers in the narrowest type that fits.

    Attributes:
        edges: Episode i holds the steps from `edges[i]` up to `edges[i + 1]`.
        longest: The steps that `take` pads an episode to.
    """

    steps: Trajectory
    edges: Int[Array, "episodes+1"]
    longest: int = static()

    @classmethod
    def of(cls, steps: Trajectory, lengths: Int[np.ndarray, "episodes"], longest: int) -> Self:
        return cls(steps, np.append(0, lengths).cumsum(dtype="int32"), longest)

    def take(self, numbers: Int[Array, "episodes"]) -> Trajectory:
        """These episodes, over [episodes, steps]. A number past the last episode is all padding."""
        first, end = (jnp.take(self.edges, numbers + shift, mode="clip") for shift in (0, 1))
        rows = first[:, None] + jnp.arange(self.longest)
        steps = jax.tree.map(lambda part: jnp.take(part, rows, axis=0, mode="clip"), self.steps)
        return jax.tree.map(_widen, steps)._replace(
            reward=steps.reward.astype(float), valid=rows < end[:, None]
        )


class Replay(Behavior):
    """A log read from stored episodes. All the trials of a batch read the one copy."""

    episodes: StoredEpisodes

    def order(self, key: PRNGKeyArray, places: Int[Array, "episodes"]) -> Int[Array, "episodes"]:
        """The stored episodes at these places of a trial's log. A trial has one key throughout."""
        return places

    def collect(
        self, env: Environment, key: PRNGKeyArray, block: Int[Array, ""], episodes: int
    ) -> Trajectory:
        return self.episodes.take(self.order(key, block * episodes + jnp.arange(episodes)))

    def probabilities(self, action_values: PerAction) -> NoReturn:
        raise TypeError("behavior is a set of stored episodes, and has no table of probabilities")


class Recorded(Behavior):
    """Gives every trial the first `n_offline` episodes of a real log.

    Attributes:
        digest: Worked out from the log's data, so that a result's settings tell logs apart.
    """

    log: Log = static()
    digest: str = static(default="", kw_only=True)

    def __post_init__(self) -> None:
        if len(as_log(self.log)) == 0:
            raise ValueError("the log is empty")
        contents = json.dumps(describe(self.log.contents()))
        self._set(digest=hashlib.sha256(contents.encode()).hexdigest())

    def __repr__(self) -> str:
        return f"Recorded({self.n_episodes:,} episodes)"

    @property
    def n_episodes(self) -> int:
        return self.log.n_episodes

    def probabilities(self, action_values: PerAction) -> NoReturn:
        raise TypeError(f"behavior {self} is a log, and has no table of probabilities")

    def prepare(self, env: Environment, episodes: int) -> Behavior:
        if episodes > self.n_episodes:
            raise ValueError(
                f"n_offline is {episodes:,}, but the log has only {self.n_episodes:,} episodes"
            )
        if (stored := env.spec.stored_episodes(self.log, env)) is None:
            raise TypeError(
                f"behavior {self.log} needs {self.log.world} as its env, not {type(env).__name__}"
            )
        return Replay(stored)


def as_behavior(behavior: object) -> Behavior:
    """A behavior from itself, a table of probabilities, a real log, or None for uniform."""
    if behavior is None:
        return Boltzmann(0.0)
    if isinstance(behavior, Behavior):
        return behavior
    if callable(behavior) or isinstance(behavior, Component):
        kind = checks.kind_of(behavior)
        raise TypeError(f"behavior must be a Behavior such as Boltzmann(0), not {kind}")
    return Recorded(behavior) if isinstance(behavior, Log) else ProbabilityTable(behavior)


def default_log_size(behaviors: Iterable[Behavior], wants_log: bool) -> int:
    """All of the shortest real log. A behavior that makes its own needs to be told a size."""
    size = min((each.n_episodes for each in behaviors if each.n_episodes), default=0)
    if wants_log and not size:
        raise ValueError(
            "behavior and log_env make a log, but n_offline does not say how many episodes it "
            "has: pass one, such as n_offline=1000"
        )
    return size


def prepare(behavior: Behavior, env: Environment, episodes: int) -> Behavior:
    """The behavior that a trial collects from, once it is known to suit `env`."""
    prepared = behavior.prepare(env, episodes)
    # Tracing finds a table of the wrong shape now, rather than in a worker.
    _collect_one.eval_shape(prepared, env)
    is_sound = type(prepared) in (Boltzmann, ProbabilityTable)
    if not is_sound and type(prepared).collect is Behavior.collect and (truth := known_truth(env)):
        # Compiled code would draw an action even from NaN.
        table = prepared.probabilities(jnp.asarray(truth.action_values))
        checks.probabilities(f"behavior {type(behavior).__name__}'s probabilities", table)
    return prepared


@jax.jit
def _collect_one(behavior: Behavior, env: Environment) -> Trajectory:
    key = jax.random.key(0)
    return behavior.collect(env.instance(key), key, jnp.int32(0), 1)


def label_numbers(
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


def narrow(values: np.ndarray) -> np.ndarray:
    """The same values in fewer bytes, if they are small whole numbers."""
    for dtype in (np.int8, np.int16) if values.dtype != bool else ():
        limits = np.iinfo(dtype)
        if limits.min <= values.min() and values.max() <= limits.max:
            small = values.astype(dtype)
            return small if (small == values).all() else values
    return values


def _widen(part: Array) -> Array:
    return part.astype("int32") if jnp.issubdtype(part.dtype, jnp.integer) else part
