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


@pytest.mark.slow
def test_in_a_folder_of_the_users_own_the_command_keeps_even_small_programs(tmp_path):
    unset = dict.fromkeys(name for name in os.environ if name.startswith("JAX_"))
    with extra(COMPILE, **unset | {"JAX_COMPILATION_CACHE_DIR": tmp_path}) as process:
        assert finish(process) == (0, "")
    assert any(tmp_path.glob("jit_abs-*"))
