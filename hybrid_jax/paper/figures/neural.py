"""The four panels of the experiment with neural networks."""

import xarray as xr

from hybrid_jax.drawing import style
from hybrid_jax.paper.cells import cells_in_grid
from hybrid_jax.paper.figures.experiment import draw_sweeps


def draw_neural(result: xr.Dataset) -> style.Figure:
    titles = {"value": "The final policy", "reward": "While learning"}
    columns = {title: cells_in_grid(result, variable) for variable, title in titles.items()}
    return draw_sweeps(result, columns, ["mean return", "cumulative online reward"])
