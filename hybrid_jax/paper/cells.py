"""How a result of `reproduce` holds the six cells of one of the paper's experiments.

The paper varies the behavior at one log size, and the log size at one behavior. `regret`, `gap` and
`gap_uncertainty` are the first sweep, laid out just as `run` would. The same names with `_by_size`
are the second, with `log_size` in place of `behavior` and `n_offline`.
"""

from typing import NamedTuple

import xarray as xr

BY_SIZE = "_by_size"
VARIABLES = ("gap", "gap_uncertainty", "regret")
MIDDLE = 1


class Cell(NamedTuple):
    """One log's variable, over (trial, episode). `behavior` is a place, or None for no log."""

    behavior: int | None
    n_offline: int
    values: xr.DataArray


class Sweeps(NamedTuple):
    """The middle of `by_behavior` and the middle of `by_size` are the same cell."""

    no_log: Cell
    by_behavior: list[Cell]
    by_size: list[Cell]

    @property
    def distinct(self) -> list[Cell]:
        return [self.no_log, *self.by_behavior, self.by_size[0], self.by_size[-1]]


def cells_of(result: xr.Dataset, variable: str) -> Sweeps:
    behaviors, sizes = (result[name].isel(oracle=0) for name in (variable, variable + BY_SIZE))
    fixed = int(result["n_offline"][-1])
    no_log, *logged = sizes["log_size"].values.tolist()
    return Sweeps(
        Cell(None, no_log, sizes.sel(log_size=no_log)),
        [Cell(i, fixed, behaviors.isel(behavior=i, n_offline=-1)) for i in range(3)],
        [Cell(MIDDLE, size, sizes.sel(log_size=size)) for size in logged],
    )


def cells_in_grid(result: xr.Dataset, variable: str) -> Sweeps:
    """Those of a run that has every behavior at every size. The largest size is the fixed one."""
    values, sizes = result[variable].isel(oracle=0), result["n_offline"].values.tolist()

    def cell(behavior: int | None, size: int) -> Cell:
        return Cell(behavior, size, values.isel(behavior=behavior or 0).sel(n_offline=size))

    by_behavior = [cell(place, sizes[-1]) for place in range(3)]
    return Sweeps(cell(None, 0), by_behavior, [cell(MIDDLE, size) for size in sizes[1:]])


def is_neural(result: xr.Dataset) -> bool:
    """Whether `result` is the neural experiment, or cut down in its trials and episodes alone."""
    sizes = {"oracle": 1, "behavior": 3, "n_offline": 4}
    return (
        all(name in result.variables for name in ("value", "reward", "epsilon", "verdict"))
        and all(result.sizes.get(dim) == size for dim, size in sizes.items())
        and all(result.sizes.get(dim) for dim in ("trial", "episode"))
    )


def has_all_cells(result: xr.Dataset) -> bool:
    """Whether `result` is a whole experiment, or cut down in its trials and episodes alone."""
    sizes = {"oracle": 1, "behavior": 3, "n_offline": 2, "log_size": 4}
    return (
        all(name in result and name + BY_SIZE in result for name in VARIABLES)
        and all(result.sizes.get(dim) == size for dim, size in sizes.items())
        and all(result.sizes.get(dim) for dim in ("trial", "episode"))
    )


def parameter_of(result: xr.Dataset, cell: Cell) -> tuple[str, float]:
    """The name and value of the number that sets a cell's behavior."""
    name = next(name for name in ("alpha", "epsilon", "k") if name in result.coords)
    return name, float(result[name][cell.behavior])


def name_of(result: xr.Dataset, cell: Cell) -> str:
    """A short name in ASCII, which every terminal can print."""
    if cell.behavior is None:
        return "no log"
    name = "{}={:g}".format(*parameter_of(result, cell))
    return name if cell.n_offline == result["n_offline"][-1] else f"{name}, N0={cell.n_offline}"
