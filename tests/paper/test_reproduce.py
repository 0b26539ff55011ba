import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import stats

import hybrid_jax as hj
from hybrid_jax.paper import budget

SIZES = {"trials": 8, "n_online": 1000}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("reproduce")


@pytest.fixture(scope="module")
def tabular(folder):
    return hj.reproduce("tabular", out=folder / "new" / "out", resume=folder / "saves", **SIZES)


@pytest.fixture(scope="module")
def lower_bound(folder):
    return hj.reproduce("lower-bound", quick=True, out=folder / "lower")


def assert_agrees_with_the_authors(result, table):
    """Within 4 standard errors, plus 3% for regret, or plus 15% and 0.002 for the gap."""
    table = pd.read_csv(table).query("episode <= 1000")
    table = table[table["experiment"] == result.attrs["experiment"]]
    assert len(table) >= 24
    for row in table.itertuples():
        name = "regret" if row.metric == "regret" else "gap_uncertainty"
        if row.n_offline in result["n_offline"]:
            cell = result[name].swap_dims(behavior="k").sel(k=row.k, n_offline=row.n_offline)
        else:
            cell = result[f"{name}_by_size"].sel(log_size=row.n_offline)
        ours = cell.sel(episode=row.episode).values.ravel()
        spread = ours.std(ddof=1)
        error = np.sqrt(spread**2 / len(ours) + max(spread, row.sd) ** 2 / row.trials)
        slack = 0.03 * row.mean if row.metric == "regret" else 0.15 * row.mean + 0.002
        assert abs(ours.mean() - row.mean) <= 4 * error + slack, row


@pytest.mark.slow
def test_tabular_agrees_with_the_authors(tabular, outside_file):
    assert_agrees_with_the_authors(tabular, outside_file("reference/authors.csv"))


@pytest.mark.slow
def test_cells_are_those_of_a_plain_run(tabular):
    plain = hj.run(
        hj.TabularMDP.paper(),
        hj.UCBVI(beta=15**0.5, bonus_cap=1.0),
        behavior=hj.Boltzmann(2),
        n_offline=[0, 500, 1000, 2000],
        checkpoints=tabular["episode"].values,
        **SIZES,
    )
    for name in ("regret", "gap"):
        assert tabular[name].dims == plain[name].dims
        np.testing.assert_array_equal(tabular[f"{name}_by_size"], plain[name][:, 0])
        np.testing.assert_array_equal(tabular[name][:, 1], plain[name][:, 0, [0, 2]])
    np.testing.assert_allclose(tabular["concentrability"], [1, 7.914, 16.36], rtol=1e-3)


@pytest.mark.slow
def test_files(tabular, folder):
    out = folder / "new" / "out"
    endings = [".nc", ".csv", ".png", ".pdf", "-theory.png", "-theory.pdf"]
    endings += ["-verdicts.txt", "-verdicts.csv"]
    assert {file.name for file in out.iterdir()} == {f"tabular{ending}" for ending in endings}
    for pattern, start in [("*.png", b"\x89PNG"), ("*.pdf", b"%PDF")]:
        assert all(file.read_bytes().startswith(start) for file in out.glob(pattern))
    xr.testing.assert_identical(xr.load_dataset(out / "tabular.nc"), tabular)
    assert (out / "tabular-verdicts.txt").read_text("ascii") == tabular.attrs["verdicts"] + "\n"

    row = pd.read_csv(out / "tabular-verdicts.csv", index_col="claim").loc["a log lowers regret"]
    none, logged = tabular["regret"].values[0, 1, :, :, -1]
    wanted = stats.ttest_rel(none, logged).confidence_interval(0.95)
    assert [row.difference_low, row.difference_high] == pytest.approx(wanted, rel=1e-4)

    summary = pd.read_csv(out / "tabular.csv")
    assert len(summary) == 3 * 6 * tabular.sizes["episode"]
    cell = summary.query("explore == 'uncertainty' and k == 0 and n_offline == 1000")
    means = tabular["gap_uncertainty"][0, 2, 1].mean("trial")
    np.testing.assert_allclose(cell["mean"], means, rtol=1e-5)


@pytest.mark.slow
def test_resuming_gives_the_same_result_and_refuses_another_seed(tabular, folder):
    xr.testing.assert_identical(hj.reproduce("tabular", resume=folder / "saves", **SIZES), tabular)
    with pytest.raises(ValueError, match="seed was 0, now 1"):
        hj.reproduce("tabular", resume=folder / "saves", seed=1, **SIZES)


