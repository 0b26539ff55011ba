"""The arguments of `run`, checked and put in one form."""

import json
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np
from jaxtyping import Int

from hybrid_jax.behaviors.table import ProbabilityTable
from hybrid_jax.core import checks
from hybrid_jax.core.algorithm import Metric
from hybrid_jax.core.behaviors import Boltzmann
from hybrid_jax.core.components import describe
from hybrid_jax.core.protocols import Behavior, Environment, Oracle, Rule
from hybrid_jax.data.log import BanditLog, EpisodicLog
from hybrid_jax.families.linear.linucb import LinUCB
from hybrid_jax.families.tabular.replay import Recorded
from hybrid_jax.families.tabular.ucbvi import UCBVI

DEFAULT_ORACLES = (LinUCB, UCBVI)
DIMS = ("oracle", "behavior", "n_offline", "trial", "episode")
RULES: tuple[Rule, ...] = ("optimism", "uncertainty")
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

    @property
    def variables(self) -> tuple[str, ...]:
        return ("regret", "gap", *self.metrics)

    def describe(self) -> dict[str, Any]:
        """The settings as JSON data, with a digest in place of each array."""
        own = {"log_env": None} if self.log_env is self.env else {}
        return describe(vars(self) | own)

    def identity(self) -> dict[str, Any]:
        """What two calls must share to be the same run, whichever process makes them."""
        described = self.describe()
        described["metrics"] = [f"{name}={what}" for name, what in described["metrics"].items()]
        # Some callables print their address in memory.
        return json.loads(re.sub(r" at 0x[0-9a-fA-F]+", "", json.dumps(described)))


def check_settings(
    env: Any,
    oracle: Any,
    *,
    behavior: Any,
    n_offline: Any,
    n_online: Any,
    trials: Any,
    seed: Any,
    explore: Any,
    checkpoints: Any,
    dtype: Any,
    log_env: Any,
    metrics: Any,
) -> Settings:
    env = as_environment("env", env)
    behaviors = tuple(map(as_behavior, _sweep("behavior", behavior, _is_behavior_sweep(behavior))))
    n_online = checks.integer("n_online", n_online, 0, env.spec.max_episodes)
    return Settings(
        env=env,
        log_env=env if log_env is None else _log_env(env, log_env),
        oracles=tuple(
            as_oracle(env, each)
            for each in _sweep("oracle", oracle, isinstance(oracle, list | tuple))
        ),
        behaviors=behaviors,
        n_offline=_log_sizes(n_offline, behaviors, env.spec.max_episodes - n_online),
        n_online=n_online,
        trials=checks.integer("trials", trials, 1, 2**31 - 1),
        seed=checks.integer("seed", seed, 0, 2**63 - 1),
        explore=checks.choice("explore", explore, RULES),
        checkpoints=_checkpoints(checkpoints, n_online),
        dtype=checks.choice("dtype", getattr(dtype, "__name__", str(dtype)), DTYPES),
        metrics=_metrics(metrics),
    )


def as_environment(name: str, env: Any) -> Environment:
    if not isinstance(env, Environment):
        raise TypeError(
            f"{name} must be an Environment such as LinearBandit(...), not {_kind(env)}"
        )
    return env


def as_oracle(env: Environment, oracle: Any) -> Oracle:
    """The oracle, once it is known to fit `env`, or the default for None."""
    fitting = [kind for kind in DEFAULT_ORACLES if isinstance(env.spec, kind.fits)]
    if oracle is None and fitting:
        return fitting[0]()
    if not isinstance(oracle, Oracle):
        raise TypeError(f"oracle must be an Oracle such as LinUCB(), not {_kind(oracle)}")
    if not isinstance(env.spec, oracle.fits):
        advice = f": try {fitting[0].__name__}" if fitting else ""
        raise TypeError(f"oracle {oracle} does not fit the env {type(env).__name__}{advice}")
    return oracle


def as_behavior(behavior: Any) -> Behavior:
    """A behavior from itself, a table of probabilities, a real log, or None for uniform."""
    if behavior is None:
        return Boltzmann(0.0)
    if callable(behavior) and not isinstance(behavior, Behavior):
        raise TypeError(f"behavior must be a Behavior such as Boltzmann(0), not {_kind(behavior)}")
    if isinstance(behavior, BanditLog | EpisodicLog):
        return Recorded(behavior)
    return behavior if isinstance(behavior, Behavior) else ProbabilityTable(behavior)


def as_folder(name: str, path: Any) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise TypeError(f"{name} must be the path of a folder, not {path!r}")
    if path == "":
        raise ValueError(f"{name} must be the path of a folder, not an empty string")
    return Path(path).expanduser()


def _is_behavior_sweep(behavior: Any) -> bool:
    """Nested lists of numbers are one table. A list of anything else is a sweep."""
    return isinstance(behavior, list | tuple) and not (
        behavior and all(isinstance(item, list | tuple) or np.isscalar(item) for item in behavior)
    )


def _sweep(name: str, value: Any, is_sweep: bool) -> Sequence[Any]:
    if is_sweep and len(value) == 0:
        raise ValueError(f"{name} is an empty list")
    return value if is_sweep else [value]


def _whole_numbers(name: str, value: Any, maximum: int | None) -> list[int]:
    is_sweep = isinstance(value, list | tuple | range) or getattr(value, "ndim", 0) > 0
    return [checks.integer(name, each, 0, maximum) for each in _sweep(name, value, is_sweep)]


def _log_sizes(n_offline: Any, behaviors: Sequence[Behavior], maximum: int) -> tuple[int, ...]:
    if n_offline is None:
        n_offline = min((each.n_episodes for each in behaviors if each.n_episodes), default=0)
    sizes = _whole_numbers("n_offline", n_offline, maximum)
    if len(set(sizes)) < len(sizes):
        raise ValueError(f"n_offline lists a size twice: {sizes}")
    return tuple(sizes)


def _checkpoints(checkpoints: Any, n_online: int) -> Int[np.ndarray, "checkpoints"]:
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


def _log_env(env: Environment, log_env: Any) -> Environment:
    log_env = as_environment("log_env", log_env)
    if env.spec.outline != log_env.spec.outline:
        raise ValueError(
            f"log_env must have the kind and sizes of env, {env.spec}, not {log_env.spec}"
        )
    return log_env


def _metrics(metrics: Any) -> dict[str, Metric]:
    metrics = {} if metrics is None else metrics
    if not isinstance(metrics, Mapping) or not all(map(callable, metrics.values())):
        raise TypeError("metrics must map names to functions of (env, oracle, state)")
    for name in metrics:
        if not str(name).isidentifier() or name in ("regret", "gap", *DIMS):
            raise ValueError(f"metrics cannot have the name {name!r}: use a new, plain identifier")
    return dict(metrics)


def _kind(value: Any) -> str:
    if isinstance(value, type):
        return f"the class {value.__name__} (call it)"
    return type(value).__name__
