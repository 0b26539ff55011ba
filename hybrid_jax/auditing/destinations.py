"""Where an audit is written. This imports no JAX, so that a bad path is refused at once."""

import os
from pathlib import Path

from hybrid_jax.support.atomic import StrPath

SUFFIXES = (".html", ".htm", ".json", ".csv")


def destination(out: StrPath) -> Path:
    """The file that `out` stands for. A folder, or a name with no suffix, gets an audit.html."""
    if not isinstance(out, str | os.PathLike):
        raise TypeError(f"out must be a path, not {out!r}")
    path = Path(out).expanduser()
    if path.is_dir() or not path.suffix:
        path /= "audit.html"
    if path.suffix.lower() not in SUFFIXES:
        raise ValueError(f"out must be a folder, or end in .html, .json or .csv, not {str(out)!r}")
    return path
