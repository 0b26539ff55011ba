"""`jax.jit` with the options that suit a long loop of small steps on a CPU."""

import functools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, ParamSpec, TypeVar

import jax

P = ParamSpec("P")
R = TypeVar("R")

# The options reach into XLA, so a newer JAX than they were tried on runs without them.
NEWEST_TRIED = (0, 12)
CPU_OPTIONS = {
    "xla_disable_hlo_passes": ",".join(
        [
            # It drops optimisation barriers before fusion, which then recomputes what they guard.
            "cse_barrier_expander",
            # It hands tiny loops to an emitter that aborts the process on meeting such a barrier.
            "small-while-loop-hoisting",
            # It turns a reduction of 100 numbers into windows, which do not vectorise.
            "tree_reduction_rewriter",
        ]
    ),
    # Handing a reduction this small to a library costs more than doing it in line.
    "xla_cpu_experimental_ynn_fusion_type": "LIBRARY_FUSION_TYPE_INDIVIDUAL_DOT",
    "xla_cpu_prefer_vector_width": 512,
    # Higher levels take longer, and unroll short loops into scalar code before they can vectorise.
    "xla_backend_optimization_level": 1,
}


#: True in a program that is traced for these options, in which `materialise` is sure to hold.
keeps_barriers = jax.make_user_context(False)


def tuned_jit(
    *, may_nest: bool = False, **arguments: Any
) -> Callable[[Callable[P, R]], Callable[P, R]]:
    """Like `jax.jit(**arguments)`. No global setting changes.

    JAX takes options for a whole program alone, so a function that `may_nest` inside another
    trace gets a plain `jit` there.
    """

    def decorate(function: Callable[P, R]) -> Callable[P, R]:
        plain = jax.jit(function, **arguments)
        tuned = jax.jit(function, compiler_options=CPU_OPTIONS, **arguments)

        @functools.wraps(function)
        def call(*args: P.args, **kwargs: P.kwargs) -> R:
            if not _suits() or (may_nest and _is_tracing((args, kwargs))):
                return plain(*args, **kwargs)
            with keeps_barriers(True):
                return tuned(*args, **kwargs)

        return call

    return decorate


@contextmanager
def precision(dtype: str) -> Iterator[None]:
    """Compute in `dtype` on this thread, with no shortcuts in a GPU's matrix products."""
    with jax.enable_x64(dtype == "float64"), jax.default_matmul_precision("highest"):
        yield


@functools.cache
def _suits() -> bool:
    return jax.default_backend() == "cpu" and jax.__version_info__[:2] <= NEWEST_TRIED


def _is_tracing(arguments: object) -> bool:
    # Under `jit`, even an operation on constants gives a tracer.
    probe = jax.device_put(0.0)
    return any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves((probe, arguments)))
