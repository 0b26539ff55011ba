"""The commands, run in this process."""

import socket
from pathlib import Path

import pytest
import xarray as xr

import hybrid_jax as hj
from hybrid_jax.paper.verdicts import brief
from tests.runner.jobs import TINY_FILE, assert_holds_the_tiny_run, tiny_run


@pytest.fixture
def reproduced(monkeypatch):
    """The calls to `reproduce`. Only MovieLens is real, and its download meets a closed port."""
    calls, real = [], hj.reproduce

    def reproduce(name, **options):
        calls.append((name, options))
        if name == "movielens":
            return real(name, **options)
        (options["out"] / f"{name}.png").touch()
        return xr.Dataset(attrs={"verdicts": f"verdicts on {name}"})

    monkeypatch.setattr(hj, "reproduce", reproduce)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{closed.getsockname()[1]}/ml-100k.zip"
        monkeypatch.setenv("HYBRID_JAX_MOVIELENS_URL", url)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield calls


def test_run_writes_what_the_call_returns_and_plot_draws_it_again(cli):
    status, printed, errors = cli("run", TINY_FILE)
    assert (status, errors) == (0, "")
    assert_holds_the_tiny_run("results/tiny.nc")
    assert Path("results/tiny.png").read_bytes().startswith(b"\x89PNG")
    _, _, no_log, _, greedy_log, *_ = printed.splitlines()
    regret = tiny_run()["regret"].isel(oracle=0, behavior=1, episode=-1).mean("trial").values
    assert f" {brief(regret[0])} +/- " in no_log
    assert f" {brief(regret[1])} +/- " in greedy_log

    assert cli("plot", "results/tiny.nc", "--out", "new/figure.pdf")[0] == 0
    assert Path("new/figure.pdf").read_bytes().startswith(b"%PDF")


def test_reproduce_runs_figure_1_at_full_size_by_default(cli, reproduced):
    status, printed, _ = cli("reproduce")
    assert status == 0
    assert [(name, o["quick"], o["trials"], o["n_online"]) for name, o in reproduced] == [
        ("linear", False, None, None),
        ("tabular", False, None, None),
    ]
    assert "verdicts on tabular\nFiles in results: tabular.png\n" in printed


def test_without_ratings_or_network_all_finishes_the_others_and_fails(cli, reproduced):
    status, printed, errors = cli("reproduce", "all", "--quick")
    assert status == 1
    for name in ("linear", "tabular", "mountain-car", "lower-bound"):
        assert f"verdicts on {name}" in printed
    assert errors.splitlines()[-1].startswith("error: movielens did not run")
    assert "--ratings PATH" in errors


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("reproduce linear tabulr", "Did you mean 'tabular'?"),
        ("reproduce all --ratings none.data", "none.data"),
        ("reproduce --out file/out", "cannot write file/out/linear.nc: Not a directory"),
        ("run tiny.toml --out file", "cannot write file/tiny.nc: Not a directory"),
        ("run tiny.toml --out folder.nc", "cannot write folder.nc: it is a folder"),
        ("run tiny.toml --resume file", "resume must be a folder"),
        ("run none.toml", "none.toml: No such file"),
        ("run tiny.toml --processes 2", "must be given together"),
        ("run tiny.toml --coordinator 127.0.0.1 --processes 2 --process-id 0", "HOST:PORT"),
        ("run tiny.toml --coordinator 127.0.0.1:0 --processes 2 --process-id 2", "must be below"),
        ("plot none.nc", "none.nc: No such file"),
        ("plot tiny.toml", "tiny.toml is not a netCDF file"),
        ("plot other.nc", "nothing to plot"),
        ("plot other.nc --out figure.doc", "must end in one of .png, .pdf, .svg"),
    ],
)
def test_a_mistake_gets_one_line_before_any_work(cli, reproduced, monkeypatch, arguments, message):
    monkeypatch.setattr("hybrid_jax.runner.run.execute", None)
    Path("file").touch()
    Path("folder.nc").mkdir()
    Path("tiny.toml").write_text(TINY_FILE.read_text())
    xr.Dataset({"rain": ("day", [1.0])}).to_netcdf("other.nc")
    status, printed, errors = cli(*arguments.split())
    assert (status, printed) == (1, "")
    assert errors.startswith("error: ")
    assert errors.count("\n") == 1
    assert message in errors


def test_a_full_disk_keeps_the_earlier_result(cli):
    resource = pytest.importorskip("resource")
    Path("mine.nc").write_text("earlier")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (4096, limits[1]))
    try:
        status, _, errors = cli("run", TINY_FILE, "--out", "mine.nc")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert status == 1
    assert errors.startswith("error: cannot write mine.nc")
    assert {file.name: file.read_text() for file in Path().iterdir()} == {"mine.nc": "earlier"}


def test_a_bug_gets_one_line_unless_its_traceback_is_asked_for(cli, monkeypatch):
    monkeypatch.setattr(hj, "reproduce", lambda name, **_: {}[name])
    assert "unexpected KeyError('linear')" in cli("reproduce")[2]
    monkeypatch.setenv("HYBRID_JAX_TRACEBACK", "1")
    with pytest.raises(KeyError):
        cli("reproduce")
