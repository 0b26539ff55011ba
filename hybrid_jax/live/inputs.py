"""Checking the contexts and rewards that reach a learner."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Float

from hybrid_jax.data import live_rows
from hybrid_jax.data.bandit_log import BanditLog, Rows
from hybrid_jax.data.context_columns import from_text
from hybrid_jax.data.encoding import Encoding
from hybrid_jax.data.live_rows import as_array
from hybrid_jax.live.catalogue import Catalogue
from hybrid_jax.live.features import Features
from hybrid_jax.maths.arrays import Array, scattered
from hybrid_jax.maths.choice import at
from hybrid_jax.support.checks import unmasked

# Sums of the squares of such numbers stay far below the largest float64.
MAX_MAGNITUDE = 1e100
WHOLE_ENTRIES = 2**24
PLAIN_TYPES = {str, float, int, bool, np.float64, np.int64}


def real_numbers(name: str, values: object) -> Float[np.ndarray, "..."]:
    """A float64 array of finite, bounded numbers. Unlike `checks.array`, it makes no copy."""
    try:
        array = np.asarray(values if type(values) is float else unmasked(values))
        if array.dtype.kind in "cmM":
            raise TypeError(f"it holds {array.dtype}")
        array = array.astype(np.float64, copy=False)
    except (TypeError, ValueError, OverflowError) as error:
        raise TypeError(f"{name} must be an array of real numbers: {error}") from None
    if not _is_bounded(array):
        rows = np.atleast_1d(array)
        for where in np.argwhere(~(abs(rows) <= MAX_MAGNITUDE))[:1].tolist():
            raise ValueError(
                f"{name} must be finite and within ±{MAX_MAGNITUDE:g}, "
                f"but {name}{where} is {rows[tuple(where)]}"
            )
    return array


def live_rewards(inputs: Features, rewards: Any, costs: Any) -> Float[np.ndarray, "..."]:
    """One or the other. A learner whose log held costs takes none for a reward."""
    if costs is not None:
        return 0 - _read_amounts(costs, inputs.encoding)
    values, encoding = _read_amounts(rewards, inputs.encoding), inputs.encoding
    if encoding is not None and encoding.is_cost and values.any():
        is_named = getattr(rewards, "name", None) == encoding.reward is not None
        if (values * inputs.reward_sign <= 0).all() and (inputs.reward_sign or is_named):
            raise ValueError(
                "the log held costs, and these rewards look like costs too. Pass costs as "
                "update(contexts, arms, costs=...), or read them with cost=. A reward r is the "
                "cost −r"
            )
    return values


def _read_amounts(rewards: Any, encoding: Encoding | None) -> Float[np.ndarray, "..."]:
    """`real_numbers`, with text read as the log's cells were."""
    if encoding is None or type(rewards) is float or np.asarray(rewards).dtype.kind not in "OU":
        return real_numbers("rewards", rewards)

    def read(cell: object) -> object:
        number = from_text(cell, encoding.decimal) if isinstance(cell, str) else cell
        if isinstance(cell, str) and not np.isfinite(number):  # type: ignore[call-overload]
            raise TypeError(f"rewards must be real numbers, written as in the log, not {cell!r}")
        return number

    return real_numbers("rewards", np.frompyfunc(read, 1, 1)(np.asarray(rewards, object)))


def is_one_row(contexts: Any, n_features: int) -> bool:
    """Whether it is one row of sound float64 features, which needs no more checks."""
    is_plain = type(contexts) is np.ndarray and contexts.dtype == np.float64
    return is_plain and contexts.shape in ((1, n_features), (n_features,)) and _is_bounded(contexts)


def _is_bounded(array: Float[np.ndarray, "..."]) -> bool:
    # One pass clears nearly every array, where a minimum and a maximum would take two.
    if array.size == 1:
        return abs(array.item()) <= MAX_MAGNITUDE
    flat = array.ravel("K")
    return np.vdot(flat, flat) <= MAX_MAGNITUDE**2


def one_each(name: str, values: np.ndarray, n_rows: int) -> np.ndarray:
    if values.shape == (n_rows,):
        return values
    if (values.shape, n_rows) != ((), 1):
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


