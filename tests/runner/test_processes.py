"""Virtual devices, and real processes that meet on loopback."""

import os
import re
from contextlib import contextmanager

import pytest
import xarray as xr

from hybrid_jax.cli.main import execute
from tests.runner.jobs import (
    PATIENCE_SECONDS,
    TINY_FILE,
    assert_holds_the_tiny_run,
    command,
    finish,
    loopback_address,
    saved_bytes,
    wait_until,
)

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(os.name != "posix", reason="JAX has no CPU collectives there"),
]

STUDY = """
n_online = 100
trials = 2
env = { type = "LinearBandit.random", n_contexts = 2, n_arms = 3, n_features = 2, seed = [0, 1, 2] }
oracle = [{ name = "ours", type = "LinUCB", grid = { beta = [0.5, 2] } }]
"""


@contextmanager
def pair(*arguments, files=(TINY_FILE, TINY_FILE), pause=0.0):
    job = ["--coordinator", loopback_address(), "--processes", 2, *arguments, "--process-id"]
    with (
        command("run", files[0], *job, 0, pause=pause) as first,
        command("run", files[1], *job, 1, pause=pause) as second,
    ):
        yield first, second


def test_losing_a_process_ends_the_other_and_the_pair_goes_on_to_equal_one_process(tmp_path):
    arguments = ["--out", tmp_path, "--resume", tmp_path / "run"]
    with pair(*arguments, pause=0.3) as (first, second):
        wait_until(lambda: saved_bytes(tmp_path / "run") > 1000, first)
        second.kill()
        status, errors = finish(first)
    assert status == 1
    assert "error: lost contact with another process" in errors

    with pair(*arguments) as processes:
        printed = [each.communicate(timeout=PATIENCE_SECONDS)[0] for each in processes]
        assert [each.returncode for each in processes] == [0, 0]
    assert ["Data:" in text for text in printed] == [True, False]
    blocks, all_blocks = [text.count("block on") for text in printed], 6 * 25 + 4 * 3
    assert min(blocks) > 0
    assert sum(blocks) < all_blocks
    assert_holds_the_tiny_run(tmp_path / "tiny.nc")


def test_two_processes_share_a_study_of_several_environments(tmp_path):
    study = tmp_path / "study.toml"
    study.write_text(STUDY)
    with pair("--out", tmp_path / "two", files=(study, study)) as processes:
        assert [finish(each)[0] for each in processes] == [0, 0]
    assert execute(["run", str(study), "--out", str(tmp_path / "one")]) == 0
    one, two = (xr.load_dataset(tmp_path / name / "study.nc") for name in ("one", "two"))
    assert (one.sizes["env"], one.sizes["oracle"]) == (3, 2)
    xr.testing.assert_identical(one, two)


def test_losing_the_coordinator_ends_the_other(tmp_path):
    with pair("--out", tmp_path, "--resume", tmp_path / "run", pause=0.3) as (first, second):
        wait_until(lambda: saved_bytes(tmp_path / "run") > 0, second)
        first.kill()
        status, errors = finish(second)
    assert status != 0
    assert re.search("lost contact|JAX distributed service detected fatal errors", errors)


@pytest.mark.parametrize(
    ("line", "message"),
    [("seed = 1", "process 1 differs from process 0 in seed"), ("sed = 1", "unknown key 'sed'")],
)
def test_a_mistake_in_one_process_is_an_error_in_both(tmp_path, line, message):
    other = tmp_path / "other.toml"
    other.write_text(f"{line}\n{TINY_FILE.read_text()}")
    with pair("--out", tmp_path, files=(TINY_FILE, other)) as processes:
        for status, errors in map(finish, processes):
            assert status == 1
            assert message in errors


def test_trials_are_spread_over_all_devices(tmp_path):
    with command("run", TINY_FILE, "--out", tmp_path, pause=0.05, JAX_NUM_CPU_DEVICES=2) as job:
        printed, errors = job.communicate(timeout=PATIENCE_SECONDS)
        assert job.returncode == 0, errors
    assert len(set(re.findall("block on (.*)", printed))) == 2
    assert_holds_the_tiny_run(tmp_path / "tiny.nc")


LOCK = """
n_online = 20
n_offline = 5
trials = 3
env = { type = "CombinationLock", horizon = 2, n_actions = 2 }
log_env = { type = "CombinationLock", horizon = 2, n_actions = 2, seed = [0, 1] }
behavior = { type = "Demonstrator", epsilon = 0.5 }
oracle = { type = "BehaviorCloning", hidden = [], offline_updates = 20 }
"""


def test_two_processes_give_the_values_and_steps_that_one_does(tmp_path):
    (file := tmp_path / "lock.toml").write_text(LOCK)
    assert execute(["run", str(file), "--out", str(tmp_path / "one")]) == 0
    with pair("--out", tmp_path / "two", files=(file, file)) as processes:
        for status, errors in map(finish, processes):
            assert status == 0, errors
    one, two = (xr.load_dataset(tmp_path / name / "lock.nc") for name in ("one", "two"))
    xr.testing.assert_identical(one, two)
    assert one["steps"].sel(episode=20).values.ravel().tolist() == [40] * 6
