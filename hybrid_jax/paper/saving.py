"""Writes an experiment's data, summary, verdicts and figures."""

from collections.abc import Callable
from pathlib import Path

import pandas as pd
import xarray as xr

from hybrid_jax.drawing.style import Figure
from hybrid_jax.maths.estimates import mean_interval
from hybrid_jax.paper.cells import VARIABLES, cells_of, has_all_cells, is_neural, parameter_of
from hybrid_jax.paper.figures.experiment import draw_experiment
from hybrid_jax.paper.figures.lower_bound import draw_lower_bound
from hybrid_jax.paper.figures.neural import draw_neural
from hybrid_jax.paper.figures.theory import draw_theory
from hybrid_jax.paper.floors import QUANTITIES, has_whole_grid
from hybrid_jax.paper.theory import has_coefficients
from hybrid_jax.paper.verdicts import verdict_frame
from hybrid_jax.support.atomic import atomic_path

DPI = 100


def save(result: xr.Dataset, folder: Path) -> None:
    """The data goes first: everything else can be made again from it."""
    name = result.attrs["experiment"]
    with atomic_path(folder / f"{name}.nc") as path:
        result.to_netcdf(path)
    for stem, table in {name: summary(result), f"{name}-verdicts": verdict_frame(result)}.items():
        with atomic_path(folder / f"{stem}.csv") as path:
            table.to_csv(path, index=False, float_format="%.6g")
    with atomic_path(folder / f"{name}-verdicts.txt") as path:
        path.write_text(result.attrs["verdicts"] + "\n", encoding="utf-8")

    figures = {name: own_figures(result)[0](result)}
    if has_coefficients(result):
        figures[f"{name}-theory"] = draw_theory(result)
    for stem, figure in figures.items():
        with atomic_path(folder / f"{stem}.png") as path:
            figure.savefig(path, dpi=DPI)
        # Laying a figure out costs as much as drawing it, and once is enough.
        figure.set_layout_engine(None)
        with atomic_path(folder / f"{stem}.pdf") as path:
            figure.savefig(path)


def own_figures(result: xr.Dataset) -> list[Callable[[xr.Dataset], Figure]]:
    """What draws a whole experiment. Any other result has nothing."""
    kinds = {has_all_cells: draw_experiment, has_whole_grid: draw_lower_bound}
    return [draw for fits, draw in (kinds | {is_neural: draw_neural}).items() if fits(result)]


def summary(result: xr.Dataset) -> pd.DataFrame:
    """A row for each variable, cell and checkpoint, with the mean over trials and its interval."""
    if is_neural(result):
        return _summarise_grid(result)
    return _summarise_cells(result) if has_all_cells(result) else _summarise_floors(result)


def _summarise_grid(result: xr.Dataset) -> pd.DataFrame:
    cells = result.isel(oracle=0).swap_dims(behavior="epsilon")
    return pd.concat(
        _rows({"metric": name} | place, cells[name].sel(place))
        for name in ("value", "reward", "steps")
        for epsilon in cells["epsilon"].values
        for size in cells["n_offline"].values
        for place in [{"epsilon": epsilon, "n_offline": size}]
    )


def _summarise_cells(result: xr.Dataset) -> pd.DataFrame:
    frames = []
    for variable in VARIABLES:
        metric, _, rule = variable.partition("_")
        for cell in cells_of(result, variable).distinct:
            about: dict[str, object] = {"metric": metric, "explore": rule or "optimism"}
            if cell.behavior is not None:
                about.update([parameter_of(result, cell)])
                if "concentrability" in result:
                    about["concentrability"] = float(result["concentrability"][cell.behavior])
            frames.append(_rows(about | {"n_offline": cell.n_offline}, cell.values))
    # The no-log cell comes first and has no behavior, so the last cell orders the columns.
    return pd.concat(frames)[frames[-1].columns]


def _summarise_floors(result: xr.Dataset) -> pd.DataFrame:
    frames = []
    for quantity in QUANTITIES:
        for size in result["n_offline"].values:
            line = result.isel(oracle=0, behavior=0).sel(n_offline=size)
            rows = _rows({"metric": quantity, "n_offline": size}, line[quantity])
            frames.append(rows.assign(floor=line[f"{quantity}_floor"], radius=line["radius"]))
    return pd.concat(frames)


def _rows(about: dict[str, object], values: xr.DataArray) -> pd.DataFrame:
    samples = values.transpose("trial", "episode").values
    sizes = {"episode": values["episode"].values, "trials": len(samples)}
    return pd.DataFrame(about | sizes | mean_interval(samples)._asdict())
