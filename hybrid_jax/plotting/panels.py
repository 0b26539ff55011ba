"""Which cells of a result go in which panel, and how each of their curves looks."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.typing import ColorType

from hybrid_jax.drawing import style
from hybrid_jax.drawing.curves import Curve
from hybrid_jax.runner.grids import METHOD
from hybrid_jax.runner.settings import DIMS, ENV

SWEPT = DIMS[:3]
MAX_PANELS = 12
# Up to so many, environments get a panel each, and oracles have their no-log curves beside them.
FEW = 3
WITH_LOG = "with the log"


class Panel(NamedTuple):
    title: str
    cells: xr.Dataset


class CurvePlace(NamedTuple):
    """One curve's place in a panel. Those of one `family` differ in an ordered setting alone."""

    label: str
    place: dict[str, int]
    family: str
    rank: tuple[float, ...]


def usual_panels(cells: xr.Dataset) -> list[str]:
    """Spread the shortest dimensions over panels, until a panel's curves are easy to tell apart."""
    counts = {dim: len(_places(cells, dim)) for dim in ("oracle", "n_offline", "behavior")}
    chosen = [ENV] if 1 < cells.sizes.get(ENV, 1) <= FEW else []
    if counts["oracle"] > FEW and _has_baseline(cells):
        chosen.append("n_offline")
    swept = [dim for dim, count in counts.items() if count > 1 and dim not in chosen]
    for dim in sorted(swept, key=counts.__getitem__)[:-1]:
        n_curves = math.prod(counts[each] for each in swept if each not in chosen)
        n_panels = math.prod(counts.get(each, cells.sizes[each]) for each in [*chosen, dim])
        chosen += [dim] if n_curves >= len(style.PALETTE) and n_panels <= MAX_PANELS else []
    return chosen


def split(cells: xr.Dataset, names: Sequence[str], keeps_baseline: bool) -> list[Panel]:
    """A panel for each value of some dimensions, or of coordinates along them."""
    panels = [Panel("", cells)]
    for name in names:
        panels = [each for panel in panels for each in _split(panel, name, keeps_baseline)]
    return panels


def _split(panel: Panel, name: str, keeps_baseline: bool) -> Iterator[Panel]:
    values = panel.cells[name]
    codes, distinct = pd.factorize(values.values, use_na_sentinel=False)
    is_baseline = (values.values == 0) & (keeps_baseline and name == "n_offline" and codes.any())
    for code, value in enumerate(distinct):
        if not is_baseline[codes == code].all():
            own = panel.cells.isel({values.dims[0]: (codes == code) | is_baseline})
            yield Panel(_joined([panel.title, label(name, value)]), own)


def label(name: str, value: object) -> str:
    """
    >>> label("n_offline", 2000), label("oracle", "ours"), label("beta", 0.5)
    ('N₀ = 2,000', 'ours', 'beta = 0.5')
    """
    if not isinstance(value, int | float | np.number):
        return str(value)
    if name == "n_offline":
        return f"N₀ = {value:,}" if value else "no log"
    return f"no {name}" if np.isnan(value) else f"{name} = {style.tick_label(float(value))}"


def shared_label(cells: xr.Dataset, titled: Sequence[str]) -> str:
    """What all curves with a log have in common."""
    dims = [dim for dim in SWEPT if dim != "behavior" or _has_log(cells)]
    alone = [(dim, own[0]) for dim in dims if len(own := _places(cells, dim)) == 1]
    return _joined(
        [label(dim, cells[dim].values[place]) for dim, place in alone if dim not in titled]
    )


class Looks:
    """Each curve's colour and marker, which are the same in every panel."""

    def __init__(self, panels: Sequence[Panel], weight: float) -> None:
        self.weight = weight
        self.varied = [x for x in SWEPT if any(len(_places(y.cells, x)) > 1 for y in panels)]
        families: dict[str, dict[str, tuple[float, ...]]] = {}
        for cell in (cell for panel in panels for cell in self._cells(panel.cells)):
            families.setdefault(cell.family, {})[cell.label] = cell.rank
        self.looks: dict[str, tuple[ColorType, str | None]] = {}
        hues, markers = style.colours(len(families)), itertools.cycle(style.MARKERS)
        for ranks, hue, marker in zip(families.values(), hues, markers, strict=False):
            shades = style.ramp(len(ranks), hue if len(families) > 1 or len(ranks) == 1 else None)
            for name, shade in zip(sorted(ranks, key=ranks.__getitem__), shades, strict=True):
                self.looks[name] = shade, marker if len(families) > FEW + 1 else None

    def curves(self, values: xr.DataArray) -> list[Curve]:
        def curve(name: str, place: dict[str, int], like: str | None, dashed: bool) -> Curve:
            colour, marker = (style.BLACK, None) if like is None else self.looks[like]
            return Curve(name, values.isel(place), colour, dashed, marker, self.weight)

        cells = list(self._cells(values))
        drawn = [curve(cell.label, cell.place, cell.label, False) for cell in cells]
        if not _has_baseline(values):
            return drawn
        no_log = {"behavior": 0, "n_offline": values["n_offline"].values.tolist().index(0)}
        if values.sizes["oracle"] == 1:
            return [*drawn, curve("no log", no_log | {"oracle": 0}, None, True)]
        # Each oracle's baseline looks like that oracle's first curve.
        firsts = cells[:: len(cells) // values.sizes["oracle"]]
        return drawn + [curve("no log", x.place | no_log, x.label, True) for x in firsts]

    def _cells(self, cells: xr.Dataset | xr.DataArray) -> Iterator[CurvePlace]:
        for indices in itertools.product(*(_places(cells, dim) for dim in SWEPT)):
            place = dict(zip(SWEPT, indices, strict=True))
            has_log = _has_log(cells)
            names, kinds, rank = [], [], []
            for dim in (dim for dim in self.varied if has_log or dim == "oracle"):
                names.append(label(dim, value := cells[dim].values[place[dim]]))
                if dim == "oracle" and METHOD in cells.coords:
                    kinds.append(str(cells[METHOD].values.ravel()[place[dim]]))
                    rank += _settings(cells, place[dim])
                elif isinstance(value, np.number):
                    rank.append(float(value))
                else:
                    kinds.append(names[-1])
            name = _joined(names) or (WITH_LOG if has_log else "no log")
            yield CurvePlace(name, place, _joined(kinds) if names else name, tuple(rank))


def _settings(cells: xr.Dataset | xr.DataArray, oracle: int) -> list[float]:
    grids = (x for x in cells.coords.values() if x.dims == ("oracle",) and x.dtype.kind in "fi")
    return [float(each[oracle]) for each in grids if not np.isnan(each[oracle])]


def _places(cells: xr.Dataset | xr.DataArray, dim: str) -> list[int]:
    """The places along a dimension, but for N0 = 0 beside other sizes, which is the baseline."""
    logged = [place for place, size in enumerate(cells["n_offline"].values) if size != 0]
    if dim == "n_offline" and logged:
        return logged
    return list(range(cells.sizes[dim] if logged or dim != "behavior" else 1))


def _has_log(cells: xr.Dataset | xr.DataArray) -> bool:
    """N0 has no label where it is the x-axis, or was averaged over."""
    return any(size != 0 for size in cells["n_offline"].values.tolist())


def _has_baseline(cells: xr.Dataset | xr.DataArray) -> bool:
    return len(_places(cells, "n_offline")) < cells.sizes["n_offline"]


def _joined(parts: Sequence[str]) -> str:
    return ", ".join(filter(None, parts))
