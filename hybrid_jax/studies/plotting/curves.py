"""A panel of means over trials, each with its 95% band."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator, StrMethodFormatter

from hybrid_jax.studies.estimates import Estimate, estimate
from hybrid_jax.studies.plotting import style

# A gap is drawn on a logarithmic axis if its means differ by more than this factor.
WIDE_RANGE = 30
# That axis turns linear this far below its top at the latest, so that a gap of 0 has a place.
MAX_DECADES = 4


class Curve(NamedTuple):
    """`values` is over (trial, episode)."""

    label: str
    values: xr.DataArray
    colour: Any = style.BLACK
    dashed: bool = False

    @property
    def line_style(self) -> dict[str, Any]:
        return {"color": self.colour, "linestyle": "--" if self.dashed else "-", "linewidth": 1.5}


def draw(axes: Axes, curves: Sequence[Curve], *, is_gap: bool = False) -> None:
    """Draw curves over the online episodes. A gap moves most early on, so its axes are stretched."""
    episodes = curves[0].values["episode"].values
    bands = [_band(curve.values) for curve in curves]
    if len(episodes) == 1:
        _draw_points(axes, curves, bands)
        axes.set_xlabel(f"after {episodes[0]:,} online episodes")
        return
    marker = "o" if len(episodes) <= 12 else None
    for curve, (mean, low, high) in zip(curves, bands, strict=True):
        axes.plot(episodes, mean, marker=marker, markersize=3.5, **curve.line_style)
        axes.fill_between(episodes, low, high, color=curve.colour, alpha=0.18, linewidth=0)
    if is_gap and episodes.max() > WIDE_RANGE * episodes[episodes > 0].min():
        axes.set_xscale("symlog", linthresh=_decade(episodes[episodes > 0].min()), linscale=0.4)
    else:
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=True, steps=[1, 2, 5, 10]))
    axes.xaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
    axes.set(xlabel="online episodes", xlim=(episodes.min(), episodes.max()))
    _fit_height(axes, bands, is_gap)


def legend(owner: Any, curves: Sequence[Curve], **options: Any) -> None:
    handles = [Line2D([], [], **curve.line_style) for curve in curves]
    style.legend(owner, handles, [curve.label for curve in curves], **options)


def caption(trials: int) -> str:
    return "one trial" if trials == 1 else f"means of {trials:,} trials, with 95% intervals"


def _band(values: xr.DataArray) -> Estimate:
    samples = values.transpose("trial", "episode").values
    mean, low, high = estimate(samples)
    if len(samples) == 1:
        return Estimate(mean, mean, mean)
    return Estimate(mean, low.clip(0) if samples.min() >= 0 else low, high)


def _draw_points(axes: Axes, curves: Sequence[Curve], bands: Sequence[Estimate]) -> None:
    for place, (curve, (mean, low, high)) in enumerate(zip(curves, bands, strict=True)):
        axes.errorbar(place, mean, [mean - low, high - mean], fmt="o", color=curve.colour)
    axes.set(xticks=[], xlim=(-1, len(curves)))


def _fit_height(axes: Axes, bands: Sequence[Estimate], is_gap: bool) -> None:
    means, lows, _ = np.stack(bands, axis=1)
    positive = means[means > 0]
    if is_gap and positive.size and positive.max() > WIDE_RANGE * positive.min():
        smallest = max(positive.min(), positive.max() / 10**MAX_DECADES)
        axes.set_yscale("symlog", linthresh=_decade(smallest), linscale=0.4)
        axes.yaxis.set_major_formatter(StrMethodFormatter("{x:g}"))
        axes.set_ylim(0 if means.min() < smallest else smallest / 1.5, 1.5 * positive.max())
    elif lows.min() >= 0:
        axes.set_ylim(bottom=-0.02 * axes.get_ylim()[1])


def _decade(value: float) -> float:
    return 10.0 ** np.floor(np.log10(value))
