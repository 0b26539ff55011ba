import pytest

from hybrid_jax.cli.main import execute


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    """Run a command in this process, in an empty folder. Gives (status, output, errors)."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HYBRID_JAX_CACHE", str(tmp_path / "cache"))
    monkeypatch.delenv("HYBRID_JAX_TRACEBACK", raising=False)
    return lambda *arguments: (execute(list(map(str, arguments))), *capsys.readouterr())
