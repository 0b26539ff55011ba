"""What tables say of the arms: features that never change, and those that each decision gave."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Float
from scipy.sparse import csr_array

from hybrid_jax.data import read_context
from hybrid_jax.data.column_names import ARM, fold, matches
from hybrid_jax.data.encoding import Encoding
from hybrid_jax.data.labels import Places
from hybrid_jax.data.live_rows import ArmColumn, arm_places
from hybrid_jax.data.log import Label
from hybrid_jax.data.menus import Menus, sparse_values
from hybrid_jax.data.roles import ADVICE, Roles
from hybrid_jax.data.tables import columns
from hybrid_jax.data.tables.cells import Request
from hybrid_jax.data.tables.files import find_sources, is_path
from hybrid_jax.data.tables.table import Table, read_table
from hybrid_jax.support.checks import listing


class Attributes(NamedTuple):
    """A table with a row for each arm, encoded."""

    arms: tuple[Label, ...]
    encoding: Encoding
    values: Float[np.ndarray, "arms q"]

    def of(self, arms: Sequence[Label]) -> Float[np.ndarray, "arms q"]:
        places = Places(self.arms)
        if absent := [arm for arm in arms if places[arm] < 0]:
            raise ValueError(f"arm_features has no row for {listing(absent)}")
        return self.values[[places[arm] for arm in arms]]


def read_attributes(action: Any, roles: Roles, request: Request) -> Attributes:
    """The labels are in the column named like the log's `action`, or else in the index."""
    source = roles.arm_features
    if isinstance(source, Mapping) and all(isinstance(row, Mapping) for row in source.values()):
        source = pd.DataFrame(list(source.values()), pd.Index(list(source), name=action))
    if not is_path(source):
        if not isinstance(source, Mapping | pd.DataFrame | pd.Series):
            raise TypeError(f"arm_features must be a data frame or a file, not {type(source)}")
        source = _labelled(pd.DataFrame(source), action)
    wanted = Request([action], [action, *roles.categorical], [ARM], decimal=request.decimal)
    table = read_table(find_sources(source), replace(wanted, encoding=request.encoding))
    # A data frame's index has this name once it has been through a CSV file.
    names = [
        x for x in table.columns if x != action and fold(x) not in ("unnamed: 0", "index level 0")
    ]
    numbers, fills = read_context.numeric(table, names, roles), roles.missing["context"] == "fill"
    needed = [action] if fills else [action, *names]
    advice = "Fill it in, in arm_features"
    columns.complete(table, [columns.Need(x, x in numbers, advice=advice) for x in needed])
    arms = columns.labels(table, action)
    if len(arms.levels) < len(table):
        repeated = arms.levels[arms.counts.argmax()]
        raise ValueError(f"arm_features has more than one row for {repeated!r}")
    read = read_context.read_columns(table, names, numbers, roles)
    found = read_context.encode(
        [*map(str, names)], *read, roles.max_levels, fills=fills, is_personal=False
    )
    return Attributes(arms.levels, found.encoding, found.encoding.expand(*found[1:]))


def _labelled(frame: pd.DataFrame, action: Any) -> pd.DataFrame:
    if matches(action, list(frame.columns)):
        return frame.reset_index(drop=True)
    if frame.index.name is None and frame.index.equals(pd.RangeIndex(len(frame))):
        for name, column in frame.items():
            is_id = read_context.ID_NAME.search(str(name)) or fold(name) in fold(action).split()
            if (
                (is_id or fold(name) == "arm")
                and column.is_unique
                and list(column) != list(frame.index)
            ):
                raise ValueError(
                    f"arm_features has only row numbers for labels. If {name!r} holds the arms, "
                    f"rename it {action!r}. If the row numbers do, give the index that name"
                )
    return frame.rename_axis(action).reset_index()


def read_arm_values(
    table: Table, roles: Roles, arms: tuple[Label, ...], menus: Menus | None
) -> tuple[csr_array, tuple[ArmColumn, ...], np.ndarray]:
    """The values of `arm_columns`, where live rows hold them, and the rows that are complete."""
    found, wanted, complete = [], [], np.ones(len(table), bool)
    q, policy = len(roles.arm_columns), roles.missing["context"]
    offers = None if menus is None else menus.table.tocsc()
    for feature, (name, pattern) in enumerate(roles.arm_columns.items()):
        keys, places = arm_places(tuple(table.columns), pattern, arms)
        if not keys:
            raise ValueError(
                f"{table.name} has no column {pattern!r} for any of the arms {listing(arms)}. "
                f"Its columns are {listing(table.header, 100)}"
            )
        key_of, gaps, total, count = dict(zip(places.tolist(), keys, strict=True)), [], 0.0, 0
        for arm, label in enumerate(arms):
            rows = np.arange(len(table))
            if menus is not None and offers is not None:
                own = offers.indices[offers.indptr[arm] : offers.indptr[arm + 1]]
                rows = rows[np.isin(menus.codes, own, kind="table")]
            values = columns.numbers(table, key_of[arm])[rows] if arm in key_of else rows * np.nan
            if (absent := np.isnan(values)).any() and policy == "error":
                raise ValueError(
                    f"{pattern.replace(ARM, str(label))!r} is missing in "
                    f"{table.where(rows[absent.argmax()])}, where that arm is on offer. "
                    + ADVICE["context"]
                )
            stored = ~absent & (values != 0)
            found.append((rows[stored], arm * q + feature, values[stored]))
            gaps.append((rows[absent], arm * q + feature))
            total, count = total + values[stored].sum(), count + int((~absent).sum())
        wanted.append(
            ArmColumn(name, pattern, float(total / max(count, 1)) if policy == "fill" else None)
        )
        for rows, column in gaps:
            if policy == "fill":
                found.append((rows, column, np.full(len(rows), wanted[-1].fill)))
            else:
                complete[rows] = False
    return sparse_values(found, (len(table), len(arms) * q)), tuple(wanted), complete
