"""Settings that would run cleanly, and mislead."""

import warnings

from hybrid_jax.core.environment import known_truth
from hybrid_jax.runner.settings import Settings

CALLER = 3  # frames up to the call of run


def warn_of_oracles(settings: Settings) -> None:
    if (truth := known_truth(settings.env)) is not None:
        for oracle in settings.oracles:
            for caution in truth.cautions(oracle):
                warnings.warn(caution, stacklevel=CALLER)


def warn_of_unused_log(settings: Settings) -> None:
    """For a call that gave no `n_offline`."""
    if settings.n_offline == (0,) and (
        len(settings.behaviors) > 1 or settings.log_env is not settings.env
    ):
        warnings.warn(
            "n_offline is 0 by default, so there is no log: give it a size",
            stacklevel=CALLER,
        )
