"""Real processes, really stopped."""

import os
import signal

import pytest
import xarray as xr

import hybrid_jax as hj
from hybrid_jax.cli.main import execute
from hybrid_jax.runner import schedule
from tests.runner.jobs import (
    TINY_FILE,
    assert_holds_the_tiny_run,
    command,
    finish,
    saved_bytes,
    tiny_run,
    wait_until,
)

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals"),
]


def test_a_killed_command_goes_on_to_the_same_bits_on_other_cores(tmp_path, monkeypatch, begun_at):
    folder = tmp_path / "run"
    arguments = ["run", str(TINY_FILE), "--out", str(tmp_path), "--resume", str(folder)]
    with command(*arguments, pause=0.2) as job:
        wait_until(lambda: saved_bytes(folder) > 1000, job)
        with pytest.raises(ValueError, match="in use by another run"):
            tiny_run(resume=folder)
        job.kill()
        assert job.wait() == -signal.SIGKILL
    monkeypatch.setattr(schedule, "_count_workers", lambda: 3)
    assert execute(arguments) == 0
    assert sum(begun_at) > 0
    assert_holds_the_tiny_run(tmp_path / "tiny.nc")


def test_ctrl_c_saves_at_once_and_leaves_no_traceback(tmp_path, begun_at):
    arguments = ["run", TINY_FILE, "--out", tmp_path, "--resume", tmp_path / "run"]
    with command(*arguments, pause=0.5, save_seconds=3600) as job:
        assert job.stdout.readline().startswith("block")
        job.send_signal(signal.SIGINT)
        status, errors = finish(job)
    assert status == 130
    assert errors.startswith("Interrupted.")
    assert errors.count("\n") == 1
    result = tiny_run(resume=tmp_path / "run")
    assert sum(begun_at) > 0
    xr.testing.assert_identical(result, tiny_run())


def test_a_killed_reproduce_goes_on_to_the_same_bits(tmp_path, begun_at):
    folder = tmp_path / "run"
    arguments = ["reproduce", "tabular", "--quick", "--out", str(tmp_path), "--resume", str(folder)]
    with command(*arguments, pause=0.3) as job:
        wait_until(lambda: saved_bytes(folder / "tabular" / "optimism-sizes") > 0, job)
    assert not (tmp_path / "tabular.nc").exists()
    assert execute(arguments) == 0
    resumed_tasks = len(begun_at)
    unbroken = hj.reproduce("tabular", quick=True)
    assert 0 < resumed_tasks < len(begun_at) - resumed_tasks
    xr.testing.assert_identical(xr.load_dataset(tmp_path / "tabular.nc"), unbroken)
