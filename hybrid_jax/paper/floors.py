"""What Theorem 5.1 says no algorithm can beat on the hard instance, and the rates that follow."""

import math
from typing import NamedTuple

import numpy as np
import xarray as xr

from hybrid_jax.maths.arrays import Array
from hybrid_jax.maths.estimates import MeanInterval, log_slope

# E‖φ‖ for a standard normal in two dimensions, truncated to the unit disc.
MEAN_LENGTH = (math.sqrt(math.pi / 2) * math.erf(0.5**0.5) - math.exp(-0.5)) / -math.expm1(-0.5)

QUANTITIES = {"squared_error": "squared error", "gap": "gap", "regret": "regret"}
SIZE_NAMES = {"n_offline": "N0", "episode": "N1"}


def squared_error_floor(radius: Array, information: Array) -> Array:
    """The least mean squared error m of an estimate on the circle: √m ≥ √(r⁴n + 2r²) − r²√n.

    `information` is n, the expected sum of (φᵀθ⊥)² over all data. With none, a guess is at right
    angles to θ on average:

    >>> round(float(squared_error_floor(1.0, 0.0)), 6)
    2.0
    """
    return (np.sqrt(radius**4 * information + 2 * radius**2) - radius**2 * information**0.5) ** 2


def gap_of_error(radius: Array, squared_error: Array) -> Array:
    """The gap of acting greedily on an estimate on the circle, which is the best that can be done.

    An estimate at the angle ψ from θ errs on two wedges of the disc, and loses r·E‖φ‖(1 − cos ψ)/π.
    Its squared error is 2r²(1 − cos ψ).
    """
    return MEAN_LENGTH * squared_error / (2 * math.pi * radius)


def with_floors(result: xr.Dataset) -> xr.Dataset:
    """No episode knew more than the last does, so each one's regret is at least the gap's floor."""
    radius = result["radius"]
    error = squared_error_floor(radius, result["information"].astype("float64").mean("trial"))
    gap = gap_of_error(radius, error)
    floors = {"squared_error": error, "gap": gap, "regret": gap * result["episode"]}
    return result.assign({f"{name}_floor": floor.drop_attrs() for name, floor in floors.items()})


class Trend(NamedTuple):
    """One quantity as one size grows, with the other at its least.

    Attributes:
        rate: The exponent of N0 + N1 that the theorems give.
    """

    total: np.ndarray
    samples: np.ndarray
    floor: np.ndarray
    rate: float

    @property
    def slope(self) -> MeanInterval:
        return log_slope(self.total, self.samples)


def trend(result: xr.Dataset, quantity: str, along: str) -> Trend:
    """The trend along "n_offline", at the least N1, or along "episode", with no log."""
    (fixed,) = SIZE_NAMES.keys() - {along}
    line = result.isel({"oracle": 0, "behavior": 0, fixed: 0})
    rates = {"squared_error": -1.0, "gap": -0.5, "regret": 0.5 if along == "episode" else -0.5}
    return Trend(
        total=(line["n_offline"] + line["episode"]).values,
        samples=line[quantity].transpose("trial", along).values,
        floor=line[f"{quantity}_floor"].values,
        rate=rates[quantity],
    )


def has_whole_grid(result: xr.Dataset) -> bool:
    """Whether `result` is a lower-bound experiment with enough left of it to fit slopes to."""
    return (
        all(name in result and f"{name}_floor" in result for name in QUANTITIES)
        and all(result.sizes.get(dim, 0) > 1 for dim in SIZE_NAMES)
        and all(result.sizes.get(dim) for dim in ("oracle", "behavior", "trial"))
    )
