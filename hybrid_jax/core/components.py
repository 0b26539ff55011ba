"""The base of environments, oracles and behaviors: frozen dataclasses that are pytrees."""

import copy
import dataclasses
import functools
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import MISSING
from typing import Any, ClassVar, Literal, Self, TypeVar, dataclass_transform

import jax
import numpy as np

from hybrid_jax.support import checks

Item = TypeVar("Item")


def static(*, default: Any = MISSING, kw_only: Any = MISSING) -> Any:
    """Mark a field as part of the compiled program: a size, or a switch that Python branches on.

    Other fields are traced, so changing their values does not compile again.

    Args:
        default: The field's default, if it has one.
        kw_only: Whether it can be given by keyword alone.

    >>> import hybrid_jax as hj
    >>> class Grid(hj.Spec):
    ...     spacing: float
    ...     size: int = static(default=3)
    >>> jax.tree.leaves(Grid(0.5))
    [0.5]
    """
    return dataclasses.field(default=default, kw_only=kw_only, metadata={"static": True})


def derived(*, init: Literal[False] = False) -> Any:
    """Mark a field that `__post_init__` works out from the others, and stores with `_set`.

    Args:
        init: For type checkers alone.

    >>> import hybrid_jax as hj
    >>> class Square(hj.Spec):
    ...     side: float
    ...     area: float = derived()
    ...
    ...     def __post_init__(self):
    ...         self._set(area=self.side**2)
    >>> Square(2.0).replace(side=3.0).area
    9.0
    """
    return dataclasses.field(init=init)


@dataclass_transform(
    frozen_default=True, eq_default=False, field_specifiers=(dataclasses.field, static, derived)
)
class Component:
    """Every subclass becomes a frozen dataclass and a pytree.

    `__post_init__` runs when a component is built or `replace`d, which may happen under `jit`,
    `vmap` or `grad`. It does not run when JAX rebuilds a component around its leaves.
    """

    __dataclass_fields__: ClassVar[dict[str, dataclasses.Field[object]]]

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        _keep_new_defaults(cls)
        dataclasses.dataclass(frozen=True, eq=False, repr=False)(cls)
        fields = dataclasses.fields(cls)
        fixed = [field.name for field in fields if field.metadata.get("static")]
        traced = [field.name for field in fields if field.name not in fixed]
        keys = list(map(jax.tree_util.GetAttrKey, traced))

        def flatten(component: Component) -> tuple[list[object], tuple[object, ...]]:
            values = vars(component)
            return [values[name] for name in traced], tuple(values[name] for name in fixed)

        def with_keys(component: Component) -> tuple[list[tuple[object, object]], object]:
            leaves, settings = flatten(component)
            return list(zip(keys, leaves, strict=True)), settings

        def unflatten(settings: Any, leaves: Iterable[object]) -> Component:
            component = object.__new__(cls)
            vars(component).update(zip(fixed + traced, (*settings, *leaves), strict=True))
            return component

        jax.tree_util.register_pytree_with_keys(cls, with_keys, unflatten, flatten)

    def replace(self, **changes: object) -> Self:
        """A copy with other settings. It is built again, so it is checked, and all that derives
        from the settings follows them.

        Args:
            changes: New values for any of the constructor's arguments.

        >>> import hybrid_jax as hj
        >>> hj.LinUCB(beta=1.0, ridge=3.0).replace(beta=2.0)
        LinUCB(beta=2, ridge=3)
        """
        arguments = self._arguments()
        for name in changes.keys() - arguments.keys():
            raise TypeError(
                f"{type(self).__name__} has no setting {name!r}."
                f"{checks.suggestion(name, arguments)} It has: {', '.join(arguments) or 'none'}"
            )
        return type(self)(**arguments | changes)

    def _arguments(self) -> dict[str, Any]:
        """What builds this component again. A default that was worked out is left open."""
        values = {f.name: getattr(self, f.name) for f in dataclasses.fields(self) if f.init}
        return values | dict.fromkeys(vars(self).get("_left_open", ()))

    def _set(self, **values: object) -> None:
        """Store checked or derived values. For `__post_init__` alone."""
        own = vars(self)
        left_open = [name for name in values if own.get(name, ...) is None]
        own.update(values, _left_open=(*own.get("_left_open", ()), *left_open))

    def _defaults(self) -> dict[str, object]:
        """For each argument, the value that goes without saying."""
        return {field.name: field.default for field in dataclasses.fields(self) if field.init}

    def __repr__(self) -> str:
        shown = (
            f"{name}={_brief(value)}"
            for name, default in self._defaults().items()
            if not _is_default(value := getattr(self, name), default)
        )
        return f"{type(self).__name__}({', '.join(shown)})"


