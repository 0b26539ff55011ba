"""The figure for any result of `run`: a column for each variable, and a curve for each cell."""

import itertools
import math
from collections.abc import Hashable, Iterator, Mapping, Sequence

import xarray as xr
from matplotlib.typing import ColorType

from hybrid_jax.plotting import curves, style
from hybrid_jax.plotting.curves import Curve
from hybrid_jax.plotting.style import coefficient_label
from hybrid_jax.runner.settings import DIMS

SWEPT = DIMS[:3]
MAX_ROWS, MAX_LEGEND_ENTRIES = 12, 24

Place = dict[str, int]


def draw_sweep(result: xr.Dataset) -> style.Figure:
    if "log_size" in result.dims and "n_offline" not in result.coords:
        result = result.rename(log_size="n_offline")
    variables = _variables(result)
    cells = _with_all_dims(result[variables])
    if "concentrability" in result and "behavior" in result.dims:
        pairs = zip(result["behavior"].values, result["concentrability"], strict=True)
        cells["behavior"] = [f"{name}, {coefficient_label(value)}" for name, value in pairs]
    places = _places(cells)
    row_dims = _row_dims(places)
    curve_dims = [dim for dim in SWEPT if dim not in row_dims and len(places[dim]) > 1]
    rows = list(_product(places, row_dims))

    figure, grid = style.panels(len(rows), len(variables), size=(4.8, 3.2))
    for name, column in zip(variables, grid.T, strict=True):
        drawn = {}
        for row, axes in zip(rows, column, strict=True):
            own = places | {dim: [place] for dim, place in row.items()}
            drawn[axes] = _curves(cells[name], own, curve_dims)
            axes.set_ylabel(style.wrap(cells[name].attrs.get("long_name", name), 40), **style.PLAIN)
            axes.set_title(style.wrap(_label(cells, row), 55), fontsize=10, **style.PLAIN)
        curves.draw(drawn, is_gap=str(name).startswith("gap"))

    shared = {dim: own[0] for dim, own in places.items() if len(own) == 1}
    if not cells["n_offline"].values.any():
        shared.pop("behavior", None)
    width = 55 * len(variables)
    lines = [result.attrs.get("env"), _label(cells, shared)]
    if "trial" in result.coords:
        lines.append(curves.caption(cells.sizes["trial"]))
    title = "\n".join(style.wrap(line, width) for line in lines if line)
    figure.suptitle(title, fontsize=10, **style.PLAIN)
    figure.set_figheight(figure.get_figheight() + 0.3)
    if len(drawn[axes]) > 1:
        _add_legend(figure, drawn[axes], width)
    return figure


def _variables(result: xr.Dataset) -> list[Hashable]:
    """The gap, the regret and any metrics, without whatever else a study has stored."""
    names = [
        name
        for name, values in result.data_vars.items()
        if "episode" in values.coords and set(values.dims) <= set(DIMS) and values.dtype.kind == "f"
    ]
    if not names:
        others = "".join(f". Select along {dim}" for dim in result.dims if dim not in DIMS)
        raise ValueError(
            "result has nothing to plot: it needs a variable such as regret or gap, over "
            f"({', '.join(DIMS)}) or a selection from those that keeps the episode{others}"
        )
    # After a slice down to single values, only their names tell a run's variables from the rest.
    most = max(result[name].ndim for name in names)
    names = [name for name in names if result[name].ndim == most]
    return sorted(names, key=lambda name: name != "gap")


def _with_all_dims(cells: xr.Dataset) -> xr.Dataset:
    """Put back the dimensions that `.sel` or `.mean` took away. An unknown label is empty."""
    for dim in DIMS:
        if dim not in cells.dims:
            cells = cells.expand_dims(dim if dim in cells.coords else {dim: [""]})
        if cells.sizes[dim] == 0:
            raise ValueError(f"result is empty: its {dim} dimension has no entries")
    return cells.sortby("episode")


def _places(cells: xr.Dataset) -> dict[str, list[int]]:
    """The places along each swept dimension, but for N0 = 0, which is every panel's baseline."""
    places = {dim: list(range(cells.sizes[dim])) for dim in SWEPT}
    logged = [place for place, size in enumerate(cells["n_offline"].values) if size != 0]
    return places | ({"n_offline": logged} if logged else {"behavior": [0]})


def _row_dims(places: Mapping[str, Sequence[int]]) -> list[str]:
    """Spread the shortest dimensions over rows, until a panel's curves fit the palette."""
    chosen: list[str] = []
    rows, n_curves = 1, math.prod(map(len, places.values()))
    swept = [dim for dim in ("oracle", "n_offline", "behavior") if len(places[dim]) > 1]
    for dim in sorted(swept, key=lambda dim: len(places[dim]))[:-1]:
        size = len(places[dim])
        if n_curves >= len(style.PALETTE) and rows * size <= MAX_ROWS:
            chosen.append(dim)
            rows, n_curves = rows * size, n_curves // size
    return chosen


def _product(places: Mapping[str, Sequence[int]], dims: Sequence[str]) -> Iterator[Place]:
    for indices in itertools.product(*(places[dim] for dim in dims)):
        yield dict(zip(dims, indices, strict=True))


def _curves(
    values: xr.DataArray, places: Mapping[str, Sequence[int]], named: Sequence[str]
) -> list[Curve]:
    sizes, cells = values["n_offline"].values.tolist(), list(_product(places, SWEPT))
    baselines = []
    if 0 in sizes and any(sizes):
        no_log = {**places, "behavior": [0], "n_offline": [sizes.index(0)]}
        baselines = list(_product(no_log, SWEPT))

    def curve(cell: Place, dims: Sequence[str], colour: ColorType, dashed: bool) -> Curve:
        label = _label(values, {dim: cell[dim] for dim in dims}) or "with the log"
        return Curve(label, values.isel(cell), colour, dashed)

    palette = style.colours(len(cells))
    drawn = [curve(cell, named, own, False) for cell, own in zip(cells, palette, strict=True)]
    if len(baselines) == 1:
        return [*drawn, curve(baselines[0], ["n_offline"], style.BLACK, True)]
    # Each oracle's baseline takes the colour of that oracle's first curve.
    firsts = palette[:: len(cells) // len(places["oracle"])]
    pairs = zip(baselines, firsts, strict=False)
    return drawn + [curve(cell, ["oracle", "n_offline"], own, True) for cell, own in pairs]


def _label(cells: xr.Dataset | xr.DataArray, place: Place) -> str:
    parts = []
    for dim, index in place.items():
        value = cells[dim].values[index]
        if dim == "n_offline" and not isinstance(value, str):
            value = f"N₀ = {value:,}" if value else "no log"
        parts.append(str(value))
    return ", ".join(filter(None, parts))


def _add_legend(figure: style.Figure, drawn: list[Curve], width: int) -> None:
    title = None
    if len(drawn) > MAX_LEGEND_ENTRIES:
        step = math.ceil(len(drawn) / MAX_LEGEND_ENTRIES)
        title, drawn = f"one in {step} of {len(drawn):,} curves", drawn[::step]
    drawn = [curve._replace(label=style.wrap(curve.label, width)) for curve in drawn]
    columns = max(1, min(width // (max(len(curve.label) for curve in drawn) + 6), len(drawn)))
    curves.legend(figure, drawn, loc="outside lower center", ncols=columns, title=title)
    figure.set_figheight(figure.get_figheight() + 0.22 * math.ceil(len(drawn) / columns))
