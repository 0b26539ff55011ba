"""The command as a real process: its start, its pipes, Ctrl-C and its cache."""

import os
import signal

import pytest

import hybrid_jax as hj
from tests.runner.jobs import PATIENCE_SECONDS, finish, python

posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals and pipes")

# The real command, with one more that does what a test needs.
WITH_COMMAND = """
import gc, signal, sys
from hybrid_jax.cli import app, main, output

@app.app.command()
def extra():
    exec(code, globals())

code = sys.argv.pop()
signal.signal(signal.SIGINT, signal.default_int_handler)
main.main()
"""
COMPILE = "import jax; assert jax.jit(abs)(-2) == 2"


def extra(code, **variables):
    return python("-c", WITH_COMMAND, "extra", code, **variables)


def compile_with(cache, **variables):
    unset = dict.fromkeys(name for name in os.environ if name.startswith("JAX_"))
    with extra(COMPILE, HYBRID_JAX_CACHE=cache, **unset | variables) as process:
        assert finish(process) == (0, "")


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [("--help", "reproduce"), ("run --help", "--resume"), ("--version", hj.__version__)],
)
def test_help_and_version_load_no_numerics(arguments, expected):
    with python("-X", "importtime", "-m", "hybrid_jax", *arguments.split()) as process:
        printed, imports = process.communicate(timeout=PATIENCE_SECONDS)
    assert process.returncode == 0
    assert expected in printed
    loaded = {line.split("|")[-1].strip() for line in imports.splitlines()}
    assert "typer" in loaded
    assert not loaded & {"jax", "numpy", "pandas", "matplotlib"}


@posix
def test_the_work_goes_on_when_the_reader_has_gone():
    with extra("output.say('a' * 10**6); output.say('b'); output.note('done')") as process:
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == ("done\n", 0)


def test_text_that_the_terminal_cannot_show_is_escaped():
    with extra("output.say(chr(215))", PYTHONIOENCODING="ascii") as process:
        assert process.communicate(timeout=PATIENCE_SECONDS) == ("\\xd7\n", "")


@posix
def test_ctrl_c_is_not_lost_or_reported_as_another_error():
    with extra("gc.callbacks.append(lambda *_: signal.raise_signal(2)); gc.collect()") as process:
        assert finish(process) == (-signal.SIGINT, "")
    with extra("try: signal.raise_signal(2)\nfinally: raise ImportError('init')") as process:
        status, errors = finish(process)
    assert (status, errors.split()[0]) == (130, "Interrupted.")


def test_a_cache_entry_that_was_cut_short_is_replaced(tmp_path):
    compile_with(tmp_path)
    (entry,) = (tmp_path / "compiled").glob("jit_abs-*")
    entry.write_bytes(entry.read_bytes()[:50])
    compile_with(tmp_path)
    assert entry.stat().st_size > 500


def test_a_cache_that_cannot_be_written_is_no_error(tmp_path):
    (tmp_path / "file").touch()
    compile_with(tmp_path / "file")


def test_jax_s_own_variable_wins(tmp_path):
    compile_with(tmp_path / "default", JAX_COMPILATION_CACHE_DIR=tmp_path / "chosen")
    assert [entry.parent.name for entry in tmp_path.rglob("jit_abs-*")] == ["chosen"]
