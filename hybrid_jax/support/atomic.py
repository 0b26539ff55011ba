"""Atomic writes."""

import glob
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

StrPath = str | os.PathLike[str]

LONGEST_STEM = 48  # characters, so that a scratch file's name fits wherever its target's does


@contextmanager
def atomic_path(path: StrPath) -> Iterator[Path]:
    """Yield a scratch path that replaces `path` only once it is whole and on disk.

    A link is followed, and a file keeps its permissions and, where allowed, its owner. Scratch
    files that killed processes left beside it are removed.
    """
    target = Path(os.path.realpath(Path(path).expanduser()))
    if not target.parent.is_dir():
        raise FileNotFoundError(f"cannot write {path}: there is no folder {target.parent}")
    if target.is_dir():
        raise IsADirectoryError(f"cannot write {path}: it is a folder")
    if os.path.lexists(target) and not target.is_file():
        raise OSError(f"cannot write {path}: it is not a regular file")
    if target.exists() and not os.access(target, os.W_OK):
        raise PermissionError(f"cannot write {path}: it is read-only")
    # The suffix is kept because many writers choose their format by it.
    start, end = f".{target.stem[:LONGEST_STEM]}.", f".partial{target.suffix[:LONGEST_STEM]}"
    _remove_abandoned(target.parent, start, end)
    scratch = target.with_name(f"{start}{os.getpid()}-{secrets.token_hex(4)}{end}")
    try:
        if target.exists():
            scratch.touch(0o600)  # no one else may read a private file while it is written
        yield scratch
        with scratch.open("rb+") as written:
            os.fsync(written.fileno())
        if target.exists():
            with suppress(OSError, AttributeError):
                os.chown(scratch, target.stat().st_uid, target.stat().st_gid)
            shutil.copymode(target, scratch)
        scratch.replace(target)
    finally:
        scratch.unlink(missing_ok=True)


def _remove_abandoned(folder: Path, start: str, end: str) -> None:
    for scratch in folder.glob(f"{glob.escape(start)}*{glob.escape(end)}"):
        import psutil  # seldom needed, and slow to load

        writer, dash, _ = scratch.name[len(start) : -len(end)].partition("-")
        is_running = bool(dash) and writer.isdigit() and psutil.pid_exists(int(writer) % 2**31)
        if "." not in writer and not is_running:
            with suppress(OSError):
                scratch.unlink()
