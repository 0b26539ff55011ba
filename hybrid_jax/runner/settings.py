"""The arguments of `run`, checked and put in one form."""

import dataclasses
import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import jax
import numpy as np
from jaxtyping import Int

from hybrid_jax.core import checks
from hybrid_jax.core.behaviors import Behavior
from hybrid_jax.core.environment import Environment, as_environment, as_log_environment, known_truth
from hybrid_jax.core.oracle import Oracle, as_oracle
from hybrid_jax.core.policies import Rule
from hybrid_jax.core.records import Json, describe, without_addresses
from hybrid_jax.core.replay import as_behavior
from hybrid_jax.core.simulate import EXPLORING_RULES
from hybrid_jax.core.trial import Streams, Trial, world_at
from hybrid_jax.maths.arrays import Array
from hybrid_jax.runner.programs import Metric

DIMS = ("oracle", "behavior", "n_offline", "trial", "episode")
DTYPES: tuple[Literal["float32", "float64"], ...] = ("float32", "float64")


@dataclass(frozen=True)
class Settings:
    """Everything that decides a result."""

    env: Environment
    log_env: Environment
    oracles: tuple[Oracle, ...]
    behaviors: tuple[Behavior, ...]
    n_offline: tuple[int, ...]
    n_online: int
    trials: int
    seed: int
    explore: Rule
    checkpoints: Int[np.ndarray, "checkpoints"]
    dtype: str
    metrics: Mapping[str, Metric]

    @property
    def shape(self) -> tuple[int, ...]:
        cells = (len(self.oracles), len(self.behaviors), len(self.n_offline))
        return (*cells, self.trials, len(self.checkpoints))

    @cached_property
    def variables(self) -> dict[str, tuple[int, ...]]:
        """The shape of each thing that is recorded at a checkpoint."""
        shapes: dict[str, tuple[int, ...]] = {"regret": (), "gap": ()}
        for name, metric in self.metrics.items():
            found = {metric_shape(name, metric, self.env, oracle) for oracle in self.oracles}
            if len(found) > 1:
                raise ValueError(f"metric {name!r} must have one shape for all oracles: {found}")
            shapes[name] = found.pop()
        return shapes

    @property
    def columns(self) -> list[str]:
        """The variable of each number that is recorded at a checkpoint."""
        return [name for name, shape in self.variables.items() for _ in range(math.prod(shape))]

    def describe(self) -> dict[str, Json]:
        """The settings as JSON data, with a digest in place of each array."""
        own = {"log_env": None} if self.log_env is self.env else {}
        return describe({f.name: getattr(self, f.name) for f in dataclasses.fields(self)} | own)

    def identity(self) -> dict[str, Json]:
        """What two calls must share to be the same run, whichever process makes them."""
        described = self.describe()
        described["metrics"] = [f"{name}={what}" for name, what in described["metrics"].items()]
        return without_addresses(described)


def check_settings(
    env: object,
    oracle: object,
    *,
    behavior: object,
    n_offline: object,
    n_online: object,
    trials: object,
    seed: object,
    explore: object,
    checkpoints: object,
    dtype: object,
    log_env: object,
    metrics: object,
) -> Settings:
    env = as_environment("env", env)
    spec = env.spec
    behaviors = tuple(map(as_behavior, _sweep("behavior", behavior, _is_behavior_sweep(behavior))))
    n_online = checks.integer("n_online", n_online, 0, spec.max_episodes)
    log_env = as_log_environment(env, log_env)
    oracles = tuple(
        as_oracle(spec, each, f"the env {type(env).__name__}")
        for each in _sweep("oracle", oracle, isinstance(oracle, list | tuple))
    )
    return Settings(
        env=env,
        log_env=log_env,
        oracles=oracles,
        behaviors=behaviors,
        n_offline=_log_sizes(n_offline, behaviors, spec.max_episodes - n_online),
        n_online=n_online,
        trials=checks.integer("trials", trials, 1, 2**31 - 1),
        seed=checks.integer("seed", seed, 0, 2**63 - 1),
        explore=checks.choice("explore", explore, EXPLORING_RULES),
        checkpoints=_checkpoints(checkpoints, n_online),
        dtype=_enough_precision(env, oracles) if dtype is None else as_dtype(dtype),
        metrics=_metrics(metrics),
    )


