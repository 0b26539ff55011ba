"""A result with something other than episodes along the x-axis.

That quantity takes the place of the `episode` coordinate, and says in its attributes what it is.
"""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from jaxtyping import Float

from hybrid_jax.drawing.curves import LABEL, TICKS
from hybrid_jax.plotting.panels import label
from hybrid_jax.runner.grids import METHOD

POINTS = 200
LABELS = {"n_offline": "N₀, the episodes in the log"}


def along_total(cells: xr.Dataset, total: xr.DataArray) -> xr.Dataset:
    """Each trial against its own running total, such as its steps. A curve stops where its
    shortest trial does, so that every mean is over all trials."""
    if cells.sizes["episode"] < 2 or (total.diff("episode") < 0).any():
        raise ValueError(f"x={total.name!r} must rise over two checkpoints or more")
    ends = total.isel(episode=-1).min("trial").values.ravel()
    places = np.union1d(np.linspace(float(total.min()), np.nanmax(ends), POINTS + 1), ends)

    def resampled(values: Float[np.ndarray, " n"], own: Float[np.ndarray, " n"]) -> np.ndarray:
        return np.interp(places, own, values, left=np.nan, right=np.nan)

    dims: dict[str, Any] = {"input_core_dims": [["episode"]] * 2, "output_core_dims": [["episode"]]}
    found = xr.apply_ufunc(
        resampled, cells, total, exclude_dims={"episode"}, vectorize=True, keep_attrs=True, **dims
    )
    name = total.attrs.get("long_name", total.name)
    return found.assign_coords(episode=("episode", places, {LABEL: name}))


def along_setting(cells: xr.Dataset, name: str) -> xr.Dataset:
    """The last checkpoint, against a dimension or a coordinate along one."""
    when, cells = cells["episode"].values[-1], cells.isel(episode=-1, drop=True)
    title = LABELS.get(name, name) + (f" (after {when:,} online episodes)" if when else "")
    about: dict[str, object] = {LABEL: title}
    dim, values = cells[name].dims[0], cells[name].values
    if values.dtype.kind not in "fiu":
        about[TICKS], values = list(map(str, values)), np.arange(len(values))
    if not np.isfinite(values[~np.isnan(values)]).all():
        raise ValueError(f"x={name!r} has an infinite value, for which an axis has no place")
    if dim == "oracle" and name not in ("oracle", METHOD):
        found = _by_method(cells, name)
    else:
        others = [x for x in cells.coords if dim in cells[x].dims]
        found = cells.drop_vars(others).rename({dim: "episode"}).assign_coords(episode=values)
        found = found.expand_dims({dim: [""]}).sortby("episode")
    return found.assign_coords(episode=found["episode"].assign_attrs(about))


def _by_method(cells: xr.Dataset, name: str) -> xr.Dataset:
    """A curve for each grid and value of its other settings. An oracle without the setting is a
    level line."""
    table = cells["oracle"].coords.to_dataset().to_dataframe().reset_index()
    others = [x for x in table if x not in (name, "oracle", METHOD) and cells[x].dims]
    methods = table.get(METHOD, pd.Series("", table.index))
    labels = [
        ", ".join(filter(None, [method, *(label(x, row[x]) for x in others if pd.notna(row[x]))]))
        for method, row in zip(methods, table.to_dict("records"), strict=True)
    ]
    places, curves = np.unique(table[name].dropna()), {}
    bare = cells.drop_vars([x for x in cells.coords if "oracle" in cells[x].dims])
    for curve, rows in table[name].groupby(labels, sort=False):
        own = bare.isel(oracle=rows.index).rename(oracle="episode")
        if rows.isna().all():
            curves[curve] = own.isel(episode=0).expand_dims(episode=places)
        else:
            curves[curve] = own.assign_coords(episode=rows.values).reindex(episode=places)
    return xr.concat(list(curves.values()), pd.Index(list(curves), name="oracle"))
