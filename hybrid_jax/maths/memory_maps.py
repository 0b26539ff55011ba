"""Keeps a long-lived process below the number of memory maps that Linux allows it.

Compiled code holds a few maps for each kernel, and JAX keeps thousands of programs. So about a
hundred runs of different sizes would reach the usual limit, at which XLA aborts the process.
"""

from contextlib import suppress
from pathlib import Path

import jax

MAPS, LIMIT = Path("/proc/self/maps"), Path("/proc/sys/vm/max_map_count")
FULL = 0.8


def make_room() -> None:
    """Before compiling: near the limit, drop JAX's programs. Those still wanted load again."""
    with suppress(OSError):  # other systems have no such limit
        if MAPS.read_bytes().count(b"\n") > FULL * int(LIMIT.read_text()):
            jax.clear_caches()
