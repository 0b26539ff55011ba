"""Labels of arms, states and categories: any strings or integers, kept as given."""

import numbers
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Int

from hybrid_jax.core.checks import listing
from hybrid_jax.core.logs import Label


def as_label(name: str, value: object) -> Label:
    """A plain `str` or `int`. Whole floats count, since data frames turn integers into them."""
    if isinstance(value, str):
        return str(value)
    if isinstance(value, numbers.Integral | np.bool_):
        return int(value)
    if isinstance(value, numbers.Real) and float(value).is_integer():
        return int(float(value))
    raise ValueError(f"{name} must hold strings or integers, not {value!r}")


def in_order(labels: Iterable[Label]) -> tuple[Label, ...]:
    """Integers by value, then strings by code point."""
    return tuple(sorted(labels, key=lambda label: (isinstance(label, str), label)))


def index_labels(
    name: str, values: Any, declared: Iterable[Any] | None = None
) -> tuple[tuple[Label, ...], Int[np.ndarray, " n"]]:
    """The sorted labels, and the position of each value among them.

    >>> index_labels("actions", [205, 101, 205])
    ((101, 205), array([1, 0, 1], dtype=int32))
    """
    if not hasattr(values, "dtype"):
        values = np.array(values, dtype=object)  # NumPy would turn [1, "a"] into strings
    if values.ndim != 1:
        raise ValueError(f"{name} must have shape [rows], not {list(values.shape)}")
    codes, uniques = pd.factorize(values if hasattr(values, "isna") else np.asarray(values))
    if (codes < 0).any():
        raise ValueError(f"{name}[{np.argmax(codes < 0)}] is missing")
    seen = [as_label(name, value) for value in uniques]
    labels = in_order(set(seen) if declared is None else {as_label(name, x) for x in declared})
    position = {label: index for index, label in enumerate(labels)}
    for label in seen:
        if label not in position:
            raise ValueError(f"{name} holds {label!r}, which is not among {listing(labels)}")
    return labels, np.array([position[label] for label in seen], dtype=np.int32)[codes]
