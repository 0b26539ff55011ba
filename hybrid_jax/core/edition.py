"""Tells edited code from the code that a program was compiled from.

JAX finds a compiled program by its function and the types of its arguments. A user's method or
function can change under the same name, as when a notebook redefines a helper or a global.
"""

import hashlib
import uuid
from collections.abc import Callable

import jax

from hybrid_jax.core.components import has_own_code
from hybrid_jax.maths.compiler import is_tracing


@jax.tree_util.register_static
class Edition(str):
    """A digest of what some code computes. As an argument, it compiles again when it changes."""


def edition(use: Callable[..., object], *components: object) -> Edition:
    """`use(*components)` must call all that a program will, on as little data as it can."""
    if not has_own_code(components):
        return Edition()
    if is_tracing(components):  # it may close over tracers, and is part of a new trace anyway
        return Edition(uuid.uuid4())
    program = jax.jit(lambda *given: use(*given)).lower(*components)
    return Edition(hashlib.sha256(program.as_text().encode()).hexdigest())
