"""The figure for any result of `run`: its panels laid out, with their titles and a legend."""

import itertools
import math
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.legend import Legend

from hybrid_jax.drawing import curves, style
from hybrid_jax.drawing.curves import Curve
from hybrid_jax.drawing.style import coefficient_label
from hybrid_jax.plotting import abscissa, panels
from hybrid_jax.plotting.panels import Panel
from hybrid_jax.runner.dataset import along_oracle
from hybrid_jax.runner.settings import DIMS, ENV, LOG_ENV
from hybrid_jax.support import checks

#: In inches, as in the two-column styles of ICML and UAI.
WIDTHS = {"column": 3.25, "page": 6.75}
MAX_PANELS, MAX_ENTRIES = 64, 24
# A letter's width, in inches for each point of the font's size.
LETTER = 0.0082


class Options(NamedTuple):
    """The arguments of `plot` that lay a figure out."""

    metric: str | Sequence[str] | None = None
    panels: str | Sequence[str] | None = None
    xscale: str | None = None
    yscale: str | None = None
    width: str | float | None = None
    ax: Any = None
    x: str | None = None


def draw_sweep(result: xr.Dataset, options: Options) -> Figure:
    scales = {
        name: scale if scale is None else checks.choice(name, scale, ("linear", "log"))
        for name, scale in [("xscale", options.xscale), ("yscale", options.yscale)]
    }
    given, width = _given_axes(options), _inches(options.width)
    cells, names = _cells(result, options)
    if options.panels is None and len(given) != 1:
        names = panels.usual_panels(cells)
    if cells.sizes.get(LOG_ENV, 1) > 1 and not any(cells[x].dims == (LOG_ENV,) for x in names):
        names = [LOG_ENV, *names]  # a mean over logs of different bias would describe none of them
    unit = "trial"
    if ENV in cells.dims and not any(cells[name].dims == (ENV,) for name in names):
        cells, unit = _over_environments(cells)
    is_usual = options.panels is None and cells.sizes["oracle"] <= panels.FEW
    parts, variables = panels.split(cells, names, keeps_baseline=is_usual), list(cells.data_vars)
    if len(parts) > MAX_PANELS:
        raise ValueError(f"{len(parts):,} panels are more than {MAX_PANELS}: select some of them")
    if options.metric is None and len(given) == len(parts):
        main: list[Hashable] = [name for name in variables if name in ("value", "regret")]
        variables = main[:1] or variables

    font = 7.0 if width else 9.0
    grid = _fitted(given, parts, variables) if given else _new_axes(parts, variables, width, font)
    figure, looks = grid[0, 0].figure.figure, panels.Looks(parts, weight=1.0 if width else 1.5)
    entries: dict[str, Curve] = {}
    for name, own in zip(variables, grid, strict=True):
        drawn = {x: looks.curves(_flat(y.cells[name])) for x, y in zip(own, parts, strict=True)}
        curves.draw(drawn, is_gap=str(name).startswith("gap"), **scales)
        entries |= {curve.label: curve for each in drawn.values() for curve in each}
        for axes, part in zip(own, parts, strict=True):
            _name_axes(axes, cells[name], part.title, font if width else None)
    if given:
        _add_legend(grid[-1, -1], entries, ncols=1 + (len(entries) > 6), fontsize="small")
        return figure
    _share_labels(grid)
    if not width:
        has_trials = "trial" in result.coords or unit != "trial"
        caption = curves.caption(cells.sizes["trial"], unit) if has_trials else None
        _add_title(figure, [result.attrs.get("env"), panels.shared_label(cells, names), caption])
    _add_legend_below(figure, entries, font)
    return figure


