"""Keeps compiled programs between processes, in JAX's persistent cache.

JAX has one such cache for a whole process. It points at the package's folder only while the
package is at work, and never if the user has chosen a folder or turned it off.
"""

import os
import re
import threading
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import jax
import platformdirs
from jax.experimental.compilation_cache.compilation_cache import reset_cache

MAX_BYTES = 256 * 2**20
FAILURE = r"Error (?:reading|writing) persistent compilation cache entry for '([^']*)'"
FOLDER, THRESHOLD = "jax_compilation_cache_dir", "jax_persistent_cache_min_compile_time_secs"
IS_ON, DEFAULT_THRESHOLD = "jax_enable_compilation_cache", 1.0

_lock, _open, _users = threading.Lock(), ExitStack(), 0


def cache_folder() -> Path:
    """Where the package keeps whatever it could make or fetch again."""
    chosen = os.environ.get("HYBRID_JAX_CACHE")
    return Path(chosen or platformdirs.user_cache_dir("hybrid-jax")).expanduser()


@contextmanager
def keeping_programs() -> Iterator[None]:
    """Uses may nest, and overlap on several threads. The last to leave puts everything back."""
    global _users
    with _lock:
        if not _users and _setting(IS_ON) and _setting(FOLDER) is None:
            _open.enter_context(_cache_in(cache_folder() / "compiled"))
        _users += 1
    try:
        yield
    finally:
        with _lock:
            _users -= 1
            if not _users:
                _open.close()


@contextmanager
def _cache_in(folder: Path) -> Iterator[None]:
    before, changed_at = {name: _setting(name) for name in (FOLDER, THRESHOLD)}, _changed_at(folder)
    is_default = before[THRESHOLD] == DEFAULT_THRESHOLD
    ours = {FOLDER: str(folder), THRESHOLD: 0.0 if is_default else before[THRESHOLD]}
    try:
        _configure(ours)
        with _mending(folder):
            yield
    finally:
        # Another thread may have chosen a setting meanwhile.
        _configure({name: before[name] for name in ours if _setting(name) == ours[name]})
        if _changed_at(folder) != changed_at:
            _trim(folder)


@contextmanager
def _mending(folder: Path) -> Iterator[None]:
    """JAX warns of an entry that it cannot read, and compiles, but would never replace it."""
    show = warnings.showwarning

    def mend_or_show(message: Warning | str, *more: object, **named: object) -> None:
        if not (failure := re.match(FAILURE, str(message))):
            return show(message, *more, **named)  # type: ignore[arg-type]
        with suppress(OSError):
            for entry in folder.iterdir():
                if entry.name.startswith(f"{failure[1]}-"):
                    entry.unlink()

    with warnings.catch_warnings():
        warnings.filterwarnings("always", FAILURE)
        warnings.showwarning = mend_or_show
        yield


def _trim(folder: Path) -> None:
    """Delete the entries that were read longest ago. JAX's own limit needs a lock for each read."""
    with suppress(OSError):
        entries, kept = {entry: entry.stat() for entry in folder.glob("*-cache")}, 0
        for entry in sorted(entries, key=lambda entry: -entries[entry].st_atime):
            if (kept := kept + entries[entry].st_size) > MAX_BYTES:
                entry.unlink(missing_ok=True)


def _changed_at(folder: Path) -> int | None:
    with suppress(OSError):
        return folder.stat().st_mtime_ns
    return None


def _setting(name: str) -> object:
    return getattr(jax.config, name)


def _configure(settings: dict[str, object]) -> None:
    for name, value in settings.items():
        jax.config.update(name, value)
    reset_cache()
