import os
import re
import tempfile
from pathlib import Path

import pytest
from hypothesis import settings

os.environ.setdefault("MPLBACKEND", "Agg")
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # each core has a worker of its own

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")

COMPILES = re.compile(r"\b(run|simulate|reproduce|movielens_factors)\(")


def pytest_configure(config):
    """Compiling takes most of the time, so workers and subprocesses share what one run compiles."""
    if "JAX_COMPILATION_CACHE_DIR" not in os.environ:
        folder = tempfile.TemporaryDirectory()
        config.add_cleanup(folder.cleanup)
        os.environ["JAX_COMPILATION_CACHE_DIR"] = folder.name
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0.2")
    # With a limit on its size, JAX locks the cache while it writes.
    os.environ.setdefault("JAX_COMPILATION_CACHE_MAX_SIZE", str(2**31))


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """A docstring's example is slow if it compiles a whole trial or fit."""
    for item in items:
        examples = item.dtest.examples if isinstance(item, pytest.DoctestItem) else []
        if any(COMPILES.search(example.source) for example in examples):
            item.add_marker("slow")


@pytest.fixture(scope="session")
def outside_file():
    """Find a file that may not be redistributed, under the folder that HYBRID_JAX_DATA names."""

    def find(relative):
        folder = os.environ.get("HYBRID_JAX_DATA")
        if not folder:
            pytest.skip(f"set HYBRID_JAX_DATA to a folder that holds {relative}")
        path = Path(folder) / relative
        assert path.exists(), f"HYBRID_JAX_DATA is set, but {path} is missing"
        return path

    return find
