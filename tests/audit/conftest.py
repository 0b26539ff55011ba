import pytest

import hybrid_jax as hj
from tests.cli.conftest import cli  # noqa: F401


@pytest.fixture(scope="session")
def shop():
    """The example log."""
    columns = {"action": "offer", "reward": "profit", "propensity": "propensity"}
    return hj.read_log(hj.example_log(), context=["age", "device"], **columns)
