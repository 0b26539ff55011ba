"""Keeps compiled programs between commands, in JAX's persistent cache."""

import os
import re
from contextlib import suppress
from pathlib import Path

import platformdirs

FAILURE = re.compile(r"Error (reading|writing) persistent compilation cache entry for '([^']*)'")


def enable() -> None:
    """Call it before JAX is imported. Variables that the user has set win."""
    os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(_folder()))
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")


def recover(warning: str) -> bool:
    """Deal with a warning from JAX if it is about this cache, and say whether it was.

    JAX compiles what it cannot read, so a broken cache costs only time. But it never replaces an
    entry that a crash cut short. The warning comes just before it would write one, and names the
    program, so that program's entries are deleted here.
    """
    failure = FAILURE.match(warning)
    if not failure or os.environ.get("JAX_COMPILATION_CACHE_DIR") != str(_folder()):
        return False
    with suppress(OSError):
        for entry in _folder().iterdir():
            if entry.name.startswith(f"{failure[2]}-"):
                entry.unlink()
    return True


def _folder() -> Path:
    root = os.environ.get("HYBRID_JAX_CACHE") or platformdirs.user_cache_dir("hybrid-jax")
    return Path(root).expanduser() / "compiled"
