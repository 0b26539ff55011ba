"""Data frames as tables."""

import json
from collections.abc import Collection, Iterator, Mapping
from typing import Any

import duckdb
import numpy as np
import pandas as pd

from hybrid_jax.data.tables.names import fold
from hybrid_jax.data.tables.table import Kind, Table


def open_frame(
    connection: duckdb.DuckDBPyConnection, name: str, source: Any, expect: Collection[str]
) -> Table:
    """The table in a frame. The parts of its dicts are columns too, such as "user.age"."""
    values = source.values() if isinstance(source, Mapping) else [source]
    labelled = any(isinstance(value, pd.DataFrame | pd.Series) for value in values)
    if hasattr(source, "to_pandas"):
        source = source.to_pandas()
    elif isinstance(source, Mapping | list):
        source = pd.DataFrame(source)
    if not isinstance(source, pd.DataFrame):
        raise TypeError(f"expected a file's path or a data frame, not {type(source).__name__}")
    if source.empty:
        raise ValueError(f"{name} has no rows")
    wanted, named = set(map(fold, expect)), list(source.items())
    parts = [part for key, column in named for part in _parts(key, column, wanted)]
    named += [(key, column) for key, column in parts if key not in source.columns]
    # Other columns may hold anything, and are not worth converting.
    unread = pd.Series(False, range(len(source)))
    given = [column if fold(key) in wanted else unread for key, column in named]
    kinds, columns = zip(*map(_one_type, given), strict=True)
    arrays = {f"c{i}": column.array for i, column in enumerate(columns)}
    connection.register("frame", pd.DataFrame(arrays, copy=False))
    return Table(
        connection,
        name,
        tuple(key for key, _ in named),
        kinds,
        "frame",
        categorical=[i for i, column in enumerate(given) if column.dtype == "category"],
        locate=lambda row: f" (index {source.index[row]})",
        index=source.index if labelled else None,
    )


def _parts(name: object, column: pd.Series, wanted: set[str]) -> Iterator[tuple[str, pd.Series]]:
    """The columns inside a column of dicts, as far down as a wanted name leads."""
    if not any(path.startswith(f"{fold(name)}.") for path in wanted):
        return
    cells = [cell if isinstance(cell, Mapping) else {} for cell in column]
    for key, part in pd.DataFrame(cells, dtype=object).items():
        yield f"{name}.{key}", part
        yield from _parts(f"{name}.{key}", part, wanted)


def _one_type(column: pd.Series) -> tuple[Kind, pd.Series]:
    """Settle a column's type from all its values, where DuckDB would look at a sample."""
    if column.dtype in ("category", object) or column.dtype.type in (list, dict):
        column = column.astype(object).convert_dtypes()
    if column.dtype.kind in "biuf":
        return "number", column.astype("float32") if column.dtype == "float16" else column
    if column.dtype == object:
        return "json", column.map(_as_json, na_action="ignore").astype("string")
    return "string", column.astype("string")


def _as_json(cell: object) -> str:
    return json.dumps(cell, default=_plain, skipkeys=True)


def _plain(value: Any) -> object:
    return value.tolist() if isinstance(value, np.generic | np.ndarray) else str(value)
