import errno
import itertools
import json
import os
import shutil
from contextlib import contextmanager
from pathlib import Path

import jax
import numpy as np
import pytest
import xarray as xr

import hybrid_jax as hj
from hybrid_jax.runner import progress as saving
from hybrid_jax.runner import schedule
from hybrid_jax.runner.tasks import Driver
from tests.runner.counting import Counter, Echo, Idle
from tests.runner.jobs import tiny_run

FILES = ["hybrid-jax-run.json", "progress-0.npz", "values-0.bin"]


class StoppedError(Exception):
    pass


@contextmanager
def stopped_after(blocks):
    """One worker, which saves after every block and breaks down after so many."""
    count, advance, note = itertools.count(1), Driver.advance, saving.SavedProgress.note

    def limited(driver, progress):
        for _ in advance(driver, progress):
            yield
            if next(count) >= blocks:
                raise StoppedError

    def note_and_save(self, *arguments, is_last):
        note(self, *arguments, is_last=is_last)
        self.save()

    with pytest.MonkeyPatch.context() as patch, pytest.raises(StoppedError):  # noqa: PT012
        patch.setattr(Driver, "advance", limited)
        patch.setattr(saving.SavedProgress, "note", note_and_save)
        patch.setattr(schedule, "_count_workers", lambda: 1)
        yield


def contents(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir() if "lock" not in file.name}


def assert_refused(folder, message, **changes):
    before = contents(folder)
    with pytest.raises(ValueError, match=message):
        tiny_run(resume=folder, **changes)
    assert contents(folder) == before


@pytest.fixture(scope="module")
def unbroken():
    return tiny_run()


@pytest.fixture(scope="module")
def half_done(tmp_path_factory):
    folder = tmp_path_factory.mktemp("half_done")
    with stopped_after(30):
        tiny_run(resume=folder)
    return folder


@pytest.fixture
def folder(half_done, tmp_path):
    return shutil.copytree(half_done, tmp_path / "run")


def test_stops_in_the_log_online_and_between_tasks_change_no_bit(tmp_path, unbroken):
    for blocks in [1, 1, 1, 1, 18, 1, 1, 40]:
        with stopped_after(blocks):
            tiny_run(resume=tmp_path)
    xr.testing.assert_identical(tiny_run(resume=tmp_path), unbroken)


def test_a_finished_run_is_only_read(folder, unbroken, monkeypatch):
    tiny_run(resume=folder)
    before = contents(folder)
    monkeypatch.setattr(Driver, "begin", None)
    xr.testing.assert_identical(tiny_run(resume=str(folder)), unbroken)
    assert contents(folder) == before


@pytest.mark.slow
def test_each_value_is_written_once_however_often_it_saves(tmp_path):
    every_episode = {"checkpoints": range(20_001), "n_offline": 0, "trials": 54}
    with stopped_after(39):
        tiny_run(resume=tmp_path, **every_episode)
    result = tiny_run(resume=tmp_path, **every_episode).isel(behavior=0)
    assert sum(map(len, contents(tmp_path).values())) < 1.05 * 2 * result["regret"].nbytes


@pytest.mark.slow
def test_a_run_of_no_episodes_can_be_saved(tmp_path):
    first, second = (tiny_run(resume=tmp_path, n_online=0) for _ in range(2))
    xr.testing.assert_identical(first, second)
    xr.testing.assert_identical(first, tiny_run(n_online=0))


def test_what_a_crash_left_half_written_is_dropped(folder, unbroken):
    with (folder / "values-0.bin").open("ab") as values:
        values.write(b"half a piece")
    (folder / ".progress-0.0a1b2c3d.partial.npz").write_bytes(b"half a file")
    for _ in range(2):
        xr.testing.assert_identical(tiny_run(resume=folder), unbroken)
    assert sorted(contents(folder)) == FILES


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"seed": 1, "trials": 4}, "trials was 3, now 4; seed was 0, now 1"),
        ({"oracle": hj.LinUCB(beta=2.0)}, r"oracles\[0\].beta was 1.0, now 2.0"),
        ({"n_offline": [0]}, r"n_offline was \[0, 2500\], now \[0\]"),
        ({"metrics": {"one": lambda *_: 1}}, "metrics was"),
        ({"dtype": "float64"}, "dtype was float32, now float64"),
        (
            {"env": hj.LinearBandit([[[1.0], [-0.5]], [[0.1], [0.2]]], [0.02])},
            "env.theta has other entries",
        ),
    ],
)
def test_other_settings_are_named(folder, changes, message):
    assert_refused(folder, message, **changes)


