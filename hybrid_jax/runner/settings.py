"""The arguments of `run`, checked and put in one form."""

import dataclasses
import itertools
import math
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Literal, NamedTuple

import jax
import numpy as np
from jaxtyping import Int

from hybrid_jax.core.behaviors import Behavior
from hybrid_jax.core.calls import as_environment, as_log_environment, as_oracle, known_truth
from hybrid_jax.core.environment import Environment, MeasureNames
from hybrid_jax.core.oracle import Oracle
from hybrid_jax.core.policies import Rule
from hybrid_jax.core.recorded import as_behavior, default_log_size
from hybrid_jax.core.records import Json, describe, without_addresses
from hybrid_jax.core.simulate import EXPLORING_RULES
from hybrid_jax.core.trial import Streams, Trial, environment_at
from hybrid_jax.core.wrappers import Default
from hybrid_jax.maths.arrays import Array
from hybrid_jax.runner.grids import Name, Names, named, named_oracles
from hybrid_jax.runner.programs import Metric
from hybrid_jax.support import checks

ENV, LOG_ENV = "env", "log_env"
DIMS = ("oracle", "behavior", "n_offline", "trial", "episode")
DTYPES: tuple[Literal["float32", "float64"], ...] = ("float32", "float64")


class Pairing(NamedTuple):
    """An oracle in one of the environments, which has the place `number`."""

    number: int
    env: Environment
    log_env: Environment
    oracle: Oracle


@dataclass(frozen=True)
class Settings:
    """Everything that decides a result, and its labels."""

    envs: tuple[Environment, ...]
    log_envs: tuple[Environment, ...]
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
    names: Names

    @cached_property
    def pairings(self) -> list[Pairing]:
        """Every oracle in the first environment, then in the second, and so on."""
        environments = enumerate(zip(self.envs, self.log_envs, strict=True))
        return [
            Pairing(number, *own, oracle) for number, own in environments for oracle in self.oracles
        ]

    @cached_property
    def measures(self) -> MeasureNames:
        return _shared_measures(self.envs)

    def stream(self, number: int) -> int:
        """Whose random numbers an environment meets. A sweep of `log_env` shares one set."""
        return number if self.names.outer == ENV else 0

    def log_room(self, number: int) -> int | None:
        """For the largest log, so that all cells of an environment share their programs."""
        spec, episodes = self.envs[number].spec, max(self.n_offline)
        rooms = (spec.log_room(episodes, behavior.n_steps) for behavior in self.behaviors)
        return max(rooms, key=lambda room: room or 0)

    @property
    def shape(self) -> tuple[int, ...]:
        cells = (len(self.envs) * len(self.oracles), len(self.behaviors), len(self.n_offline))
        return (*cells, self.trials, len(self.checkpoints))

    @cached_property
    def variables(self) -> dict[str, tuple[int, ...]]:
        """The shape of each thing that is recorded at a checkpoint."""
        shapes: dict[str, tuple[int, ...]] = dict.fromkeys(self.measures.all, ())
        for name, metric in self.metrics.items():
            found = {metric_shape(name, metric, own.env, own.oracle) for own in self.pairings}
            if len(found) > 1:
                raise ValueError(
                    f"metric {name!r} must have one shape for all oracles and envs: {found}"
                )
            shapes[name] = found.pop()
        return shapes

    @property
    def columns(self) -> list[str]:
        """The variable of each number that is recorded at a checkpoint."""
        return [name for name, shape in self.variables.items() for _ in range(math.prod(shape))]

    def describe(self) -> dict[str, Json]:
        """The settings as JSON data, with a digest in place of each array."""
        pairs = zip(self.envs, self.log_envs, strict=True)
        environments: Json = {
            "env": self.envs,
            "log_env": [None if log is env else log for env, log in pairs],
        }
        if self.names.env is None:
            environments = {name: each[0] for name, each in environments.items()}
        elif self.names.outer == LOG_ENV:
            environments["env"] = self.envs[0]
        return describe(
            environments | {f.name: getattr(self, f.name) for f in dataclasses.fields(self)[2:-1]}
        )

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
    env_names, envs = _environments("env", env)
    measures, outer = _shared_measures(envs).all, ENV
    longest = min(each.spec.max_episodes for each in envs)
    is_sweep = isinstance(behavior, Mapping) or _is_behavior_sweep(behavior)
    behaviors = named("behavior", behavior if is_sweep else [behavior], as_behavior)
    n_online = checks.integer("n_online", n_online, 0, longest)
    oracles, of_grids = named_oracles(oracle, partial(_fitting_all, env_names, envs))
    if env_names is None and isinstance(log_env, list | tuple | Mapping):
        env_names, outer = _environments("log_env", log_env)[0], LOG_ENV
        envs *= len(log_env)
    log_envs = _log_environments(log_env, env_names, envs)
    for name in of_grids.keys() & {*DIMS, ENV, LOG_ENV, *measures}:
        raise ValueError(f"a grid cannot vary {name!r}, since the result has that name already")
    _check_reward_ranges(envs, oracles.values())
    if n_offline is None:
        wants_log = behavior is not None or log_env is not None
        n_offline = default_log_size(behaviors.values(), wants_log)
    return Settings(
        envs=envs,
        log_envs=log_envs,
        oracles=tuple(oracles.values()),
        behaviors=tuple(behaviors.values()),
        n_offline=_log_sizes(n_offline, longest - n_online),
        n_online=n_online,
        trials=checks.integer("trials", trials, 1, 2**31 - 1),
        seed=checks.integer("seed", seed, 0, 2**63 - 1),
        explore=checks.choice("explore", explore, EXPLORING_RULES),
        checkpoints=_checkpoints(checkpoints, n_online),
        dtype=_enough_precision(envs, oracles.values()) if dtype is None else as_dtype(dtype),
        metrics=_metrics(metrics, taken=[*measures, *of_grids, *([outer] if env_names else [])]),
        names=Names(env_names, list(oracles), list(behaviors), of_grids, outer),
    )


