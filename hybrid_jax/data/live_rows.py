"""Finding a log's columns among the keys of a live row."""

import difflib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import pandas as pd

from hybrid_jax.core.warn import warn
from hybrid_jax.data.tables.names import find, fold


def is_sequence(value: object) -> bool:
    return type(value) not in (str, float, int) and pd.api.types.is_list_like(value)


def is_one_row(named: object) -> bool:
    return isinstance(named, Mapping) and not any(is_sequence(x) for _, x in _flat(named))


def entry(named: Any, name: str) -> Any:
    """A column by its name in any letter case, or by a dotted path into nested dicts."""
    keys, (outer, dot, inner) = list(named.keys()), str(name).partition(".")
    if dot and name not in keys and outer in keys:
        if isinstance(nested := named[outer], Mapping):
            return entry(nested, inner)
        if is_sequence(nested) and all(isinstance(each, Mapping) for each in nested):
            return [entry(each, inner) for each in nested]
    return named[keys[find(name, keys, "the context")]]


def entries_or_holes(row: Mapping[Any, Any], names: Sequence[str], is_sparse: bool) -> list[Any]:
    """Each column's value, or None. A key that seems meant for a missing column draws a warning.

    In a sparse row, as Vowpal Wabbit's are, `{"kind": "hat"}` may stand for the feature "kind=hat".
    """
    flat, wanted = dict(_flat(row)), {fold(name): name for name in names}
    if is_sparse:
        words = [key for key, x in flat.items() if isinstance(x, str) and fold(key) not in wanted]
        flat |= {f"{key}={flat.pop(key)}": 1 for key in words}
    given = {fold(key): key for key in flat}
    lacking = {fold(str(x).rpartition(".")[2]): x for key, x in wanted.items() if key not in given}
    for key in given.keys() - wanted.keys():
        # Sparse features are many and alike, so there only a missing namespace counts.
        near = [key] if is_sparse else difflib.get_close_matches(key, lacking, 1, 0.8)
        for name in lacking.keys() & near:
            warn(f"a row has {given[key]!r} and no {lacking[name]!r}, which is taken as missing")
    return [entry(flat, name) if fold(name) in given else None for name in names]


def _flat(row: Mapping[Any, Any], path: str = "") -> Iterator[tuple[Any, Any]]:
    for key, value in row.items():
        name = f"{path}{key}" if path else key
        yield from _flat(value, f"{name}.") if isinstance(value, Mapping) else [(name, value)]