@pytest.mark.parametrize("name", FILES)
@pytest.mark.parametrize("damage", ["flipped", "cut", "emptied", "removed"])
def test_damage_is_found_and_left_alone(folder, name, damage):
    content = bytearray((folder / name).read_bytes())
    content[content.find(b"25000") if name.endswith("json") else len(content) // 2] ^= 1
    (folder / name).write_bytes(content[: {"cut": len(content) // 3, "emptied": 0}.get(damage)])
    if damage == "removed":
        (folder / name).unlink()
    assert_refused(folder, f"damaged: {name}")


def test_files_of_another_run_are_refused(folder, tmp_path):
    tiny_run(resume=tmp_path / "other", seed=1)
    for name in FILES[1:]:
        shutil.copy(tmp_path / "other" / name, folder)
    assert_refused(folder, "belongs to another run")


def test_a_newer_format_is_refused(folder):
    (folder / FILES[0]).write_text(json.dumps({"format_version": 99}))
    assert_refused(folder, "format 99.*upgrade")


def test_other_software_gets_a_warning(folder, monkeypatch):
    monkeypatch.setattr(jax, "__version__", "99.0")
    with pytest.warns(UserWarning, match="jax_version was .*, now 99.0"):
        tiny_run(resume=folder)


def test_a_path_that_is_not_for_a_run_is_refused(tmp_path):
    (tmp_path / "thesis.tex").write_text("mine")
    assert_refused(tmp_path, "other files, such as thesis.tex")
    assert len(list(tmp_path.iterdir())) == 1
    with pytest.raises(ValueError, match=r"resume must be a folder, but .* is a file"):
        tiny_run(resume=tmp_path / "thesis.tex")
    with pytest.raises(TypeError, match="resume must be the path of a folder"):
        tiny_run(resume=True)


@pytest.mark.parametrize("good_writes", [0, 1])
def test_a_full_disk_is_an_error_that_loses_no_save(folder, unbroken, good_writes):
    writes, before = itertools.count(), contents(folder)

    def fsync(descriptor):
        if next(writes) >= good_writes:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(os, "fsync", fsync)
        patch.setattr(saving, "SAVE_SECONDS", 0.001)
        with pytest.raises(OSError, match=r"cannot save to resume folder .*No space left"):
            tiny_run(resume=folder)
    assert contents(folder)["progress-0.npz"] == before["progress-0.npz"]
    xr.testing.assert_identical(tiny_run(resume=folder), unbroken)


# The samples were saved by `counting_run` under `stopped_after`. Never save one again: a new
# format gets its own. They use none of the package's oracles, so only the format is tested.


def counting_run(folder):
    sizes = {"n_offline": 7, "n_online": 3000, "trials": 2, "checkpoints": [0, 10, 1500, 3000]}
    return hj.run(Echo(), Counter(), behavior=Idle(), **sizes, resume=folder)


@pytest.mark.filterwarnings("ignore:resume folder .* other software")
@pytest.mark.parametrize("sample", ["format_1", "format_2", "format_3", "format_4"])
def test_a_folder_in_each_format_can_be_finished(tmp_path, begun_at, sample):
    folder = shutil.copytree(Path(__file__).with_name(sample), tmp_path / "run")
    result = counting_run(folder).squeeze()
    n = result["episode"].values
    assert begun_at == [2]
    np.testing.assert_array_equal(result["gap"], [7 + n] * 2)
    np.testing.assert_array_equal(result["regret"], [7 * n + n * (n - 1) / 2] * 2)
