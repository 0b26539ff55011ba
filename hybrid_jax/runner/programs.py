"""The loop, vmapped over a batch of trials and compiled.

Every random number comes from (seed, trial, stream, block). A trial therefore does not depend on
the others, and all cells of a sweep meet the same draws, which makes their comparisons paired.
"""

import enum
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray, UInt32

from hybrid_jax.core import algorithm as loop
from hybrid_jax.core.protocols import Behavior, Environment, Oracle, Rule, State
from hybrid_jax.maths.compiler import tuned_jit
from hybrid_jax.maths.linalg import calls_lapack

GENERATOR = "threefry2x32"
HAS_NAN = "the oracle's state holds a NaN: look for NaN or overflow in the rewards and features"

Faults = dict[str, Bool[Array, "*trials"]]


class Stream(enum.IntEnum):
    WORLD = 0
    LOG = 1
    ONLINE = 2
    ORACLE = 3


class Trials(NamedTuple):
    """A batch of trials, as the keys of their streams."""

    streams: UInt32[np.ndarray, "*trials streams 2"]

    @classmethod
    def of(cls, seed: int, numbers: Any) -> "Trials":
        root = np.array(divmod(seed, 2**32), "uint32")
        return cls(np.asarray(_stream_keys(root, np.asarray(numbers, "uint32"))))

    def key(self, stream: Stream) -> PRNGKeyArray:
        """One trial's key for a stream."""
        return jax.random.wrap_key_data(self.streams[stream], impl=GENERATOR)

    def each(self, function: Any, *batched: Any) -> Any:
        """`function(trial, *arguments)` for every trial."""
        # Under `jit`, the function is traced once for both the look at it and its use.
        one, first = jax.jit(function), jax.tree.map(lambda part: part[0], (self, *batched))
        # Even a batch of one would turn a trial's slices into gathers, and its branches into masks.
        if len(self.streams) == 1:
            return jax.tree.map(lambda part: part[None], one(*first))
        if jax.default_backend() == "cpu" and calls_lapack(one.trace(*first).jaxpr.jaxpr):
            return lax.map(lambda own: one(*own), (self, *batched))
        return jax.vmap(one)(self, *batched)


# Each use of the generator is slow to compile, so these are made once for all the programs.
@jax.jit
@partial(jax.vmap, in_axes=(None, 0))
def _stream_keys(root: UInt32[Array, "2"], trial: UInt32[Array, ""]) -> UInt32[Array, "streams 2"]:
    key = jax.random.fold_in(jax.random.wrap_key_data(root, impl=GENERATOR), trial)
    return jax.random.key_data(jax.random.split(key, len(Stream)))


@contextmanager
def precision(dtype: str) -> Iterator[None]:
    """Compute in `dtype` on this thread, with no shortcuts in a GPU's matrix products."""
    with jax.enable_x64(dtype == "float64"), jax.default_matmul_precision("highest"):
        yield


# Were its arguments pruned, the state would belong to no device, and its readers compile twice.
@partial(jax.jit, keep_unused=True)
def start(env: Environment, oracle: Oracle, trials: Trials) -> State:
    def one(trial: Trials) -> State:
        state = oracle.init(env.instance(trial.key(Stream.WORLD)).spec)
        # A weakly typed leaf would change type in the first block, and compile everything twice.
        return jax.tree.map(lambda part: jnp.array(part, jnp.result_type(part)), state)

    return trials.each(one)


@tuned_jit(static_argnames="size", donate_argnames="state")
def log_block(
    env: Environment,
    log_env: Environment,
    oracle: Oracle,
    behavior: Behavior,
    trials: Trials,
    state: State,
    block: Int[np.ndarray, ""],
    n_offline: Int[np.ndarray, ""],
    size: int,
) -> tuple[State, Faults]:
    """Absorb a block of the log, as far as episode `n_offline`."""

    def one(trial: Trials, state: State) -> tuple[State, Faults]:
        world = trial.key(Stream.WORLD)
        log = behavior.collect(log_env.instance(world), trial.key(Stream.LOG), block, size)
        wanted = jnp.arange(size) < n_offline - block * size
        log = log._replace(valid=log.valid & wanted[:, None])
        state = loop.learn_from_log(env.instance(world), oracle, state, log)
        return state, _faults(env.instance(world), oracle, state)

    return trials.each(one, state)


@tuned_jit(static_argnames="metrics")
def measure(
    env: Environment, oracle: Oracle, trials: Trials, state: State, metrics: tuple[loop.Metric, ...]
) -> Float[Array, "trials measures"]:
    def one(trial: Trials, state: State) -> Array:
        return loop.measure(env.instance(trial.key(Stream.WORLD)), oracle, metrics, state)

    return trials.each(one, state)


@tuned_jit(static_argnames=("rule", "metrics"), donate_argnames="state")
def online_block(
    env: Environment,
    oracle: Oracle,
    trials: Trials,
    state: State,
    block: Int[np.ndarray, ""],
    is_checkpoint: Bool[Array, "episodes"],
    rule: Rule,
    metrics: tuple[loop.Metric, ...],
) -> tuple[
    State, Float[Array, "trials episodes"], Float[Array, "trials episodes measures"], Faults
]:
    """Play a block of online episodes."""
    size = len(is_checkpoint)

    def one(trial: Trials, state: State) -> tuple[State, Array, Array, Faults]:
        world = env.instance(trial.key(Stream.WORLD))
        draws = world.draw(jax.random.fold_in(trial.key(Stream.ONLINE), block), size)
        keys = jax.random.split(jax.random.fold_in(trial.key(Stream.ORACLE), block), size)
        played = loop.play_block(world, oracle, rule, metrics, state, draws, keys, is_checkpoint)
        return *played, _faults(world, oracle, played[0])

    return trials.each(one, state)


def _faults(env: Environment, oracle: Oracle, state: State) -> Faults:
    floats = [part for part in jax.tree.leaves(state) if jnp.issubdtype(part.dtype, jnp.floating)]
    has_nan = jnp.array([jnp.isnan(part).any() for part in floats], bool).any()
    return {**oracle.faults(env.spec, state), HAS_NAN: has_nan}
