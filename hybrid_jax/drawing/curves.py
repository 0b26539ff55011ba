"""Panels of means over trials, each with its 95% band."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.legend import Legend
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator
from matplotlib.typing import ColorType

from hybrid_jax.drawing import style
from hybrid_jax.maths.estimates import MeanInterval, estimate

# A gap is drawn on a logarithmic axis if its means differ by more than this factor.
WIDE_RANGE = 30
# That axis turns linear this far below its top at the latest, so that a gap of 0 has a place.
MAX_DECADES = 4
TICK_INCHES = 0.55
# Few points each get a marker. Otherwise markers are this fraction of a panel's diagonal apart.
FEW_POINTS, MARKER_SPACING = 12, 0.3


class Curve(NamedTuple):
    """`values` is over (trial, episode)."""

    label: str
    values: xr.DataArray
    colour: ColorType = style.BLACK
    dashed: bool = False
    marker: str | None = None
    weight: float = 1.5

    @property
    def line_style(self) -> dict[str, Any]:
        line = {"color": self.colour, "linestyle": "--" if self.dashed else "-"}
        face = "white" if self.dashed else self.colour
        marks = {"marker": self.marker, "markersize": 3 * self.weight, "markerfacecolor": face}
        return line | marks | {"linewidth": self.weight, "markeredgewidth": self.weight / 2}


def draw(
    panels: Mapping[Axes, Sequence[Curve]],
    *,
    is_gap: bool = False,
    xscale: str | None = None,
    yscale: str | None = None,
) -> None:
    """Draw each panel's curves, all to one scale. A gap moves most early on and near 0, so both of
    its axes are stretched there, unless a scale is given."""
    bands = [x for axes, own in panels.items() for x in _draw_panel(axes, own, is_gap, xscale)]
    first, *others = panels
    corners = np.concatenate([axes.dataLim.corners() for axes in panels])
    for axes in panels:
        axes.update_datalim(corners, updatex=False)
        axes.autoscale(axis="y")
    for axes in others:
        if not axes.get_shared_y_axes().get_siblings(axes)[1:]:
            axes.sharey(first)
    for axes in [first, *(x for x in others if not x.get_shared_y_axes().joined(x, first))]:
        _fit_height(axes, bands, is_gap and yscale is None, yscale)


def legend(owner: Any, curves: Sequence[Curve], **options: Any) -> Legend:
    handles = [Line2D([], [], **curve.line_style) for curve in curves]
    return style.legend(owner, handles, [curve.label for curve in curves], **options)


def caption(count: int, unit: str = "trial") -> str:
    return f"one {unit}" if count == 1 else f"means of {count:,} {unit}s, with 95% intervals"


def _band(values: xr.DataArray) -> MeanInterval:
    samples = values.transpose("trial", "episode").values
    mean, low, high = estimate(samples)
    if len(samples) == 1:
        return MeanInterval(mean, mean, mean)
    return MeanInterval(mean, low if (samples < 0).any() else low.clip(0), high)


def _draw_panel(
    axes: Axes, curves: Sequence[Curve], is_gap: bool, xscale: str | None
) -> list[MeanInterval]:
    episodes = curves[0].values["episode"].values
    bands = [_band(curve.values) for curve in curves]
    if len(episodes) == 1:
        for place, (curve, (mean, low, high)) in enumerate(zip(curves, bands, strict=True)):
            face = "white" if curve.dashed else curve.colour
            spread = [mean - low, high - mean]
            axes.errorbar(
                place,
                mean,
                spread,
                fmt=curve.marker or "o",
                color=curve.colour,
                markerfacecolor=face,
            )
        axes.set(xticks=[], xlim=(-1, len(curves)), xlabel=f"after {episodes[0]:,} online episodes")
        return bands

    first, alpha = episodes[episodes > 0].min(), style.BAND_ALPHA * min(4 / len(curves), 1) ** 0.7
    if xscale == "log":
        episodes, bands = (
            episodes[episodes > 0],
            [_band(x.values.isel(episode=episodes > 0)) for x in curves],
        )
    for number, (curve, (mean, low, high)) in enumerate(zip(curves, bands, strict=True)):
        # Joining runs that have different checkpoints leaves missing values.
        x, y, low, high = (part[np.isfinite(mean)] for part in (episodes, mean, low, high))
        # Staggered, so that curves that lie on each other still show their markers.
        every: Any = (MARKER_SPACING * (number + 0.5) / len(curves), MARKER_SPACING)
        if len(x) <= FEW_POINTS:
            curve, every = curve._replace(marker=curve.marker or "o"), None
        # The first method is usually the one that the figure is about.
        layer = 2.5 if curve.marker and not number else 2
        axes.plot(x, y, markevery=every if curve.marker else None, zorder=layer, **curve.line_style)
        axes.fill_between(x, low, high, color=curve.colour, alpha=alpha, linewidth=0)
    if xscale == "log":
        axes.set_xscale("log")
    elif is_gap and xscale is None and episodes.max() > WIDE_RANGE * first:
        axes.set_xscale("symlog", linthresh=_decade(first), linscale=0.4)
    else:
        bins = int(np.clip(axes.bbox.width / axes.figure.dpi / TICK_INCHES, 2, 5))
        axes.xaxis.set_major_locator(
            MaxNLocator(bins, integer=True, steps=[1, 2, 5, 10], min_n_ticks=3)
        )
    axes.xaxis.set_minor_formatter("")
    axes.xaxis.set_major_formatter(style.tick_label)
    axes.set(xlabel="online episodes", xlim=(episodes.min(), episodes.max()))
    return bands


def _fit_height(
    axes: Axes, bands: Sequence[MeanInterval], is_gap: bool, yscale: str | None
) -> None:
    means, lows, _ = np.concatenate(bands, axis=1)
    positive = means[means > 0]
    if yscale == "log":
        if not positive.size:
            raise ValueError('yscale="log" has nothing to show, since no mean is above 0')
        axes.set_yscale("log")
        axes.set_ylim(positive.min() / 1.5, 1.5 * positive.max())
        style.log_ticks(axes.yaxis)
    elif is_gap and positive.size and positive.max() > WIDE_RANGE * positive.min():
        smallest = max(positive.min(), positive.max() / 10**MAX_DECADES)
        axes.set_yscale("symlog", linthresh=_decade(smallest), linscale=0.4)
        # A gap of 0 would hide behind the axis if that were the bottom.
        bottom = -0.3 * _decade(smallest) if (means < smallest).any() else smallest / 1.5
        axes.set_ylim(bottom, 1.5 * positive.max())
    elif not (lows < 0).any():
        axes.set_ylim(bottom=-0.02 * axes.get_ylim()[1])
    axes.yaxis.set_major_formatter(style.tick_label)


def _decade(value: float) -> float:
    return 10.0 ** np.floor(np.log10(value))
