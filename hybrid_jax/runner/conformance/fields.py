"""Checks of a component's settings: that each is static or traced as it must be, and counts."""

import dataclasses
from collections.abc import Hashable

import jax
import jax.numpy as jnp
import numpy as np

from hybrid_jax.core.components import Component, is_built_in
from hybrid_jax.core.records import describe, to_numpy
from hybrid_jax.runner.conformance.method import Method
from hybrid_jax.support.warn import warn


def check_fields(component: Component) -> None:
    for field in dataclasses.fields(component):
        method, value = Method(component, field.name), getattr(component, field.name)
        if field.metadata.get("static"):
            advice = "is static, so it must be hashable: use a tuple, or drop hj.static()"
            method.require(isinstance(value, Hashable), advice)
        else:
            kinds = [to_numpy(leaf).dtype.kind for leaf in jax.tree.leaves(value)]
            advice = "is neither numbers nor arrays of them: mark it with hj.static()"
            method.require(set(kinds) <= set("biuf"), advice)
        if isinstance(value, Component):
            check_fields(value)

    if hasattr(component, "__post_init__") and not is_built_in(component.__post_init__):
        for name in _real_settings(component):
            _check_gradient(component, name)
            _check_nothing_is_stale(component, name)


def _real_settings(component: Component) -> list[str]:
    def is_real(value: object) -> bool:
        return isinstance(value, float | np.ndarray | np.generic | jax.Array) and (
            jnp.issubdtype(jnp.result_type(value), jnp.floating)
        )

    traced = (
        f.name for f in dataclasses.fields(component) if f.init and not f.metadata.get("static")
    )
    return [name for name in traced if is_real(getattr(component, name))]


def _check_gradient(component: Component, name: str) -> None:
    """Under `grad` a tracer has a value, which `.item()` takes without a word."""
    method, is_kept = Method(component, "__post_init__"), []

    def build(value: jax.Array) -> None:
        is_kept.append(
            isinstance(getattr(component.replace(**{name: value}), name), jax.core.Tracer)
        )

    value = jnp.asarray(getattr(component, name))
    try:
        jax.jvp(build, (value,), (jnp.ones_like(value),))
    except TypeError as error:
        # That is loud where it matters, and `run` never builds a component under a trace.
        warn(
            f"{type(component).__name__} cannot be built under jit, vmap or grad with a traced "
            f"{name}: use jax.numpy in its __post_init__ ({type(error).__name__})"
        )
        return
    method.require(
        is_kept,
        f"turns a traced {name} into a plain number, so its gradient would be 0: keep the tracer",
    )


def _check_nothing_is_stale(component: Component, name: str) -> None:
    """A field that is worked out only while it is None is taken for a setting once it is copied."""
    copy, changed = jax.tree.map(lambda leaf: leaf, component), getattr(component, name) / 2
    for field in dataclasses.fields(copy):
        if not field.init or field.default is not None or field.name == name:
            continue
        try:
            kept, fresh, before = (
                describe(getattr(copy.replace(**changes), field.name))
                for changes in (
                    {name: changed},
                    {name: changed, field.name: None},
                    {field.name: None},
                )
            )
        except ValueError:  # half of the value is not allowed
            continue
        Method(component, field.name).require(
            kept == fresh or before != describe(getattr(copy, field.name)),
            f"is worked out from {name}, but a copy with another {name} keeps the old one: "
            "declare it with hj.derived()",
        )