def _cells(result: xr.Dataset, options: Options) -> tuple[xr.Dataset, list[str]]:
    """The variables to draw, over all of a run's dimensions, and what to make panels by."""
    if "log_size" in result.dims and "n_offline" not in result.coords:
        result = result.rename(log_size="n_offline")
    result = along_oracle(result)
    known = [x for x in {**result.sizes, **result.coords} if result[x].ndim == 1 and x != "episode"]
    names = [checks.choice("panels", x, list(map(str, known))) for x in _listed(options.panels)]
    totals = [str(name) for name, values in result.data_vars.items() if "episode" in values.dims]
    places = ["episode", *map(str, known), *totals]
    x = checks.choice("x", options.x or "episode", [name for name in places if name != "trial"])
    swept = [*names, x] if x in known else names
    if x in names:
        raise ValueError(f"{x} cannot be both x and one of panels")
    allowed = {ENV, LOG_ENV, *DIMS, *(result[name].dims[0] for name in swept)}
    variables = _variables(result, allowed, options.metric)
    cells = result[list(dict.fromkeys([*variables, *({x} & {*totals})]))]
    # Put back the dimensions that `.sel` or `.mean` took away. An unknown label is empty.
    for dim in DIMS:
        if dim not in cells.dims:
            cells = cells.expand_dims(dim if dim in cells.coords else {dim: [""]})
    for empty in (dim for dim, size in cells.sizes.items() if size == 0):
        raise ValueError(f"result is empty: its {empty} dimension has no entries")
    if "concentrability" in result and "behavior" in result.dims:
        pairs = zip(result["behavior"].values, result["concentrability"], strict=True)
        cells["behavior"] = [f"{name}, {coefficient_label(value)}" for name, value in pairs]
    numbered = {
        dim: np.arange(size) for dim, size in cells.sizes.items() if dim not in cells.coords
    }
    cells = cells.assign_coords(numbered).sortby("episode")
    if x in totals:
        return abscissa.along_total(cells[variables], cells[x]), names
    return cells if x == "episode" else abscissa.along_setting(cells, x), names


def _variables(result: xr.Dataset, dims: set[Hashable], wanted: object) -> list[Hashable]:
    """The gap, the regret and any metrics, without whatever else a study has stored."""
    chosen = [checks.choice("metric", x, list(map(str, result.data_vars))) for x in _listed(wanted)]
    names = [
        name
        for name, values in (result[chosen] if chosen else result).data_vars.items()
        if "episode" in values.coords and set(values.dims) <= dims and values.dtype.kind == "f"
    ]
    if len(names) < max(len(set(chosen)), 1):
        others = "".join(
            f". Select along {dim}, or make panels by it" for dim in result.dims if dim not in dims
        )
        raise ValueError(
            "result has nothing to plot: it needs a variable such as regret or gap, over "
            f"({', '.join(DIMS)}) or a selection from those that keeps the episode{others}"
        )
    # After a slice down to single values, only their names tell a run's variables from the rest.
    most = max(result[name].ndim for name in names)
    fullest = [name for name in names if result[name].ndim == most]
    if {"value", "reward", "steps"} <= {*fullest}:
        # The gap mirrors the value, and the reward the regret.
        spare = {"steps", "gap", "reward" if "regret" in fullest else "regret"}
        fullest = [name for name in fullest if name not in spare]
    return names if chosen else sorted(fullest, key=lambda name: name not in ("gap", "value"))


def _listed(names: object) -> Sequence[object]:
    return [] if names is None else names if isinstance(names, list | tuple) else [names]


def _over_environments(cells: xr.Dataset) -> tuple[xr.Dataset, str]:
    """Several environments take the trials' place, as the units behind each band."""
    if cells.sizes[ENV] == 1:
        return cells.isel({ENV: 0}), "trial"
    return cells.mean("trial", keep_attrs=True).rename({ENV: "trial"}), "environment"


def _flat(values: xr.DataArray) -> xr.DataArray:
    return values.squeeze([dim for dim in values.dims if dim not in DIMS])


def _inches(width: object) -> float | None:
    if isinstance(width, str):
        return WIDTHS[checks.choice("width, if it is not a number of inches,", width, WIDTHS)]
    return None if width is None else checks.number("width", width, 2, 100)


def _given_axes(options: Options) -> list[Axes]:
    if options.ax is None:
        return []
    given = list(np.ravel(options.ax))
    if not given or not all(isinstance(each, Axes) for each in given):
        raise TypeError(f"ax must be matplotlib Axes, not {checks.kind_of(options.ax)}")
    if options.width is not None:
        raise ValueError("width is for a new figure, and ax has one already: give one or the other")
    return given


def _fitted(given: list[Axes], parts: Sequence[Panel], variables: Sequence[Hashable]) -> np.ndarray:
    if len(given) != len(parts) * len(variables):
        raise ValueError(
            f"ax has {len(given)} Axes, and the figure needs {len(parts)} for each of "
            f"{checks.listing(variables)}: choose with metric= and panels="
        )
    return np.reshape(np.array(given, object), (len(parts), len(variables))).T


