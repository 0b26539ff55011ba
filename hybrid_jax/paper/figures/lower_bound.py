"""Measured error, gap and regret against the floors and rates of Theorem 5.1."""

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from hybrid_jax.drawing import style
from hybrid_jax.maths.estimates import log_slope, mean_interval
from hybrid_jax.paper.figures.experiment import heading_of
from hybrid_jax.paper.floors import QUANTITIES, SIZE_NAMES, Trend, trend


def draw_lower_bound(result: xr.Dataset) -> style.Figure:
    figure, grid = style.panels(len(SIZE_NAMES), len(QUANTITIES), size=(4.2, 3.3))
    labels = {
        "n_offline": f"N₀ + N₁, as N₀ grows at N₁ = {int(result['episode'][0]):,}",
        "episode": f"N₀ + N₁, as N₁ grows at N₀ = {int(result['n_offline'][0]):,}",
    }
    for along, row in zip(SIZE_NAMES, grid, strict=True):
        for (quantity, name), axes in zip(QUANTITIES.items(), row, strict=True):
            axes.set(xscale="log", yscale="log", xlabel=labels[along], ylabel=f"mean {name}")
            _draw_trend(axes, trend(result, quantity, along))
            style.log_ticks(axes.xaxis)
            style.log_ticks(axes.yaxis)
    figure.suptitle(heading_of(result), **style.PLAIN)
    return figure


def _draw_trend(axes: Axes, line: Trend) -> None:
    mean, low, high = mean_interval(line.samples)
    (measured,) = axes.plot(line.total, mean, "o-", color=style.BLUE, markersize=4)
    if len(line.samples) > 1:
        axes.fill_between(
            line.total, low, high, color=style.BLUE, alpha=style.BAND_ALPHA, linewidth=0
        )
    (floor,) = axes.plot(line.total, line.floor, color=style.VERMILION)
    # Only the rate's slope means anything, so it is drawn clear of the measurements.
    shape = line.total**line.rate
    (rate,) = axes.plot(line.total, 1.5 * np.max(mean / shape) * shape, ":", color=style.BLACK)
    labels = [
        f"rate, slope {line.rate:g}",
        f"measured, slope {line.slope.mean:.2f}",
        f"floor, slope {log_slope(line.total, line.floor[None]).mean:.2f}",
    ]
    labels = [label.replace("-", "−") for label in labels]
    corner = "upper right" if line.rate < 0 else "upper left"
    style.legend(axes, [rate, measured, floor], labels, loc=corner)
    axes.set_ylim(bottom=line.floor.min() / 1.5)
