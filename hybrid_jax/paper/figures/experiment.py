"""The six panels of one of the paper's experiments."""

import xarray as xr
from matplotlib.axes import Axes

from hybrid_jax.drawing import curves, style
from hybrid_jax.drawing.curves import Curve
from hybrid_jax.drawing.style import coefficient_label
from hybrid_jax.paper.cells import MIDDLE, Cell, Sweeps, cells_of, parameter_of

TITLES = {
    "gap": "Gap under Algorithm 1",
    "gap_uncertainty": "Gap under the authors' exploration",
    "regret": "Regret under Algorithm 1",
}
# The cell that both rows show is orange in both.
BEHAVIOR_COLOURS = (style.BLUE, style.ORANGE, style.GREEN)
SIZE_COLOURS = (style.SKY, style.PURPLE)


def draw_experiment(result: xr.Dataset) -> style.Figure:
    columns = {title: cells_of(result, variable) for variable, title in TITLES.items()}
    return draw_sweeps(result, columns, ["gap", "gap", "cumulative regret"])


def draw_sweeps(result: xr.Dataset, columns: dict[str, Sweeps], labels: list[str]) -> style.Figure:
    """A column for each title: by behavior above, and by size below. Like labels share a scale."""
    figure, grid = style.panels(2, len(columns), size=(4.2, 3.3))
    drawn: dict[Axes, list[Curve]] = {}
    for (title, cells), (top, bottom) in zip(columns.items(), grid.T, strict=True):
        drawn |= {top: _by_behavior(result, cells), bottom: _by_size(cells)}
        top.set_title(title, fontsize=11)
    for label in dict.fromkeys(labels):
        group = grid[:, [each == label for each in labels]].ravel()
        curves.draw({axes: drawn[axes] for axes in group}, is_gap=label == "gap")
        for axes in group:
            axes.set_ylabel(label)

    shared = cells.by_behavior[MIDDLE]
    headings = (
        f"By behavior, at N₀ = {shared.n_offline:,}",
        f"By N₀, at {behavior_label(result, shared)}",
    )
    for axes, heading in zip(grid[:, -1], headings, strict=True):
        curves.legend(
            axes,
            drawn[axes],
            title=heading,
            alignment="left",
            loc="center left",
            bbox_to_anchor=(1, 0.5),
        )
    figure.set_figwidth(figure.get_figwidth() + 1)
    figure.suptitle(heading_of(result), **style.PLAIN)
    return figure


def heading_of(result: xr.Dataset) -> str:
    return f"{result.attrs.get('title', 'Experiment')}: {curves.caption(result.sizes['trial'])}"


def behavior_label(result: xr.Dataset, cell: Cell) -> str:
    label = "{} = {:g}".format(*parameter_of(result, cell))
    return label.replace("alpha", "α").replace("epsilon", "ε").replace("inf", "∞").replace("-", "−")


def _by_behavior(result: xr.Dataset, cells: Sweeps) -> list[Curve]:
    drawn = []
    for cell, colour in zip(cells.by_behavior, BEHAVIOR_COLOURS, strict=True):
        label = behavior_label(result, cell)
        if "concentrability" in result:
            label += f", {coefficient_label(result['concentrability'][cell.behavior])}"
        drawn.append(Curve(label, cell.values, colour))
    return [*drawn, Curve("no log", cells.no_log.values, dashed=True)]


def _by_size(cells: Sweeps) -> list[Curve]:
    is_shared = [cell.n_offline == cells.by_behavior[MIDDLE].n_offline for cell in cells.by_size]
    others = iter(SIZE_COLOURS)
    colours = [BEHAVIOR_COLOURS[MIDDLE] if shared else next(others) for shared in is_shared]
    pairs = zip(cells.by_size, colours, strict=True)
    drawn = [Curve(f"N₀ = {cell.n_offline:,}", cell.values, colour) for cell, colour in pairs]
    return [*drawn, Curve("no log", cells.no_log.values, dashed=True)]