def _environments(what: str, given: object) -> tuple[list[Name] | None, tuple[Environment, ...]]:
    """Those of a list go by their places, since instances of one recipe print alike."""
    if not isinstance(given, list | tuple | Mapping):
        return None, (as_environment(what, given),)
    places = given if isinstance(given, Mapping) or not given else dict(enumerate(given))
    found = named(what, places, partial(as_environment, f"each {what}"))
    return list(found), tuple(found.values())


def _shared_measures(envs: Sequence[Environment]) -> MeasureNames:
    """What all of them record."""
    common = set.intersection(*(set(env.result_names.all) for env in envs))
    if not common:
        raise ValueError(
            "env mixes environments that know V* and record only regret and gap with others that "
            "do not know it: run those apart"
        )
    return MeasureNames(*(tuple(filter(common.__contains__, own)) for own in envs[0].result_names))


def _log_environments(
    given: object, names: list[Name] | None, envs: tuple[Environment, ...]
) -> tuple[Environment, ...]:
    if names is None or not isinstance(given, list | tuple | Mapping):
        return tuple(as_log_environment(env, given) for env in envs)
    own = dict(zip(*_environments("log_env", given), strict=True))  # type: ignore[arg-type]
    if own.keys() != set(names):
        raise ValueError(
            f"log_env must be one environment, or one for each of env's {checks.listing(names)}, "
            f"not for {checks.listing(own)}"
        )
    return tuple(as_log_environment(env, own[name]) for name, env in zip(names, envs, strict=True))


def _fitting_all(names: list[Name] | None, envs: Sequence[Environment], oracle: object) -> Oracle:
    environments = [type(envs[0]).__name__] if names is None else map(repr, names)
    found = [
        as_oracle(env.spec, oracle, f"the env {environment}")
        for env, environment in zip(envs, environments, strict=True)
    ]
    return found[0] if len(set(map(type, found))) == 1 else Default()


def _check_reward_ranges(envs: Sequence[Environment], oracles: Iterable[Oracle]) -> None:
    for oracle, env in itertools.product(oracles, envs):
        stated = oracle.traits.reward_range
        ends = stated and (truth := known_truth(env)) and truth.possible_rewards
        if stated and ends and (ends[0] < stated[0] or ends[1] > stated[1]):
            raise ValueError(
                f"the env's rewards run from {ends[0]:g} to {ends[1]:g}, outside the "
                f"reward_range of {oracle}: widen it, or leave it out"
            )


def as_dtype(dtype: object) -> str:
    return checks.choice("dtype", getattr(dtype, "__name__", str(dtype)), DTYPES)


def _enough_precision(envs: Sequence[Environment], oracles: Iterable[Oracle]) -> str:
    truths = map(known_truth, envs if any(oracle.is_scale_free for oracle in oracles) else ())
    return "float32" if all(each is None or each.fits_float32 for each in truths) else "float64"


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


def _log_sizes(n_offline: object, maximum: int) -> tuple[int, ...]:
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


def _metrics(metrics: object, taken: Sequence[str]) -> dict[str, Metric]:
    metrics = {} if metrics is None else metrics
    if not isinstance(metrics, Mapping) or not all(map(callable, metrics.values())):
        raise TypeError("metrics must map names to functions of (env, oracle, state)")
    for name in metrics:
        if not str(name).isidentifier() or name in (*DIMS, *taken):
            raise ValueError(f"metrics cannot have the name {name!r}: use a new, plain identifier")
    return dict(metrics)


def metric_shape(name: str, metric: Metric, env: Environment, oracle: Oracle) -> tuple[int, ...]:
    label = repr(oracle)

    def measure(env: Environment, oracle: Oracle) -> Array:
        trial = Trial(env, oracle, Streams.of(jax.random.key(0)))
        try:
            value = metric(environment_at(trial.env, 0), oracle, trial.init())
        except (AttributeError, LookupError, TypeError) as error:
            raise TypeError(
                f"metric {name!r} fails for the oracle {label}, and a metric must suit every "
                f"oracle of a run ({type(error).__name__}: {error})"
            ) from error
        try:
            return jax.numpy.asarray(value, float)
        except (TypeError, ValueError):
            kind = type(value).__name__
            raise TypeError(f"metric {name!r} must give a number or an array, not {kind}") from None

    return jax.eval_shape(measure, env, oracle).shape
