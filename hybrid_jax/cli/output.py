"""What the commands print and write."""

import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TextIO

from hybrid_jax.support.atomic import atomic_path

EXPECTED_ERRORS = (ValueError, TypeError, OSError, ArithmeticError, ImportError, RuntimeError)


def say(text: str) -> None:
    """Print to standard output. If its reader has gone, the command still writes its files."""
    _print(text, sys.stdout)


def note(text: str) -> None:
    """Print to standard error, if that can be done."""
    with suppress(OSError):
        _print(text, sys.stderr)


def complain(error: Exception) -> None:
    if isinstance(error, OSError) and error.strerror:
        cause = f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    elif isinstance(error, MemoryError):
        cause = f"out of memory. {error}".rstrip()
    elif isinstance(error, EXPECTED_ERRORS):
        cause = str(error)
    else:
        cause = f"unexpected {error!r}. Set HYBRID_JAX_TRACEBACK=1 to see where it arose"
    note(f"error: {cause}")


def writable_file(path: Path) -> Path:
    """Make the file's folder and try writing there, so that a mistake shows before the work."""
    if path.is_dir():
        raise ValueError(f"cannot write {path}: it is a folder")
    with _naming(path):
        with suppress(FileExistsError):  # a file is in the way, which the next line says better
            path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryFile(dir=path.parent, buffering=0) as probe:
            probe.write(b"?")
    return path


@contextmanager
def writing(path: Path) -> Iterator[Path]:
    """`atomic_path`, with errors that name the file rather than its scratch copy."""
    with _naming(path), atomic_path(path) as scratch:
        yield scratch


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise OSError(f"cannot write {path}: {error.strerror or error}") from None


def _print(text: str, stream: TextIO | None) -> None:
    if stream is None:  # the command was started with it closed
        return
    encoding = stream.encoding or "utf-8"
    try:
        print(text.encode(encoding, "backslashreplace").decode(encoding), file=stream, flush=True)
    except OSError as error:
        # What is left in the buffer would fail again at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
        if not isinstance(error, BrokenPipeError):
            raise OSError(f"cannot print: {error.strerror}") from None
