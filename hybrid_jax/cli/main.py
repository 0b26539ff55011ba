"""The command as a process: Ctrl-C, warnings, and one line in place of any traceback."""

import os
import signal
import sys
import warnings
from collections.abc import Sequence
from typing import Any, NoReturn

from hybrid_jax.cli import output

FAILED, INTERRUPTED = 1, 128 + signal.SIGINT


def main() -> NoReturn:
    # A shell starts background jobs with Ctrl-C ignored, and so it should stay.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, _interrupt)
    sys.unraisablehook, warnings.showwarning = _on_unraisable, _show_warning
    # In a folder of the user's own too, keep every program.
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
    sys.exit(execute(sys.argv[1:]))


def execute(arguments: Sequence[str]) -> int:
    """Run a command and return its exit status. No setting of the process changes."""
    status: Any = 0
    try:
        from hybrid_jax.cli.app import app  # here, so that Ctrl-C is handled while it loads

        app(list(arguments), prog_name="hybrid-jax")
    except SystemExit as stop:
        status = stop.code
    except KeyboardInterrupt:
        status = INTERRUPTED
    except Exception as error:
        if os.environ.get("HYBRID_JAX_TRACEBACK"):
            raise
        # Compiled libraries turn Ctrl-C into errors of their own.
        status = INTERRUPTED if signal.getsignal(signal.SIGINT) == signal.SIG_DFL else FAILED
        if status == FAILED:
            output.complain(error)
    if status == INTERRUPTED:
        output.note("Interrupted. With a resume folder, the same command goes on from here.")
    return status or 0


def _interrupt(*_: object) -> NoReturn:
    """The first Ctrl-C lets the run save its progress. A second ends the process at once."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    raise KeyboardInterrupt


def _on_unraisable(report: Any) -> None:
    # Python would print and drop a Ctrl-C that lands in JAX's garbage-collection callback.
    if isinstance(report.exc_value, KeyboardInterrupt):
        signal.raise_signal(signal.SIGINT)
    # An output that could not be flushed at exit has been reported, and still sets the status.
    elif not isinstance(report.exc_value, OSError):
        sys.__unraisablehook__(report)


def _show_warning(message: Warning | str, *_: object, **__: object) -> None:
    output.note(f"warning: {message}")
