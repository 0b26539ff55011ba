"""Finds choices that a NaN decides. `argmax` picks a NaN without a word, and so hides it.

A function is run twice, with each NaN that reaches a choice taken as very high, and then as very
low. If the results differ, a NaN decided them. One that `where` masks out never gets that far.
"""

import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp

from hybrid_jax.maths.arrays import Array, Tree

CHOICES = {"argmax", "argmin", "reduce_max", "reduce_min", "sort", "top_k", "eq"}


def both_ways(function: Callable[..., Tree], *arguments: object) -> tuple[Tree, Tree]:
    """The two results, or the plain one twice if JAX has changed. Call it under `jit`."""
    if not _can_rewrite():
        return (function(*arguments),) * 2
    return _rewritten_calls(function, *arguments)


@functools.cache
def _can_rewrite() -> bool:
    try:
        jax.eval_shape(functools.partial(_rewritten_calls, jnp.argmax), jnp.zeros(2))
    except Exception:  # what a later version raises cannot be known
        return False
    return True


def _rewritten_calls(function: Callable[..., Tree], *arguments: object) -> tuple[Tree, Tree]:
    from jax.extend.core import jaxpr_as_fun

    program, shapes = jax.make_jaxpr(function, return_shape=True)(*arguments)
    high, low = (
        jaxpr_as_fun(_rewritten(program, sign))(*jax.tree.leaves(arguments)) for sign in (1, -1)
    )
    structure = jax.tree.structure(shapes)
    return jax.tree.unflatten(structure, high), jax.tree.unflatten(structure, low)


def _rewritten(part: Array, sign: int) -> Array:
    if type(part) is tuple:
        return tuple(_rewritten(each, sign) for each in part)
    if not hasattr(part, "eqns"):
        return part
    # Some versions of JAX wrap a program with its constants.
    if hasattr(part, "jaxpr") and part.jaxpr is not part:
        return part.replace(jaxpr=_rewritten(part.jaxpr, sign))
    return part.replace(eqns=[_rewritten_step(step, sign) for step in part.eqns])


def _rewritten_step(step: Array, sign: int) -> Array:
    if step.primitive.name not in CHOICES:
        return step.replace(params={k: _rewritten(v, sign) for k, v in step.params.items()})

    def without_nan(scores: Array, *others: Array) -> Array:
        if jnp.issubdtype(scores.dtype, jnp.floating):
            # No two are alike, so that even scores that are all NaN have a best and a worst.
            ramp = jnp.linspace(0.5, 1, scores.size, dtype=scores.dtype).reshape(scores.shape)
            scores = jnp.where(jnp.isnan(scores), sign * jnp.finfo(scores.dtype).max * ramp, scores)
        return step.primitive.bind(scores, *others, **step.params)

    (call,) = jax.make_jaxpr(jax.jit(without_nan))(*(each.aval for each in step.invars)).eqns
    return call.replace(invars=step.invars, outvars=step.outvars)
