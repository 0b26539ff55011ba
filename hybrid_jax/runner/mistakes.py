"""Settings that would run cleanly, and mislead."""

from collections.abc import Iterator

from hybrid_jax.core.environment import known_truth
from hybrid_jax.runner.settings import Settings


def cautions(settings: Settings, has_log_size: bool) -> Iterator[str]:
    for truth in filter(None, map(known_truth, settings.envs)):
        for oracle in settings.oracles:
            yield from truth.cautions(oracle)
    wants_log = len(settings.behaviors) > 1 or settings.log_envs != settings.envs
    if wants_log and not has_log_size and settings.n_offline == (0,):
        yield "n_offline is 0 by default, so there is no log: give it a size"
