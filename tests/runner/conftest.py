import pytest

from hybrid_jax.runner.tasks import Driver


@pytest.fixture(autouse=True)
def _shared_cache(tmp_path_factory, monkeypatch):
    """Commands reuse each other's compiled programs, and leave the user's cache alone."""
    monkeypatch.setenv("HYBRID_JAX_CACHE", str(tmp_path_factory.getbasetemp() / "cache"))


@pytest.fixture
def begun_at(monkeypatch):
    """The block from which each task of this process went on."""
    blocks, advance = [], Driver.advance

    def watched(driver, progress):
        blocks.append(progress.blocks)
        return advance(driver, progress)

    monkeypatch.setattr(Driver, "advance", watched)
    return blocks
