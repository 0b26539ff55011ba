"""Keeps compiled programs between processes, in JAX's persistent cache."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import platformdirs

MAX_BYTES = 256 * 2**20


def cache_folder() -> Path:
    """Where the package keeps whatever it could make or fetch again."""
    chosen = os.environ.get("HYBRID_JAX_CACHE")
    return Path(chosen or platformdirs.user_cache_dir("hybrid-jax")).expanduser()


@contextmanager
def keeping_programs() -> Iterator[None]:
    """Point the cache at the package's folder, on this thread, unless the user has chosen one."""
    with ExitStack() as stack:
        # JAX's settings for one thread are not public. Without them, programs compile each time.
        with suppress(ImportError, AttributeError, TypeError, OSError):
            from jax._src import compilation_cache, config

            if config.enable_compilation_cache.value and not config.compilation_cache_dir.value:
                stack.enter_context(config.compilation_cache_max_size(MAX_BYTES))
                stack.enter_context(config.persistent_cache_min_compile_time_secs(0.0))
                stack.callback(compilation_cache.reset_cache)
                stack.enter_context(config.compilation_cache_dir(str(_private_folder())))
        yield


def _private_folder() -> Path:
    """A program holds the arrays that its code closed over, and is machine code."""
    folder = cache_folder() / "programs"
    folder.mkdir(0o700, parents=True, exist_ok=True)
    folder.chmod(0o700)  # which fails for one that is read-only, or another user's
    return folder
