"""JSON objects as the rows of a table."""

import json
from collections.abc import Collection, Iterator
from pathlib import Path

import duckdb

from hybrid_jax.data.tables.names import fold
from hybrid_jax.data.tables.table import SAMPLE_ROWS, NoRowsError, Table, literal

OBJECTS = "read_json_objects($path, format = 'auto')"
LISTED = 100  # keys that are not read serve only for messages

Keys = tuple[str, ...]


def open_json(
    connection: duckdb.DuckDBPyConnection, name: str, path: Path, expect: Collection[str]
) -> Table:
    """The table in a file. The parts of inner objects are columns too, such as "user.age"."""
    wanted = set(map(fold, expect))
    found = _find_keys(connection, path, f"LIMIT {SAMPLE_ROWS}")
    if not wanted <= set(map(fold, found)):
        found |= _find_keys(connection, path, "")
    if not found:
        raise NoRowsError(f"{name} is empty")
    names = tuple(key for i, key in enumerate(found) if i < LISTED or fold(key) in wanted)
    pointers = ["".join(map(_escaped, found[key])) for key in names]
    columns = ", ".join(f"cells[{i + 1}] AS c{i}" for i in range(len(names)))
    rows = f"(SELECT {columns} FROM (SELECT json_extract(json, $keys) AS cells FROM {OBJECTS}))"
    parameters = {"path": literal(path), "keys": pointers}
    return Table(connection, name, names, ["json"] * len(names), rows, parameters)


def _find_keys(connection: duckdb.DuckDBPyConnection, path: Path, limit: str) -> dict[str, Keys]:
    """The keys that lead to each column. A key with a dot wins over a path of that name."""
    query = f"""
        SELECT shape FROM (
            SELECT json_structure(json) AS shape, row_number() OVER () AS row
            FROM (FROM {OBJECTS} {limit})
        ) GROUP BY shape ORDER BY min(row)
    """
    shapes = connection.execute(query, {"path": literal(path)}).fetchall()
    paths = dict.fromkeys(keys for (shape,) in shapes for keys in _paths(json.loads(shape or "0")))
    found: dict[str, Keys] = {}
    for keys in sorted(paths, key=len):
        found.setdefault(".".join(keys), keys)
    return found


def _paths(shape: object) -> Iterator[Keys]:
    if isinstance(shape, dict):
        for key, inner in shape.items():
            yield (key,)
            yield from ((key, *rest) for rest in _paths(inner))


def _escaped(key: str) -> str:
    return "/" + key.replace("~", "~0").replace("/", "~1")
