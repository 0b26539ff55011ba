"""Parquet files as tables.

DuckDB renames a column "r" beside "R", so names come from the file's own schema.
"""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import duckdb

from hybrid_jax.data.tables.table import Kind, Table, literal

NUMBER_TYPES = ("int", "integer", "float", "double", "decimal", "boolean")
NESTED_TYPES = ("struct", "list", "array", "map")


class _Field(NamedTuple):
    name: str
    parts: list["_Field"]


def open_parquet(connection: duckdb.DuckDBPyConnection, name: str, path: Path) -> Table:
    """The table in a file. The parts of its structs are columns too, such as "user.age"."""
    file, parameters = "read_parquet($path, hive_partitioning = false)", {"path": literal(path)}
    types = [c[1] for c in connection.execute(f"FROM {file} LIMIT 0", parameters).description]
    schema = connection.execute("SELECT name, num_children FROM parquet_schema($path)", parameters)
    fields = _tree(iter(schema.fetchall())).parts
    stored = [f"stored{i}" for i in range(len(types))]
    columns = [(f.name, sql, of) for f, sql, of in zip(fields, stored, types, strict=True)]
    taken = {field.name for field in fields}
    for field, sql, of in zip(fields, stored, types, strict=True):
        columns += [part for part in _parts(field.name, field, sql, of) if part[0] not in taken]
    names, kinds = tuple(c[0] for c in columns), [_kind(c[2].id) for c in columns]
    selected = (
        f"{f'to_json({sql})' if kind == 'json' else sql} AS c{i}"
        for i, ((_, sql, _), kind) in enumerate(zip(columns, kinds, strict=True))
    )
    rows = f"(SELECT {', '.join(selected)} FROM {file} AS t({', '.join(stored)}))"
    declared, levels = _pandas_notes(connection, parameters)
    categorical = [i for i, column in enumerate(names) if column in declared]
    table = Table(connection, name, names, kinds, rows, parameters, categorical=categorical)
    if index := [f"c{names.index(level)}" for level in levels if level in names]:
        table.index = (
            table.fetch(index, 2**62).set_index(index).index.set_names([None] * len(index))
        )
    return table


def _tree(schema: Iterator[tuple[str, int | None]]) -> _Field:
    """A schema lists each field before its parts."""
    name, n_parts = next(schema)
    return _Field(name, [_tree(schema) for _ in range(n_parts or 0)])


def _parts(name: str, field: _Field, sql: str, of: Any) -> Iterator[tuple[str, str, Any]]:
    """The name, expression and type of everything inside a struct."""
    if of.id == "struct":
        for i, (part, (_, inner)) in enumerate(zip(field.parts, of.children, strict=True), 1):
            path, extracted = f"{name}.{part.name}", f"struct_extract_at({sql}, {i})"
            yield path, extracted, inner
            yield from _parts(path, part, extracted, inner)


def _pandas_notes(
    connection: duckdb.DuckDBPyConnection, parameters: dict[str, str]
) -> tuple[set[str], list[object]]:
    """The columns that pandas wrote as categories, and those of its index."""
    query = "SELECT value FROM parquet_kv_metadata($path) WHERE key = 'pandas'"
    notes = [json.loads(note) for (note,) in connection.execute(query, parameters).fetchall()]
    categories = {
        column.get("field_name", column.get("name"))
        for note in notes
        for column in note.get("columns", [])
        if column.get("pandas_type") == "categorical"
    }
    return categories, [level for note in notes for level in note.get("index_columns", [])]


def _kind(sql_type: str) -> Kind:
    if sql_type in NESTED_TYPES:
        return "json"
    return "number" if sql_type.endswith(NUMBER_TYPES) else "string"
