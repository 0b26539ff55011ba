"""Checking the contexts and rewards that reach a learner."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from jaxtyping import Float

from hybrid_jax.data.encoding import Encoding
from hybrid_jax.data.log import BanditLog

# Sums of the squares of such numbers stay far below the largest float64.
MAX_MAGNITUDE = 1e100
WHOLE_ENTRIES = 2**24


def real_numbers(name: str, values: object) -> Float[np.ndarray, "..."]:
    """A float64 array of finite, bounded numbers. Unlike `checks.array`, it makes no copy."""
    try:
        array = np.asarray(values)
        if array.dtype.kind in "cmM":
            raise TypeError(f"it holds {array.dtype}")
        array = array.astype(np.float64, copy=False)
    except (TypeError, ValueError, OverflowError) as error:
        raise TypeError(f"{name} must be an array of real numbers: {error}") from None
    # One pass clears nearly every array, where a minimum and a maximum would take two.
    flat = array.ravel("K")
    if not np.vdot(flat, flat) <= MAX_MAGNITUDE**2:
        rows = np.atleast_1d(array)
        for where in np.argwhere(~(abs(rows) <= MAX_MAGNITUDE))[:1].tolist():
            raise ValueError(
                f"{name} must be finite and within ±{MAX_MAGNITUDE:g}, "
                f"but {name}{where} is {rows[tuple(where)]}"
            )
    return array


def one_each(name: str, values: np.ndarray, n_rows: int) -> np.ndarray:
    if values.shape != (n_rows,) and (values.shape, n_rows) != ((), 1):
        raise ValueError(f"{name} must have shape [rows={n_rows}], not {list(values.shape)}")
    return values.reshape(n_rows)


def feature_rows(contexts: object, **axes: int) -> Float[np.ndarray, "rows ..."]:
    """An array of rows with these axes. A single row need not be wrapped in a list."""
    features, shape = real_numbers("contexts", contexts), tuple(axes.values())
    if features.shape[1:] == shape:
        return features
    if features.shape in (shape, (0,)) or (shape == (1,) and features.ndim < 2):
        return features.reshape(-1, *shape)
    wanted = ", ".join(f"{axis}={size}" for axis, size in axes.items())
    raise ValueError(f"contexts must have shape [rows, {wanted}], not {list(features.shape)}")


def encoded(encoding: Encoding, contexts: object) -> "np.ndarray | Sliced":
    """The features of raw rows. A log or a long data frame is encoded only as it is sliced."""
    if isinstance(contexts, BanditLog):
        if contexts.encoding == encoding:
            return Sliced(len(contexts), contexts.features)
        # Another file has its own means and levels, so go back to its raw values.
        return Sliced(len(contexts), lambda rows: encoding.encode(contexts.contexts(rows)))
    if isinstance(contexts, pd.DataFrame) and len(contexts) * encoding.n_features > WHOLE_ENTRIES:
        return Sliced(len(contexts), lambda rows: encoding.encode(contexts.iloc[rows]))
    return real_numbers("contexts", encoding.encode(contexts))


@dataclass(frozen=True)
class Sliced:
    """Rows of features that are worked out a slice at a time, to bound memory."""

    n_rows: int
    encode: Callable[[slice], Float[np.ndarray, "rows d"]]

    def __len__(self) -> int:
        return self.n_rows

    def __getitem__(self, rows: slice) -> Float[np.ndarray, "rows d"]:
        try:
            return real_numbers("contexts", self.encode(rows))
        except ValueError as error:
            if not rows.start:
                raise
            raise ValueError(f"{error} (counting from row {rows.start:,})") from None
