"""A method under test, and the two things asked of every one: that it is pure, and batches."""

import dataclasses
import re
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from hybrid_jax.core.components import Component
from hybrid_jax.core.records import to_numpy
from hybrid_jax.maths.arrays import Array

KINDS = {"integers": jnp.integer, "floats": jnp.floating, "booleans": jnp.bool_}
TRACING_ADVICE = (
    "Use jax.numpy on arrays, jnp.where in place of `if`, and hj.static() for fields that are sizes"
)


@dataclasses.dataclass(frozen=True)
class Method:
    """Every message names it."""

    owner: Component
    name: str

    def fault(self, problem: str) -> ValueError:
        return ValueError(f"{type(self.owner).__name__}.{self.name} {problem}")

    def require(self, holds: Array, problem: str) -> None:
        if not np.all(holds):
            raise self.fault(problem)

    def require_array(self, what: str, value: Array, shape: tuple[int, ...], kind: str) -> None:
        is_array = hasattr(value, "dtype")
        if not (is_array and value.shape == shape and jnp.issubdtype(value.dtype, KINDS[kind])):
            found = layout_of(value) if is_array else type(value).__name__
            raise self.fault(f"must give {what} as {kind} of shape {list(shape)}, not {found}")

    def trace(self, function: Callable[..., object], *arguments: object) -> Any:
        """The shapes of `function(*arguments)`, once it is known to be pure and to batch."""
        (first, shapes), (second, _) = (self._trace(function, arguments, "jit") for _ in range(2))
        self.require(
            _text(first) == _text(second) and all(map(_same_bits, first.consts, second.consts)),
            "is not pure: two calls on the same arguments differ. Take random numbers from the "
            "key or the draw, not from NumPy, and keep whatever changes in the oracle's state",
        )
        self._trace(jax.vmap(function, axis_size=2), jax.tree.map(_pair_like, arguments), "vmap")
        return shapes

    def _trace(self, function: Callable[..., object], arguments: tuple, transform: str) -> Any:
        try:
            # JAX remembers the functions that it has traced, so each trace needs a new one.
            return jax.make_jaxpr(lambda *given: function(*given), return_shape=True)(*arguments)
        except Exception as error:
            cause = f"{type(error).__name__}: {str(error).partition(chr(10))[0]}"
            advice = f". {TRACING_ADVICE}" if "trace" in str(error).lower() else ""
            raise self.fault(f"fails under {transform}{advice}. ({cause})") from error


def _pair_like(part: Array) -> jax.ShapeDtypeStruct:
    return jax.ShapeDtypeStruct((2, *np.shape(part)), jax.typeof(part).dtype)


def _text(program: object) -> str:
    """A traced program, without the addresses of the functions that it holds."""
    return re.sub("0x[0-9a-fA-F]+", "", str(program))


def _same_bits(first: Array, second: Array) -> bool:
    return first is second or to_numpy(first).tobytes() == to_numpy(second).tobytes()


def layout_of(array: Array) -> str:
    return f"{array.dtype}{list(array.shape)}"
