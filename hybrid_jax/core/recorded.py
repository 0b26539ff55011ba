"""Logs that already exist, and the behaviors that play them back a block at a time."""

import hashlib
import json
from collections.abc import Iterable
from typing import NoReturn

import jax
import jax.numpy as jnp
from jaxtyping import Int, PRNGKeyArray

from hybrid_jax.core.behaviors import Behavior, Boltzmann, ProbabilityTable
from hybrid_jax.core.calls import known_truth
from hybrid_jax.core.components import Component, static
from hybrid_jax.core.environment import Environment
from hybrid_jax.core.records import describe
from hybrid_jax.core.stored import StoredEpisodes
from hybrid_jax.core.trajectory import Trajectory
from hybrid_jax.core.truth import PerAction
from hybrid_jax.data.log import Log, as_log
from hybrid_jax.maths.arrays import Array
from hybrid_jax.support import checks


class Playback(Behavior):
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

    @property
    def n_steps(self) -> int:
        return len(self.log)

    def probabilities(self, action_values: PerAction) -> NoReturn:
        raise TypeError(f"behavior {self} is a log, and has no table of probabilities")

    def prepare(self, env: Environment, episodes: int) -> Behavior:
        if episodes > self.n_episodes:
            raise ValueError(
                f"n_offline is {episodes:,}, but the log has only {self.n_episodes:,} episodes"
            )
        if (stored := env.spec.stored_episodes(self.log, env)) is None:
            raise TypeError(
                f"behavior {self.log} needs {self.log.environment} as its env, not "
                f"{type(env).__name__}"
            )
        return Playback(stored)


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
