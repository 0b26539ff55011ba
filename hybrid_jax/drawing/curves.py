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
from hybrid_jax.maths.estimates import MeanInterval, mean_interval

# A gap is drawn on a logarithmic axis if its means differ by more than this factor.
WIDE_RANGE = 30
# That axis turns linear this far below its top at the latest, so that a gap of 0 has a place.
MAX_DECADES = 4
TICK_INCHES = 0.55
# Few points each get a marker. Otherwise markers are this fraction of a panel's diagonal apart.
FEW_POINTS, MARKER_SPACING = 12, 0.3
#: Attributes of an `episode` coordinate that stands for something else: its name, and the names
#: of its values if those are no numbers.
LABEL, TICKS = "axis_label", "tick_labels"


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
    mean, low, high = mean_interval(samples)
    if len(samples) == 1:
        return MeanInterval(mean, mean, mean)
    return MeanInterval(mean, low if (samples < 0).any() else low.clip(0), high)


def _draw_panel(
    axes: Axes, curves: Sequence[Curve], is_gap: bool, xscale: str | None
) -> list[MeanInterval]:
    episodes, about = curves[0].values["episode"].values, curves[0].values["episode"].attrs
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
        when = f"after {episodes[0]:,} online episodes"
        axes.set(xticks=[], xlim=(-1, len(curves)), xlabel=about.get(LABEL, when))
        return bands

    alpha = style.BAND_ALPHA * min(4 / len(curves), 1) ** 0.7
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
    _fit_width(axes, episodes, about, is_gap and LABEL not in about, xscale)
    return bands


def _fit_width(
    axes: Axes, places: np.ndarray, about: Mapping[Any, Any], stretches: bool, xscale: str | None
) -> None:
    if xscale == "log":
        axes.set_xscale("log")
    elif stretches and xscale is None and places.max() > WIDE_RANGE * places[places > 0].min():
        axes.set_xscale("symlog", linthresh=_decade(places[places > 0].min()), linscale=0.4)
    else:
        bins = int(np.clip(axes.bbox.width / axes.figure.dpi / TICK_INCHES, 2, 5))
        is_whole = not (places % 1).any()
        axes.xaxis.set_major_locator(
            MaxNLocator(bins, integer=is_whole, steps=[1, 2, 5, 10], min_n_ticks=3)
        )
    axes.xaxis.set_minor_formatter("")
    axes.xaxis.set_major_formatter(style.tick_label)
    axes.set_xlabel(about.get(LABEL, "online episodes"), **style.PLAIN)
    if TICKS in about:
        names = [style.wrap(about[TICKS][place], 16, 3) for place in places]
        axes.set_xticks(places, names, **style.PLAIN)
    if LABEL not in about:
        axes.set_xlim(places.min(), places.max())
    elif xscale == "log":
        style.log_ticks(axes.xaxis)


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
