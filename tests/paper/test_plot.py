import io
from pathlib import Path

import matplotlib as mpl
import numpy as np
import pytest
import xarray as xr
from matplotlib import pyplot
from scipy import stats

import hybrid_jax as hj
from tests.paper.made_up import sweep

# From hj.reproduce("linear", trials=3, n_online=12).
SAVED = Path(__file__).parent / "format_1" / "linear.nc"
OKABE_ITO = {"#0072B2", "#E69F00", "#009E73", "#D55E00", "#CC79A7", "#56B4E9", "#F0E442", "#000000"}


@pytest.fixture(scope="module")
def linear():
    return xr.load_dataset(SAVED)


def labels(legend):
    return [text.get_text() for text in legend.get_texts()]


def test_curves_are_means_with_bands_and_a_dashed_baseline():
    result = sweep()
    figure = hj.plot(result)
    assert labels(figure.legends[0]) == ["p", "q", "no log"]
    for axes, name in zip(figure.axes, ["gap", "regret"], strict=True):
        cells = result[name].values[0, [0, 1, 0], [1, 1, 0]]
        assert axes.get_ylabel() == name
        assert [line.get_linestyle() for line in axes.lines] == ["-", "-", "--"]
        for samples, line, band in zip(cells, axes.lines, axes.collections, strict=True):
            np.testing.assert_allclose(line.get_xydata().T, [result["episode"], samples.mean(0)])
            interval = stats.ttest_1samp(samples, 0).confidence_interval(0.95)
            heights = np.unique(band.get_paths()[0].vertices[:, 1])
            np.testing.assert_allclose(heights, np.unique(interval))


def test_an_experiment_has_six_panels_of_the_right_cells(linear):
    figure = hj.plot(linear)
    grid = np.reshape(figure.axes, (2, 3))
    for (top, bottom), name in zip(grid.T, ["gap", "gap_uncertainty", "regret"], strict=True):
        by_behavior = linear[name].mean("trial").values[0, [0, 1, 2, 0], [1, 1, 1, 0]]
        by_size = linear[f"{name}_by_size"].mean("trial").values[0, [1, 2, 3, 0]]
        for axes, means in [(top, by_behavior), (bottom, by_size)]:
            np.testing.assert_allclose([line.get_ydata() for line in axes.lines], means, 1e-5)
            assert len(axes.collections) == 4
            assert len({line.get_color() for line in axes.lines} & OKABE_ITO) == 4
    assert "authors'" in grid[0, 1].get_title()
    assert [labels(axes.get_legend()) for axes in grid[:, 2]] == [
        ["k = ∞, C = 1", "k = 5, C = 2.88", "k = −10, C = 71.2", "no log"],
        ["N₀ = 1,000", "N₀ = 2,000", "N₀ = 4,000", "no log"],
    ]


def test_the_fitted_bounds_touch_the_data_and_never_cross_it(linear):
    for axes in hj.plot(linear, theory=True).axes[2:]:
        *cells, _bound = axes.lines
        assert len(cells) == 6
        assert max(line.get_ydata().max() for line in cells) == pytest.approx(1)


def test_selections_from_an_experiment_keep_their_labels(linear):
    assert labels(hj.plot(linear.sel(n_offline=2000)).legends[0])[1] == "Boltzmann(k=5), C = 2.88"
    assert labels(hj.plot(linear["gap_by_size"]).legends[0])[2:] == ["N₀ = 4,000", "no log"]


def test_users_text_stays_text_after_a_round_trip(tmp_path):
    texts = ["$x^$", "_hidden", r"<script>\frac{$$"]
    result = sweep(oracles=["$o^$"], behaviors=texts).assign_attrs(env="$e^$")
    result["gap"].attrs["long_name"] = "$g^$"
    result.to_netcdf(tmp_path / "result.nc")
    figure = hj.plot(xr.load_dataset(tmp_path / "result.nc"))
    with mpl.rc_context({"svg.fonttype": "none"}):
        figure.savefig(page := io.StringIO(), format="svg")
    assert labels(figure.legends[0]) == [*texts, "no log"]
    assert all(text in page.getvalue() for text in ["$x^$", "_hidden", "$o^$", "$e^$", "$g^$"])


