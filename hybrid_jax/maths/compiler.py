"""`jax.jit` with the options that suit a long loop of small steps on a CPU."""

import functools
import importlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from types import ModuleType
from typing import Any, Generic, ParamSpec, TypeVar

import jax
import numpy as np

from hybrid_jax.maths.arrays import Array, Tree, materialise, namespace
from hybrid_jax.maths.disk_cache import keeping_programs
from hybrid_jax.maths.memory_maps import make_room

P = ParamSpec("P")
R = TypeVar("R")

CompilerOptions = dict[str, Any]

# These reach into XLA, so `options` tries them before any program relies on them.
PASSES, LEVEL = "xla_disable_hlo_passes", "xla_backend_optimization_level"
CPU_OPTIONS: CompilerOptions = {
    PASSES: ",".join(
        [
            # It drops optimisation barriers before fusion, which then recomputes what they guard.
            "cse_barrier_expander",
            # It hands tiny loops to an emitter that aborts the process on meeting such a barrier.
            "small-while-loop-hoisting",
            # It turns a reduction of 100 numbers into windows, which do not vectorise.
            "tree_reduction_rewriter",
            # It shares each kernel among threads, which only wait: every core has its own trials.
            "cpu-parallel-task-assigner",
        ]
    ),
    # Handing a reduction this small to a library costs more than doing it in line.
    "xla_cpu_experimental_ynn_fusion_type": "LIBRARY_FUSION_TYPE_INDIVIDUAL_DOT",
    "xla_cpu_prefer_vector_width": 512,
    # Higher levels take longer, and unroll short loops into scalar code before they can vectorise.
    LEVEL: 1,
}
# They change a run's numbers, and JAX lets each thread have its own.
THREAD_SETTINGS = ("threefry_partitionable", "default_prng_impl", "disable_jit")

#: True in a program that is traced for these options, in which `materialise` is sure to hold.
keeps_barriers = jax.make_user_context(False)


@functools.cache
def options() -> CompilerOptions:
    """Those of `CPU_OPTIONS` that this version of JAX accepts and obeys."""
    # Importing it can add a setting to JAX's keys. Were that left to a trace, that program and all
    # before it would compile twice.
    with suppress(ImportError):
        importlib.import_module("jax.extend")
    if jax.default_backend() != "cpu":
        return {}
    if _obeys(CPU_OPTIONS):
        return CPU_OPTIONS
    return {name: value for name, value in CPU_OPTIONS.items() if _obeys({name: value})}


def _obeys(tried: CompilerOptions) -> bool:
    """XLA refuses an unknown option, but ignores an unknown pass, so the program is read too."""

    def probe(x: Array) -> Array:
        return jax.lax.while_loop(lambda x: x < 9, lambda x: x + x, materialise(x + x) + x)

    try:
        text = jax.jit(probe, compiler_options=tried).lower(np.float32(1)).compile().as_text() or ""
    except Exception:  # what a later version raises cannot be known
        return False
    return PASSES not in tried or ("opt-barrier" in text and "small_call" not in text)


class Program(Generic[P, R]):
    """A function under `jax.jit`, with the `options`.

    JAX takes options for a whole program alone, so inside another trace call `plain`.
    """

    def __init__(self, function: Callable[P, R], **arguments: Any) -> None:
        @functools.wraps(function)
        def traced(*args: P.args, **kwargs: P.kwargs) -> R:
            make_room()  # here, so that a call which compiles nothing pays nothing
            return function(*args, **kwargs)

        functools.update_wrapper(self, function)
        self.plain = jax.jit(traced, **arguments)
        self._tuned = functools.cache(
            lambda: jax.jit(traced, compiler_options=options(), **arguments)
        )

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        with keeps_barriers(PASSES in options()):
            return self._tuned()(*args, **kwargs)

    def lower(self, *args: P.args, **kwargs: P.kwargs) -> jax.stages.Lowered:
        """Once this is compiled, on any thread, a call with like arguments compiles nothing."""
        with keeps_barriers(PASSES in options()):
            return self._tuned().lower(*args, **kwargs)


def quick_jit(function: Callable[P, R]) -> Callable[P, R]:
    """For a program that runs for milliseconds, so that optimising it would be most of the wait."""
    return jax.jit(function, compiler_options={LEVEL: 0} if LEVEL in options() else {})


def tuned_jit(**arguments: Any) -> Callable[[Callable[P, R]], Program[P, R]]:
    """Like `jax.jit(**arguments)`. No global setting changes."""
    return lambda function: Program(function, **arguments)