def plain_features(
    inputs: Features, arms: Catalogue, contexts: Any, pulled: Array
) -> Float[np.ndarray, "rows ..."]:
    """The features of a learner with no encoding. Given `pulled`, of those arms alone."""
    d = inputs.width
    if not inputs.shared and is_one_row(contexts, d):
        return contexts.reshape(1, -1)
    names = inputs.names
    if inputs.shared and isinstance(contexts, BanditLog | pd.DataFrame):
        contexts = _by_arm(contexts, names, arms, pulled)
    if isinstance(contexts, BanditLog):
        if contexts.encoding.categories:
            raise ValueError("contexts has categories, which need a learner made by from_log")
        contexts = contexts.numbers if contexts.encoding.action is None else contexts.contexts()
    if (given := _names_in(contexts)) and (inputs.columns or given.issuperset(names)):
        values, n_rows = live_rows.columns(contexts, names, False)
        by_place = n_rows is not None and dict(enumerate(map(as_array, values)))
        contexts = pd.DataFrame(by_place) if by_place else values
    if not inputs.shared:
        return feature_rows(contexts, n_features=d)
    contexts = real_numbers("contexts", contexts)
    if pulled is not None and contexts.ndim < 3 and contexts.size == len(pulled) * d:
        return feature_rows(contexts, n_features=d)
    features = feature_rows(contexts, arms=len(arms.active), n_features=d)
    if arms.retired:
        if pulled is not None and not np.isin(pulled, arms.places).all():
            raise ValueError(f"for a removed arm, contexts must be its own [rows, n_features={d}]")
        features = scattered(features.mT, [len(arms.known)], arms.places).mT
    return features if pulled is None else at(features, one_each("arms", pulled, len(features)))


def _names_in(contexts: Any) -> set[str]:
    first = contexts[0] if isinstance(contexts, list) and contexts else contexts
    is_named = isinstance(first, Mapping | pd.DataFrame | pd.Series)
    return {name for name in first.keys() if isinstance(name, str)} if is_named else set()  # noqa: SIM118


def _by_arm(table: Any, names: tuple[str, ...], arms: Catalogue, pulled: Array) -> Any:
    """Shared features, from a record of `decide`'s. Anything else is left as it is."""
    labels = arms.active.labels
    if isinstance(table, pd.DataFrame):
        columns = [f"{name}_{arm}" for arm in labels for name in names]
        is_record = set(columns).issubset(table.columns)
        return (
            table[columns].to_numpy().reshape(len(table), len(labels), -1) if is_record else table
        )
    if set(table.arm_value_names) != set(names):
        return table
    order = [table.arm_value_names.index(name) for name in names]
    if pulled is not None:
        return table.arm_values(slice(None), table.actions)[:, order]
    return scattered(
        table.arm_values().mT[:, order], [len(labels)], arms.active.places(table.arms)
    ).mT


class Encoder:
    """`encoded`, with a memory of one row: `update` is usually given the row that `act` was."""

    _last: tuple[object, Array] = None, None

    def __call__(self, encoding: Encoding, contexts: object) -> "np.ndarray | Sliced":
        if type(contexts) is not dict:
            return encoded(encoding, contexts)
        # 1 equals 1.0, but they may be different levels. And only plain values cannot change.
        types = list(map(type, contexts.values()))
        if not PLAIN_TYPES.issuperset(types):
            return encoded(encoding, contexts)
        row, (last, features) = (list(contexts.items()), types, encoding.later), self._last
        if row != last:
            self._last = row, (features := encoded(encoding, contexts))
        return features

    def knows_all(self, encoding: Encoding, contexts: object, features: Array) -> bool:
        """Whether these contexts, with these features, are sure to hold no new category."""
        if type(features) is np.ndarray:
            return encoding.knows_all(features)
        return not encoding.categories or getattr(contexts, "encoding", None) == encoding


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
    encode: Callable[[Rows], Float[np.ndarray, "rows d"]]

    def __len__(self) -> int:
        return self.n_rows

    def __getitem__(self, rows: Rows) -> Float[np.ndarray, "rows d"]:
        try:
            return real_numbers("contexts", self.encode(rows))
        except ValueError as error:
            if not (isinstance(rows, slice) and rows.start):
                raise
            raise ValueError(f"{error} (counting from row {rows.start:,})") from None
