"""Settings that would run cleanly, and mislead."""

from collections.abc import Iterator

from hybrid_jax.core.environment import known_truth
from hybrid_jax.runner.settings import Settings


def cautions(settings: Settings) -> Iterator[str]:
    for truth in filter(None, map(known_truth, settings.envs)):
        for oracle in settings.oracles:
            yield from truth.cautions(oracle)
