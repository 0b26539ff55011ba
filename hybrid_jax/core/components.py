"""The base of environments, oracles and behaviors: frozen dataclasses that are pytrees."""

import dataclasses
import hashlib
from typing import Any, ClassVar, Literal, Self, dataclass_transform

import jax
import numpy as np


def static(*, default: Any = dataclasses.MISSING, kw_only: Any = dataclasses.MISSING) -> Any:
    """Mark a field as part of the compiled program: a size, or a switch that Python branches on.

    Other fields are traced, so changing their values does not compile again.
    """
    return dataclasses.field(default=default, kw_only=kw_only, metadata={"static": True})


def derived(*, init: Literal[False] = False) -> Any:
    """Mark a field that `__post_init__` works out from the others. `init` is for type checkers."""
    return dataclasses.field(init=init)


@dataclass_transform(
    frozen_default=True, eq_default=False, field_specifiers=(dataclasses.field, static, derived)
)
class Component:
    """Every subclass becomes a frozen dataclass and a pytree.

    `__post_init__` runs when a user builds the component, never when JAX rebuilds it around
    tracers, so it is free to check arguments with plain Python.
    """

    __dataclass_fields__: ClassVar[dict[str, dataclasses.Field[Any]]]

    def __init_subclass__(cls) -> None:
        dataclasses.dataclass(frozen=True, eq=False, repr=False)(cls)
        fields = dataclasses.fields(cls)
        fixed = [field.name for field in fields if field.metadata.get("static")]
        traced = [field.name for field in fields if field.name not in fixed]

        def flatten(component: Component) -> tuple[list[Any], tuple[Any, ...]]:
            values = vars(component)
            return [values[name] for name in traced], tuple(values[name] for name in fixed)

        def unflatten(settings: tuple[Any, ...], leaves: Any) -> Component:
            component = object.__new__(cls)
            vars(component).update(zip(fixed + traced, (*settings, *leaves), strict=True))
            return component

        jax.tree_util.register_pytree_node(cls, flatten, unflatten)

    def _set(self, **values: Any) -> None:
        """Store checked or derived values. For `__post_init__` alone."""
        vars(self).update(values)

    def _with(self, **values: Any) -> Self:
        """A copy with other values, unchecked, so they may be tracers."""
        copy = object.__new__(type(self))
        vars(copy).update(vars(self), **values)
        return copy

    def __repr__(self) -> str:
        shown = (
            f"{field.name}={_brief(value)}"
            for field in dataclasses.fields(self)
            if field.init and not _is_default(value := getattr(self, field.name), field.default)
        )
        return f"{type(self).__name__}({', '.join(shown)})"


def describe(value: Any) -> Any:
    """A component as JSON data: its settings in full, and each array as a shape and a digest."""
    if isinstance(value, Component):
        names = [field.name for field in dataclasses.fields(value) if field.init]
        return {"type": type(value).__name__} | {n: describe(getattr(value, n)) for n in names}
    if isinstance(value, np.ndarray | np.generic | jax.Array):
        if value.ndim == 0:
            return describe(value.item())
        digest = hashlib.sha256(np.ascontiguousarray(value).data).hexdigest()
        return {"shape": list(value.shape), "sha256": digest}
    if isinstance(value, tuple | list):
        return [describe(item) for item in value]
    if isinstance(value, dict):
        return {str(name): describe(item) for name, item in value.items()}
    if isinstance(value, float) and not np.isfinite(value):
        return str(value)
    if value is None or isinstance(value, str | int | float):
        return value
    return getattr(value, "__qualname__", None) or repr(value)


def _is_default(value: Any, default: Any) -> bool:
    return np.isscalar(value) and value == default if default is not None else value is None


def _brief(value: Any) -> str:
    if getattr(value, "ndim", 0):
        return f"<{'×'.join(map(str, value.shape))}>"
    return f"{value:g}" if isinstance(value, float) else repr(value)