def _new_axes(
    parts: Sequence[Panel], variables: Sequence[Hashable], width: float | None, font: float
) -> np.ndarray:
    """Axes over [variables, panels]. Panels of one variable stand side by side if they fit."""
    fit = 3 if width is None else max(int(width / 1.6), 1)
    is_across = len(variables) == 1 or (width is not None and len(parts) <= fit)
    is_across &= len(parts) > 1 or fit < 2 * len(variables)
    lines = math.ceil(len(parts) / fit)
    columns = math.ceil(len(parts) / lines) if is_across else len(variables)
    rows = math.ceil(len(parts) * len(variables) / columns)
    across = 4.8 if width is None else width / columns
    height = 3.2 if width is None else min(max(across / 1.8, 1.45), 2.6)
    figure, grid = style.panels(rows, columns, size=(across, height))
    for axes in grid.flat[len(parts) * len(variables) :]:
        axes.remove()
    if width:
        figure.set_figheight(rows * height + 0.25)
        figure.set_layout_engine("constrained", w_pad=0.02, h_pad=0.02)
        for axes in figure.axes:
            axes.tick_params(labelsize=font, length=2, pad=1.5)
    used = grid.ravel()[: len(parts) * len(variables)]
    return used.reshape(len(variables), -1) if is_across else used.reshape(len(parts), -1).T


def _name_axes(axes: Axes, values: xr.DataArray, title: str, font: float | None) -> None:
    name = values.attrs.get("long_name", values.name)
    size: dict[str, Any] = {} if font is None else {"fontsize": font + 1}
    axes.set_ylabel(style.wrap(name, 40 if font is None else 22), **size, **style.PLAIN)
    axes.set_xlabel(axes.get_xlabel(), **size)
    if title:
        text = style.wrap(
            title, min(int(axes.bbox.width / axes.figure.dpi / (LETTER * (font or 9))), 55), 3
        )
        axes.set_title(text, fontsize=size.get("fontsize", 10), **style.PLAIN)


def _share_labels(grid: np.ndarray) -> None:
    """A panel beside another of the same variable needs no scale of its own."""
    for own in grid:
        for before, axes in itertools.pairwise(own):
            if before.get_subplotspec().rowspan == axes.get_subplotspec().rowspan:
                axes.set_ylabel("")
                axes.tick_params(labelleft=False)


def _add_title(figure: Figure, lines: Sequence[str | None]) -> None:
    letters = int(11.5 * figure.get_figwidth())
    title = "\n".join(style.wrap(line, letters) for line in lines if line)
    figure.suptitle(title, fontsize=10, **style.PLAIN)
    figure.set_figheight(figure.get_figheight() + 0.3)


def _add_legend_below(figure: Figure, entries: dict[str, Curve], font: float) -> None:
    """In as few rows as fit, with the figure made taller to hold them."""
    letters, count = int(figure.get_figwidth() / (LETTER * font)), len(entries)
    tight = {"handlelength": 1.6, "handletextpad": 0.4, "columnspacing": 0.9, "borderpad": 0.3}
    options = {"loc": "outside lower center", "fontsize": font, **tight}
    for columns in dict.fromkeys(
        math.ceil(min(count, MAX_ENTRIES) / n) for n in range(1, count + 1)
    ):
        if (legend := _add_legend(figure, entries, letters - 6, ncols=columns, **options)) is None:
            return
        width, height = np.divide(legend.get_window_extent().size, figure.dpi)
        if width < figure.get_figwidth() - 0.1 or columns == 1:
            figure.set_figheight(figure.get_figheight() + height)
            return
        legend.remove()


def _add_legend(
    owner: Any, entries: dict[str, Curve], letters: int = 40, **options: Any
) -> Legend | None:
    """One entry stands for the dashed curves of all oracles. A single curve needs none."""
    shown = [
        x._replace(colour=style.BLACK, marker=None) if x.dashed else x
        for x in sorted(entries.values(), key=lambda curve: curve.dashed)
    ]
    if len(shown) > MAX_ENTRIES:
        step = math.ceil(len(shown) / MAX_ENTRIES)
        options["title"], shown = f"one in {step} of {len(shown):,} curves", shown[::step]
    shown = [curve._replace(label=style.wrap(curve.label, letters)) for curve in shown]
    return curves.legend(owner, shown, **options) if len(shown) > 1 else None
