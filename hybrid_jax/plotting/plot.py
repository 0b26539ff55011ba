"""One call that draws any result."""

from collections.abc import Sequence

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from hybrid_jax.paper.cells import has_all_cells
from hybrid_jax.paper.figures.theory import draw_theory
from hybrid_jax.paper.saving import own_figures
from hybrid_jax.paper.theory import has_coefficients
from hybrid_jax.plotting.sweep import Options, draw_sweep
from hybrid_jax.runner.dataset import FORMAT_VERSION
from hybrid_jax.support import checks


def plot(
    result: xr.Dataset | xr.DataArray,
    *,
    x: str | None = None,
    metric: str | Sequence[str] | None = None,
    panels: str | Sequence[str] | None = None,
    xscale: str | None = None,
    yscale: str | None = None,
    width: str | float | None = None,
    ax: Axes | Sequence[Axes] | np.ndarray | None = None,
    theory: bool = False,
) -> Figure:
    """Draw a result: the means over trials, with 95% bands and the no-log baseline.

    Args:
        result: What `run` or `reproduce` returned, any selection from it, or one of its variables.
            A whole result of `reproduce`, with no options, gives that experiment's own figure.
        x: What goes along the x-axis, in place of the online episodes. "steps" draws each trial
            against its own steps. A dimension or a coordinate, such as "n_offline", "log_env" or a
            `grid`'s setting, draws the last checkpoint against that.
        metric: The variables to draw. By default the gap or the value, the regret or the reward,
            and any metrics.
        panels: Dimensions, or coordinates along them, with a panel for each value. By default
            enough to keep the curves apart. Environments that share a panel are averaged, and the
            band is then over them. Each `log_env` always has a panel of its own.
        xscale, yscale: "linear" or "log". By default a gap's axes are stretched near 0.
        width: "column" (3.25 inches), "page" (6.75) or inches. The figure then has fonts of 7 and
            8 points at that size, and leaves its title to your caption.
        ax: Your own Axes to draw in, panel by panel. One Axes for each panel shows the regret.
        theory: Draw the curves against Theorems 3.1 and 3.2 instead. For the "linear", "tabular"
            and "linear-mdp" results of `reproduce`.

    Returns:
        A matplotlib figure: that of `ax`, or else one that pyplot does not hold, whose PDF has no
        Type 3 fonts. A notebook shows it as the value of a cell. Elsewhere, call its `savefig` or
        `show`.

    >>> import hybrid_jax as hj
    >>> result = hj.run(hj.LinearBandit([[[0.5], [1.0]]], [1.0]), hj.LinUCB(beta=1), trials=2)
    >>> len(plot(result).axes), len(plot(result["gap"]).axes)
    (2, 1)
    """
    if isinstance(result, xr.DataArray):
        result = result.to_dataset(name=result.name or "value")
    if not isinstance(result, xr.Dataset):
        raise TypeError(
            f"result must be the Dataset from run or reproduce, not {type(result).__name__}. "
            "Read a saved one with xarray.load_dataset(path)"
        )
    version = checks.integer("format_version", result.attrs.get("format_version", FORMAT_VERSION))
    if version > FORMAT_VERSION:
        raise ValueError(
            f"result has format version {version}, and this hybrid_jax reads up to "
            f"{FORMAT_VERSION}: upgrade it"
        )
    options = Options(metric, panels, xscale, yscale, width, ax, x)
    if given := [name for name, value in options._asdict().items() if value is not None]:
        if checks.flag("theory", theory):
            raise ValueError(f"theory=True has a layout of its own: leave out {', '.join(given)}")
        return draw_sweep(result, options)
    if checks.flag("theory", theory):
        if not (has_all_cells(result) and has_coefficients(result)):
            raise ValueError('theory=True needs a whole result of reproduce("linear" or "tabular")')
        return draw_theory(result)
    return own[0](result) if (own := own_figures(result)) else draw_sweep(result, options)