def overrides(component: object, base: type, method: str) -> bool:
    """Whether its class has another `method` than that of `base`."""
    return getattr(type(component), method) is not getattr(base, method)


def is_built_in(value: object) -> bool:
    """Whether a method, or a component's very class, is this package's and not a user's."""
    return value.__module__.startswith("hybrid_jax.")


def has_own_code(value: object) -> bool:
    """Whether it holds a function, or a component of a class that is not built in."""
    if isinstance(value, Component):
        return not is_built_in(value) or any(map(has_own_code, vars(value).values()))
    return any(map(has_own_code, value)) if isinstance(value, tuple | list) else callable(value)


def as_function(name: str, value: Any, argument: str) -> jax.tree_util.Partial:
    """A function as a pytree, so that a field can hold it, with any arrays that are bound to it."""
    if not callable(value):
        raise TypeError(f"{name} must be a function of {argument}, not {checks.kind_of(value)}")
    return value if isinstance(value, jax.tree_util.Partial) else jax.tree_util.Partial(value)


def by_label(name: str, given: Any, check: Callable[[Any], Item]) -> dict[str, Item]:
    """One component, a list or a dict of them, checked. Without names, each goes as it prints."""
    is_many = isinstance(given, list | tuple | Mapping)
    if is_many and not len(given):
        raise ValueError(f"{name} is an empty {type(given).__name__}")
    if isinstance(given, Mapping):
        if len(set(map(str, given))) < len(given):
            raise ValueError(f"{name} has two names that print alike: {checks.listing(given)}")
        return {str(label): check(each) for label, each in given.items()}
    items = list(map(check, given if is_many else [given]))
    return dict(zip(numbered(map(repr, items)), items, strict=True))


def numbered(labels: Iterable[str]) -> list[str]:
    """Each label, with a number if an earlier one is the same."""
    seen: Counter[str] = Counter()
    found = []
    for label in labels:
        seen[label] += 1
        found.append(label if seen[label] == 1 else f"{label} #{seen[label]}")
    return found


def _keep_new_defaults(cls: Any) -> None:
    """A dataclass would ignore a subclass's `beta = 2.0`, for want of an annotation."""
    for field in dataclasses.fields(cls) if dataclasses.is_dataclass(cls) else ():
        value, has_default = vars(cls).get(field.name, field), field.default is not MISSING
        is_new = value is not field and field.name not in cls.__annotations__
        if is_new and has_default and not hasattr(value, "__get__"):
            cls.__annotations__[field.name], field = field.type, copy.copy(field)
            field.default = value
            setattr(cls, field.name, field)


def _is_default(value: object, default: object) -> bool:
    if default is None or isinstance(default, tuple):
        return value is None or (isinstance(value, tuple) and value == default)
    return np.isscalar(value) and value == default


def _brief(value: Any) -> str:
    if getattr(value, "ndim", 0):
        return f"<{'×'.join(map(str, value.shape))}>"
    if isinstance(value, functools.partial):
        return _brief(value.func)
    if isinstance(value, tuple) and any(map(callable, value)):
        return f"({', '.join(map(_brief, value))})"
    # A function would print its address, and labels should be the same in every process.
    return f"{value:g}" if isinstance(value, float) else getattr(value, "__name__", repr(value))
