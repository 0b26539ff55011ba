"""The package's one kind of warning."""

import sys
import warnings

INSIDE = ("hybrid_jax.", "contextlib")


class DataWarning(UserWarning):
    """The answer is as good as the data allow, and they limit it in a way that you should know.

    >>> issubclass(DataWarning, UserWarning)
    True
    """


def warn(message: str) -> None:
    """Raise a `DataWarning` at the user's own line, however deep the call has gone."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").startswith(INSIDE):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, DataWarning, stacklevel=level)
