"""Measured curves against the bounds of Theorems 3.1 and 3.2.

Up to a constant, the gap is at most 1/√n with n = N0/C(π*|ρ) + N1, and regret is at most N1/√n
with n = N0/C(π⁻ᵋ|ρ) + N1. The constant is fitted as the least that keeps the bound above every
mean of every cell. The bound then touches the data once, and elsewhere is loose by a known ratio.
"""

import itertools
from typing import NamedTuple

import numpy as np
import xarray as xr
from jaxtyping import Float, Int

from hybrid_jax.paper.cells import Cell, cells_of, name_of
from hybrid_jax.paper.verdicts import brief

LOWER, UPPER = "suboptimal_concentrability_lower", "suboptimal_concentrability_upper"
# The lower end of the bracket is a real policy's coefficient, and is finite more often.
COEFFICIENTS = {"gap": "concentrability", "regret": LOWER}
THEOREMS = {"gap": "Theorem 3.1", "regret": "Theorem 3.2"}


class FittedBound(NamedTuple):
    """`rate` is the bound without its constant."""

    cells: list[Cell]
    episodes: Int[np.ndarray, "episodes"]
    effective_size: Float[np.ndarray, "cells episodes"]
    rate: Float[np.ndarray, "cells episodes"]
    measured: Float[np.ndarray, "cells episodes"]

    @property
    def constant(self) -> float:
        return float((self.measured / self.rate).max())

    @property
    def fraction(self) -> Float[np.ndarray, "cells episodes"]:
        """Each mean as a fraction of the bound: 1 where it is tight, and near 0 where loose."""
        return self.measured / (self.rate * (self.constant or 1))


def has_coefficients(result: xr.Dataset) -> bool:
    return all(name in result for name in COEFFICIENTS.values())


def fit_bound(result: xr.Dataset, variable: str) -> FittedBound:
    """The fit for "gap" or "regret" under Algorithm 1, after one online episode or more."""
    result = result.isel(episode=result["episode"] > 0)
    cells, episodes = cells_of(result, variable).distinct, result["episode"].values
    coefficients = result[COEFFICIENTS[variable]].values
    worth = [cell.n_offline / coefficients[cell.behavior or 0] for cell in cells]
    size = np.add.outer(worth, episodes)
    rate = (episodes if variable == "regret" else 1) / np.sqrt(size)
    measured = np.array([cell.values.mean("trial") for cell in cells], "float64")
    return FittedBound(cells, episodes, size, rate, measured)


def theory_notes(result: xr.Dataset) -> list[str]:
    return [*(_bound_note(result, variable) for variable in THEOREMS), _bracket_note(result)]


def _bound_note(result: xr.Dataset, variable: str) -> str:
    fit = fit_bound(result, variable)
    cell, episode = np.unravel_index(fit.fraction.argmax(), fit.fraction.shape)
    final = fit.fraction[:, -1]
    return (
        f"{THEOREMS[variable]} ({variable}) needs the constant {brief(fit.constant)}, and is tight "
        f"for [{name_of(result, fit.cells[cell])}] at episode {fit.episodes[episode]:,}. At the "
        f"last episode the means are {_span(final.min(), final.max())} times the bound."
    )


def _bracket_note(result: xr.Dataset) -> str:
    """The paper says that C(π⁻ᵋ|ρ) falls as k does. Only brackets that are apart can tell."""
    brackets = list(zip(result[LOWER].values, result[UPPER].values, strict=True))
    cells = cells_of(result, "regret").by_behavior
    listed = "; ".join(
        f"{_span(low, high)} for [{name_of(result, cell)}]"
        for cell, (low, high) in zip(cells, brackets, strict=True)
    )
    moves = [
        "falls" if after[1] < before[0] else "rises" if after[0] > before[1] else "is unresolved"
        for before, after in itertools.pairwise(brackets)
    ]
    return (
        f"C(pi^-eps|rho) is {listed}. The paper says that it falls as k falls: here it "
        f"{', then '.join(moves)}."
    )


def _span(low: float, high: float) -> str:
    return " to ".join(dict.fromkeys([brief(low), brief(high)]))
