"""`jax.jit` with the options that suit a long loop of small steps on a CPU."""

import functools
from collections.abc import Callable
from typing import Any

import jax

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


def tuned_jit(**arguments: Any) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Like `jax.jit(**arguments)`, for top-level programs. No global setting changes."""

    def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
        # Built on the first call, because asking for the backend starts it.
        @functools.cache
        def jitted() -> Callable[..., Any]:
            suits = jax.default_backend() == "cpu" and jax.__version_info__[:2] <= NEWEST_TRIED
            return jax.jit(function, compiler_options=CPU_OPTIONS if suits else None, **arguments)

        return functools.wraps(function)(lambda *args, **kwargs: jitted()(*args, **kwargs))

    return decorate
