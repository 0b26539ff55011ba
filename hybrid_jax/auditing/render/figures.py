"""The plots of an audit's page. Each is one narrow panel, so that it reads on a phone."""

import re
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap, LogNorm
from matplotlib.font_manager import FontProperties, findfont, get_font
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator, NullFormatter, PercentFormatter

from hybrid_jax.auditing.findings import (
    FORECAST_RANGE,
    WITH_LOG,
    WITHOUT_LOG,
    Findings,
    Forecast,
    HeldOut,
    Range,
)
from hybrid_jax.auditing.render import words
from hybrid_jax.drawing import style
from hybrid_jax.drawing.style import BLUE, GREY, ORANGE, PLAIN, Figure

WIDTH, ROW_HEIGHT = 4.4, 0.19  # inches
MOST_ARMS, MOST_STATES, MOST_ACTIONS, MOST_NEXT = 48, 32, 12, 12
LONGEST_LABEL = 20
# A character that the font lacks is laid out as a dash, followed by its code in invisible digits.
DASH, DIGITS = "\u2014", "".join(map(chr, range(0xFE00, 0xFE10)))
PALE = "#DDDDDD"
STATUSES = {"recommended": BLUE, "could be best": ORANGE, "ruled out": PALE}


class Plot(NamedTuple):
    """A figure, and the sentence that serves as its caption and its alternative text."""

    figure: Figure
    caption: str


def plots(found: Findings) -> dict[str, list[Plot]]:
    """The plots of each section."""
    held_out, forecast, unit = found.held_out, found.forecast, words.unit(found)
    return {
        "coverage": (_pair_maps if found.episodic else _arm_bars)(found.coverage),
        "safe": [] if held_out is None or held_out.refusal else [_held_out(held_out, unit)],
        "forecast": [] if forecast is None else [_forecast(forecast, unit)],
        "next": [_log_next(found.decision.rows, found.coverage)]
        if any(found.decision.rows)
        else [],
    }


