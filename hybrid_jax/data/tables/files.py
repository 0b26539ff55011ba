"""The files that a folder, a pattern or a list stands for."""

import glob
import os
import re
from collections import Counter
from pathlib import Path
from typing import Any

from hybrid_jax.core.checks import listing
from hybrid_jax.core.warn import warn

TABLE_NAME = re.compile(
    r"\.(csv|tsv|txt|dat|(nd|ds)?jsonl?|parquet|pq|xls[xm]|vw|ldf)(\.gz)?$", re.I
)
# Hidden files, a writer's markers such as _SUCCESS, and a spreadsheet's locks, but no partition.
NOT_DATA = re.compile(r"[.~]|(_|readme|licen[cs]e)(?!.*=)", re.I)


def is_path(source: object) -> bool:
    return isinstance(source, str | os.PathLike)


def find_sources(source: object) -> list[object]:
    """Files in the order that a person would number them, or else the one data frame."""
    is_list = isinstance(source, list | tuple) and len(source) and all(map(is_path, source))
    if not (is_list or is_path(source)):
        return [source]
    given: Any = source if isinstance(source, list | tuple) else [source]
    files = [file for each in given for file in _files(Path(each).expanduser())]
    for file, count in Counter(
        str(file.resolve()).removesuffix(".gz") for file in files
    ).most_common(1):
        if count > 1:
            raise ValueError(
                f"{file} is named twice, gzipped or not, so its rows would count twice"
            )
    return list(files)


def _files(path: Path) -> list[Path]:
    if path.is_dir():
        inside = (file for file in path.rglob("*") if file.is_file())
        files = [x for x in inside if not any(map(NOT_DATA.match, x.relative_to(path).parts))]
        tables = [file for file in files if TABLE_NAME.search(file.name)]
        if not tables:
            raise ValueError(f"{path} is a folder with no CSV, JSON, Parquet or xlsx file in it")
        if others := sorted({file.name for file in files} - {file.name for file in tables}):
            warn(f"in {path}, {listing(others, 3)} was left out, since its name is not a table's")
    elif path.exists() or not re.search(r"[*?\[]", str(path)):
        return [path]
    else:
        found = [*map(Path, glob.glob(str(path), recursive=True))]  # noqa: PTH207
        in_folders = (file for folder in found if folder.is_dir() for file in _files(folder))
        tables = [file for file in found if file.is_file()] or [*in_folders]
        if not tables:
            raise FileNotFoundError(f"no file matches {path}")
    return sorted(tables, key=lambda x: re.sub(r"\d+", lambda n: n[0].zfill(20), str(x)))
