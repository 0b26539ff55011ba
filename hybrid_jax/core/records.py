"""Components and states as plain data, for files."""

import dataclasses
import functools
import hashlib
import json
import re
import weakref
from collections.abc import Iterator, Mapping
from typing import Any, TypeAlias

import jax
import numpy as np

from hybrid_jax.core.components import Component
from hybrid_jax.maths.arrays import Array, Tree
from hybrid_jax.maths.sampling import is_key
from hybrid_jax.support.checks import is_frozen

Json: TypeAlias = Any


def describe(value: object) -> Json:
    """A component as JSON data: its settings in full, and each array as a shape and a digest."""
    if isinstance(value, Component):
        names = [f.name for f in dataclasses.fields(value) if f.init or "recorded" in f.metadata]
        return {"type": type(value).__name__} | {n: describe(getattr(value, n)) for n in names}
    if isinstance(value, np.ndarray | np.generic | jax.Array):
        array = to_numpy(value)
        if array.ndim == 0:
            return describe(array.item())
        return {"shape": list(array.shape), "sha256": _digest(array)}
    if isinstance(value, jax.tree_util.Partial):
        return describe([value.func, value.args, value.keywords])
    if isinstance(value, tuple | list):
        return [describe(item) for item in value]
    if isinstance(value, dict):
        return {str(name): describe(item) for name, item in value.items()}
    if isinstance(value, float) and not np.isfinite(value):
        return str(value)
    if value is None or isinstance(value, str | int | float):
        return value
    return getattr(value, "__qualname__", None) or repr(value)


def without_addresses(described: Json) -> Json:
    """Some callables print their place in memory, which differs in every process."""
    return json.loads(re.sub(r" at 0x[0-9a-fA-F]+", "", json.dumps(described)))


def differences(saved: Json, wanted: Json, name: str = "") -> Iterator[str]:
    """Where two pieces of JSON data differ, in words."""
    if saved == wanted:
        return
    if isinstance(saved, dict) and isinstance(wanted, dict):
        if "sha256" in saved:
            yield f"{name} has other entries"
        elif saved.get("type") != wanted.get("type"):
            yield f"{name} was {saved.get('type')}, now {wanted.get('type')}"
        else:
            for key in saved | wanted:
                yield from differences(saved.get(key), wanted.get(key), f"{name}.{key}".strip("."))
    elif isinstance(saved, list) and isinstance(wanted, list) and len(saved) == len(wanted):
        for index, pair in enumerate(zip(saved, wanted, strict=True)):
            yield from differences(*pair, f"{name}[{index}]")
    else:
        yield f"{name} was {_brief(saved)}, now {_brief(wanted)}"


def by_path(tree: object) -> dict[str, np.ndarray]:
    """A pytree's leaves in NumPy, each under its key path.

    >>> by_path({"fit": {"theta": np.zeros(2)}, "rows": np.array(3)})
    {'fit.theta': array([0., 0.]), 'rows': array(3)}
    """
    leaves = jax.tree.leaves_with_path(tree)
    arrays = {_name(path): to_numpy(leaf) for path, leaf in leaves}
    if len(arrays) < len(leaves):
        raise ValueError("two parts of the state have the same path: use keys without dots")
    return arrays


def from_paths(like: Tree, arrays: Mapping[str, Array]) -> Tree:
    """The inverse of `by_path`, for a tree with the structure of `like`."""

    def leaf(path: jax.tree_util.KeyPath, old: Array) -> Array:
        new = arrays[_name(path)]
        return jax.random.wrap_key_data(new, impl=jax.random.key_impl(old)) if is_key(old) else new

    return jax.tree.map_with_path(leaf, like)


def to_numpy(array: Array) -> np.ndarray:
    """An array in NumPy, be it of numbers or of random keys."""
    return np.asarray(jax.random.key_data(array) if is_key(array) else array)


# Hashing a large model takes longer than a short run on it, so it is done once while it lives.
_digests: dict[int, str] = {}


def _digest(array: np.ndarray) -> str:
    if id(array) in _digests and is_frozen(array):
        return _digests[id(array)]
    digest = hashlib.sha256(np.ascontiguousarray(array).data).hexdigest()
    if is_frozen(array):
        _digests[id(array)] = digest
        weakref.finalize(array, _digests.pop, id(array), None)
    return digest


_name = functools.partial(jax.tree_util.keystr, simple=True, separator=".")


def _brief(value: Json) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(_brief, value))}]"
    return value.get("type", "an array") if isinstance(value, dict) else str(value)
