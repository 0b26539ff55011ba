"""A trial's blocks, vmapped over a batch of trials and compiled."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Bool, Float, Int, UInt32

from hybrid_jax.core.behaviors import Behavior
from hybrid_jax.core.edition import Edition, edition
from hybrid_jax.core.environment import Environment
from hybrid_jax.core.layouts import HEAVY_WORK
from hybrid_jax.core.oracle import Faults, Oracle
from hybrid_jax.core.policies import Rule
from hybrid_jax.core.spec import StateT
from hybrid_jax.core.trial import Index, Played, Records, Streams, Trial, dry_run, environment_at
from hybrid_jax.maths import threefry
from hybrid_jax.maths.arrays import IN_RANGE, Array, Tree, lookup
from hybrid_jax.maths.compiler import tuned_jit
from hybrid_jax.maths.linalg import calls_lapack

#: From (env, oracle, state) to an array.
Metric = Callable[..., Array]


class Batch(NamedTuple):
    """Some trials, as the keys of their streams. Those that are not wanted only fill it up."""

    keys: UInt32[np.ndarray, "trials streams 2"]
    is_wanted: Bool[np.ndarray, "trials"]
    code: Edition = Edition()

    @classmethod
    def of(
        cls, seed: int, numbers: Int[np.ndarray, "trials"], n_trials: float = np.inf, env: int = 0
    ) -> Self:
        """Each later environment has a root of its own, from a number that no trial has."""
        root, numbers = np.array(divmod(seed, 2**32), "uint32"), np.asarray(numbers, "uint32")
        if env:
            root = threefry.offspring(root, np.array([2**32 - env], "uint32"))[0]
        if threefry.is_in_force():
            trials = threefry.offspring(root, numbers)
            keys = threefry.offspring(trials, range(len(Streams._fields)))
        else:
            keys = np.asarray(_stream_keys(root, numbers))
        return cls(keys, numbers < n_trials)

    def each(self, function: Callable[..., Tree], *batched: object) -> Tree:
        """`function(streams, *arguments)` for every trial."""

        # Under `jit`, the function is traced once for both the look at it and its use.
        @jax.jit
        def one(keys: UInt32[Array, "streams 2"], *arguments: object) -> Tree:
            streams = (jax.random.wrap_key_data(key, impl=threefry.NAME) for key in keys)
            return function(Streams(*streams), *arguments)

        first = jax.tree.map(lambda part: part[0], (self.keys, *batched))
        # Even a batch of one would turn a trial's slices into gathers, and its branches into masks.
        if len(self.keys) == 1:
            return jax.tree.map(lambda part: part[None], one(*first))
        if jax.default_backend() == "cpu" and calls_lapack(one.trace(*first)):
            blank = jax.tree.map(jnp.zeros_like, one.eval_shape(*first))
            rows = (self.is_wanted, self.keys, *batched)
            return lax.map(lambda row: lax.cond(row[0], one, lambda *_: blank, *row[1:]), rows)
        return jax.vmap(one)(self.keys, *batched)


def edition_of(parts: tuple, rule: Rule, metrics: tuple[Metric, ...]) -> Edition:
    """That of (env, log_env, oracle, behavior) and the metrics."""

    def use(parts: tuple, metrics: tuple[Metric, ...]) -> object:
        trial, found = dry_run(rule, *parts)
        return found, [
            metric(environment_at(trial.env, 1), trial.oracle, found[0]) for metric in metrics
        ]

    return edition(use, parts, tuple(map(jax.tree_util.Partial, metrics)))


class Stops(NamedTuple):
    """Where a block pauses, in episodes from its start: at each checkpoint, and then at its end.

    Attributes:
        places: One more than the block has checkpoints, padded to the block's size plus 2.
    """

    places: Int[Array, "size+2"]
    n_checkpoints: Int[Array, ""]

    @classmethod
    def of(cls, checkpoints: Int[np.ndarray, "n"], end: int, size: int) -> Self:
        places = np.full(size + 2, end, "int32")
        places[: len(checkpoints)] = checkpoints
        return cls(places, np.int32(len(checkpoints)))


@jax.jit
@partial(jax.vmap, in_axes=(None, 0))
def _stream_keys(root: UInt32[Array, "2"], trial: UInt32[Array, ""]) -> UInt32[Array, "streams 2"]:
    key = jax.random.fold_in(jax.random.wrap_key_data(root, impl=threefry.NAME), trial)
    return jax.random.key_data(jnp.stack(Streams.of(key)))


# Were its arguments pruned, the state would belong to no device, and its readers compile twice.
@tuned_jit(keep_unused=True, static_argnames="log_room")
def init(
    env: Environment, oracle: Oracle[Array, StateT], batch: Batch, log_room: int | None = None
) -> StateT:
    return batch.each(lambda streams: Trial(env, oracle, streams).init(log_room))


@tuned_jit(donate_argnames="state")
def start(env: Environment, oracle: Oracle, batch: Batch, state: StateT) -> tuple[StateT, Faults]:
    def one(streams: Streams, state: StateT) -> tuple[StateT, Faults]:
        trial = Trial(env, oracle, streams)
        return (state := trial.start(state)), trial.faults(state, 0)

    return batch.each(one, state)


@tuned_jit(static_argnames="size", donate_argnames="state")
def log_block(
    env: Environment,
    log_env: Environment,
    oracle: Oracle,
    behavior: Behavior,
    batch: Batch,
    state: StateT,
    block: Index,
    n_offline: Index,
    size: int,
) -> StateT:
    """Absorb a block of the log, as far as episode `n_offline`."""

    def one(streams: Streams, state: StateT) -> StateT:
        trial = Trial(env, oracle, streams)
        return trial.learn_block(state, log_env, behavior, block, size, n_offline)

    return batch.each(one, state)


# It follows a block of either kind. Apart from those it compiles once, and beside them.
@tuned_jit(donate_argnames="state")
def refresh(
    env: Environment, oracle: Oracle, batch: Batch, state: StateT, played: Index
) -> tuple[StateT, Faults]:
    def one(streams: Streams, state: StateT) -> tuple[StateT, Faults]:
        trial = Trial(env, oracle, streams)
        return (state := trial.refresh(state, played)), trial.faults(state, played)

    return batch.each(one, state)


@tuned_jit(static_argnames="metrics")
def measure_offline(
    env: Environment, oracle: Oracle, batch: Batch, state: object, metrics: tuple[Metric, ...]
) -> Float[Array, "trials measures"]:
    def one(streams: Streams, state: object) -> Float[Array, "measures"]:
        return _measure(Trial(env, oracle, streams), metrics, state, 0, None)

    return batch.each(one, state)


@tuned_jit(static_argnames=("rule", "metrics"), donate_argnames="state")
def online_block(
    env: Environment,
    oracle: Oracle,
    batch: Batch,
    state: StateT,
    block: Index,
    stops: Stops,
    rule: Rule,
    metrics: tuple[Metric, ...],
) -> tuple[StateT, Records, Float[Array, "trials size+1 measures"]]:
    """Play a block of online episodes. Give their records, and the measures at checkpoints."""
    size = len(stops.places) - 2
    # In a batch, every trial would wait for the one whose shortcut fails.
    takes_shortcut = len(batch.keys) == 1 and oracle.step_work(env.spec) >= HEAVY_WORK

    def one(streams: Streams, state: StateT) -> tuple[StateT, Records, Array]:
        trial = Trial(env, oracle, streams, rule, takes_shortcut)
        episodes, first = trial.draw_block(block, size), trial.unplayed(state, size)
        measure = jax.jit(partial(_measure, trial, metrics))
        blank = jnp.zeros(measure.eval_shape(state, episodes.first, first.notes).shape)

        def to_next_stop(stop: Index, carry: tuple[Played, Array, Index]) -> tuple:
            (played, measures, start), end = carry, lookup(stops.places, stop)
            played = trial.play(played, episodes, start, end)
            is_due, count = stop < stops.n_checkpoints, episodes.first + end
            measured = lax.cond(
                is_due, lambda: measure(played.state, count, played.notes), lambda: blank
            )
            return played, measures.at[stop].set(measured, **IN_RANGE), end

        carry = first, jnp.zeros((size + 1, len(blank))), jnp.int32(0)
        played, measures, _ = lax.fori_loop(0, stops.n_checkpoints + 1, to_next_stop, carry)
        return played.state, played.records, measures

    return batch.each(one, state)


def _measure(
    trial: Trial[StateT], metrics: tuple[Metric, ...], state: StateT, played: Index, notes: object
) -> Float[Array, "measures"]:
    """Those of the pessimistic policy, and then the entries of each metric."""
    own = map(trial.measure(state, played, notes).__getitem__, trial.env.result_names.of_policy)
    more = (metric(environment_at(trial.env, played), trial.oracle, state) for metric in metrics)
    parts = [jnp.asarray(part, float).ravel() for part in (*own, *more)]
    return jnp.concatenate(parts)
