import os
from pathlib import Path

import pytest
from hypothesis import settings

os.environ.setdefault("MPLBACKEND", "Agg")

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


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
