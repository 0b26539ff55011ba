import io
import itertools

import matplotlib as mpl
import numpy as np
import pytest
import xarray as xr
from matplotlib.colors import to_rgb

import hybrid_jax as hj
from tests.paper.made_up import sweep
from tests.paper.test_plot import labels

METHODS = [f"method {number}" for number in range(9)]
NINE = sweep(oracles=METHODS, behaviors="p")
# Linear RGB as it is seen with no red cones, no green cones (Viénot et al., 1999), and all three.
EYES = [
    [[0.11238, 0.88762, 0], [0.11238, 0.88762, 0], [0.00401, -0.00401, 1]],
    [[0.29275, 0.70725, 0], [0.29275, 0.70725, 0], [-0.02234, 0.02234, 1]],
    np.eye(3),
]
TO_XYZ = np.array([[0.4339, 0.3762, 0.1899], [0.2126, 0.7152, 0.0722], [0.0178, 0.1095, 0.8728]])


def lab(colour, eye):
    x, y, z = np.cbrt(TO_XYZ @ (eye @ np.array(to_rgb(colour)) ** 2.2).clip(0))
    return np.array([116 * y - 16, 500 * (x - y), 200 * (y - z)])


def many(count):
    return xr.concat([(1 + i) * sweep(behaviors="p") for i in range(count)], "env")


def test_nine_methods_have_their_names_and_can_be_told_apart():
    figure = hj.plot(NINE, metric="regret", width="column")
    assert labels(figure.legends[0]) == METHODS
    assert [axes.get_title() for axes in figure.axes] == ["no log", "N₀ = 50"]
    first, second = ([(x.get_color(), x.get_marker()) for x in own.lines] for own in figure.axes)
    assert first == second
    colours, markers = zip(*first, strict=True)
    assert len(set(markers)) == 9
    for eye, (a, b) in itertools.product(EYES, itertools.combinations(colours, 2)):
        assert np.linalg.norm(lab(a, eye) - lab(b, eye)) > 10


@pytest.mark.slow
@pytest.mark.parametrize(("width", "inches"), [("column", 3.25), ("page", 6.75), (5.5, 5.5)])
def test_all_fits_the_width_and_the_pdf_has_no_type_3_font(width, inches):
    figure = hj.plot(NINE, width=width)
    figure.savefig(pdf := io.BytesIO(), format="pdf")
    assert b"/Type3" not in pdf.getvalue()
    assert b"/FontFile2" in pdf.getvalue()
    assert mpl.rcParams["pdf.fonttype"] == 3
    box = figure.get_tightbbox()
    assert figure.get_figwidth() == pytest.approx(inches)
    assert 0 <= box.x0 < box.x1 <= inches


def test_ordered_settings_get_a_ramp():
    grid = {"method": ("oracle", ["x"] * 3), "beta": ("oracle", [2, 1, 3])}
    by_beta = sweep(oracles="abc", sizes=[0]).assign_coords(grid)
    for result in (by_beta, sweep(behaviors="p", sizes=[20, 10, 30])):
        lightness = [lab(x.get_color(), np.eye(3))[0] for x in hj.plot(result).axes[0].lines]
        assert lightness[1] + 15 < lightness[0] < lightness[2] - 15


def test_many_environments_are_the_units_of_the_band_and_few_have_panels():
    result = many(5)
    (axes,) = hj.plot(result, metric="regret").axes
    units = result["regret"].mean("trial").values[:, 0, 0, 1]
    np.testing.assert_allclose(axes.lines[0].get_ydata(), units.mean(axis=0))
    top = units.mean(axis=0) + 2.776445 * units.std(axis=0, ddof=1) / 5**0.5
    assert axes.collections[0].get_paths()[0].vertices[:, 1].max() == pytest.approx(top.max())
    named = many(2).assign_coords(env=["easy", "$hard$"])
    assert [x.get_title() for x in hj.plot(named, metric="gap").axes] == ["easy", "$hard$"]


def test_panels_by_any_dimension():
    result = many(4).rename(env="noise")
    figure = hj.plot(result, metric="gap", panels="noise")
    assert [axes.get_title() for axes in figure.axes] == [f"noise = {i}" for i in range(4)]
    for axes, means in zip(figure.axes, result["gap"].mean("trial")[:, 0, 0, 1], strict=True):
        np.testing.assert_allclose(axes.lines[0].get_ydata(), means)
    assert len(hj.plot(NINE, panels=["oracle", "n_offline"], metric="gap").axes) == 18


def test_your_own_axes_with_log_scales():
    figure = mpl.figure.Figure()
    left, right = figure.subplots(1, 2)
    assert hj.plot(NINE, ax=left, xscale="log", yscale="log") is figure
    figure.draw_without_rendering()
    assert (left.get_xscale(), left.get_yscale(), left.get_ylabel()) == ("log", "log", "regret")
    assert labels(left.get_legend()) == [*METHODS, "no log"]
    assert (len(left.lines), len(right.lines), left.get_xlim()[0]) == (18, 0, 1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"panels": "oracles"}, "Did you mean 'oracle'"),
        ({"metric": "loss"}, "metric must be one of"),
        ({"width": "wide"}, "inches, must be one of"),
        ({"yscale": True}, "yscale must be one of"),
        ({"ax": "left"}, "ax must be matplotlib Axes"),
        ({"ax": mpl.figure.Figure().subplots(3)}, "ax has 3 Axes"),
        ({"theory": True, "width": "page"}, "leave out width"),
    ],
)
def test_mistakes(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        hj.plot(NINE, **options)


@pytest.mark.parametrize("own_axes", [False, True])
def test_every_panel_shows_all_of_its_curves(own_axes):
    ax = mpl.figure.Figure().subplots(3, sharey=True) if own_axes else None
    for axes in hj.plot(many(3), metric="regret", ax=ax).axes:
        assert max(line.get_ydata().max() for line in axes.lines) < axes.get_ylim()[1]
