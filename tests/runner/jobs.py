"""A tiny run, as a call and as a file, and ways to play it in other processes."""

import os
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import xarray as xr

import hybrid_jax as hj

ROOT = Path(__file__).parents[2]
TINY_FILE = Path(__file__).with_name("tiny.toml")
PATIENCE_SECONDS = 240


def tiny_run(**changes):
    """Two batches, the second one short, in each of three distinct cells."""
    call = {
        "env": hj.LinearBandit([[[1.0], [-0.5]], [[0.1], [0.2]]], [0.01]),
        "oracle": hj.LinUCB(beta=1.0),
        "behavior": [hj.Boltzmann(0), hj.Boltzmann(200)],
        "n_offline": [0, 2500],
        "n_online": 25_000,
        "trials": 3,
    }
    return hj.run(**call | changes)


def assert_holds_the_tiny_run(file):
    expected = tiny_run().assign_attrs(toml=TINY_FILE.read_text())
    xr.testing.assert_identical(xr.load_dataset(file), expected)


@contextmanager
def python(*arguments, **variables):
    """A Python process that does not outlive the block. A variable given as None is unset."""
    variables = os.environ | {"no_proxy": "127.0.0.1"} | variables
    with subprocess.Popen(
        [sys.executable, *map(str, arguments)],
        cwd=ROOT,
        env={name: str(value) for name, value in variables.items() if value is not None},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    ) as process:
        try:
            yield process
        finally:
            process.kill()


def command(*arguments, pause=0.0, save_seconds=0.001, **variables):
    """`hybrid-jax`, pausing after each block and saving all the time: see slowly.py."""
    return python("-m", "tests.runner.slowly", pause, save_seconds, *arguments, **variables)


def finish(process):
    """Its exit status and its standard error."""
    errors = process.communicate(timeout=PATIENCE_SECONDS)[1]
    return process.returncode, errors


def wait_until(condition, process):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not condition():
        assert process.poll() is None, process.stderr.read()
        assert time.monotonic() < deadline
        time.sleep(0.01)


def saved_bytes(folder):
    return sum(file.stat().st_size for file in folder.rglob("values-*.bin"))


def loopback_address():
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        return f"127.0.0.1:{free.getsockname()[1]}"