def across_trials(function: Callable[..., Array], *arrays: Array) -> Array:
    """`function(*arrays)`, for one that takes batch axes and lays them out better than `vmap`.

    That has no reverse derivative, so it applies only in programs that are compiled whole.
    """
    if namespace(*arrays) is np or not keeps_barriers.value:
        return function(*arrays)
    whole = jax.custom_batching.custom_vmap(function)

    @whole.def_vmap
    def batched(size: int, is_batched: list[bool], *parts: Array) -> tuple[Array, bool]:
        pairs = zip(parts, is_batched, strict=True)
        return whole(*(x if has else jax.lax.broadcast(x, [size]) for x, has in pairs)), True

    return whole(*arrays)


def when(is_due: Array, change: Callable[..., Tree], state: Tree, *more: object) -> Tree:
    """`change(state, *more)` if it is due, in NumPy or in JAX. It must close over nothing traced.

    Under `vmap` a branch runs both of its sides every time, but a loop runs only if some trial
    needs it.
    """
    if namespace(is_due) is np:
        return change(state, *more) if is_due else state
    return _loop_once(change, is_due, state, more)


def repeat(xp: ModuleType, times: Array, step: Callable[[Array, Tree], Tree], state: Tree) -> Tree:
    """`lax.fori_loop` from 0, or a Python loop for NumPy."""
    if xp is np:
        return functools.reduce(lambda state, i: step(i, state), range(times), state)
    return jax.lax.fori_loop(0, times, step, state)


def until_settled(
    xp: ModuleType, step: Callable[[Tree], tuple[Tree, Array]], state: Tree, most: int
) -> Tree:
    """Repeat a step, which gives the next state and whether it has settled, up to `most` times."""
    if xp is np:
        for _ in range(most):
            state, is_settled = step(state)
            if is_settled:
                break
        return state

    def once(carry: tuple[Array, Array, Tree]) -> tuple[Array, Array, Tree]:
        state, is_settled = step(carry[2])
        return carry[0] + 1, is_settled, state

    return jax.lax.while_loop(lambda x: (x[0] < most) & ~x[1], once, (0, np.False_, state))[2]


@functools.partial(jax.custom_jvp, nondiff_argnums=(0,))
def _loop_once(change: Callable[..., Tree], is_due: Array, state: Tree, more: tuple) -> Tree:
    def once(carry: tuple[Array, Tree]) -> tuple[Array, Tree]:
        # XLA would lift out of the loop, and so always run, whatever needs no part of the carry.
        _, state, own = jax.lax.optimization_barrier((*carry, more))
        return ~carry[0], change(state, *own)

    return jax.lax.while_loop(lambda carry: carry[0], once, (is_due, state))[1]


@_loop_once.defjvp
def _as_branch(change: Callable[..., Tree], primals: Array, tangents: Array) -> Array:
    """A loop of unknown length has no reverse derivative."""

    def branch(state: Tree, more: tuple) -> Tree:
        return jax.lax.cond(primals[0], change, lambda state, *_: state, state, *more)

    return jax.jvp(branch, primals[1:], tangents[1:])


@contextmanager
def precision(dtype: str) -> Iterator[None]:
    """Compute in `dtype` on this thread, with no shortcuts in a GPU's matrix products."""
    with jax.enable_x64(dtype == "float64"), jax.default_matmul_precision("highest"), promotion():
        yield


@contextmanager
def promotion() -> Iterator[None]:
    """Broadcast and promote as NumPy does, even if the caller's own code may not."""
    with jax.numpy_rank_promotion("allow"), jax.numpy_dtype_promotion("standard"):
        yield


def with_callers_settings(function: Callable[P, R]) -> Callable[P, R]:
    """For another thread, which would not see a `with` block around this call."""
    names = [name for name in THREAD_SETTINGS if hasattr(jax, name)]
    values = {name: getattr(jax.config, f"jax_{name}") for name in names}

    def call(*args: P.args, **kwargs: P.kwargs) -> R:
        with keeping_programs(), ExitStack() as stack:
            for name, value in values.items():
                stack.enter_context(getattr(jax, name)(value))
            return function(*args, **kwargs)

    return call


def is_tracing(arguments: object) -> bool:
    # Under `jit`, even an operation on constants gives a tracer.
    probe = jax.device_put(0.0)
    return any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves((probe, arguments)))
