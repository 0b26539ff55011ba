"""The files that a folder, a pattern or a list stands for. Each is read, or named as left out."""

import glob
import os
import re
from collections import Counter
from collections.abc import Iterator
from itertools import takewhile
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from hybrid_jax.support.checks import listing
from hybrid_jax.support.warn import warn

TABLE_NAME = re.compile(
    r"\.(csv|tsv|txt|dat|(nd|ds)?jsonl?|parquet|pq|xls[xm]|vw|ldf)(\.gz)?$", re.I
)
HIDDEN = re.compile(r"[._~](?!.*=)")  # but no partition, such as _kind=hat
# What writers and editors leave beside data: unfinished output, locks, copies and notes.
LITTER = re.compile(
    r"_temporary|\._.*|~\$.*|\.ipynb_checkpoints|(readme|licen[cs]e)(\.(txt|md))?", re.I
)
# These formats keep removed rows on disk, and say elsewhere which files count.
VERSIONED = {"_delta_log": "Delta", ".hoodie": "Hudi", "metadata/*.metadata.json": "Iceberg"}
WILDCARD = re.compile(r"[*?\[]")


def is_path(source: object) -> bool:
    return isinstance(source, str | os.PathLike)


def find_sources(source: Any) -> list[Any]:
    """Paths in the order that a person would number them, or else the one data frame."""
    given = source if isinstance(source, list | tuple) else [source]
    if not given or not all(map(is_path, given)):
        return [source]
    files = [file for each in given for file in _files(Path(each).expanduser())]
    [(file, count)] = Counter(str(x.resolve()).removesuffix(".gz") for x in files).most_common(1)
    if count > 1:
        raise ValueError(f"{file} is named twice, gzipped or not, so its rows would count twice")
    return files


def partition_columns(path: Path) -> dict[str, str]:
    """The columns that Spark, Hive, pandas and DuckDB put in folders' names, such as `day=9`."""
    pairs = (map(unquote, x.split("=", 1)) for x in path.absolute().parent.parts if "=" in x)
    return {name: "" if value == "__HIVE_DEFAULT_PARTITION__" else value for name, value in pairs}


def _files(path: Path) -> list[Path]:
    if path.is_dir():
        root, found = path, [path]
    elif path.exists() or not WILDCARD.search(str(path)):
        return [path]
    else:
        root = Path(*takewhile(lambda part: not WILDCARD.search(part), path.parts))
        found = sorted(map(Path, glob.glob(str(path), recursive=True)))  # noqa: PTH207
        if not found:
            raise FileNotFoundError(f"no file matches {path}")
    seen: set[Path] = set()
    inside = {x: x.relative_to(root).parts for each in found for x in _walk(each, seen)}
    _refuse_versioned({folder for file in inside for folder in file.absolute().parents})
    files = [x for x, parts in inside.items() if not any(map(LITTER.fullmatch, parts))]
    shown = [x for x in files if not any(map(HIDDEN.match, inside[x]))]
    # A pattern such as *.log says which files are tables, and * does not.
    named = set(found) if path.name.strip("*.") else set()
    tables = [x for x in shown if TABLE_NAME.search(x.name) or x in named]
    if not (tables := tables or [x for x in shown or files if x in set(found)]):
        raise ValueError(f"{path} is a folder with no CSV, JSON, Parquet or xlsx file in it")
    if others := {*shown, *(x for x in files if TABLE_NAME.search(x.name))}.difference(tables):
        warn(
            f"in {root}, these files were left out, since they are hidden or not named like "
            f"tables: {listing(sorted('/'.join(inside[x]) for x in others))}. To read them too, "
            "pass a list of files"
        )
    return sorted(tables, key=lambda x: re.sub(r"\d+", lambda n: n[0].zfill(20), str(x)))


def _walk(path: Path, seen: set[Path]) -> Iterator[Path]:
    """Links are followed, and what two of them lead to is met once."""
    if (real := path.resolve()) not in seen:
        seen.add(real)
        if not path.is_dir():
            yield path
            return
        for child in sorted(path.iterdir(), key=lambda child: (child.is_symlink(), child)):
            yield from _walk(child, seen)


def _refuse_versioned(folders: set[Path]) -> None:
    for marker, kind in VERSIONED.items():
        for folder in folders:
            if any(folder.glob(marker)):
                raise ValueError(
                    f"{folder} is a {kind} table, whose files may hold rows that were removed. "
                    f"Load it with a {kind} library, and pass the data frame"
                )
