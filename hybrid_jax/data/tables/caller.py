"""Warnings that point at the user's own line, however deep in the reader they arise."""

import sys
import traceback
import warnings
from itertools import takewhile

INSIDE = ("hybrid_jax.", "contextlib")


def warn(message: str) -> None:
    modules = (f.f_globals.get("__name__", "") for f, _ in traceback.walk_stack(sys._getframe()))
    depth = sum(1 for _ in takewhile(lambda module: module.startswith(INSIDE), modules))
    warnings.warn(message, stacklevel=depth + 1)