def _arm_bars(table: pd.DataFrame) -> list[Plot]:
    table, which = table.sort_values("rows", ascending=False, kind="stable"), "each arm"
    if len(table) > MOST_ARMS:
        table = pd.concat([table.head(MOST_ARMS // 2), table.tail(MOST_ARMS // 2)])
        which = f"the {MOST_ARMS // 2} most and the {MOST_ARMS // 2} least logged arms"
    places = np.arange(len(table))

    counts, axes = _rows(table.index, "rows in the log")
    bars = axes.barh(places, table["rows"], color=GREY)
    axes.bar_label(bars, [f"{rows:,}" for rows in table["rows"]], padding=3, fontsize=8)
    axes.margins(x=0.18)
    axes.xaxis.set_major_locator(MaxNLocator(4, integer=True, steps=[1, 2, 5, 10]))
    axes.xaxis.set_major_formatter("{x:,.0f}")
    _key(counts, {"rows": GREY})

    statuses, axes = _rows(table.index, "fraction of the logged contexts")
    fractions = (table["recommended"], table["contender"], 1)
    for fraction, colour in reversed([*zip(fractions, STATUSES.values(), strict=True)]):
        axes.barh(places, fraction, color=colour)
    axes.set_xlim(0, 1)
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    _key(statuses, STATUSES)
    return [
        Plot(counts, f"How many rows the log has for {which}."),
        Plot(statuses, f"How often {which} is recommended, could still be best, or is ruled out."),
    ]


def _pair_maps(table: pd.DataFrame) -> list[Plot]:
    states, actions = table.index.unique(0), table.index.unique(1)
    grid = {name: table[name].to_numpy().reshape(len(states), -1) for name in table}
    kept = [
        np.sort(np.argsort(-grid["rows"].sum(axis=axis), kind="stable")[:most])
        for axis, most in [(1, MOST_STATES), (0, MOST_ACTIONS)]
    ]
    grid = {name: values[np.ix_(*kept)] for name, values in grid.items()}
    which = "each state and action"
    if grid["rows"].size < len(table):
        which = f"the {len(kept[0])} busiest states and {len(kept[1])} busiest actions"

    def draw(values: np.ndarray, **colours: Any) -> tuple[Figure, Any]:
        figure, axes = _rows(states[kept[0]], "action", extra=0.5)
        edges = (np.arange(size + 1) - 0.5 for size in values.shape[::-1])
        cells = axes.pcolormesh(*edges, values, edgecolors="white", linewidth=0.5, **colours)
        names = [_label(action, LONGEST_LABEL) for action in actions[kept[1]]]
        crowded = len(names) * max(map(len, names)) > 24
        axes.set_xticks(range(len(names)), names, rotation=90 * crowded, **PLAIN)
        axes.grid(False)
        return figure, cells

    scale = LogNorm(1, max(grid["rows"].max(), 10))
    counts, cells = draw(np.ma.masked_equal(grid["rows"], 0), norm=scale, cmap="viridis_r")
    bar = counts.colorbar(cells, label="rows", location="top", aspect=30, format="{x:,.0f}")
    bar.minorformatter = NullFormatter()
    status = np.select([grid["recommended"] > 0.5, grid["contender"] > 0], [0, 1], 2)
    statuses, _ = draw(status, cmap=ListedColormap(list(STATUSES.values())), vmin=0, vmax=2)
    _key(statuses, STATUSES)
    gaps = "" if grid["rows"].all() else " White was never logged."
    return [
        Plot(counts, f"How many rows the log has for {which}.{gaps}"),
        Plot(statuses, f"What is recommended, could still be best, or is ruled out, for {which}."),
    ]


def _held_out(held_out: HeldOut, unit: str) -> Plot:
    ranges = {"recommended policy": held_out.policy, "logged decisions": held_out.logged}
    figure, axes = _rows(list(ranges), f"reward per {unit}", extra=0.1)
    for place, (estimate, colour) in enumerate(zip(ranges.values(), (BLUE, GREY), strict=True)):
        axes.plot(estimate[1:], [place, place], color=colour, linewidth=3)
        axes.plot(estimate.value, place, "o", color=colour, markersize=8)
    axes.xaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))
    axes.xaxis.set_major_formatter(style.tick_label)
    return Plot(figure, "Mean reward in the held-out part of the log, with 95% intervals.")


def _forecast(forecast: Forecast, unit: str) -> Plot:
    figure, ((axes,),) = style.panels(size=(WIDTH, 2.6))
    colours = {WITHOUT_LOG: GREY, WITH_LOG: BLUE}
    episodes = forecast.regret["episode"]
    for start, colour in colours.items():
        trials = forecast.regret.sel(start=start).to_numpy()
        mean, low, high = np.transpose([Range.of_draws(x, FORECAST_RANGE) for x in trials.T])
        axes.fill_between(episodes, low, high, color=colour, alpha=0.2, linewidth=0)
        axes.plot(episodes, mean, color=colour)
    _mark_saving(axes, forecast)
    axes.set(xlabel=f"online {unit}s", ylabel="reward lost (regret)", ylim=(0, None))
    axes.margins(x=0)
    axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
    axes.xaxis.set_major_formatter("{x:,.0f}")
    _key(figure, colours)
    return Plot(
        figure,
        f"Simulated regret with and without the log: the mean of {forecast.regret.sizes['trial']} "
        f"runs, and the range of the middle {FORECAST_RANGE:.0%}. The arrow is the log's worth.",
    )


def _mark_saving(axes: Axes, forecast: Forecast) -> None:
    """An arrow between the curves' ends, just right of the panel."""
    ends = forecast.without_log.value, forecast.with_log.value
    margin = ("axes fraction", "data")
    arrow = {"arrowstyle": "->", "shrinkA": 0, "shrinkB": 0}
    axes.annotate("", (1.02, ends[1]), (1.02, ends[0]), margin, arrowprops=arrow)
    text = f"saves\n{words.balance(forecast)[-1]}"
    axes.annotate(text, (1.045, sum(ends) / 2), xycoords=margin, va="center", weight="bold")


def _log_next(rows: pd.Series, table: pd.DataFrame) -> Plot:
    top = table.assign(more=rows).nlargest(MOST_NEXT, "more")
    figure, axes = _rows(top.index, "rows", extra=0.03 * len(top))
    places = np.arange(len(top))
    axes.barh(places, top["rows"], color=GREY)
    bars = axes.barh(places, top["more"], left=top["rows"], color=BLUE)
    axes.bar_label(bars, [f"+{n:,}" if n else "" for n in top["more"]], padding=3, fontsize=8)
    axes.set_xlim(0, 1.25 * (top["rows"] + top["more"]).max())
    axes.xaxis.set_major_locator(MaxNLocator(4, integer=True, steps=[1, 2, 5, 10]))
    axes.xaxis.set_major_formatter("{x:,.0f}")
    _key(figure, {"logged so far": GREY, "log next": BLUE})
    kind = "arm" if table.index.nlevels == 1 else "pair"
    which = f"each {kind}" if len(top) == len(table) else f"the {len(top)} most needed {kind}s"
    return Plot(figure, f"The rows logged so far, and those to add, for {which}.")


def _rows(keys: Any, measure: str, extra: float = 0.0) -> tuple[Figure, Axes]:
    """A panel with a labelled row for each key, from the top down."""
    figure, ((axes,),) = style.panels(size=(WIDTH, 0.55 + extra + ROW_HEIGHT * len(keys)))
    parts = [key if isinstance(key, tuple) else (key,) for key in keys]
    names = [": ".join(_label(x, LONGEST_LABEL // len(key) + 2) for x in key) for key in parts]
    axes.set_yticks(range(len(names)), names, **PLAIN)
    axes.set(xlabel=measure, ylim=(len(names) - 0.5, -0.5))
    if isinstance(keys, pd.Index):
        axes.set_ylabel(": ".join(keys.names))
    axes.grid(False, axis="y")
    return figure, axes


def _label(value: object, longest: int) -> str:
    known = get_font(findfont(FontProperties())).get_char_index
    return "".join(
        c if known(ord(c)) else DASH + "".join(DIGITS[int(x, 16)] for x in f"{ord(c):06x}")
        for c in words.label(value, longest)
    )


def with_own_characters(svg: str) -> str:
    """Undo `_label`, so that the browser's fonts draw any text."""

    def character(match: re.Match[str]) -> str:
        return chr(int("".join(f"{DIGITS.index(x):x}" for x in match[1]), 16))

    return re.sub(f"{DASH}([{DIGITS}]{{6}})", character, svg)


def _key(figure: Figure, colours: dict[str, str]) -> None:
    patches = [Patch(color=colour) for colour in colours.values()]
    style.legend(figure, patches, list(colours), loc="outside upper right", ncols=3, handlelength=1)
