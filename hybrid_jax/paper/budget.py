"""What the caller of `reproduce` decides about its runs."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import xarray as xr

from hybrid_jax.runner.run import run


@dataclass(frozen=True)
class Budget:
    """`trials` and `n_online` are None where the experiment's own size stands."""

    trials: int | None
    n_online: int | None
    seed: int
    resume: Path | None
    progress: bool | None

    def run(self, part: str, *components: Any, trials: int, **options: Any) -> xr.Dataset:
        """One of an experiment's runs, which keeps its progress in a folder named `part`."""
        if self.resume is not None:
            options["resume"] = self.resume / part
        trials = self.trials or trials
        return run(*components, trials=trials, seed=self.seed, progress=self.progress, **options)
