"""Measured means against Theorems 3.1 and 3.2."""

from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from hybrid_jax.drawing import style
from hybrid_jax.paper.figures.experiment import BEHAVIOR_COLOURS, SIZE_COLOURS, behavior_label
from hybrid_jax.paper.theory import THEOREMS, FittedBound, fit_bound

# In the order of `Sweeps.distinct`, and the same as in the experiment's own figure.
COLOURS = (style.BLACK, *BEHAVIOR_COLOURS, SIZE_COLOURS[0], SIZE_COLOURS[-1])
BOUND: dict[str, Any] = {"color": style.VERMILION, "linestyle": ":", "linewidth": 2.0}


def draw_theory(result: xr.Dataset) -> style.Figure:
    figure, grid = style.panels(2, 2, size=(5.0, 3.3))
    for variable, (top, bottom) in zip(THEOREMS, grid.T, strict=True):
        fit = fit_bound(result, variable)
        _draw_collapse(top, fit, variable)
        handles = _draw_cells(
            bottom, np.broadcast_to(fit.episodes, fit.fraction.shape), fit.fraction
        )
        bottom.axhline(1, **BOUND)
        bottom.set(xscale="log", xlabel="online episodes N₁", ylim=(-0.02, 1.05))
        bottom.set_ylabel(f"mean {variable} ÷ bound")
        for axis in (top.xaxis, top.yaxis, bottom.xaxis):
            if axis.get_scale() == "log":
                style.log_ticks(axis)

    labels = [
        f"{behavior_label(result, cell)}, N₀ = {cell.n_offline:,}" if cell.n_offline else "no log"
        for cell in fit.cells
    ]
    handles, labels = [*handles, Line2D([], [], **BOUND)], [*labels, "bound"]
    style.legend(figure, handles, labels, loc="outside lower center", ncols=4)
    title = f"{result.attrs.get('title', 'Experiment')}: Algorithm 1 against its bounds"
    figure.suptitle(title, **style.PLAIN)
    return figure


def _draw_collapse(axes: Axes, fit: FittedBound, variable: str) -> None:
    """Against the effective size, both bounds are one line, which all cells would follow."""
    is_gap = variable == "gap"
    heights = fit.measured if is_gap else fit.measured / fit.episodes
    name = "mean gap" if is_gap else "mean regret ÷ N₁"
    _draw_cells(axes, fit.effective_size, np.ma.masked_less_equal(heights, 0))
    ends = np.array([fit.effective_size.min(), fit.effective_size.max()])
    axes.plot(ends, fit.constant / np.sqrt(ends), **BOUND)
    axes.set(
        xscale="log",
        yscale="log" if fit.constant else "linear",
        xlabel=f"n = N₀ / C({'π*' if is_gap else 'π⁻ᵋ'}|ρ) + N₁",
        ylabel=f"{name}, where above 0" if (heights <= 0).any() else name,
    )
    axes.set_title(f"{THEOREMS[variable]}: at most {fit.constant:.3g} / √n", fontsize=11)


def _draw_cells(axes: Axes, across: np.ndarray, up: np.ndarray) -> list[Line2D]:
    return [
        axes.plot(x, y, "--" if colour == style.BLACK else "-", color=colour, linewidth=1.4)[0]
        for x, y, colour in zip(across, up, COLOURS, strict=True)
    ]
