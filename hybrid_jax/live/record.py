"""The table of decisions that a learner hands out, and `read_log` reads back."""

from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Int

from hybrid_jax.data.column_names import ARM, fold
from hybrid_jax.live.ids import new_ids
from hybrid_jax.live.requests import Requests
from hybrid_jax.maths.choice import Mask

OWN_COLUMNS = ("id", "time", "available", "action", "propensity")


def context_table(requests: Requests, offered: Mask, k: int) -> pd.DataFrame:
    """The columns that the learner reads, with their values as they were given."""
    table = _context_table(requests, offered)
    for name in table.columns:
        if fold(name) == "position" and k > 1:
            raise ValueError(
                "the learner reads the position as a context, so call decide for each position in "
                "turn, with the arms that are left as available"
            )
        if fold(name) in OWN_COLUMNS:
            raise ValueError(f"decide makes a column {fold(name)!r}: rename the context's {name!r}")
    return table


def decisions(
    contexts: pd.DataFrame,
    labels: np.ndarray,
    offered: Bool[np.ndarray, "rows arms"],
    picks: Int[np.ndarray, "rows k"],
    propensities: Float[np.ndarray, "rows k"],
) -> pd.DataFrame:
    """A row for each pick that is not −1. An arm is on offer until its slate has it."""
    if len(set(map(type, labels.tolist()))) > 1:  # a column of Parquet holds one type
        labels = labels.astype(str).astype(object)
    rows, positions = np.nonzero(picks >= 0)
    menus: dict[bytes, list] = {}  # rows share their lists, which may be long

    def menu(row: int, position: int) -> list:
        left = offered[row].copy()
        left[picks[row, :position]] = False
        if (key := np.packbits(left).tobytes()) not in menus:
            menus[key] = labels[left].tolist()
        return menus[key]

    before = {"id": pd.Series(new_ids(len(rows)), dtype=str), "time": pd.Timestamp.now("UTC")}
    given = contexts.iloc[rows].reset_index(drop=True)
    after = {
        "available": pd.Series(map(menu, rows.tolist(), positions.tolist()), dtype=object),
        "position": positions,
        "action": labels[picks[rows, positions]].tolist(),
        "propensity": propensities[rows, positions],
    }
    after = {name: x for name, x in after.items() if name not in map(fold, given.columns)}
    return pd.DataFrame(before | dict(given.items()) | after)


def _context_table(requests: Requests, offered: Mask) -> pd.DataFrame:
    given, encoding, features = requests.given, requests.inputs.encoding, requests.features
    labels, n_rows = requests.arms.known.labels, len(requests)
    if encoding is None:
        names = requests.inputs.named_after(given).names
        if not requests.inputs.shared:
            return pd.DataFrame(features[:], columns=list(names))
        columns = [f"{name}_{arm}" for arm in labels for name in names]
        return pd.DataFrame(features[:].reshape(n_rows, len(columns)), columns=columns)
    table: dict[str, Any] = encoding.values(given if requests.log is None else given.contexts())
    if requests.inputs.n_changing:
        values = requests.values(offered)
        for place, column in enumerate(encoding.arm_columns):
            named = (column.pattern.replace(ARM, str(arm)) for arm in labels)
            table |= dict(zip(named, values[..., place].T, strict=True))
    return pd.DataFrame(table, range(n_rows))
