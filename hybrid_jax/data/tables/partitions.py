"""Columns that Spark, Hive, pandas and DuckDB leave out of a file and put in its folders' names."""

import json
import re
from dataclasses import replace
from pathlib import Path
from urllib.parse import unquote

from hybrid_jax.data.tables.names import fold
from hybrid_jax.data.tables.table import Table

NULL = "__HIVE_DEFAULT_PARTITION__"
JSON_LITERAL = re.compile(r"(0|-?[1-9][0-9]{0,99})(\.0)?|true|false")


def with_partitions(table: Table, path: Path) -> Table:
    """With a column for each folder such as `day=9`, unless the file has one of that name."""
    if not (folders := [name for name in path.absolute().parent.parts if "=" in name]):
        return table
    own, pairs = set(map(fold, table.names)), (map(unquote, x.split("=", 1)) for x in folders)
    found = {fold(name): (name, value) for name, value in pairs if fold(name) not in own}
    n_own = len(table.names)
    values = {f"c{i}": _as_json(value) for i, (_, value) in enumerate(found.values(), n_own)}
    columns = [*(f"c{i}" for i in range(n_own)), *(f"${c}::JSON AS {c}" for c in values)]
    return replace(
        table,
        name="/".join([*folders, table.name]),
        names=(*table.names, *(name for name, _ in found.values())),
        kinds=[*table.kinds, *["json"] * len(found)],  # type: ignore[list-item]
        rows=f"(SELECT {', '.join(columns)}, {table.fit} AS fit FROM {table.rows})",
        parameters={**table.parameters, **values},
        fit="fit",
    )


def _as_json(value: str) -> str:
    return value if JSON_LITERAL.fullmatch(value) else json.dumps(None if value == NULL else value)
