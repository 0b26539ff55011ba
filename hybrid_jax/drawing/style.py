"""The look that all figures share. Nothing here changes matplotlib's global settings."""

import io
import textwrap
from collections.abc import Mapping, Sequence
from typing import Any, SupportsFloat

import matplotlib as mpl
import matplotlib.figure
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.colors import LinearSegmentedColormap, to_hex
from matplotlib.legend import Legend
from matplotlib.ticker import LogLocator, NullLocator
from matplotlib.typing import ColorType

# Okabe and Ito's colours, which stay distinct under every common kind of colour blindness.
BLUE, ORANGE, GREEN, VERMILION = "#0072B2", "#E69F00", "#009E73", "#D55E00"
PURPLE, SKY, YELLOW, BLACK = "#CC79A7", "#56B4E9", "#F0E442", "#000000"
PALETTE = (BLUE, ORANGE, GREEN, VERMILION, PURPLE, SKY, YELLOW)
# Paul Tol's muted colours do the same for nine.
MUTED = (
    *("#332288", "#CC6677", "#117733", "#88CCEE", "#882255"),
    *("#DDCC77", "#44AA99", "#AA4499", "#999933", BLACK),
)
MARKERS = "osD^vPX*<>h"
GREY = "#6B6B6B"
BAND_ALPHA = 0.18

#: Keywords for any text that a user wrote, so that "$5 or $6" is not read as mathematics.
PLAIN: Mapping[str, Any] = {"parse_math": False, "usetex": False}


class Figure(matplotlib.figure.Figure):
    """A figure that pyplot does not hold: it is freed like any object, and a notebook shows it
    once, as the value of a cell."""

    def _repr_png_(self) -> bytes:
        picture = io.BytesIO()
        self.savefig(picture, format="png")
        return picture.getvalue()

    def savefig(self, *arguments: Any, **options: Any) -> None:
        """With TrueType fonts, since many publishers refuse the default of Type 3."""
        with mpl.rc_context({"pdf.fonttype": 42, "ps.fonttype": 42}):
            super().savefig(*arguments, **options)

    def show(self, warn: bool = True) -> None:
        """Hand the figure to pyplot, which opens a window."""
        from matplotlib import pyplot  # importing it chooses a backend

        if self.canvas.manager is None:
            pyplot.figure(FigureClass=lambda **_: self)  # type: ignore[arg-type]
        pyplot.show()


def panels(
    rows: int = 1, columns: int = 1, size: tuple[float, float] = (4.2, 3.2), **sharing: Any
) -> tuple[Figure, np.ndarray]:
    """A figure, and its axes over [rows, columns]. `size` is one panel's, in inches."""
    figure = Figure(figsize=(columns * size[0], rows * size[1] + 0.5), layout="constrained")
    grid = figure.subplots(rows, columns, squeeze=False, **sharing)
    for axes in grid.flat:
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(color="#E6E6E6", linewidth=0.6)
        axes.set_axisbelow(True)
        axes.tick_params(labelsize=9)
    return figure, grid


def colours(count: int) -> Sequence[ColorType]:
    """For things with no order. Yellow is too faint for a line, and past ten they repeat."""
    return (
        PALETTE[:count] if count < len(PALETTE) else [MUTED[i % len(MUTED)] for i in range(count)]
    )


def ramp(count: int, hue: ColorType | None = None) -> Sequence[ColorType]:
    """For things in order, from dark to light: viridis, or shades of one colour."""
    if hue is None:
        return list(map(to_hex, mpl.colormaps["viridis"](np.linspace(0, 0.85, count))))
    shades = LinearSegmentedColormap.from_list("", [BLACK, hue, "white"])
    return [hue] if count == 1 else list(map(to_hex, shades(np.linspace(0.38, 0.76, count))))


def tick_label(value: float, _place: object = None) -> str:
    """Plain digits, which also draw several times faster than typeset powers of ten.

    >>> tick_label(20000.0), tick_label(0.1 + 0.2), tick_label(-0.0001)
    ('20,000', '0.3', '−0.0001')
    """
    return f"{value:,.10g}".replace("-", "−")


def log_ticks(axis: Axis) -> None:
    """Label a logarithmic axis at each power of ten, and between them if it spans few."""
    low, high = axis.get_view_interval()
    axis.set_major_locator(LogLocator(subs=(1,) if high > 300 * low else (1, 2, 5)))
    axis.set_minor_locator(NullLocator())
    axis.set_major_formatter(tick_label)


def wrap(text: object, width: int = 60, lines: int = 2) -> str:
    """Text cut to a size that leaves room for the plot."""
    return textwrap.fill(str(text), width, max_lines=lines, placeholder=" …")


def legend(
    owner: Axes | matplotlib.figure.Figure,
    handles: Sequence[Artist],
    labels: Sequence[str],
    **options: Any,
) -> Legend:
    """A legend whose labels stand as written, even with a "$" or a leading "_"."""
    box = owner.legend(handles, ["-"] * len(labels), **{"frameon": False, "fontsize": 9} | options)
    for text, label in zip(box.get_texts(), labels, strict=True):
        text.set(text=label if "\n" in label else wrap(label, 90), **PLAIN)
    return box


def coefficient_label(value: SupportsFloat) -> str:
    rounded = float(f"{float(value):.3g}")
    return f"C = {rounded:,g}".replace("inf", "∞")
