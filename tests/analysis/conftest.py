import pytest

from hybrid_jax.choosing import bandits


@pytest.fixture
def no_kernel(monkeypatch):
    """Trying one takes most of the time of a test that evaluates many logs."""
    monkeypatch.setattr(bandits, "MOST_KERNEL_WORK", 0)
