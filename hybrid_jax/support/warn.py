"""The package's one kind of warning."""

import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

INSIDE = ("hybrid_jax.", "contextlib")
_collector: ContextVar[list[str] | None] = ContextVar("collector", default=None)


class DataWarning(UserWarning):
    """The answer is as good as the data allow, and they limit it in a way that you should know.

    >>> issubclass(DataWarning, UserWarning)
    True
    """


def warn(message: str) -> None:
    """Raise a `DataWarning` at the user's own line, however deep the call has gone."""
    if (found := _collector.get()) is not None:
        return found.append(message)
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").startswith(INSIDE):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, DataWarning, stacklevel=level)


@contextmanager
def collected() -> Iterator[list[str]]:
    """The messages that `warn` gets in this thread, which are then not raised."""
    token = _collector.set(found := list[str]())
    try:
        yield found
    finally:
        _collector.reset(token)