@pytest.mark.slow
def test_the_lower_bound_measures_what_the_theorem_bounds(lower_bound):
    cell = lower_bound.sel(n_offline=500, episode=7).squeeze().mean("trial")
    assert cell["radius"] == pytest.approx(507**-0.5)
    # Half of a uniform log pulls the first arm, whose feature has a variance of 0.229 a side.
    assert cell["information"] == pytest.approx(0.229 * 507 / 2, rel=0.03)
    # Rice's distribution gives 1.58 r² for the error, and the floor is 1.24 r².
    assert cell["squared_error"] * 507 == pytest.approx(1.58, abs=0.35)
    assert cell["squared_error_floor"] * 507 == pytest.approx(1.24, abs=0.02)
    assert cell["regret_floor"] == pytest.approx(7 * cell["gap_floor"])
    assert "contradicted" not in lower_bound["verdict"].values


@pytest.mark.slow
def test_the_lower_bound_shows_its_fitted_slopes(lower_bound, folder):
    saved = xr.load_dataset(folder / "lower" / "lower-bound.nc")
    regret = saved["regret"].sel(n_offline=0).squeeze().mean("trial")
    slope = stats.linregress(np.log(regret["episode"]), np.log(regret)).slope
    row = saved.sel(claim="regret follows its rate in N1")
    assert row["difference"] == pytest.approx(slope - 0.5, abs=1e-5)
    axes = hj.plot(saved).axes[5]
    assert f"measured, slope {slope:.2f}" in [t.get_text() for t in axes.get_legend().get_texts()]
    np.testing.assert_allclose(axes.lines[1].get_ydata(), saved["regret_floor"].squeeze()[0])
    assert len(pd.read_csv(folder / "lower" / "lower-bound.csv")) == 3 * 4 * 4


@pytest.mark.parametrize(
    ("name", "options", "error", "message"),
    [
        ("mountaincar", {}, ValueError, "Did you mean 'mountain-car'"),
        ("linear", {"trials": 0}, ValueError, "trials must be at least 1"),
        ("linear", {"n_online": 0}, ValueError, "n_online must be at least 1"),
        ("lower-bound", {"n_online": 10}, ValueError, "n_online must be at least 64"),
        ("linear", {"seed": 0.5}, ValueError, "seed must be a whole number"),
        ("linear", {"quick": "no"}, TypeError, "quick must be"),
        ("linear", {"progress": "no"}, TypeError, "progress must be"),
        ("linear", {"out": 3}, TypeError, "out must be the path of a folder"),
        ("linear", {"out": "file"}, ValueError, "out must be a folder"),
        ("linear", {"out": "file/inside"}, OSError, "out: cannot write in"),
        ("linear", {"resume": True}, TypeError, "resume must be the path of a folder"),
        ("movielens", {"ratings": "missing"}, FileNotFoundError, "no file or folder missing"),
        ("movielens", {"ratings": 3}, TypeError, "ratings must be"),
    ],
)
def test_bad_arguments_are_refused_before_any_run(
    name, options, error, message, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(budget, "run", None)
    (tmp_path / "file").touch()
    with pytest.raises(error, match=message):
        hj.reproduce(name, **options)


def test_the_names_load_without_jax():
    code = "import sys, hybrid_jax.paper.names; assert 'jax' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.slow
def test_linear_agrees_with_the_authors(outside_file):
    table = outside_file("reference/authors.csv")
    assert_agrees_with_the_authors(hj.reproduce("linear", **SIZES), table)


@pytest.mark.slow
def test_movielens_runs_from_raw_ratings(outside_file):
    result = hj.reproduce("movielens", quick=True, ratings=outside_file("data/ml-100k/u.data"))
    assert result.attrs["held_out_rmse"] <= 0.93
    assert result["log_size"].values.tolist() == [0, 2000, 4000, 8000]
    assert result["verdict"].sel(claim="better coverage lowers the gap more") == "holds"


@pytest.mark.slow
def test_mountain_car_is_labelled_by_alpha(tmp_path):
    result = hj.reproduce("mountain-car", quick=True, trials=2, n_online=50, out=tmp_path)
    legend = hj.plot(result).axes[2].get_legend()
    assert [text.get_text() for text in legend.get_texts()] == [
        "α = 1",
        "α = 0.5",
        "α = 0",
        "no log",
    ]
    assert set(pd.read_csv(tmp_path / "mountain-car.csv")["alpha"].dropna()) == {1, 0.5, 0}
    # With no data all actions tie, and the first one alone never reaches the goal.
    assert (result["regret"].sel(n_offline=0, episode=1) == 1).all()