@pytest.mark.slow
@pytest.mark.filterwarnings("error::UserWarning", "error::RuntimeWarning")
@pytest.mark.parametrize(
    ("result", "panels", "curves"),
    [
        (sweep(trials=1), 2, 3),
        (sweep(sizes=[0]), 2, 1),
        (sweep(sizes=[50]), 2, 2),
        (sweep(episodes=[0]), 2, 3),
        (sweep(oracles="AB"), 2, 6),
        (sweep(oracles="AB", behaviors="pqr", sizes=[5, 0, 50]), 4, 7),
        (sweep(behaviors=map(str, range(30))), 2, 31),
        (sweep() * 0, 2, 3),
        (sweep() - 1.5, 2, 3),
        (sweep().mean("trial"), 2, 3),
        (sweep().sel(oracle="A", behavior="q", n_offline=50, trial=2), 2, 1),
        (sweep()["regret"], 1, 3),
        (sweep().assign(mine=lambda result: 2 * result["gap"]), 3, 3),
        (xr.concat([sweep(), sweep("B", episodes=[0, 7])], "oracle", join="outer"), 2, 6),
    ],
)
def test_any_result_draws(result, panels, curves):
    figure = hj.plot(result)
    figure.draw_without_rendering()
    assert [len(axes.lines) for axes in figure.axes] == [curves] * panels
    for axes in figure.axes:
        bottom, top = axes.get_ylim()
        heights = np.concatenate([line.get_ydata() for line in axes.lines])
        assert bottom < heights.min() <= heights.max() < top


def test_a_gap_of_zero_shows_beside_large_and_tiny_ones():
    result = sweep(trials=1)["gap"] * [1, 1e-2, 1e-9, 0]
    (axes,) = hj.plot(result).axes
    assert axes.get_yscale() == "symlog"
    assert axes.get_ylim()[0] < 0


def test_a_notebook_shows_the_figure_once_and_no_setting_changes():
    settings, held = mpl.rcParams.copy(), pyplot.get_fignums()
    figure = hj.plot(sweep()["regret"])
    assert isinstance(figure, mpl.figure.Figure)
    assert figure._repr_png_().startswith(b"\x89PNG")
    # A figure that pyplot held would be shown again at the end of the cell.
    assert pyplot.get_fignums() == held
    assert mpl.rcParams == settings


def test_show_hands_the_figure_to_pyplot(monkeypatch):
    shown, figure = [], hj.plot(sweep()["regret"])
    monkeypatch.setattr(pyplot, "show", lambda: shown.append(pyplot.gcf()))
    figure.show()
    pyplot.close(figure)
    assert shown == [figure]


@pytest.mark.parametrize(
    ("result", "options", "error", "message"),
    [
        ("result.nc", {}, TypeError, "not str.*load_dataset"),
        (xr.Dataset({"rain": ("day", [1.0])}), {}, ValueError, "nothing to plot"),
        (sweep().isel(trial=[]), {}, ValueError, "trial dimension has no entries"),
        (sweep().assign_attrs(format_version=2), {}, ValueError, "version 2.*upgrade"),
        (sweep(), {"theory": True}, ValueError, "theory=True needs"),
        (sweep(), {"theory": "yes"}, TypeError, "theory must be"),
    ],
)
def test_bad_arguments(result, options, error, message):
    with pytest.raises(error, match=message):
        hj.plot(result, **options)


def test_a_vector_metric_alone_is_refused_with_the_dimension_to_select_along():
    result = xr.Dataset(
        {"theta": (("episode", "theta_dim_0"), np.ones((2, 3)))}, {"episode": [0, 1]}
    )
    with pytest.raises(ValueError, match="Select along theta_dim_0"):
        hj.plot(result)