def as_dtype(dtype: object) -> str:
    return checks.choice("dtype", getattr(dtype, "__name__", str(dtype)), DTYPES)


def _enough_precision(env: Environment, oracles: Sequence[Oracle]) -> str:
    truth = known_truth(env) if any(oracle.is_scale_free for oracle in oracles) else None
    return "float32" if truth is None or truth.fits_float32 else "float64"


def as_folder(name: str, path: object) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise TypeError(f"{name} must be the path of a folder, not {path!r}")
    if path == "":
        raise ValueError(f"{name} must be the path of a folder, not an empty string")
    return Path(path).expanduser()


def _is_behavior_sweep(behavior: object) -> bool:
    """Nested lists of numbers are one table. A list of anything else is a sweep."""
    return isinstance(behavior, list | tuple) and not (
        behavior and all(isinstance(item, list | tuple) or np.isscalar(item) for item in behavior)
    )


def _sweep(name: str, value: Any, is_sweep: bool) -> Sequence[object]:
    if is_sweep and len(value) == 0:
        raise ValueError(f"{name} is an empty list")
    return value if is_sweep else [value]


def _whole_numbers(name: str, value: object, maximum: int | None) -> list[int]:
    is_sweep = isinstance(value, list | tuple | range) or getattr(value, "ndim", 0) > 0
    return [checks.integer(name, each, 0, maximum) for each in _sweep(name, value, is_sweep)]


def _log_sizes(n_offline: object, behaviors: Sequence[Behavior], maximum: int) -> tuple[int, ...]:
    if n_offline is None:
        n_offline = min((each.n_episodes for each in behaviors if each.n_episodes), default=0)
    sizes = _whole_numbers("n_offline", n_offline, maximum)
    if len(set(sizes)) < len(sizes):
        raise ValueError(f"n_offline lists a size twice: {sizes}")
    return tuple(sizes)


def _checkpoints(checkpoints: object, n_online: int) -> Int[np.ndarray, "checkpoints"]:
    if checkpoints is None:
        # Even steps, and closer ones at the start, where the gap moves most.
        even, early = np.linspace(0, n_online, 201), np.geomspace(1, max(n_online / 20, 1), 24)
        return np.unique(np.concatenate([even, early]).round().clip(0, n_online).astype("int64"))
    episodes = np.unique(_whole_numbers("checkpoints", checkpoints, None))
    if episodes[-1] > n_online:
        raise ValueError(
            f"checkpoints must not pass n_online={n_online}, but one is {episodes[-1]}"
        )
    return episodes


def _metrics(metrics: object) -> dict[str, Metric]:
    metrics = {} if metrics is None else metrics
    if not isinstance(metrics, Mapping) or not all(map(callable, metrics.values())):
        raise TypeError("metrics must map names to functions of (env, oracle, state)")
    for name in metrics:
        if not str(name).isidentifier() or name in ("regret", "gap", *DIMS):
            raise ValueError(f"metrics cannot have the name {name!r}: use a new, plain identifier")
    return dict(metrics)


def metric_shape(name: str, metric: Metric, env: Environment, oracle: Oracle) -> tuple[int, ...]:
    def measure(env: Environment, oracle: Oracle) -> Array:
        trial = Trial(env, oracle, Streams.of(jax.random.key(0)))
        value = metric(world_at(trial.env, 0), oracle, trial.start())
        try:
            return jax.numpy.asarray(value, float)
        except (TypeError, ValueError):
            kind = type(value).__name__
            raise TypeError(f"metric {name!r} must give a number or an array, not {kind}") from None

    return jax.eval_shape(measure, env, oracle).shape
