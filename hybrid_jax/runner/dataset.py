"""Labels a run's values, and records where they came from."""

import json
import math
import os
from pathlib import Path
from typing import TYPE_CHECKING

import jax
import numpy as np

import hybrid_jax
from hybrid_jax.maths.arrays import Array
from hybrid_jax.runner.settings import DIMS, Settings
from hybrid_jax.support.atomic import atomic_path

if TYPE_CHECKING:
    import xarray as xr

FORMAT_VERSION = 1
# A run sets the precision and the rules of promotion itself, and leaves these as they are.
JAX_SETTINGS = (
    "jax_threefry_partitionable",
    "jax_default_prng_impl",
    "jax_random_seed_offset",
    "jax_high_dynamic_range_gumbel",
    "jax_disable_jit",
)

#: The attribute of a variable of which more is better. Of any other, less is taken to be.
BETTER = "better"
ATTRIBUTES = {
    "regret": {"long_name": "cumulative regret"},
    "gap": {"long_name": "gap of the pessimistic policy"},
    "value": {"long_name": "return of the pessimistic policy", BETTER: "higher"},
    "reward": {"long_name": "cumulative online reward", BETTER: "higher"},
    "steps": {"long_name": "online steps"},
}


def to_dataset(settings: Settings, values: np.ndarray) -> "xr.Dataset":
    import xarray as xr  # a run loads it while its programs compile

    names = settings.names
    cells = (names.oracle, names.behavior, list(settings.n_offline))
    labels: dict[str, Array] = {} if names.env is None else {names.outer: names.env}
    labels |= zip(DIMS, (*cells, np.arange(settings.trials), settings.checkpoints), strict=True)
    described = settings.describe() | {"checkpoints": settings.checkpoints.tolist()}
    variables, first = {}, 0
    for name, shape in settings.variables.items():
        own, first = values[first : first + math.prod(shape)], first + math.prod(shape)
        dims = (*labels, *(f"{name}_dim_{axis}" for axis in range(len(shape))))
        own = np.moveaxis(own, 0, -1).reshape(*map(len, labels.values()), *shape)
        known = None if name in settings.metrics else ATTRIBUTES.get(name)
        variables[name] = (dims, own, known or {"long_name": name})
    return xr.Dataset(
        variables,
        coords=labels | {name: ("oracle", each) for name, each in names.of_grids.items()},
        attrs={
            "format_version": FORMAT_VERSION,
            "env": "; ".join(dict.fromkeys(map(repr, settings.envs))),
            "n_online": settings.n_online,
            "trials": settings.trials,
            "seed": settings.seed,
            "explore": settings.explore,
            "dtype": settings.dtype,
            "settings": json.dumps(described),
            "numpy_version": np.__version__,
            **versions(),
        },
    )


def along_oracle(result: "xr.Dataset") -> "xr.Dataset":
    """With `oracle` as a dimension again, if a grid's setting was swapped in for it."""
    dims = result["oracle"].dims if "oracle" in result.coords else ()
    return result.swap_dims({dims[0]: "oracle"}) if len(dims) == 1 else result


def write_netcdf(result: "xr.Dataset", path: Path) -> None:
    """Atomically. netCDF hides the system's reason for a failure, so the likely one is named."""
    try:
        with atomic_path(path) as scratch:
            result.to_netcdf(scratch)
    except (OSError, RuntimeError) as error:
        cause = getattr(error, "strerror", None) or error
        raise OSError(f"cannot write {path} ({cause}): is the disk full?") from None


def versions() -> dict[str, str]:
    """The software that a result's last bits depend on, and the settings that its draws do."""
    return {
        "hybrid_jax_version": hybrid_jax.__version__,
        "jax_version": jax.__version__,
        "jaxlib_version": jax.lib.__version__,
        "backend": jax.default_backend(),
        "xla_flags": os.environ.get("XLA_FLAGS", ""),
        **{name: str(getattr(jax.config, name)) for name in JAX_SETTINGS},
    }
