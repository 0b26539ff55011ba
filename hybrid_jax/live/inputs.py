"""Checking the contexts and rewards that reach a learner."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from jaxtyping import Float

from hybrid_jax.logs.encoding import Encoding
from hybrid_jax.logs.log import BanditLog

# Sums of the squares of such numbers stay far below the largest float64.
MAX_MAGNITUDE = 1e100
CHUNK_ENTRIES = 2**18


def real_numbers(name: str, values: Any) -> Float[np.ndarray, "..."]:
    """A float64 array of finite, bounded numbers. Unlike `checks.array`, it makes no copy."""
    try:
        array = np.asarray(values)
        if array.dtype.kind in "cmM":
            raise TypeError(f"it holds {array.dtype}")
        array = array.astype(np.float64, copy=False)
    except (TypeError, ValueError, OverflowError) as error:
        raise TypeError(f"{name} must be an array of real numbers: {error}") from None
    if array.size and not -MAX_MAGNITUDE <= array.min() <= array.max() <= MAX_MAGNITUDE:
        array = np.atleast_1d(array)
        where = np.argwhere(~(abs(array) <= MAX_MAGNITUDE))[0].tolist()
        raise ValueError(
            f"{name} must be finite and within ±{MAX_MAGNITUDE:g}, "
            f"but {name}{where} is {array[tuple(where)]}"
        )
    return array


def one_each(name: str, values: np.ndarray, n_rows: int) -> np.ndarray:
    if values.shape != (n_rows,) and (values.shape, n_rows) != ((), 1):
        raise ValueError(f"{name} must have shape [rows={n_rows}], not {list(values.shape)}")
    return values.reshape(n_rows)


def chunks(n_rows: int, entries_per_row: int, entries: int = CHUNK_ENTRIES) -> Iterator[slice]:
    size = max(1, entries // entries_per_row)
    return (slice(start, start + size) for start in range(0, n_rows, size))


def feature_rows(contexts: Any, **axes: int) -> Float[np.ndarray, "rows ..."]:
    """An array of rows with these axes. A single row need not be wrapped in a list."""
    features, shape = real_numbers("contexts", contexts), tuple(axes.values())
    if features.shape[1:] == shape:
        return features
    if features.shape in (shape, (0,)) or (shape == (1,) and features.ndim < 2):
        return features.reshape(-1, *shape)
    wanted = ", ".join(f"{axis}={size}" for axis, size in axes.items())
    raise ValueError(f"contexts must have shape [rows, {wanted}], not {list(features.shape)}")


@dataclass(frozen=True)
class LogFeatures:
    """A log's contexts in a learner's encoding, worked out a slice at a time to bound memory."""

    log: BanditLog
    encoding: Encoding

    def __len__(self) -> int:
        return len(self.log)

    def __getitem__(self, rows: slice) -> Float[np.ndarray, "rows d"]:
        own = self.log.encoding
        if own == self.encoding:
            return real_numbers("contexts", self.log.features(rows))
        # Another file has its own means and levels, so go back to its raw values.
        numbers = self.log.numbers[rows]
        raw = {column.name: numbers[:, i] for i, column in enumerate(own.numbers)}
        for column, codes in zip(own.categories, self.log.codes[rows].T, strict=True):
            raw[column.name] = np.array(column.levels, object)[codes]
        return real_numbers("contexts", self.encoding.encode(raw))
